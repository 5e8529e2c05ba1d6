//! The rank's samples in the ledger, by function.
//!
//! A sample is booked at once, so that it survives a kill. When its compute interval ends, it moves to a record that also
//! says which call ended it and how long it was.

use crate::collectors::call_paths::paths::PathId;
use crate::collectors::stacks::addresses::ModuleOffset;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::{CodeStatus, Samples, omission};
use fpmpi_profile::ledger::units::Nanos;
use fpmpi_profile::model::Location;
use rustc_hash::FxHashMap;

const MAX_FUNCTIONS: usize = 1792;
/// Records that have a path.
const MAX_DETAILS: usize = 1792;

/// The samples of one function in a compute interval that has not ended.
pub struct OpenSamples {
    record: &'static Samples,
    samples: u64,
    ns: Nanos,
}

/// By the addresses of their records.
pub type OpenInterval = FxHashMap<usize, OpenSamples>;

pub struct Functions {
    ledger: &'static Ledger,
    status: &'static CodeStatus,
    by_function: FxHashMap<ModuleOffset, &'static Samples>,
    /// By the address of the function's record, the path and the bucket.
    details: FxHashMap<(usize, PathId, u32), &'static Samples>,
}

fn new_record(ledger: &Ledger, function: ModuleOffset, path: PathId, bucket: u64) -> &'static Samples {
    ledger.append(|record: &Samples| {
        record.module.set(function.module);
        record.offset.set(function.offset);
        record.path.set(path.into());
        record.bucket.set(bucket);
    })
}

impl Functions {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        Self { ledger, status, by_function: FxHashMap::default(), details: FxHashMap::default() }
    }

    /// Books a sample that stands for `ns`.
    pub fn book(&mut self, mut function: ModuleOffset, ns: Nanos, interval: &mut OpenInterval) {
        if self.by_function.len() + 1 >= MAX_FUNCTIONS && !self.by_function.contains_key(&function) {
            self.status.omit(omission::FUNCTIONS_FULL);
            function = ModuleOffset { module: 0, offset: Location::OTHER_SITES };
        }
        let record = *self.by_function.entry(function).or_insert_with(|| new_record(self.ledger, function, 0, 0));
        record.samples.add(1);
        record.ns.add(ns);
        let open = interval.entry(std::ptr::from_ref(record) as usize).or_insert(OpenSamples {
            record,
            samples: 0,
            ns: Nanos::ZERO,
        });
        open.samples += 1;
        open.ns += ns;
    }

    /// Once this is so, no sample moves: to go on with only the known records would favour the usual intervals.
    fn is_coarse(&self) -> bool {
        self.details.len() >= MAX_DETAILS
    }

    /// Moves the samples of a compute interval to the path that ended it.
    pub fn end_interval(&mut self, interval: &mut OpenInterval, path: PathId, bucket: u64) {
        for (address, OpenSamples { record, samples, ns }) in interval.drain() {
            if self.is_coarse() {
                self.status.samples_coarse.set(1);
                return;
            }
            let function = ModuleOffset { module: record.module.get(), offset: record.offset.get() };
            let new = || new_record(self.ledger, function, path, bucket);
            let detail = self.details.entry((address, path, bucket as u32)).or_insert_with(new);
            record.samples.set(record.samples.get().wrapping_sub(samples));
            detail.samples.add(samples);
            record.ns.set(record.ns.get().wrapping_sub(ns));
            detail.ns.add(ns);
        }
    }
}
