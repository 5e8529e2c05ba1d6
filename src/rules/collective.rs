//! Collective calls: books a pattern's bytes, and enters the call in its communicator's batch.

use super::patterns::{Context, Pattern, Role};
use super::requests;
use super::{Data, NO_TAG, Posting};
use crate::abi::Shape;
use crate::abi::arguments::{Datatype, Scope};
use crate::abi::blocks::{Counts, CountsArgument};
use crate::abi::constants::Constants;
use crate::objects::PERSISTENT_BLOCKS;
use crate::objects::requests::{Pending, State};
use crate::os::stack::on_own_stack;
use crate::record::{Call, Done, Rule, ThreadState, Volume};
use crate::sync::Instance;
use fpmpi_profile::ledger::units::{Peer, SiteId, Ticks};

impl Context for Call<'_> {
    #[inline(always)]
    fn shape(&self) -> Shape {
        self.resolved().shape
    }

    #[inline(always)]
    fn constants(&self) -> &Constants {
        &self.mpi().constants
    }

    #[inline(always)]
    fn size_of(&self, datatype: Datatype) -> u64 {
        self.mpi().type_size(datatype)
    }

    #[inline(always)]
    fn own_bytes(&self, data: Data) -> u64 {
        Call::own_bytes(*self, data.count, false)
    }

    fn measure<'a>(&self, counts: CountsArgument<'a>) -> Counts<'a> {
        counts.measure(self.mpi())
    }

    fn datatype_at(&self, counts: Counts<'_>, index: usize) -> Datatype {
        counts.datatype(self.mpi(), index)
    }

    fn neighbour(&self, index: usize, outgoing: bool) -> Option<Peer> {
        self.comm().as_ref()?.neighbour(index, outgoing, self.mpi(), self.handle())
    }
}

/// Books the waiting in a blocking collective. Every instance enters the batch, whether it failed or was recorded,
/// so that the members stay in step.
#[inline(always)]
pub fn book_wait(done: Done<'_>, bytes: u64, hears_from_all: impl FnOnce() -> bool, peer: impl FnOnce() -> Peer) {
    let (call, resolved) = (done.call, done.call.resolved());
    if resolved.sync.is_none() {
        // A communicator of one has nobody to wait for.
        if resolved.shape.size > 1 || resolved.shape.inter {
            done.book_waiting(bytes, peer);
        }
        return;
    }
    let site_id = if call.books_waiting() { resolved.site_id } else { SiteId::NONE };
    let synchronizes = done.barrier_ticks.is_some() || hears_from_all();
    let instance =
        Instance { ticks: done.ticks, estimate_ticks: Ticks::ZERO, site_id, routine: call.routine(), synchronizes };
    if done.barrier_ticks.is_none() && done.is_usual(bytes) {
        enter(call, instance)
    } else {
        enter_with_estimate(call, done.ticks, done.barrier_ticks, bytes, site_id, synchronizes)
    }
}

#[inline(always)]
fn enter(call: Call<'_>, instance: Instance) {
    if let Some(comm) = &*call.comm() {
        call.thread_state().enter_collective(comm, instance);
    }
}

#[cold]
#[inline(never)]
fn enter_with_estimate(
    call: Call<'_>,
    ticks: Ticks,
    barrier_ticks: Option<Ticks>,
    bytes: u64,
    site_id: SiteId,
    synchronizes: bool,
) {
    let waited_ticks = barrier_ticks
        .map_or_else(|| call.excess(ticks, bytes), |ticks| if site_id.is_recorded() { ticks } else { Ticks::ZERO });
    let (ticks, estimate_ticks) = (barrier_ticks.unwrap_or(ticks), Instance::rounded(waited_ticks));
    if estimate_ticks != Ticks::ZERO {
        call.blame(estimate_ticks, Peer::NONE);
    }
    enter(call, Instance { ticks, estimate_ticks, site_id, routine: call.routine(), synchronizes });
}

#[derive(Clone, Copy)]
pub struct Collective<'a, P> {
    comm: Scope,
    pattern: P,
    posting: Posting<'a>,
}

#[inline(always)]
pub fn collective<P: Pattern>(comm: Scope, pattern: P, posting: Posting<'_>) -> Collective<'_, P> {
    Collective { comm, pattern, posting }
}

impl<P: Pattern> Rule for Collective<'_, P> {
    const COLLECTIVE: bool = true;

    #[inline(always)]
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.comm)
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        self.pattern.root()
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        self.pattern.datatype()
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) {
        if self.pattern.root().is_some() {
            call.announce(call.peer(), NO_TAG);
        }
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        let (call, pattern) = (done.call, self.pattern);
        let volume = if done.succeeded() { pattern.volume(&call).unwrap_or_default() } else { Volume::default() };
        let bytes = volume.sent.max(volume.received);
        let root = || match pattern.root() {
            Some(root) if pattern.waits_for_root() && call.role(root) == Role::Leaf => call.peer(),
            _ => Peer::NONE,
        };
        if done.succeeded() && call.is_recorded() && !matches!(self.posting, Posting::Persistent(_)) {
            for (neighbour, bytes) in pattern.blocks_sent(&call) {
                call.book_block(neighbour, bytes);
            }
        }
        match self.posting {
            Posting::Blocking => {
                done.book(volume);
                book_wait(done, bytes, || done.succeeded() && pattern.hears_from_all(&call, volume), root);
            }
            _ if !done.succeeded() => {}
            Posting::Started(request) => {
                done.book(volume);
                requests::begin(call, request, Pending { peer: root(), bytes, ..Pending::PLAIN });
            }
            Posting::Persistent(request) => on_own_stack(|| {
                let mut state = State::COLLECTS;
                state.set(State::SENDS, volume.length.is_some());
                let blocks: Vec<_> = pattern.blocks_sent(&call).collect();
                if !blocks.is_empty() {
                    state |= State::TO_NEIGHBOURS;
                    PERSISTENT_BLOCKS.lock().insert(request.get(call.mpi(), 0), blocks);
                }
                let extra = [volume.received, 0];
                requests::persist(
                    call,
                    request,
                    Pending { state, peer: root(), bytes: volume.sent, extra, ..Pending::PLAIN },
                );
            }),
        }
    }
}
