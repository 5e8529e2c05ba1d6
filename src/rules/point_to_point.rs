//! Sends, receives and probes.

use super::{Data, NO_TAG, Posting};
use super::{requests, trace};
use crate::abi::arguments::{Datatype, Handles, Ints, Scope};
use crate::abi::constants::Family;
use crate::abi::status::{Room, StatusArgument};
use crate::objects::Match;
use crate::objects::requests::{Pending, State};
use crate::record::{Call, Done, Rule, ThreadState, Tracer, Volume, seldom};
use fpmpi_profile::ledger::units::{Peer, SiteId};
use std::cell::Cell;

#[inline(always)]
fn is_null(call: Call<'_>, rank: i32) -> bool {
    rank == call.mpi().constants.proc_null
}

/// The request of a call that has announced its peer and tag.
#[inline(always)]
fn announced(call: Call<'_>, state: State, bytes: u64) -> Pending {
    let resolved = call.resolved();
    let extra = [call.handle() as u64, resolved.comm_key];
    Pending { state, site_id: SiteId::NONE, peer: call.thread().peer.get(), tag: call.thread().tag.get(), bytes, extra }
}

/// The bytes and the sender of a message that a blocking call received.
#[inline(always)]
fn arrived(done: Done<'_>, source: i32) -> (u64, impl FnOnce() -> Peer) {
    let (call, status) = (done.call, done.statuses.get(done.call.mpi(), 0));
    let sender = move || if is_null(call, source) { Peer::NONE } else { call.peer_of(status.source()) };
    (if is_null(call, source) { 0 } else { status.received_bytes() }, sender)
}

#[derive(Clone, Copy)]
pub struct Send<'a> {
    comm: Scope,
    dest: i32,
    tag: i32,
    data: Data,
    posting: Posting<'a>,
}

#[inline(always)]
pub fn send(comm: Scope, dest: i32, tag: i32, data: Data, posting: Posting<'_>) -> Send<'_> {
    Send { comm, dest, tag, data, posting }
}

impl<'a> Send<'a> {
    #[inline(always)]
    fn bytes(self, done: Done<'_>) -> u64 {
        done.call.own_bytes(self.data.count, true)
    }

    #[inline(always)]
    fn book(self, done: Done<'_>, sent: u64, received: u64) {
        done.book(Volume::sending(sent, received));
        done.call.book_send(self.tag, sent);
    }
}

impl Rule for Send<'_> {
    #[inline(always)]
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.comm)
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        Some(self.dest)
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        Some(self.data.datatype)
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) {
        call.announce(call.peer(), self.tag);
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        let (call, bytes) = (done.call, self.bytes(done));
        match self.posting {
            Posting::Blocking => {
                self.book(done, bytes, 0);
                done.book_waiting(bytes, || call.thread().peer.get());
            }
            Posting::Started(request) => {
                self.book(done, bytes, 0);
                requests::begin(call, request, announced(call, State::empty(), bytes));
            }
            Posting::Persistent(request) => {
                let to_partner =
                    if call.thread().peer.get() == Peer::NONE { State::empty() } else { State::TO_PARTNER };
                if let Some(comm) = &*call.comm() {
                    comm.note_distance(self.dest);
                }
                requests::persist(call, request, announced(call, State::SENDS | to_partner, bytes));
            }
        }
    }

    #[inline(always)]
    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        let peer = done.call.peer();
        if done.succeeded() && peer != Peer::NONE && !matches!(self.posting, Posting::Persistent(_)) {
            tracer.sent(trace::envelope(done.call, peer, self.tag), self.bytes(done));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Receive<'a> {
    comm: Scope,
    source: i32,
    tag: i32,
    status: StatusArgument<'a>,
}

#[inline(always)]
pub fn receive(comm: Scope, source: i32, tag: i32, status: StatusArgument<'_>) -> Receive<'_> {
    Receive { comm, source, tag, status }
}

impl Rule for Receive<'_> {
    #[inline(always)]
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.comm)
    }

    #[inline(always)]
    fn statuses(&self) -> StatusArgument<'_> {
        self.status
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        Some(self.source)
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) {
        call.announce(call.peer(), self.tag);
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if done.succeeded() {
            let (bytes, sender) = arrived(done, done.call.rank());
            done.book(Volume::receiving(bytes));
            done.book_waiting(bytes, sender);
        }
    }

    #[inline(always)]
    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        trace::blocking_receive(done, tracer, done.call.peer(), self.tag);
    }
}

