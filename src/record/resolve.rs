//! Decides how a call is treated, and finds its cache entry.

use super::call_cache::{CacheEntry, Key, Resolved};
use super::hints::seldom;
use super::poll_history::PollHistory;
use super::site::SiteKey;
use super::{Call, Recorder, Rule, ThreadState, first_sends, run, run_untimed};
use crate::abi::Handle;
use crate::abi::arguments::Scope;
use crate::config::CONTROL;
use crate::guard::{catch_panic, unnoticed};
use crate::objects::{COMMUNICATORS, Comm, EPOCHS, EpochSeen};
use crate::os::stack::on_own_stack;
use crate::os::{backtrace, clock, thread_word};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::sync::{Instance, Method};
use fpmpi_profile::ledger::units::{SiteId, Ticks};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// Gives a call's communicator, window or file. Some rules need the thread's tables for that.
type ScopeOf<'a> = &'a dyn Fn(&ThreadState) -> Option<Scope>;

impl ThreadState {
    #[inline(always)]
    fn key(&self, routine: RoutineId, caller: usize, handle: Handle) -> Key {
        Key::new(routine, caller, handle, self.region.get(), CONTROL.level())
    }

    #[inline(always)]
    fn cached<Held: Default>(
        &self,
        routine: RoutineId,
        caller: usize,
        rule: &impl Rule<Held>,
    ) -> Option<Call<'static>> {
        if self.thread.is_in_call() {
            seldom();
            return None;
        }
        let scope = rule.scope(self);
        let key = self.key(routine, caller, scope.map_or(0, Scope::handle));
        self.call_cache.find(key, scope.is_some()).map(Call)
    }
}

/// The call, if this thread is outside MPI and has made it from here before under the same conditions.
#[inline(always)]
pub fn cached<Held: Default>(routine: RoutineId, caller: usize, rule: &impl Rule<Held>) -> Option<Call<'static>> {
    thread_word::get()?.cached(routine, caller, rule)
}

/// The same, if it is a poll that the hot path can serve without timing it.
#[inline(always)]
pub fn untimed_poll<Held: Default>(routine: RoutineId, caller: usize, rule: &impl Rule<Held>) -> Option<Call<'static>> {
    let state = thread_word::get()?;
    if !rule.is_simple() || state.thread.untimed_polls_left.get() == 0 {
        return None;
    }
    state.cached(routine, caller, rule).filter(|call| call.may_go_untimed())
}

/// Any call: the first from its site, one inside another, or one that finds no profile open and tries
/// `start_late`. A caller that is not in the cache may mean another library: then `divert` makes the call.
#[inline(never)]
pub fn general<Held: Default>(
    routine: RoutineId,
    caller: usize,
    rule: impl Rule<Held>,
    forward: &dyn Fn(usize) -> c_int,
    divert: &dyn Fn() -> Option<c_int>,
    start_late: fn() -> Option<&'static Recorder>,
) -> c_int {
    let mut nested = None;
    let mut call = cached(routine, caller, &rule);
    if call.is_none() {
        if let Some(code) = divert() {
            return code;
        }
        call = uncached(routine, caller, &|state| rule.scope(state), rule.rank(), start_late, &mut nested);
    }
    let code = match call {
        Some(call)
            if rule.found().is_some() && call.may_go_untimed() && call.thread().untimed_polls_left.get() != 0 =>
        {
            run_untimed(call, rule, forward)
        }
        Some(call) => run::<false, true, _, _>(call, Ticks::ZERO, rule, forward),
        None => forward(rule.statuses().unread().address()),
    };
    if nested.is_some() {
        on_own_stack(|| drop(nested));
    }
    code
}

/// A miss of the call cache. The entry of a call inside another goes into `nested`, since the outer call's is in use.
#[cold]
#[inline(never)]
fn uncached<'a>(
    routine: RoutineId,
    caller: usize,
    scope: ScopeOf<'_>,
    rank: Option<i32>,
    start_late: fn() -> Option<&'static Recorder>,
    nested: &'a mut Option<Box<CacheEntry>>,
) -> Option<Call<'a>> {
    let recorder = super::recorder().or_else(|| catch_panic(start_late).flatten())?;
    let start = clock::ticks();
    let call = unnoticed(move || {
        let call = resolve(recorder, routine, caller, scope, nested);
        first_sends::before_uncached_call(call, rank);
        call
    });
    recorder.ledger.header.own_work_ticks.add_shared(clock::ticks().saturating_sub(start));
    if call.is_none() && recorder.sync_method(routine).is_some() {
        catch_panic(|| keep_in_step(recorder, routine, scope));
    }
    call
}

