//! Catches the library's own panics: the profile may be lost, but never the job.

use crate::messages::say;
use crate::os::stack;
use once_cell::race::OnceRef;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static AFTER_PANIC: OnceRef<'static, fn()> = OnceRef::new();

/// Makes the first panic print one line, and later ones nothing; `stop_recording` runs after each. A Rust program has
/// its own hook, which this leaves be.
pub fn install(stop_recording: &'static fn()) {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let _ = AFTER_PANIC.set(stop_recording);
    panic::set_hook(Box::new(|panic| {
        if !HAS_SPOKEN.swap(true, Relaxed) {
            say(&format!("internal error, so this rank records nothing more; the job runs on: {panic}")
                .replace('\n', " "));
        }
    }));
}

/// Runs our own code; after a panic, recording stops and the answer is `None`. It costs nothing otherwise.
///
/// The program's MPI call must stay outside, since an error handler may throw through it.
#[inline(always)]
pub fn catch_panic<T>(action: impl FnOnce() -> T) -> Option<T> {
    #[cold]
    fn stop_recording() {
        AFTER_PANIC.get().map(|stop| panic::catch_unwind(stop));
    }
    panic::catch_unwind(AssertUnwindSafe(action)).map_err(|_| stop_recording()).ok()
}

/// Runs our own slow work as [`catch_panic`] does, and [on a stack of our own](stack::on_own_stack).
#[inline]
pub fn unnoticed<T>(action: impl FnOnce() -> T) -> Option<T> {
    stack::on_own_stack(|| catch_panic(action))
}

/// The same for work in `MPI_Init` and `MPI_Finalize`, which may wait for other ranks and so lets signals through.
pub fn unnoticed_with_signals<T>(action: impl FnOnce() -> T) -> Option<T> {
    stack::on_own_stack_with_signals(|| catch_panic(action))
}
