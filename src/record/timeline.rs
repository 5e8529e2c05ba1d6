//! A thread's time in MPI along the run, in a fixed number of slices that double in length as the run goes on.
//!
//! A call pays one comparison. The work is done only when it ends in a later slice than the call before it.

use fpmpi_profile::ledger::layout::{SLICES, Thread};
use std::cell::Cell;

pub struct Timeline {
    next_mark: Cell<u64>,
    origin: u64,
}

impl Timeline {
    pub fn new(origin: u64, slice_ticks: u64) -> Self {
        Self { next_mark: (origin + slice_ticks).into(), origin }
    }

    #[inline(always)]
    pub fn is_due(&self, now: u64) -> bool {
        now >= self.next_mark.get()
    }

    /// Marks every boundary up to the `end` of a call. `total` is the time in the calls before it.
    pub fn mark(&self, thread: &Thread, total: u64, start: u64, end: u64) {
        while self.is_due(end) {
            let count = thread.mark_count.get() as usize;
            thread.marks[count].set(total + self.next_mark.get().saturating_sub(start));
            if count + 1 == SLICES {
                // A reader in between sees no marks rather than wrong ones.
                thread.mark_count.set(0);
                for index in 0..SLICES / 2 {
                    thread.marks[index].set(thread.marks[2 * index + 1].get());
                }
                thread.slice_ticks.set(2 * thread.slice_ticks.get());
                thread.mark_count.set(SLICES as u64 / 2);
            } else {
                thread.mark_count.add(1);
            }
            self.next_mark.set(self.origin + (thread.mark_count.get() + 1) * thread.slice_ticks.get());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use zerocopy::FromZeros;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn each_mark_is_the_time_in_calls_before_it(steps in prop::collection::vec((0..900u64, 0..5000u64), 1..200)) {
            let (thread, timeline) = (Thread::new_zeroed(), Timeline::new(1000, 16));
            thread.slice_ticks.set(16);
            let (mut now, mut total, mut calls) = (1000, 0, Vec::new());
            for (outside, inside) in steps {
                let (start, end) = (now + outside, now + outside + inside);
                timeline.mark(&thread, total, start, end);
                (now, total) = (end, total + inside);
                calls.push((start, end));
            }
            let (count, slice) = (thread.mark_count.get(), thread.slice_ticks.get());
            prop_assert_eq!(count, (now - 1000) / slice);
            for index in 0..count {
                let boundary = 1000 + (index + 1) * slice;
                let expected: u64 = calls.iter().map(|(start, end)| boundary.min(*end).saturating_sub(*start)).sum();
                prop_assert_eq!(thread.marks[index as usize].get(), expected);
            }
        }
    }
}
