//! The hot path: forwards one call, times it, and has its rule book the rest.

use super::spin::Entry;
use super::{Call, Done, ThreadState, Tracer};
use crate::abi::arguments::{Datatype, Ints, Scope};
use crate::abi::status::{Room, StatusArgument};
use crate::guard::catch_panic;
use crate::os::{clock, registers};
use crate::sync::Method;
use fpmpi_profile::ledger::layout::AWAITED;
use std::ffi::c_int;

/// What a routine's call means, made from its arguments by its row of the table. `Held` is what the rule keeps while
/// the call runs; it must need no dropping, since an error handler may leave by `longjmp`.
pub trait Rule<Held: Default = ()>: Copy {
    /// The call may be a blocking collective.
    const COLLECTIVE: bool = false;

    /// The scope, the rank and the datatype are looked up once for each cache entry, and are part of its key.
    #[inline(always)]
    fn scope(&self, _shard: &ThreadState) -> Option<Scope> {
        None
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        None
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        None
    }

    /// The program's status argument, if the wrapper passes it through us.
    #[inline(always)]
    fn statuses(&self) -> StatusArgument<'_> {
        StatusArgument::NONE
    }

    /// The room for statuses that the program ignores; `None` if `after` does not read them.
    #[inline(always)]
    fn room<'a>(&self, _held: &mut Held, on_stack: &'a [Room]) -> Option<&'a [Room]> {
        Some(on_stack)
    }

    /// Runs before the call is forwarded, and so before MPI has checked the arguments.
    #[inline(always)]
    fn before(&self, _call: Call<'_>) -> Held {
        Held::default()
    }

    /// Of a poll: the output that is not 0 when it has found something.
    #[inline(always)]
    fn found(&self) -> Option<Ints<'_>> {
        None
    }

    /// Takes the place of [`Rule::after`] for a poll that has found nothing and is not timed.
    #[inline(always)]
    fn after_untimed(&self, _call: Call<'_>, _held: Held) {}

    /// Runs once the call is counted and timed, also if it failed.
    fn after(&self, done: Done<'_>, held: Held);

    /// Runs after [`Rule::after`] in a rank that is traced, and tells of the call's messages.
    #[inline(always)]
    fn trace(&self, _done: Done<'_>, _tracer: &Tracer) {}

    /// Whether [`Rule::run_hot`] can serve this call.
    #[inline(always)]
    fn is_simple(&self) -> bool {
        true
    }

    #[inline(always)]
    fn run_hot<const TRACED: bool>(self, call: Call<'_>, start: u64, forward: impl Fn(usize) -> c_int) -> c_int {
        run::<true, TRACED, _, _>(call, start, self, forward)
    }
}

/// Forwards the call and records it. Once cached it takes no lock and makes no other call.
///
/// `HOT` promises that the tick counter is the processor's, that no barrier is to be added, and that `start` was read
/// on entry. Reading it first lets the processor overlap our lookups with the start of MPI's own work. Without
/// `TRACED`, the rank is known to have no trace.
#[inline(always)]
pub fn run<const HOT: bool, const TRACED: bool, Held: Default, R: Rule<Held>>(
    call: Call<'_>,
    start: u64,
    rule: R,
    forward: impl Fn(usize) -> c_int,
) -> c_int {
    let now = || if HOT { clock::counter() } else { clock::ticks() };
    let Some(mut held) = catch_panic(
        #[inline(always)]
        move || rule.before(call),
    ) else {
        return forward(rule.statuses().unread().address());
    };
    let on_stack = [const { Room::new() }; AWAITED];
    let statuses = match rule.room(&mut held, &on_stack) {
        Some(room) => rule.statuses().or_in(call.mpi(), room),
        None => rule.statuses().unread(),
    };
    // Any call may be the one that never returns, and then another thread walks the stack from here.
    registers::save(call.thread().registers.each_ref().map(|word| &word.0));
    let mut start = if HOT { start } else { now() };
    let mut left = call.thread().left_ticks.get();
    let entry = if rule.found().is_some() { call.thread_state().spin.enter(start, left) } else { Entry::NO_POLL };
    left += entry.booked;
    if call.thread_state().sampler.is_due(start) {
        call.thread().left_ticks.set(left);
        start = call.look_before(start);
    } else {
        call.resolved().counters.site.work_ticks.add(start.saturating_sub(left));
    }

    let resolved = call.resolved();
    resolved.thread.site_id.set(resolved.site_id);
    if R::COLLECTIVE {
        resolved.collectives.add(1);
    }
    resolved.thread.entered_ticks.set(start);
    let mut barrier_ticks = None;
    if !HOT && R::COLLECTIVE && resolved.sync == Some(Method::Barrier) {
        resolved.mpi.barrier(resolved.signature.handle);
        barrier_ticks = Some(now().saturating_sub(start));
    }
    let code = forward(statuses.address());
    let is_vain = code == 0 && rule.found().is_some_and(|found| !found.is_set());
    if is_vain && call.count_untimed(start) {
        rule.after_untimed(call, held);
        return code;
    }
    let end = now();

    catch_panic(
        #[inline(always)]
        move || {
            let (mut ticks, went_back) = end.overflowing_sub(start);
            if went_back || call.thread_state().timeline.is_due(end) {
                ticks = call.mark_timeline(start, end);
            }
            if call.thread_state().sampler.is_due(end) {
                call.look_after(start, end);
            }
            let resolved = call.resolved();
            resolved.counters.site.calls.add(1);
            resolved.counters.site.ticks.add(ticks);
            resolved.counters.histograms.count_latency(ticks);
            resolved.thread.left_ticks.set(end);
            resolved.thread.entered_ticks.set(0);
            if is_vain {
                call.note_timed_poll(entry, ticks, end);
            }
            let done = Done { call, code, ticks, barrier_ticks, statuses };
            let traced =
                if TRACED { call.tracer().map(|tracer| (tracer, tracer.begin(call, start, end))) } else { None };
            rule.after(done, held);
            if let Some((tracer, before)) = traced {
                rule.trace(done, tracer);
                tracer.end(call, before, start, end, !done.succeeded());
            }
        },
    );
    code
}
