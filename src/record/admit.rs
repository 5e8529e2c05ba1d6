//! Decides how a call is treated, and finds its slot.

use super::site::{Binding, Signature, Slot, shard_of};
use super::tally::{self, Key};
use super::{Call, Rule, Shard, run};
use crate::abi::arguments::{Datatype, Scope};
use crate::failure::shield;
use crate::job::{self, settle};
use crate::os::{local, stack};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::semantics::communicators::Comm;
use fpmpi_profile::ledger::layout::peer;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// What a rule gives to find a slot by.
#[derive(Clone, Copy)]
struct Arguments {
    scope: Option<Scope>,
    rank: Option<i32>,
    datatype: Option<Datatype>,
}

impl Arguments {
    #[inline(always)]
    fn of<Held: Default>(rule: &impl Rule<Held>, shard: &Shard) -> Self {
        Self { scope: rule.scope(shard), rank: rule.rank(), datatype: rule.datatype() }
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
    fn fit(self, wanted: Signature, slot: &Slot) -> bool {
        let Binding { signature, stamp, shard, thread, .. } = slot.binding.get();
        signature.caller == wanted.caller
            && signature.routine == wanted.routine
            && (self.scope.is_none() || signature.handle == wanted.handle)
            && (self.rank.is_none() || signature.rank == wanted.rank)
            && (self.datatype.is_none() || signature.datatype == wanted.datatype)
            && stamp == shard.stamp()
            && thread.entered_ticks.get() == 0
    }
}

/// The call, if this thread is outside MPI and has made it from here before under the same conditions.
#[inline(always)]
pub fn warm<Held: Default>(routine: RoutineId, caller: usize, rule: &impl Rule<Held>) -> Option<Call<'static>> {
    let slots = local::slots()?;
    let arguments = Arguments::of(rule, shard_of(slots));
    let wanted = arguments.signature(routine, caller);
    let [first, second] = wanted.slots_in(slots);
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

/// Any call: the first from its site, one inside another, or one before `MPI_Init`.
#[inline(never)]
pub fn general<Held: Default>(
    routine: RoutineId,
    caller: usize,
    rule: impl Rule<Held>,
    forward: &dyn Fn(usize) -> c_int,
) -> c_int {
    let mut nested = None;
    let admitted = warm(routine, caller, &rule).or_else(|| {
        let nested = &mut nested;
        shield(move || admit(routine, caller, &|shard| Arguments::of(&rule, shard), nested)).flatten()
    });
    match admitted {
        Some(call) => run::<false, _, _>(call, 0, rule, forward),
        None => forward(rule.statuses().address()),
    }
}

#[inline(never)]
fn admit<'a>(
    routine: RoutineId,
    caller: usize,
    arguments: &dyn Fn(&Shard) -> Arguments,
    nested: &'a mut Option<Box<Slot>>,
) -> Option<Call<'a>> {
    let recorder = super::recorder().or_else(job::start_if_bypassed)?;
    let slots = Shard::slots(recorder);
    let shard = shard_of(slots);
    let (stamp, arguments) = (shard.stamp(), arguments(shard));
    let (signature, scope) = (arguments.signature(routine, caller), arguments.scope.unwrap_or(Scope::None));
    let comm = shard.comm(scope);
    let peer = arguments.rank.map_or(peer::NONE, |rank| shard.world_rank(comm.as_deref(), rank));
    let binding = with_comm(Binding { signature, peer, ..Binding::blank(shard) }, comm.as_deref());
    if shard.thread.entered_ticks.get() != 0 {
        if stack::is_inside_wrapper() {
            let slot = nested.insert(Box::new(Slot::new(binding)));
            slot.comm.replace(comm);
            return Some(Call(slot));
        }
        close_abandoned_call();
    }
    if recorder.must_panic.load(Relaxed) && recorder.must_panic.swap(false, Relaxed) {
        panic!("FPMPI_PROF_DEBUG asked for it");
    }

    let depth = recorder.options.stack_depth;
    let site = shard.site(Key {
        caller: if depth == 0 { caller } else { stack::above(caller, depth) },
        routine,
        region: shard.region(),
        communicator: comm.as_ref().map_or(0, |comm| comm.row.id.get() as u32),
    });
    // With a stack depth the caller does not determine the site. An unknown window or file may yet be opened.
    let is_lasting = depth == 0 && (scope == Scope::None || comm.is_some());
    let binding = Binding { stamp: if is_lasting { stamp } else { 0 }, thread: shard.thread, site, ..binding };
    let ways = signature.slots_in(slots);
    let stale = ways.into_iter().find(|slot| slot.binding.get().stamp != stamp);
    let slot = stale.unwrap_or(ways[(shard.thread.left_ticks.get().count_ones() % 2) as usize]);
    slot.bind(with_settings(binding), comm);
    Some(Call(slot))
}

/// Adds what holds whether or not the call is recorded.
fn with_comm(binding: Binding, comm: Option<&Comm>) -> Binding {
    let (Some(comm), routine) = (comm, &ROUTINES[binding.signature.routine as RoutineId]) else { return binding };
    Binding {
        shape: comm.shape,
        serial: comm.serial,
        sync: settle::method(routine).filter(|_| comm.settles),
        collectives: if routine.is_blocking_collective() { &comm.row.collectives } else { binding.collectives },
        ..binding
    }
}

fn with_settings(binding: Binding) -> Binding {
    let Binding { shard, site, .. } = binding;
    let (features, routine) = (shard.recorder.features(), site.key.routine);
    let binding = Binding {
        live: features.recording,
        claims: shard.recorder.threaded.load(Relaxed),
        partners: features.partners || features.volumes,
        volume_mask: if features.volumes { u64::MAX } else { 0 },
        ..binding
    };
    if !features.recording || shard.recorder.excluded.contains(&routine) {
        return binding;
    }
    let books_waiting = match ROUTINES[routine].class {
        Class::Synchronizing => features.sync,
        _ if binding.sync.is_some() => features.sync_rooted,
        _ => features.estimates && !ROUTINES[routine].polls,
    };
    let tally = shard.tally(site, None);
    let slack_ticks = if books_waiting { shard.slack_ticks } else { u64::MAX };
    Binding { tally, cell: tally.cell.id.get(), slack_ticks, ..binding }
}

/// Counts the call that an error handler of this thread left by `longjmp` or an exception. Its time is unknown.
pub fn close_abandoned_call() {
    let Some(thread) = local::slots().map(|slots| shard_of(slots).thread) else { return };
    if thread.entered_ticks.get() != 0 {
        thread.entered_ticks.set(0);
        if let Some(entry) = tally::by_id(thread.site_id.get()) {
            entry.tally.cell.calls.add(1);
            entry.tally.histograms.count_latency(0);
        }
    }
}
