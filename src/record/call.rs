//! What a rule can ask about its call, and book for it.

use super::ThreadState;
use super::call_cache::{CacheEntry, Memo, Resolved, UNKNOWN_SIZE};
use super::hints::seldom;
use super::peers::KnownPeer;
use super::site::Counters;
use crate::abi::arguments::Datatype;
use crate::abi::status::Statuses;
use crate::abi::{Handle, Mpi};
use crate::objects::requests::Pending;
use crate::objects::{Comm, DATATYPE_EPOCHS};
use crate::os::stack::on_own_stack;
use crate::routines::RoutineId;
use fpmpi_profile::bins::{BINS, bin_of};
use fpmpi_profile::ledger::layout::{Bin, Histograms, Partner, Thread, route};
use fpmpi_profile::ledger::units::{Peer, SiteId, Ticks};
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
    pub ticks: Ticks,
    /// The part of `ticks` spent in an added barrier, if there was one.
    pub barrier_ticks: Option<Ticks>,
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
        self.resolved().key.routine()
    }

    /// Of its communicator, window or file, as the program gave it.
    #[inline(always)]
    pub fn handle(self) -> Handle {
        self.resolved().key.handle
    }

    /// The rule's rank.
    #[inline(always)]
    pub fn rank(self) -> i32 {
        self.memo().rank.get() as i32
    }

    /// The rule's rank, as a peer of the ledger.
    #[inline(always)]
    pub fn peer(self) -> Peer {
        self.memo().peer.get()
    }

    #[inline(always)]
    pub fn is_recorded(self) -> bool {
        self.resolved().site_id.is_recorded()
    }

    pub fn is_nested(self) -> bool {
        !std::ptr::eq(self.thread(), self.thread_state().thread)
    }

    /// The site that a persistent request books to. One made while recording is off may be started while it is on.
    pub fn lasting_site_id(self) -> SiteId {
        let (state, site) = (self.thread_state(), self.resolved().site);
        if self.is_nested() || state.recorder.excluded.contains(&self.routine()) {
            return SiteId::NONE;
        }
        site.counters.get().unwrap_or_else(|| on_own_stack(|| state.counters(site, None))).site.id.get()
    }

    #[inline(always)]
    pub(super) fn memo(self) -> &'a Memo {
        &self.0.memo
    }

    /// Makes the cache entry's memo fit this call's rank and datatype.
    #[inline(always)]
    pub(super) fn use_arguments(self, rank: Option<i32>, datatype: Option<Datatype>) {
        let memo = self.memo();
        if let Some(datatype) = datatype
            && (datatype != memo.datatype.get() || !memo.datatype_epoch.get().is_current())
        {
            seldom();
            memo.datatype.set(datatype);
            memo.datatype_epoch.set(DATATYPE_EPOCHS.of(datatype.0).seen());
            memo.type_bytes.set(UNKNOWN_SIZE);
        }
        if let Some(rank) = rank
            && i64::from(rank) != memo.rank.get()
        {
            self.use_rank(rank);
        }
    }

    #[cold]
    #[inline(never)]
    fn use_rank(self, rank: i32) {
        let (memo, known, proc_null) = (self.memo(), self.known_peer(rank), self.mpi().constants.proc_null);
        // With `MPI_PROC_NULL` the size that is remembered is 0.
        if rank == proc_null || self.rank() == proc_null {
            memo.type_bytes.set(UNKNOWN_SIZE);
        }
        if known.peer == Peer::NONE {
            self.note_invalid_rank(rank);
        }
        memo.rank.set(rank.into());
        memo.peer.set(known.peer);
        memo.partner.set(known.partner.filter(|_| self.resolved().records_partners && self.is_recorded()));
    }

    /// MPI's error handler may end the process in this call, and the ledger then says why.
    #[cold]
    fn note_invalid_rank(self, rank: i32) {
        let Resolved { shape, site_id, .. } = self.resolved();
        // `MPI_ROOT` is negative, and a communicator that is not known has no ranks.
        let is_special = rank == self.mpi().constants.proc_null || (shape.inter && rank < 0);
        let is_invalid = !is_special && shape.peers > 0 && rank as u32 >= shape.peers;
        self.thread().invalid_rank.set(if is_invalid { site_id.pack_with(rank as u32) } else { 0 });
    }

    #[inline(always)]
    fn known_peer(self, rank: i32) -> KnownPeer {
        match &*self.0.peers.borrow() {
            _ if rank == self.mpi().constants.any_source => KnownPeer { peer: Peer::ANY, partner: None },
            Some(peers) => peers.get(rank),
            None => KnownPeer { peer: Peer::NONE, partner: None },
        }
    }

    /// The bytes in `count` of the rule's datatype, once the call has succeeded. With `has_peer`, the rule's rank is
    /// where they go or come from, so `MPI_PROC_NULL` makes them none.
    #[inline(always)]
    pub fn own_bytes(self, count: i64, has_peer: bool) -> u64 {
        let size = self.memo().type_bytes.get();
        (count as u64).wrapping_mul(if size == UNKNOWN_SIZE { self.remember_type(count, has_peer) } else { size })
    }

    /// The datatype of an empty message may be anything, so it is not looked at.
    #[cold]
    #[inline(never)]
    fn remember_type(self, count: i64, has_peer: bool) -> u64 {
        let size = match count {
            _ if has_peer && self.rank() == self.mpi().constants.proc_null => 0,
            ..=0 => return 0,
            _ => self.mpi().type_size(self.memo().datatype.get()),
        };
        self.memo().type_bytes.set(size);
        size
    }

    /// Counts a message in `bins`, which are the same for every call of the cache entry.
    #[inline(always)]
    fn count_in(self, bytes: u64, bins: fn(&Histograms) -> &[Bin; BINS]) {
        let (length, bin) = self.memo().bin.get();
        count_in(
            if length == bytes { bin } else { self.remember_bin(bytes, bins(self.resolved().counters.histograms)) },
            bytes,
        );
    }

    #[cold]
    #[inline(never)]
    fn remember_bin(self, bytes: u64, bins: &'static [Bin; BINS]) -> &'static Bin {
        let bin = &bins[bin_of(bytes)];
        self.memo().bin.set((bytes, bin));
        bin
    }

    #[inline(always)]
    pub fn book_posted(self, bytes: u64) {
        self.count_in(bytes, |histograms| &histograms.posted);
    }

    /// Books the message of the one request that this call has completed, and the call's `ticks`, to its receive.
    #[inline(always)]
    pub fn book_arrival(self, site_id: SiteId, bytes: u64, ticks: Ticks) {
        if (self.memo().receiver.get().0 != site_id || self.memo().bin.get().0 != bytes)
            && !self.remember_receiver(site_id, bytes)
        {
            return;
        }
        let ((_, receiver), (_, bin)) = (self.memo().receiver.get(), self.memo().bin.get());
        receiver.bytes_received.add(bytes);
        receiver.completion_ticks.add(if self.is_recorded() { ticks } else { Ticks::ZERO });
        count_in(bin, bytes);
    }

    #[cold]
    #[inline(never)]
    fn remember_receiver(self, site_id: SiteId, bytes: u64) -> bool {
        let Some(counters) = self.thread_state().own_counters(site_id) else { return false };
        self.memo().receiver.set((site_id, counters.site));
        self.remember_bin(bytes, &counters.histograms.sizes);
        true
    }

    /// Any rank of the call's communicator, as a peer of the ledger. That of the rule's own rank is in the cache entry.
    #[inline(never)]
    pub fn peer_of(self, rank: i32) -> Peer {
        self.known_peer(rank).peer
    }

    /// Shows whom the call in progress is with.
    #[inline(always)]
    pub fn announce(self, peer: Peer, tag: i32) {
        let thread = self.thread();
        thread.peer.set(peer);
        thread.tag.set(i64::from(tag) as u64);
    }

    /// The record of sends to the rule's rank, or of one-sided calls with that target.
    #[inline(always)]
    fn partner(self, route: u64) -> &'static Partner {
        self.memo().partner.get().unwrap_or_else(|| self.meet_partner(route))
    }

    #[cold]
    #[inline(never)]
    fn meet_partner(self, route: u64) -> &'static Partner {
        let (state, rank, peer) = (self.thread_state(), self.rank(), self.peer());
        let is_recorded = self.resolved().records_partners && self.is_recorded() && peer != Peer::NONE;
        let partner = match &*self.0.peers.borrow() {
            Some(peers) if is_recorded => on_own_stack(|| {
                if route == route::SEND {
                    peers.comm.note_distance(rank);
                }
                let partner = state.partner(peer, route);
                peers.set(rank, KnownPeer { peer, partner: Some(partner) });
                partner
            }),
            _ => state.unrecorded.partner,
        };
        self.memo().partner.set(Some(partner));
        partner
    }

    #[inline(always)]
    fn book_send_with(self, partner: &Partner, bytes: u64, site_id: SiteId, tag: u32) {
        partner.messages.add(1);
        partner.bytes_sent.add(bytes & self.resolved().volume_mask);
        partner.last_send.set(site_id.pack_with(tag));
    }

    /// Books a message to the rule's rank.
    #[inline(always)]
    pub fn book_send(self, tag: i32, bytes: u64) {
        self.book_send_with(self.partner(route::SEND), bytes, self.resolved().site_id, tag as u32);
    }

    /// Books the message of a persistent send that this call starts.
    pub fn book_started_send(self, send: Pending) {
        if self.resolved().records_partners {
            self.book_send_with(
                self.thread_state().partner(send.peer, route::SEND),
                send.bytes,
                send.site_id,
                send.tag as u32,
            );
        }
    }

    /// Books one block of a neighbourhood collective.
    pub fn book_block(self, peer: Peer, bytes: u64) {
        if self.resolved().records_partners {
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
        if self.code != 0 {
            seldom();
        }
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
