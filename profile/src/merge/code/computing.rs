//! The rows of samples by their callers.

use super::frames::{FrameTable, Key, Numbering};
use super::shares::{ComputingSums, split_lightest};
use crate::merge::rows::{Least, Row, Sides, Tally, TotalNanos, row};
use crate::model::{Code, ComputingPath, SampleKind};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Of a job, beside one without callers for each function.
const MAX_ROWS: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ComputingRow {
    ranks: u64,
    time: Tally,
    other_threads: Tally,
    samples: u64,
    kind: Least<SampleKind>,
    times_blocked: u64,
}
row!(ComputingRow { ranks, time, other_threads, samples, kind, times_blocked });

impl ComputingRow {
    fn weight(&self) -> u128 {
        self.time.sum().saturating_add(self.other_threads.sum())
    }
}

/// By the key of their node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ComputingRows(BTreeMap<Key, ComputingRow>);

impl ComputingRows {
    pub fn of(rank: u32, sums: &BTreeMap<Key, ComputingSums>, kinds: &BTreeMap<Key, (SampleKind, u64)>) -> Self {
        let tally = |sum: TotalNanos| Tally::of(rank, u64::try_from(sum.0).unwrap_or(u64::MAX));
        let row = |sums: &ComputingSums, &(kind, times_blocked)| ComputingRow {
            ranks: 1,
            time: tally(sums.time),
            other_threads: tally(sums.other_threads),
            samples: sums.samples,
            kind: Least(kind),
            times_blocked,
        };
        Self(sums.iter().zip(kinds.values()).map(|((&node, sums), kind)| (node, row(sums, kind))).collect())
    }

    pub fn nodes(&self) -> impl Iterator<Item = Key> {
        self.0.keys().copied()
    }

    /// Past the limit, the lightest rows go to their functions without callers. Returns whether there were any.
    pub fn merge(&mut self, other: Self, sides: Sides, frame_table: &mut FrameTable) -> bool {
        self.0.absorb(other.0, sides);
        if self.0.len() <= MAX_ROWS {
            return false;
        }
        let mut weights: BTreeMap<_, _> = self.0.iter().map(|(&node, row)| (node, (node, row.weight()))).collect();
        for (node, _) in split_lightest(&mut weights, MAX_ROWS, |&(_, weight)| weight) {
            let (function, Some(light)) = (frame_table.cut_off(node), self.0.remove(&node)) else { continue };
            let Some(row) = self.0.get_mut(&function) else {
                self.0.insert(function, light);
                continue;
            };
            row.ranks = row.ranks.max(light.ranks);
            row.time.join(light.time);
            row.other_threads.join(light.other_threads);
            row.samples = row.samples.saturating_add(light.samples);
            row.times_blocked = row.times_blocked.saturating_add(light.times_blocked);
        }
        true
    }

    /// Adds the rows to `code`, and gives the index of each.
    pub fn finish(&self, frame_table: &FrameTable, numbering: &mut Numbering, code: &mut Code) -> BTreeMap<Key, u32> {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, row)| Reverse(row.weight()));
        let mut indices = BTreeMap::new();
        for (&key, row) in rows {
            let Some(node) = numbering.node(frame_table, key, code) else { continue };
            indices.insert(key, code.computing.len() as u32);
            code.computing.push(ComputingPath {
                node,
                ranks: row.ranks as u32,
                time_s: row.time.seconds(),
                other_threads_s: row.other_threads.seconds(),
                samples: row.samples,
                kind: row.kind.0,
                times_blocked: row.times_blocked,
            });
        }
        indices
    }
}
