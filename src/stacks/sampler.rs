//! One thread's part: decides at the start and end of a call whether to look, and books what it finds.

use super::cores::Absence;
use super::paths::PathId;
use super::schedule::{Schedule, Weight};
use super::shared::Shared;
use super::{Site, Stacks};
use crate::config::PathSetting;
use crate::os::clock::{self, Rate};
use crate::os::memory::keeping_errno;
use fpmpi_profile::ledger::code_layout::{Path, Weights, length_bucket};
use fpmpi_profile::ledger::layout::{SiteCounters, Thread};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Every call is looked at for a while after the start, and after each new site, so that short jobs and rare calls get
/// their paths too. The last is the most that a thread spends on this.
const FIRST_CALLS: u64 = 128;
const CALLS_AFTER_NEW_SITE: u64 = 8;
const MOST_EARLY_CALLS: u64 = 1024;
/// The lengths of shorter stretches are not kept.
const SHORTEST_STRETCH_NS: u64 = 50_000;
/// A path with this much work is worth a search for the path before it, which may last this many calls and take
/// this many looks.
const SEARCHED_WORK_NS: u64 = 20_000_000;
const SEARCH_CALLS: u32 = 4096;
const SEARCH_LOOKS: u64 = 16;
/// A look that took longer lost its core, which is not its cost.
const LONGEST_LOOK_NS: u64 = 500_000;

static NO_SAMPLES: AtomicU64 = AtomicU64::new(0);

/// The hot path reads the first three fields and nothing else.
#[repr(C)]
pub struct Sampler {
    due_ticks: Cell<u64>,
    /// The head of the thread's ring of samples, and its value when that was last emptied.
    head: Cell<&'static AtomicU64>,
    emptied_head: Cell<u64>,
    /// The latest call whose time was booked to a path: its end, that path, its ticks and its weight.
    booked: Cell<Option<(u64, &'static Path, u64, u64)>>,
    thread: &'static Thread,
    state: RefCell<State>,
}

struct State {
    schedule: Schedule,
    /// Its place among the watched threads, and whether that describes the present thread.
    index: Option<usize>,
    is_attached: bool,
    /// How many more calls to look at whatever the schedule says, and how many of those may yet be granted.
    early_calls: u64,
    early_allowance: u64,
    /// The latest call whose path is known: its site's id, the site's count of calls after it, and the path.
    latest: (u64, u64, PathId),
    search: Option<Search>,
}

/// Has those calls of a site looked at that are likely to come just before the next of some stretches.
struct Search {
    site_id: u64,
    counters: &'static SiteCounters,
    /// By the site's count of calls before them.
    calls: Range<u64>,
    /// Of any site, until it is given up.
    calls_left: u32,
}

/// One look, during which the thread holds the shared tables.
struct Look<'a> {
    stacks: &'a Stacks,
    shared: &'a mut Shared,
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

impl Sampler {
    pub fn new(thread: &'static Thread, rate: Rate) -> Self {
        let state = State {
            schedule: Schedule::new(clock::ticks(), rate),
            index: None,
            is_attached: false,
            early_calls: FIRST_CALLS,
            early_allowance: MOST_EARLY_CALLS - FIRST_CALLS,
            latest: (0, 0, 0),
            search: None,
        };
        let (due_ticks, emptied_head, booked) = Default::default();
        Self { due_ticks, head: (&NO_SAMPLES).into(), emptied_head, booked, thread, state: state.into() }
    }

    /// Whether [`Self::before_call`] or [`Self::after_call`] has something to do.
    #[inline(always)]
    pub fn is_due(&self, now: u64) -> bool {
        now >= self.due_ticks.get() || self.head.get().load(Relaxed) != self.emptied_head.get()
    }

    /// Makes [`Self::is_due`] hold from this moment at the latest.
    pub fn look_again_by(&self, moment: u64) {
        self.due_ticks.set(self.due_ticks.get().min(moment));
    }

    /// Has the next few calls looked at.
    pub fn meet_new_site(&self) {
        let Ok(mut state) = self.state.try_borrow_mut() else { return };
        let granted = CALLS_AFTER_NEW_SITE.saturating_sub(state.early_calls).min(state.early_allowance);
        state.early_allowance -= granted;
        state.early_calls = (state.early_calls + granted).max(1);
        self.due_ticks.set(0);
    }