/// Takes this rank's part in a collective that it has failed to record: the other ranks may be in a barrier of ours.
#[cold]
fn keep_in_step(recorder: &'static Recorder, routine: RoutineId, scope: ScopeOf<'_>) -> Option<()> {
    let thread_state = ThreadState::current(recorder);
    let scope = scope(thread_state)?.tidy(recorder.mpi);
    let comm = COMMUNICATORS.known(scope).filter(|comm| comm.has_sync_time())?;
    if recorder.sync_method(routine) == Some(Method::Barrier) {
        recorder.mpi.barrier(scope.handle());
    }
    thread_state.enter_collective(
        &comm,
        Instance {
            ticks: Ticks::ZERO,
            estimate_ticks: Ticks::ZERO,
            site_id: SiteId::NONE,
            routine,
            synchronizes: false,
        },
    );
    Some(())
}

#[inline(never)]
fn resolve<'a>(
    recorder: &'static Recorder,
    routine: RoutineId,
    caller: usize,
    scope: ScopeOf<'_>,
    nested: &'a mut Option<Box<CacheEntry>>,
) -> Call<'a> {
    let state = ThreadState::current(recorder);
    let scope = scope(state).unwrap_or(Scope::None);
    let (key, epoch) = (state.key(routine, caller, scope.handle()), EPOCHS.of(scope.handle()).seen());
    let peers = state.adopted_comm(scope);
    let comm = peers.as_ref().map(|peers| &*peers.comm);
    let resolved = with_comm(Resolved::blank(state, key), comm);
    if state.thread.is_in_call() {
        if backtrace::is_inside_wrapper() {
            return Call(nested.insert(Box::new(CacheEntry::new(resolved, peers))));
        }
        count_abandoned_call(state);
    }
    if recorder.must_panic.load(Relaxed) && recorder.must_panic.swap(false, Relaxed) {
        panic!("FPMPI_PROF_DEBUG asked for it");
    }

    let communicator = comm.map_or(0, |comm| comm.row.id.get() as u32);
    let tenant = recorder.ledger.tenant(caller);
    let site = state.site(SiteKey { caller, tenant, routine, region: state.region.get(), communicator });
    // An unknown window or file may yet be opened.
    let epoch = if scope == Scope::None || comm.is_some() { epoch } else { EpochSeen::STALE };
    let resolved = with_settings(Resolved { epoch, thread: state.thread, site, ..resolved });
    let random = state.thread.left_ticks.get().0.count_ones() as usize;
    Call(state.call_cache.insert(CacheEntry::new(resolved, peers), random))
}

/// Adds what holds whether or not the call is recorded.
fn with_comm(resolved: Resolved, comm: Option<&Comm>) -> Resolved {
    let Some(comm) = comm else { return resolved };
    let (routine, recorder) = (resolved.key.routine(), resolved.thread_state.recorder);
    let is_counted = ROUTINES[routine].is_blocking_collective();
    Resolved {
        shape: comm.shape,
        comm_key: comm.key,
        sync: recorder.sync_method(routine).filter(|_| comm.has_sync_time()),
        collectives: if is_counted { &comm.row.collectives } else { resolved.collectives },
        ..resolved
    }
}

