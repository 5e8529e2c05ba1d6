//! The latest sends, which explain a receive that waits for the wrong tag, or a message that nobody took.

use crate::ledger::Ledger;
use crate::model::{Call, LastSend, Profile};
use serde::{Deserialize, Serialize};

/// The ranks of a job carry no more than this in all, because a job that ends well has no use for them.
const MAX_LAST_SENDS: u32 = 1 << 13;

/// In rank order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastSends(Vec<LastSend>);

impl LastSends {
    pub fn of(ledger: &Ledger) -> Self {
        let sends = ledger.last_sends().take((MAX_LAST_SENDS / ledger.facts.ranks) as usize);
        Self(sends.map(|call| LastSend { rank: ledger.facts.rank, call }).collect())
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
        self.0.sort_by_key(|sent| sent.rank);
    }

    pub fn finish(mut self, profile: &mut Profile) {
        let awaits = |call: &Call, sender| call.any_source || call.peer == Some(sender);
        self.0.retain(|sent| {
            let receiver = sent.call.peer.and_then(|peer| profile.rank(peer));
            receiver.and_then(|rank| rank.in_call.as_ref()).is_some_and(|call| awaits(call, sent.rank))
                || profile.checks.unreceived.iter().any(|left| Some(left.ranks.first) == sent.call.peer)
        });
        profile.last_sends = self.0;
    }
}
