//! Runs the library's slow work so that the program cannot notice it.
//!
//! The calling thread may be on a fiber or an alternate signal stack with little room, so the work gets a stack of its
//! own. Meanwhile the thread cannot be cancelled, and afterwards `errno` is as the program had it.

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags};
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Only the pages that are used take memory. MPI may run a user-defined reduction while it serves a call of ours.
const STACK_BYTES: usize = 1 << 20;
/// A multiple of every page size.
const GUARD_BYTES: usize = 64 << 10;
/// How many threads can have a stack at once. A further one stays on the program's.
const MAX_STACKS: usize = 256;

/// A stack is mapped when a thread first needs it, and then serves any thread.
struct Stack {
    start: AtomicUsize,
    is_taken: AtomicBool,
}

static STACKS: [Stack; MAX_STACKS] =
    [const { Stack { start: AtomicUsize::new(0), is_taken: AtomicBool::new(false) } }; MAX_STACKS];

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, earlier: *mut c_int) -> c_int;
}
const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Runs `action` on one of the library's stacks, with the program's signals held back. So no handler finds itself on a
/// foreign stack, or calls MPI, `fork` or `exit` while its thread holds a lock of ours. `action` must not wait for
/// other ranks. This costs two system calls, or nothing inside another such action, and is safe in a signal handler.
#[inline]
pub fn on_own_stack<T>(action: impl FnOnce() -> T) -> T {
    call_once(action, |action| run(action, true))
}

/// The same for work in `MPI_Init` and `MPI_Finalize` that waits for other ranks, and so must let signals through.
#[inline]
pub fn on_own_stack_with_signals<T>(action: impl FnOnce() -> T) -> T {
    call_once(action, |action| run(action, false))
}

#[inline(always)]
fn call_once<T>(action: impl FnOnce() -> T, through: impl FnOnce(&mut dyn FnMut())) -> T {
    let (mut action, mut result) = (Some(action), None);
    through(&mut || result = action.take().map(|action| action()));
    result.expect("the action has run")
}

/// What was changed for the length of an action. Dropping it puts all back, also after a panic.
struct Borrowed {
    errno: c_int,
    cancel_state: c_int,
    signal_mask: Option<u64>,
    stack: Option<&'static Stack>,
}

#[inline(never)]
fn run(action: &mut dyn FnMut(), blocks_signals: bool) {
    if is_on_own_stack() {
        return action();
    }
    // SAFETY: the location is this thread's own.
    let errno = unsafe { *libc::__errno_location() };
    let mut borrowed = Borrowed { errno, cancel_state: 0, signal_mask: None, stack: None };
    // SAFETY: the pointer is to an int.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &raw mut borrowed.cancel_state) };
    if blocks_signals {
        borrowed.signal_mask = Some(change_signal_mask(libc::SIG_BLOCK, HELD_BACK));
    }
    borrowed.stack = take_stack();
    match borrowed.stack {
        Some(stack) => switch_to(stack.start.load(Relaxed) + STACK_BYTES, action),
        None => action(),
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(stack) = self.stack {
            stack.is_taken.store(false, Release);
        }
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = self.errno };
        if let Some(mask) = self.signal_mask {
            change_signal_mask(libc::SIG_SETMASK, mask);
        }
        // SAFETY: this is the state that was saved.
        unsafe { pthread_setcancelstate(self.cancel_state, &raw mut self.cancel_state) };
    }
}

/// All signals but those that an instruction raises, for which the kernel would kill a thread that blocks them.
const HELD_BACK: u64 = !(bit(libc::SIGSEGV)
    | bit(libc::SIGBUS)
    | bit(libc::SIGFPE)
    | bit(libc::SIGILL)
    | bit(libc::SIGTRAP)
    | bit(libc::SIGSYS));

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Gives the earlier mask. The kernel's sets are one word, where the C library's take 128 bytes of the stack.
fn change_signal_mask(how: c_int, mask: u64) -> u64 {
    let mut earlier = 0u64;
    // SAFETY: both sets have the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const mask, &raw mut earlier, size_of::<u64>()) };
    earlier
}

