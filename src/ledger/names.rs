//! The routines and modules that a ledger's records refer to. Each is described once, before its first use.

use super::Ledger;
use crate::os::modules;
use crate::routines::{ROUTINES, RoutineId};
use fpmpi_profile::ledger::layout::{Fact, Histograms};
use rustc_hash::FxHashSet;

/// Stands for the caller of every call from a new site once a thread's table of sites is full.
pub const UNKNOWN_CALLERS: usize = 1;

#[derive(Default)]
pub(super) struct Names {
    /// Paths and build ids. A module's id is its place here, from 1.
    modules: Vec<(String, Option<String>)>,
    routines: FxHashSet<RoutineId>,
}

impl Ledger {
    /// A thread's histograms of a routine.
    pub fn append_histograms(&self, id: RoutineId) -> &'static Histograms {
        let mut names = self.names.lock();
        if names.routines.insert(id) {
            let routine = &ROUTINES[id];
            let (name, kind) = (routine.name.to_owned(), routine.kind());
            self.append_fact(&Fact::Routine { id: id as u32, name, kind, sized: routine.sized, polls: routine.polls });
        }
        self.append(|histograms: &Histograms| histograms.routine.set(id as u64))
    }

    /// The module and offset of an address, taken now because the module may be closed before the profile is made.
    pub fn locate(&self, address: usize) -> (u64, u64) {
        let found = modules::find_map(|module| {
            let described = || (module.base, (module.path().to_string_lossy().into_owned(), module.build_id()));
            module.span().contains(&address).then(described)
        });
        let Some((base, module)) = found else { return (0, u64::from(address == UNKNOWN_CALLERS)) };
        let modules = &mut self.names.lock().modules;
        let index = modules.iter().position(|known| *known == module).unwrap_or_else(|| {
            let (path, build_id) = module.clone();
            self.append_fact(&Fact::Module { id: modules.len() as u32 + 1, path, build_id });
            modules.push(module);
            modules.len() - 1
        });
        (index as u64 + 1, address.wrapping_sub(base) as u64)
    }
}
