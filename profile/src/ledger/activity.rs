//! When a rank was in MPI.

use super::Ledger;
use super::layout::{SLICES, Thread};
use super::units::{Nanos, Ticks};
use std::collections::BTreeMap;

/// One thread's time in MPI along the run. All times are nanoseconds since the start.
struct Curve {
    /// Times in rising order, each with the time in finished calls before it.
    points: Vec<(f64, f64)>,
    /// When the call in progress began.
    entered: Option<f64>,
}

impl Curve {
    /// The time in MPI up to `time`, taken to be spread evenly between two points.
    fn before(&self, time: f64) -> f64 {
        let next = self.points.partition_point(|point| point.0 <= time);
        let (from, busy) = next.checked_sub(1).map_or((0.0, 0.0), |previous| self.points[previous]);
        let part = self.points.get(next).map_or(0.0, |&(to, later)| (later - busy) * (time - from) / (to - from));
        busy + part + self.entered.map_or(0.0, |entered| (time - entered).max(0.0))
    }
}

impl Ledger {
    fn curves(&self) -> Vec<Curve> {
        let mut ticks_by_thread = BTreeMap::<u64, Ticks>::new();
        for counters in self.records.site_counters.values() {
            let ticks = ticks_by_thread.entry(counters.thread.get()).or_default();
            *ticks = ticks.saturating_add(counters.ticks.get());
        }
        let curve =
            |thread: &Thread| self.curve(thread, ticks_by_thread.get(&thread.id.get()).copied().unwrap_or_default());
        self.records.threads.iter().map(curve).collect()
    }

    fn curve(&self, thread: &Thread, total_ticks: Ticks) -> Curve {
        let ns = |ticks: Ticks| self.clock.ns(ticks).as_f64();
        let entered = thread.entered_ticks.get().nonzero().filter(|_| self.facts.ending.is_some());
        let entered = entered.map(|ticks| ns(ticks.saturating_sub(self.clock.start_ticks)));
        let (end, slice) = (entered.unwrap_or(self.clock.wall_ns().as_f64()), ns(thread.slice_ticks.get()));

        let marks = &thread.marks[..thread.mark_count.get().min(SLICES as u64) as usize];
        let totals = marks.iter().map(|mark| mark.get().min(total_ticks)).chain([total_ticks]);
        let mut busy = 0.0;
        let points = totals.enumerate().map(|(index, ticks)| {
            // Marks that were read while the slices were being doubled need not rise.
            busy = ns(ticks).max(busy);
            (if slice > 0.0 { end.min(slice * (index + 1) as f64) } else { end }, busy)
        });
        Curve { points: points.collect(), entered }
    }

    /// For each slice of wall time, the busiest thread's nanoseconds in MPI. `slice_ns` must give few slices.
    pub(crate) fn busy_by_slice(&self, slice_ns: Nanos) -> Vec<Nanos> {
        let wall_ns = self.clock.wall_ns();
        let mut busiest = vec![Nanos::ZERO; wall_ns.0.div_ceil(slice_ns.0) as usize];
        for curve in self.curves() {
            let (mut from, mut before) = (Nanos::ZERO, 0.0);
            for busy in &mut busiest {
                let to = from.saturating_add(slice_ns).min(wall_ns);
                let until = curve.before(to.as_f64());
                *busy = Nanos((until - before) as u64).min(to - from).max(*busy);
                (from, before) = (to, until);
            }
        }
        busiest
    }

    /// The share of wall time in MPI, calls in progress included.
    pub(crate) fn mpi_share(&self) -> f64 {
        let wall_ns = self.clock.wall_ns();
        if wall_ns == Nanos::ZERO {
            return 0.0;
        }
        let curves = self.curves();
        let mut busy_ns = curves.iter().map(|curve| curve.before(wall_ns.as_f64())).fold(0.0, f64::max);
        if curves.len() > 1 {
            busy_ns =
                busy_ns.max(self.busy_by_slice(wall_ns.div_ceil(SLICES as u64)).into_iter().sum::<Nanos>().as_f64());
        }
        (busy_ns / wall_ns.as_f64()).min(1.0)
    }
}
