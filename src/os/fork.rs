//! The library's one fork handler.
//!
//! A child has only the thread that forked, so a lock that another thread held stays locked there for good. The child
//! records nothing, and so needs only three things that are locked: the loader's list of modules, our heap, and the
//! dispositions of signals. A thread holds forks off while it uses one of those, and a fork waits until none does.

use once_cell::race::OnceRef;
use rustix::thread::{Timespec, nanosleep};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

/// Only a program that forks from inside the loader's list, or from a handler that has interrupted `MPI_Init` or
/// `MPI_Finalize`, waits this long; then its fork goes ahead.
const PATIENCE: Duration = Duration::from_secs(2);

/// How many holds there are, and [`FORKING`] from just before a fork until just after it.
static STATE: AtomicU32 = AtomicU32::new(0);
const FORKING: u32 = 1 << 31;
/// The thread that has set [`FORKING`]. Other libraries' fork handlers run on it meanwhile, and may call us.
static FORKER: AtomicUsize = AtomicUsize::new(0);
static IN_CHILD: OnceRef<'static, fn()> = OnceRef::new();

/// No thread forks while there is one of these. A thread may have several.
pub struct Hold(());

#[inline]
pub fn hold_off() -> Hold {
    if STATE.fetch_add(1, Acquire) & FORKING != 0 {
        wait_for_fork();
    }
    Hold(())
}

#[cold]
fn wait_for_fork() {
    while FORKER.load(Relaxed) != this_thread() {
        STATE.fetch_sub(1, Relaxed);
        nap();
        if STATE.fetch_add(1, Acquire) & FORKING == 0 {
            return;
        }
    }
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        STATE.fetch_sub(1, Release);
    }
}

/// Registers the handler, once. The earlier the better: it then runs after other handlers have taken their locks, so a
/// thread that holds one of those never waits for a fork that waits for it.
pub fn watch() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

/// Has `action` run in every child that is forked from now on.
pub fn in_children(action: &'static fn()) {
    let _ = IN_CHILD.set(action);
}

extern "C" fn before() {
    let began = Instant::now();
    while STATE.compare_exchange(0, FORKING, Acquire, Relaxed).is_err() {
        if began.elapsed() > PATIENCE {
            return;
        }
        nap();
    }
    FORKER.store(this_thread(), Relaxed);
}

extern "C" fn in_parent() {
    if FORKER.load(Relaxed) == this_thread() {
        FORKER.store(0, Relaxed);
        STATE.fetch_and(!FORKING, Release);
    }
}

extern "C" fn in_child() {
    // Threads that were looking whether they may go on are gone, and will not take their counts back.
    let is_ours = FORKER.swap(0, Relaxed) == this_thread();
    STATE.fetch_and(if is_ours { 0 } else { !FORKING }, Release);
    if let Some(action) = IN_CHILD.get() {
        super::stack::on_own_stack(action);
    }
}

fn this_thread() -> usize {
    // SAFETY: this has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// A bare system call, and so no cancellation point.
fn nap() {
    let _ = nanosleep(&Timespec { tv_sec: 0, tv_nsec: 20_000 });
}
