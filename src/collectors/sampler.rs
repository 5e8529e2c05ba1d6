//! Decides, at the start and the end of a thread's call, whether to inspect the thread: to walk its stack, empty its
//! ring of samples and ask whether it has had its core. It books what it finds to the call's path.

use super::call_paths::paths::PathId;
use super::schedule::{Schedule, Weight};
use super::scheduler::off_cpu::OffCpu;
use super::stacks::Stacks;
use super::{Collectors, Site};
use crate::config::PathSetting;
use crate::os::clock::{self, Rate};
use crate::os::loader::Loaded;
use crate::os::scheduler::this_thread;
use crate::os::stack::on_own_stack;
use fpmpi_profile::ledger::code_layout::{Path, Weights, length_bucket};
use fpmpi_profile::ledger::layout::{SiteCounters, Thread};
use fpmpi_profile::ledger::units::{Nanos, SiteId, Ticks};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A thread's first calls are all inspected, and so are a few after each new site, so that short jobs and rare calls
/// get their paths too. `MOST_EARLY_CALLS` bounds the sum of these.
const FIRST_CALLS: u64 = 128;
const CALLS_AFTER_NEW_SITE: u64 = 8;
const MOST_EARLY_CALLS: u64 = 1024;
/// The lengths of shorter compute intervals are not kept.
const SHORTEST_INTERVAL_NS: Nanos = Nanos(50_000);
/// Once a path has this much computing before it, a [`Search`] finds out after which path that computing begins. A
/// search lasts for at most `SEARCH_CALLS` calls, and inspects `SEARCH_INSPECTIONS` of them.
const SEARCHED_COMPUTE_NS: Nanos = Nanos(20_000_000);
const SEARCH_CALLS: u32 = 4096;
const SEARCH_INSPECTIONS: u64 = 16;
/// An inspection that took longer lost its core, which is not its cost.
const LONGEST_INSPECTION_NS: Nanos = Nanos(500_000);

static NO_SAMPLES: AtomicU64 = AtomicU64::new(0);

/// The hot path reads the first three fields and nothing else.
#[repr(C)]
pub struct Sampler {
    due_ticks: Cell<Ticks>,
    /// The head of the thread's ring of samples, and its value when that was last emptied.
    head: Cell<&'static AtomicU64>,
    emptied_head: Cell<u64>,
    booked: Cell<Option<BookedCall>>,
    thread: &'static Thread,
    state: RefCell<State>,
}

/// The latest call whose time was booked to a path.
#[derive(Clone, Copy)]
struct BookedCall {
    end: Ticks,
    path: &'static Path,
    ticks: Ticks,
    weight: Ticks,
}

/// The latest call whose path is known.
#[derive(Clone, Copy, Default)]
struct KnownCall {
    site_id: SiteId,
    /// The site's count of calls after it.
    calls: u64,
    path: PathId,
}

struct State {
    schedule: Schedule,
    /// Its index among the threads that call MPI, and whether that describes the present thread.
    index: Option<usize>,
    is_attached: bool,
    /// How many more calls to inspect whatever the schedule says, and how many of those may yet be granted.
    early_calls: u64,
    early_allowance: u64,
    latest: KnownCall,
    search: Option<Search>,
}

/// Forces unwinding at a few predicted calls of a site, to learn which path precedes a long compute interval.
struct Search {
    site_id: SiteId,
    counters: &'static SiteCounters,
    /// By the site's count of calls before them.
    calls: Range<u64>,
    /// Of any site, until it is given up.
    calls_left: u32,
}

/// The compute interval before a call.
pub struct Interval {
    pub ticks: Ticks,
    /// For how much of it the thread waited for a core; 0 unless the schedule chose it, as it does all long ones.
    pub queued_ns: Nanos,
}

/// One inspection, during which the thread holds the rank's tables.
struct Inspection<'a> {
    collectors: &'a Collectors,
    stacks: &'a mut Stacks,
    loaded: &'a Loaded,
    state: &'a mut State,
    index: usize,
    rate: Rate,
}

fn add_weight(weights: &Weights, weight: Weight) {
    match weight {
        Weight::Seen(ticks) => weights.seen.add(ticks),
        Weight::Sampled(ticks) => weights.sampled.add(ticks),
    }
}

