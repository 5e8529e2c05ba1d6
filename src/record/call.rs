//! The hot path: one call, from its site to the ledger. Once warm it takes no lock and makes no other call.

use super::Shard;
use super::shard::CachedPeer;
use super::site::{Binding, Site};
use super::tally::Tally;
use crate::abi::Mpi;
use crate::abi::arguments::Scope;
use crate::abi::status::{Room, Statuses};
use crate::failure::shield;
use crate::job::settle::Method;
use crate::os::clock;
use crate::routines::RoutineId;
use crate::semantics::communicators::Comm;
use crate::semantics::completion::Spare;
use crate::semantics::requests::Pending;
use fpmpi_profile::bins::{bin_of, latency_bucket};
use fpmpi_profile::ledger::layout::{AWAITED, Bin, Partner, Thread, peer, tag};
use std::cell::Ref;
use std::ffi::c_int;
use std::sync::Arc;

/// What a routine's call means, made from its arguments by its row of the table.
pub trait Rule: Copy {
    /// The call may be a blocking collective.
    const COLLECTIVE: bool = false;
    /// False if [`Rule::scope`] is always `Scope::None`.
    const HAS_SCOPE: bool = true;

    fn scope(&self, shard: &Shard) -> Scope;

    /// The program's status argument, if `after` reads it.
    #[inline(always)]
    fn statuses(&self) -> Statuses {
        Statuses::NONE
    }

    /// Runs before the call is forwarded, and so before MPI has checked the arguments.
    #[inline(always)]
    fn before(&self, _call: Call<'_>) -> Option<&'static mut Spare> {
        None
    }

    /// Runs once the call is counted and timed, also if it failed. `spare` is what `before` gave.
    fn after(&self, done: Done<'_>, spare: Option<&'static mut Spare>);
}

/// A call that has been admitted. Nothing is recorded without one.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub shard: &'a Shard,
    pub thread: &'static Thread,
    pub(super) site: &'a Site,
}

/// A call that has returned.
#[derive(Clone, Copy)]
pub struct Done<'a> {
    pub call: Call<'a>,
    pub code: c_int,
    pub ticks: u64,
    /// The part of `ticks` spent in an added barrier.
    pub barrier_ticks: u64,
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
fn count_in(bins: &[Bin], bytes: u64) {
    if let Some(bin) = bins.get(bin_of(bytes)) {
        bin.messages.add(1);
        bin.bytes.add(bytes);
    }
}

impl Tally {
    #[inline(always)]
    pub fn book(self, volume: Volume) {
        self.cell.bytes_sent.add(volume.sent);
        self.cell.bytes_received.add(volume.received);
        if let Some(length) = volume.length {
            count_in(&self.histograms.sizes, length);
        }
    }

    #[inline(always)]
    pub fn book_posted(self, bytes: u64) {
        count_in(&self.histograms.posted, bytes);
    }
}

