//! Decides when the polls of a spin must all be timed.
//!
//! A long interval after an untimed poll is booked as work, though the poll itself may have taken that long, as one does
//! that sleeps. So an interval that matters starts an audit: all polls are timed, which shows what the next ones are. If
//! they are work, a few more of their size are trusted to be work too. The few polls that a spin times anyway are no
//! such check, since they come just after a long interval and so miss any that recurs.

use std::cell::Cell;

/// One part in this many of a spin may be taken for work without evidence.
const TOLERANCE: u64 = 20;
/// An audit passes once it has seen this many times the interval in work.
const EVIDENCE: u64 = 2;
/// Then this many intervals are trusted, of up to this many times the audited one.
const TRUSTED: u32 = 30;
const TRUSTED_LENGTH: u64 = 4;
/// Some milliseconds: an early spin does not excuse what happens much later.
const MOST_SPUN_TICKS: u64 = 1 << 24;

#[derive(Default)]
pub struct LongIntervals {
    exact_until: Cell<u64>,
    /// When the thread last did something other than short polls.
    spinning_since: Cell<u64>,
    /// The time in short polls that has not yet excused an interval.
    spun_ticks: Cell<u64>,
    audited_ticks: Cell<u64>,
    /// The work that the audit has yet to see; 0 without an audit.
    owed_ticks: Cell<u64>,
    trusted: Cell<u32>,
}

impl LongIntervals {
    pub fn needs_timing(&self, now: u64) -> bool {
        now < self.exact_until.get()
    }

    /// Short polls went on until `ended`, and may go on from `now`.
    #[inline(always)]
    pub fn break_spin(&self, ended: u64, now: u64) {
        let spun = ended.saturating_sub(self.spinning_since.replace(now));
        self.spun_ticks.set(self.spun_ticks.get().saturating_add(spun).min(MOST_SPUN_TICKS));
    }

    /// An interval that began with an untimed poll, and ends `now`.
    #[inline(never)]
    pub fn note_unexplained(&self, now: u64, ticks: u64) {
        if self.excuse(ticks) {
            return;
        }
        if self.trusted.get() > 0 && ticks / TRUSTED_LENGTH <= self.audited_ticks.get() {
            return self.trusted.set(self.trusted.get() - 1);
        }
        self.audited_ticks.set(ticks);
        self.owed_ticks.set(ticks.saturating_mul(EVIDENCE));
        self.time_exactly(now, ticks);
    }

    /// An interval between a timed poll and the next.
    #[inline(always)]
    pub fn note_work(&self, ticks: u64) {
        let owed = self.owed_ticks.get();
        if owed > 0 {
            self.owed_ticks.set(owed.saturating_sub(ticks));
            if ticks >= owed {
                self.trusted.set(TRUSTED);
                self.exact_until.set(0);
            }
        }
    }

    /// A timed poll that took long, and ended `now`.
    pub fn note_long_poll(&self, now: u64, ticks: u64) {
        self.break_spin(now.saturating_sub(ticks), now);
        if !self.excuse(ticks) {
            let owed = self.owed_ticks.get();
            self.owed_ticks.set(if owed == 0 { 0 } else { owed.saturating_add(ticks.saturating_mul(TOLERANCE)) });
            self.time_exactly(now, ticks);
        }
    }

    /// Whether the interval is small beside the spins before it, as an interrupt is.
    fn excuse(&self, ticks: u64) -> bool {
        let left = self.spun_ticks.get().checked_sub(ticks.saturating_mul(TOLERANCE));
        left.inspect(|left| self.spun_ticks.set(*left)).is_some()
    }

    fn time_exactly(&self, now: u64, ticks: u64) {
        self.trusted.set(0);
        self.exact_until.set(self.exact_until.get().max(now.saturating_add(ticks.saturating_mul(TOLERANCE))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Long {
        Poll,
        Work,
    }

    /// Plays rounds of spins, each followed by a long interval that is untimed unless timing is needed. Gives the
    /// percentages of the spins that were timed, and of the time in long polls that went to work.
    fn play(round: &[(u64, Long, u64)]) -> (u64, u64) {
        let (intervals, mut now) = (LongIntervals::default(), 0);
        let (mut spun, mut timed, mut polled, mut lost) = (0, 0, 0, 0);
        for &(spin, long, ticks) in round.iter().cycle().take(round.len() * 1000) {
            let is_timed = intervals.needs_timing(now + spin);
            now += spin + ticks;
            if long == Long::Work || !is_timed {
                intervals.break_spin(now - ticks, now);
            }
            match long {
                _ if !is_timed => intervals.note_unexplained(now, ticks),
                Long::Poll => intervals.note_long_poll(now, ticks),
                Long::Work => intervals.note_work(ticks),
            }
            (spun, timed) = (spun + spin, timed + spin * u64::from(is_timed));
            polled += ticks * u64::from(long == Long::Poll);
            lost += ticks * u64::from(long == Long::Poll && !is_timed);
        }
        (100 * timed / spun, 100 * lost / polled.max(1))
    }

    #[test]
    fn spins_between_stretches_of_work_are_seldom_timed() {
        assert_eq!(play(&[(100_000, Long::Work, 100_000)]), (5, 0));
    }

    #[test]
    fn interrupts_in_short_spins_do_not_spoil_the_trust_in_their_work() {
        let work = (100_000, Long::Work, 150_000);
        let round = [[work; 9].as_slice(), &[(50_000, Long::Poll, 20_000)]].concat();
        assert!(play(&round).0 <= 7, "{:?}", play(&round));
    }

    #[test]
    fn an_interrupt_in_a_long_spin_has_no_poll_timed() {
        assert_eq!(play(&[(1_000_000, Long::Poll, 10_000)]).0, 0);
    }

    #[test]
    fn polls_that_sleep_are_timed_even_between_stretches_of_work() {
        let sleep = (5000, Long::Poll, 55_000);
        assert_eq!(play(&[sleep]).1, 0);
        for work_ticks in [50_000, 1_000_000, 20_000_000] {
            let round = [[(5000, Long::Work, work_ticks); 3].as_slice(), &[sleep; 100]].concat();
            let (_, lost) = play(&round);
            assert!(lost <= 5, "{lost}% beside work of {work_ticks}");
        }
    }
}
