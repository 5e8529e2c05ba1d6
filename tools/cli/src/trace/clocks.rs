//! Puts the ticks of all nodes on one axis: nanoseconds since the first rank returned from `MPI_Init`.

use super::job_trace::JobTrace;
use fpmpi_profile::ledger::trace::{Offset, TraceClock};
use fpmpi_profile::ledger::units::{Nanos, Ticks};
use fpmpi_profile::words;
use std::collections::BTreeMap;

/// By the indices of a sender's and a receiver's clock: the least time from a send's start to its receive's end.
pub type Quickest = BTreeMap<(u32, u32), i64>;

/// An arrow begins and ends a nanosecond inside its calls.
const SHORTEST_ARROW_NS: i64 = 2;

#[derive(Clone, Copy)]
pub struct Axis {
    pub index: u32,
    ticks: Ticks,
    /// Where `ticks` lies.
    ns: i64,
    tick_ns: f64,
}

impl Axis {
    #[inline]
    pub fn ns(self, ticks: Ticks) -> i64 {
        self.ns.saturating_add((ticks.signed_sub(self.ticks) as f64 * self.tick_ns) as i64)
    }

    pub fn duration_ns(self, ticks: Ticks) -> i64 {
        (ticks.as_f64() * self.tick_ns) as i64
    }

    /// The offset is taken to change steadily between its two measurements. Without any, the time of day serves.
    fn of(index: u32, clock: &TraceClock) -> Self {
        let since_start = |monotonic_ns: Nanos| monotonic_ns.signed_sub(clock.start_monotonic_ns) as f64;
        let offsets = offsets(clock);
        let drift = match offsets {
            [Some(first), Some(last)] if last.monotonic_ns > first.monotonic_ns => {
                last.offset_ns.wrapping_sub(first.offset_ns) as f64 / (last.monotonic_ns - first.monotonic_ns).as_f64()
            }
            _ => 0.0,
        };
        let ns = offsets.into_iter().flatten().next().map_or(clock.start_unix_ns.0 as i64, |known| {
            let offset_ns = known.offset_ns.wrapping_sub((drift * since_start(known.monotonic_ns)) as i64);
            offset_ns.wrapping_add(clock.start_monotonic_ns.0 as i64)
        });
        Self { index, ticks: clock.start_ticks, ns, tick_ns: clock.tick_ns * (1.0 + drift) }
    }
}

/// The clock's two measurements. If they differ by no more than their errors, they show no drift, and a line through
/// them would invent one. Then the more exact holds throughout.
fn offsets(clock: &TraceClock) -> [Option<Offset>; 2] {
    let [Some(first), Some(last)] = clock.offsets else { return clock.offsets };
    if first.offset_ns.abs_diff(last.offset_ns) > first.error_ns.saturating_add(last.error_ns).0 {
        return clock.offsets;
    }
    let offset_ns = if first.error_ns <= last.error_ns { first.offset_ns } else { last.offset_ns };
    [first, last].map(|measured| {
        let error_ns = measured.error_ns.saturating_add(Nanos(measured.offset_ns.abs_diff(offset_ns)));
        Some(Offset { offset_ns, error_ns, ..measured })
    })
}

fn error_ns(clock: &TraceClock) -> Option<Nanos> {
    offsets(clock).iter().flatten().map(|offset| offset.error_ns).max()
}

fn measurements(clock: &TraceClock) -> usize {
    clock.offsets.iter().flatten().count()
}

pub struct Clocks {
    /// By id. Ranks that read one counter share an axis, so there is no error between them.
    axes: BTreeMap<u64, Axis>,
    /// Each rank's id and start.
    starts: Vec<(u64, Ticks)>,
    /// The fewest measurements of any clock, and the two greatest errors together.
    measurements: usize,
    pub error_ns: Nanos,
    /// How far [`Self::obey`] has moved the clocks against each other.
    moved_ns: i64,
}

/// The least shifts of `count` clocks after which no message goes back in time; `None` if there are none.
fn shifts(count: usize, quickest: &Quickest) -> Option<Vec<i64>> {
    let mut shifts = vec![0i64; count];
    for _ in 0..=count.min(256) {
        let before = shifts.clone();
        for (&(from, to), &ns) in quickest {
            let least = shifts[from as usize].saturating_sub(ns).saturating_add(SHORTEST_ARROW_NS);
            shifts[to as usize] = shifts[to as usize].max(least);
        }
        if shifts == before {
            return Some(shifts);
        }
    }
    None
}

