//! Each thread's cache of all that a call needs, by its caller and communicator.

use super::ThreadState;
use super::estimate::Floor;
use super::hints::seldom;
use super::peers::Peers;
use super::poll_history::PollHistory;
use super::site::{Counters, Site};
use crate::abi::arguments::Datatype;
use crate::abi::{Handle, Mpi, Shape};
use crate::config::Level;
use crate::objects::{Comm, EpochSeen};
use crate::routines::{ROUTINES, RoutineId};
use crate::sync::Method;
use fpmpi_profile::ledger::layout::{Bin, Partner, SiteCounters, Thread, Waiting, Word};
use fpmpi_profile::ledger::units::{Peer, SiteId, Ticks};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// A key's hash picks one of 2 to this power slots.
const SLOT_BITS: u32 = 10;
/// Its entry is in that slot or in one of the next, up to this many in all.
const WAYS: usize = 8;

/// What an entry is found by.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Key {
    pub caller: usize,
    /// The communicator, window or file; 0 if the routine has none.
    pub handle: Handle,
    /// The region, the level of `MPI_Pcontrol` and the routine, in one word so that one comparison serves. The routine
    /// is part of the key because one instruction can call many through a pointer.
    context: u32,
}

const LEVEL_BITS: u32 = 9;
/// The table of regions ends at about 2,000 ids.
const REGION_BITS: u32 = 13;
const _: () = assert!(ROUTINES.len() <= 1 << (32 - REGION_BITS - LEVEL_BITS));

impl Key {
    #[inline(always)]
    pub fn new(routine: RoutineId, caller: usize, handle: Handle, region: u32, level: Level) -> Self {
        let context = ((routine as u32) << (REGION_BITS + LEVEL_BITS)) + (region << LEVEL_BITS) + level.0;
        Self { caller, handle, context }
    }

    #[inline(always)]
    pub fn routine(self) -> RoutineId {
        (self.context >> (REGION_BITS + LEVEL_BITS)) as RoutineId
    }

    pub fn level(self) -> Level {
        Level(self.context % (1 << LEVEL_BITS))
    }

    #[inline(always)]
    fn first_slot(self) -> usize {
        let mixed = (self.caller as u32).wrapping_add(self.handle as u32).wrapping_add(self.context);
        (mixed.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
    }
}

/// A call's view of the settings and of its communicator. One that is not recorded has scratch records, and so takes
/// the same path as one that is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resolved {
    pub key: Key,
    /// The entry is stale once the epoch of the key's handle has advanced.
    pub epoch: EpochSeen,
    pub thread_state: &'static ThreadState,
    pub thread: &'static Thread,
    pub mpi: &'static Mpi,
    pub counters: Counters,
    /// `SiteId::NONE` if the call is not recorded.
    pub site_id: SiteId,
    pub polls: &'static PollHistory,
    pub site: &'static Site,
    /// How far above the shortest a call may take before it counts as waiting; the maximum turns estimates off.
    pub slack_ticks: Ticks,
    /// All ones if partners' volumes are recorded, and otherwise 0.
    pub volume_mask: u64,
    pub records_partners: bool,
    /// Recording is on and the call is the program's own, even if its routine is excluded.
    pub is_recording: bool,
    /// Another call may be given a request's handle before this one returns, so a Wait or Test must claim its requests.
    pub claims_requests: bool,
    /// How this collective joins its communicator's batches.
    pub sync: Option<Method>,
    /// The communicator's; 0 without one.
    pub comm_key: u64,
    pub shape: Shape,
    pub collectives: &'static Word,
}

pub const UNKNOWN_SIZE: u64 = u64::MAX;

