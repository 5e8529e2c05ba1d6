//! A thread's run of [polls](fpmpi_profile::polling), most of which are counted without a reading of the counter.
//!
//! A failed poll can cost less than that reading. So once a run is under way, a random pair in 256 is timed, and the
//! others only count themselves. The time between two readings is a *block*. When a block ends, its untimed polls get
//! the mean duration of the timed ones, and the rest is computing. [`PollHistory`] guards against long polls.

use super::poll_history::{MeanTicks, PollHistory};
use super::{Call, Recorder, ThreadState};
use crate::objects::REQUESTS;
use crate::os::clock::Rate;
use fpmpi_profile::ledger::layout::cost;
use fpmpi_profile::ledger::units::{Nanos, Ticks};
use fpmpi_profile::polling::LONGEST_INTERVAL_S;
use std::cell::Cell;

/// A block has fewer than 2 to this power untimed polls, and half as many on average.
const BLOCK_BITS: u32 = 9;
/// The first polls of a run are all timed. They are slower than later ones, and most runs are short.
const FIRST_POLLS: u32 = 16;
/// One poll may copy a whole message, so all are timed while a request of this size is active.
const LARGE_BYTES: u64 = 128 << 10;
/// How many polls are timed before the requests are searched for a large one again.
const POLLS_BESIDE_LARGE_REQUEST: u32 = 2048;
/// A run may take turns among this many sites. The polls of further ones are all timed.
const MAX_SITES: usize = 8;
/// A poll or a compute interval is never called long if it is under this, and polls that come less often are all timed.
const QUICK_NS: Nanos = Nanos(2000);
/// Cap on a site's credit: no more unexplained time than this is taken for computing before all its polls are timed.
const MOST_EXCUSED_NS: Nanos = Nanos(4_000_000);

pub struct PollRun {
    /// The first `site_count` are the recorded sites that have polled in this run.
    sites: [Cell<Option<&'static PollHistory>>; MAX_SITES],
    site_count: Cell<usize>,
    /// The site of the latest poll that ended with a reading of the counter, if that is recorded.
    latest: Cell<Option<&'static PollHistory>>,
    /// How many more polls are timed in any case.
    timed_polls_left: Cell<u32>,
    /// The poll that is being timed follows untimed ones. It takes a path that the processor has not predicted, and so
    /// runs slower than they did. Only the next one is a fair sample.
    is_first_of_pair: Cell<bool>,
    /// From the start of one poll to that of the next, where neither the poll nor the compute interval is long.
    round: MeanTicks,
    /// `FPMPI_EXACT_POLLS` or a trace asks for every poll's own time.
    is_exact: bool,
    /// What timing one call costs, in thousandths of a tick. One reading of the counter is about 0.4 of that.
    call_cost_milliticks: u64,
    quick_ticks: Ticks,
    most_excused_ticks: Ticks,
    longest_interval_ticks: Ticks,
}

impl PollRun {
    pub fn new(is_exact: bool, call_cost_milliticks: u64, rate: Rate) -> Self {
        Self {
            sites: Default::default(),
            site_count: Cell::new(0),
            latest: Cell::new(None),
            timed_polls_left: Cell::new(FIRST_POLLS),
            is_first_of_pair: Cell::new(false),
            round: MeanTicks::default(),
            is_exact,
            call_cost_milliticks,
            quick_ticks: rate.ticks(QUICK_NS),
            most_excused_ticks: rate.ticks(MOST_EXCUSED_NS),
            longest_interval_ticks: rate.ticks(const { Nanos((LONGEST_INTERVAL_S * 1e9) as u64) }),
        }
    }

    fn sites(&self) -> impl Iterator<Item = &'static PollHistory> {
        self.sites.iter().take(self.site_count.get()).filter_map(Cell::get)
    }

    /// Makes a site part of the run. The answer is false if there is no room for it.
    fn join(&self, site: &'static PollHistory) -> bool {
        if self.sites().any(|member| std::ptr::eq(member, site)) {
            return true;
        }
        let Some(free) = self.sites.get(self.site_count.get()) else { return false };
        free.set(Some(site));
        self.site_count.set(self.site_count.get() + 1);
        true
    }

    pub fn unbooked_polls(&self) -> u64 {
        self.sites().map(|site| site.unbooked_polls.get()).sum()
    }

    /// A poll or compute interval is long if it would double the length of an average block.
    fn is_long(&self, ticks: Ticks) -> bool {
        ticks > self.quick_ticks + self.round.times(1 << (BLOCK_BITS - 1))
    }

    /// Whether a block's compute intervals, of `ticks` in all, show a loop that hardly does more than poll, which
    /// takes some 20 ns a round.
    /// The compute interval before a timed poll holds most of the cost of timing.
    fn is_idle(&self, ticks: Ticks, untimed_polls: u64) -> bool {
        ticks <= Ticks((self.call_cost_milliticks * (20 + 8 * untimed_polls)).div_ceil(8000))
    }