impl Clocks {
    pub fn of(trace: &JobTrace) -> Self {
        let mut best = BTreeMap::<u64, &TraceClock>::new();
        let merit = |clock: &TraceClock| (measurements(clock), std::cmp::Reverse(error_ns(clock)), clock.last_ticks);
        for clock in &trace.clocks {
            let known = best.entry(clock.id).or_insert(clock);
            *known = std::cmp::max_by_key(*known, clock, |clock| merit(clock));
        }
        let mut errors: Vec<_> = best.values().filter_map(|clock| error_ns(clock)).collect();
        errors.sort();
        let mut clocks = Self {
            axes: (0..).zip(&best).map(|(index, (&id, clock))| (id, Axis::of(index, clock))).collect(),
            starts: trace.clocks.iter().map(|clock| (clock.id, clock.start_ticks)).collect(),
            measurements: best.values().map(|clock| measurements(clock)).min().unwrap_or(0),
            error_ns: if best.len() > 1 {
                errors.into_iter().rev().take(2).fold(Nanos::ZERO, Nanos::saturating_add)
            } else {
                Nanos::ZERO
            },
            moved_ns: 0,
        };
        clocks.begin_at_zero();
        clocks
    }

    fn begin_at_zero(&mut self) {
        let first_ns = self.starts.iter().map(|(id, ticks)| self.axes[id].ns(*ticks)).min().unwrap_or(0);
        for axis in self.axes.values_mut() {
            axis.ns = axis.ns.saturating_sub(first_ns);
        }
    }

    pub fn count(&self) -> usize {
        self.axes.len()
    }

    pub fn axis(&self, clock: &TraceClock) -> Axis {
        self.axes[&clock.id]
    }

    /// Moves the clocks as little as it takes for no receive to end before its send began.
    pub fn obey(&mut self, quickest: &Quickest) {
        let Some(shifts) = shifts(self.count(), quickest) else { return };
        for axis in self.axes.values_mut() {
            axis.ns = axis.ns.saturating_add(shifts[axis.index as usize]);
        }
        self.moved_ns = shifts.into_iter().max().unwrap_or(0);
        self.begin_at_zero();
    }

    /// The most that timestamps of two nodes are off against each other, where that was measured.
    pub fn known_error_ns(&self) -> Option<Nanos> {
        (self.count() == 1 || self.measurements > 0).then(|| self.error_ns.saturating_add(Nanos(self.moved_ns as u64)))
    }

    /// How well the clocks agree.
    pub fn sentence(&self) -> String {
        let [error, moved] = [self.error_ns.as_f64(), self.moved_ns as f64].map(|ns| words::seconds(ns / 1e9));
        let agreement = match (self.count(), self.measurements) {
            (1, _) => return "all ranks read one clock, so there is no error between them".into(),
            (count, 0) => {
                format!("the {count} clocks were not compared, so they agree only as well as the nodes' times of day")
            }
            (count, 1) => {
                format!("the {count} clocks agreed within {error} in MPI_Init; their drift since is not known")
            }
            (count, _) => format!("the {count} clocks agree within {error}, as measured in MPI_Init and MPI_Finalize"),
        };
        match self.moved_ns {
            0 => agreement,
            _ => format!("{agreement}. They are moved by up to {moved}, so that no receive ends before its send began"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_changes_steadily_between_its_measurements() {
        let offset = |monotonic_ns, offset_ns| Some(Offset { monotonic_ns, offset_ns, error_ns: Nanos::ZERO });
        let offsets = [offset(Nanos(1000), -500), offset(Nanos(9000), 1500)];
        let (start_ticks, start_monotonic_ns) = (Ticks(100), Nanos(5000));
        let clock = TraceClock {
            id: 0,
            tick_ns: 2.0,
            start_ticks,
            start_monotonic_ns,
            start_unix_ns: Nanos(7),
            last_ticks: Ticks::ZERO,
            offsets,
        };
        assert_eq!([100, 2100].map(|ticks| Axis::of(0, &clock).ns(Ticks(ticks))), [5500, 10_500]);
        let rough = offsets[1].map(|last| Offset { error_ns: Nanos(2000), ..last });
        let steady = TraceClock { offsets: [offsets[0], rough], ..clock };
        assert_eq!([100, 2100].map(|ticks| Axis::of(0, &steady).ns(Ticks(ticks))), [4500, 8500], "within its errors");
        assert_eq!(error_ns(&steady), Some(Nanos(4000)));
        assert_eq!(Axis::of(0, &TraceClock { offsets: [None; 2], ..clock }).ns(Ticks(110)), 27);
    }

    #[test]
    fn clocks_move_just_enough_or_not_at_all() {
        assert_eq!(shifts(3, &[((0, 1), 40), ((1, 0), 2)].into()), Some(vec![0, 0, 0]));
        assert_eq!(shifts(3, &[((2, 1), -48), ((1, 0), 12), ((0, 2), 90)].into()), Some(vec![40, 50, 0]));
        assert_eq!(shifts(2, &[((0, 1), -50), ((1, 0), 20)].into()), None);
    }
}