    /// Ends the stretch before a call of `site_id`, whose registers are saved. Gives the moment at which the call is to
    /// begin, and the stretch's ticks.
    pub fn before_call(&self, site_id: u64, now: u64, rate: Rate) -> (u64, u64) {
        let Some(stacks) = super::get() else { return self.rest(now) };
        // A signal's handler may call MPI in the middle of a look.
        let Ok(mut state) = self.state.try_borrow_mut() else { return (now, 0) };
        let state = &mut *state;
        let is_first = !state.is_attached;
        if is_first {
            keeping_errno(|| self.attach(stacks, state));
        }
        let ticks = if is_first && !stacks.is_first_thread() { 0 } else { stacks.stretch_ticks(self.thread, now) };
        let scheduled = state.schedule.weigh(ticks, now);
        let is_early = state.early_calls > 0 && stacks.settings.paths != PathSetting::Off;
        let weight = if is_early { Some(Weight::Seen(ticks)) } else { scheduled };
        if weight.is_none() && !self.has_samples() {
            self.set_due(state);
            return (now, ticks);
        }
        let start = self.look(stacks, state, now, rate, |look| {
            let site = (stacks.site_by_id)(site_id);
            self.emptied_head.set(look.shared.collect(look.index, |_| !stacks.is_paused()));
            let absence = look.absence(scheduled, true);
            let path = site.and_then(|site| look.path(site, now));
            if let Some((path, weight)) = path.zip(weight) {
                look.book_work(path, ticks, weight, absence, self.thread.site_id.get());
            }
            look.end_stretch(path, ticks);
            path.zip(site).inspect(|(path, site)| look.state.latest = (site_id, site.counters.calls.get() + 1, *path));
        });
        (start, ticks)
    }

    /// Looks at a call of `site_id` that has returned and is not yet counted.
    pub fn after_call(&self, site_id: u64, start: u64, end: u64, rate: Rate) {
        let Some(stacks) = super::get() else { return self.due_ticks.set(u64::MAX) };
        let Ok(mut state) = self.state.try_borrow_mut() else { return };
        let (state, ticks) = (&mut *state, end.saturating_sub(start));
        let scheduled = state.schedule.weigh(ticks, end);
        let is_early = state.early_calls > 0 && stacks.settings.paths != PathSetting::Off;
        let weight = if is_early { Some(Weight::Seen(ticks)) } else { scheduled };
        state.early_calls = state.early_calls.saturating_sub((stacks.settings.paths != PathSetting::All).into());
        let is_sought = state.search.as_mut().is_some_and(|search| {
            search.calls_left -= 1;
            search.site_id == site_id && search.calls.contains(&search.counters.calls.get())
        });
        state.search.take_if(|search| search.calls_left == 0 || search.counters.calls.get() >= search.calls.end);
        if weight.is_none() && !is_sought && !self.has_samples() {
            return self.set_due(state);
        }
        self.look(stacks, state, end, rate, |look| {
            look.absence(scheduled, false);
            let site = (stacks.site_by_id)(site_id).filter(|_| weight.is_some() || is_sought);
            let path = site.and_then(|site| look.path(site, start));
            // Last, so that the samples that fell in this look are dropped too.
            self.emptied_head.set(look.shared.collect(look.index, |_| false));
            let Some((site, path)) = site.zip(path) else { return };
            look.state.latest = (site_id, site.counters.calls.get() + 1, path);
            if let Some(weight) = weight {
                let record = look.shared.paths.entry(path).record;
                add_weight(&record.time, weight);
                self.booked.set(Some((end, record, ticks, weight.ticks())));
            }
        });
    }

    /// The path of the call of `site_id` that began at `start` and has not left its wrapper; 0 if paths are off.
    pub fn path_of_call(&self, site_id: u64, start: u64, rate: Rate) -> PathId {
        let (Some(stacks), Ok(mut state), mut path) = (super::get(), self.state.try_borrow_mut(), None) else {
            return 0;
        };
        self.look(stacks, &mut state, clock::ticks(), rate, |look| {
            path = (stacks.site_by_id)(site_id).and_then(|site| look.path(site, start));
        });
        path.unwrap_or(0)
    }

    /// Gives the call that has just returned an estimate of its waiting.
    pub fn book_waiting(&self, waited_ticks: u64) {
        if let Some((end, record, ticks, weight)) = self.booked.get()
            && end == self.thread.left_ticks.get()
        {
            let share = u128::from(waited_ticks.min(ticks)) * u128::from(weight) / u128::from(ticks.max(1));
            record.wait_ticks.0.fetch_add(share as u64, Relaxed);
        }
    }

    /// Leaves the sampler as the next thread expects to find it.
    pub fn end_thread(&self) {
        let (Some(stacks), Ok(mut state)) = (super::get(), self.state.try_borrow_mut()) else { return };
        if let Some(index) = state.index.filter(|_| std::mem::take(&mut state.is_attached)) {
            stacks.detach(index);
        }
        self.due_ticks.set(0);
    }

    /// For a process that records no more, such as a forked child.
    fn rest(&self, now: u64) -> (u64, u64) {
        self.due_ticks.set(u64::MAX);
        self.head.set(&NO_SAMPLES);
        self.emptied_head.set(0);
        (now, 0)
    }

    fn has_samples(&self) -> bool {
        self.head.get().load(Relaxed) != self.emptied_head.get()
    }

    fn set_due(&self, state: &State) {
        self.due_ticks.set(if state.early_calls > 0 || state.search.is_some() { 0 } else { state.schedule.moment() });
    }

    fn attach(&self, stacks: &Stacks, state: &mut State) {
        let (index, head) = stacks.attach(state.index, self.thread);
        (state.index, state.is_attached) = (Some(index), true);
        self.head.set(head.unwrap_or(&NO_SAMPLES));
    }

