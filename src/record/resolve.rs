//! Decides how a call is treated, and finds its cache entry.

use super::call_cache::{CacheEntry, Resolved, Signature, thread_state_of};
use super::site::SiteKey;
use super::{Call, Recorder, Rule, ThreadState, run};
use crate::abi::arguments::{Datatype, Scope};
use crate::guard::catch_panic;
use crate::ledger::add_shared;
use crate::objects::{COMMUNICATORS, Comm};
use crate::os::{backtrace, clock, thread_word};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::sync::{Instance, Method};
use fpmpi_profile::ledger::layout::peer;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// What a rule gives to find an entry by.
#[derive(Clone, Copy)]
struct Arguments {
    scope: Option<Scope>,
    rank: Option<i32>,
    datatype: Option<Datatype>,
}

impl Arguments {
    #[inline(always)]
    fn of<Held: Default>(rule: &impl Rule<Held>, thread_state: &ThreadState) -> Self {
        Self { scope: rule.scope(thread_state), rank: rule.rank(), datatype: rule.datatype() }
    }

    #[inline(always)]
    fn signature(self, routine: RoutineId, caller: usize) -> Signature {
        Signature {
            caller,
            handle: self.scope.map_or(0, Scope::handle),
            datatype: self.datatype.map_or(0, |datatype| datatype.0),
            rank: self.rank.unwrap_or(0),
            routine: routine as u32,
        }
    }

    #[inline(always)]
    fn fit(self, wanted: Signature, entry: &CacheEntry) -> bool {
        let Resolved { signature, stamp, thread_state, thread, .. } = entry.resolved.get();
        signature.caller == wanted.caller
            && signature.routine == wanted.routine
            && (self.scope.is_none() || signature.handle == wanted.handle)
            && (self.rank.is_none() || signature.rank == wanted.rank)
            && (self.datatype.is_none() || signature.datatype == wanted.datatype)
            && stamp == thread_state.stamp()
            && thread.entered_ticks.get() == 0
    }
}

/// The call, if this thread is outside MPI and has made it from here before under the same conditions.
#[inline(always)]
pub fn cached<Held: Default>(routine: RoutineId, caller: usize, rule: &impl Rule<Held>) -> Option<Call<'static>> {
    let cache = thread_word::get()?;
    let arguments = Arguments::of(rule, thread_state_of(cache));
    let wanted = arguments.signature(routine, caller);
    let [first, second] = wanted.ways_in(cache);
    if arguments.fit(wanted, first) {
        return Some(Call(first));
    }
    seldom();
    arguments.fit(wanted, second).then_some(Call(second))
}

/// Tells the compiler that a branch is unlikely.
#[cold]
#[inline(always)]
fn seldom() {}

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
    let (known, mut nested) = (cached(routine, caller, &rule), None);
    if let Some(code) = known.is_none().then(divert).flatten() {
        return code;
    }
    let resolved = known.or_else(|| {
        let nested = &mut nested;
        let recorder = super::recorder().or_else(|| catch_panic(start_late).flatten())?;
        let start = clock::ticks();
        let call =
            catch_panic(move || resolve(recorder, routine, caller, &|state| Arguments::of(&rule, state), nested));
        add_shared(&recorder.ledger.header.own_work_ticks, clock::ticks().saturating_sub(start));
        if call.is_none() && recorder.sync_method(routine).is_some() {
            catch_panic(move || keep_in_step(recorder, routine, &|state| rule.scope(state)));
        }
        call
    });
    match resolved {
        Some(call) => run::<false, true, _, _>(call, 0, rule, forward),
        None => forward(rule.statuses().unread().address()),
    }
}

/// Takes this rank's part in a collective that it has failed to record: the other ranks may be in a barrier of ours.
#[cold]
fn keep_in_step(
    recorder: &'static Recorder,
    routine: RoutineId,
    scope: &dyn Fn(&ThreadState) -> Option<Scope>,
) -> Option<()> {
    let thread_state = ThreadState::current(recorder);
    let scope = scope(thread_state)?.tidy(recorder.mpi);
    let comm = COMMUNICATORS.known(scope).filter(|comm| comm.has_sync_time())?;
    if recorder.sync_method(routine) == Some(Method::Barrier) {
        recorder.mpi.barrier(scope.handle());
    }
    thread_state
        .enter_collective(&comm, Instance { ticks: 0, estimate_ticks: 0, site_id: 0, routine, synchronizes: false });
    Some(())
}

