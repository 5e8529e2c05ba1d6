//! One thread's part of the ledger, with its caches. No other thread touches it until this one ends.

use super::Recorder;
use super::call_cache::{self, CallCache};
use super::regions::OpenRegions;
use super::site::{Counters, Site, SiteKey};
use super::site_table::RecordedSite;
use super::spin::Spin;
use super::timeline::Timeline;
use super::trace::Tracer;
use crate::abi::arguments::{Datatype, Scope};
use crate::collectors::Sampler;
use crate::ledger::{UNKNOWN_CALLERS, scratch};
use crate::objects::requests::SnapshotBuffers;
use crate::objects::{COMM_EPOCH, COMMUNICATORS, Comm, EPOCH, Matched, TypeSizes};
use crate::os::clock::Rate;
use crate::os::thread_word;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::{self, Histograms, Partner, Thread, Waiting, Word, peer};
use fpmpi_profile::ledger::moments::Longest;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::hash_map::Entry;
use std::sync::Arc;

const MAX_SITES: usize = 8192;

/// The shortest excess over the usual time that counts as waiting.
const SLACK_NS: u64 = 1000;

#[derive(Default)]
struct Tables {
    sites: FxHashMap<SiteKey, &'static Site>,
    histograms: FxHashMap<RoutineId, &'static Histograms>,
    site_counters: Vec<&'static layout::SiteCounters>,
    partners: FxHashMap<(u64, u64), &'static Partner>,
    waits: FxHashMap<(u64, u64), &'static Waiting>,
    named_waits: u32,
}

#[repr(C)]
pub struct ThreadState {
    /// Added to the epoch, it makes cache entries from another region stale.
    pub region_salt: Cell<u64>,
    pub timeline: Timeline,
    pub spin: Spin,
    pub sampler: Sampler,
    pub id: u64,
    pub thread: &'static Thread,
    pub snapshot_buffers: Cell<Option<&'static mut SnapshotBuffers>>,
    pub recorder: &'static Recorder,
    pub rate: Cell<Rate>,
    pub slack_ticks: u64,
    /// A loop that takes no longer than this between two timed polls does next to nothing but poll.
    pub idle_gap_ticks: u64,
    pub skips_readings: bool,
    pub regions: RefCell<OpenRegions>,
    pub matched: Matched,
    /// What calls that are not recorded write to.
    pub nested_thread: &'static Thread,
    pub unrecorded: Counters,
    pub uncounted: &'static Word,
    pub unrecorded_partner: &'static Partner,
    pub(super) nowhere: &'static Site,
    pub(super) tracer: Option<Tracer>,
    /// Made when there is something to keep.
    pub(super) longest: OnceCell<&'static Longest>,
    tables: RefCell<Tables>,
    comms: RefCell<KnownComms>,
    types: TypeSizes,
}

/// A copy of what the thread has used of the table of communicators, so that it need not take that lock.
#[derive(Default)]
struct KnownComms {
    epoch: u64,
    by_scope: FxHashMap<Scope, Arc<Comm>>,
    /// World ranks by communicator's serial and rank.
    peers: FxHashMap<(u64, i32), u64>,
}

impl ThreadState {
    pub(super) fn call_cache(recorder: &'static Recorder) -> &'static CallCache {
        thread_word::get_or(|| call_cache::new_call_cache(Self::new(recorder)))
    }

    /// This thread's thread state.
    pub fn current(recorder: &'static Recorder) -> &'static Self {
        call_cache::thread_state_of(Self::call_cache(recorder))
    }

    fn new(recorder: &'static Recorder) -> Self {
        let mut threads = recorder.threads.lock();
        let (id, rate) = (threads.len() as u64 + 1, *recorder.first_rate.get_or_init(|| recorder.rate()));
        let slice_ticks = rate.ticks(500_000).next_power_of_two();
        let thread = recorder.ledger.append(|thread: &Thread| {
            thread.id.set(id);
            thread.slice_ticks.set(slice_ticks);
        });
        threads.push(thread);
        Self {
            region_salt: 0.into(),
            timeline: Timeline::new(recorder.ledger.header.start.ticks.get(), slice_ticks),
            sampler: Sampler::new(thread, rate),
            id,
            thread,
            snapshot_buffers: None.into(),
            recorder,
            rate: rate.into(),
            spin: Spin::new(rate.ticks(SLACK_NS)),
            idle_gap_ticks: recorder.ledger.header.call_cost_milliticks.get() * 3 / 2000,
            skips_readings: !recorder.exact_polls.load(std::sync::atomic::Ordering::Relaxed),
            slack_ticks: rate.ticks(SLACK_NS),
            regions: RefCell::default(),
            matched: Matched::default(),
            nested_thread: scratch(),
            unrecorded: Counters { site: scratch(), histograms: scratch() },
            uncounted: scratch(),
            unrecorded_partner: scratch(),
            nowhere: Box::leak(Box::new(Site::new(
                SiteKey { caller: 0, tenant: 0, routine: 0, region: 0, communicator: 0 },
                scratch(),
            ))),
            tracer: Tracer::new(recorder, id, rate),
            longest: OnceCell::new(),
            tables: RefCell::default(),
            comms: RefCell::default(),
            types: TypeSizes::new(),
        }
    }

    /// Leaves the thread state as the next thread expects to find it.
    pub fn end_thread(&self) {
        self.sampler.end_thread();
        self.thread.entered_ticks.set(0);
        while self.end_region() {}
    }

    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        EPOCH.get().wrapping_add(self.region_salt.get())
    }

    /// The site with this key; once the table is full, the one that new callers share.
    pub fn site(&self, mut key: SiteKey) -> &'static Site {
        let sites = &mut self.tables.borrow_mut().sites;
        if sites.len() >= MAX_SITES && !sites.contains_key(&key) {
            key.caller = UNKNOWN_CALLERS;
        }
        sites.entry(key).or_insert_with(|| Box::leak(Box::new(Site::new(key, self.unrecorded.site))))
    }

