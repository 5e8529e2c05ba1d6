//! The rank's cells by id, and the routines and modules that they name.

use super::ledger::Ledger;
use crate::os::modules;
use crate::os::static_ref::StaticRef;
use crate::routines::{ROUTINES, RoutineId};
use fpmpi_profile::ledger::layout::{Fact, Histograms, SiteCounters, flag};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const MAX_CELLS: usize = 1 << 18;

/// The caller of every call from a new site once a thread's table of sites is full.
pub const OTHER_SITES: usize = 1;

/// What sets a cell apart from the others of its thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub caller: usize,
    pub routine: RoutineId,
    pub region: u32,
    pub communicator: u32,
}

/// Where one thread books one key's calls.
#[derive(Clone, Copy)]
pub struct Tally {
    pub cell: &'static SiteCounters,
    pub histograms: &'static Histograms,
}

pub struct Entry {
    pub key: Key,
    pub tally: Tally,
}

static ENTRIES: [StaticRef<Entry>; MAX_CELLS] = [const { StaticRef::empty() }; MAX_CELLS];
static LAST_ID: AtomicUsize = AtomicUsize::new(0);

struct KnownModule {
    base: usize,
    path: String,
    build_id: Option<String>,
}

static MODULES: Mutex<Vec<KnownModule>> = Mutex::new(Vec::new());
static NAMED_ROUTINES: Mutex<[bool; ROUTINES.len()]> = Mutex::new([false; ROUTINES.len()]);

#[inline(always)]
pub fn by_id(id: u64) -> Option<&'static Entry> {
    ENTRIES[id as usize % MAX_CELLS].get()
}

pub fn all() -> impl Iterator<Item = &'static Entry> {
    ENTRIES.iter().take(LAST_ID.load(Ordering::Acquire) + 1).filter_map(StaticRef::get)
}

/// A thread's histograms of a routine, with the routine's description before the first of them.
pub fn new_histograms(ledger: &Ledger, id: RoutineId) -> &'static Histograms {
    let mut named = NAMED_ROUTINES.lock();
    if !std::mem::replace(&mut named[id], true) {
        let routine = &ROUTINES[id];
        let (name, kind) = (routine.name.to_owned(), routine.kind());
        ledger.state(&Fact::Routine { id: id as u32, name, kind, sized: routine.sized, polls: routine.polls });
    }
    ledger.append(|histograms: &Histograms| histograms.routine.set(id as u64))
}

/// The module and offset of a call site, taken now because the module may be closed before the profile is made.
pub fn locate(ledger: &Ledger, caller: usize) -> (u64, u64) {
    let found = modules::find_map(|module| {
        module.span().contains(&caller).then(|| KnownModule {
            base: module.base,
            path: module.path().to_string_lossy().into_owned(),
            build_id: module.build_id(),
        })
    });
    let Some(found) = found else { return (0, u64::from(caller == OTHER_SITES)) };
    let offset = caller.wrapping_sub(found.base) as u64;
    let mut modules = MODULES.lock();
    let known = modules.iter().position(|known| known.path == found.path && known.build_id == found.build_id);
    let index = known.unwrap_or_else(|| {
        let (path, build_id) = (found.path.clone(), found.build_id.clone());
        ledger.state(&Fact::Module { id: modules.len() as u32 + 1, path, build_id });
        modules.push(found);
        modules.len() - 1
    });
    (index as u64 + 1, offset)
}

/// A new cell, unless the rank has no ids left.
pub fn new(
    ledger: &Ledger,
    key: Key,
    thread: u64,
    place: (u64, u64),
    histograms: &'static Histograms,
) -> Option<Tally> {
    let next = |last| (last + 1 < MAX_CELLS).then_some(last + 1);
    let Ok(last) = LAST_ID.fetch_update(Ordering::AcqRel, Ordering::Acquire, next) else {
        ledger.set_flag(flag::FULL);
        return None;
    };
    let cell = ledger.append(|cell: &SiteCounters| {
        cell.id.set(last as u64 + 1);
        cell.thread.set(thread);
        cell.routine.set(key.routine as u64);
        cell.module.set(place.0);
        cell.offset.set(place.1);
        cell.region.set(key.region.into());
        cell.communicator.set(key.communicator.into());
    });
    let tally = Tally { cell, histograms };
    ENTRIES[last + 1].set(Box::leak(Box::new(Entry { key, tally })));
    Some(tally)
}
