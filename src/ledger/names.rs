//! The routines and modules that a ledger's records refer to. Each is described once, before its first use.

use super::Ledger;
use crate::os::loader::{Member, ModuleId, with_loaded};
use crate::routines::{ROUTINES, RoutineId};
use fpmpi_profile::ledger::layout::{Fact, Histograms};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Stands for the caller of every call from a new site once a thread's table of sites is full.
pub const UNKNOWN_CALLERS: usize = 1;

#[derive(Default)]
pub(super) struct Names {
    /// The ledger's ids of modules, from 1, by path and build id.
    ids: FxHashMap<(String, Option<String>), u64>,
    /// Those of the modules that are loaded, with their addresses.
    loaded: FxHashMap<ModuleId, (u64, Range<usize>)>,
    /// Addresses that had a module with an id, and may now have another.
    vacated: FxHashSet<Range<usize>>,
    routines: FxHashSet<RoutineId>,
}

impl Ledger {
    /// A thread's histograms of a routine.
    pub fn append_histograms(&self, id: RoutineId) -> &'static Histograms {
        self.describe_routine(id);
        self.append(|histograms: &Histograms| histograms.routine.set(id as u64))
    }

    pub fn describe_routine(&self, id: RoutineId) {
        let mut names = self.names.lock();
        if names.routines.insert(id) {
            let routine = &ROUTINES[id];
            let (name, kind) = (routine.name.to_owned(), routine.kind());
            self.append_fact(&Fact::Routine { id: id as u32, name, kind, sized: routine.sized, polls: routine.polls });
        }
    }

    /// The id of a module, which is described now because it may be closed before the profile is made.
    pub fn module_id(&self, module: &Member) -> u64 {
        let names = &mut *self.names.lock();
        let describe = || {
            let (path, build_id, next) =
                (module.path().to_string_lossy().into_owned(), module.build_id(), names.ids.len());
            let id = *names.ids.entry((path.clone(), build_id.clone())).or_insert_with(|| {
                self.append_fact(&Fact::Module { id: next as u32 + 1, path, build_id });
                next as u64 + 1
            });
            (id, module.span())
        };
        names.loaded.entry(module.id).or_insert_with(describe).0
    }

    /// The module and offset of an address.
    pub fn locate(&self, address: usize) -> (u64, u64) {
        with_loaded(|loaded| match loaded.around(address) {
            Some(module) => (self.module_id(module), address.wrapping_sub(module.base) as u64),
            None => (0, u64::from(address == UNKNOWN_CALLERS)),
        })
    }

    /// Takes note of the modules that have been closed, and tells whether the ledger knew any of them.
    pub fn note_unloaded_modules(&self) -> bool {
        with_loaded(|loaded| {
            let Names { loaded: known, vacated, .. } = &mut *self.names.lock();
            let gone: Vec<_> = known.extract_if(|&id, _| loaded.get(id).is_none()).map(|(_, (_, span))| span).collect();
            self.has_vacated.fetch_or(!gone.is_empty(), Relaxed);
            vacated.extend(gone.iter().cloned());
            !gone.is_empty()
        })
    }

    /// What tells the calls from one address apart when libraries take turns at it: 0 until one there has been closed,
    /// and then the id of the present one.
    #[inline]
    pub fn tenant(&self, address: usize) -> u32 {
        let was_vacated = || self.names.lock().vacated.iter().any(|span| span.contains(&address));
        if self.has_vacated.load(Relaxed) && was_vacated() { self.locate(address).0 as u32 } else { 0 }
    }
}
