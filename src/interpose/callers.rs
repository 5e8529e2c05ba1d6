//! Sends each caller to the definition that it would have reached without us.
//!
//! Our exports come first for every module, but not every module means the MPI that is profiled: a sequential solver
//! brings stand-ins of the same names, and a plug-in may bring another MPI. The slots of such a module are pointed past
//! us. Nothing tells us that a module has been loaded, so we look whenever a call comes from a place that is new.

use super::survey::{Importer, Name, Reference, Survey};
use super::wrappers::{EXPORTS, ROUTES};
use super::{bypass, fortran, link_for, profiled_mpi};
use crate::guard::catch_panic;
use crate::os::got::Use;
use crate::os::lock::Mutex;
use crate::os::modules;
use crate::os::scopes::View;
use crate::record;
use std::sync::Arc;

/// What decides where the callers belong.
#[derive(Clone, Copy, PartialEq)]
struct State {
    /// The `PMPI_Init` of the MPI that is profiled, once one has been called.
    mpi: Option<usize>,
    is_closed: bool,
}

/// The latest survey, and the state that its slots were set for.
static LATEST: Mutex<Option<(Arc<Survey>, State)>> = Mutex::new(None);

/// The slots of the loaded modules. While there is one of these, they stay loaded and no other thread sets a slot.
struct Slots<'a> {
    survey: &'a Survey,
    state: State,
}

/// `action` must not call the loader, whose list of modules is locked meanwhile.
fn with_slots<T>(action: impl Fn(&Slots<'_>) -> T) -> Option<T> {
    // The loader's lock is taken outside ours: a thread that holds it may come here from a library's constructor.
    let attempt = |new: Option<&Arc<Survey>>| {
        modules::find_map(|first| {
            let (latest, state) = (&mut *LATEST.lock(), State { mpi: profiled_mpi(), is_closed: record::is_closed() });
            let current = latest.as_ref().filter(|(survey, _)| survey.changes == first.changes);
            let Some(survey) = current.map(|(survey, _)| survey).or(new).cloned() else {
                return Some(Err(latest.as_ref().map(|(survey, _)| survey.clone())));
            };
            let slots = Slots { survey: &survey, state };
            if current.is_none_or(|(_, earlier)| *earlier != state) {
                slots.set_all();
                *latest = Some((survey.clone(), state));
            }
            Some(Ok(action(&slots)))
        })
    };
    match attempt(None)? {
        Ok(answer) => Some(answer),
        Err(earlier) => {
            let (survey, _held) = Survey::take(earlier.as_deref());
            attempt(Some(&Arc::new(survey)))?.ok()
        }
    }
}

impl Slots<'_> {
    fn get(&self, reference: &Reference) -> usize {
        // SAFETY: the module stays loaded.
        unsafe { reference.import.slot.get() }
    }

    fn set(&self, reference: &Reference, target: usize) -> bool {
        let differs = self.get(reference) != target;
        if differs {
            // SAFETY: the survey waited for the module to be relocated, it stays loaded, and we hold the lock.
            unsafe { reference.import.slot.set(target) };
        }
        differs
    }

    /// Sets a slot only if the loader has bound it to us. One that is still unbound may never be: under
    /// `RTLD_DEEPBIND`, or with a tool before us.
    fn replace_ours(&self, reference: &Reference, target: usize) -> bool {
        modules::own_span().contains(&self.get(reference)) && self.set(reference, target)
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
        let is_programs = |importer: &&Arc<Importer>| {
            importer.references.last().is_some_and(|reference| !matches!(reference.name, Name::Profiling(_)))
        };
        for importer in self.survey.importers.iter().filter(is_programs).filter(|_| self.state.mpi.is_some()) {
            let is_bound_past_us = |reference: &Reference| {
                !reference.import.is_defined
                    && reference.native == Some(self.get(reference))
                    && !modules::own_span().contains(&self.get(reference))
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
    let decide = || with_slots(|slots| slots.decide(name, caller, entry)).unwrap_or(Verdict::Unknown);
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
    let find = || {
        let is_linked = profiled_mpi().is_some();
        // The program sees what the routes lead to. Once closed, its slots are still to be set, if it has any.
        let is_settled = is_linked && modules::program_span().contains(&caller);
        if !is_settled || (record::is_closed() && !modules::is_in_program()) {
            match decide(Name::C(export), caller, None) {
                Verdict::Elsewhere(native) => return Some(native),
                _ if profiled_mpi().is_some() => {}
                _ => return View::with(EXPORTS[export].name())?.find(EXPORTS[export].name()),
            }
        }
        record::is_closed().then(|| ROUTES[export].next() as usize)
    };
    catch_panic(find).flatten().map(|address| address as *mut ())
}

/// Brings the slots of every loaded module up to date.
pub fn adapt_loaded_modules() {
    with_slots(|_| ());
}

/// The same, with a look at the slots that have been bound since.
pub fn look_for_bypasses() {
    with_slots(|slots| slots.note_bypasses());
}

/// Whether some module needs a routine that nothing defines, as opposed to having looked whether there is one.
pub fn is_mpi_needed() -> bool {
    let is_unmet = |it: &Reference| matches!(it.name, Name::C(_)) && !it.import.is_weak && it.native.is_none();
    let needs = |importer: &Arc<Importer>| importer.references.iter().any(is_unmet);
    modules::is_in_program() || with_slots(|slots| slots.survey.importers.iter().any(needs)).unwrap_or(true)
}