fn with_settings(resolved: Resolved) -> Resolved {
    let Resolved { key, thread_state, site, .. } = resolved;
    let (features, routine) = (CONTROL.features_at(key.level(), &thread_state.recorder.options), key.routine());
    let resolved = Resolved {
        is_recording: features.recording,
        claims_requests: thread_state.recorder.threaded.load(Relaxed),
        records_partners: features.partners || features.volumes,
        volume_mask: if features.volumes { u64::MAX } else { 0 },
        ..resolved
    };
    if !features.recording || thread_state.recorder.excluded.contains(&routine) {
        return resolved;
    }
    let books_waiting = match ROUTINES[routine].class {
        Class::Synchronizing => features.sync,
        _ if resolved.sync.is_some() => features.sync_rooted,
        _ => features.estimates && !ROUTINES[routine].polls,
    };
    if site.counters.get().is_none() {
        thread_state.sampler.meet_new_site();
    }
    let counters = thread_state.counters(site, None);
    let slack_ticks = if books_waiting { thread_state.slack_ticks } else { Ticks::MAX };
    let polls = match ROUTINES[routine].polls {
        true => site.polls.get_or_init(|| Box::new(PollHistory::new(counters))),
        false => resolved.polls,
    };
    Resolved { counters, site_id: counters.site.id.get(), slack_ticks, polls, ..resolved }
}

/// Counts the call that an error handler of this thread left by `longjmp` or an exception. Its time is unknown.
fn count_abandoned_call(ThreadState { thread, recorder, .. }: &ThreadState) {
    thread.entered_ticks.set(Ticks::ZERO);
    if let Some(entry) = recorder.sites.by_id(thread.site_id.get()) {
        entry.counters.site.calls.add(1);
        entry.counters.histograms.count_latency(Ticks::ZERO);
    }
}

/// Completes the calling thread's records at the end of the wall time.
pub fn finish_thread() {
    let Some(state) = thread_word::get() else { return };
    if state.thread.is_in_call() {
        count_abandoned_call(state);
    }
    state.finish_polls();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::Mpi;
    use crate::ledger::Ledger;
    use crate::os::clock::Reading;
    use crate::record::Done;
    use fpmpi_profile::model::Options;

    #[derive(Clone, Copy)]
    struct Plain;

    impl Rule for Plain {
        fn after(&self, _: Done<'_>, (): ()) {}
    }

    /// One test, since the epochs and the level are the whole process's.
    #[test]
    fn the_cache_serves_only_the_same_call_under_the_same_conditions() {
        let recorder =
            Recorder::new(Mpi::without_functions(), Ledger::for_tests(None), Options::default(), Reading::now());
        let recorder = &*Box::leak(Box::new(recorder));
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|name| crate::routines::find(name).unwrap());
        let site_of = |routine, caller| resolve(recorder, routine, caller, &|_| None, &mut None).resolved().site_id.0;
        let cached_site = |routine, caller| cached(routine, caller, &Plain).map(|call| call.resolved().site_id.0);

        assert_eq!(cached_site(send, 0x1000), None);
        assert_eq!((site_of(send, 0x1000), cached_site(send, 0x1000)), (1, Some(1)));
        assert_eq!((cached_site(receive, 0x1000), cached_site(send, 0x1005)), (None, None));
        assert_eq!(site_of(receive, 0x1000), 2);

        run::<false, true, _, _>(cached(send, 0x1000, &Plain).unwrap(), Ticks::ZERO, Plain, |_| {
            cached_site(send, 0x1000).map_or(0, |_| panic!("a call inside a call"))
        });
        assert_eq!(recorder.ledger.read_back().totals().calls, 1);

        EPOCHS.of(0x4400_0001).advance();
        assert_eq!(cached_site(send, 0x1000), Some(1), "another handle was freed");
        EPOCHS.advance_all();
        assert_eq!((cached_site(send, 0x1000), site_of(send, 0x1000)), (None, 1));

        for (level, site) in [(1, 1), (0, 0)] {
            CONTROL.set_level(level, None);
            assert_eq!((cached_site(send, 0x1000), site_of(send, 0x1000)), (None, site));
        }
        CONTROL.set_level(1, None);
        assert_eq!(cached_site(send, 0x1000), Some(1), "a pause keeps the entries");

        // Far more callers than the cache holds: each is evicted or right, and keeps its site.
        let callers = || (3..4000).map(|site| (site, 0x2000 + 5 * site as usize));
        assert!(callers().all(|(site, caller)| site_of(send, caller) == site));
        let hits = Vec::from_iter(callers().filter_map(|(site, caller)| Some(cached_site(send, caller)? == site)));
        assert!(hits.len() > 900 && !hits.contains(&false));
        assert!(callers().all(|(site, caller)| site_of(send, caller) == site));
    }
}
