//! The library's messages, and what happens when it fails: the profile may be lost, but never the job.

use crate::os::process;
use fpmpi_profile::words;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static DEBUG: AtomicBool = AtomicBool::new(false);
static FAILED: AtomicBool = AtomicBool::new(false);

/// Prints one line on standard error.
pub fn say(message: &str) {
    process::write_error(format!("fpmpi: {}\n", words::safe(message)).as_bytes());
}

pub fn enable_debug() {
    DEBUG.store(true, Relaxed);
}

/// Prints a line under `FPMPI_PROF_DEBUG`.
pub fn debug(message: impl FnOnce() -> String) {
    if DEBUG.load(Relaxed) {
        say(&message());
    }
}

/// Makes the first panic print one line, and later ones nothing. A Rust program has its own hook, which this leaves be.
pub fn quieten_panics() {
    panic::set_hook(Box::new(|panic| {
        if !FAILED.swap(true, Relaxed) {
            say(&format!("internal error, so this rank records nothing more; the job runs on: {panic}")
                .replace('\n', " "));
        }
    }));
}

/// Runs our own code; after a panic, recording stops and the answer is `None`. It costs nothing otherwise.
///
/// The program's MPI call must stay outside, since an error handler may throw through it.
#[inline(always)]
pub fn shield<T>(action: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn halt() {
        let _ = panic::catch_unwind(crate::job::halt);
    }
    panic::catch_unwind(AssertUnwindSafe(action)).map_err(|_| halt()).ok()
}
