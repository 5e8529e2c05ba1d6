//! The hot path: forwards one call, times it, and has its rule book the rest.
//!
//! All that runs here is on the program's stack, takes no lock, and allocates nothing. Whatever is needed only now and
//! then hangs from one test at each end of the call, in [`Call::enter`] and [`Call::leave`].
//!
//! [`run`] and [`run_untimed`] begin alike on purpose. If they shared a closure for `catch_panic`, the compiler would
//! stop inlining it, which makes a poll a third dearer.

use super::hints::{out_of_line, seldom};
use super::{Call, Done, Rule, pauses};
use crate::abi::status::{Room, Statuses};
use crate::guard::catch_panic;
use crate::os::{clock, registers};
use crate::sync::Method;
use fpmpi_profile::ledger::layout::{AWAITED, Thread};
use fpmpi_profile::ledger::units::Ticks;
use std::ffi::c_int;

/// What is known of a call once MPI has returned from it.
#[derive(Clone, Copy)]
struct Returned<'a> {
    code: c_int,
    statuses: Statuses<'a>,
    start: Ticks,
    end: Ticks,
    /// False if `start` is an estimate.
    is_timed: bool,
    barrier_ticks: Option<Ticks>,
}

/// Forwards the call and records it.
///
/// `HOT` promises that the tick counter is the processor's, that no barrier is to be added, and that `start` was read
/// on entry. Reading it first lets the processor overlap our lookups with the reading. Without `TRACED`, the rank is
/// known to have no trace.
#[inline(always)]
pub fn run<const HOT: bool, const TRACED: bool, Held: Default, R: Rule<Held>>(
    call: Call<'_>,
    start: Ticks,
    rule: R,
    forward: impl Fn(usize) -> c_int,
) -> c_int {
    let room = [const { Room::new() }; AWAITED];
    let held = catch_panic(
        #[inline(always)]
        move || read_arguments(call, rule),
    );
    let Some(mut held) = held else { return forward(rule.statuses().unread().address()) };
    let statuses = statuses_to_pass(call, &rule, &mut held, &room);
    if R::COLLECTIVE {
        call.resolved().collectives.add(1);
    }
    let start = call.enter(if HOT { start } else { clock::ticks() }, rule.found().is_some());
    let barrier_ticks = if R::COLLECTIVE && !HOT { call.run_added_barrier(start) } else { None };
    let code = forward(statuses.address());
    let end = if HOT { clock::counter() } else { clock::ticks() };
    catch_panic(
        #[inline(always)]
        move || {
            book::<TRACED, _>(call, rule, held, Returned { code, statuses, start, end, is_timed: true, barrier_ticks })
        },
    );
    code
}

/// Forwards a poll for which [`Call::may_go_untimed`] holds. If it finds nothing, it is only counted.
#[inline(always)]
pub fn run_untimed<Held: Default>(call: Call<'_>, rule: impl Rule<Held>, forward: impl Fn(usize) -> c_int) -> c_int {
    let room = [const { Room::new() }; AWAITED];
    let held = catch_panic(
        #[inline(always)]
        move || read_arguments(call, rule),
    );
    let Some(mut held) = held else { return forward(rule.statuses().unread().address()) };
    let statuses = statuses_to_pass(call, &rule, &mut held, &room);
    let thread = call.thread();
    call.show_in_progress(thread, thread.left_ticks.get());
    let code = forward(statuses.address());
    if has_failed(&rule, code) && !call.has_samples() {
        call.count_untimed_poll();
        rule.after_untimed(call, held);
        return 0;
    }
    seldom();
    out_of_line(move || {
        let end = clock::ticks();
        catch_panic(move || {
            let start = call.enter_late(end, has_failed(&rule, code));
            book::<false, _>(
                call,
                rule,
                held,
                Returned { code, statuses, start, end, is_timed: false, barrier_ticks: None },
            );
        });
    });
    code
}

/// Gives what the rule holds during the call.
#[inline(always)]
fn read_arguments<Held: Default>(call: Call<'_>, rule: impl Rule<Held>) -> Held {
    call.use_arguments(rule.rank(), rule.datatype());
    rule.before(call)
}

/// The program's statuses, or `room` in their place if it ignores them and the rule needs them.
#[inline(always)]
fn statuses_to_pass<'a, Held: Default>(
    call: Call<'_>,
    rule: &'a impl Rule<Held>,
    held: &mut Held,
    room: &'a [Room],
) -> Statuses<'a> {
    match rule.room(held, room) {
        Some(room) => rule.statuses().or_in(call.mpi(), room),
        None => rule.statuses().unread(),
    }
}

/// Whether the call is a poll that found nothing.
#[inline(always)]
fn has_failed<Held: Default>(rule: &impl Rule<Held>, code: c_int) -> bool {
    code == 0 && rule.found().is_some_and(|found| !found.is_set())
}

/// Counts and times the call, and has its rule book what it meant.
#[inline(always)]
fn book<const TRACED: bool, Held: Default>(call: Call<'_>, rule: impl Rule<Held>, held: Held, returned: Returned<'_>) {
    let Returned { code, statuses, start, end, is_timed, barrier_ticks } = returned;
    let ticks = call.leave(start, end);
    if has_failed(&rule, code) {
        call.note_failed_poll(start, is_timed.then_some(ticks));
    } else if rule.found().is_some() && call.thread().is_in_run_of_polls() {
        call.note_last_poll(is_timed.then_some(ticks));
    }
    let done = Done { call, code, ticks, barrier_ticks, statuses };
    let tracer = if TRACED { call.tracer() } else { None };
    let traced = tracer.map(|tracer| (tracer, tracer.begin(call, start, end)));
    rule.after(done, held);
    if let Some((tracer, before)) = traced {
        rule.trace(done, tracer);
        tracer.end(call, before, start, end, !done.succeeded());
    }
}