/// Forwards the call and records it. `COUNTER` promises that the tick counter is the processor's.
///
/// Nothing here needs dropping while the call is forwarded, so an error handler may leave by `longjmp`.
#[inline(always)]
pub fn run<R: Rule, const COUNTER: bool>(call: Call<'_>, rule: R, forward: impl Fn(usize) -> c_int) -> c_int {
    let now = || if COUNTER { clock::counter() } else { clock::ticks() };
    let Some(mut spare) = shield(
        #[inline(always)]
        move || rule.before(call),
    ) else {
        return forward(rule.statuses().address());
    };
    let mut room = [Room::uninit(); AWAITED];
    let statuses = rule.statuses().or_in(call.mpi(), spare.as_mut().map_or(&mut room, |spare| spare.statuses()));
    call.thread.cell.set(call.bound().cell);
    if R::COLLECTIVE {
        call.bound().collectives.add(1);
    }

    let start = now();
    call.thread.entered_ticks.set(start);
    let mut barrier_ticks = 0;
    if R::COLLECTIVE && call.bound().sync == Some(Method::Barrier) {
        call.mpi().barrier(call.bound().scope.handle());
        barrier_ticks = now().saturating_sub(start);
    }
    let code = forward(statuses.address());
    let end = now();

    shield(
        #[inline(always)]
        move || {
            let ticks = end.saturating_sub(start);
            if call.shard.timeline.is_due(end) {
                call.mark_timeline(start, end);
            }
            let Tally { cell, histograms } = call.bound().tally;
            cell.calls.add(1);
            cell.ticks.add(ticks);
            histograms.latency[latency_bucket(ticks)].add(1);
            call.thread.left_ticks.set(end);
            call.thread.entered_ticks.set(0);
            rule.after(Done { call, code, ticks, barrier_ticks, statuses }, spare);
        },
    );
    code
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn mpi(self) -> &'static Mpi {
        self.shard.mpi
    }

    #[inline(always)]
    pub fn bound(self) -> Binding {
        self.site.binding.get()
    }

    #[inline(always)]
    pub fn comm(self) -> Ref<'a, Option<Arc<Comm>>> {
        self.site.comm.borrow()
    }

    pub fn is_nested(self) -> bool {
        !std::ptr::eq(self.thread, self.shard.thread)
    }

    #[inline(always)]
    pub fn routine(self) -> RoutineId {
        self.site.key.routine
    }

    /// The cell that a persistent request books to. One made while recording is off may be started while it is on.
    pub fn lasting_cell(self) -> u64 {
        let is_hidden = self.is_nested() || self.shard.recorder.excluded.contains(&self.site.key.routine);
        if is_hidden { 0 } else { self.shard.tally(self.site, None).cell.id.get() }
    }

    #[cold]
    fn mark_timeline(self, start: u64, end: u64) {
        if !self.is_nested() {
            let shard = self.shard;
            let start = if self.bound().cell == 0 { end } else { start };
            shard.timeline.mark(shard.thread, shard.total_ticks(), start, end);
            shard.rate.set(shard.recorder.rate());
            shard.recorder.ledger.stamp();
        }
    }

    #[inline(always)]
    fn peer(self, rank: i32) -> &'a CachedPeer {
        let key = self.bound().peer_base.wrapping_add((rank as u32).into());
        let cached = self.shard.cached_peer(key);
        if cached.key.get() != key {
            self.learn_peer(cached, key, rank);
        }
        cached
    }

    #[cold]
    fn learn_peer(self, cached: &CachedPeer, key: u64, rank: i32) {
        let translated = || self.comm().as_ref().map_or(peer::NONE, |comm| comm.world_rank(rank));
        cached.world.set(if rank == self.mpi().constants.any_source { peer::ANY } else { translated() });
        cached.partners.iter().for_each(|partner| partner.set(None));
        cached.key.set(key);
    }

    /// A rank of the call's communicator, as a peer of the ledger.
    #[inline(always)]
    pub fn world_rank(self, rank: i32) -> u64 {
        self.peer(rank).world.get()
    }

    /// Shows whom the call in progress is with.
    #[inline(always)]
    pub fn announce(self, rank: i32, message_tag: Option<i32>) {
        self.thread.peer.set(self.world_rank(rank));
        self.thread.tag.set(message_tag.map_or(tag::NONE, |tag| u64::try_from(tag).unwrap_or(tag::ANY)));
    }

    /// The record of sends to a rank of the call's communicator, or of one-sided calls with that target.
    #[inline(always)]
    fn partner(self, rank: i32, one_sided: bool) -> Option<&'static Partner> {
        if !self.bound().partners || self.bound().cell == 0 {
            return None;
        }
        let cached = self.peer(rank);
        cached.partners[usize::from(one_sided)].get().or_else(|| self.meet_partner(cached, rank, one_sided))
    }

    #[cold]
    fn meet_partner(self, cached: &CachedPeer, rank: i32, one_sided: bool) -> Option<&'static Partner> {
        if !one_sided {
            self.comm().as_ref()?.note_distance(rank);
        }
        let world = Some(cached.world.get()).filter(|world| *world != peer::NONE)?;
        cached.partners[usize::from(one_sided)].set(Some(self.shard.partner(world, one_sided)));
        cached.partners[usize::from(one_sided)].get()
    }

    #[inline(always)]
    fn book_send_with(self, partner: &Partner, bytes: u64, cell: u64, tag: u32) {
        partner.messages.add(1);
        partner.bytes_sent.add(bytes & self.bound().volume_mask);
        partner.last_send.set(cell << 32 | u64::from(tag));
    }

    #[inline(always)]
    pub fn book_send(self, dest: i32, tag: i32, bytes: u64) {
        if let Some(partner) = self.partner(dest, false) {
            self.book_send_with(partner, bytes, self.bound().cell, tag as u32);
        }
    }

    /// Books the message of a persistent send that this call starts.
    pub fn book_started_send(self, send: Pending) {
        if self.bound().partners {
            self.book_send_with(self.shard.partner(send.peer, false), send.bytes, send.cell, send.tag as u32);
        }
    }

    #[inline(always)]
    pub fn book_access(self, target: i32, volume: Volume) {
        if let Some(partner) = self.partner(target, true) {
            partner.messages.add(1);
            partner.bytes_sent.add(volume.sent & self.bound().volume_mask);
            partner.bytes_received.add(volume.received & self.bound().volume_mask);
        }
    }
}

impl Done<'_> {
    #[inline(always)]
    pub fn succeeded(self) -> bool {
        self.code == 0
    }

    #[inline(always)]
    pub fn book(self, volume: Volume) {
        self.call.bound().tally.book(volume);
    }

    /// Books a poll that found something.
    #[inline(always)]
    pub fn book_success(self) {
        let cell = self.call.bound().tally.cell;
        cell.successes.add(1);
        cell.success_ticks.add(self.ticks);
    }
}
