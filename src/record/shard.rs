//! One thread's part of the ledger, with its caches. No other thread touches it until this one ends.

use super::ledger::scratch;
use super::regions::OpenRegions;
use super::site::{self, Site, Slots};
use super::tally::{self, Key, OTHER_SITES, Tally};
use super::timeline::Timeline;
use super::{COMM_EPOCH, EPOCH, Recorder};
use crate::abi::arguments::{Datatype, Scope};
use crate::os::clock::Rate;
use crate::os::local;
use crate::routines::RoutineId;
use crate::semantics::communicators::{self, Comm};
use crate::semantics::holding::Spare;
use crate::semantics::point_to_point::Matched;
use fpmpi_profile::ledger::layout::{self, Histograms, Partner, Thread, Waiting, Word, peer};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const MAX_SITES: usize = 8192;
const CACHED_TYPES: usize = 64;

/// The shortest excess over the usual time that counts as waiting.
const SLACK_NS: u64 = 1000;

#[derive(Clone, Copy, Default)]
struct CachedType {
    handle: usize,
    epoch: u64,
    bytes: u64,
}

#[derive(Default)]
struct Tables {
    sites: FxHashMap<Key, &'static Site>,
    histograms: FxHashMap<RoutineId, &'static Histograms>,
    cells: Vec<&'static layout::SiteCounters>,
    partners: FxHashMap<(u64, bool), &'static Partner>,
    waits: FxHashMap<(u64, u64), &'static Waiting>,
    named_waits: u32,
}

#[repr(C)]
pub struct Shard {
    /// Added to the epoch, it makes bindings from another region stale.
    pub region_salt: Cell<u64>,
    pub timeline: Timeline,
    pub id: u64,
    pub thread: &'static Thread,
    pub spare: Cell<Option<&'static mut Spare>>,
    pub recorder: &'static Recorder,
    pub rate: Cell<Rate>,
    pub slack_ticks: u64,
    pub regions: RefCell<OpenRegions>,
    pub matched: Matched,
    /// What calls that are not recorded write to.
    pub nested_thread: &'static Thread,
    pub unrecorded: Tally,
    pub uncounted: &'static Word,
    pub unrecorded_partner: &'static Partner,
    pub(super) nowhere: &'static Site,
    tables: RefCell<Tables>,
    comms: RefCell<KnownComms>,
    types: [Cell<CachedType>; CACHED_TYPES],
}

/// A copy of what the thread has used of the table of communicators, so that it need not take that lock.
#[derive(Default)]
struct KnownComms {
    epoch: u64,
    by_scope: FxHashMap<Scope, Arc<Comm>>,
    /// World ranks by communicator's serial and rank.
    peers: FxHashMap<(u64, i32), u64>,
}

/// Every shard's record, for the thread that watches for stalls.
pub static THREADS: parking_lot::Mutex<Vec<&'static Thread>> = parking_lot::Mutex::new(Vec::new());

impl Shard {
    pub(super) fn slots(recorder: &'static Recorder) -> &'static Slots {
        local::slots_or(|| site::new_slots(Self::new(recorder)))
    }

    /// This thread's shard.
    pub fn current(recorder: &'static Recorder) -> &'static Self {
        site::shard_of(Self::slots(recorder))
    }

    fn new(recorder: &'static Recorder) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        // Every timeline has slices of the same length, so that they can be laid over each other.
        static FIRST_RATE: OnceLock<Rate> = OnceLock::new();
        let (id, rate) = (LAST_ID.fetch_add(1, Relaxed) + 1, *FIRST_RATE.get_or_init(|| recorder.rate()));
        let slice_ticks = rate.ticks(500_000).next_power_of_two();
        let thread = recorder.ledger.append(|thread: &Thread| {
            thread.id.set(id);
            thread.slice_ticks.set(slice_ticks);
        });
        THREADS.lock().push(thread);
        Self {
            region_salt: 0.into(),
            timeline: Timeline::new(recorder.ledger.header.start.ticks.get(), slice_ticks),
            id,
            thread,
            spare: None.into(),
            recorder,
            rate: rate.into(),
            slack_ticks: rate.ticks(SLACK_NS),
            regions: RefCell::default(),
            matched: Matched::default(),
            nested_thread: scratch(),
            unrecorded: Tally { cell: scratch(), histograms: scratch() },
            uncounted: scratch(),
            unrecorded_partner: scratch(),
            nowhere: Box::leak(Box::new(Site::new(Key { caller: 0, routine: 0, region: 0, communicator: 0 }))),
            tables: RefCell::default(),
            comms: RefCell::default(),
            types: [(); CACHED_TYPES].map(|()| Cell::default()),
        }
    }

    /// Leaves the shard as the next thread expects to find it.
    pub fn end_thread(&self) {
        self.thread.entered_ticks.set(0);
        while self.end_region() {}
    }

    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        EPOCH.get().wrapping_add(self.region_salt.get())
    }

    /// The site with this key; once the table is full, the one that new callers share.
    pub fn site(&self, mut key: Key) -> &'static Site {
        let sites = &mut self.tables.borrow_mut().sites;
        if sites.len() >= MAX_SITES && !sites.contains_key(&key) {
            key.caller = OTHER_SITES;
        }
        sites.entry(key).or_insert_with(|| Box::leak(Box::new(Site::new(key))))
    }

