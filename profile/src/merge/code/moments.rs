//! The ranks' longest calls and gaps, and the stacks of ranks that did not finish.

use super::places::{Key, NO_CALLER, Numbering, Places, frame_key};
use super::rank::{path_key, site_key};
use super::shares::{Indices, split_lightest};
use crate::ledger::Ledger;
use crate::ledger::layout::SiteCounters;
use crate::ledger::moments::Piece;
use crate::ledger::units::Nanos;
use crate::merge::rows::seconds;
use crate::model::{Moment, Moments, Profile, StackFrame};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many ranks keep their longest calls, and how many their longest gaps.
const MAX_RANKS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MomentRow {
    start_ns: Nanos,
    ns: Nanos,
    site: Option<Key>,
    path: Option<Key>,
    previous_site: Option<Key>,
}

/// By rank, each longest first and never empty.
type ByRank = BTreeMap<u32, Vec<MomentRow>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MomentRows {
    calls: ByRank,
    gaps: ByRank,
    /// The innermost node of each unfinished rank's stack, among `places`.
    stacks: BTreeMap<u32, Key>,
    places: Places,
}

/// `frames` are innermost first.
fn add_stack(places: &mut Places, frames: Vec<StackFrame>) -> Option<Key> {
    frames.into_iter().rev().fold(None, |caller, frame| {
        let frame = places.add_frame(frame);
        Some(places.add_node(caller.unwrap_or(NO_CALLER), frame))
    })
}

fn rows(ledger: &Ledger, pieces: Vec<Piece>) -> ByRank {
    let key = |site: &SiteCounters| site_key(frame_key(&ledger.location(site)), &ledger.routine(&site.routine).name);
    let row = |piece: Piece| {
        let (site, node) = (piece.site.map(key), add_stack(&mut Places::default(), ledger.path_frames(piece.path)));
        let path = site.zip(node).map(|(site, node)| path_key(site, node));
        MomentRow { start_ns: piece.start_ns, ns: piece.ns, site, path, previous_site: piece.previous_site.map(key) }
    };
    let rows: Vec<_> = pieces.into_iter().map(row).collect();
    ByRank::from_iter((!rows.is_empty()).then_some((ledger.facts.rank, rows)))
}

impl MomentRows {
    pub fn of(ledger: &Ledger) -> Self {
        let mut places = Places::default();
        let stack = ledger.facts.ending.and_then(|_| add_stack(&mut places, ledger.stack()));
        Self {
            calls: rows(ledger, ledger.longest_calls()),
            gaps: rows(ledger, ledger.longest_gaps()),
            stacks: stack.map(|node| (ledger.facts.rank, node)).into_iter().collect(),
            places,
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (ours, theirs) in [(&mut self.calls, other.calls), (&mut self.gaps, other.gaps)] {
            ours.extend(theirs);
            split_lightest(ours, MAX_RANKS, |rows| rows.first().map_or(0, |row| row.ns.into()));
        }
        self.stacks.extend(other.stacks);
        self.places.merge(other.places);
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32) {
        for rows in [&mut self.calls, &mut self.gaps] {
            *rows = std::mem::take(rows).into_iter().map(|(rank, rows)| (rank + by, rows)).collect();
        }
    }

    pub fn finish(self, profile: &mut Profile, indices: &Indices) {
        let index = |key: Option<Key>, indices: &BTreeMap<Key, u32>| indices.get(&key?).copied();
        let moment = |rank, row: MomentRow| Moment {
            rank,
            start_s: seconds(row.start_ns),
            seconds: seconds(row.ns),
            site: index(row.site, &indices.sites),
            path: index(row.path, &indices.paths),
            previous_site: index(row.previous_site, &indices.sites),
        };
        let [calls, gaps] = [self.calls, self.gaps].map(|ranks| {
            let of_rank = |(rank, rows): (u32, Vec<_>)| rows.into_iter().map(move |row| moment(rank, row));
            let mut moments: Vec<_> = ranks.into_iter().flat_map(of_rank).collect();
            moments.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
            moments
        });
        profile.moments = Moments { calls, gaps };

        let mut numbering = Numbering::default();
        for rank in &mut profile.ranks {
            if let Some((state, &node)) = rank.unfinished.as_mut().zip(self.stacks.get(&rank.rank)) {
                state.stack = numbering.node(&self.places, node, &mut profile.code);
            }
        }
    }
}
