//! A thread's time in MPI along the run, in a fixed number of slices that double in length as the run goes on.
//!
//! A call pays one comparison. The work is done only when it ends in a later slice than the call before it.

use fpmpi_profile::ledger::layout::{SLICES, Thread};
use fpmpi_profile::ledger::units::Ticks;
use std::cell::Cell;

pub struct Timeline {
    next_mark: Cell<Ticks>,
    origin: Ticks,
}

impl Timeline {
    pub fn new(origin: Ticks, slice_ticks: Ticks) -> Self {
        Self { next_mark: (origin + slice_ticks).into(), origin }
    }

    #[inline(always)]
    pub fn is_due(&self, now: Ticks) -> bool {
        now >= self.next_mark.get()
    }

    /// Marks every boundary up to the `end` of a call. `total` is the time in the calls before it.
    pub fn mark(&self, thread: &Thread, total: Ticks, start: Ticks, end: Ticks) {
        while self.is_due(end) {
            let count = thread.mark_count.get() as usize;
            thread.marks[count].set(total + self.next_mark.get().saturating_sub(start));
            if count + 1 == SLICES {
                // A reader in between sees no marks rather than wrong ones.
                thread.mark_count.set(0);
                for index in 0..SLICES / 2 {
                    thread.marks[index].set(thread.marks[2 * index + 1].get());
                }
                thread.slice_ticks.set(thread.slice_ticks.get() * 2);
                thread.mark_count.set(SLICES as u64 / 2);
            } else {
                thread.mark_count.add(1);
            }
            self.next_mark.set(self.origin + thread.slice_ticks.get() * (thread.mark_count.get() + 1));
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
            let (thread, timeline) = (Thread::new_zeroed(), Timeline::new(Ticks(1000), Ticks(16)));
            thread.slice_ticks.set(Ticks(16));
            let (mut now, mut total, mut calls) = (1000, 0, Vec::new());
            for (outside, inside) in steps {
                let (start, end) = (now + outside, now + outside + inside);
                timeline.mark(&thread, Ticks(total), Ticks(start), Ticks(end));
                (now, total) = (end, total + inside);
                calls.push((start, end));
            }
            let (count, slice) = (thread.mark_count.get(), thread.slice_ticks.get().0);
            prop_assert_eq!(count, (now - 1000) / slice);
            for index in 0..count {
                let boundary = 1000 + (index + 1) * slice;
                let expected: u64 = calls.iter().map(|(start, end)| boundary.min(*end).saturating_sub(*start)).sum();
                prop_assert_eq!(thread.marks[index as usize].get(), Ticks(expected));
            }
        }
    }
}
