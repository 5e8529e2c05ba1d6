//! The rank's call paths in the ledger: a tree of callers, and a record for each site and chain of callers.

use super::places::Place;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::{Caller, Path, Stretches, length_bucket};
use fpmpi_profile::ledger::layout::SiteCounters;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// The limits are what hash tables of 2,048 and 8,192 slots hold.
const MAX_PATHS: usize = 1792;
const MAX_CALLERS: usize = 7168;
const MAX_STRETCH_GROUPS: usize = 1792;
/// When three quarters of a table are used, a new path keeps this many callers, so that the rest lasts longer.
const FEW_CALLERS: usize = 6;

/// The number of a path's record in the ledger.
pub type PathId = u32;

pub struct Entry {
    pub record: &'static Path,
    /// The site that leads the vote on where the work before this path begins, and its lead in ticks.
    pub previous_site: (u64, u64),
    /// That site's count of calls when such work last began.
    pub previous_calls: u64,
    /// The work after which to look again for the path of that site.
    pub next_search_ticks: u64,
}

pub struct Paths {
    ledger: &'static Ledger,
    entries: Vec<Entry>,
    /// By a hash of the site and its callers.
    ids: FxHashMap<u64, PathId>,
    /// By a hash of the caller's number and the place.
    callers: FxHashMap<u64, u32>,
    stretches: FxHashMap<(PathId, u32), &'static Stretches>,
    /// Some path has lost callers to a limit.
    pub is_full: bool,
}

impl Paths {
    pub fn new(ledger: &'static Ledger) -> Self {
        let (entries, ids, callers, stretches) = Default::default();
        Self { ledger, entries, ids, callers, stretches, is_full: false }
    }

    pub fn entry(&mut self, id: PathId) -> &mut Entry {
        &mut self.entries[id as usize - 1]
    }

    /// The path of a site with these callers, innermost first, or with as many of them as there is room for.
    pub fn intern(&mut self, site: &SiteCounters, callers: &[Place]) -> PathId {
        let place = [&site.routine, &site.module, &site.offset].map(|word| word.get());
        let key = FxBuildHasher.hash_one((place, callers));
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        let is_past = |quarters: usize| {
            self.entries.len() >= MAX_PATHS / 4 * quarters
                || self.callers.len() + callers.len() > MAX_CALLERS / 4 * quarters
        };
        let room = if is_past(4) {
            0
        } else if is_past(3) {
            FEW_CALLERS
        } else {
            usize::MAX
        };
        if callers.len() > room {
            self.is_full = true;
            return self.intern(site, &callers[..room]);
        }

        let caller = callers.iter().rev().fold(0, |caller, &place| self.caller(caller, place));
        let record = self.ledger.append(|path: &Path| {
            path.routine.set(place[0]);
            path.module.set(place[1]);
            path.offset.set(place[2]);
            path.caller.set(caller.into());
        });
        self.entries.push(Entry { record, previous_site: (0, 0), previous_calls: 0, next_search_ticks: 0 });
        self.ids.insert(key, self.entries.len() as PathId);
        self.entries.len() as PathId
    }

    fn caller(&mut self, caller: u32, place: Place) -> u32 {
        let next = self.callers.len() as u32 + 1;
        *self.callers.entry(FxBuildHasher.hash_one((caller, place))).or_insert_with(|| {
            self.ledger.append(|record: &Caller| {
                record.caller.set(caller.into());
                record.module.set(place.module);
                record.offset.set(place.offset);
            });
            next
        })
    }

    /// Counts a stretch of `ticks` before a path, which stands for `weight` ticks of such stretches.
    pub fn count_stretch(&mut self, path: PathId, ticks: u64, weight: u64) {
        let bucket = length_bucket(ticks);
        let key = (path, bucket as u32);
        if self.stretches.len() == MAX_STRETCH_GROUPS && !self.stretches.contains_key(&key) {
            return;
        }
        let record = self.stretches.entry(key).or_insert_with(|| {
            self.ledger.append(|record: &Stretches| {
                record.path.set(path.into());
                record.bucket.set(bucket);
            })
        });
        record.ticks.add(weight);
        record.thousandths.add(weight.saturating_mul(1000) / ticks.max(1));
    }
}
