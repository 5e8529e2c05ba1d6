//! The jump table behind the exported C functions.
//!
//! An export is two instructions: note the return address, and jump through the routine's route. The route is one of
//! our wrappers, or, for a call that we need not see, the next definition of the routine itself.
#![allow(unsafe_code)]

use crate::routines::RoutineId;
use once_cell::race::OnceRef;
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The address of a function.
#[derive(Clone, Copy)]
pub struct Code(*mut ());

// SAFETY: code is never written.
unsafe impl Sync for Code {}

impl Code {
    /// # Safety
    /// The function takes the arguments of each export that it is made a destination of.
    pub const unsafe fn new(address: *mut ()) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }
}

/// One exported C function.
pub struct Export {
    /// Its name with a `P` in front.
    pub profiling_name: &'static CStr,
    pub routine: RoutineId,
    /// The wrapper for any call, and the one that needs the processor's counter and inlines the routine's rule.
    pub general: Code,
    pub hot: Code,
    /// As `hot`, but it also writes the trace.
    pub traced: Code,
    /// What a Fortran binding calls in its place.
    pub from_fortran: Code,
    /// What stands in for the next definition if this MPI lacks the routine.
    pub missing: Code,
}

impl Export {
    pub fn name(&self) -> &'static CStr {
        &self.profiling_name[1..]
    }
}

/// What an export jumps through. The assembly of the exports knows this layout.
#[repr(C)]
pub struct Route {
    current: AtomicPtr<()>,
    /// The next definition: another tool's, or MPI's own.
    next: AtomicPtr<()>,
}

impl Route {
    pub const fn new(first: Code, next: Code) -> Self {
        Self { current: AtomicPtr::new(first.0), next: AtomicPtr::new(next.0) }
    }

    #[cfg(not(assembly))]
    pub fn current(&self) -> *mut () {
        self.current.load(Relaxed)
    }

    #[inline(always)]
    pub fn next(&self) -> *mut () {
        self.next.load(Relaxed)
    }

    pub fn set_next(&self, next: Code) {
        self.next.store(next.0, Relaxed);
    }

    pub fn is_missing(&self, export: &Export) -> bool {
        self.next() == export.missing.0
    }
}

/// Where a routine's calls go.
#[derive(Clone, Copy)]
pub enum Destination {
    HotWrapper,
    TracedWrapper,
    GeneralWrapper,
    Next,
}

/// Every export, and the route that has its index.
pub struct Table {
    pub exports: &'static [Export],
    pub routes: &'static [Route],
}

static TABLE: OnceRef<'static, Table> = OnceRef::new();

pub fn install(table: &'static Table) {
    let _ = TABLE.set(table);
}

/// Points every export where `choose` says. This takes no lock, since a forked child calls it.
pub fn redirect(choose: impl Fn(RoutineId) -> Destination) {
    for (export, route) in TABLE.get().into_iter().flat_map(|table| table.exports.iter().zip(table.routes)) {
        let address = match choose(export.routine) {
            Destination::HotWrapper => export.hot.0,
            Destination::TracedWrapper => export.traced.0,
            Destination::GeneralWrapper => export.general.0,
            Destination::Next => route.next(),
        };
        route.current.store(address, Relaxed);
    }
}
