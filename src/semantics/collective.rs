//! Collective calls: books a pattern's bytes, and enters the call in its communicator's batch.

use super::batch::Instance;
use super::patterns::{Context, Pattern, Role};
use super::requests::{self, COLLECTS, Pending, SENDS};
use super::{Data, NO_TAG, Posting};
use crate::abi::Shape;
use crate::abi::arguments::{Datatype, Handles, Scope};
use crate::abi::constants::Constants;
use crate::job::settle;
use crate::record::{Call, Done, Rule, Shard, Volume};
use fpmpi_profile::ledger::layout::peer;

impl Context for Call<'_> {
    #[inline(always)]
    fn shape(&self) -> Shape {
        self.bound().shape
    }

    #[inline(always)]
    fn constants(&self) -> &Constants {
        &self.mpi().constants
    }

    #[inline(always)]
    fn size_of(&self, datatype: Datatype) -> u64 {
        self.shard().type_size(datatype)
    }

    #[inline(always)]
    fn own_bytes(&self, data: Data) -> u64 {
        Call::own_bytes(*self, data.count, false)
    }

    fn datatype_at(&self, datatypes: Handles, index: usize) -> Datatype {
        Datatype(datatypes.get(self.mpi(), index))
    }

    fn has_neighbour(&self, index: usize, outgoing: bool) -> Option<bool> {
        self.comm().as_ref()?.has_neighbour(index, outgoing, self.mpi(), self.bound().signature.handle)
    }
}

/// Books the waiting in a blocking collective. Every instance enters the batch, whether it failed or was recorded,
/// so that the members stay in step.
#[inline(always)]
pub fn book_wait(done: Done<'_>, bytes: u64, hears_from_all: impl FnOnce() -> bool, peer: impl FnOnce() -> u64) {
    let (call, bound) = (done.call, done.call.bound());
    let cell = if call.books_waiting() { bound.cell as u32 } else { 0 };
    if bound.sync.is_none() {
        done.book_waiting(bytes, peer);
        return;
    }
    let instance = match done.barrier_ticks {
        None => {
            let estimate_ticks = done.book_waiting(bytes, || peer::NONE);
            Instance {
                ticks: done.ticks,
                estimate_ticks,
                cell,
                routine: call.routine(),
                synchronizes: hears_from_all(),
            }
        }
        Some(ticks) => {
            if cell != 0 {
                call.blame(ticks, peer::NONE);
            }
            Instance { ticks, estimate_ticks: ticks, cell, routine: call.routine(), synchronizes: true }
        }
    };
    if let Some(comm) = &*call.comm()
        && comm.batch.push(instance)
    {
        settle::full_batch(call.shard(), comm, done.ticks);
    }
}

#[derive(Clone, Copy)]
pub struct Collective<P> {
    comm: Scope,
    pattern: P,
    posting: Posting,
}

#[inline(always)]
pub fn collective<P: Pattern>(comm: Scope, pattern: P, posting: Posting) -> Collective<P> {
    Collective { comm, pattern, posting }
}

impl<P: Pattern> Rule for Collective<P> {
    const COLLECTIVE: bool = true;

    #[inline(always)]
    fn scope(&self, _: &Shard) -> Option<Scope> {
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
            call.announce(call.bound().peer, NO_TAG);
        }
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        let (call, pattern) = (done.call, self.pattern);
        let volume = if done.succeeded() { pattern.volume(&call).unwrap_or_default() } else { Volume::default() };
        let bytes = volume.sent.max(volume.received);
        let root = || match pattern.root() {
            Some(root) if pattern.waits_for_root() && call.role(root) == Role::Leaf => call.bound().peer,
            _ => peer::NONE,
        };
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
            Posting::Persistent(request) => {
                let state = COLLECTS | volume.length.map_or(0, |_| SENDS);
                let extra = [volume.received, 0];
                requests::persist(
                    call,
                    request,
                    Pending { state, peer: root(), bytes: volume.sent, extra, ..Pending::PLAIN },
                );
            }
        }
    }
}
