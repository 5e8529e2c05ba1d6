//! What a rank has done in all, and where it was when its ledger was read.

use super::layout::{AWAITED, Thread, Word, request, route};
use super::units::{Amount, Peer, SiteId, Ticks};
use super::{Ledger, communicator_key};
use crate::model::{AwaitedRequest, Call, InvalidArgument, Kind};
use crate::polling;

/// The routine of a call that was in progress while recording was off.
const UNRECORDED: &str = "(unrecorded call)";

/// A program may take this long to write a checkpoint after a signal.
const SIGNAL_COUNTS_FOR_S: f64 = 300.0;

/// A rank's figures so far. Only `mpi_share` includes calls in progress.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub wall_s: f64,
    pub mpi_s: f64,
    pub mpi_share: f64,
    pub calls: u64,
    /// Point-to-point sends, and their bytes.
    pub messages: u64,
    pub message_bytes: u64,
    /// Of all routines.
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

fn total<'a, T: Amount + 'a>(words: impl Iterator<Item = &'a Word<T>>) -> T {
    T::from_bits(words.map(|word| word.get().to_bits()).fold(0, u64::saturating_add))
}

fn tag_in(word: &Word) -> Option<u32> {
    u32::try_from(word.get()).ok()
}

impl Ledger {
    pub fn totals(&self) -> Totals {
        let site_counters = || self.records.site_counters.values();
        let sends = || self.records.partners.iter().filter(|partner| partner.route.get() == route::SEND);
        Totals {
            wall_s: self.clock.wall_ns().seconds(),
            mpi_s: self.clock.ns(total(site_counters().map(|counters| &counters.ticks))).seconds(),
            mpi_share: self.mpi_share(),
            calls: total(site_counters().map(|counters| &counters.calls)),
            messages: total(sends().map(|partner| &partner.messages)),
            message_bytes: total(sends().map(|partner| &partner.bytes_sent)),
            bytes_sent: total(site_counters().map(|counters| &counters.bytes_sent)),
            bytes_received: total(site_counters().map(|counters| &counters.bytes_received)),
        }
    }

    /// The longest-running call in progress.
    pub fn in_call(&self) -> Option<Call> {
        self.facts.ending?;
        let inside = self.records.threads.iter().filter(|thread| thread.is_in_call());
        let thread = inside.min_by_key(|thread| thread.entered_ticks.get())?;
        Some(self.call_of(thread, thread.entered_ticks.get()))
    }

    /// The latest recorded call of the threads that are outside MPI; `seconds` is the time since it returned.
    pub fn last_call(&self) -> Option<Call> {
        let outside =
            self.records.threads.iter().filter(|thread| {
                !thread.is_in_call() && self.records.site_counters.contains_key(&thread.site_id.get())
            });
        let thread = outside.max_by_key(|thread| thread.left_ticks.get())?;
        Some(self.call_of(thread, thread.left_ticks.get()))
    }

    /// Whether the rank is in a poll, or left one a moment ago.
    pub fn is_polling(&self) -> bool {
        let call = self.in_call().or_else(|| self.last_call().filter(|call| polling::is_recent(call.seconds)));
        call.is_some_and(|call| self.records.routines.values().any(|fact| fact.polls && fact.name == call.routine))
    }

    /// Whether a thread marked the ledger until the rank's end.
    pub(crate) fn has_heartbeat(&self) -> bool {
        self.records.cpu_usage.as_ref().is_some_and(|usage| usage.to_ticks.get() != Ticks::ZERO)
            || self.records.memory.as_ref().is_some_and(|log| log.slice_count.get() > 1)
    }

    /// A signal that told the rank to stop, unless it has run on for long since.
    pub(crate) fn recent_signal(&self) -> Option<i32> {
        let is_recent = self.clock.seconds_since(self.header.signal_ticks.get()) <= SIGNAL_COUNTS_FOR_S;
        i32::try_from(self.header.signal.get()).ok().filter(|signal| *signal != 0 && is_recent)
    }

    /// The rank or tag of a call in progress that MPI must reject.
    pub(crate) fn invalid_argument(&self) -> Option<InvalidArgument> {
        self.facts.ending?;
        self.records.threads.iter().filter(|thread| thread.is_in_call()).find_map(|thread| {
            let site = self.records.site_counters.get(&thread.site_id.get())?;
            let (noted_site, noted_rank) = SiteId::unpack(thread.invalid_rank.get());
            let kind = self.routine(&site.routine).kind;
            // An exchange shows its source as its peer, whatever its destination.
            let has_no_peer = thread.peer.get() == Peer::NONE || kind == Kind::SendReceive;
            let rank = (noted_site == site.id.get() && has_no_peer).then_some(noted_rank as i32);
            let tag = Some(thread.tag.get() as i32).filter(|tag| kind == Kind::Send && *tag < 0);
            let communicator = self.records.communicator_facts.get(&site.communicator.get());
            let communicator_size = communicator.map(|fact| fact.remote_size.unwrap_or(fact.size));
            rank.or(tag).map(|_| InvalidArgument { rank, tag, communicator_size })
        })
    }

