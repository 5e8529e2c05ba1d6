//! Where the time of one rank went, or that of all the ranks of a role.

use super::frames::Key;
use crate::ledger::units::Nanos;
use crate::merge::rows::{Row, Sides, TotalNanos, row, seconds};
use crate::model::{Breakdown, CallShare, ComputingShare, FunctionShare};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The path that some rank gave most weight to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heaviest(pub Option<(Nanos, Key)>);

impl Row for Heaviest {
    fn absorb(&mut self, other: Self, _: Sides) {
        self.0 = self.0.max(other.0);
    }
}

impl Heaviest {
    pub fn index(self, paths: &BTreeMap<Key, u32>) -> Option<u32> {
        paths.get(&self.0?.1).copied()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallSums {
    pub calls: u64,
    pub time: TotalNanos,
    pub wait: TotalNanos,
    pub compute: TotalNanos,
    pub queued: TotalNanos,
    pub blocked: TotalNanos,
    pub uneven: TotalNanos,
    pub long_intervals: u64,
    pub intervals: u64,
    pub in_intervals: TotalNanos,
}
row!(CallSums { calls, time, wait, compute, queued, blocked, uneven, long_intervals, intervals, in_intervals });

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FunctionSums {
    pub time: TotalNanos,
    pub samples: u64,
    pub uneven: TotalNanos,
    pub before: Heaviest,
}
row!(FunctionSums { time, samples, uneven, before });

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComputingSums {
    pub time: TotalNanos,
    pub other_threads: TotalNanos,
    pub samples: u64,
}
row!(ComputingSums { time, other_threads, samples });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shares {
    pub sites: BTreeMap<Key, CallSums>,
    pub paths: BTreeMap<Key, CallSums>,
    pub functions: BTreeMap<Key, FunctionSums>,
    /// By the key of their node.
    pub computing: BTreeMap<Key, ComputingSums>,
    pub final_compute: TotalNanos,
}
row!(Shares { sites, paths, functions, computing, final_compute });

/// Where the profile has the row of each key.
#[derive(Default)]
pub struct Indices {
    pub sites: BTreeMap<Key, u32>,
    pub paths: BTreeMap<Key, u32>,
    pub functions: BTreeMap<Key, u32>,
    pub computing: BTreeMap<Key, u32>,
}

/// Takes out and returns all but the `limit` heaviest rows.
pub fn split_lightest<K: Copy + Ord, T>(
    rows: &mut BTreeMap<K, T>,
    limit: usize,
    weight: impl Fn(&T) -> u128,
) -> Vec<T> {
    if rows.len() <= limit {
        return Vec::new();
    }
    let mut order: Vec<_> = rows.iter().map(|(&key, row)| (Reverse(weight(row)), key)).collect();
    order.select_nth_unstable(limit);
    order[limit..].iter().filter_map(|(_, key)| rows.remove(key)).collect()
}

fn by_index<T, U>(rows: &BTreeMap<Key, T>, indices: &BTreeMap<Key, u32>, make: impl Fn(u32, &T) -> U) -> Vec<U> {
    let indexed: BTreeMap<u32, &T> = rows.iter().filter_map(|(key, row)| Some((*indices.get(key)?, row))).collect();
    indexed.into_iter().map(|(index, row)| make(index, row)).collect()
}

impl Shares {
    pub fn keep_longest(&mut self, limit: usize) {
        let weight = |sums: &CallSums| sums.time.0.saturating_add(sums.compute.0);
        split_lightest(&mut self.sites, limit, weight);
        split_lightest(&mut self.paths, limit, weight);
        split_lightest(&mut self.functions, limit, |sums| sums.time.0);
        // A function has many chains of callers.
        split_lightest(&mut self.computing, 4 * limit, |sums| sums.time.0.saturating_add(sums.other_threads.0));
    }

    /// The mean over the `ranks` that these are the sums of.
    pub fn mean(&self, ranks: u64, indices: &Indices) -> Breakdown {
        let (mean, ranks) = (|sum: TotalNanos| seconds(sum.0) / ranks.max(1) as f64, ranks.max(1) as f64);
        let call = |index, sums: &CallSums| CallShare {
            index,
            calls: sums.calls as f64 / ranks,
            time_s: mean(sums.time),
            wait_s: mean(sums.wait),
            compute_s: mean(sums.compute),
            queued_s: mean(sums.queued),
            blocked_s: mean(sums.blocked),
            uneven_s: mean(sums.uneven),
            long_intervals: sums.long_intervals as f64 / ranks,
            intervals: sums.intervals as f64 / ranks,
            intervals_s: mean(sums.in_intervals),
        };
        let function = |index, sums: &FunctionSums| FunctionShare {
            index,
            time_s: mean(sums.time),
            samples: sums.samples as f64 / ranks,
            uneven_s: mean(sums.uneven),
            before: sums.before.index(&indices.paths),
            before_s: sums.before.0.map_or(0.0, |(ns, _)| seconds(ns)),
        };
        let computing = |index, sums: &ComputingSums| ComputingShare {
            index,
            time_s: mean(sums.time),
            other_threads_s: mean(sums.other_threads),
            samples: sums.samples as f64 / ranks,
        };
        Breakdown {
            sites: by_index(&self.sites, &indices.sites, call),
            paths: by_index(&self.paths, &indices.paths, call),
            functions: by_index(&self.functions, &indices.functions, function),
            computing: by_index(&self.computing, &indices.computing, computing),
            final_compute_s: mean(self.final_compute),
        }
    }
}
