//! Stands in front of `dlclose`. Another library may take the addresses of one that is closed, and nothing else would
//! tell us in time to keep their samples and call sites apart.

use super::next::Next;
use super::{adapt_loaded_modules, is_mpi_loaded, profiled_mpi};
use crate::guard::unnoticed;
use crate::{collectors, job, record};
use std::ffi::{c_int, c_void};

pub static DLCLOSE: Next = Next::new(c"dlclose");

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    let Some(next) = DLCLOSE.address() else { return -1 };
    if let Some(collectors) = collectors::get() {
        unnoticed(|| collectors.book_samples());
    }
    // SAFETY: the next definition has the same signature, and gets the caller's argument.
    let code = unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut c_void) -> c_int>(next)(handle) };
    if profiled_mpi().is_some() && !record::is_closed() {
        unnoticed(after_closing);
    }
    code
}

fn after_closing() {
    if !is_mpi_loaded() {
        job::end_without_mpi();
    } else if let Some(recorder) = record::recorder() {
        recorder.forget_unloaded_sites();
    }
    adapt_loaded_modules();
}
