//! One thread's part of the ledger, with its caches. No other thread touches it until this one ends.

use super::ledger::scratch;
use super::regions::OpenRegions;
use super::site::{Binding, Site};
use super::tally::{self, Key, OTHER_SITES, Tally};
use super::timeline::Timeline;
use super::{EPOCH, Recorder, TYPE_EPOCH};
use crate::abi::arguments::{Datatype, Scope};
use crate::abi::{Mpi, Shape};
use crate::os::clock::Rate;
use crate::os::local;
use crate::routines::RoutineId;
use crate::semantics::communicators::{self, Comm};
use crate::semantics::completion::Spare;
use crate::semantics::point_to_point::Matched;
use fpmpi_profile::ledger::layout::{self, Histograms, Partner, Thread, Waiting, peer};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const MAX_SITES: usize = 8192;
const CACHED_SITES: usize = 512;
const CACHED_TYPES: usize = 64;
const CACHED_PEERS: usize = 256;

/// A slot of a direct-mapped cache of `slots`, a power of two.
#[inline(always)]
fn slot_of(key: usize, slots: usize) -> usize {
    ((key as u32).wrapping_mul(0x9e37_79b1) >> (32 - slots.ilog2())) as usize
}

#[derive(Clone, Copy, Default)]
struct CachedType {
    handle: usize,
    epoch: u64,
    bytes: u64,
}

/// What a rank of one communicator stands for.
pub struct CachedPeer {
    pub key: Cell<u64>,
    pub world: Cell<u64>,
    /// The records of sends and of one-sided calls, once there has been one.
    pub partners: [Cell<Option<&'static Partner>>; 2],
}

#[derive(Default)]
struct Tables {
    sites: FxHashMap<Key, &'static Site>,
    histograms: FxHashMap<RoutineId, &'static Histograms>,
    cells: Vec<&'static layout::Cell>,
    partners: FxHashMap<(u64, bool), &'static Partner>,
    waits: FxHashMap<(u64, u64), &'static Waiting>,
    named_waits: u32,
}

#[repr(C)]
pub struct Shard {
    pub thread: &'static Thread,
    pub mpi: &'static Mpi,
    /// Added to the epoch, it makes bindings from another region stale.
    pub region_salt: Cell<u64>,
    pub timeline: Timeline,
    pub id: u64,
    pub spare: Cell<Option<&'static mut Spare>>,
    pub recorder: &'static Recorder,
    pub rate: Cell<Rate>,
    /// What a call inside another call writes to.
    pub nested_thread: &'static Thread,
    pub unrecorded: Binding,
    pub regions: RefCell<OpenRegions>,
    pub matched: Matched,
    tables: RefCell<Tables>,
    comms: RefCell<(u64, FxHashMap<Scope, Arc<Comm>>)>,
    /// An empty slot holds a site that matches nothing.
    sites: [Cell<&'static Site>; CACHED_SITES],
    types: [Cell<CachedType>; CACHED_TYPES],
    peers: [CachedPeer; CACHED_PEERS],
}

/// Every shard's record, for the thread that watches for stalls.
pub static THREADS: parking_lot::Mutex<Vec<&'static Thread>> = parking_lot::Mutex::new(Vec::new());

impl Shard {
    /// This thread's shard.
    pub fn current(recorder: &'static Recorder) -> &'static Self {
        local::shard_or(|| Box::leak(Box::new(Self::new(recorder))))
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
        let unrecorded = Binding {
            signature: 0,
            handle: 0,
            stamp: 0,
            tally: Tally { cell: scratch(), histograms: scratch() },
            cell: 0,
            peer_base: 0,
            slack_ticks: u64::MAX,
            volume_mask: 0,
            partners: false,
            live: false,
            claims: true,
            sync: None,
            shape: Shape::default(),
            collectives: scratch(),
            scope: Scope::None,
        };
        let nowhere =
            Box::leak(Box::new(Site::new(Key { caller: 0, routine: 0, region: 0, communicator: 0 }, unrecorded)));
        Self {
            thread,
            mpi: recorder.mpi,
            region_salt: 0.into(),
            timeline: Timeline::new(recorder.ledger.header.start.ticks.get(), slice_ticks),
            id,
            spare: None.into(),
            recorder,
            rate: rate.into(),
            nested_thread: scratch(),
            unrecorded,
            regions: RefCell::default(),
            matched: Matched::default(),
            tables: RefCell::default(),
            comms: RefCell::default(),
            sites: [(); CACHED_SITES].map(|()| Cell::new(&*nowhere)),
            types: [(); CACHED_TYPES].map(|()| Cell::default()),
            peers: [(); CACHED_PEERS].map(|()| CachedPeer {
                key: u64::MAX.into(),
                world: 0.into(),
                partners: Default::default(),
            }),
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

    #[inline(always)]
    pub fn cached_site(&self, caller: usize, routine: RoutineId, handle: usize) -> &Cell<&'static Site> {
        &self.sites[slot_of(caller.wrapping_add(handle).wrapping_add(routine), CACHED_SITES)]
    }

    /// The site with this key; once the table is full, the one that new callers share.
    pub fn site(&self, mut key: Key) -> &'static Site {
        let sites = &mut self.tables.borrow_mut().sites;
        if sites.len() >= MAX_SITES && !sites.contains_key(&key) {
            key.caller = OTHER_SITES;
        }
        sites.entry(key).or_insert_with(|| Box::leak(Box::new(Site::new(key, self.unrecorded))))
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
        let tally = tally.unwrap_or(self.unrecorded.tally);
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
        self.known_comm(scope).or_else(|| communicators::adopt(self.recorder, scope.tidy(self.mpi)))
    }

    pub fn known_comm(&self, scope: Scope) -> Option<Arc<Comm>> {
        if scope == Scope::None {
            return None;
        }
        let (scope, (epoch, comms)) = (scope.tidy(self.mpi), &mut *self.comms.borrow_mut());
        if *epoch != EPOCH.get() {
            *epoch = EPOCH.get();
            comms.clear();
        }
        Some(match comms.entry(scope) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => slot.insert(communicators::known(scope)?).clone(),
        })
    }

    #[inline(always)]
    pub fn type_size(&self, datatype: Datatype) -> u64 {
        let slot = &self.types[slot_of(datatype.0, CACHED_TYPES)];
        let cached = slot.get();
        if cached.handle == datatype.0 && cached.epoch == TYPE_EPOCH.get() {
            cached.bytes
        } else {
            self.learn_type(slot, datatype)
        }
    }

    #[cold]
    fn learn_type(&self, slot: &Cell<CachedType>, datatype: Datatype) -> u64 {
        let (epoch, bytes) = (TYPE_EPOCH.get(), self.mpi.type_size(datatype));
        slot.set(CachedType { handle: datatype.0, epoch, bytes });
        bytes
    }

    #[inline(always)]
    pub fn cached_peer(&self, key: u64) -> &CachedPeer {
        &self.peers[key as usize % CACHED_PEERS]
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
                waiting.cell.set(cell);
                waiting.peer.set(peer);
            })
        })
    }
}
