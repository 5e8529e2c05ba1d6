//! Acts before a signal ends the process, and leaves the outcome as it would have been.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

const ENDING: [c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGXCPU];

/// Told the signal, and whether the process is about to die of it. It runs in the handler.
pub type Notice = fn(c_int, bool);

struct Watch {
    notice: Notice,
    earlier: [libc::sigaction; ENDING.len()],
}

static WATCH: OnceLock<Watch> = OnceLock::new();

fn disposition(signal: c_int) -> libc::sigaction {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: the pointer is to a sigaction, which is valid as zeros.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init()
    }
}

fn set_disposition(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is one that the kernel gave us, or that with our handler.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

fn is_ours(signal: c_int) -> bool {
    disposition(signal).sa_sigaction == handle as *const () as usize
}

/// Puts `notice` before what each ending signal does now. An ignored signal stays ignored.
pub fn watch(notice: Notice) {
    let watch = WATCH.get_or_init(|| Watch { notice, earlier: ENDING.map(disposition) });
    for (signal, earlier) in ENDING.into_iter().zip(watch.earlier) {
        if earlier.sa_sigaction != libc::SIG_IGN {
            let mut ours = earlier;
            ours.sa_sigaction = handle as *const () as usize;
            ours.sa_flags |= libc::SA_SIGINFO;
            if earlier.sa_sigaction == libc::SIG_DFL {
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            }
            set_disposition(signal, &ours);
        }
    }
}

/// Undoes [`watch`], except where the program has set a handler since.
pub fn unwatch() {
    for (signal, earlier) in WATCH.get().into_iter().flat_map(|watch| ENDING.into_iter().zip(&watch.earlier)) {
        if is_ours(signal) {
            set_disposition(signal, earlier);
        }
    }
}

extern "C-unwind" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let (Some(watch), Some(index)) = (WATCH.get(), ENDING.iter().position(|ending| *ending == signal)) else { return };
    let earlier = &watch.earlier[index];
    // A later handler of the program's may call the one it replaced; without us it would have found none to call.
    let fatal = earlier.sa_sigaction == libc::SIG_DFL && is_ours(signal);
    // SAFETY: errno is the thread's own, and the earlier handler has the signature that its flags say.
    unsafe {
        let errno = *libc::__errno_location();
        with_all_blocked(|| (watch.notice)(signal, fatal));
        *libc::__errno_location() = errno;
        if fatal {
            // The signal is blocked until this handler returns, and then takes its default action.
            set_disposition(signal, earlier);
            libc::raise(signal);
        } else if earlier.sa_sigaction == libc::SIG_DFL {
        } else if earlier.sa_flags & libc::SA_SIGINFO != 0 {
            type Handler = extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            std::mem::transmute::<usize, Handler>(earlier.sa_sigaction)(signal, info, context);
        } else {
            std::mem::transmute::<usize, extern "C-unwind" fn(c_int)>(earlier.sa_sigaction)(signal);
        }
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
