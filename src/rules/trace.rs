//! Tells the trace about messages: the parts that several rules share.

use super::Posting;
use crate::abi::Handle;
use crate::abi::status::Status;
use crate::objects::REQUESTS;
use crate::objects::requests::{Pending, State};
use crate::record::{Call, Done, Tracer};
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::trace_layout::Envelope;
use fpmpi_profile::ledger::units::Peer;

/// On the call's own communicator.
#[inline(always)]
pub fn envelope(call: Call<'_>, peer: Peer, tag: i32) -> Envelope {
    Envelope::new(call.resolved().comm_key, peer, tag)
}

/// The envelope of the message that a blocking call has matched. `peer` is what it asked for.
#[inline(always)]
pub fn matched_envelope(call: Call<'_>, peer: Peer, status: Status<'_>) -> Envelope {
    envelope(call, if peer == Peer::ANY { call.peer_of(status.source()) } else { peer }, status.tag())
}

/// A blocking receive from `peer`. One that failed may have taken a message, so it stays posted for good, and the later
/// ones that it may have overtaken get no arrows.
#[inline(always)]
pub fn blocking_receive(done: Done<'_>, tracer: &Tracer, peer: Peer, tag: i32) {
    match peer {
        Peer::NONE => {}
        _ if !done.succeeded() => tracer.posted(envelope(done.call, peer, tag), 0, 0),
        _ => {
            let status = done.statuses.get(done.call.mpi(), 0);
            tracer.received(matched_envelope(done.call, peer, status), status.received_bytes(), 0, false);
        }
    }
}

/// A nonblocking receive from the peer that the call has announced. It `replaces` a matched message, or 0.
#[inline(always)]
pub fn posted(done: Done<'_>, tracer: &Tracer, posting: Posting<'_>, tag: i32, replaces: u64) {
    let (call, peer) = (done.call, done.call.thread().peer.get());
    if peer == Peer::ANY {
        tracer.keep_comm(call);
    }
    if let Posting::Started(request) = posting
        && done.succeeded()
        && (peer != Peer::NONE || replaces != 0)
    {
        tracer.posted(envelope(call, peer, tag), request.get(call.mpi(), 0) as u64, replaces);
    }
}

/// Partitioned messages are matched apart from the others, as if they had a communicator of their own.
#[inline(always)]
fn key_of(pending: Pending, is_partitioned: bool) -> u64 {
    if is_partitioned { pending.extra[1].swap_bytes() } else { pending.extra[1] }
}

/// Whether the request receives from a rank, and not from a file or from `MPI_PROC_NULL`.
#[inline(always)]
fn is_message(pending: Pending) -> bool {
    pending.has(State::MESSAGE | State::REPLY) || (pending.has(State::RECEIVES) && pending.peer != Peer::NONE)
}

/// A persistent request that the call has started.
pub fn start(call: Call<'_>, tracer: &Tracer, handle: Handle) -> Option<()> {
    let (_, pending) = REQUESTS.look_up(handle)?;
    let routine = call.thread_state().recorder.sites.by_id(pending.site_id)?.key.routine;
    let is_partitioned = matches!(ROUTINES[routine].name, "MPI_Psend_init" | "MPI_Precv_init");
    let envelope = Envelope::new(key_of(pending, is_partitioned), pending.peer, pending.tag as i32);
    let part = |bit, bytes| if pending.has(bit) { bytes } else { 0 };
    tracer.add_bytes(part(State::SENDS, pending.bytes), part(State::COLLECTS, pending.extra[0]));
    if pending.has(State::TO_PARTNER) {
        tracer.sent(envelope, pending.bytes);
    } else if is_message(pending) {
        tracer.posted(envelope, handle as u64, 0);
    }
    Some(())
}

/// A request that has completed without an error, and the bytes that were booked for it.
#[inline(always)]
pub fn arrival(call: Call<'_>, tracer: &Tracer, handle: Handle, pending: Pending, status: Status, bytes: Option<u64>) {
    match bytes {
        _ if !pending.has(State::UNBOOKED) => {}
        None => tracer.cancelled(handle as u64),
        Some(bytes) if !is_message(pending) => tracer.add_bytes(0, bytes),
        Some(bytes) => {
            let tag = if pending.has(State::FILLED) { pending.tag as i32 } else { status.tag() };
            let key = key_of(pending, !pending.has(State::MESSAGE | State::REPLY));
            let mut peer = pending.partner(call.thread_state(), status);
            if peer == Peer::NONE && !pending.has(State::FILLED) {
                peer = tracer.kept_peer(key, status.source()).unwrap_or(peer);
            }
            let envelope = Envelope::new(key, peer, tag);
            tracer.received(envelope, bytes, handle as u64, pending.has(State::FILLED));
        }
    }
}