    /// The site's records in the ledger. `place` is its module and offset, if they are already known.
    pub fn counters(&self, site: &Site, place: Option<(u64, u64)>) -> Counters {
        if let Some(counters) = site.counters.get() {
            return counters;
        }
        let (ledger, key, tables) = (&self.recorder.ledger, site.key, &mut *self.tables.borrow_mut());
        let place = place.filter(|_| key.caller != UNKNOWN_CALLERS).unwrap_or_else(|| ledger.locate(key.caller));
        let histograms = *tables.histograms.entry(key.routine).or_insert_with(|| ledger.append_histograms(key.routine));
        let counters = self.recorder.sites.add(ledger, key, self.id, place, histograms);
        tables.site_counters.extend(counters.map(|counters| counters.site));
        let counters = counters.unwrap_or(self.unrecorded);
        site.counters.set(Some(counters));
        counters
    }

    /// Where this thread books to the site with this id: the site itself, or its twin if it is another thread's.
    #[inline(always)]
    pub fn own_counters(&self, site_id: u64) -> Option<Counters> {
        let entry = self.recorder.sites.by_id(site_id)?;
        Some(if entry.counters.site.thread.get() == self.id { entry.counters } else { self.twin(entry) })
    }

    #[inline(never)]
    fn twin(&self, entry: &RecordedSite) -> Counters {
        self.counters(self.site(entry.key), Some((entry.counters.site.module.get(), entry.counters.site.offset.get())))
    }

    /// The thread's time in finished calls.
    pub fn total_ticks(&self) -> u64 {
        self.tables.borrow().site_counters.iter().map(|site_id| site_id.ticks.get()).sum()
    }

    /// The communicator of a handle that the program is using now, even if we did not see it made.
    pub fn comm(&self, scope: Scope) -> Option<Arc<Comm>> {
        self.known_comm(scope)
            .or_else(|| COMMUNICATORS.adopt(self.recorder.mpi, &self.recorder.ledger, scope.tidy(self.recorder.mpi)))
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
            Entry::Vacant(slot) => slot.insert(COMMUNICATORS.known(scope)?).clone(),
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
        self.types.get(self.recorder.mpi, datatype)
    }

    pub fn partner(&self, world: u64, route: u64) -> &'static Partner {
        self.tables.borrow_mut().partners.entry((world, route)).or_insert_with(|| {
            self.recorder.ledger.append(|partner: &Partner| {
                partner.peer.set(world);
                partner.route.set(route);
            })
        })
    }

    /// The record for a wait of `ns` in `site`. To bound their number, a peer gets a record of its own only for a
    /// wait above a threshold, which doubles with every 256 records.
    pub fn waiting(&self, site_id: u64, mut peer: u64, ns: u64) -> &'static Waiting {
        let tables = &mut *self.tables.borrow_mut();
        if let Some(known) = tables.waits.get(&(site_id, peer)) {
            return known;
        }
        if peer < peer::OUTSIDE && ns >> (tables.named_waits / 256).min(63) >= 1000 {
            tables.named_waits += 1;
        } else {
            peer = peer::NONE;
        }
        tables.waits.entry((site_id, peer)).or_insert_with(|| {
            self.recorder.ledger.append(|waiting: &Waiting| {
                waiting.site_id.set(site_id);
                waiting.peer.set(peer);
            })
        })
    }
}