    /// The site's records in the ledger. `place` is its module and offset, if they are already known.
    pub fn tally(&self, site: &Site, place: Option<(u64, u64)>) -> Tally {
        if let Some(tally) = site.tally.get() {
            return tally;
        }
        let (ledger, key, tables) = (&self.recorder.ledger, site.key, &mut *self.tables.borrow_mut());
        let place = place.filter(|_| key.caller != OTHER_SITES).unwrap_or_else(|| tally::locate(ledger, key.caller));
        let histograms =
            *tables.histograms.entry(key.routine).or_insert_with(|| tally::new_histograms(ledger, key.routine));
        let tally = tally::new(ledger, key, self.id, place, histograms);
        tables.cells.extend(tally.map(|tally| tally.cell));
        let tally = tally.unwrap_or(self.unrecorded);
        site.tally.set(Some(tally));
        tally
    }

    /// Where this thread books to the cell with this id: the cell itself, or its twin if it is another thread's.
    #[inline(always)]
    pub fn own_tally(&self, cell: u64) -> Option<Tally> {
        let entry = tally::by_id(cell)?;
        Some(if entry.tally.cell.thread.get() == self.id { entry.tally } else { self.twin(entry) })
    }

    #[inline(never)]
    fn twin(&self, entry: &tally::Entry) -> Tally {
        self.tally(self.site(entry.key), Some((entry.tally.cell.module.get(), entry.tally.cell.offset.get())))
    }

    /// The thread's time in finished calls.
    pub fn total_ticks(&self) -> u64 {
        self.tables.borrow().cells.iter().map(|cell| cell.ticks.get()).sum()
    }

    /// The communicator of a handle that the program is using now, even if we did not see it made.
    pub fn comm(&self, scope: Scope) -> Option<Arc<Comm>> {
        self.known_comm(scope).or_else(|| communicators::adopt(self.recorder, scope.tidy(self.recorder.mpi)))
    }

    pub fn known_comm(&self, scope: Scope) -> Option<Arc<Comm>> {
        if scope == Scope::None {
            return None;
        }
        let (scope, comms) = (scope.tidy(self.recorder.mpi), &mut *self.comms.borrow_mut());
        if comms.epoch != COMM_EPOCH.get() {
            comms.epoch = COMM_EPOCH.get();
            comms.by_scope.clear();
            comms.peers.clear();
        }
        Some(match comms.by_scope.entry(scope) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(communicators::known(scope)?).clone(),
        })
    }

    /// The peer of the ledger that a rank argument stands for.
    pub fn world_rank(&self, comm: Option<&Comm>, rank: i32) -> u64 {
        match comm {
            _ if rank == self.recorder.mpi.constants.any_source => peer::ANY,
            None => peer::NONE,
            Some(comm) if comm.is_like_world => comm.world_rank(rank),
            Some(comm) => {
                *self.comms.borrow_mut().peers.entry((comm.serial, rank)).or_insert_with(|| comm.world_rank(rank))
            }
        }
    }

    pub fn type_size(&self, datatype: Datatype) -> u64 {
        let hash = (datatype.0 as u32).wrapping_mul(0x9e37_79b1) >> (32 - CACHED_TYPES.ilog2());
        let (slot, epoch) = (&self.types[hash as usize], EPOCH.get());
        if (slot.get().handle, slot.get().epoch) != (datatype.0, epoch) {
            slot.set(CachedType { handle: datatype.0, epoch, bytes: self.recorder.mpi.type_size(datatype) });
        }
        slot.get().bytes
    }

    pub fn partner(&self, world: u64, one_sided: bool) -> &'static Partner {
        self.tables.borrow_mut().partners.entry((world, one_sided)).or_insert_with(|| {
            self.recorder.ledger.append(|partner: &Partner| {
                partner.peer.set(world);
                partner.one_sided.set(one_sided.into());
            })
        })
    }

    /// The record for a wait of `ns` in `cell`. To bound their number, a peer gets a record of its own only for a
    /// wait above a threshold, which doubles with every 256 records.
    pub fn waiting(&self, cell: u64, mut peer: u64, ns: u64) -> &'static Waiting {
        let tables = &mut *self.tables.borrow_mut();
        if let Some(known) = tables.waits.get(&(cell, peer)) {
            return known;
        }
        if peer < peer::OUTSIDE && ns >> (tables.named_waits / 256).min(63) >= 1000 {
            tables.named_waits += 1;
        } else {
            peer = peer::NONE;
        }
        tables.waits.entry((cell, peer)).or_insert_with(|| {
            self.recorder.ledger.append(|waiting: &Waiting| {
                waiting.site_id.set(cell);
                waiting.peer.set(peer);
            })
        })
    }
}
