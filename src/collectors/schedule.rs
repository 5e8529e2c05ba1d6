//! Chooses the calls and compute intervals whose stacks are walked, so that the cost is bounded and the shares are fair.
//!
//! A thread's time is cut into windows, and each window has one deadline at a random place in it. A call or interval that
//! holds a deadline stands for that window, so its expected weight is its own length, however regular the program's loop.
//! One of two windows or more cannot be missed, and stands for itself.

use crate::os::clock::Rate;
use fpmpi_profile::ledger::units::{Nanos, Ticks};

const SHORTEST_WINDOW_NS: Nanos = Nanos(100_000);
const LONGEST_WINDOW_NS: Nanos = Nanos(20_000_000);
/// A window is this many times as long as an inspection takes.
const COST_RATIO: u64 = 400;

/// The ticks to book for a call or compute interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Its own.
    Seen(Ticks),
    /// Those of the windows that it stands for.
    Sampled(Ticks),
}

impl Weight {
    pub fn ticks(self) -> Ticks {
        let (Self::Seen(ticks) | Self::Sampled(ticks)) = self;
        ticks
    }
}

pub struct Schedule {
    /// The end and length of the window that holds `deadline`.
    window_end: Ticks,
    window: Ticks,
    deadline: Ticks,
    /// A running mean of what an inspection takes, times [`COST_RATIO`]: the length of later windows.
    next_window: Ticks,
    limits: (Ticks, Ticks),
    random: u64,
}

impl Schedule {
    pub fn new(now: Ticks, rate: Rate) -> Self {
        let limits = (rate.ticks(SHORTEST_WINDOW_NS).at_least_one(), rate.ticks(LONGEST_WINDOW_NS).at_least_one());
        let mut schedule = Self {
            window_end: now,
            window: Ticks::ZERO,
            deadline: Ticks::ZERO,
            next_window: limits.0 * 4,
            limits,
            random: now.0 | 1,
        };
        schedule.open_window();
        schedule
    }

    /// When the next inspection is due.
    pub fn deadline(&self) -> Ticks {
        self.deadline
    }

    fn open_window(&mut self) {
        self.random = self.random.wrapping_mul(0xd134_2543_de82_ef95).wrapping_add(1);
        self.window = self.next_window;
        let offset = ((u128::from(self.random) * u128::from(self.window)) >> 64) as u64;
        self.deadline = self.window_end + Ticks(1 + offset);
        self.window_end += self.window;
    }

    /// The weight of a call or interval of `ticks` that ends `now`, if it is to be inspected.
    pub fn weigh(&mut self, ticks: Ticks, now: Ticks) -> Option<Weight> {
        if now < self.deadline {
            return None;
        }
        let (is_long, began) = (ticks >= self.window + self.next_window, now.saturating_sub(ticks));
        if is_long || self.window_end + self.next_window < began {
            self.window_end = now;
            self.open_window();
            return is_long.then_some(Weight::Seen(ticks));
        }
        let mut weight = Ticks::ZERO;
        while self.deadline <= now {
            // A deadline before it fell in fpmpi's own time, or in a pause.
            weight += if self.deadline > began { self.window } else { Ticks::ZERO };
            self.open_window();
        }
        weight.nonzero().map(Weight::Sampled)
    }

    /// Makes windows longer or shorter, for an inspection that took `ticks`. One during which the thread lost its core counts
    /// for little.
    pub fn adapt(&mut self, ticks: Ticks) {
        let wanted = ticks.saturating_mul(COST_RATIO).min(self.next_window * 3);
        self.next_window = ((self.next_window * 15 + wanted) / 16).clamp(self.limits.0, self.limits.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a loop of intervals for `seconds`, at 1 µs for an inspection. Gives each one's weight over its true time, and the
    /// share of time that went into inspections.
    fn run(intervals: &[u64], seconds: u64) -> (Vec<f64>, f64) {
        let rate = Rate::of_ticks_per_ns(1);
        let (mut schedule, mut now, mut weights, mut inspections) =
            (Schedule::new(Ticks::ZERO, rate), 0, vec![0; intervals.len()], 0);
        let rounds = seconds * 1_000_000_000 / intervals.iter().sum::<u64>();
        for (index, &ticks) in (0..rounds).flat_map(|_| intervals.iter().enumerate()) {
            now += ticks;
            if let Some(weight) = schedule.weigh(Ticks(ticks), Ticks(now)) {
                (weights[index], inspections) = (weights[index] + weight.ticks().0, inspections + 1);
                schedule.adapt(Ticks(1000));
            }
        }
        let ratios = weights.iter().zip(intervals).map(|(&weight, &ticks)| weight as f64 / (rounds * ticks) as f64);
        (ratios.collect(), f64::from(inspections) * 1000.0 / now as f64)
    }

    #[test]
    fn a_loop_as_long_as_a_window_or_a_part_of_one_is_weighed_fairly() {
        for period in [100_000, 200_000, 400_000, 800_000, 1_200_000] {
            let (ratios, cost) = run(&[period / 10, period * 3 / 10, period * 6 / 10], 20);
            assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.05), "{period}: {ratios:?}");
            assert!(cost < 0.0026, "{period}: {cost}");
        }
    }

    #[test]
    fn long_intervals_are_exact_and_leave_the_short_ones_their_share() {
        let (ratios, _) = run(&[5_000_000, 100_000, 300_000], 100);
        assert_eq!(ratios[0], 1.0);
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.05), "{ratios:?}");
    }
}
