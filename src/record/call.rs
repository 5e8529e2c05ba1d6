//! What a rule can ask about its call, and book for it.

use super::Shard;
use super::site::{Binding, Learnt, Slot, UNKNOWN_SIZE};
use super::tally::Tally;
use crate::abi::Mpi;
use crate::abi::arguments::Datatype;
use crate::abi::status::Statuses;
use crate::routines::RoutineId;
use crate::semantics::communicators::Comm;
use crate::semantics::requests::Pending;
use fpmpi_profile::bins::{BINS, bin_of};
use fpmpi_profile::ledger::layout::{Bin, Histograms, Partner, Thread, peer};
use std::cell::Ref;
use std::ffi::c_int;
use std::sync::Arc;

/// A call that has been admitted. Nothing is recorded without one. It is one pointer, so that it stays in a register.
#[derive(Clone, Copy)]
pub struct Call<'a>(pub(super) &'a Slot);

/// A call that has returned.
#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub call: Call<'a>,
    pub code: c_int,
    pub ticks: u64,
    /// The part of `ticks` spent in an added barrier, if there was one.
    pub barrier_ticks: Option<u64>,
    pub statuses: Statuses,
}

/// The bytes of one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    pub sent: u64,
    pub received: u64,
    /// What decides its bin; `None` enters no bin.
    pub length: Option<u64>,
}

impl Volume {
    #[inline(always)]
    pub fn sending(sent: u64, received: u64) -> Self {
        Self { sent, received, length: Some(sent) }
    }

    #[inline(always)]
    pub fn receiving(received: u64) -> Self {
        Self { sent: 0, received, length: Some(received) }
    }

    #[inline(always)]
    pub fn unbinned(received: u64) -> Self {
        Self { sent: 0, received, length: None }
    }
}

#[inline(always)]
fn count_in(bin: &Bin, bytes: u64) {
    bin.messages.add(1);
    bin.bytes.add(bytes);
}

impl Tally {
    /// The tests let the compiler drop a side that is always empty.
    #[inline(always)]
    fn book_bytes(self, volume: Volume) {
        if volume.sent != 0 {
            self.cell.bytes_sent.add(volume.sent);
        }
        if volume.received != 0 {
            self.cell.bytes_received.add(volume.received);
        }
    }

    #[inline(always)]
    pub fn book(self, volume: Volume) {
        self.book_bytes(volume);
        if let Some(length) = volume.length {
            count_in(&self.histograms.sizes[bin_of(length)], length);
        }
    }
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn bound(self) -> Binding {
        self.0.binding.get()
    }

