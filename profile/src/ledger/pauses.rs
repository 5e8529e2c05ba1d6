//! The time during which recording was off. It is neither MPI nor computing, since calls go unseen in it.

use super::Ledger;
use super::layout::{Header, Thread};
use super::units::{Nanos, Ticks};

impl Header {
    /// The ticks of wall time up to `now` in which recording was off.
    #[inline]
    pub fn paused_ticks_until(&self, now: Ticks) -> Ticks {
        let open = match self.paused_since_ticks.get() {
            Ticks::ZERO => Ticks::ZERO,
            since => now.saturating_sub(since.max(self.start.ticks.get())),
        };
        self.paused_ticks.get().saturating_add(open)
    }

    /// The ticks from the return of a thread's latest call, or else from the start, until `now`, without the pauses.
    #[inline]
    pub fn unpaused_ticks_since_call(&self, thread: &Thread, now: Ticks) -> Ticks {
        let left = thread.left_ticks.get().max(self.start.ticks.get());
        let paused = self.paused_ticks_until(now).saturating_sub(thread.paused_ticks_before_call.get());
        let unpaused = now.saturating_sub(left).saturating_sub(paused);
        if self.paused_since_ticks.get() != Ticks::ZERO {
            return unpaused;
        }
        // A pause during the call itself has been subtracted too, but all the time since the last pause counts.
        unpaused.max(now.saturating_sub(left.max(self.resumed_ticks.get())))
    }
}

impl Ledger {
    /// The wall time during which recording was off. A ledger of 0.1.0 has only `flag::PAUSED`, and gives 0.
    pub fn paused_ns(&self) -> Nanos {
        self.clock.ns(self.header.paused_ticks_until(self.clock.end_ticks())).min(self.clock.wall_ns())
    }

    /// The compute interval since the last call of any thread; 0 while one is in MPI.
    pub(crate) fn final_compute_ns(&self) -> Nanos {
        let threads = &self.records.threads;
        if threads.iter().any(|thread| thread.is_in_call()) {
            return Nanos::ZERO;
        }
        match threads.iter().max_by_key(|thread| thread.left_ticks.get()) {
            Some(latest) => self.clock.ns(self.header.unpaused_ticks_since_call(latest, self.clock.end_ticks())),
            None => self.clock.wall_ns() - self.paused_ns(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::FromZeros;

    #[test]
    fn computing_on_both_sides_of_a_pause_counts_and_the_pause_does_not() {
        let (header, thread) = (Header::new_zeroed(), Thread::new_zeroed());
        header.start.ticks.set(Ticks(1000));
        thread.left_ticks.set(Ticks(1100));
        header.paused_since_ticks.set(Ticks(1130));
        assert_eq!(
            (header.paused_ticks_until(Ticks(1200)), header.unpaused_ticks_since_call(&thread, Ticks(1200))),
            (Ticks(70), Ticks(30))
        );

        header.paused_since_ticks.set(Ticks::ZERO);
        header.paused_ticks.set(Ticks(370));
        header.resumed_ticks.set(Ticks(1500));
        assert_eq!(
            (header.paused_ticks_until(Ticks(1505)), header.unpaused_ticks_since_call(&thread, Ticks(1505))),
            (Ticks(370), Ticks(35))
        );

        // A call from 1140 to 1400, in the pause.
        thread.paused_ticks_before_call.set(Ticks(10));
        thread.left_ticks.set(Ticks(1400));
        assert_eq!(header.unpaused_ticks_since_call(&thread, Ticks(1505)), Ticks(5));
    }

    #[test]
    fn a_pause_from_before_the_start_begins_with_the_wall_time() {
        let header = Header::new_zeroed();
        header.start.ticks.set(Ticks(1000));
        header.paused_since_ticks.set(Ticks(400));
        assert_eq!(header.paused_ticks_until(Ticks(1200)), Ticks(200));
    }
}
