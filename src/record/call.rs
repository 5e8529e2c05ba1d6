//! What a rule can ask about its call, and book for it.

use super::ThreadState;
use super::call_cache::{CacheEntry, Memo, Resolved, UNKNOWN_SIZE};
use super::site::Counters;
use crate::abi::Mpi;
use crate::abi::arguments::Datatype;
use crate::abi::status::Statuses;
use crate::objects::Comm;
use crate::objects::requests::Pending;
use crate::routines::RoutineId;
use fpmpi_profile::bins::{BINS, bin_of};
use fpmpi_profile::ledger::layout::{Bin, Histograms, Partner, Thread, peer, route};
use std::cell::Ref;
use std::ffi::c_int;
use std::sync::Arc;

/// A call that has been resolved. Nothing is recorded without one. It is one pointer, so that it stays in a register.
#[derive(Clone, Copy)]
pub struct Call<'a>(pub(super) &'a CacheEntry);

/// A call that has returned.
#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub call: Call<'a>,
    pub code: c_int,
    pub ticks: u64,
    /// The part of `ticks` spent in an added barrier, if there was one.
    pub barrier_ticks: Option<u64>,
    pub statuses: Statuses<'a>,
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

impl Counters {
    /// The tests let the compiler drop a side that is always empty.
    #[inline(always)]
    fn book_bytes(self, volume: Volume) {
        if volume.sent != 0 {
            self.site.bytes_sent.add(volume.sent);
        }
        if volume.received != 0 {
            self.site.bytes_received.add(volume.received);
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
    pub fn resolved(self) -> Resolved {
        self.0.resolved.get()
    }

    #[inline(always)]
    pub fn thread_state(self) -> &'static ThreadState {
        self.resolved().thread_state
    }

    #[inline(always)]
    pub fn thread(self) -> &'static Thread {
        self.resolved().thread
    }

