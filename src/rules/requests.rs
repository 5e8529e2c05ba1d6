//! Calls that make, start and free requests, and what is booked when one completes.

use super::trace;
use crate::abi::Handle;
use crate::abi::arguments::{Handles, Requests, Scope};
use crate::abi::status::{Room, Status};
use crate::objects::requests::{Pending, State};
use crate::objects::{PERSISTENT_BLOCKS, REQUESTS};
use crate::record::{Call, Counters, Done, Rule, ThreadState, Tracer, Volume};
use fpmpi_profile::ledger::units::Peer;

impl Pending {
    /// Books what arrived for a completed request, and gives its bytes.
    #[inline(always)]
    pub fn book_arrival(self, counters: Counters, status: Status<'_>) -> Option<u64> {
        let bytes = match self.state & (State::UNBOOKED | State::FILLED | State::READ | State::REPLY) {
            State::UNBOOKED => status.message_bytes()?,
            state if !state.contains(State::UNBOOKED) => return None,
            state if state.contains(State::FILLED) => self.bytes,
            _ => status.bytes().min(self.bytes),
        };
        counters.book(if self.has(State::REPLY) { Volume::unbinned(bytes) } else { Volume::receiving(bytes) });
        Some(bytes)
    }

    /// Whom a completed request was with.
    #[inline(always)]
    pub fn partner(self, thread_state: &ThreadState, status: Status<'_>) -> Peer {
        match self.peer {
            Peer::ANY if self.has(State::FILLED) => Peer::NONE,
            Peer::ANY => sender(thread_state, self.extra[0] as Handle, self.extra[1], status.source()),
            peer => peer,
        }
    }
}

/// The sender of a wildcard receive, which is unknown once its communicator is freed.
#[cold]
fn sender(thread_state: &ThreadState, comm: Handle, key: u64, source: i32) -> Peer {
    match thread_state.known_comm(Scope::Comm(comm)) {
        Some(peers) if peers.comm.key == key => peers.get(source).peer,
        _ => Peer::NONE,
    }
}

#[inline(always)]
fn store(call: Call<'_>, request: Handles<'_>, pending: Pending) {
    REQUESTS.store(|| &call.thread_state().recorder.ledger, request.get(call.mpi(), 0), pending);
}

#[inline(always)]
fn started(state: State) -> State {
    state | State::ACTIVE | if state.intersects(State::ARRIVES) { State::UNBOOKED } else { State::empty() }
}

/// Enters a request that has just begun. One that is not recorded has nothing to book, and needs no entry.
#[inline(always)]
pub fn begin(call: Call<'_>, request: Handles<'_>, pending: Pending) {
    let site_id = call.resolved().site_id;
    if site_id.is_recorded() {
        store(call, request, Pending { state: started(pending.state), site_id, ..pending });
    }
}

pub fn persist(call: Call<'_>, request: Handles<'_>, pending: Pending) {
    store(
        call,
        request,
        Pending { state: pending.state | State::PERSISTENT, site_id: call.lasting_site_id(), ..pending },
    );
}

#[derive(Clone, Copy)]
pub struct Start<'a>(Requests<'a>);

#[inline(always)]
pub fn start(requests: Requests<'_>) -> Start<'_> {
    Start(requests)
}

impl Rule for Start<'_> {
    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if done.succeeded() && done.call.resolved().is_recording {
            for index in 0..self.0.len() {
                start_one(done.call, self.0.get(done.call.mpi(), index));
            }
        }
    }

    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        if done.succeeded() {
            for index in 0..self.0.len() {
                _ = trace::start(done.call, tracer, self.0.get(done.call.mpi(), index));
            }
        }
    }
}

fn start_one(call: Call<'_>, handle: Handle) {
    let Some((record, pending)) = REQUESTS.look_up(handle) else { return };
    let Some(counters) = call.thread_state().own_counters(pending.site_id) else { return };
    started(pending.state).write_to(record);
    let sent = pending.has(State::SENDS).then_some(pending.bytes);
    let received = if pending.has(State::COLLECTS) { pending.extra[0] } else { 0 };
    let volume = Volume { sent: sent.unwrap_or(0), received, length: sent };
    counters.book(volume);
    if pending.has(State::TO_PARTNER) {
        call.book_started_send(pending);
    } else if pending.has(State::TO_NEIGHBOURS) {
        start_blocks(call, handle);
    }
}

#[cold]
fn start_blocks(call: Call<'_>, handle: Handle) {
    for &(peer, bytes) in PERSISTENT_BLOCKS.lock().get(&handle).into_iter().flatten() {
        call.book_block(peer, bytes);
    }
}

#[derive(Clone, Copy)]
pub struct FreeRequest<'a>(Handles<'a>);

pub fn free_request(request: Handles<'_>) -> FreeRequest<'_> {
    FreeRequest(request)
}

impl Rule for FreeRequest<'_> {
    fn before(&self, call: Call<'_>) {
        let (handle, thread_state) = (self.0.get(call.mpi(), 0), call.thread_state());
        let Some((record, pending)) = REQUESTS.look_up(handle) else { return };
        State::empty().write_to(record);
        if let Some(counters) = thread_state.own_counters(pending.site_id).filter(|_| pending.has(State::UNBOOKED)) {
            // This is the last chance to learn what arrived.
            match call.mpi().finished_status(handle, &Room::new()) {
                Some(status) => {
                    let arrived = pending.book_arrival(counters, status);
                    if let Some(tracer) = call.tracer() {
                        trace::arrival(call, tracer, handle, pending, status, arrived);
                    }
                }
                None => _ = thread_state.recorder.ledger.header.unseen_receives.add_shared(1),
            }
        }
    }

    fn after(&self, _: Done<'_>, (): ()) {}
}
