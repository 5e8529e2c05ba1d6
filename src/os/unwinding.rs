//! Lets the program's exceptions and cancellations pass through the library's frames untouched.
//!
//! The shared library has a hidden unwinder of its own, so that it needs no `libgcc_s`, of which a program may bring a
//! newer one. Only our own panics use it. When another unwinder meets one of our frames, Rust's personality routine would
//! hand that unwinder's state to ours, and would abort on a cancellation that reaches `catch_unwind`. So the link (see
//! build.rs) puts the routine below in its place. A wrapper that is left in this way is as one left by `longjmp`.

use super::loader::{Module, for_each_module};
use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;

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

/// The start of glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_index: usize,
}

/// Takes the place of `_dl_find_object` for our unwinder, which would otherwise keep the library from loading on a
/// glibc before 2.35. A panic leaves our own code only inside the loader's walk over its list, so it never waits here
/// for the loader's lock.
#[unsafe(export_name = "__fpmpi_find_object")]
unsafe extern "C" fn find_object(address: usize, result: *mut FoundObject) -> c_int {
    let describe = |module: &Module| {
        let unwind_index = module.unwind_index().filter(|_| module.holds(address))?.as_ptr() as usize;
        Some(FoundObject { flags: 0, start: module.span().start, end: module.span().end, link_map: 0, unwind_index })
    };
    let mut found = describe(&Module::own_shared_library());
    if found.is_none() {
        for_each_module(|module, _| {
            found = describe(module);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
    let Some(found) = found else { return -1 };
    // SAFETY: the unwinder passes room for the whole structure.
    unsafe { result.write(found) };
    0
}
