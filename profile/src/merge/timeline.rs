//! The ranks' timelines on one time axis.

use super::rows::{Row, Sides, TotalNanos, row};
use crate::ledger::Ledger;
use crate::ledger::layout::SLICES;
use crate::ledger::units::Nanos;
use crate::model::{Profile, Timeline};
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// In a job with more ranks, each row of the timeline is a block of them.
pub const MAX_TIMELINE_ROWS: u32 = 512;

fn ranks_per_row(ranks: u32) -> u32 {
    ranks.div_ceil(MAX_TIMELINE_ROWS).next_power_of_two()
}

/// Sums over the ranks of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slice {
    in_mpi: TotalNanos,
    alive: TotalNanos,
}
row!(Slice { in_mpi, alive });

impl Row for Vec<Slice> {
    fn absorb(&mut self, other: Self, sides: Sides) {
        self.resize(self.len().max(other.len()), Slice::default());
        for (ours, theirs) in self.iter_mut().zip(other) {
            ours.absorb(theirs, sides);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timelines {
    /// A power of two, so that shorter slices add up to longer ones exactly.
    slice_ns: Nanos,
    rows: BTreeMap<u32, Vec<Slice>>,
}

impl Timelines {
    pub fn of(ledger: &Ledger) -> Self {
        let wall_ns = ledger.clock.wall_ns();
        let slice_ns = wall_ns.div_ceil(SLICES as u64).next_power_of_two();
        let slices = ledger.busy_by_slice(slice_ns).into_iter().zip(0..).map(|(in_mpi, index)| Slice {
            in_mpi: in_mpi.into(),
            alive: slice_ns.min(wall_ns - slice_ns * index).into(),
        });
        let row = ledger.facts.rank / ranks_per_row(ledger.facts.ranks);
        Self { slice_ns, rows: [(row, slices.collect())].into() }
    }

    pub fn is_sound(&self) -> bool {
        self.slice_ns.0.is_power_of_two() && self.rows.keys().all(|&row| row < MAX_TIMELINE_ROWS)
    }

    pub fn merge(&mut self, mut other: Self, sides: Sides) {
        self.lengthen_slices(other.slice_ns);
        other.lengthen_slices(self.slice_ns);
        self.rows.absorb(other.rows, sides);
    }

    fn lengthen_slices(&mut self, slice_ns: Nanos) {
        if slice_ns <= self.slice_ns {
            return;
        }
        let factor = (slice_ns / self.slice_ns).min(SLICES as u64) as usize;
        let joined = |short: &[Slice]| {
            let mut long = Slice::default();
            for &slice in short.iter() {
                long.absorb(slice, Sides::NONE);
            }
            long
        };
        for slices in self.rows.values_mut() {
            *slices = slices.chunks(factor).map(joined).collect();
        }
        self.slice_ns = slice_ns;
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32, ranks: u32) {
        let rows = std::mem::take(&mut self.rows).into_iter();
        self.rows = rows.map(|(row, slices)| (row + by / ranks_per_row(ranks), slices)).collect();
    }

    pub fn finish(self, profile: &mut Profile) {
        if self.rows.values().all(Vec::is_empty) {
            return;
        }
        let ranks_per_row = ranks_per_row(profile.job.ranks);
        let percent = |slice: &Slice| (100.0 * slice.in_mpi.0 as f64 / slice.alive.0 as f64).round().min(100.0) as u8;
        let row = |row| self.rows.get(&row).into_iter().flatten().map(percent).collect();
        let percent = (0..profile.job.ranks.div_ceil(ranks_per_row)).map(row).collect();
        profile.timeline = Some(Timeline { slice_s: self.slice_ns.seconds(), ranks_per_row, percent });
        if ranks_per_row > 1 {
            let ranks = words::count(ranks_per_row.into());
            profile.notes.push(format!("The timeline is kept for blocks of {ranks} ranks, as the mean of each block."));
        }
    }
}
