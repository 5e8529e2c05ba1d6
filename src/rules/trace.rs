//! Tells the trace about messages: the parts that several rules share.

use super::Posting;
use crate::abi::Handle;
use crate::abi::status::Status;
use crate::objects::REQUESTS;
use crate::objects::requests::{ARMED, COLLECTS, FILLED, MESSAGE, Pending, REPLY, SENDS, TO_PARTNER};
use crate::record::{Call, Done, Tracer};
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::layout::peer;
use fpmpi_profile::ledger::trace_layout::Envelope;

/// On the call's own communicator.
#[inline(always)]
pub fn envelope(call: Call<'_>, peer: u64, tag: i32) -> Envelope {
    Envelope::new(call.resolved().comm_key, peer, tag)
}

/// The envelope of the message that a blocking call has matched. `peer` is what it asked for.
#[inline(always)]
pub fn matched_envelope(call: Call<'_>, peer: u64, status: Status<'_>) -> Envelope {
    envelope(call, if peer == peer::ANY { call.world_rank(status.source()) } else { peer }, status.tag())
}

/// A blocking receive from `peer`. One that failed may have taken a message, so it stays posted for good, and the later
/// ones that it may have overtaken get no arrows.
#[inline(always)]
pub fn blocking_receive(done: Done<'_>, tracer: &Tracer, peer: u64, tag: i32) {
    match peer {
        peer::NONE => {}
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
    if peer == peer::ANY {
        tracer.keep_comm(call);
    }
    if let Posting::Started(request) = posting
        && done.succeeded()
        && (peer != peer::NONE || replaces != 0)
    {
        tracer.posted(envelope(call, peer, tag), request.get(call.mpi(), 0) as u64, replaces);
    }
}

/// A persistent request that the call has started.
pub fn start(call: Call<'_>, tracer: &Tracer, handle: Handle) -> Option<()> {
    let (_, pending) = REQUESTS.look_up(handle)?;
    let routine = call.thread_state().recorder.sites.by_id(pending.site_id)?.key.routine;
    let envelope = Envelope::new(pending.extra[1], pending.peer, pending.tag as i32);
    let part = |bit, bytes| if pending.has(bit) { bytes } else { 0 };
    tracer.add_bytes(part(SENDS, pending.bytes), part(COLLECTS, pending.extra[0]));
    // Partitioned messages are matched apart from the others, and once for all their starts.
    if pending.has(TO_PARTNER) && ROUTINES[routine].name != "MPI_Psend_init" {
        tracer.sent(envelope, pending.bytes);
    } else if pending.has(MESSAGE) {
        tracer.posted(envelope, handle as u64, 0);
    }
    Some(())
}

/// A request that has completed without an error, and the bytes that were booked for it.
#[inline(always)]
pub fn arrival(call: Call<'_>, tracer: &Tracer, handle: Handle, pending: Pending, status: Status, bytes: Option<u64>) {
    match bytes {
        _ if !pending.has(ARMED) => {}
        None => tracer.cancelled(handle as u64),
        Some(bytes) if !pending.has(MESSAGE | REPLY) => tracer.add_bytes(0, bytes),
        Some(bytes) => {
            let tag = if pending.has(FILLED) { pending.tag as i32 } else { status.tag() };
            let (key, mut peer) = (pending.extra[1], pending.partner(call.thread_state(), status));
            if peer == peer::NONE && !pending.has(FILLED) {
                peer = tracer.kept_peer(key, status.source()).unwrap_or(peer);
            }
            let envelope = Envelope::new(key, peer, tag);
            tracer.received(envelope, bytes, handle as u64, pending.has(FILLED));
        }
    }
}