    #[inline(always)]
    pub fn shard(self) -> &'static Shard {
        self.bound().shard
    }

    #[inline(always)]
    pub fn thread(self) -> &'static Thread {
        self.bound().thread
    }

    #[inline(always)]
    pub fn mpi(self) -> &'static Mpi {
        self.bound().mpi
    }

    #[inline(always)]
    pub fn comm(self) -> Ref<'a, Option<Arc<Comm>>> {
        self.0.comm.borrow()
    }

    #[inline(always)]
    pub fn routine(self) -> RoutineId {
        self.bound().signature.routine as RoutineId
    }

    pub fn is_nested(self) -> bool {
        !std::ptr::eq(self.thread(), self.shard().thread)
    }

    /// The cell that a persistent request books to. One made while recording is off may be started while it is on.
    pub fn lasting_cell(self) -> u64 {
        let is_hidden = self.is_nested() || self.shard().recorder.excluded.contains(&self.routine());
        if is_hidden { 0 } else { self.shard().tally(self.bound().site, None).cell.id.get() }
    }

    /// Brings the timeline up to the end of this call, and gives its ticks: none if the counter went back.
    #[cold]
    #[inline(never)]
    pub(super) fn mark_timeline(self, start: u64, end: u64) -> u64 {
        if !self.is_nested() {
            let shard = self.shard();
            shard.timeline.mark(
                shard.thread,
                shard.total_ticks(),
                if self.bound().cell == 0 { end } else { start },
                end,
            );
            shard.rate.set(shard.recorder.rate());
            shard.recorder.ledger.stamp();
        }
        end.saturating_sub(start)
    }

    #[inline(always)]
    pub(super) fn learnt(self) -> Learnt {
        self.0.learnt.get()
    }

    /// The bytes in `count` of the rule's datatype, once the call has succeeded. With `has_peer`, the rule's rank is
    /// where they go or come from, so `MPI_PROC_NULL` makes them none.
    #[inline(always)]
    pub fn own_bytes(self, count: i64, has_peer: bool) -> u64 {
        let size = self.learnt().type_bytes;
        (count as u64).wrapping_mul(if size == UNKNOWN_SIZE { self.learn_type(count, has_peer) } else { size })
    }

    /// The datatype of an empty message may be anything, so it is not looked at.
    #[cold]
    #[inline(never)]
    fn learn_type(self, count: i64, has_peer: bool) -> u64 {
        let Binding { shard, mpi, signature, .. } = self.bound();
        let size = match count {
            _ if has_peer && signature.rank == mpi.constants.proc_null => 0,
            ..=0 => return 0,
            _ => shard.type_size(Datatype(signature.datatype)),
        };
        self.0.learn(|learnt| learnt.type_bytes = size).type_bytes
    }

    /// Counts a message in `bins`, which are the same for every call of the slot.
    #[inline(always)]
    fn count_in(self, bytes: u64, bins: fn(&Histograms) -> &[Bin; BINS]) {
        let (length, bin) = self.learnt().bin;
        count_in(if length == bytes { bin } else { self.learn_bin(bytes, bins(self.bound().tally.histograms)) }, bytes);
    }

    #[cold]
    #[inline(never)]
    fn learn_bin(self, bytes: u64, bins: &'static [Bin; BINS]) -> &'static Bin {
        self.0.learn(|learnt| learnt.bin = (bytes, &bins[bin_of(bytes)])).bin.1
    }

    #[inline(always)]
    pub fn book_posted(self, bytes: u64) {
        self.count_in(bytes, |histograms| &histograms.posted);
    }

    /// Books the message of the one request that this call has completed, and the call's `ticks`, to its receive.
    #[inline(always)]
    pub fn book_arrival(self, cell: u64, bytes: u64, ticks: u64) {
        if (self.learnt().receiver.0 != cell || self.learnt().bin.0 != bytes) && !self.learn_receiver(cell, bytes) {
            return;
        }
        let Learnt { receiver: (_, receiver), bin: (_, bin), .. } = self.learnt();
        receiver.bytes_received.add(bytes);
        receiver.completion_ticks.add(if self.bound().cell == 0 { 0 } else { ticks });
        count_in(bin, bytes);
    }

    #[cold]
    #[inline(never)]
    fn learn_receiver(self, cell: u64, bytes: u64) -> bool {
        let Some(tally) = self.shard().own_tally(cell) else { return false };
        self.0.learn(|learnt| learnt.receiver = (cell, tally.cell));
        self.learn_bin(bytes, &tally.histograms.sizes);
        true
    }

    /// Any rank of the call's communicator, as a peer of the ledger. That of the rule's own rank is in the binding.
    #[inline(never)]
    pub fn world_rank(self, rank: i32) -> u64 {
        self.shard().world_rank(self.comm().as_deref(), rank)
    }

    /// Shows whom the call in progress is with.
    #[inline(always)]
    pub fn announce(self, peer: u64, tag: i32) {
        let thread = self.thread();
        thread.peer.set(peer);
        thread.tag.set(i64::from(tag) as u64);
    }

    /// The record of sends to the rule's rank, or of one-sided calls with that target.
    #[inline(always)]
    fn partner(self, one_sided: bool) -> &'static Partner {
        self.learnt().partner.unwrap_or_else(|| self.meet_partner(one_sided))
    }

    #[cold]
    #[inline(never)]
    fn meet_partner(self, one_sided: bool) -> &'static Partner {
        let Binding { shard, peer, partners, cell, signature, .. } = self.bound();
        let is_recorded = partners && cell != 0 && peer != peer::NONE;
        if is_recorded && !one_sided {
            self.comm().iter().for_each(|comm| comm.note_distance(signature.rank));
        }
        let partner = if is_recorded { shard.partner(peer, one_sided) } else { shard.unrecorded_partner };
        self.0.learn(|learnt| learnt.partner = Some(partner));
        partner
    }

    #[inline(always)]
    fn book_send_with(self, partner: &Partner, bytes: u64, cell: u64, tag: u32) {
        partner.messages.add(1);
        partner.bytes_sent.add(bytes & self.bound().volume_mask);
        partner.last_send.set(cell << 32 | u64::from(tag));
    }

    /// Books a message to the rule's rank.
    #[inline(always)]
    pub fn book_send(self, tag: i32, bytes: u64) {
        self.book_send_with(self.partner(false), bytes, self.bound().cell, tag as u32);
    }

    /// Books the message of a persistent send that this call starts.
    pub fn book_started_send(self, send: Pending) {
        if self.bound().partners {
            self.book_send_with(self.shard().partner(send.peer, false), send.bytes, send.cell, send.tag as u32);
        }
    }

    /// Books a one-sided call whose target is the rule's rank.
    #[inline(always)]
    pub fn book_access(self, volume: Volume) {
        let partner = self.partner(true);
        partner.messages.add(1);
        partner.bytes_sent.add(volume.sent & self.bound().volume_mask);
        partner.bytes_received.add(volume.received & self.bound().volume_mask);
    }
}

impl Done<'_> {
    #[inline(always)]
    pub fn succeeded(self) -> bool {
        self.code == 0
    }

    #[inline(always)]
    pub fn book(self, volume: Volume) {
        self.call.bound().tally.book_bytes(volume);
        if let Some(length) = volume.length {
            self.call.count_in(length, |histograms| &histograms.sizes);
        }
    }

    /// Books a poll that found something.
    #[inline(always)]
    pub fn book_success(self) {
        let cell = self.call.bound().tally.cell;
        cell.successes.add(1);
        cell.success_ticks.add(self.ticks);
    }
}
