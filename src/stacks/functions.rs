//! The rank's samples in the ledger, by function.
//!
//! A sample is booked at once, so that it survives a kill. When its stretch ends, it moves to a record that also
//! says which call ended it and how long it was.

use super::paths::PathId;
use super::places::Place;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::Samples;
use fpmpi_profile::model::Location;
use rustc_hash::FxHashMap;

const MAX_FUNCTIONS: usize = 1792;
/// Records that have a path.
const MAX_DETAILS: usize = 1792;

/// The samples of one function in a stretch that has not ended.
pub struct OpenSamples {
    record: &'static Samples,
    samples: u64,
    ns: u64,
}

/// By the addresses of their records.
pub type OpenStretch = FxHashMap<usize, OpenSamples>;

pub struct Functions {
    ledger: &'static Ledger,
    by_place: FxHashMap<Place, &'static Samples>,
    /// By the address of the function's record, the path and the bucket.
    details: FxHashMap<(usize, PathId, u32), &'static Samples>,
    pub is_full: bool,
}

fn new_record(ledger: &Ledger, place: Place, path: PathId, bucket: u64) -> &'static Samples {
    ledger.append(|record: &Samples| {
        record.module.set(place.module);
        record.offset.set(place.offset);
        record.path.set(path.into());
        record.bucket.set(bucket);
    })
}

impl Functions {
    pub fn new(ledger: &'static Ledger) -> Self {
        Self { ledger, by_place: FxHashMap::default(), details: FxHashMap::default(), is_full: false }
    }

    /// Books a sample that stands for `ns`.
    pub fn book(&mut self, mut place: Place, ns: u64, stretch: &mut OpenStretch) {
        if self.by_place.len() + 1 >= MAX_FUNCTIONS && !self.by_place.contains_key(&place) {
            (place, self.is_full) = (Place { module: 0, offset: Location::OTHER_SITES }, true);
        }
        let record = *self.by_place.entry(place).or_insert_with(|| new_record(self.ledger, place, 0, 0));
        record.samples.add(1);
        record.ns.add(ns);
        let open =
            stretch.entry(std::ptr::from_ref(record) as usize).or_insert(OpenSamples { record, samples: 0, ns: 0 });
        (open.samples, open.ns) = (open.samples + 1, open.ns + ns);
    }

    /// Once this is so, no sample moves: to go on with only the known records would favour the usual stretches.
    pub fn is_coarse(&self) -> bool {
        self.details.len() >= MAX_DETAILS
    }

    /// Moves the samples of a stretch to the path that ended it.
    pub fn end_stretch(&mut self, stretch: &mut OpenStretch, path: PathId, bucket: u64) {
        for (address, OpenSamples { record, samples, ns }) in stretch.drain() {
            if self.is_coarse() {
                return;
            }
            let place = Place { module: record.module.get(), offset: record.offset.get() };
            let new = || new_record(self.ledger, place, path, bucket);
            let detail = self.details.entry((address, path, bucket as u32)).or_insert_with(new);
            for (from, to, amount) in [(&record.samples, &detail.samples, samples), (&record.ns, &detail.ns, ns)] {
                from.set(from.get().wrapping_sub(amount));
                to.add(amount);
            }
        }
    }
}
