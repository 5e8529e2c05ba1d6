//! The ranks' longest calls and compute intervals, and the stacks of ranks that did not finish.

use super::frames::{FrameTable, Key, NO_CALLER, Numbering, frame_key};
use super::rank::{path_key, site_key};
use super::shares::{Indices, split_lightest};
use crate::ledger::Ledger;
use crate::ledger::layout::SiteCounters;
use crate::ledger::outliers::OutlierSpan;
use crate::ledger::units::Nanos;
use crate::merge::rows::seconds;
use crate::model::{Outlier, Outliers, Profile, StackFrame};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many ranks keep their longest calls, and how many their longest compute intervals.
const MAX_RANKS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OutlierRow {
    start_ns: Nanos,
    ns: Nanos,
    queued_ns: Nanos,
    site: Option<Key>,
    path: Option<Key>,
    previous_site: Option<Key>,
}

/// By rank, each longest first and never empty.
type ByRank = BTreeMap<u32, Vec<OutlierRow>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutlierRows {
    calls: ByRank,
    intervals: ByRank,
    /// The innermost node of each unfinished rank's stack, among `frame_table`.
    stacks: BTreeMap<u32, Key>,
    frame_table: FrameTable,
}

/// `frames` are innermost first.
fn add_stack(frame_table: &mut FrameTable, frames: Vec<StackFrame>) -> Option<Key> {
    frames.into_iter().rev().fold(None, |caller, frame| {
        let frame = frame_table.add_frame(frame);
        Some(frame_table.add_node(caller.unwrap_or(NO_CALLER), frame))
    })
}

fn rows(ledger: &Ledger, spans: Vec<OutlierSpan>) -> ByRank {
    let key = |site: &SiteCounters| site_key(frame_key(&ledger.location(site)), &ledger.routine(&site.routine).name);
    let row = |span: OutlierSpan| {
        let (site, node) = (span.site.map(key), add_stack(&mut FrameTable::default(), ledger.path_frames(span.path)));
        let path = site.zip(node).map(|(site, node)| path_key(site, node));
        let (queued_ns, previous_site) =
            (span.queued_ns.min(span.ns).min(ledger.most_queued_ns()), span.previous_site.map(key));
        OutlierRow { start_ns: span.start_ns, ns: span.ns, queued_ns, site, path, previous_site }
    };
    let rows: Vec<_> = spans.into_iter().map(row).collect();
    ByRank::from_iter((!rows.is_empty()).then_some((ledger.facts.rank, rows)))
}

impl OutlierRows {
    pub fn of(ledger: &Ledger) -> Self {
        let mut frame_table = FrameTable::default();
        let stack = ledger.facts.ending.and_then(|_| add_stack(&mut frame_table, ledger.stack()));
        Self {
            calls: rows(ledger, ledger.longest_calls()),
            intervals: rows(ledger, ledger.longest_intervals()),
            stacks: stack.map(|node| (ledger.facts.rank, node)).into_iter().collect(),
            frame_table,
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (ours, theirs) in [(&mut self.calls, other.calls), (&mut self.intervals, other.intervals)] {
            ours.extend(theirs);
            split_lightest(ours, MAX_RANKS, |rows| rows.first().map_or(0, |row| row.ns.into()));
        }
        self.stacks.extend(other.stacks);
        self.frame_table.merge(other.frame_table);
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32) {
        for rows in [&mut self.calls, &mut self.intervals] {
            *rows = std::mem::take(rows).into_iter().map(|(rank, rows)| (rank + by, rows)).collect();
        }
    }

    pub fn finish(self, profile: &mut Profile, indices: &Indices) {
        let index = |key: Option<Key>, indices: &BTreeMap<Key, u32>| indices.get(&key?).copied();
        let outlier = |rank, row: OutlierRow| Outlier {
            rank,
            start_s: seconds(row.start_ns),
            seconds: seconds(row.ns),
            queued_s: seconds(row.queued_ns),
            site: index(row.site, &indices.sites),
            path: index(row.path, &indices.paths),
            previous_site: index(row.previous_site, &indices.sites),
        };
        let [calls, intervals] = [self.calls, self.intervals].map(|ranks| {
            let of_rank = |(rank, rows): (u32, Vec<_>)| rows.into_iter().map(move |row| outlier(rank, row));
            let mut outliers: Vec<_> = ranks.into_iter().flat_map(of_rank).collect();
            outliers.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
            outliers
        });
        profile.outliers = Outliers { calls, intervals };

        let mut numbering = Numbering::default();
        for rank in &mut profile.ranks {
            if let Some((state, &node)) = rank.unfinished.as_mut().zip(self.stacks.get(&rank.rank)) {
                state.stack = numbering.node(&self.frame_table, node, &mut profile.code);
            }
        }
    }
}
