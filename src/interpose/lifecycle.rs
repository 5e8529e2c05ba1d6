//! The bodies of the routines that start and end MPI.

use super::{adapt_loaded_modules, bypass, is_mpi_loaded};
use crate::abi::{self, arguments::Handles};
use crate::guard::{catch_panic, unnoticed, unnoticed_with_signals};
use crate::job::{self, Start, endings};
use crate::objects::COMMUNICATORS;
use crate::os::stack::on_own_stack_with_signals;
use crate::record::{self, Recorder};
use fpmpi_profile::ledger::layout::ending;
use std::ffi::c_int;

type Forward<'a> = &'a dyn Fn(usize) -> c_int;

/// What the loader has to do with a profile that has just been opened.
fn opened(recorder: &'static Recorder) -> &'static Recorder {
    bypass::at_start(recorder);
    adapt_loaded_modules();
    job::begin_wall_time(recorder);
    recorder
}

pub fn init(forward: Forward<'_>) -> c_int {
    // On the heap, since it is too large for the program's stack.
    let mut start = on_own_stack_with_signals(|| Box::new(Start::begin()));
    unnoticed_with_signals(|| start.expect_world());
    let code = forward(0);
    // A stand-in that comes before the MPI succeeds without starting it.
    if code == 0 && abi::mpi().is_some_and(abi::Mpi::is_initialized) {
        unnoticed_with_signals(|| start.world_is_ready().map(opened));
    }
    unnoticed_with_signals(|| drop(start));
    code
}

pub fn session_init(session: Handles<'_>, forward: Forward<'_>) -> c_int {
    let start = on_own_stack_with_signals(|| Box::new(Start::begin()));
    let code = forward(0);
    if code == 0 {
        unnoticed_with_signals(|| start.session_is_ready(session.get(abi::mpi()?, 0)).map(opened));
    }
    code
}

/// For a call that finds no profile open: MPI may have been initialized behind our back.
pub fn start_late() -> Option<&'static Recorder> {
    on_own_stack_with_signals(|| job::start_if_bypassed().map(opened))
}

pub fn finalize(forward: Forward<'_>) -> c_int {
    unnoticed_with_signals(|| record::recorder().or_else(start_late).map(bypass::at_finalize));
    job::finalize(forward)
}

pub fn session_finalize(session: Handles<'_>, forward: Forward<'_>) -> c_int {
    let was_last = abi::mpi().is_some_and(|mpi| COMMUNICATORS.world.close_session(session.get(mpi, 0)));
    let code = forward(0);
    if was_last && code == 0 {
        unnoticed_with_signals(job::session_finalized);
    }
    code
}

pub fn abort(code: i32, forward: Forward<'_>) -> c_int {
    unnoticed(|| endings::save_last(ending::ABORT, code));
    forward(0)
}

/// Runs when any process that has the library exits. Recording goes on: a later destructor may still call Finalize.
pub extern "C" fn at_exit() {
    if record::recorder().is_some() {
        unnoticed_with_signals(|| if is_mpi_loaded() { job::at_exit() } else { job::end_without_mpi() });
    } else {
        catch_panic(bypass::at_exit);
    }
}
