//! How often the members of each communicator called each collective routine. MPI demands that they agree.

use super::MAX_CASES;
use crate::ledger::{Ledger, communicator_key};
use crate::merge::MAX_COMMUNICATORS;
use crate::merge::rows::{Row, Sides, Tally, add};
use crate::model::{Profile, UnmatchedCollective};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Members {
    /// How many the communicator has, and how many of them are counted here.
    size: u32,
    counted: u32,
    lowest: u32,
    calls: BTreeMap<String, Tally>,
}

/// By the communicator's key. Past [`MAX_COMMUNICATORS`], those with the lowest keys stay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CollectiveCounts(BTreeMap<u64, Members>);

impl CollectiveCounts {
    pub fn of(ledger: &Ledger) -> Self {
        let mut calls = BTreeMap::<u64, BTreeMap<String, u64>>::new();
        for site in ledger.records.site_counters.values() {
            let routine = ledger.routine(&site.routine);
            if routine.is_collective() {
                add(calls.entry(site.communicator.get()).or_default(), routine.name.clone(), site.calls.get());
            }
        }
        let (mut rows, rank) = (BTreeMap::new(), ledger.facts.rank);
        for (id, fact) in &ledger.records.communicator_facts {
            // Members need not derive the same key for a communicator whose making they did not see.
            if fact.size > 1 && fact.remote_size.is_none() && !fact.origin.is_empty() {
                let calls = calls.remove(id).into_iter().flatten();
                let calls = calls.map(|(routine, calls)| (routine, Tally::of(rank, calls))).collect();
                rows.insert(fact.key, Members { size: fact.size, counted: 1, lowest: rank, calls });
            }
        }
        Self(rows)
    }

    pub fn merge(&mut self, other: Self) {
        for (key, theirs) in other.0 {
            let Some(ours) = self.0.get_mut(&key) else {
                self.0.insert(key, theirs);
                continue;
            };
            ours.calls.absorb(theirs.calls, Sides { ours: ours.lowest, theirs: theirs.lowest });
            ours.counted += theirs.counted;
            ours.lowest = ours.lowest.min(theirs.lowest);
        }
        while self.0.len() > MAX_COMMUNICATORS {
            self.0.pop_last();
        }
    }

    pub fn finish(self, profile: &mut Profile) {
        let unmatched = &mut profile.checks.unmatched_collectives;
        for (key, members) in self.0.into_iter().filter(|(_, members)| members.counted == members.size) {
            for (routine, calls) in members.calls {
                let calls = calls.counts();
                if calls.min != calls.max && unmatched.len() < MAX_CASES {
                    unmatched.push(UnmatchedCollective {
                        communicator: communicator_key(key),
                        routine,
                        fewest: calls.min,
                        fewest_rank: calls.min_rank,
                        most: calls.max,
                        most_rank: calls.max_rank,
                    });
                }
            }
        }
    }
}