/// What an entry remembers of its latest call, since a site mostly repeats its arguments. Each part is looked up anew,
/// without a lock, when they differ.
#[repr(C)]
pub struct Memo {
    /// The rank argument, widened so that a new entry can hold one that no call has.
    pub rank: Cell<i64>,
    /// That rank as a peer of the ledger, and the record of the traffic with it once there has been some.
    pub peer: Cell<Peer>,
    pub partner: Cell<Option<&'static Partner>>,
    pub datatype: Cell<Datatype>,
    pub datatype_epoch: Cell<EpochSeen>,
    /// The datatype's size, once a call has succeeded with it.
    pub type_bytes: Cell<u64>,
    /// A length with its bin, and one with its floor.
    pub bin: Cell<(u64, &'static Bin)>,
    pub floor: Cell<(u64, &'static Cell<Floor>)>,
    /// Of a Wait or Test: the site that `bin` belongs to, with its id.
    pub receiver: Cell<(SiteId, &'static SiteCounters)>,
    /// The record of the latest wait.
    pub waiting: Cell<Option<&'static Waiting>>,
}

impl Memo {
    fn nothing(Resolved { counters, site, .. }: Resolved) -> Self {
        Self {
            rank: Cell::new(i64::MIN),
            peer: Cell::new(Peer::NONE),
            partner: Cell::new(None),
            datatype: Cell::new(Datatype(0)),
            datatype_epoch: Cell::new(EpochSeen::STALE),
            type_bytes: Cell::new(UNKNOWN_SIZE),
            bin: Cell::new((UNKNOWN_SIZE, &counters.histograms.sizes[0])),
            floor: Cell::new((0, site.floors.of(0))),
            receiver: Cell::new((SiteId::NONE, counters.site)),
            waiting: Cell::new(None),
        }
    }

    fn copy_from(&self, other: Self) {
        let Self { rank, peer, partner, datatype, datatype_epoch, type_bytes, bin, floor, receiver, waiting } = other;
        self.rank.swap(&rank);
        self.peer.swap(&peer);
        self.partner.swap(&partner);
        self.datatype.swap(&datatype);
        self.datatype_epoch.swap(&datatype_epoch);
        self.type_bytes.swap(&type_bytes);
        self.bin.swap(&bin);
        self.floor.swap(&floor);
        self.receiver.swap(&receiver);
        self.waiting.swap(&waiting);
    }
}

#[repr(C, align(64))]
pub struct CacheEntry {
    pub resolved: Cell<Resolved>,
    pub memo: Memo,
    pub comm: RefCell<Option<Arc<Comm>>>,
    pub peers: RefCell<Option<Rc<Peers>>>,
}

impl CacheEntry {
    pub fn new(resolved: Resolved, peers: Option<Rc<Peers>>) -> Self {
        let comm = peers.as_ref().map(|peers| peers.comm.clone());
        Self { resolved: resolved.into(), memo: Memo::nothing(resolved), comm: comm.into(), peers: peers.into() }
    }

    #[inline(always)]
    fn serves(&self, wanted: Key, has_handle: bool) -> bool {
        let Resolved { key, epoch, .. } = self.resolved.get();
        key.caller == wanted.caller
            && key.context == wanted.context
            && (!has_handle || key.handle == wanted.handle)
            && epoch.is_current()
    }
}

impl Resolved {
    /// Where every entry starts: unrecorded, and fit for a call inside another call.
    pub fn blank(thread_state: &'static ThreadState, key: Key) -> Self {
        let unrecorded = &thread_state.unrecorded;
        Self {
            key,
            epoch: EpochSeen::STALE,
            thread_state,
            thread: unrecorded.thread,
            mpi: thread_state.recorder.mpi,
            counters: unrecorded.counters,
            site_id: SiteId::NONE,
            polls: &unrecorded.polls,
            site: &unrecorded.site,
            slack_ticks: Ticks::MAX,
            volume_mask: 0,
            records_partners: false,
            is_recording: false,
            claims_requests: true,
            sync: None,
            comm_key: 0,
            shape: Shape::default(),
            collectives: &unrecorded.collectives,
        }
    }
}

type Slot = Cell<Option<&'static CacheEntry>>;

/// An entry takes memory from its first use, so a thread pays for the sites that it has.
pub struct CallCache([Slot; (1 << SLOT_BITS) + WAYS]);

impl CallCache {
    pub fn new() -> Self {
        Self([const { Cell::new(None) }; (1 << SLOT_BITS) + WAYS])
    }

    #[inline(always)]
    fn ways(&self, key: Key) -> &[Slot] {
        &self.0[key.first_slot()..][..WAYS]
    }

    /// `has_handle` is false for a routine without one, and saves a comparison.
    #[inline(always)]
    pub fn find(&self, key: Key, has_handle: bool) -> Option<&'static CacheEntry> {
        let ways = self.ways(key);
        let first = ways[0].get()?;
        if first.serves(key, has_handle) {
            return Some(first);
        }
        seldom();
        ways[1..].iter().map_while(Cell::get).find(|entry| entry.serves(key, has_handle))
    }

    /// Puts `new` in the place of a stale entry, or else of the one that the number `random` picks.
    pub fn insert(&self, new: CacheEntry, random: usize) -> &'static CacheEntry {
        let ways = self.ways(new.resolved.get().key);
        let is_free = |way: &&Slot| way.get().is_none_or(|old| !old.resolved.get().epoch.is_current());
        let way = ways.iter().find(is_free).unwrap_or(&ways[random % WAYS]);
        let Some(entry) = way.get() else {
            let entry = &*Box::leak(Box::new(new));
            way.set(Some(entry));
            return entry;
        };
        entry.resolved.swap(&new.resolved);
        entry.memo.copy_from(new.memo);
        entry.comm.swap(&new.comm);
        entry.peers.swap(&new.peers);
        entry
    }
}