    #[inline(always)]
    pub fn mpi(self) -> &'static Mpi {
        self.resolved().mpi
    }

    #[inline(always)]
    pub fn comm(self) -> Ref<'a, Option<Arc<Comm>>> {
        self.0.comm.borrow()
    }

    #[inline(always)]
    pub fn routine(self) -> RoutineId {
        self.resolved().signature.routine as RoutineId
    }

    pub fn is_nested(self) -> bool {
        !std::ptr::eq(self.thread(), self.thread_state().thread)
    }

    /// The site that a persistent request books to. One made while recording is off may be started while it is on.
    pub fn lasting_site_id(self) -> u64 {
        let is_hidden = self.is_nested() || self.thread_state().recorder.excluded.contains(&self.routine());
        if is_hidden { 0 } else { self.thread_state().counters(self.resolved().site, None).site.id.get() }
    }

    /// Brings the timeline up to the end of this call, and gives its ticks: none if the counter went back.
    #[cold]
    #[inline(never)]
    pub(super) fn mark_timeline(self, start: u64, end: u64) -> u64 {
        if !self.is_nested() {
            let thread_state = self.thread_state();
            thread_state.timeline.mark(
                thread_state.thread,
                thread_state.total_ticks(),
                if self.resolved().site_id == 0 { end } else { start },
                end,
            );
            thread_state.rate.set(thread_state.recorder.rate());
            thread_state.recorder.ledger.stamp();
        }
        end.saturating_sub(start)
    }

    #[inline(always)]
    pub(super) fn memo(self) -> Memo {
        self.0.memo.get()
    }

    /// The bytes in `count` of the rule's datatype, once the call has succeeded. With `has_peer`, the rule's rank is
    /// where they go or come from, so `MPI_PROC_NULL` makes them none.
    #[inline(always)]
    pub fn own_bytes(self, count: i64, has_peer: bool) -> u64 {
        let size = self.memo().type_bytes;
        (count as u64).wrapping_mul(if size == UNKNOWN_SIZE { self.remember_type(count, has_peer) } else { size })
    }

    /// The datatype of an empty message may be anything, so it is not looked at.
    #[cold]
    #[inline(never)]
    fn remember_type(self, count: i64, has_peer: bool) -> u64 {
        let Resolved { thread_state, mpi, signature, .. } = self.resolved();
        let size = match count {
            _ if has_peer && signature.rank == mpi.constants.proc_null => 0,
            ..=0 => return 0,
            _ => thread_state.type_size(Datatype(signature.datatype)),
        };
        self.0.remember(|memo| memo.type_bytes = size).type_bytes
    }

    /// Counts a message in `bins`, which are the same for every call of the cache entry.
    #[inline(always)]
    fn count_in(self, bytes: u64, bins: fn(&Histograms) -> &[Bin; BINS]) {
        let (length, bin) = self.memo().bin;
        count_in(
            if length == bytes { bin } else { self.remember_bin(bytes, bins(self.resolved().counters.histograms)) },
            bytes,
        );
    }

    #[cold]
    #[inline(never)]
    fn remember_bin(self, bytes: u64, bins: &'static [Bin; BINS]) -> &'static Bin {
        self.0.remember(|memo| memo.bin = (bytes, &bins[bin_of(bytes)])).bin.1
    }

    #[inline(always)]
    pub fn book_posted(self, bytes: u64) {
        self.count_in(bytes, |histograms| &histograms.posted);
    }

    /// Books the message of the one request that this call has completed, and the call's `ticks`, to its receive.
    #[inline(always)]
    pub fn book_arrival(self, site_id: u64, bytes: u64, ticks: u64) {
        if (self.memo().receiver.0 != site_id || self.memo().bin.0 != bytes) && !self.remember_receiver(site_id, bytes)
        {
            return;
        }
        let Memo { receiver: (_, receiver), bin: (_, bin), .. } = self.memo();
        receiver.bytes_received.add(bytes);
        receiver.completion_ticks.add(if self.resolved().site_id == 0 { 0 } else { ticks });
        count_in(bin, bytes);
    }

    #[cold]
    #[inline(never)]
    fn remember_receiver(self, site_id: u64, bytes: u64) -> bool {
        let Some(counters) = self.thread_state().own_counters(site_id) else { return false };
        self.0.remember(|memo| memo.receiver = (site_id, counters.site));
        self.remember_bin(bytes, &counters.histograms.sizes);
        true
    }

    /// Any rank of the call's communicator, as a peer of the ledger. That of the rule's own rank is in the cache entry.
    #[inline(never)]
    pub fn world_rank(self, rank: i32) -> u64 {
        self.thread_state().world_rank(self.comm().as_deref(), rank)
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
    fn partner(self, route: u64) -> &'static Partner {
        self.memo().partner.unwrap_or_else(|| self.meet_partner(route))
    }

    #[cold]
    #[inline(never)]
    fn meet_partner(self, route: u64) -> &'static Partner {
        let Resolved { thread_state, peer, partners, site_id, signature, .. } = self.resolved();
        let is_recorded = partners && site_id != 0 && peer != peer::NONE;
        if is_recorded && route == route::SEND {
            self.comm().iter().for_each(|comm| comm.note_distance(signature.rank));
        }
        let partner = if is_recorded { thread_state.partner(peer, route) } else { thread_state.unrecorded_partner };
        self.0.remember(|memo| memo.partner = Some(partner));
        partner
    }

    #[inline(always)]
    fn book_send_with(self, partner: &Partner, bytes: u64, site_id: u64, tag: u32) {
        partner.messages.add(1);
        partner.bytes_sent.add(bytes & self.resolved().volume_mask);
        partner.last_send.set(site_id << 32 | u64::from(tag));
    }

    /// Books a message to the rule's rank.
    #[inline(always)]
    pub fn book_send(self, tag: i32, bytes: u64) {
        self.book_send_with(self.partner(route::SEND), bytes, self.resolved().site_id, tag as u32);
    }

    /// Books the message of a persistent send that this call starts.
    pub fn book_started_send(self, send: Pending) {
        if self.resolved().partners {
            self.book_send_with(
                self.thread_state().partner(send.peer, route::SEND),
                send.bytes,
                send.site_id,
                send.tag as u32,
            );
        }
    }

    /// Books one block of a neighbourhood collective.
    pub fn book_block(self, peer: u64, bytes: u64) {
        if self.resolved().partners {
            let partner = self.thread_state().partner(peer, route::NEIGHBOUR);
            partner.messages.add(1);
            partner.bytes_sent.add(bytes & self.resolved().volume_mask);
        }
    }

    /// Books a one-sided call whose target is the rule's rank.
    #[inline(always)]
    pub fn book_access(self, volume: Volume) {
        let partner = self.partner(route::ONE_SIDED);
        partner.messages.add(1);
        partner.bytes_sent.add(volume.sent & self.resolved().volume_mask);
        partner.bytes_received.add(volume.received & self.resolved().volume_mask);
    }
}

impl Done<'_> {
    #[inline(always)]
    pub fn succeeded(self) -> bool {
        self.code == 0
    }

    #[inline(always)]
    pub fn book(self, volume: Volume) {
        self.call.resolved().counters.book_bytes(volume);
        if let Some(length) = volume.length {
            self.call.count_in(length, |histograms| &histograms.sizes);
        }
    }

    /// Books a poll that found something.
    #[inline(always)]
    pub fn book_success(self) {
        let site = self.call.resolved().counters.site;
        site.successes.add(1);
        site.success_ticks.add(self.ticks);
    }
}
