//! Threads of our own. The standard library's would call `malloc` as they start, and so get an arena (see `heap`).

use super::{loader, signals};
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

const STACK_BYTES: usize = 512 << 10;
/// Every thread gets a copy of the program's thread-local data, so where that is larger we do without one.
const MAX_THREAD_LOCAL_BYTES: usize = 4 << 20;

type Action = Box<dyn FnOnce() + Send>;

pub struct Thread(libc::pthread_t);

extern "C" fn run(action: *mut c_void) -> *mut c_void {
    // SAFETY: this is the box that was leaked for this thread.
    let action = unsafe { Box::from_raw(action.cast::<Action>()) };
    action();
    null_mut()
}

/// Starts a thread that never takes a signal. `action` must not panic.
pub fn spawn(action: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let thread_local_bytes = thread_local_bytes();
    if thread_local_bytes > MAX_THREAD_LOCAL_BYTES {
        return Err(io::Error::other(format!(
            "each thread would take {thread_local_bytes} bytes of thread-local data"
        )));
    }
    start(action, thread_local_bytes)
}

/// Likewise, for a thread that nobody joins. It lasts for a moment, so any amount of thread-local data will do.
/// It has descriptors of its own, so none that it opens may be handed to another thread.
pub fn spawn_detached(action: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let apart = || {
        super::descriptors::take_own_table(true);
        action();
    };
    let thread = start(apart, thread_local_bytes())?;
    // SAFETY: the thread has been neither joined nor detached.
    unsafe { libc::pthread_detach(thread.0) };
    Ok(())
}

fn thread_local_bytes() -> usize {
    loader::with_loaded(|loaded| {
        loaded.members().iter().flat_map(|module| module.segments(libc::PT_TLS)).map(|range| range.len()).sum()
    })
}

fn start(action: impl FnOnce() + Send + 'static, thread_local_bytes: usize) -> io::Result<Thread> {
    let action = Box::into_raw(Box::<Action>::new(Box::new(action)));
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialized before use, and the box goes either to the thread or back to us.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        // The C library takes the thread-local data out of the stack.
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES + thread_local_bytes);
        let code = signals::with_all_blocked(|| {
            libc::pthread_create(&raw mut thread, attributes.as_ptr(), run, action.cast())
        });
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if code != 0 {
            drop(Box::from_raw(action));
            return Err(io::Error::from_raw_os_error(code));
        }
        libc::pthread_setname_np(thread, c"fpmpi".as_ptr());
    }
    Ok(Thread(thread))
}

impl Thread {
    pub fn join(self) {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_join(self.0, null_mut()) };
    }
}

/// Has `action` run if the calling thread ends while its process goes on.
pub fn at_thread_end(action: fn()) {
    extern "C" fn call(action: *mut c_void) {
        // SAFETY: the key's value is the function that was set below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(action)() };
    }
    let mut key = 0;
    // SAFETY: the key has room, and is used only if it was made.
    unsafe {
        if libc::pthread_key_create(&raw mut key, Some(call)) == 0 {
            libc::pthread_setspecific(key, action as *const c_void);
        }
    }
}

pub fn is_main() -> bool {
    // SAFETY: neither has preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

/// Whether the main thread has ended, and only one other is left.
pub fn is_last() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t2\n")
}
