//! Fortran, by way of the MPI library's own bindings.
//!
//! A binding turns Fortran's arguments into C's and calls the C routine, often by its `PMPI_` name. We point those
//! calls, in the binding libraries only, at our wrappers. So handles, sentinels and strings arrive translated, and we
//! never convert one.
#![allow(non_snake_case, clippy::missing_safety_doc)]

use super::wrappers::{EXPORTS, ROUTES};
use crate::guard::catch_panic;
use crate::messages::say;
use crate::os::got::{self, Import};
use crate::os::{modules, process, symbols};
use crate::routes::Export;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicPtr, Ordering};

/// A library that defines one of these is a Fortran binding.
const BINDING_MARKS: [&CStr; 6] =
    [c"pmpi_init_", c"pmpi_init", c"pmpi_init__", c"PMPI_INIT", c"pmpi_init_f08_", c"pmpir_init_f08_"];

/// The definition that follows each shim, once it has been called.
static BINDINGS: [AtomicPtr<()>; SHIM_COUNT] = [const { AtomicPtr::new(std::ptr::null_mut()) }; SHIM_COUNT];

first_call!(resolve);
include!(concat!(env!("OUT_DIR"), "/shims.rs"));

extern "C" fn resolve(shim: usize) -> *mut () {
    let name = SHIM_NAMES.split('\0').nth(shim).unwrap_or_default();
    let find = || {
        let name = CString::new(name).ok()?;
        symbols::scope_with(&name)?.find(&name)
    };
    let Some(binding) = catch_panic(find).flatten() else {
        say(&format!(
            "the program called {name}, but MPI's Fortran library is not loaded. Link with the compiler wrapper"
        ));
        process::exit_unlinked()
    };
    // The binding may have been loaded after MPI_Init.
    catch_panic(super::link);
    catch_panic(adapt_loaded_modules);
    BINDINGS[shim].store(binding as *mut (), Ordering::Release);
    binding as *mut ()
}

/// Rebinds the Fortran bindings, and hides from other modules the routines that only we export. It does nothing
/// unless a module has been loaded since the last time.
pub fn adapt_loaded_modules() {
    static CHANGES: Mutex<Option<u64>> = Mutex::new(None);
    let changes = modules::find_map(|module| Some(module.changes));
    if !super::IS_LINKED.load(Ordering::Acquire) || *CHANGES.lock() == changes {
        return;
    }
    // The loader's lock is taken outside ours: a thread that holds it may come here from a library's constructor.
    let bindings = if crate::abi::mpi().is_some() { symbols::spans_defining_any(&BINDING_MARKS) } else { Vec::new() };
    let by_name: FxHashMap<_, _> = EXPORTS.iter().zip(&ROUTES).map(|pair| (pair.0.name().to_bytes(), pair)).collect();
    let is_preceded = |name: &CStr| !bindings.is_empty() && symbols::preceded_by(name).is_some();
    let preceded: Vec<_> = EXPORTS.iter().map(Export::name).filter(|name| is_preceded(name)).collect();
    let mut adapted = CHANGES.lock();
    modules::for_each(|module| {
        let is_binding = bindings.contains(&module.span());
        got::rebind(module, |import: &Import<'_>| {
            let name = import.name.to_bytes();
            let name = name.strip_prefix(b"P").filter(|_| is_binding).unwrap_or(name);
            let (export, route) = by_name.get(Some(name).filter(|name| name.starts_with(b"MPI_"))?)?;
            match route.is_missing(export) {
                true => import.probed.then_some(0),
                false => (is_binding && !preceded.contains(&import.name)).then_some(export.from_fortran.address()),
            }
        });
    });
    *adapted = changes;
}