    /// Runs `action` under the lock, books its cost, and gives the moment at which it ended.
    fn look(
        &self,
        stacks: &Stacks,
        state: &mut State,
        now: u64,
        rate: Rate,
        action: impl FnOnce(&mut Look<'_>),
    ) -> u64 {
        let Some(index) = state.index else { return now };
        let ended = keeping_errno(|| {
            stacks.attend_without_background_thread();
            let python = stacks.python_thread();
            let mut shared = stacks.shared.lock();
            shared.threads[index].python = python;
            action(&mut Look { stacks, shared: &mut shared, state, index, rate });
            let ended = clock::ticks().max(now);
            // A call that is about to begin keeps the path that was found for it.
            let place = shared.threads[index].place;
            if place.entered_ticks.get() == now {
                place.entered_ticks.set(ended);
            }
            shared.cost_ns += rate.ns(ended - now).min(LONGEST_LOOK_NS);
            stacks.publish(&mut shared);
            ended
        });
        state.schedule.adapt(ended - now);
        self.set_due(state);
        ended
    }
}

impl Look<'_> {
    fn path(&mut self, site: Site, entered_ticks: u64) -> Option<PathId> {
        let path =
            (self.stacks.settings.paths != PathSetting::Off).then(|| self.shared.path(self.index, site, entered_ticks));
        if self.shared.threads[self.index].python.is_none() && self.shared.callers.met_python() {
            self.stacks.suspect_python();
        }
        path
    }

    /// The time off a core since the last piece that the schedule chose, which is booked to this one: if it is long it
    /// was most of that time, and if it is short it is a fair sample of it.
    fn absence(&mut self, scheduled: Option<Weight>, is_work: bool) -> Absence {
        let mut read = |weight: Weight| Some((self.shared.threads[self.index].clock.as_mut()?.read()?, weight));
        let Some((absence, weight)) = scheduled.and_then(&mut read) else { return Absence::default() };
        let most_ns = match weight {
            Weight::Seen(ticks) => self.rate.ns(ticks),
            Weight::Sampled(ticks) => 4 * self.rate.ns(ticks),
        };
        let absence =
            Absence { queued_ns: absence.queued_ns.min(most_ns), blocked_ns: absence.blocked_ns.min(most_ns) };
        if is_work && self.index == 0 {
            self.stacks.book_absence_from_work(absence);
        }
        absence
    }

    fn book_work(&mut self, path: PathId, ticks: u64, weight: Weight, absence: Absence, previous_site: u64) {
        let record = self.shared.paths.entry(path).record;
        add_weight(&record.work, weight);
        record.queued_ticks.add(self.rate.ticks(absence.queued_ns));
        record.blocked_ticks.add(self.rate.ticks(absence.blocked_ns));
        if self.rate.ns(ticks) >= SHORTEST_STRETCH_NS {
            self.shared.paths.count_stretch(path, ticks, weight.ticks());
            self.note_previous(path, previous_site, weight.ticks());
        }
    }

    /// Keeps the call after which most of a path's work begins, by Boyer and Moore's vote for a majority. Its site is
    /// always known. Its path is not, unless that call was looked at, so a search looks out for the next such call.
    fn note_previous(&mut self, path: PathId, site_id: u64, weight: u64) {
        let entry = self.shared.paths.entry(path);
        let (record, (leader, lead)) = (entry.record, entry.previous_site);
        entry.previous_site = match lead.checked_sub(weight) {
            _ if leader == site_id => (leader, lead + weight),
            Some(rest) => return entry.previous_site = (leader, rest),
            None => (site_id, weight - lead),
        };
        let Some(site) = (self.stacks.site_by_id)(site_id) else { return record.previous.set(0) };
        let (calls, (latest_site, latest_calls, latest_path)) = (site.counters.calls.get(), self.state.latest);
        let period = calls.saturating_sub(std::mem::replace(&mut entry.previous_calls, calls));
        if (latest_site, latest_calls) == (site_id, calls) {
            self.state.search.take_if(|search| search.site_id == site_id);
            return record.previous.set(latest_path.into());
        }
        let work = record.work.seen.get() + record.work.sampled.get();
        let is_worth_it = work >= entry.next_search_ticks.max(self.rate.ticks(SEARCHED_WORK_NS));
        if self.state.search.is_none() && leader == site_id && is_worth_it {
            entry.next_search_ticks = work.saturating_mul(4);
            let first = calls + period.saturating_sub(SEARCH_LOOKS / 2);
            let (counters, calls) = (site.counters, first..first + SEARCH_LOOKS);
            self.state.search = Some(Search { site_id, counters, calls, calls_left: SEARCH_CALLS });
        }
        if leader != site_id {
            record.previous.set(self.shared.paths.intern(site.counters, &[]).into());
        }
    }

    fn end_stretch(&mut self, path: Option<PathId>, ticks: u64) {
        let stretch = &mut self.shared.threads[self.index].stretch;
        let bucket = if self.rate.ns(ticks) < SHORTEST_STRETCH_NS { 0 } else { length_bucket(ticks) };
        match path {
            _ if stretch.is_empty() => {}
            Some(path) => self.shared.functions.end_stretch(stretch, path, bucket),
            None => stretch.clear(),
        }
    }
}