    /// Counts a timed poll towards the first ones of the run. The answer is whether those are over.
    fn is_under_way(&self) -> bool {
        let left = match self.timed_polls_left.get() {
            0 => return true,
            1 if REQUESTS.may_have_active(LARGE_BYTES) => POLLS_BESIDE_LARGE_REQUEST,
            left => left - 1,
        };
        self.timed_polls_left.set(left);
        left == 0
    }
}

impl Recorder {
    /// For the heartbeat. A loop that has slowed down would otherwise leave its thread's record old for many polls.
    pub fn time_next_polls(&self) {
        for thread in self.threads.lock().iter() {
            thread.untimed_polls_left.set(0);
        }
    }
}

impl ThreadState {
    /// Ends the block at `now`, and moves the thread's `left_ticks` past the part of it that goes to polls. A call that
    /// is no poll also ends the run. The answer is whether the block had unexplained time.
    #[inline(always)]
    pub(super) fn end_block_of_polls(&self, now: Ticks, is_poll: bool) -> bool {
        let run = &self.poll_run;
        let ticks = now.saturating_sub(self.thread.left_ticks.get());
        let polls = run.unbooked_polls();
        run.is_first_of_pair.set(polls != 0);
        if polls == 0 && is_poll {
            self.book_timed_interval(ticks);
        }
        let is_unexplained = polls != 0 && self.book_untimed_polls(polls, ticks, is_poll);
        if !is_poll || ticks >= run.longest_interval_ticks {
            self.end_run_of_polls();
        }
        is_unexplained
    }

    fn end_run_of_polls(&self) {
        for site in self.poll_run.sites() {
            site.may_go_untimed.set(false);
        }
        self.poll_run.site_count.set(0);
        self.poll_run.timed_polls_left.set(FIRST_POLLS);
        self.thread.polling_since_ticks.set(Ticks::ZERO);
        self.thread.untimed_polls_left.set(0);
    }

    /// For the compute interval between two polls that were both timed.
    fn book_timed_interval(&self, ticks: Ticks) {
        let run = &self.poll_run;
        let Some(site) = run.latest.get() else { return };
        if run.is_long(ticks) {
            site.evidence.note_computing(ticks, run.most_excused_ticks);
            return;
        }
        let round_ticks = ticks + site.failure.times(1);
        run.round.add(round_ticks);
        site.evidence.note_quick_polls(round_ticks, run.most_excused_ticks);
        if run.is_idle(ticks, 0) {
            self.book_polling(site, ticks);
        }
    }

    /// For a block of `ticks` with this many untimed `polls`. What follows the last poll of a run is not held against
    /// its sites, since a program computes there as a matter of course.
    #[inline(never)]
    fn book_untimed_polls(&self, polls: u64, ticks: Ticks, run_goes_on: bool) -> bool {
        let run = &self.poll_run;
        let timed_ticks_of = |site: &PollHistory| site.failure.times(site.unbooked_polls.get());
        let expected_ticks: Ticks = run.sites().map(timed_ticks_of).sum();
        let usual_ticks = run.round.times(polls + 1);
        let is_unexplained = ticks > usual_ticks * 2 + run.quick_ticks;
        let polling_ticks = if is_unexplained {
            // The block's length sets no bound, so take off the reading that is part of each timed duration.
            expected_ticks.saturating_sub(Ticks(polls * run.call_cost_milliticks / 2400)).min(usual_ticks)
        } else if run.is_idle(ticks.saturating_sub(expected_ticks), polls) {
            ticks
        } else {
            expected_ticks
        };
        if !is_unexplained {
            run.round.add_mean_of(polls + 1, ticks);
        }
        for site in run.sites().filter(|site| site.unbooked_polls.get() != 0) {
            self.book_polling(site, polling_ticks * timed_ticks_of(site).0 / expected_ticks.0.max(1));
            let own_polls = site.unbooked_polls.take();
            site.counters.site.untimed_polls.add(own_polls);
            site.counters.histograms.latency_word(site.failure.times(1)).add(own_polls);
            site.evidence.note_quick_polls(ticks.min(usual_ticks), run.most_excused_ticks);
            if is_unexplained && run_goes_on {
                site.evidence.note_unexplained(ticks - usual_ticks);
                site.may_go_untimed.set(site.evidence.allows_untimed_polls());
            }
        }
        is_unexplained
    }

    /// Gives a site the `ticks` that follow the thread's latest reading, as if they were one call.
    fn book_polling(&self, site: &PollHistory, ticks: Ticks) {
        let start = self.thread.left_ticks.get();
        if self.timeline.is_due(start + ticks) {
            self.mark_timeline(start, start + ticks);
        }
        site.counters.site.ticks.add(ticks);
        self.thread.left_ticks.set(start + ticks);
    }
}