/// A rule that is a receive up to the moment when the call returns.
macro_rules! begins_as_receive {
    () => {
        #[inline(always)]
        fn scope(&self, thread_state: &ThreadState) -> Option<Scope> {
            self.receive.scope(thread_state)
        }

        #[inline(always)]
        fn rank(&self) -> Option<i32> {
            self.receive.rank()
        }

        #[inline(always)]
        fn statuses(&self) -> StatusArgument<'_> {
            self.receive.status
        }

        #[inline(always)]
        fn before(&self, call: Call<'_>) {
            self.receive.before(call)
        }
    };
}

#[derive(Clone, Copy)]
pub struct PostReceive<'a> {
    receive: Receive<'a>,
    room: Data,
    posting: Posting<'a>,
    arrival: State,
}

#[inline(always)]
pub fn post_receive(comm: Scope, source: i32, tag: i32, room: Data, posting: Posting<'_>) -> PostReceive<'_> {
    PostReceive { receive: receive(comm, source, tag, StatusArgument::NONE), room, posting, arrival: State::MESSAGE }
}

impl<'a> PostReceive<'a> {
    /// The message is always as large as the room for it.
    pub fn filled(self) -> Self {
        Self { arrival: State::FILLED, ..self }
    }
}

impl Rule for PostReceive<'_> {
    begins_as_receive!();

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        Some(self.room.datatype)
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        // The status of a receive from nobody cannot be trusted, and its handle may be shared.
        let (call, bytes) = (done.call, done.call.own_bytes(self.room.count, true));
        let is_null = is_null(call, call.rank());
        match self.posting {
            Posting::Blocking => {}
            Posting::Started(request) => {
                call.book_posted(bytes);
                if is_null {
                    seldom();
                    call.resolved().counters.book(Volume::receiving(0));
                } else {
                    requests::begin(call, request, announced(call, State::RECEIVES | State::MESSAGE, bytes));
                }
            }
            Posting::Persistent(request) => {
                let arrival = if is_null { State::FILLED } else { self.arrival };
                requests::persist(call, request, announced(call, State::RECEIVES | arrival, bytes));
            }
        }
    }

    #[inline(always)]
    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        trace::posted(done, tracer, self.posting, self.receive.tag, 0);
    }
}

#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    send: Send<'a>,
    receive: Receive<'a>,
    room: Data,
}

#[inline(always)]
pub fn exchange<'a>(send: Send<'a>, source: i32, tag: i32, room: Data, status: StatusArgument<'a>) -> Exchange<'a> {
    Exchange { send, receive: receive(send.comm, source, tag, status), room }
}

impl Rule for Exchange<'_> {
    #[inline(always)]
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.send.comm)
    }

    #[inline(always)]
    fn statuses(&self) -> StatusArgument<'_> {
        self.receive.status
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        self.send.rank()
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        self.send.datatype()
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) {
        match self.receive {
            Receive { source, .. } if is_null(call, source) => self.send.before(call),
            Receive { source, tag, .. } if source == self.send.dest => call.announce(call.peer(), tag),
            Receive { source, tag, .. } => call.announce(call.peer_of(source), tag),
        }
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        let (call, sent) = (done.call, self.send.bytes(done));
        let only_sends = is_null(call, self.receive.source);
        if let Posting::Started(request) = self.send.posting {
            self.send.book(done, sent, 0);
            // The MPICH family leaves this request's status unset.
            let filled = if call.mpi().constants.family == Family::OpenMpi { State::empty() } else { State::FILLED };
            let (state, bytes) = if only_sends {
                (State::empty(), sent)
            } else {
                (State::RECEIVES | State::REPLY | filled, self.room.bytes(done))
            };
            requests::begin(call, request, announced(call, state, bytes));
        } else {
            let (received, sender) = arrived(done, self.receive.source);
            self.send.book(done, sent, received);
            done.book_waiting(sent.max(received), || if only_sends { call.thread().peer.get() } else { sender() });
        }
    }

    #[inline(always)]
    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        self.send.trace(done, tracer);
        match self.send.posting {
            _ if is_null(done.call, self.receive.source) => {}
            Posting::Blocking => trace::blocking_receive(done, tracer, done.call.thread().peer.get(), self.receive.tag),
            posting => trace::posted(done, tracer, posting, self.receive.tag, 0),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    receive: Receive<'a>,
    found: Option<Ints<'a>>,
    message: Option<Handles<'a>>,
}

