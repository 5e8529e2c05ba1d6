//! Acts before a signal ends the process, unseen by the program, and leaves the outcome as it would have been.
//!
//! Our handler takes the place of the program's in the kernel, with the program's mask and flags. Whenever the program
//! sets or asks about a disposition, its own is put back for that moment.

use super::lock::Mutex;
use super::{fork, loader, scheduler, stack};
use once_cell::race::{OnceNonZeroUsize, OnceRef};
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};

const ENDING: [c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGXCPU];

/// Told the signal, and whether the process is about to die of it. It runs in the handler.
pub type Notice = fn(c_int, bool);

struct Watch {
    notice: OnceRef<'static, Notice>,
    /// The process that is watched, or 0. A child made by `vfork` shares this memory, but not the dispositions.
    pid: AtomicU32,
    /// What the program has set for each ending signal.
    handlers: [AtomicUsize; ENDING.len()],
    /// Held with all signals blocked, so no handler can wait for its own thread.
    lock: Mutex<()>,
    is_interposed: AtomicBool,
    next_sigaction: OnceNonZeroUsize,
}

static WATCH: Watch = Watch {
    notice: OnceRef::new(),
    pid: AtomicU32::new(0),
    handlers: [const { AtomicUsize::new(libc::SIG_DFL) }; ENDING.len()],
    lock: Mutex::new(()),
    is_interposed: AtomicBool::new(false),
    next_sigaction: OnceNonZeroUsize::new(),
};

/// Replaces the kernel's handler by what `change` makes of it, and keeps the mask and the flags.
fn change_handler(index: usize, change: impl FnOnce(usize) -> Option<usize>) -> Option<()> {
    type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
    // SAFETY: that is the function's signature, an action is valid as zeros, and the handler is ours or the program's.
    unsafe {
        let sigaction = std::mem::transmute::<usize, Sigaction>(WATCH.next_sigaction.get()?.get());
        let mut action: libc::sigaction = std::mem::zeroed();
        (sigaction(ENDING[index], ptr::null(), &raw mut action) == 0).then_some(())?;
        action.sa_sigaction = change(action.sa_sigaction)?;
        sigaction(ENDING[index], &raw const action, ptr::null_mut());
    }
    Some(())
}

/// An ignored signal stays ignored, and so does, in the first process of a PID namespace, one that has no handler.
fn cover(index: usize) {
    change_handler(index, |handler| {
        let is_ignored = handler == libc::SIG_IGN || (handler == libc::SIG_DFL && std::process::id() == 1);
        if is_ignored || handler == handle as *const () as usize {
            return None;
        }
        WATCH.handlers[index].store(handler, SeqCst);
        Some(handle as *const () as usize)
    });
}

/// The answer is `None` unless our handler was in place.
fn uncover(index: usize) -> Option<()> {
    change_handler(index, |handler| {
        (handler == handle as *const () as usize).then(|| WATCH.handlers[index].load(SeqCst))
    })
}

fn locked<T>(action: impl FnOnce() -> T) -> T {
    with_all_blocked(|| {
        let _no_fork = fork::hold_off();
        let _turn = WATCH.lock.lock();
        action()
    })
}

/// Runs a call of the program's that sets or shows the disposition of `signal`.
pub fn with_programs_disposition<T>(signal: c_int, call: impl FnOnce() -> T) -> T {
    WATCH.is_interposed.store(true, SeqCst);
    let Some(index) = ENDING.iter().position(|ending| *ending == signal) else { return call() };
    if WATCH.notice.get().is_none() {
        return call();
    }
    if WATCH.pid.load(SeqCst) != std::process::id() {
        uncover(index);
        return call();
    }
    locked(|| {
        uncover(index);
        let result = call();
        cover(index);
        result
    })
}

