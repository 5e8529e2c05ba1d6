//! One thread's part of the ledger, with its caches. No other thread touches it until this one ends.

use super::Recorder;
use super::call_cache::CallCache;
use super::first_sends::FirstSends;
use super::peers::{KnownComms, Peers};
use super::poll_history::PollHistory;
use super::polls::PollRun;
use super::regions::OpenRegions;
use super::site::{Counters, Site, SiteKey};
use super::site_table::RecordedSite;
use super::timeline::Timeline;
use super::trace::Tracer;
use crate::abi::arguments::Scope;
use crate::collectors::Sampler;
use crate::guard::catch_panic;
use crate::ledger::{UNKNOWN_CALLERS, scratch};
use crate::objects::requests::SnapshotBuffers;
use crate::objects::{COMMUNICATORS, Matched};
use crate::os::clock::{self, Rate};
use crate::os::stack::on_own_stack;
use crate::os::thread_word::{self, Holds, ThreadWord};
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::{self, Histograms, Partner, Thread, Waiting, Word};
use fpmpi_profile::ledger::outliers::Longest;
use fpmpi_profile::ledger::units::{Nanos, Peer, SiteId, Ticks};
use once_cell::race::OnceRef;
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

const MAX_SITES: usize = 8192;

/// The shortest excess over the usual time that counts as waiting.
const SLACK_NS: Nanos = Nanos(1000);
/// The least length of a slice of the timeline.
const FIRST_SLICE_NS: Nanos = Nanos(500_000);

#[derive(Default)]
struct Tables {
    sites: FxHashMap<SiteKey, &'static Site>,
    histograms: FxHashMap<RoutineId, &'static Histograms>,
    site_counters: Vec<&'static layout::SiteCounters>,
    partners: FxHashMap<(Peer, u64), &'static Partner>,
    waits: FxHashMap<(SiteId, Peer), &'static Waiting>,
    named_waits: u32,
}

/// What calls that are not recorded write to, in place of records of the ledger.
pub(super) struct Unrecorded {
    /// For a call inside another call.
    pub thread: &'static Thread,
    pub counters: Counters,
    pub partner: &'static Partner,
    pub collectives: Word,
    pub site: Site,
    pub polls: PollHistory,
}

impl Unrecorded {
    fn new() -> Self {
        // Histograms are large, and nothing reads these, so all threads share them.
        static HISTOGRAMS: OnceRef<'static, Histograms> = OnceRef::new();
        let counters = Counters { site: scratch(), histograms: HISTOGRAMS.get_or_init(scratch) };
        Self {
            thread: scratch(),
            counters,
            partner: scratch(),
            collectives: Word::default(),
            site: Site::new(SiteKey::default()),
            polls: PollHistory::new(counters),
        }
    }
}

/// What every call reads comes first.
#[repr(C)]
pub struct ThreadState {
    /// The id of the innermost open region, or 0.
    pub(super) region: Cell<u32>,
    pub(super) thread: &'static Thread,
    pub(super) timeline: Timeline,
    pub(super) sampler: Sampler,
    pub(super) call_cache: CallCache,
    pub(super) poll_run: PollRun,
    pub(super) id: u64,
    pub snapshot_buffers: Cell<Option<&'static mut SnapshotBuffers>>,
    pub recorder: &'static Recorder,
    pub(super) rate: Cell<Rate>,
    pub(super) slack_ticks: Ticks,
    /// How many calls have come to a wrapper in the present pause of recording.
    pub(super) calls_in_pause: Cell<u32>,
    pub(super) regions: RefCell<OpenRegions>,
    pub matched: Matched,
    pub(super) first_sends: FirstSends,
    pub(super) unrecorded: Unrecorded,
    pub(super) tracer: Option<Tracer>,
    /// Made when there is something to keep.
    pub(super) longest: OnceCell<&'static Longest>,
    tables: RefCell<Tables>,
    comms: KnownComms,
}

