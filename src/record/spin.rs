//! Runs of polls that fail in quick succession.
//!
//! Such a poll can cost less than reading the counter twice. So once a thread spins, most of its polls read it only on
//! entry: that gives the time since the poll before, and a few fully timed ones give the split between poll and loop.
//! A loop that does next to nothing between its polls is itself waiting, so there the whole time goes to the polls.
//!
//! An untimed poll that takes long looks like work after it. That is kept rare and small: no poll goes untimed while a
//! large message is under way, or while [`LongIntervals`] has doubts.

use super::Call;
use super::long_intervals::LongIntervals;
use crate::ledger::scratch;
use crate::objects::REQUESTS;
use fpmpi_profile::ledger::layout::{SiteCounters, Word};
use std::cell::Cell;

/// How many polls of a spin are timed at first. The last untimed one may go without its time, so this bounds that loss.
const TIMED_AT_FIRST: u32 = 24;
const TIMED_IN_BETWEEN: u32 = 3;
/// It varies by up to 31, so that it cannot keep step with a loop over several polls.
const UNTIMED: u32 = 112;
/// How many polls are timed before the requests are looked at again, if one was large.
const TIMED_BESIDE_TRANSFER: u32 = 2048;
const LARGE_BYTES: u64 = 128 << 10;

/// A mean of the latest eight values or so, in eighths.
#[derive(Default)]
struct Mean(Cell<u64>);

impl Mean {
    fn add(&self, value: u64) -> u64 {
        let eighths = self.0.get();
        self.0.set(if eighths == 0 { 8 * value } else { eighths - eighths / 8 + value });
        self.0.get() / 8
    }
}

/// What a failed poll leaves for the next one to book.
struct Sequel {
    counters: Cell<&'static SiteCounters>,
    /// Up to this many of the ticks until the next poll are this one's.
    share: Cell<u64>,
    /// After this many the spin is over.
    limit: Cell<u64>,
}

/// What is known of one site's failed polls.
pub struct PollHistory {
    /// Of an untimed poll.
    sequel: Sequel,
    /// The latency bucket of the mean duration, once there is one.
    bucket: Cell<Option<&'static Word>>,
    duration: Mean,
}

/// One thread's spin.
pub struct Spin {
    /// When the latest failed poll returned or, if it was untimed, began.
    moment: Cell<u64>,
    latest: Cell<&'static Sequel>,
    untimed_left: Cell<u32>,
    timed_left: Cell<u32>,
    after_timed: &'static Sequel,
    /// The time from one timed poll to the next.
    gap: Mean,
    long: LongIntervals,
    /// The requests have not been looked at since the spin began.
    is_fresh: Cell<bool>,
}

/// How a poll follows on the call before it.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The ticks since that call, and the part of them that has been booked to it.
    gap: u64,
    pub booked: u64,
    in_spin: bool,
}

impl Entry {
    pub const NO_POLL: Self = Self { gap: 0, booked: 0, in_spin: false };
}

impl Sequel {
    fn new(counters: &'static SiteCounters) -> Self {
        Self { counters: counters.into(), share: 0.into(), limit: 0.into() }
    }

    fn set(&self, counters: &'static SiteCounters, share: u64, limit: u64) {
        self.counters.set(counters);
        self.share.set(share);
        self.limit.set(limit);
    }
}

impl PollHistory {
    pub fn new(nowhere: &'static SiteCounters) -> Self {
        Self { sequel: Sequel::new(nowhere), bucket: None.into(), duration: Mean::default() }
    }

    /// For when the site's calls may go to other counters.
    pub fn time_next(&self) {
        self.bucket.set(None);
    }
}

impl Spin {
    /// A gap of `limit` ticks ends a spin.
    pub fn new(limit: u64) -> Self {
        let after_timed = &*Box::leak(Box::new(Sequel { limit: limit.into(), ..Sequel::new(scratch()) }));
        let (moment, untimed_left, timed_left, gap, long, is_fresh) = Default::default();
        Self { moment, latest: after_timed.into(), untimed_left, timed_left, after_timed, gap, long, is_fresh }
    }

    fn follows_timed(&self) -> bool {
        std::ptr::eq(self.latest.get(), self.after_timed)
    }