fn is_on_own_stack() -> bool {
    let local = 0u8;
    let here = &raw const local as usize;
    let starts = STACKS.iter().map(|stack| (stack.start.load(Relaxed), stack.is_taken.load(Relaxed)));
    starts
        .take_while(|&(start, is_taken)| start != 0 || is_taken)
        .any(|(start, _)| start != 0 && here.wrapping_sub(start) < STACK_BYTES)
}

fn take_stack() -> Option<&'static Stack> {
    if cfg!(not(assembly)) {
        return None;
    }
    let stack = STACKS.iter().find(|stack| !stack.is_taken.load(Relaxed) && !stack.is_taken.swap(true, Acquire))?;
    if stack.start.load(Relaxed) == 0 {
        let Some(start) = map_stack() else {
            stack.is_taken.store(false, Release);
            return None;
        };
        stack.start.store(start, Relaxed);
    }
    Some(stack)
}

#[cold]
fn map_stack() -> Option<usize> {
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::STACK);
    // SAFETY: the kernel chooses the address, and the guard is the lowest part of the new mapping.
    unsafe {
        let start = rustix::mm::mmap_anonymous(ptr::null_mut(), STACK_BYTES, access, flags).ok()?;
        let _ = rustix::mm::mprotect(start, GUARD_BYTES, MprotectFlags::empty());
        Some(start as usize)
    }
}

#[cfg(not(assembly))]
fn switch_to(_: usize, action: &mut dyn FnMut()) {
    action();
}

#[cfg(assembly)]
fn switch_to(top: usize, mut action: &mut dyn FnMut()) {
    type Action<'a> = &'a mut dyn FnMut();

    extern "C-unwind" fn enter(action: &mut Action<'_>) {
        action();
    }

    /// Calls `enter(action)` with the stack pointer at `top`. Its unwind table lets a walk or a panic cross back.
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn switch(action: &mut Action<'_>, top: usize) {
        #[cfg(assembly = "x86_64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rsi",
            "call {enter}",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
            enter = sym enter,
        );
        #[cfg(assembly = "aarch64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            ".cfi_def_cfa_register x29",
            "mov sp, x1",
            "bl {enter}",
            "mov sp, x29",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa sp, 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            enter = sym enter,
        );
    }

    // SAFETY: `top` is the aligned end of a stack that this thread has taken.
    unsafe { switch(&mut action, top) };
}

#[cfg(all(test, assembly))]
mod tests {
    use super::*;

    fn blocked_signals() -> u64 {
        change_signal_mask(libc::SIG_BLOCK, 0)
    }

    #[test]
    fn an_action_has_its_own_stack_and_no_signals_and_leaves_errno() {
        assert!(std::fs::File::open("/no/such/file").is_err());
        let before = blocked_signals();
        let observe = || (is_on_own_stack(), blocked_signals() & bit(libc::SIGTERM) != 0);
        let inside = on_own_stack(|| {
            assert!(std::fs::create_dir("/").is_err());
            [observe(), on_own_stack(observe)]
        });
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
        assert_eq!((inside, on_own_stack_with_signals(observe)), ([(true, true); 2], (true, false)));
        assert_eq!((is_on_own_stack(), blocked_signals()), (false, before));
    }

    #[test]
    fn a_panic_comes_back_to_the_callers_stack_and_mask() {
        let before = blocked_signals();
        for _ in 0..2 * MAX_STACKS {
            assert!(std::panic::catch_unwind(|| on_own_stack(|| std::panic::resume_unwind(Box::new(())))).is_err());
        }
        assert_eq!((blocked_signals(), on_own_stack(is_on_own_stack)), (before, true));
    }
}