impl State {
    /// What to book for a call or compute interval of `ticks`, to which the schedule gave `scheduled`.
    fn weight(&self, collectors: &Collectors, ticks: Ticks, scheduled: Option<Weight>) -> Option<Weight> {
        let is_early = self.early_calls > 0 && collectors.settings.paths != PathSetting::Off;
        if is_early { Some(Weight::Seen(ticks)) } else { scheduled }
    }

    /// Counts a call of `site_id` against the search, and tells whether it is one of those sought.
    fn is_sought(&mut self, site_id: SiteId) -> bool {
        let Some(search) = &mut self.search else { return false };
        let calls = search.counters.calls.get();
        let is_sought = search.site_id == site_id && search.calls.contains(&calls);
        search.calls_left -= 1;
        if search.calls_left == 0 || calls >= search.calls.end {
            self.search = None;
        }
        is_sought
    }
}

impl Sampler {
    pub fn new(thread: &'static Thread, rate: Rate) -> Self {
        let state = State {
            schedule: Schedule::new(clock::ticks(), rate),
            index: None,
            is_attached: false,
            early_calls: FIRST_CALLS,
            early_allowance: MOST_EARLY_CALLS - FIRST_CALLS,
            latest: KnownCall::default(),
            search: None,
        };
        Self {
            due_ticks: Ticks::ZERO.into(),
            head: (&NO_SAMPLES).into(),
            emptied_head: 0.into(),
            booked: None.into(),
            thread,
            state: state.into(),
        }
    }

    /// Whether [`Self::before_call`] or [`Self::after_call`] has something to do.
    #[inline(always)]
    pub fn is_due(&self, now: Ticks) -> bool {
        now >= self.due_ticks.get() || self.has_samples()
    }

    /// Makes [`Self::is_due`] hold from this deadline at the latest.
    pub fn inspect_by(&self, deadline: Ticks) {
        self.due_ticks.set(self.due_ticks.get().min(deadline));
    }

    /// Has the next few calls inspected.
    pub fn meet_new_site(&self) {
        let Ok(mut state) = self.state.try_borrow_mut() else { return };
        let granted = CALLS_AFTER_NEW_SITE.saturating_sub(state.early_calls).min(state.early_allowance);
        state.early_allowance -= granted;
        state.early_calls = (state.early_calls + granted).max(1);
        self.due_ticks.set(Ticks::ZERO);
    }

    /// Ends the compute interval before a call of `site_id`, whose registers are saved. Gives the time at which the call
    /// is to begin, and the interval.
    pub fn before_call(&self, site_id: SiteId, now: Ticks, rate: Rate) -> (Ticks, Interval) {
        let uninspected = |ticks| (now, Interval { ticks, queued_ns: Nanos::ZERO });
        let Some(collectors) = super::get() else {
            self.rest();
            return uninspected(Ticks::ZERO);
        };
        // A signal's handler may call MPI at any moment.
        let Ok(mut state) = self.state.try_borrow_mut() else { return uninspected(Ticks::ZERO) };
        let state = &mut *state;
        let mut ticks = collectors.ledger.header.unpaused_ticks_since_call(self.thread, now);
        let mut scheduled = None;
        if !state.is_attached {
            on_own_stack(|| self.attach(collectors, state));
            if this_thread() == collectors.first_thread {
                // The schedule begins at this call, so it would pass over the interval since MPI_Init.
                scheduled = Some(Weight::Seen(ticks));
            } else {
                ticks = Ticks::ZERO;
            }
        }
        let scheduled = scheduled.or(state.schedule.weigh(ticks, now));
        let weight = state.weight(collectors, ticks, scheduled);
        if weight.is_none() && !self.has_samples() {
            self.set_due(state);
            return uninspected(ticks);
        }
        let mut queued_ns = Nanos::ZERO;
        let start = self.inspect(collectors, state, now, rate, &mut |inspection| {
            self.emptied_head.set(inspection.drain(!collectors.is_paused()));
            let off_cpu = inspection.off_cpu(scheduled, true);
            queued_ns = off_cpu.queued_ns;
            let path = inspection.path(site_id, now);
            if let Some((path, weight)) = path.zip(weight) {
                inspection.book_interval(path, ticks, weight, off_cpu, self.thread.site_id.get());
            }
            let bucket = if rate.ns(ticks) < SHORTEST_INTERVAL_NS { 0 } else { length_bucket(ticks) };
            inspection.stacks.end_interval(inspection.index, path, bucket);
            inspection.remember(site_id, path);
        });
        (start, Interval { ticks, queued_ns })
    }

