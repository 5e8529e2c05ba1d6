//! The bodies of the routines that start and end MPI.

use super::{adapt_loaded_modules, bypass};
use crate::abi::{self, arguments::Handles};
use crate::guard::catch_panic;
use crate::job::{self, Start, endings};
use crate::objects::COMMUNICATORS;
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
    let mut start = Start::begin();
    catch_panic(|| start.expect_world());
    let code = forward(0);
    // A stand-in that comes before the MPI succeeds without starting it.
    if code == 0 && abi::mpi().is_some_and(abi::Mpi::is_initialized) {
        catch_panic(|| start.world_is_ready().map(opened));
    }
    code
}

pub fn session_init(session: Handles<'_>, forward: Forward<'_>) -> c_int {
    let start = Start::begin();
    let code = forward(0);
    if code == 0 {
        catch_panic(|| start.session_is_ready(session.get(abi::mpi()?, 0)).map(opened));
    }
    code
}

/// For a call that finds no profile open: MPI may have been initialized behind our back.
pub fn start_late() -> Option<&'static Recorder> {
    job::start_if_bypassed().map(opened)
}

pub fn finalize(forward: Forward<'_>) -> c_int {
    catch_panic(|| record::recorder().or_else(start_late).map(bypass::at_finalize));
    job::finalize(forward)
}

pub fn session_finalize(session: Handles<'_>, forward: Forward<'_>) -> c_int {
    let was_last = abi::mpi().is_some_and(|mpi| COMMUNICATORS.world.close_session(session.get(mpi, 0)));
    let code = forward(0);
    if was_last && code == 0 {
        catch_panic(job::session_finalized);
    }
    code
}

pub fn abort(code: i32, forward: Forward<'_>) -> c_int {
    catch_panic(|| endings::save_last(ending::ABORT, code));
    forward(0)
}

/// Runs when any process that has the library exits. Recording goes on: a later destructor may still call Finalize.
pub extern "C" fn at_exit() {
    catch_panic(|| {
        if record::recorder().is_some() {
            job::at_exit();
        } else {
            bypass::at_exit();
        }
    });
}
