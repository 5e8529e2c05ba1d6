//! Lets the program's exceptions and cancellations pass through the library's frames untouched.
//!
//! The shared library has a hidden unwinder of its own, so that it needs no `libgcc_s`, of which a program may bring a
//! newer one. Only our own panics use it. When another unwinder meets one of our frames, Rust's personality routine would
//! hand that unwinder's state to ours, and would abort on a cancellation that reaches `catch_unwind`. So the link (see
//! build.rs) puts the routine below in its place. A wrapper that is left in this way is as one left by `longjmp`.

use std::ffi::{c_int, c_void};

type Personality = unsafe extern "C" fn(c_int, c_int, u64, *mut c_void, *mut c_void) -> c_int;

/// `_URC_CONTINUE_UNWIND`
const PASS: c_int = 8;

unsafe extern "C" {
    fn rust_eh_personality(_: c_int, _: c_int, _: u64, _: *mut c_void, _: *mut c_void) -> c_int;
}

unsafe extern "C" fn personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    // A Rust program has its own standard library, so this is true only of our panics.
    if !std::thread::panicking() {
        return PASS;
    }
    // SAFETY: these are the unwinder's own arguments, and the unwinder is ours.
    unsafe { rust_eh_personality(version, actions, class, exception, context) }
}

/// The word through which the library's unwind tables name their personality routine.
#[unsafe(export_name = "__fpmpi_personality")]
static POINTER: Personality = personality;