    /// Inspects a call of `site_id` that has returned and is not yet counted.
    pub fn after_call(&self, site_id: SiteId, start: Ticks, end: Ticks, rate: Rate) {
        let Some(collectors) = super::get() else { return self.rest() };
        let Ok(mut state) = self.state.try_borrow_mut() else { return };
        let (state, ticks) = (&mut *state, end.saturating_sub(start));
        let scheduled = state.schedule.weigh(ticks, end);
        let weight = state.weight(collectors, ticks, scheduled);
        if collectors.settings.paths != PathSetting::All {
            state.early_calls = state.early_calls.saturating_sub(1);
        }
        let needs_path = state.is_sought(site_id) || weight.is_some();
        if !needs_path && !self.has_samples() {
            return self.set_due(state);
        }
        self.inspect(collectors, state, end, rate, &mut |inspection| {
            inspection.off_cpu(scheduled, false);
            let path = if needs_path { inspection.path(site_id, start) } else { None };
            // Last, so that the samples that fell in this inspection are dropped too.
            self.emptied_head.set(inspection.drain(false));
            inspection.remember(site_id, path);
            if let Some((path, weight)) = path.zip(weight) {
                let path = inspection.stacks.paths.table.entry(path).record;
                add_weight(&path.time, weight);
                path.calls.add((collectors.settings.paths == PathSetting::All).into());
                self.booked.set(Some(BookedCall { end, path, ticks, weight: weight.ticks() }));
            }
        });
    }

    /// The path of the call of `site_id` that began at `start` and has not left its wrapper; 0 if paths are off.
    pub fn path_of_call(&self, site_id: SiteId, start: Ticks, rate: Rate) -> PathId {
        let (Some(collectors), Ok(mut state)) = (super::get(), self.state.try_borrow_mut()) else { return 0 };
        let mut path = None;
        self.inspect(collectors, &mut state, clock::ticks(), rate, &mut |it| path = it.path(site_id, start));
        path.unwrap_or(0)
    }

    /// Gives the call that has just returned an estimate of its waiting.
    pub fn book_waiting(&self, waited_ticks: Ticks) {
        if let Some(BookedCall { end, path, ticks, weight }) = self.booked.get()
            && end == self.thread.left_ticks.get()
        {
            let share = u128::from(waited_ticks.min(ticks)) * u128::from(weight) / u128::from(ticks.at_least_one());
            path.wait_ticks.add_shared(Ticks(share as u64));
        }
    }

    /// Leaves the sampler as the next thread expects to find it.
    pub fn end_thread(&self) {
        let (Some(collectors), Ok(mut state)) = (super::get(), self.state.try_borrow_mut()) else { return };
        if std::mem::take(&mut state.is_attached)
            && let Some(index) = state.index
        {
            collectors.detach(index);
        }
        self.due_ticks.set(Ticks::ZERO);
    }

    /// For a process that collects nothing, such as a forked child.
    fn rest(&self) {
        self.due_ticks.set(Ticks::MAX);
        self.head.set(&NO_SAMPLES);
        self.emptied_head.set(0);
    }

    #[inline(always)]
    pub fn has_samples(&self) -> bool {
        self.head.get().load(Relaxed) != self.emptied_head.get()
    }

    fn set_due(&self, state: &State) {
        let is_forced = state.early_calls > 0 || state.search.is_some();
        self.due_ticks.set(if is_forced { Ticks::ZERO } else { state.schedule.deadline() });
    }

    fn attach(&self, collectors: &Collectors, state: &mut State) {
        let (index, head) = collectors.attach(state.index, self.thread);
        state.index = Some(index);
        state.is_attached = true;
        self.head.set(head.unwrap_or(&NO_SAMPLES));
    }

    /// Runs `action` with the rank's tables, books its cost, and gives the time at which it ended.
    fn inspect(
        &self,
        collectors: &Collectors,
        state: &mut State,
        now: Ticks,
        rate: Rate,
        action: &mut dyn FnMut(&mut Inspection<'_>),
    ) -> Ticks {
        let Some(index) = state.index else { return now };
        let last_seen = collectors.with_stacks(|stacks, loaded| {
            stacks.threads[index].python_state = stacks.paths.python_state(loaded);
            action(&mut Inspection { collectors, stacks, loaded, state, index, rate });
            stacks.threads[index].last_seen
        });
        let ended = clock::ticks().max(now);
        // A call that is about to begin keeps the path that was found for it.
        if last_seen.entered_ticks.get() == now {
            last_seen.entered_ticks.set(ended);
        }
        collectors.status.add_cost(rate.ns(ended - now).min(LONGEST_INSPECTION_NS));
        state.schedule.adapt(ended - now);
        self.set_due(state);
        ended
    }
}

impl Inspection<'_> {
    fn site(&self, site_id: SiteId) -> Option<Site> {
        (self.collectors.site_by_id)(site_id)
    }

