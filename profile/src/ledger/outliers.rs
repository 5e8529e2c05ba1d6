//! The records of each thread's outliers, which are its longest calls and compute intervals, and of whether a rank was
//! running when it was last seen.

use super::Ledger;
use super::layout::{SiteCounters, Thread, Word};
use super::units::{Nanos, SiteId, Ticks};
use crate::model::{Activity, Location, StackFrame};
use zerocopy::FromZeros;

/// How many calls, and how many compute intervals, a thread and a rank keep.
pub const KEPT: usize = 4;
/// Nothing shorter is kept.
pub const SHORTEST_NS: Nanos = Nanos(1_000_000);
/// A process that had less than this share of a core counts as blocked.
pub const BLOCKED_BELOW_PERCENT: u64 = 2;
/// An older reading of the processor's use says nothing about what a rank is doing now.
const FRESH_USAGE_S: f64 = 1.0;

words! {
    /// One call or compute interval; none while `ticks` is 0.
    Span {
        start_ticks: Word<Ticks>,
        ticks: Word<Ticks>,
        /// The `SiteCounters` and the `Path` of the call, or of the call that ended the compute interval.
        site_id: Word<SiteId>,
        path: Word,
        /// Of the call before the compute interval.
        previous_site_id: Word<SiteId>,
    }

    /// One thread's longest calls and compute intervals, in no order.
    Longest = 40 {
        calls: [Span; KEPT],
        intervals: [Span; KEPT],
        /// For how much of each interval the thread waited for a core.
        intervals_queued_ns: [Word<Nanos>; KEPT],
    }

    /// The process's use of the processor between the background thread's two latest heartbeats.
    CpuUsage = 41 {
        from_ticks: Word<Ticks>,
        to_ticks: Word<Ticks>,
        /// The whole span, if it was ready to run and hardly had a core.
        busy_ns: Word<Nanos>,
        /// Its processor time up to `to_ticks`.
        total_ns: Word<Nanos>,
    }
}

/// A [`Span`] in nanoseconds since the start of the wall time.
pub(crate) struct OutlierSpan<'a> {
    pub start_ns: Nanos,
    pub ns: Nanos,
    pub queued_ns: Nanos,
    pub site: Option<&'a SiteCounters>,
    pub path: u64,
    pub previous_site: Option<&'a SiteCounters>,
}

fn longest<'a>(outliers: impl Iterator<Item = OutlierSpan<'a>>) -> Vec<OutlierSpan<'a>> {
    let mut outliers: Vec<_> = outliers.filter(|outlier| outlier.ns >= SHORTEST_NS).collect();
    outliers.sort_by_key(|outlier| (std::cmp::Reverse(outlier.ns), outlier.start_ns));
    outliers.truncate(KEPT);
    outliers
}

impl Ledger {
    fn in_nanos(&self, span: &Span) -> OutlierSpan<'_> {
        let site = |id: &Word<SiteId>| self.records.site_counters.get(&id.get());
        OutlierSpan {
            start_ns: self.clock.ns(span.start_ticks.get().saturating_sub(self.clock.start_ticks)),
            ns: self.clock.ns(span.ticks.get()),
            queued_ns: Nanos::ZERO,
            site: site(&span.site_id),
            path: span.path.get(),
            previous_site: site(&span.previous_site_id),
        }
    }

    pub(crate) fn longest_calls(&self) -> Vec<OutlierSpan<'_>> {
        longest(self.records.longest.iter().flat_map(|thread| &thread.calls).map(|span| self.in_nanos(span)))
    }

    /// With the compute interval that lasted to the rank's end, unless calls may have gone unseen in it.
    pub(crate) fn longest_intervals(&self) -> Vec<OutlierSpan<'_>> {
        let latest = self.records.threads.iter().max_by_key(|thread| thread.left_ticks.get());
        let last = (self.facts.flags & super::layout::flag::PAUSED == 0).then(|| OutlierSpan {
            start_ns: self.clock.wall_ns().saturating_sub(self.final_compute_ns()),
            ns: self.final_compute_ns(),
            queued_ns: Nanos::ZERO,
            site: None,
            path: 0,
            previous_site: latest.and_then(|thread| self.records.site_counters.get(&thread.site_id.get())),
        });
        let kept =
            self.records.longest.iter().flat_map(|thread| thread.intervals.iter().zip(&thread.intervals_queued_ns));
        let kept = kept.map(|(span, queued_ns)| OutlierSpan { queued_ns: queued_ns.get(), ..self.in_nanos(span) });
        longest(kept.chain(last))
    }

    /// The thread that [`Self::in_call`] describes, or else the one that [`Self::last_call`] does.
    fn foremost_thread(&self) -> Option<&Thread> {
        let threads = || self.records.threads.iter();
        let inside = threads().filter(|thread| thread.is_in_call());
        inside
            .min_by_key(|thread| thread.entered_ticks.get())
            .or(threads().max_by_key(|thread| thread.left_ticks.get()))
    }

    /// The frames of the call that the rank is in or polls with, innermost first; none where they are unknown.
    pub fn stack(&self) -> Vec<StackFrame> {
        let is_in_mpi = self.in_call().is_some() || self.is_polling();
        self.foremost_thread().filter(|_| is_in_mpi).map(|thread| self.stack_of_thread(thread)).unwrap_or_default()
    }

    /// The function that a rank outside MPI was last found running.
    pub fn running_function(&self) -> Option<Location> {
        // Until its first call a thread has no record, and is sampled under the id 0.
        let function = self.function_of_thread(self.foremost_thread().unwrap_or(&Thread::new_zeroed()))?;
        (function.module.is_some() && function.offset != 0 && self.activity() != Some(Activity::Blocked))
            .then_some(function)
    }

    /// What a rank has been doing outside MPI, if it has been there from one heartbeat to the next.
    pub fn activity(&self) -> Option<Activity> {
        let cpu_usage = self.records.cpu_usage.as_ref().filter(|_| self.in_call().is_none())?;
        let (from, to) = (cpu_usage.from_ticks.get(), cpu_usage.to_ticks.get());
        let left = self.foremost_thread().map_or(self.clock.start_ticks, |thread| thread.left_ticks.get());
        let is_fresh = left <= from && from < to && self.clock.seconds_since(to) < FRESH_USAGE_S;
        let share = is_fresh.then(|| cpu_usage.busy_ns.get().as_f64() / self.clock.ns(to - from).as_f64())?;
        Some(if 100.0 * share < BLOCKED_BELOW_PERCENT as f64 { Activity::Blocked } else { Activity::Running })
    }
}
