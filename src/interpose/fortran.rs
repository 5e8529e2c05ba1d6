//! Fortran, by way of the MPI library's own bindings.
//!
//! A binding turns Fortran's arguments into C's and calls the C routine, often by its `PMPI_` name. We point those
//! calls, in the binding libraries only, at our wrappers. So handles, sentinels and strings arrive translated, and we
//! never convert one.
//!
//! A shim has two entries. The exported one asks where its caller belongs, and that caller's slot is then pointed at a
//! stand-in or at the inner entry, which only notes the caller and jumps to the binding. So a module that is loaded
//! later is asked about too, and the others pay nothing for it.
#![allow(non_snake_case, clippy::missing_safety_doc)]

use super::callers::{self, Verdict};
use super::survey::Name;
use crate::guard::unnoticed;
use crate::messages::say;
use crate::os::loader::{self, View};
use crate::os::process;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A library that defines one of these is a Fortran binding.
pub const BINDING_MARKS: [&CStr; 6] =
    [c"pmpi_init_", c"pmpi_init", c"pmpi_init__", c"PMPI_INIT", c"pmpi_init_f08_", c"pmpir_init_f08_"];

/// The definition that each shim's inner entry jumps to; 0 until one is known.
static BINDINGS: [AtomicUsize; SHIM_COUNT] = [const { AtomicUsize::new(0) }; SHIM_COUNT];
/// Whether the exported entry leads straight to the inner one, for callers that have no slot to point there.
static IS_OPEN: [AtomicBool; SHIM_COUNT] = [const { AtomicBool::new(false) }; SHIM_COUNT];

first_call!(resolve);
include!(concat!(env!("OUT_DIR"), "/shims.rs"));

pub fn shim_names() -> impl Iterator<Item = &'static CStr> {
    SHIM_NAMES.as_bytes().split_inclusive(|byte| *byte == 0).filter_map(|name| CStr::from_bytes_with_nul(name).ok())
}

/// Whether the shim leads to `definition`, as it does from now on if it led nowhere.
pub fn bind(shim: usize, definition: usize) -> bool {
    let earlier = BINDINGS[shim].compare_exchange(0, definition, Ordering::AcqRel, Ordering::Acquire);
    earlier.err().is_none_or(|earlier| earlier == definition)
}

/// Makes the shims lead nowhere whose definitions have been unloaded.
pub fn unbind(is_gone: impl Fn(usize) -> bool) {
    for (binding, is_open) in BINDINGS.iter().zip(&IS_OPEN) {
        let definition = binding.load(Ordering::Acquire);
        if definition != 0 && is_gone(definition) {
            is_open.store(false, Ordering::Release);
            binding.store(0, Ordering::Release);
        }
    }
}

/// Where a call of the exported entry goes on. `inner` is the shim's other entry; without assembly it and `caller` are 0.
extern "C" fn resolve(shim: usize, caller: usize, inner: usize) -> usize {
    let name = || shim_names().nth(shim).unwrap_or_default();
    let find = || {
        let inner = Some(inner).filter(|inner| *inner != 0);
        if let Verdict::Elsewhere(native) = callers::decide(Name::Fortran(shim), caller, inner) {
            return Some(native);
        }
        if BINDINGS[shim].load(Ordering::Acquire) == 0 {
            let definition = View::with(name())?.find(name())?;
            if !super::is_mpi_loaded() {
                return Some(definition);
            }
            bind(shim, definition);
        }
        IS_OPEN[shim].store(inner.is_none() || loader::is_in_program(), Ordering::Release);
        inner.or(Some(BINDINGS[shim].load(Ordering::Acquire)))
    };
    let after_panic = || View::with(name())?.find(name());
    unnoticed(find).or_else(|| unnoticed(after_panic)).flatten().unwrap_or_else(|| {
        let name = name().to_string_lossy();
        say(&format!(
            "the program called {name}, but MPI's Fortran library is not loaded. Link with the compiler wrapper"
        ));
        process::exit_unlinked()
    })
}
