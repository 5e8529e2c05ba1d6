//! Sends each caller to the definition that it would have reached without us.
//!
//! Our exports come first for every module, but not every module means the MPI that is profiled: a sequential solver
//! brings stand-ins of the same names, and a plug-in may bring another MPI. The slots of such a module are pointed past
//! us. Nothing tells us that a module has been loaded, so we look whenever a call comes from a place that is new.

use super::survey::{Importer, Name, Reference, Survey};
use super::wrappers::{EXPORTS, ROUTES};
use super::{bypass, fortran, is_mpi_loaded, link_for, profiled_mpi};
use crate::guard::unnoticed;
use crate::os::loader::{self, Use, View, with_loaded};
use crate::os::lock::Mutex;
use crate::record;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What decides where the callers belong.
#[derive(Clone, Copy, PartialEq)]
struct State {
    /// The `PMPI_Init` of the MPI that is profiled, once one has been called.
    mpi: Option<usize>,
    is_closed: bool,
}

/// The latest survey, and the state that its slots were set for.
static LATEST: Mutex<Option<(Survey, Option<State>)>> = Mutex::new(None);

/// Calls that were found to be ours to record, as [`call_key`] gives them. It spares a library's repeated calls the
/// survey, and is emptied whenever that changes.
static SETTLED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

/// A number for the calls of one export from one place, and where [`SETTLED`] keeps it.
fn call_key(export: usize, caller: usize) -> (usize, &'static AtomicUsize) {
    let key = caller ^ (export + 1) << 52;
    (key, &SETTLED[key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56])
}

/// The slots of the loaded modules. While there is one of these, they stay loaded and no other thread sets a slot.
struct Slots<'a> {
    survey: &'a Survey,
    state: State,
}

/// `caller` is the return address of the call in progress, or 0.
fn with_slots<T>(caller: usize, action: impl FnOnce(&Slots<'_>) -> T) -> T {
    with_loaded(|loaded| {
        let mut latest = LATEST.lock();
        let (survey, set_for) = latest.get_or_insert_default();
        let has_changed = survey.update(loaded, caller);
        let slots = Slots { survey, state: State { mpi: profiled_mpi(), is_closed: record::is_closed() } };
        if set_for.replace(slots.state) != Some(slots.state) || has_changed {
            for key in &SETTLED {
                key.store(0, Relaxed);
            }
            slots.set_all();
        }
        action(&slots)
    })
}

impl Slots<'_> {
    fn get(&self, reference: &Reference) -> usize {
        // SAFETY: the module stays loaded.
        unsafe { reference.import.slot.get() }
    }

    fn set(&self, reference: &Reference, target: usize) -> bool {
        let differs = self.get(reference) != target;
        if differs {
            // SAFETY: the module has been relocated, it stays loaded, and we hold the lock.
            unsafe { reference.import.slot.set(target) };
        }
        differs
    }

    /// Sets a slot only if the loader has bound it to us. One that is still unbound may never be: under
    /// `RTLD_DEEPBIND`, or with a tool before us.
    fn replace_ours(&self, reference: &Reference, target: usize) -> bool {
        loader::own_span().contains(&self.get(reference)) && self.set(reference, target)
    }

    /// Where a reference belongs, unless that is with us.
    fn elsewhere(&self, importer: &Importer, reference: &Reference) -> Option<usize> {
        let native = reference.native?;
        let is_profiled = match reference.name {
            _ if self.state.is_closed || reference.import.is_variable || importer.mpi.is_none() => false,
            _ if self.state.mpi.is_none() => true,
            Name::Fortran(shim) => {
                importer.mpi == self.state.mpi && reference.is_to_binding && fortran::bind(shim, native)
            }
            Name::C(export) | Name::Profiling(export) => ROUTES[export].next() as usize == native,
        };
        (!is_profiled).then_some(native)
    }

    fn set_all(&self) {
        for importer in &self.survey.importers {
            let is_profiled = !self.state.is_closed && self.state.mpi.is_some() && importer.mpi == self.state.mpi;
            for reference in &importer.references {
                // A module that takes the address of a weak symbol most likely wants to see whether it exists.
                let is_probe = reference.import.is_weak && reference.import.used_as == Use::Address;
                match reference.name {
                    Name::C(export) | Name::Profiling(export) if is_profiled && importer.is_binding => {
                        if !reference.is_preceded && !ROUTES[export].is_missing(&EXPORTS[export]) {
                            self.set(reference, EXPORTS[export].from_fortran.address());
                        }
                    }
                    Name::Profiling(_) => {}
                    _ if is_probe && reference.native.is_none() => drop(self.replace_ours(reference, 0)),
                    _ => drop(self.elsewhere(importer, reference).map(|native| self.replace_ours(reference, native))),
                }
            }
        }
        self.note_bypasses();
    }

    /// Looks for a module whose calls the loader has bound to the profiled MPI itself.
    fn note_bypasses(&self) {
        // The parts of an MPI, and other tools, use the profiling names too.
        let is_programs = |importer: &&Importer| {
            importer.references.last().is_some_and(|reference| !matches!(reference.name, Name::Profiling(_)))
        };
        for importer in self.survey.importers.iter().filter(is_programs).filter(|_| self.state.mpi.is_some()) {
            let is_bound_past_us = |reference: &Reference| {
                !reference.import.is_defined
                    && reference.native == Some(self.get(reference))
                    && !loader::own_span().contains(&self.get(reference))
                    && self.elsewhere(importer, reference).is_none()
            };
            if importer.references.iter().any(is_bound_past_us) {
                bypass::note_direct_binding();
            }
        }
    }

    /// Decides a call of `name` from `caller`. The slots for it that have been bound to us since the last time are set:
    /// to where they belong, or else to `entry`, if there is one.
    fn decide(&self, name: Name, caller: usize, entry: Option<usize>) -> Verdict {
        let (mut own, mut just_bound) = (None, None);
        for importer in &self.survey.importers {
            for reference in importer.references_to(name) {
                let elsewhere = self.elsewhere(importer, reference);
                if elsewhere.is_some_and(|native| self.replace_ours(reference, native)) {
                    just_bound = elsewhere;
                }
                if let (None, Some(entry), Some(_), Some(_)) = (elsewhere, entry, self.state.mpi, reference.native) {
                    self.replace_ours(reference, entry);
                }
                if importer.span.contains(&caller) && reference.native.is_some() {
                    own = Some(elsewhere.map_or(Verdict::Profiled, Verdict::Elsewhere));
                }
            }
        }
        // After a tail call the return address lies in another module than the call.
        own.or(just_bound.map(Verdict::Elsewhere)).unwrap_or(Verdict::Unknown)
    }
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Profiled,
    Elsewhere(usize),
    /// The caller has the address from `dlsym`, or would have found no definition.
    Unknown,
}