/// Puts `notice` before what each ending signal does. If the program's calls would not come through us, as when the
/// library came with a plug-in, our handler could not be hidden, and so nothing is done.
pub fn watch(notice: &'static Notice) {
    if let Some(first) = loader::first_definition(c"sigaction") {
        WATCH.is_interposed.store(false, SeqCst);
        // SAFETY: that is the function's signature, and this call changes nothing.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(c_int, usize, usize) -> c_int>(first)(libc::SIGTERM, 0, 0)
        };
    }
    let next = loader::next_in_load_order(c"sigaction").and_then(NonZeroUsize::new);
    if let Some(next) = next.filter(|_| WATCH.is_interposed.load(SeqCst)) {
        let _ = (WATCH.notice.set(notice), WATCH.next_sigaction.set(next));
        locked(|| {
            WATCH.pid.store(std::process::id(), SeqCst);
            for index in 0..ENDING.len() {
                cover(index);
            }
        });
    }
}

/// Undoes [`watch`].
pub fn unwatch() {
    if WATCH.pid.load(SeqCst) == std::process::id() {
        locked(|| {
            WATCH.pid.store(0, SeqCst);
            for index in 0..ENDING.len() {
                _ = uncover(index);
            }
        });
    }
}

extern "C-unwind" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(index) = ENDING.iter().position(|ending| *ending == signal) else { return };
    let handler = WATCH.handlers[index].load(SeqCst);
    let before_the_program = || {
        if handler == libc::SIG_DFL {
            pass_to_the_first_thread(signal);
        }
        if let Some(notice) = WATCH.notice.get() {
            notice(signal, handler == libc::SIG_DFL);
        }
        if handler == libc::SIG_DFL {
            change_handler(index, |_| Some(handler));
            // SAFETY: the signal is blocked for now, and then takes its default action.
            unsafe { libc::raise(signal) };
        }
    };
    // The signal may have interrupted MPI_Init or MPI_Finalize, which are on that stack already and block nothing.
    stack::on_own_stack(|| super::memory::keeping_errno(|| with_all_blocked(before_the_program)));
    if handler != libc::SIG_DFL {
        type Handler = extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        // SAFETY: the program's handler gets what the kernel would have passed to it, and one that takes only the
        // signal ignores the other two registers.
        unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    }
}

/// The kernel gives a signal to another thread while the first one blocks it, as the library has it do for moments. The
/// first thread would then go on with the program, and with MPI calls, while the ledger is saved.
fn pass_to_the_first_thread(signal: c_int) {
    let first = std::process::id();
    if scheduler::this_thread() != first {
        // SAFETY: this has no preconditions.
        unsafe { libc::syscall(libc::SYS_tgkill, first, first, signal) };
    }
}

fn set_of(signals: Option<&[c_int]>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: the set is filled or emptied before anything else.
    unsafe {
        match signals {
            None => libc::sigfillset(set.as_mut_ptr()),
            Some(_) => libc::sigemptyset(set.as_mut_ptr()),
        };
        for signal in signals.unwrap_or_default() {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

fn with_blocked<T>(set: &libc::sigset_t, action: impl FnOnce() -> T) -> T {
    let mut earlier = set_of(Some(&[]));
    // SAFETY: both are signal sets.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, set, &raw mut earlier) };
    let result = action();
    // SAFETY: this restores the mask that was saved above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const earlier, ptr::null_mut()) };
    result
}

/// Runs `action` undisturbed by signals. A thread that it starts never takes one of the program's.
pub fn with_all_blocked<T>(action: impl FnOnce() -> T) -> T {
    with_blocked(&set_of(None), action)
}

/// Runs `action` so that a closed pipe or a limit on file size makes its writes fail instead of ending the job.
pub fn without_write_signals<T>(action: impl FnOnce() -> T) -> T {
    let set = set_of(Some(&[libc::SIGPIPE, libc::SIGXFSZ]));
    with_blocked(&set, || {
        let result = action();
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: this discards those of the two signals that are pending.
        while unsafe { libc::sigtimedwait(&raw const set, ptr::null_mut(), &raw const now) } > 0 {}
        result
    })
}