impl Call<'_> {
    /// Whether this poll may begin without a reading of the counter, if its thread has untimed polls left.
    #[inline(always)]
    pub(super) fn may_go_untimed(self) -> bool {
        self.resolved().polls.may_go_untimed.get() && !self.has_samples()
    }

    /// Ends a failed poll that was not timed.
    #[inline(always)]
    pub(super) fn count_untimed_poll(self) {
        let (thread, site) = (self.thread(), self.resolved().polls);
        site.counters.site.calls.add(1);
        site.unbooked_polls.set(site.unbooked_polls.get() + 1);
        // The background thread may have set it to 0 meanwhile.
        thread.untimed_polls_left.set(thread.untimed_polls_left.get().saturating_sub(1));
        thread.entered_ticks.set(Ticks::ZERO);
    }

    /// When a poll that returned at `end` is taken to have begun, if it began untimed and cannot just be counted. One
    /// that found something gets what the block took beyond the usual, up to twice the mean of such polls.
    pub(super) fn estimate_start_of_poll(self, end: Ticks, has_failed: bool) -> Ticks {
        let (run, site) = (&self.thread_state().poll_run, self.resolved().polls);
        let block_ticks = end.saturating_sub(self.thread().left_ticks.get());
        let beyond_usual = block_ticks.saturating_sub(run.round.times(run.unbooked_polls()));
        let success_ticks = if has_failed { Ticks::ZERO } else { beyond_usual.min(site.success.times(2)) };
        end - success_ticks.max(site.failure.times(1)).min(block_ticks)
    }

    /// Begins or continues a run with a failed poll. `ticks` is its duration, if that was measured.
    #[inline(never)]
    pub(super) fn note_failed_poll(self, start: Ticks, ticks: Option<Ticks>) {
        if self.is_nested() {
            return;
        }
        let (thread, run) = (self.thread(), &self.thread_state().poll_run);
        let site = self.is_recorded().then_some(self.resolved().polls);
        run.latest.set(site);
        thread.extra_cost.add(cost::TIMED_POLL);
        if !thread.is_in_run_of_polls() {
            thread.polling_since_ticks.set(start);
            return;
        }
        let (Some(site), Some(ticks), false) = (site, ticks, run.is_exact) else { return };
        let is_under_way = run.is_under_way();
        if is_under_way && run.is_long(ticks) {
            site.evidence.note_long_poll(ticks);
        }
        if run.is_first_of_pair.get() {
            thread.untimed_polls_left.set(0);
            return;
        }
        if !run.is_long(ticks) {
            site.failure.add(ticks);
        }
        let is_quick = site.failure.is_known() && run.round.times(1) < run.quick_ticks;
        // The collectors ask for every call while they look for a path, and with `FPMPI_PATHS=all`.
        let may_go_untimed = is_under_way
            && is_quick
            && site.evidence.allows_untimed_polls()
            && !self.thread_state().sampler.is_due(start)
            && run.join(site);
        site.may_go_untimed.set(may_go_untimed);
        if may_go_untimed {
            // A length that varies cannot keep step with the program's loop.
            thread.untimed_polls_left.set(start.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BLOCK_BITS));
        }
    }

    /// Ends a run with a poll that found something, or returned an error. `ticks` is as above.
    #[inline(never)]
    pub(super) fn note_last_poll(self, ticks: Option<Ticks>) {
        let (run, site) = (&self.thread_state().poll_run, self.resolved().polls);
        if let Some(ticks) = ticks.filter(|_| self.is_recorded() && run.timed_polls_left.get() == 0) {
            let excess = ticks.saturating_sub(site.success.times(2));
            if site.success.is_known() && run.is_long(excess) {
                site.evidence.note_long_poll(excess);
            }
            site.success.add(ticks.min(run.most_excused_ticks));
        }
        self.thread_state().end_run_of_polls();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::Reading;

    /// Counters run at 25 MHz on some aarch64 machines, and at 3 GHz on x86-64.
    #[test]
    fn a_long_poll_is_the_same_time_at_any_rate_of_the_counter() {
        for ticks_per_us in [25, 100, 3000] {
            let origin = Reading { ticks: Ticks::ZERO, monotonic_ns: Nanos::ZERO };
            let rate = Rate::between(origin, Reading { ticks: Ticks(ticks_per_us), monotonic_ns: Nanos(1000) });
            let run = PollRun::new(false, 0, rate);
            // A round of 10 ns, which is less than a tick of the slower counters.
            run.round.add_mean_of(100, Ticks(ticks_per_us));
            assert_eq!([4, 5].map(|us| run.is_long(Ticks(us * ticks_per_us))), [false, true], "{ticks_per_us}");
        }
    }
}
