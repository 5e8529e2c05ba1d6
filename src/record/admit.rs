//! Decides how a call is treated, and finds its site.

use super::call::{Call, Rule, run};
use super::site::{Binding, Site, signature};
use super::tally::{self, Key};
use super::{Recorder, Shard};
use crate::abi::arguments::Scope;
use crate::failure::shield;
use crate::job::{self, settle};
use crate::os::{local, stack};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::semantics::communicators::Comm;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The shortest excess over the usual time that counts as waiting.
const SLACK_NS: u64 = 1000;

/// The call, if this thread is outside MPI and has made it from here before under the same conditions.
#[inline(always)]
pub fn warm<R: Rule>(routine: RoutineId, caller: usize, rule: &R) -> Option<Call<'static>> {
    let shard = local::shard()?;
    let handle = rule.scope(shard).handle();
    let site = shard.cached_site(caller, routine, handle).get();
    let (bound, thread) = (site.binding.get(), shard.thread);
    let is_current = bound.signature == signature(caller, routine)
        && (!R::HAS_SCOPE || bound.handle == handle)
        && bound.stamp == shard.stamp();
    (is_current && thread.entered_ticks.get() == 0).then_some(Call { shard, thread, site })
}

/// Any call: the first from its site, one inside another, or one before `MPI_Init`.
#[inline(never)]
pub fn general<R: Rule>(routine: RoutineId, caller: usize, rule: R, forward: &dyn Fn(usize) -> c_int) -> c_int {
    let mut nested_site = None;
    let admitted = warm(routine, caller, &rule).or_else(|| {
        let nested_site = &mut nested_site;
        shield(move || admit(routine, caller, &|shard| rule.scope(shard), nested_site)).flatten()
    });
    match admitted {
        Some(call) => run::<R, false>(call, rule, forward),
        None => forward(rule.statuses().address()),
    }
}

#[inline(never)]
fn admit<'a>(
    routine: RoutineId,
    caller: usize,
    scope: &dyn Fn(&Shard) -> Scope,
    nested_site: &'a mut Option<Site>,
) -> Option<Call<'a>> {
    let recorder = super::recorder().or_else(job::start_if_bypassed)?;
    let shard = Shard::current(recorder);
    let scope = scope(shard);
    if shard.thread.entered_ticks.get() != 0 {
        if stack::is_inside_wrapper() {
            let site =
                nested_site.insert(Site::new(Key { caller, routine, region: 0, communicator: 0 }, shard.unrecorded));
            site.binding.set(bind_scope(shard, site, routine, scope, shard.comm(scope)));
            return Some(Call { shard, thread: shard.nested_thread, site });
        }
        close_abandoned_call();
    }
    if recorder.must_panic.load(Relaxed) && recorder.must_panic.swap(false, Relaxed) {
        panic!("FPMPI_PROF_DEBUG asked for it");
    }

    let (stamp, comm, depth) = (shard.stamp(), shard.comm(scope), recorder.options.stack_depth);
    let site = shard.site(Key {
        caller: if depth == 0 { caller } else { stack::above(caller, depth) },
        routine,
        region: shard.region(),
        communicator: comm.as_ref().map_or(0, |comm| comm.row.id.get() as u32),
    });
    let binding = bind_settings(recorder, shard, site, bind_scope(shard, site, routine, scope, comm));
    site.binding.set(Binding { signature: signature(caller, routine), handle: scope.handle(), stamp, ..binding });
    // With a stack depth the caller does not determine the site. A window or file that we do not know may yet be opened.
    if depth == 0 && (scope == Scope::None || site.comm.borrow().is_some()) {
        shard.cached_site(caller, routine, scope.handle()).set(site);
    }
    Some(Call { shard, thread: shard.thread, site })
}

/// The part of a binding that holds whether or not the call is recorded.
fn bind_scope(shard: &Shard, site: &Site, routine: RoutineId, scope: Scope, comm: Option<Arc<Comm>>) -> Binding {
    let mut binding = Binding { scope, ..shard.unrecorded };
    if let Some(comm) = &comm {
        binding.shape = comm.shape;
        binding.peer_base = comm.peer_base;
        binding.sync = settle::method(ROUTINES[routine].class).filter(|_| comm.settles);
        if ROUTINES[routine].is_blocking_collective() {
            binding.collectives = &comm.row.collectives;
        }
    }
    site.comm.replace(comm);
    binding
}

fn bind_settings(recorder: &Recorder, shard: &Shard, site: &Site, binding: Binding) -> Binding {
    let (features, routine) = (recorder.features(), site.key.routine);
    let binding = Binding {
        live: features.recording,
        claims: recorder.threaded.load(Relaxed),
        partners: features.partners || features.volumes,
        volume_mask: if features.volumes { u64::MAX } else { 0 },
        ..binding
    };
    if !features.recording || recorder.excluded.contains(&routine) {
        return binding;
    }
    let books_waiting = match ROUTINES[routine].class {
        Class::Synchronizing => features.sync,
        _ if binding.sync.is_some() => features.sync_rooted,
        _ => features.estimates && !ROUTINES[routine].polls,
    };
    let tally = shard.tally(site, None);
    Binding {
        tally,
        cell: tally.cell.id.get(),
        slack_ticks: if books_waiting { shard.rate.get().ticks(SLACK_NS) } else { u64::MAX },
        ..binding
    }
}

/// Counts the call that an error handler of this thread left by `longjmp` or an exception. Its time is unknown.
pub fn close_abandoned_call() {
    let Some(thread) = local::shard().map(|shard| shard.thread) else { return };
    if thread.entered_ticks.get() != 0 {
        thread.entered_ticks.set(0);
        if let Some(entry) = tally::by_id(thread.cell.get()) {
            entry.tally.cell.calls.add(1);
            entry.tally.histograms.latency[0].add(1);
        }
    }
}