/// Decides a call, and finds the MPI if this is the first call of one. See [`Slots::decide`].
pub fn decide(name: Name, caller: usize, entry: Option<usize>) -> Verdict {
    let decide = || with_slots(caller, |slots| slots.decide(name, caller, entry));
    let was_linked = profiled_mpi().is_some();
    let verdict = decide();
    if was_linked || matches!(verdict, Verdict::Elsewhere(_)) {
        return verdict;
    }
    link_for(caller);
    decide()
}

/// Where a call of a C export goes untouched, unless it is ours to record.
#[inline(never)]
pub fn diverted(export: usize, caller: usize) -> Option<*mut ()> {
    let (key, settled) = call_key(export, caller);
    // The program sees what the routes lead to.
    let is_known =
        profiled_mpi().is_some() && (settled.load(Relaxed) == key || loader::program_span().contains(&caller));
    if is_known && !record::is_closed() {
        return None;
    }
    let find = || {
        let verdict = decide(Name::C(export), caller, None);
        if let Verdict::Elsewhere(native) = verdict {
            return Some(native);
        }
        if !is_mpi_loaded() {
            return View::with(EXPORTS[export].name())?.find(EXPORTS[export].name());
        }
        if matches!(verdict, Verdict::Profiled) {
            settled.store(key, Relaxed);
        }
        record::is_closed().then(|| ROUTES[export].next() as usize)
    };
    unnoticed(find).flatten().map(|address| address as *mut ())
}

/// Brings the slots of every loaded module up to date.
pub fn adapt_loaded_modules() {
    with_slots(0, |_| ());
}

/// The same, with a look at the slots that have been bound since.
pub fn look_for_bypasses() {
    with_slots(0, |slots| slots.note_bypasses());
}

/// Whether some module needs a routine that nothing defines, as opposed to having looked whether there is one.
pub fn is_mpi_needed() -> bool {
    let is_unmet = |it: &Reference| matches!(it.name, Name::C(_)) && !it.import.is_weak && it.native.is_none();
    let needs = |importer: &Importer| importer.references.iter().any(is_unmet);
    loader::is_in_program() || with_slots(0, |slots| slots.survey.importers.iter().any(needs))
}
