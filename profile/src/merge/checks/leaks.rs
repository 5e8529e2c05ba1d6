//! Handles that pile up, and requests that were lost.

use super::{Frame, MAX_CASES, add_stack, portable};
use crate::ledger::Ledger;
use crate::ledger::checks::Pile;
use crate::merge::calls::ModuleKey;
use crate::model::{HandleKind, Leak, Location, Profile};
use crate::words;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A program may make dozens of handles at one line as it sets up, and keep them. This many are a pile if their number
/// was still growing late in the run.
const GROWING_PILE: u64 = 50;
/// These are a pile whenever they were made. MPICH has 2,048 contexts for communicators and windows.
const LARGE_PILE_OF_CONTEXTS: u64 = 1000;
const LARGE_PILE: u64 = 5000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LeakRow {
    ranks: BTreeSet<u32>,
    /// The rest is of the rank that was left with the most, or of the lowest of those.
    most: u64,
    rank: u32,
    location: Location,
    stack: Vec<Frame>,
}

/// By kind, routine and site.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaks(BTreeMap<(HandleKind, String, ModuleKey, u64), LeakRow>);

fn is_leak(ledger: &Ledger, pile: &Pile) -> bool {
    let is_growing = pile.grew_late && pile.live >= GROWING_PILE;
    match pile.kind {
        HandleKind::Communicator | HandleKind::Window => is_growing || pile.live >= LARGE_PILE_OF_CONTEXTS,
        HandleKind::Datatype => is_growing || pile.live >= LARGE_PILE,
        // A request may have been completed while recording was off, and an unfinished rank may yet complete it.
        _ if !ledger.has_every_call() => false,
        HandleKind::Request if ledger.facts.ending.is_none() => true,
        _ => pile.live >= if ledger.facts.ending.is_none() { LARGE_PILE_OF_CONTEXTS } else { LARGE_PILE },
    }
}

impl Leaks {
    pub fn of(ledger: &Ledger) -> Self {
        let (mut rows, rank) = (BTreeMap::new(), ledger.facts.rank);
        for pile in ledger.piles().into_iter().filter(|pile| is_leak(ledger, pile)) {
            let Pile { kind, routine, location, stack, live, .. } = pile;
            let key = (kind, routine, ModuleKey::of(&location), location.offset);
            let row = LeakRow { ranks: [rank].into(), most: 0, rank, location, stack: portable(stack) };
            let row = rows.entry(key).or_insert(row);
            row.most = row.most.saturating_add(live);
        }
        Self(rows)
    }

    pub fn merge(&mut self, other: Self) {
        for (key, mut theirs) in other.0 {
            let Some(ours) = self.0.get_mut(&key) else {
                self.0.insert(key, theirs);
                continue;
            };
            if (theirs.most, Reverse(theirs.rank)) > (ours.most, Reverse(ours.rank)) {
                std::mem::swap(ours, &mut theirs);
            }
            ours.ranks.append(&mut theirs.ranks);
        }
    }

    pub fn finish(self, profile: &mut Profile) {
        let mut rows = Vec::from_iter(self.0);
        rows.sort_by_key(|(_, row)| Reverse(row.most));
        for ((kind, routine, ..), LeakRow { ranks, most, location, stack, .. }) in rows.into_iter().take(MAX_CASES) {
            let stack = add_stack(&mut profile.code, stack);
            profile.checks.leaks.push(Leak { kind, routine, location, stack, ranks: words::ranges_of(ranks), most });
        }
    }
}
