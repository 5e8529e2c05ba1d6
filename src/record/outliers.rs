//! Keeps a thread's longest calls and compute intervals, and the process's recent use of the processor.

use super::{Call, Recorder};
use crate::collectors::Interval;
use crate::os::stack::on_own_stack;
use crate::os::{clock, process, scheduler};
use fpmpi_profile::ledger::outliers::{BLOCKED_BELOW_PERCENT, CpuUsage, KEPT, Longest, SHORTEST_NS, Span};
use fpmpi_profile::ledger::units::Ticks;

impl Call<'_> {
    /// Notes the compute interval that this call, which is to begin at `start`, ended at `now`.
    pub(super) fn note_compute_interval(self, now: Ticks, interval: &Interval, start: Ticks) {
        let from = now.saturating_sub(interval.ticks);
        if let Some((longest, index)) = self.keep(|longest| &longest.intervals, from, interval.ticks, start) {
            longest.intervals[index].previous_site_id.set(self.thread().site_id.get());
            longest.intervals_queued_ns[index].set(interval.queued_ns);
        }
    }

    pub(super) fn note_call(self, start: Ticks, end: Ticks) {
        self.keep(|longest| &longest.calls, start, end.saturating_sub(start), start);
    }

    /// Puts a span in the place of the shortest of `list`, if it is longer, and gives that place.
    fn keep(
        self,
        list: fn(&Longest) -> &[Span; KEPT],
        from: Ticks,
        ticks: Ticks,
        start: Ticks,
    ) -> Option<(&'static Longest, usize)> {
        let (state, site_id) = (self.thread_state(), self.resolved().site_id);
        let shortest_ticks = state.rate.get().ticks(SHORTEST_NS);
        // So whatever lasts that long is sure to come here too.
        state.sampler.inspect_by(from + ticks + shortest_ticks);
        if ticks < shortest_ticks || !site_id.is_recorded() {
            return None;
        }
        let longest = state.longest.get_or_init(|| on_own_stack(|| state.recorder.ledger.append(|_| {})));
        let shortest = list(longest).iter().enumerate().min_by_key(|(_, span)| span.ticks.get());
        let (index, span) = shortest.filter(|(_, span)| span.ticks.get() < ticks)?;
        span.start_ticks.set(from);
        span.ticks.set(ticks);
        span.site_id.set(site_id);
        span.path.set(self.path(start));
        Some((longest, index))
    }
}

impl Recorder {
    /// For the heartbeat: notes how busy the process has been since the one before.
    pub fn note_cpu_usage(&self) {
        let cpu_usage: &CpuUsage = self.cpu_usage.get_or_init(|| self.ledger.append(|_| {}));
        let (usage, before) = (process::usage(), cpu_usage.to_ticks.get());
        let total_ns = usage.user_ns + usage.system_ns;
        let (now, mut busy_ns) = (clock::ticks(), total_ns.saturating_sub(cpu_usage.total_ns.get()));
        let span_ns = self.rate().ns(now.saturating_sub(before));
        // A process that is starved of cores is not blocked.
        if before != Ticks::ZERO
            && busy_ns < span_ns / 100 * BLOCKED_BELOW_PERCENT
            && scheduler::is_another_thread_ready()
        {
            busy_ns = span_ns;
        }
        // A reader in between finds a span of no length, and concludes nothing.
        cpu_usage.from_ticks.set(before);
        cpu_usage.busy_ns.set(busy_ns);
        cpu_usage.total_ns.set(total_ns);
        cpu_usage.to_ticks.set(now);
    }
}
