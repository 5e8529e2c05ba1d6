//! Where the ranks of a Python program were last seen. A script that ends by an exception still finalizes MPI.

use super::{Frame, MAX_CASES, add_stack, portable};
use crate::ledger::Ledger;
use crate::ledger::units::Nanos;
use crate::model::{Profile, ScriptState};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of the ranks that ended first, by their wall time and rank: whether the script had ended, and the stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scripts(BTreeMap<(Nanos, u32), (bool, Vec<Frame>)>);

impl Scripts {
    pub fn of(ledger: &Ledger) -> Self {
        let (stack, mut rows) = (ledger.last_seen_stack(), BTreeMap::new());
        if stack.iter().any(|frame| frame.python) && ledger.in_call().is_none() {
            let has_ended = ledger.records.checks.script_end.is_some();
            rows.insert((ledger.clock.wall_ns(), ledger.facts.rank), (has_ended, portable(stack)));
        }
        Self(rows)
    }

    pub fn merge(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
        while self.0.len() > MAX_CASES {
            self.0.pop_last();
        }
    }

    pub fn finish(self, profile: &mut Profile) {
        for ((_, rank), (has_ended, stack)) in self.0 {
            let stack = add_stack(&mut profile.code, stack);
            profile.scripts.extend(stack.map(|stack| ScriptState { rank, stack, has_ended }));
        }
    }
}
