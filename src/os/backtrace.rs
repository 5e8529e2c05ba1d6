//! Walks the thread's stack. This takes microseconds, so it is never on the usual path.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    /// The linker sets these around the section that the wrappers are put in.
    static __start_fpmpi_wrappers: u8;
    static __stop_fpmpi_wrappers: u8;
}

/// Gives `visit` each return address, innermost first, until it answers `false`.
fn walk(mut visit: &mut dyn FnMut(usize) -> bool) {
    const CONTINUE: c_int = 0;
    const STOP: c_int = 4;
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its context, and the visitor given below.
        let more = unsafe { (*visit.cast::<&mut dyn FnMut(usize) -> bool>())(_Unwind_GetIP(context)) };
        if more { CONTINUE } else { STOP }
    }
    // SAFETY: `step` gets the visitor that it expects.
    let mut backtrace = || unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
    // The unwinder may go through the loader's list of modules, and takes much of the stack.
    super::loader::with_loaded(|_| backtrace());
}

/// Whether an outer wrapper of ours may still be running. If not, an error handler has left it by `longjmp` or by an
/// exception. A wrapper is known by its section, since a program that was linked statically shares our module.
pub fn is_inside_wrapper() -> bool {
    let wrappers = &raw const __start_fpmpi_wrappers as usize..&raw const __stop_fpmpi_wrappers as usize;
    let (mut has_entered, mut has_left, mut has_returned, mut reached_end) = (false, false, false, false);
    walk(&mut |address| {
        let is_wrapper = wrappers.contains(&address);
        has_returned = has_left && is_wrapper;
        has_left |= has_entered && !is_wrapper;
        has_entered |= is_wrapper;
        reached_end = address == 0;
        !has_returned
    });
    // A frame without unwind information ends the walk early, and hides what is above it.
    has_returned || !reached_end
}
