//! The rank's call paths in the ledger: a record for each site and chain of callers.

use crate::collectors::stacks::addresses::ModuleOffset;
use crate::collectors::stacks::tree::CallerTree;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::{CodeStatus, ComputeIntervals, Path, length_bucket, omission};
use fpmpi_profile::ledger::layout::SiteCounters;
use fpmpi_profile::ledger::units::{SiteId, Ticks};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// The limits are what hash tables of 2,048 and 8,192 slots hold.
const MAX_PATHS: usize = 1792;
const MAX_CALLERS: usize = 7168;
const MAX_INTERVAL_GROUPS: usize = 1792;
/// When three quarters of a table are used, a new path keeps this many callers, so that the rest lasts longer.
const FEW_CALLERS: usize = 6;

/// The number of a path's record in the ledger.
pub type PathId = u32;

pub struct Entry {
    pub record: &'static Path,
    /// The site after which most of the computing before this path begins.
    pub previous_site: Vote,
    /// That site's count of calls when such computing last began.
    pub previous_calls: u64,
    /// The computing after which to search again for the path of that site.
    pub next_search_ticks: Ticks,
}

/// Boyer and Moore's vote for a majority, with weights.
#[derive(Default)]
pub struct Vote {
    pub leader: SiteId,
    lead: Ticks,
}

impl Vote {
    /// Tells whether `candidate` leads afterwards.
    pub fn cast(&mut self, candidate: SiteId, weight: Ticks) -> bool {
        if candidate == self.leader {
            self.lead += weight;
        } else if weight <= self.lead {
            self.lead -= weight;
        } else {
            *self = Self { leader: candidate, lead: weight - self.lead };
        }
        candidate == self.leader
    }
}

pub struct Paths {
    ledger: &'static Ledger,
    status: &'static CodeStatus,
    entries: Vec<Entry>,
    /// By a hash of the site and its callers.
    ids: FxHashMap<u64, PathId>,
    /// How many nodes the paths have added to the tree of callers.
    added_callers: usize,
    intervals: FxHashMap<(PathId, u32), &'static ComputeIntervals>,
}

impl Paths {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        let (ids, intervals) = (FxHashMap::default(), FxHashMap::default());
        Self { ledger, status, entries: Vec::new(), ids, added_callers: 0, intervals }
    }

    pub fn entry(&mut self, id: PathId) -> &mut Entry {
        &mut self.entries[id as usize - 1]
    }

    /// The path of a site with these callers, innermost first, or with as many of them as there is room for.
    pub fn intern(&mut self, tree: &mut CallerTree, site: &SiteCounters, callers: &[ModuleOffset]) -> PathId {
        self.intern_at(tree, [&site.routine, &site.module, &site.offset].map(|word| word.get()), callers)
    }

    /// The same for a site that is given by its routine, module and offset.
    pub fn intern_at(&mut self, tree: &mut CallerTree, place: [u64; 3], callers: &[ModuleOffset]) -> PathId {
        let key = FxBuildHasher.hash_one((place, callers));
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        let is_past = |quarters: usize| {
            self.entries.len() >= MAX_PATHS / 4 * quarters
                || self.added_callers + callers.len() > MAX_CALLERS / 4 * quarters
        };
        let room = if is_past(4) {
            0
        } else if is_past(3) {
            FEW_CALLERS
        } else {
            usize::MAX
        };
        if callers.len() > room {
            self.status.omit(omission::PATHS_FULL);
            return self.intern_at(tree, place, &callers[..room]);
        }

        let caller = tree.intern(callers, &mut self.added_callers);
        let record = self.ledger.append(|path: &Path| {
            path.routine.set(place[0]);
            path.module.set(place[1]);
            path.offset.set(place[2]);
            path.caller.set(caller.into());
        });
        self.entries.push(Entry {
            record,
            previous_site: Vote::default(),
            previous_calls: 0,
            next_search_ticks: Ticks::ZERO,
        });
        self.ids.insert(key, self.entries.len() as PathId);
        self.entries.len() as PathId
    }

    /// Counts a compute interval of `ticks` before a path, which stands for `weight` ticks of such intervals.
    pub fn count_interval(&mut self, path: PathId, ticks: Ticks, weight: Ticks) {
        let bucket = length_bucket(ticks);
        let key = (path, bucket as u32);
        if self.intervals.len() == MAX_INTERVAL_GROUPS && !self.intervals.contains_key(&key) {
            return;
        }
        let record = self.intervals.entry(key).or_insert_with(|| {
            self.ledger.append(|record: &ComputeIntervals| {
                record.path.set(path.into());
                record.bucket.set(bucket);
            })
        });
        record.ticks.add(weight);
        record.thousandths.add(weight.saturating_mul(1000) / ticks.at_least_one());
    }
}
