//! The rank's samples in the ledger, by function and chain of callers.

use crate::collectors::stacks::addresses::ModuleOffset;
use crate::collectors::stacks::tree::CallerTree;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::{CodeStatus, Computing, omission};
use fpmpi_profile::model::Location;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// What a hash table of 4,096 slots holds.
const MAX_RECORDS: usize = 3584;
/// Samples have this much of the tree of callers, beside what the paths of MPI calls have.
const MAX_CALLERS: usize = 7168;
/// When half of either is used, a new path keeps this many callers, so that the rest lasts longer.
const FEW_CALLERS: usize = 4;

pub struct ComputingPaths {
    ledger: &'static Ledger,
    status: &'static CodeStatus,
    /// By a hash of the function and its callers.
    records: FxHashMap<u64, &'static Computing>,
    added_callers: usize,
}

impl ComputingPaths {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        Self { ledger, status, records: FxHashMap::default(), added_callers: 0 }
    }

    /// The record of a function with these callers, innermost first, or with as many of them as there is room for.
    /// `kind` is one of [`sample_kind`](fpmpi_profile::ledger::code_layout::sample_kind).
    pub fn record(
        &mut self,
        tree: &mut CallerTree,
        function: ModuleOffset,
        kind: u64,
        callers: &[ModuleOffset],
    ) -> &'static Computing {
        let key = FxBuildHasher.hash_one((function, kind, callers));
        if let Some(record) = self.records.get(&key) {
            return record;
        }
        let used_quarters = (self.records.len() * 4 / MAX_RECORDS).max(self.added_callers * 4 / MAX_CALLERS);
        let room = match used_quarters {
            0 | 1 => callers.len(),
            2 => FEW_CALLERS,
            _ => 0,
        };
        if callers.len() > room {
            self.status.omit(omission::PATHS_FULL);
            return self.record(tree, function, kind, &callers[..room]);
        }
        let other_functions = ModuleOffset { module: 0, offset: Location::OTHER_SITES };
        if self.records.len() + 1 >= MAX_RECORDS && function != other_functions {
            self.status.omit(omission::FUNCTIONS_FULL);
            return self.record(tree, other_functions, kind, &[]);
        }
        let caller = tree.intern(callers, &mut self.added_callers);
        let record = self.ledger.append(|record: &Computing| {
            record.module.set(function.module);
            record.offset.set(function.offset);
            record.caller.set(caller.into());
            record.kind.set(kind);
        });
        self.records.insert(key, record);
        record
    }
}