#[inline(always)]
pub fn probe<'a>(
    comm: Scope,
    source: i32,
    tag: i32,
    found: Option<Ints<'a>>,
    message: Option<Handles<'a>>,
    status: StatusArgument<'a>,
) -> Probe<'a> {
    Probe { receive: receive(comm, source, tag, status), found, message }
}

impl Rule for Probe<'_> {
    begins_as_receive!();

    #[inline(always)]
    fn found(&self) -> Option<Ints<'_>> {
        self.found
    }

    #[inline(always)]
    fn room<'a>(&self, (): &mut (), on_stack: &'a [Room]) -> Option<&'a [Room]> {
        (self.found.is_none() || self.message.is_some()).then_some(on_stack)
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() || !self.found.is_none_or(Ints::is_set) {
            return;
        }
        let (call, Receive { comm, source, .. }) = (done.call, self.receive);
        if self.found.is_some() {
            done.book_success();
        } else {
            done.book_waiting(0, arrived(done, source).1);
        }
        if let Some(message) = self.message {
            let source = if is_null(call, source) { source } else { done.statuses.get(call.mpi(), 0).source() };
            call.thread_state().matched.note(Match { message: message.get(call.mpi(), 0), comm, source });
        }
    }

    #[inline(always)]
    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        let (call, peer) = (done.call, done.call.peer());
        let has_matched = || done.succeeded() && self.found.is_none_or(Ints::is_set) && peer != Peer::NONE;
        if let Some(message) = self.message.filter(|_| has_matched()) {
            let envelope = trace::matched_envelope(call, peer, done.statuses.get(call.mpi(), 0));
            tracer.posted(envelope, message.get(call.mpi(), 0) as u64, 0);
        }
    }
}

#[derive(Clone, Copy)]
pub struct ReceiveMatched<'a> {
    message: Handles<'a>,
    status: StatusArgument<'a>,
    posting: Posting<'a>,
}

pub fn receive_matched<'a>(
    message: Handles<'a>,
    status: StatusArgument<'a>,
    posting: Posting<'a>,
) -> ReceiveMatched<'a> {
    ReceiveMatched { message, status, posting }
}

impl<'a> ReceiveMatched<'a> {
    fn matched<'s>(&self, thread_state: &'s ThreadState) -> Option<&'s Cell<Option<Match>>> {
        thread_state.matched.find(self.message.get(thread_state.recorder.mpi, 0))
    }
}

/// It holds whether the message is the one from `MPI_PROC_NULL`, whose request may share its handle.
impl Rule<bool> for ReceiveMatched<'_> {
    /// The communicator may have been freed since the probe, so one that is not known is not asked about.
    fn scope(&self, thread_state: &ThreadState) -> Option<Scope> {
        let comm = self.matched(thread_state).and_then(Cell::get).map(|known| known.comm);
        Some(comm.filter(|comm| thread_state.known_comm(*comm).is_some()).unwrap_or(Scope::None))
    }

    fn statuses(&self) -> StatusArgument<'_> {
        self.status
    }

    fn before(&self, call: Call<'_>) -> bool {
        let known = self.matched(call.thread_state()).and_then(Cell::take);
        call.announce(known.map_or(Peer::NONE, |known| call.peer_of(known.source)), NO_TAG);
        let message = self.message.get(call.mpi(), 0);
        if let Some(tracer) = call.tracer() {
            tracer.matched.set(message as u64);
        }
        message == call.mpi().message_no_proc
    }

    fn after(&self, done: Done<'_>, is_null: bool) {
        let call = done.call;
        match self.posting {
            _ if !done.succeeded() => {}
            _ if is_null => done.book(Volume::receiving(0)),
            Posting::Started(request) => {
                requests::begin(call, request, announced(call, State::RECEIVES | State::MESSAGE, 0))
            }
            _ => done.book(Volume::receiving(done.statuses.get(call.mpi(), 0).bytes())),
        }
    }

    fn trace(&self, done: Done<'_>, tracer: &Tracer) {
        let (call, message) = (done.call, tracer.matched.get());
        match self.posting {
            _ if !done.succeeded() || message == call.mpi().message_no_proc as u64 => {}
            Posting::Blocking => {
                let status = done.statuses.get(call.mpi(), 0);
                tracer.received(
                    trace::matched_envelope(call, call.thread().peer.get(), status),
                    status.bytes(),
                    message,
                    false,
                );
            }
            posting => trace::posted(done, tracer, posting, NO_TAG, message),
        }
    }
}
