//! The sites of all of a rank's threads, by the ids that requests and batches remember them by.

use super::site::{Counters, SiteKey};
use crate::ledger::Ledger;
use crate::os::lock::Mutex;
use crate::os::static_ref::StaticRef;
use crate::sync::SITE_BITS;
use fpmpi_profile::ledger::layout::{Histograms, SiteCounters, Waiting, flag};
use fpmpi_profile::ledger::units::SiteId;
use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

const IDS: usize = 1 << SITE_BITS;
/// Memory for ids is taken in pages of this many.
const PAGE: usize = 512;

pub struct RecordedSite {
    pub key: SiteKey,
    pub counters: Counters,
}

pub struct SiteTable {
    pages: [OnceBox<[StaticRef<RecordedSite>; PAGE]>; IDS / PAGE],
    last_id: AtomicUsize,
    /// The records that hold measured waits, by the id of their communicator.
    measured: Mutex<FxHashMap<u32, Vec<&'static Waiting>>>,
}

impl SiteTable {
    pub(super) fn new() -> Self {
        Self { pages: [const { OnceBox::new() }; IDS / PAGE], last_id: 0.into(), measured: Mutex::default() }
    }

    #[inline(always)]
    pub fn by_id(&self, id: SiteId) -> Option<&'static RecordedSite> {
        let index = id.0 as usize;
        self.pages[index % IDS / PAGE].get()?[index % PAGE].get()
    }

    pub fn all(&self) -> impl Iterator<Item = &'static RecordedSite> {
        (1..=self.last_id.load(Ordering::Acquire) as u64).filter_map(|id| self.by_id(SiteId(id)))
    }

    /// The counters of a new site at this module and offset, unless the rank has no ids left.
    pub(super) fn add(
        &self,
        ledger: &Ledger,
        key: SiteKey,
        thread: u64,
        (module, offset): (u64, u64),
        histograms: &'static Histograms,
    ) -> Option<Counters> {
        let next = |last| (last + 1 < IDS).then_some(last + 1);
        let Ok(id) = self.last_id.fetch_update(Ordering::AcqRel, Ordering::Acquire, next).map(|last| last + 1) else {
            ledger.set_flag(flag::FULL);
            return None;
        };
        let site = ledger.append(|site: &SiteCounters| {
            site.id.set(SiteId(id as u64));
            site.thread.set(thread);
            site.routine.set(key.routine as u64);
            site.module.set(module);
            site.offset.set(offset);
            site.region.set(key.region.into());
            site.communicator.set(key.communicator.into());
        });
        let counters = Counters { site, histograms };
        let page = self.pages[id / PAGE].get_or_init(|| Box::new([const { StaticRef::empty() }; PAGE]));
        page[id % PAGE].set(Box::leak(Box::new(RecordedSite { key, counters })));
        Some(counters)
    }

    pub(super) fn note_measured(&self, waiting: &'static Waiting) {
        if let Some(site) = self.by_id(waiting.site_id.get()) {
            self.measured.lock().entry(site.key.communicator).or_default().push(waiting);
        }
    }

    pub(super) fn take_measured(&self, communicator: u32) -> Vec<&'static Waiting> {
        self.measured.lock().remove(&communicator).unwrap_or_default()
    }
}
