//! Estimates the waiting in a call as its time beyond the shortest seen for its site and size.
//!
//! The idea is that of Mao et al., "Catching Idlers with Ease" (EuroMPI 2014). A site whose partner is always late
//! never shows a short call, so the baseline is also capped by what the transfer could plausibly take.

use super::Done;
use super::call::Call;
use crate::config::CONTROL;
use crate::os::clock::Rate;
use crate::routines::{Class, ROUTINES};
use fpmpi_profile::bins::{BINS, bin_of};
use fpmpi_profile::ledger::layout::Waiting;
use fpmpi_profile::ledger::units::{Nanos, Peer, Ticks};
use std::cell::Cell;

/// No transfer is taken to need longer than this, and a nanosecond for each byte.
const LATENCY_CAP_NS: Nanos = Nanos(20_000);

/// The shortest call in one size bin.
#[derive(Clone, Copy)]
pub struct Floor {
    ticks: Ticks,
    bytes: u64,
}

impl Floor {
    /// Whether the call is within `slack` above the floor. One below it wraps around, and so is unusual too.
    #[inline(always)]
    fn is_usual(self, ticks: Ticks, slack: Ticks) -> bool {
        ticks.wrapping_sub(self.ticks) <= slack
    }
}

pub struct Floors([Cell<Floor>; BINS]);

impl Floors {
    pub fn new() -> Self {
        Self([const { Cell::new(Floor { ticks: Ticks(u64::MAX / 2), bytes: 0 }) }; BINS])
    }

    pub fn of(&self, bytes: u64) -> &Cell<Floor> {
        &self.0[bin_of(bytes)]
    }

    /// The waiting in an unusual call.
    fn excess(&self, ticks: Ticks, bytes: u64, rate: Rate) -> Ticks {
        let (floor, cap) = (self.of(bytes), rate.ticks(LATENCY_CAP_NS.saturating_add(Nanos(bytes))));
        if ticks.min(cap) < floor.get().ticks {
            floor.set(Floor { ticks: ticks.min(cap), bytes });
        }
        // A bin holds messages up to four times the size of its shortest one.
        let Floor { ticks: shortest, bytes: shortest_bytes } = floor.get();
        let scaled =
            if bytes > shortest_bytes { shortest.saturating_mul(bytes) / shortest_bytes.max(1) } else { shortest };
        ticks.saturating_sub(scaled.min(cap))
    }
}

impl Done<'_> {
    /// The ticks that this call spent waiting, if it moved `bytes`; 0 where no estimate is wanted.
    #[inline(always)]
    pub fn waited(self, bytes: u64) -> Ticks {
        if self.is_usual(bytes) { Ticks::ZERO } else { self.call.excess(self.ticks, bytes) }
    }

    /// Whether the call is known at a glance not to have waited.
    #[inline(always)]
    pub fn is_usual(self, bytes: u64) -> bool {
        let (length, floor) = self.call.memo().floor.get();
        length == bytes && floor.get().is_usual(self.ticks, self.call.resolved().slack_ticks)
    }

    /// Estimates the waiting and books it to `peer`, which is looked up only if there was some.
    #[inline(always)]
    pub fn book_waiting(self, bytes: u64, peer: impl FnOnce() -> Peer) -> Ticks {
        let ticks = self.waited(bytes);
        if ticks != Ticks::ZERO {
            self.call.blame(ticks, peer());
        }
        ticks
    }
}

impl Call<'_> {
    /// The waiting in a call that is not known to be usual.
    #[cold]
    #[inline(never)]
    pub fn excess(self, ticks: Ticks, bytes: u64) -> Ticks {
        let floor = self.resolved().site.floors.of(bytes);
        self.memo().floor.set((bytes, floor));
        if floor.get().is_usual(ticks, self.resolved().slack_ticks) {
            return Ticks::ZERO;
        }
        let is_point_to_point = matches!(
            ROUTINES[self.routine()].class,
            Class::Send | Class::Receive | Class::SendReceive | Class::Probe | Class::Completion
        );
        let excess = self.resolved().site.floors.excess(ticks, bytes, self.thread_state().rate.get());
        let is_too_small = is_point_to_point && bytes < CONTROL.wait_min_bytes(&self.thread_state().recorder.options);
        if is_too_small || excess <= self.resolved().slack_ticks { Ticks::ZERO } else { excess }
    }

    #[inline(always)]
    pub fn books_waiting(self) -> bool {
        self.resolved().slack_ticks != Ticks::MAX
    }

    #[cold]
    #[inline(never)]
    pub fn blame(self, ticks: Ticks, peer: Peer) {
        let is_for_peer = |waiting: &&Waiting| waiting.peer.get() == peer;
        let waiting = self.memo().waiting.get().filter(is_for_peer).unwrap_or_else(|| {
            let waiting =
                self.thread_state().waiting(self.resolved().site_id, peer, self.thread_state().rate.get().ns(ticks));
            self.memo().waiting.set(Some(waiting));
            waiting
        });
        waiting.estimated_ticks.add(ticks);
        self.thread_state().sampler.book_waiting(ticks);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nanoseconds() -> Rate {
        Rate::of_ticks_per_ns(1)
    }

    #[test]
    fn waiting_is_time_beyond_the_shortest_call() {
        let floors = Floors::new();
        assert_eq!(floors.excess(Ticks(700), 8, nanoseconds()), Ticks::ZERO);
        assert!(floors.of(8).get().is_usual(Ticks(1500), Ticks(1000)));
        assert!(!floors.of(8).get().is_usual(Ticks(600), Ticks(1000)), "a shorter call must lower the floor");
        assert_eq!(floors.excess(Ticks(5_000_700), 8, nanoseconds()), Ticks(5_000_000));
    }

    #[test]
    fn a_partner_that_is_always_late_is_still_seen() {
        let floors = Floors::new();
        for _ in 0..3 {
            assert!(!floors.of(8).get().is_usual(Ticks(10_000_000), Ticks(1000)));
            assert_eq!(floors.excess(Ticks(10_000_000), 8, nanoseconds()), Ticks(10_000_000 - LATENCY_CAP_NS.0 - 8));
        }
    }

    #[test]
    fn a_larger_message_in_the_same_bin_is_not_waiting() {
        let floors = Floors::new();
        assert_eq!(floors.excess(Ticks(200_000), 2 << 20, nanoseconds()), Ticks::ZERO);
        assert_eq!(floors.excess(Ticks(400_000), 4 << 20, nanoseconds()), Ticks::ZERO);
    }
}
