//! What one thread knows of one site's polls: how long they take, and whether most of them may go untimed.
//!
//! When a block of untimed polls takes far longer than usual, nothing tells whether the program computed or a poll
//! slept. That *unexplained* time is booked as computing, so it must be small, or be known to be computing. Every poll
//! of the site is timed while either of these holds:
//!
//! - Unexplained time exceeds one part in [`TOLERANCE`] of the time in quick polls, plus that many times the long
//!   intervals that were seen between two timed polls, and so were certainly computing.
//! - Polls that were timed and took long exceed one part in [`TOLERANCE`] of the time in quick polls since.

use super::site::Counters;
use fpmpi_profile::ledger::units::Ticks;
use std::cell::Cell;

/// Keeps the error of the time in polls near 3%.
const TOLERANCE: i64 = 32;

/// A mean of about the latest 16 durations. It keeps fractions of a tick, since a poll may be shorter than one.
#[derive(Default)]
pub struct MeanTicks(Cell<u64>);

impl MeanTicks {
    const FRACTION_BITS: u32 = 12;
    const WEIGHT: u64 = 16;

    pub fn add(&self, ticks: Ticks) {
        self.add_mean_of(1, ticks);
    }

    /// Adds one value: the mean of `count` durations that add up to `ticks`.
    #[inline(always)]
    pub fn add_mean_of(&self, count: u64, ticks: Ticks) {
        let value = (ticks.0 << Self::FRACTION_BITS) / count;
        let mean = if self.is_known() { self.0.get() } else { value };
        self.0.set(((mean * (Self::WEIGHT - 1) + value) / Self::WEIGHT).max(1));
    }

    pub fn is_known(&self) -> bool {
        self.0.get() != 0
    }

    /// The ticks of `count` such durations.
    pub fn times(&self, count: u64) -> Ticks {
        Ticks((self.0.get() * count) >> Self::FRACTION_BITS)
    }
}

/// The two accounts of the module's rule, in ticks of quick polls.
#[derive(Default)]
pub struct Evidence {
    /// What is left to cover unexplained time.
    credit: Cell<i64>,
    /// What must still pass before the long polls that were seen are a small part.
    long_poll_debt: Cell<i64>,
}

fn weighted(ticks: Ticks) -> i64 {
    (ticks.0 as i64).saturating_mul(TOLERANCE)
}

impl Evidence {
    pub fn allows_untimed_polls(&self) -> bool {
        self.credit.get() >= 0 && self.long_poll_debt.get() == 0
    }

    /// The credit never covers more than `most_ticks` of unexplained time, so that a change in the program soon shows.
    fn earn(&self, amount: i64, most_ticks: Ticks) {
        self.credit.set(self.credit.get().saturating_add(amount).min(weighted(most_ticks)));
    }

    pub fn note_quick_polls(&self, ticks: Ticks, most_ticks: Ticks) {
        self.earn(ticks.0 as i64, most_ticks);
        self.long_poll_debt.set((self.long_poll_debt.get() - ticks.0 as i64).max(0));
    }

    pub fn note_computing(&self, ticks: Ticks, most_ticks: Ticks) {
        self.earn(weighted(ticks).saturating_mul(TOLERANCE), most_ticks);
    }

    pub fn note_unexplained(&self, ticks: Ticks) {
        self.credit.set(self.credit.get().saturating_sub(weighted(ticks)));
    }

    pub fn note_long_poll(&self, ticks: Ticks) {
        self.long_poll_debt.set(self.long_poll_debt.get().saturating_add(weighted(ticks)));
    }
}

#[repr(C)]
pub struct PollHistory {
    /// The site is part of the thread's present run of polls, and its next poll need not be timed.
    pub may_go_untimed: Cell<bool>,
    /// Failed polls that have been counted, and whose time is still to be booked.
    pub unbooked_polls: Cell<u64>,
    pub counters: Counters,
    pub failure: MeanTicks,
    pub success: MeanTicks,
    pub evidence: Evidence,
}

impl PollHistory {
    pub fn new(counters: Counters) -> Self {
        Self {
            may_go_untimed: Cell::new(false),
            unbooked_polls: Cell::new(0),
            counters,
            failure: MeanTicks::default(),
            success: MeanTicks::default(),
            evidence: Evidence::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Long {
        Poll,
        Computing,
    }

    /// Repeats `round`: ticks of quick polls, each followed by a long poll or a long compute interval. Gives the
    /// percentages of the quick polls that were timed, and of all time in polls that was taken for computing.
    fn play(round: &[(u64, Long, u64)]) -> (u64, u64) {
        const MOST_TICKS: Ticks = Ticks(4_000_000);
        let (evidence, mut random) = (Evidence::default(), fastrand::Rng::with_seed(1));
        let (mut quick, mut timed, mut long, mut lost) = (0, 0, 0, 0);
        for &(quick_ticks, kind, ticks) in round.iter().cycle().take(round.len() * 2000) {
            quick += quick_ticks;
            timed += if evidence.allows_untimed_polls() { 0 } else { quick_ticks };
            evidence.note_quick_polls(Ticks(quick_ticks), MOST_TICKS);
            let is_seen = !evidence.allows_untimed_polls() || (kind == Long::Poll && random.u8(..128) == 0);
            match kind {
                _ if !is_seen => evidence.note_unexplained(Ticks(ticks)),
                Long::Poll => evidence.note_long_poll(Ticks(ticks)),
                Long::Computing => evidence.note_computing(Ticks(ticks), MOST_TICKS),
            }
            if kind == Long::Poll {
                long += ticks;
                lost += if is_seen { 0 } else { ticks };
            }
        }
        (100 * timed / quick, 100 * lost / (quick + long))
    }

    #[test]
    fn bursts_of_polls_between_computing_are_seldom_timed() {
        assert!(play(&[(100_000, Long::Computing, 100_000)]).0 <= 3);
    }

    #[test]
    fn rare_interrupts_have_few_polls_timed() {
        assert!(play(&[(1_000_000, Long::Poll, 10_000)]).0 <= 3);
    }

    #[test]
    fn polls_that_sleep_are_timed_even_between_computing() {
        let sleep = (5000, Long::Poll, 55_000);
        assert_eq!(play(&[sleep]).1, 0);
        for compute_ticks in [50_000, 1_000_000, 20_000_000] {
            for sleeps in [1, 100] {
                let round = [vec![(5000, Long::Computing, compute_ticks); 3], vec![sleep; sleeps]].concat();
                let (_, lost) = play(&round);
                assert!(lost <= 3, "{lost}% of {sleeps} sleeps beside computing of {compute_ticks}");
            }
        }
    }

    #[test]
    fn a_mean_keeps_fractions_of_a_tick() {
        let mean = MeanTicks::default();
        for index in 0..1000 {
            mean.add(Ticks(u64::from(index % 4 == 0)));
        }
        assert!((21..=29).contains(&mean.times(100).0), "{}", mean.times(100).0);
    }
}