    /// Requests that were started and never completed or freed.
    pub(crate) fn pending_requests(&self) -> u64 {
        let states = self.records.requests.iter().map(|request| request.state.get());
        states.filter(|state| state & (request::ACTIVE | request::CLAIMED) == request::ACTIVE).count() as u64
    }

    /// Point-to-point receives that completed, those from `MPI_PROC_NULL` included.
    pub(crate) fn receives(&self) -> u64 {
        let of_kind = |id: &Word, kind| self.routine(id).kind == kind;
        let receiving = self.records.histograms.iter().filter(|record| of_kind(&record.routine, Kind::Receive));
        let exchanging =
            self.records.site_counters.values().filter(|counters| of_kind(&counters.routine, Kind::SendReceive));
        let messages = receiving.flat_map(|record| &record.sizes).map(|bin| &bin.messages);
        total(messages.chain(exchanging.map(|counters| &counters.calls)))
    }

    /// The latest send to each partner.
    pub(crate) fn last_sends(&self) -> impl Iterator<Item = Call> {
        self.records.partners.iter().filter(|partner| partner.route.get() == route::SEND).filter_map(|partner| {
            let (site_id, tag) = SiteId::unpack(partner.last_send.get());
            let counters = self.records.site_counters.get(&site_id)?;
            Some(Call {
                routine: self.routine(&counters.routine).name.clone(),
                // Also of an exchange, this is the side that sends.
                kind: Kind::Send,
                peer: Some(self.world_rank(&partner.peer)?),
                tag: Some(tag).filter(|&tag| tag <= i32::MAX as u32),
                location: Some(self.location(counters)),
                ..Call::default()
            })
        })
    }

    fn call_of(&self, thread: &Thread, since_ticks: Ticks) -> Call {
        let seconds = self.clock.seconds_since(since_ticks);
        // A live thread may be at a site that is newer than this copy.
        let Some(counters) = self.records.site_counters.get(&thread.site_id.get()) else {
            return Call { routine: UNRECORDED.into(), seconds, ..Call::default() };
        };
        let routine = self.routine(&counters.routine);
        let communicator = self.records.communicator_facts.get(&counters.communicator.get());
        let mut call = Call {
            routine: routine.name.clone(),
            seconds,
            location: Some(self.location(counters)),
            communicator: communicator.map(|fact| communicator_key(fact.key)),
            kind: routine.kind,
            ..Call::default()
        };
        match routine.kind {
            Kind::Send | Kind::Receive | Kind::SendReceive | Kind::Probe | Kind::Rooted | Kind::OneSided => {
                call.peer = self.world_rank(&thread.peer);
                call.any_source = thread.peer.get() == Peer::ANY;
                call.tag = tag_in(&thread.tag).filter(|_| !matches!(routine.kind, Kind::Rooted | Kind::OneSided));
            }
            Kind::Completion => {
                call.request_count = thread.awaited_count.get();
                let handles = &thread.awaited[..call.request_count.min(AWAITED as u64) as usize];
                call.requests = handles.iter().filter_map(|handle| self.awaited(handle.get())).collect();
                let with_peer = call.requests.iter().find(|request| request.peer.is_some());
                if let Some(first) = with_peer.or(call.requests.first()) {
                    (call.peer, call.tag, call.any_source) = (first.peer, first.tag, first.any_source);
                }
            }
            _ => {}
        }
        call
    }

    fn awaited(&self, handle: u64) -> Option<AwaitedRequest> {
        let found = self.records.requests.iter().rfind(|candidate| {
            candidate.handle.get() == handle && candidate.state.get() & (request::ACTIVE | request::CLAIMED) != 0
        })?;
        let counters = self.records.site_counters.get(&found.site_id.get());
        Some(AwaitedRequest {
            routine: counters.map(|counters| self.routine(&counters.routine).name.clone()),
            receives: found.state.get() & request::RECEIVES != 0,
            peer: self.world_rank(&found.peer),
            any_source: found.peer.get() == Peer::ANY,
            tag: tag_in(&found.tag),
            location: counters.map(|counters| self.location(counters)),
        })
    }
}