impl Holds for ThreadWord {
    type Value = ThreadState;

    fn end_thread(thread_state: &ThreadState) {
        on_own_stack(|| catch_panic(|| thread_state.end_thread()));
    }
}

impl ThreadState {
    /// The calling thread's state.
    pub fn current(recorder: &'static Recorder) -> &'static Self {
        match thread_word::get() {
            Some(state) => state,
            None => on_own_stack(|| thread_word::get_or(|| Self::new(recorder))),
        }
    }

    /// Never inlined, since its frame is too large for the program's stack.
    #[inline(never)]
    fn new(recorder: &'static Recorder) -> &'static Self {
        let mut threads = recorder.threads.lock();
        let (id, rate) = (threads.len() as u64 + 1, *recorder.first_rate.get_or_init(|| recorder.rate()));
        let slice_ticks = rate.ticks(FIRST_SLICE_NS).next_power_of_two();
        let thread = recorder.ledger.append(|thread: &Thread| {
            thread.id.set(id);
            thread.slice_ticks.set(slice_ticks);
        });
        threads.push(thread);
        let (header, tracer) = (recorder.ledger.header, Tracer::new(recorder, id, rate));
        let times_all_polls = recorder.exact_polls.load(Relaxed) || tracer.is_some();
        Box::leak(Box::new(Self {
            region: Cell::new(0),
            thread,
            timeline: Timeline::new(header.start.ticks.get(), slice_ticks),
            sampler: Sampler::new(thread, rate),
            call_cache: CallCache::new(),
            poll_run: PollRun::new(times_all_polls, header.call_cost_milliticks.get(), rate),
            id,
            snapshot_buffers: Cell::new(None),
            recorder,
            rate: Cell::new(rate),
            slack_ticks: rate.ticks(SLACK_NS),
            calls_in_pause: Cell::new(0),
            regions: RefCell::default(),
            matched: Matched::default(),
            first_sends: FirstSends::default(),
            unrecorded: Unrecorded::new(),
            tracer,
            longest: OnceCell::new(),
            tables: RefCell::default(),
            comms: KnownComms::default(),
        }))
    }

    /// Leaves the state as the next thread expects to find it.
    fn end_thread(&self) {
        self.finish_polls();
        self.sampler.end_thread();
        self.thread.entered_ticks.set(Ticks::ZERO);
        while self.end_region() {}
    }

    /// Books the time of the polls that have only been counted, for a thread that will make no more calls.
    pub(super) fn finish_polls(&self) {
        if self.thread.is_in_run_of_polls() {
            let now = clock::ticks();
            self.skip_pauses(now);
            self.end_block_of_polls(now, false);
        }
    }

    /// Brings the timeline up to the `end` of a call, and renews the rank's sign of life.
    #[cold]
    #[inline(never)]
    pub(super) fn mark_timeline(&self, start: Ticks, end: Ticks) {
        on_own_stack(|| {
            let total_ticks = self.tables.borrow().site_counters.iter().map(|site| site.ticks.get()).sum();
            self.timeline.mark(self.thread, total_ticks, start, end);
            self.rate.set(self.recorder.rate());
            self.recorder.ledger.stamp();
        });
    }

    /// The site with this key; once the table is full, the one that new callers share. This and the next need the
    /// library's own stack.
    pub(super) fn site(&self, mut key: SiteKey) -> &'static Site {
        let sites = &mut self.tables.borrow_mut().sites;
        if sites.len() >= MAX_SITES && !sites.contains_key(&key) {
            key.caller = UNKNOWN_CALLERS;
        }
        sites.entry(key).or_insert_with(|| Box::leak(Box::new(Site::new(key))))
    }

    /// The site's records in the ledger. `place` is its module and offset, if they are already known.
    pub(super) fn counters(&self, site: &Site, place: Option<(u64, u64)>) -> Counters {
        if let Some(counters) = site.counters.get() {
            return counters;
        }
        let (ledger, key, tables) = (&self.recorder.ledger, site.key, &mut *self.tables.borrow_mut());
        let place = place.filter(|_| key.caller != UNKNOWN_CALLERS).unwrap_or_else(|| ledger.locate(key.caller));
        let histograms = *tables.histograms.entry(key.routine).or_insert_with(|| ledger.append_histograms(key.routine));
        let counters = self.recorder.sites.add(ledger, key, self.id, place, histograms);
        tables.site_counters.extend(counters.map(|counters| counters.site));
        let counters = counters.unwrap_or(self.unrecorded.counters);
        site.counters.set(Some(counters));
        counters
    }

    /// Where this thread books to the site with this id: the site itself, or its twin if it is another thread's.
    #[inline(always)]
    pub fn own_counters(&self, site_id: SiteId) -> Option<Counters> {
        let entry = self.recorder.sites.by_id(site_id)?;
        Some(if entry.counters.site.thread.get() == self.id { entry.counters } else { self.twin(entry) })
    }

    #[inline(never)]
    fn twin(&self, entry: &RecordedSite) -> Counters {
        let known = self.tables.borrow().sites.get(&entry.key).and_then(|site| site.counters.get());
        let place = (entry.counters.site.module.get(), entry.counters.site.offset.get());
        known.unwrap_or_else(|| on_own_stack(|| self.counters(self.site(entry.key), Some(place))))
    }

    /// The communicator of a handle that the program is using now, even if we did not see it made. This needs the
    /// library's own stack.
    pub fn adopted_comm(&self, scope: Scope) -> Option<Rc<Peers>> {
        self.known_comm(scope).or_else(|| {
            COMMUNICATORS.adopt(self.recorder.mpi, &self.recorder.ledger, scope.tidy(self.recorder.mpi))?;
            self.known_comm(scope)
        })
    }

    pub fn known_comm(&self, scope: Scope) -> Option<Rc<Peers>> {
        self.comms.get(scope.tidy(self.recorder.mpi))
    }

    /// How many point-to-point messages this thread has sent to a peer.
    pub(super) fn messages_to(&self, peer: Peer) -> u64 {
        self.tables.borrow().partners.get(&(peer, layout::route::SEND)).map_or(0, |partner| partner.messages.get())
    }

    /// The record of this thread's traffic with a peer.
    pub(super) fn partner(&self, peer: Peer, route: u64) -> &'static Partner {
        let known = self.tables.borrow().partners.get(&(peer, route)).copied();
        known.unwrap_or_else(|| {
            on_own_stack(|| {
                let partner = self.recorder.ledger.append(|partner: &Partner| {
                    partner.peer.set(peer);
                    partner.route.set(route);
                });
                self.tables.borrow_mut().partners.insert((peer, route), partner);
                partner
            })
        })
    }

    /// The record for a wait of `ns` in `site`. To bound their number, a peer gets a record of its own only for a
    /// wait above a threshold, which doubles with every 256 records.
    pub(super) fn waiting(&self, site_id: SiteId, mut peer: Peer, ns: Nanos) -> &'static Waiting {
        let tables = &mut *self.tables.borrow_mut();
        if let Some(known) = tables.waits.get(&(site_id, peer)) {
            return known;
        }
        if peer.world_rank().is_some() && ns.0 >> (tables.named_waits / 256).min(63) >= 1000 {
            tables.named_waits += 1;
        } else {
            peer = Peer::NONE;
        }
        if let Some(known) = tables.waits.get(&(site_id, peer)) {
            return known;
        }
        on_own_stack(|| {
            let waiting = self.recorder.ledger.append(|waiting: &Waiting| {
                waiting.site_id.set(site_id);
                waiting.peer.set(peer);
            });
            tables.waits.insert((site_id, peer), waiting);
            waiting
        })
    }
}
