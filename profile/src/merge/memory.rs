//! The curves of the ranks' memory.

use crate::ledger::Ledger;
use crate::model::{MemoryCurve, Profile};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// A larger job keeps the curves of the ranks that ended with the most memory.
pub const MAX_MEMORY_CURVES: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryCurves(Vec<MemoryCurve>);

impl MemoryCurves {
    pub fn of(ledger: &Ledger) -> Self {
        Self(Vec::from_iter(ledger.memory_curve()))
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
        self.0.sort_by_key(|curve| (Reverse(curve.resident_kb.last().copied()), curve.rank));
        self.0.truncate(MAX_MEMORY_CURVES);
    }

    pub fn finish(mut self, profile: &mut Profile) {
        self.0.sort_by_key(|curve| curve.rank);
        profile.memory = self.0;
    }
}
