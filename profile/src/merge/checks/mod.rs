//! Evidence of mistakes that shows only when the ranks' ledgers are held against each other.

mod collectives;
mod leaks;
mod scripts;
mod sends;

use crate::ledger::Ledger;
use crate::model::{CallerNode, Code, Profile, RankRange, StackFrame, Unreceived};
use collectives::CollectiveCounts;
use leaks::Leaks;
use scripts::Scripts;
use sends::FirstSends;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of each kind of mistake, the profile keeps this many cases.
const MAX_CASES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    leaks: Leaks,
    collectives: CollectiveCounts,
    first_sends: FirstSends,
    scripts: Scripts,
    /// By rank, of those that recorded every call: upper bounds on the messages and bytes that it received.
    received: BTreeMap<u32, (u64, u64)>,
    /// A send that was cancelled counts as sent, and nobody receives it.
    has_cancelled: bool,
}

/// A [`StackFrame`] in a form that can travel between ranks.
type Frame = (crate::model::Location, bool);

fn portable(stack: Vec<StackFrame>) -> Vec<Frame> {
    stack.into_iter().map(|frame| (frame.location, frame.python)).collect()
}

fn index_of<T: PartialEq>(list: &mut Vec<T>, item: T) -> u32 {
    let index = list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    });
    index as u32
}

/// Enters frames, innermost first, in the profile's tree of callers. Gives the innermost node.
fn add_stack(code: &mut Code, stack: Vec<Frame>) -> Option<u32> {
    let mut caller = None;
    for (location, python) in stack.into_iter().rev() {
        let frame = index_of(&mut code.frames, StackFrame { location, python });
        caller = Some(index_of(&mut code.nodes, CallerNode { caller, frame }));
    }
    caller
}

impl Evidence {
    pub fn of(ledger: &Ledger) -> Self {
        let mut evidence = Self { leaks: Leaks::of(ledger), scripts: Scripts::of(ledger), ..Self::default() };
        if ledger.has_every_call() {
            evidence.collectives = CollectiveCounts::of(ledger);
            evidence.first_sends = FirstSends::of(ledger);
            evidence.received.insert(ledger.facts.rank, ledger.most_received());
        }
        evidence.has_cancelled = ledger.has_called(&["MPI_Cancel"]);
        evidence
    }

    pub fn merge(&mut self, mut other: Self) {
        self.leaks.merge(other.leaks);
        self.collectives.merge(other.collectives);
        self.first_sends.merge(other.first_sends);
        self.scripts.merge(other.scripts);
        self.received.append(&mut other.received);
        self.has_cancelled |= other.has_cancelled;
    }

    /// The profile must already have its sites, edges and code.
    pub fn finish(self, profile: &mut Profile) {
        self.leaks.finish(profile);
        self.first_sends.finish(profile);
        if !profile.complete {
            self.scripts.finish(profile);
            return;
        }
        self.collectives.finish(profile);
        if !self.has_cancelled {
            profile.checks.unreceived = unreceived(profile, &self.received);
        }
    }
}

fn unreceived(profile: &Profile, received: &BTreeMap<u32, (u64, u64)>) -> Vec<Unreceived> {
    let mut sent = BTreeMap::<u32, (u64, u64)>::new();
    for edge in &profile.edges {
        let (messages, bytes) = sent.entry(edge.to).or_default();
        *messages = messages.saturating_add(edge.messages);
        *bytes = bytes.saturating_add(edge.bytes);
    }
    let surplus = |(first, (mut messages, mut bytes)): (u32, (u64, u64))| {
        let last = first.saturating_add(profile.edge_block - 1).min(profile.job.ranks - 1);
        for rank in first..=last {
            let &(its_messages, its_bytes) = received.get(&rank)?;
            messages = messages.saturating_sub(its_messages);
            bytes = bytes.saturating_sub(its_bytes);
        }
        (messages > 0 || bytes > 0).then_some(Unreceived { ranks: RankRange { first, last }, messages, bytes })
    };
    sent.into_iter().filter_map(surplus).take(MAX_CASES).collect()
}