    fn drain(&mut self, is_computing: bool) -> u64 {
        self.stacks.drain(self.loaded, self.index, |_| is_computing)
    }

    fn path(&mut self, site_id: SiteId, entered_ticks: Ticks) -> Option<PathId> {
        let site = self.site(site_id).filter(|_| self.collectors.settings.paths != PathSetting::Off)?;
        Some(self.stacks.path_of_call(self.loaded, self.index, site, entered_ticks))
    }

    /// Notes the path of the call in progress, in case a long compute interval follows it.
    fn remember(&mut self, site_id: SiteId, path: Option<PathId>) {
        if let Some((path, site)) = path.zip(self.site(site_id)) {
            self.state.latest = KnownCall { site_id, calls: site.counters.calls.get() + 1, path };
        }
    }

    /// The time off a core since the last call or compute interval that the schedule chose, which is booked to this one:
    /// if this is long it was most of that time, and if it is short it is a fair sample of it.
    fn off_cpu(&mut self, scheduled: Option<Weight>, is_computing: bool) -> OffCpu {
        let most_ns = match scheduled {
            None => return OffCpu::default(),
            Some(Weight::Seen(ticks)) => self.rate.ns(ticks),
            Some(Weight::Sampled(ticks)) => self.rate.ns(ticks) * 4,
        };
        let all = self.stacks.threads[self.index].off_cpu_time(self.collectors).unwrap_or_default();
        let off_cpu = OffCpu { queued_ns: all.queued_ns.min(most_ns), blocked_ns: all.blocked_ns.min(most_ns) };
        if is_computing && self.index == 0 {
            self.collectors.book_off_cpu_while_computing(off_cpu);
        }
        off_cpu
    }

    fn book_interval(&mut self, path: PathId, ticks: Ticks, weight: Weight, off_cpu: OffCpu, previous_site: SiteId) {
        let table = &mut self.stacks.paths.table;
        let record = table.entry(path).record;
        add_weight(&record.compute, weight);
        record.queued_ticks.add(self.rate.ticks(off_cpu.queued_ns));
        record.blocked_ticks.add(self.rate.ticks(off_cpu.blocked_ns));
        if self.rate.ns(ticks) >= SHORTEST_INTERVAL_NS {
            table.count_interval(path, ticks, weight.ticks());
            self.note_previous(path, previous_site, weight.ticks());
        }
    }

    /// Keeps the call after which most of the computing before a path begins. Its site is always known. Its path is not,
    /// unless that call was inspected, so a search looks out for the next such call.
    fn note_previous(&mut self, path: PathId, site_id: SiteId, weight: Ticks) {
        let site = self.site(site_id);
        let entry = self.stacks.paths.table.entry(path);
        let (record, was_leading) = (entry.record, entry.previous_site.leader == site_id);
        if !entry.previous_site.cast(site_id, weight) {
            return;
        }
        let Some(site) = site else { return record.previous.set(0) };
        let (calls, latest) = (site.counters.calls.get(), self.state.latest);
        let period = calls.saturating_sub(std::mem::replace(&mut entry.previous_calls, calls));
        if (latest.site_id, latest.calls) == (site_id, calls) {
            self.state.search.take_if(|search| search.site_id == site_id);
            return record.previous.set(latest.path.into());
        }
        let compute_ticks = record.compute.seen.get() + record.compute.sampled.get();
        let is_worth_it = compute_ticks >= entry.next_search_ticks.max(self.rate.ticks(SEARCHED_COMPUTE_NS));
        if self.state.search.is_none() && was_leading && is_worth_it {
            entry.next_search_ticks = compute_ticks.saturating_mul(4);
            let first = calls + period.saturating_sub(SEARCH_INSPECTIONS / 2);
            let (counters, calls) = (site.counters, first..first + SEARCH_INSPECTIONS);
            self.state.search = Some(Search { site_id, counters, calls, calls_left: SEARCH_CALLS });
        }
        if !was_leading {
            record.previous.set(self.stacks.paths.table.intern(&mut self.stacks.tree, site.counters, &[]).into());
        }
    }
}