    /// Begins a poll at `start`, in a thread whose last call returned at `left`.
    #[inline(always)]
    pub fn enter(&self, start: u64, left: u64) -> Entry {
        let (gap, latest) = (start.wrapping_sub(left), self.latest.get());
        if left != self.moment.get() || gap >= latest.limit.get() {
            self.interrupt(start, left);
            return Entry::NO_POLL;
        }
        let booked = gap.min(latest.share.get());
        latest.counters.get().ticks.add(booked);
        Entry { gap, booked, in_spin: true }
    }

    #[cold]
    #[inline(always)]
    fn interrupt(&self, start: u64, left: u64) {
        self.long.break_spin(self.moment.get(), start);
        match start.saturating_sub(left) {
            _ if left != self.moment.get() => {}
            ticks if self.follows_timed() => self.long.note_work(ticks),
            ticks => self.long.note_unexplained(start, ticks),
        }
        self.untimed_left.set(0);
        self.timed_left.set(TIMED_AT_FIRST);
        self.is_fresh.set(true);
    }
}

impl Call<'_> {
    /// Counts a failed poll that began at `start` without timing it, if that is allowed.
    #[inline(always)]
    pub(super) fn count_untimed(self, start: u64) -> bool {
        let (resolved, state) = (self.resolved(), self.thread_state());
        let (spin, history) = (&state.spin, &resolved.site.polls);
        let (Some(left), Some(bucket)) = (spin.untimed_left.get().checked_sub(1), history.bucket.get()) else {
            return false;
        };
        if state.sampler.is_due(start) {
            return false;
        }
        spin.untimed_left.set(left);
        spin.moment.set(start);
        spin.latest.set(&history.sequel);
        resolved.counters.site.calls.add(1);
        resolved.counters.site.untimed_polls.add(1);
        bucket.add(1);
        resolved.thread.left_ticks.set(start);
        resolved.thread.entered_ticks.set(0);
        true
    }

    /// Notes a failed poll that took `ticks` and returned at `end`.
    #[inline(always)]
    pub(super) fn note_timed_poll(self, entry: Entry, ticks: u64, end: u64) {
        let (resolved, spin) = (self.resolved(), &self.thread_state().spin);
        if resolved.site_id == 0 {
            return;
        }
        if entry.in_spin {
            self.learn_from_poll(entry, ticks, end);
        }
        spin.after_timed.counters.set(resolved.counters.site);
        spin.latest.set(spin.after_timed);
        spin.moment.set(end);
    }

    #[inline(never)]
    fn learn_from_poll(self, entry: Entry, ticks: u64, end: u64) {
        let (resolved, state) = (self.resolved(), self.thread_state());
        let (spin, history, counters) = (&state.spin, &resolved.site.polls, resolved.counters);
        if spin.follows_timed() {
            spin.after_timed.share.set(if spin.gap.add(entry.gap) <= state.idle_gap_ticks { u64::MAX } else { 0 });
        }
        if !state.skips_readings || self.tracer().is_some() {
            return;
        }
        if history.bucket.get().is_some() && ticks >= history.sequel.limit.get() {
            // It may be that the site's polls have become longer for good.
            history.time_next();
            spin.long.note_long_poll(end, ticks);
            spin.untimed_left.set(0);
            return;
        }
        // One that is interrupted must not spoil the mean.
        let duration = history.duration.add(ticks.min(history.sequel.limit.get().max(state.slack_ticks)));
        history.sequel.set(counters.site, duration | spin.after_timed.share.get(), state.slack_ticks + 2 * duration);
        history.bucket.set(Some(counters.histograms.latency_word(duration)));
        match spin.timed_left.get() {
            _ if spin.long.needs_timing(end) || spin.untimed_left.get() > 0 => {}
            0 if spin.is_fresh.take() && REQUESTS.may_have_active(LARGE_BYTES) => {
                spin.timed_left.set(TIMED_BESIDE_TRANSFER);
                spin.is_fresh.set(true);
            }
            0 => {
                spin.untimed_left.set(UNTIMED + end as u32 / 64 % 32);
                spin.timed_left.set(TIMED_IN_BETWEEN - 1);
            }
            left => spin.timed_left.set(left - 1),
        }
    }
}
