//! The record of a rank's memory over time, and what a reader makes of it.

use super::Ledger;
use super::layout::Word;
use super::units::Nanos;
use crate::model::{MemoryCurve, MemoryUse};

/// How many slices the record has. When the run outgrows them, their length doubles.
pub const MEMORY_SLICES: usize = 64;

/// Growth is judged on this many equal parts of the run, after its first quarter, in which programs set their data up.
const PARTS: usize = 6;
/// It is steady if each part's gain on the one before is within this factor of the mean gain.
const STEADY_WITHIN: f64 = 3.0;
/// Less growth than this may be the buffers of MPI or of the allocator filling up.
const LEAST_GROWTH_KB: f64 = 32.0 * 1024.0;
const LEAST_GROWTH_SHARE: f64 = 0.1;

words! {
    /// The rank's memory since `Header::start`.
    MemoryLog = 60 {
        /// The limit of its cgroup, or 0; and the memory of its node.
        limit_kb: Word,
        node_kb: Word,
        /// As in [`MemoryUse`].
        oom_kills: Word,
        slice_ns: Word<Nanos>,
        slice_count: Word,
        /// For each slice, its last reading: all resident memory, and the part that no file or other process shares.
        resident_kb: [Word; MEMORY_SLICES],
        private_kb: [Word; MEMORY_SLICES],
    }
}

impl MemoryLog {
    /// Enters a reading that was taken `age_ns` after the start. `slice_ns` must be set.
    pub fn add(&self, age_ns: Nanos, resident_kb: u64, private_kb: u64) {
        while age_ns / self.slice_ns.get() >= MEMORY_SLICES as u64 {
            let count = self.slice_count.get() as usize;
            self.slice_count.set(count.div_ceil(2) as u64);
            for series in [&self.resident_kb, &self.private_kb] {
                for index in 0..count.div_ceil(2) {
                    series[index].set(series[(2 * index + 1).min(count - 1)].get());
                }
            }
            self.slice_ns.add(self.slice_ns.get());
        }
        // Slices that got no reading lie on the line from the last one to this.
        let slice = (age_ns / self.slice_ns.get()) as usize;
        let first = slice.min(self.slice_count.get() as usize);
        for (series, reading) in [(&self.resident_kb, resident_kb), (&self.private_kb, private_kb)] {
            let before = first.checked_sub(1).map_or(reading, |previous| series[previous].get());
            let steps = (slice - first + 1) as u64;
            for (step, word) in (1..).zip(&series[first..=slice]) {
                word.set((before * (steps - step) + reading * step) / steps);
            }
        }
        self.slice_count.set(slice as u64 + 1);
    }

    fn readings(&self, series: &[Word]) -> Vec<u64> {
        series.iter().take(self.slice_count.get().min(MEMORY_SLICES as u64) as usize).map(Word::get).collect()
    }
}

/// The growth from one slice to the next, if it is steady and large enough to matter.
fn steady_growth(readings: &[u64]) -> Option<f64> {
    // The last slice is not over yet.
    let (_, whole) = readings.split_last()?;
    let part_length = whole.len() * 3 / 4 / PARTS;
    if part_length < 2 {
        return None;
    }
    let mean = |part: &[u64]| part.iter().map(|&kb| kb as f64).sum::<f64>() / part.len() as f64;
    let means: Vec<f64> = whole[whole.len() - PARTS * part_length..].chunks(part_length).map(mean).collect();
    let growth = means[PARTS - 1] - means[0];
    let mean_gain = growth / (PARTS - 1) as f64;
    let steady_gains = mean_gain / STEADY_WITHIN..=mean_gain * STEADY_WITHIN;
    let is_steady = means.windows(2).all(|pair| steady_gains.contains(&(pair[1] - pair[0])));
    let matters = growth >= LEAST_GROWTH_KB.max(LEAST_GROWTH_SHARE * means[0]);
    (is_steady && matters).then_some(mean_gain / part_length as f64)
}

impl Ledger {
    pub fn memory(&self) -> Option<MemoryUse> {
        let log = self.records.memory.as_ref().filter(|log| log.slice_ns.get() != Nanos::ZERO)?;
        let slices_per_s = 1e9 / log.slice_ns.get().as_f64();
        Some(MemoryUse {
            resident_kb: *log.readings(&log.resident_kb).last()?,
            growth_kb_per_s: steady_growth(&log.readings(&log.private_kb)).map(|kb| kb * slices_per_s),
            limit_kb: Some(log.limit_kb.get()).filter(|&kb| kb != 0),
            node_kb: log.node_kb.get(),
            oom_kills: log.oom_kills.get(),
        })
    }

    pub(crate) fn memory_curve(&self) -> Option<MemoryCurve> {
        let log = self.records.memory.as_ref().filter(|log| log.slice_count.get() > 1)?;
        let slice_s = log.slice_ns.get().seconds();
        Some(MemoryCurve { rank: self.facts.rank, slice_s, resident_kb: log.readings(&log.resident_kb) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::FromZeros;

    /// The growth in MiB a second of a run of 100 s, whose MiB at each second are given.
    fn growth(mib_at: impl Fn(u64) -> u64) -> Option<f64> {
        let log = MemoryLog::new_zeroed();
        log.slice_ns.set(Nanos(62_500_000));
        for quarter in 0..400 {
            log.add(Nanos::from_millis(250 * quarter), 0, 1024 * mib_at(quarter / 4));
        }
        assert_eq!((log.slice_ns.get(), log.slice_count.get()), (Nanos::SECOND * 2, 50));
        steady_growth(&log.readings(&log.private_kb)).map(|kb| kb / 2048.0)
    }

    #[test]
    fn only_growth_that_lasts_and_matters_is_steady() {
        assert_eq!(growth(|second| 500 + 3 * second), Some(3.0));
        assert_eq!(growth(|second| if second < 10 { 0 } else { 900 + 10 * second }), Some(10.0));
        assert_eq!(growth(|second| 30 * second.min(60)), None, "it levels off");
        assert_eq!(growth(|second| if second < 70 { 100 } else { 900 }), None, "one step");
        assert_eq!(growth(|second| 100 + 50 * (second % 17)), None, "it is freed again");
        assert_eq!(growth(|second| 50 + second / 4), None, "too little");
        assert_eq!(growth(|second| 9000 + second), None, "too little of the whole");
    }
}