impl Call<'_> {
    /// Any call may be the one that never returns, and then another thread walks the stack from the wrapper's frame.
    #[inline(always)]
    fn show_in_progress(self, thread: &Thread, start: Ticks) {
        registers::save(thread.registers.each_ref().map(|word| &word.0));
        thread.site_id.set(self.resolved().site_id);
        thread.entered_ticks.set(start);
    }

    /// Ends the compute interval before the call at `now`, and gives the call's start.
    #[inline(always)]
    fn enter(self, now: Ticks, is_poll: bool) -> Ticks {
        let thread = self.thread();
        let left = thread.left_ticks.get();
        let is_unusual = now < left
            || thread.is_in_run_of_polls()
            || pauses::has_paused_since(left)
            || self.thread_state().sampler.is_due(now);
        let start = if is_unusual {
            // The collectors may walk the stack from here.
            registers::save(thread.registers.each_ref().map(|word| &word.0));
            self.enter_unusually(now, is_poll)
        } else {
            self.resolved().counters.site.compute_ticks.add(now - left);
            now
        };
        self.show_in_progress(thread, start);
        start
    }

    /// Takes pauses and untimed polls out of the compute interval, and has the collectors sample what is left.
    #[cold]
    #[inline(never)]
    fn enter_unusually(self, now: Ticks, is_poll: bool) -> Ticks {
        if self.is_nested() {
            return now;
        }
        let state = self.thread_state();
        let enter = || {
            state.skip_pauses(now);
            let follows_untimed_polls = state.poll_run.unbooked_polls() != 0;
            let follows_poll = self.thread().is_in_run_of_polls();
            if follows_poll {
                state.end_block_of_polls(now, is_poll);
            }
            let has_computed = state.thread.left_ticks.get() < now;
            let start = self.book_compute_interval(now, state.sampler.is_due(now));
            // All this takes about as long as a poll, so it is left out unless the whole loop counts as polling.
            let would_distort = follows_untimed_polls || (follows_poll && is_poll && has_computed);
            if would_distort && start == now { clock::ticks() } else { start }
        };
        catch_panic(enter).unwrap_or(now)
    }

    /// Does as [`Self::enter`] for a poll that began untimed, and has returned at `end`.
    #[cold]
    #[inline(never)]
    fn enter_late(self, end: Ticks, has_failed: bool) -> Ticks {
        let state = self.thread_state();
        state.skip_pauses(end);
        let start = self.estimate_start_of_poll(end, has_failed);
        self.resolved().counters.site.untimed_polls.add(1);
        let was_long = state.end_block_of_polls(start, true);
        // There was no sample when the poll began, so one that is there now fell inside it, and is not of computing.
        self.book_compute_interval(start, was_long && !self.has_samples() && state.sampler.is_due(start));
        start
    }

    /// Gives the time at which the call is to begin, which is later than `now` if the collectors have taken a while.
    #[inline(always)]
    fn book_compute_interval(self, now: Ticks, is_sampled: bool) -> Ticks {
        let (start, ticks) = if is_sampled {
            self.sample_compute_interval(now)
        } else {
            (now, now.saturating_sub(self.thread().left_ticks.get()))
        };
        self.resolved().counters.site.compute_ticks.add(ticks);
        start
    }

    /// With `FPMPI_SYNC_METHOD=barrier`, runs the barrier before a collective and gives its ticks.
    fn run_added_barrier(self, start: Ticks) -> Option<Ticks> {
        if self.resolved().sync != Some(Method::Barrier) {
            return None;
        }
        self.mpi().barrier(self.handle());
        Some(clock::ticks().saturating_sub(start))
    }

    /// Counts the call, and gives its ticks.
    #[inline(always)]
    fn leave(self, start: Ticks, end: Ticks) -> Ticks {
        let state = self.thread_state();
        let (mut ticks, went_back) = end.overflowing_sub(start);
        if went_back || state.timeline.is_due(end) || state.sampler.is_due(end) {
            ticks = self.leave_unusually(start, end);
        }
        let (thread, counters) = (self.thread(), self.resolved().counters);
        counters.site.calls.add(1);
        counters.site.ticks.add(ticks);
        counters.histograms.count_latency(ticks);
        thread.left_ticks.set(end);
        thread.entered_ticks.set(Ticks::ZERO);
        ticks
    }

    /// Brings the timeline and the collectors up to the call's end. The call has no ticks if the counter went back.
    #[cold]
    #[inline(never)]
    fn leave_unusually(self, start: Ticks, end: Ticks) -> Ticks {
        let state = self.thread_state();
        if !self.is_nested() && state.timeline.is_due(end) {
            state.mark_timeline(if self.is_recorded() { start } else { end }, end);
        }
        if !self.is_nested() && state.sampler.is_due(end) {
            self.sample_call(start, end);
        }
        end.saturating_sub(start)
    }
}
