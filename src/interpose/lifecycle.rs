//! The bodies of the routines that start and end MPI.

use crate::abi::{self, arguments::Handles};
use crate::failure::shield;
use crate::job::{self, Start, endings};
use crate::semantics::World;
use fpmpi_profile::ledger::layout::ending;
use std::ffi::c_int;

pub use crate::job::finalize;

type Forward<'a> = &'a dyn Fn(usize) -> c_int;

pub fn init(forward: Forward<'_>) -> c_int {
    let start = Start::begin();
    let code = forward(0);
    if code == 0 {
        shield(|| start.world_is_ready());
    }
    code
}

pub fn session_init(session: Handles, forward: Forward<'_>) -> c_int {
    let start = Start::begin();
    let code = forward(0);
    if code == 0 {
        shield(|| start.session_is_ready(session.get(abi::mpi()?, 0)));
    }
    code
}

pub fn session_finalize(session: Handles, forward: Forward<'_>) -> c_int {
    let was_last = abi::mpi().is_some_and(|mpi| World::close_session(session.get(mpi, 0)));
    let code = forward(0);
    if was_last && code == 0 {
        shield(job::session_finalized);
    }
    code
}

pub fn abort(code: i32, forward: Forward<'_>) -> c_int {
    shield(|| endings::save_last(ending::ABORT, code));
    forward(0)
}
