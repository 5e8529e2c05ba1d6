//! The length of a ledger's ticks, and the span of its wall time.

use super::layout::{Header, Instant, Thread};
use super::units::{Nanos, Ticks};

/// No tick counter is faster than 1 THz or slower than 1 kHz.
const PLAUSIBLE_TICK_NS: std::ops::RangeInclusive<f64> = 1e-3..=1e6;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub tick_ns: f64,
    pub start_ticks: Ticks,
    /// The last sign of life.
    pub last_ticks: Ticks,
    finalize_ticks: Option<Ticks>,
}

pub(super) fn seen(header: &Header) -> &Instant {
    &header.seen[(header.seen_count.get() % 2) as usize]
}

impl Clock {
    /// `None` if the header's readings cannot be those of a clock.
    pub fn of(header: &Header, threads: &[Thread]) -> Option<Self> {
        let since_origin = |later: &Instant| {
            let ticks =
                later.ticks.get().checked_sub(header.origin.ticks.get()).filter(|&ticks| ticks > Ticks::ZERO)?;
            Some(later.monotonic_ns.get().checked_sub(header.origin.monotonic_ns.get())?.as_f64() / ticks.as_f64())
        };
        let tick_ns = match since_origin(seen(header)).or_else(|| since_origin(&header.start)) {
            Some(tick_ns) => Some(tick_ns).filter(|tick_ns| PLAUSIBLE_TICK_NS.contains(tick_ns))?,
            // A rank that ended inside MPI_Init has one reading, and no durations to scale.
            None if header.start.ticks.get() <= header.origin.ticks.get() => 1.0,
            None => return None,
        };
        let of_threads = threads.iter().flat_map(|thread| [thread.entered_ticks.get(), thread.left_ticks.get()]);
        let last_ticks = of_threads.fold(seen(header).ticks.get(), Ticks::max);
        Some(Self {
            tick_ns,
            start_ticks: header.start.ticks.get().nonzero().unwrap_or(last_ticks),
            last_ticks,
            finalize_ticks: header.finalize_ticks.get().nonzero(),
        })
    }

    pub fn extend_to(&mut self, header: &Header, monotonic_ns: Nanos) {
        let ahead_ns = monotonic_ns.saturating_sub(seen(header).monotonic_ns.get());
        let ticks = seen(header).ticks.get().saturating_add(Ticks((ahead_ns.as_f64() / self.tick_ns) as u64));
        self.last_ticks = self.last_ticks.max(ticks);
    }

    pub fn ns(&self, ticks: Ticks) -> Nanos {
        Nanos((ticks.as_f64() * self.tick_ns + 0.5) as u64)
    }

    /// Where wall time ends.
    pub fn end_ticks(&self) -> Ticks {
        self.finalize_ticks.unwrap_or(self.last_ticks)
    }

    pub fn wall_ns(&self) -> Nanos {
        self.ns(self.end_ticks().saturating_sub(self.start_ticks))
    }

    /// The time from a reading to the last sign of life.
    pub fn seconds_since(&self, ticks: Ticks) -> f64 {
        self.ns(self.last_ticks.saturating_sub(ticks)).seconds()
    }
}