#[inline(never)]
fn resolve<'a>(
    recorder: &'static Recorder,
    routine: RoutineId,
    caller: usize,
    arguments: &dyn Fn(&ThreadState) -> Arguments,
    nested: &'a mut Option<Box<CacheEntry>>,
) -> Call<'a> {
    let cache = ThreadState::call_cache(recorder);
    let thread_state = thread_state_of(cache);
    let (stamp, arguments) = (thread_state.stamp(), arguments(thread_state));
    let (signature, scope) = (arguments.signature(routine, caller), arguments.scope.unwrap_or(Scope::None));
    let comm = thread_state.comm(scope);
    let peer = arguments.rank.map_or(peer::NONE, |rank| thread_state.world_rank(comm.as_deref(), rank));
    let resolved = with_comm(Resolved { signature, peer, ..Resolved::blank(thread_state) }, comm.as_deref());
    if thread_state.thread.entered_ticks.get() != 0 {
        if backtrace::is_inside_wrapper() {
            let entry = nested.insert(Box::new(CacheEntry::new(resolved)));
            entry.comm.replace(comm);
            return Call(entry);
        }
        close_abandoned_call();
    }
    if recorder.must_panic.load(Relaxed) && recorder.must_panic.swap(false, Relaxed) {
        panic!("FPMPI_PROF_DEBUG asked for it");
    }

    let depth = recorder.options.stack_depth;
    let site = thread_state.site(SiteKey {
        caller: if depth == 0 { caller } else { backtrace::above(caller, depth) },
        tenant: recorder.ledger.tenant(caller),
        routine,
        region: thread_state.region(),
        communicator: comm.as_ref().map_or(0, |comm| comm.row.id.get() as u32),
    });
    site.polls.time_next();
    // With a stack depth the caller does not determine the site. An unknown window or file may yet be opened.
    let is_lasting = depth == 0 && (scope == Scope::None || comm.is_some());
    let resolved =
        Resolved { stamp: if is_lasting { stamp } else { 0 }, thread: thread_state.thread, site, ..resolved };
    let ways = signature.ways_in(cache);
    let stale = ways.into_iter().find(|entry| entry.resolved.get().stamp != stamp);
    let entry = stale.unwrap_or(ways[(thread_state.thread.left_ticks.get().count_ones() % 2) as usize]);
    entry.fill(with_settings(resolved), comm);
    Call(entry)
}

/// Adds what holds whether or not the call is recorded.
fn with_comm(resolved: Resolved, comm: Option<&Comm>) -> Resolved {
    let (Some(comm), routine) = (comm, &ROUTINES[resolved.signature.routine as RoutineId]) else { return resolved };
    Resolved {
        shape: comm.shape,
        comm_key: comm.key,
        sync: resolved
            .thread_state
            .recorder
            .sync_method(resolved.signature.routine as RoutineId)
            .filter(|_| comm.has_sync_time()),
        collectives: if routine.is_blocking_collective() { &comm.row.collectives } else { resolved.collectives },
        ..resolved
    }
}

fn with_settings(resolved: Resolved) -> Resolved {
    let Resolved { thread_state, site, .. } = resolved;
    let (features, routine) = (thread_state.recorder.features(), site.key.routine);
    let resolved = Resolved {
        live: features.recording,
        claims: thread_state.recorder.threaded.load(Relaxed),
        partners: features.partners || features.volumes,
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
    let slack_ticks = if books_waiting { thread_state.slack_ticks } else { u64::MAX };
    Resolved { counters, site_id: counters.site.id.get(), slack_ticks, ..resolved }
}

/// Counts the call that an error handler of this thread left by `longjmp` or an exception. Its time is unknown.
pub fn close_abandoned_call() {
    let Some(ThreadState { thread, recorder, .. }) = thread_word::get().map(thread_state_of) else { return };
    if thread.entered_ticks.get() != 0 {
        thread.entered_ticks.set(0);
        if let Some(entry) = recorder.sites.by_id(thread.site_id.get()) {
            entry.counters.site.calls.add(1);
            entry.counters.histograms.count_latency(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::Mpi;
    use crate::ledger::Ledger;
    use crate::objects::EPOCH;
    use crate::os::clock::Reading;
    use crate::record::Done;
    use fpmpi_profile::model::Options;

    /// A call with this rank argument.
    #[derive(Clone, Copy)]
    struct To(i32);

    impl Rule for To {
        fn rank(&self) -> Option<i32> {
            Some(self.0)
        }

        fn after(&self, _: Done<'_>, (): ()) {}
    }

    /// One test, since the epoch is the whole process's.
    #[test]
    fn the_cache_serves_only_the_same_call_under_the_same_conditions() {
        let recorder =
            Recorder::new(Mpi::without_functions(), Ledger::for_tests(None), Options::default(), Reading::now());
        let recorder = &*Box::leak(Box::new(recorder));
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|name| crate::routines::find(name).unwrap());
        let site_of = |routine, caller, rank| {
            resolve(recorder, routine, caller, &|state| Arguments::of(&To(rank), state), &mut None).resolved().site_id
        };
        let cached_site =
            |routine, caller, rank| cached(routine, caller, &To(rank)).map(|call| call.resolved().site_id);

        assert_eq!(cached_site(send, 0x1000, 1), None);
        assert_eq!((site_of(send, 0x1000, 1), cached_site(send, 0x1000, 1)), (1, Some(1)));
        for (routine, caller, rank) in [(receive, 0x1000, 1), (send, 0x1005, 1), (send, 0x1000, 2)] {
            assert_eq!(cached_site(routine, caller, rank), None);
        }
        assert_eq!((site_of(send, 0x1000, 2), site_of(receive, 0x1000, 1)), (1, 2), "the rank is no part of a site");

        let call = cached(send, 0x1000, &To(2)).unwrap();
        run::<false, true, _, _>(call, 0, To(2), |_| {
            cached_site(send, 0x1000, 2).map_or(0, |_| panic!("a call inside a call"))
        });
        assert_eq!(recorder.ledger.read_back().totals().calls, 1);
        EPOCH.advance();
        assert_eq!((cached_site(send, 0x1000, 2), site_of(send, 0x1000, 2)), (None, 1));

        // Far more callers than the cache holds: each is evicted or right, and keeps its site.
        let callers = || (3..2000).map(|site| (site, 0x2000 + 5 * site as usize));
        assert!(callers().all(|(site, caller)| site_of(send, caller, 1) == site));
        let hits = callers().filter_map(|(site, caller)| Some(cached_site(send, caller, 1)? == site));
        let hits = Vec::from_iter(hits);
        assert!(hits.len() > 400 && !hits.contains(&false));
        assert!(callers().all(|(site, caller)| site_of(send, caller, 1) == site));
    }
}
