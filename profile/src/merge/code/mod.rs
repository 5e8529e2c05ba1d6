//! The rows of call paths, functions and roles. Each table has a limit, so their size does not grow with the job's.
//!
//! Past a limit the lightest rows go, and only then can the order of merging make a difference.

mod computing;
mod estimate;
mod frames;
mod omissions;
mod outliers;
mod rank;
mod shares;

use super::calls::SiteFigures;
use super::rows::{Least, Row, Sides, Tally, TotalNanos, row, seconds};
use crate::ledger::Ledger;
use crate::ledger::units::Nanos;
use crate::model::{CallPath, Function, Location, OmissionKind, Profile, Rank, RankBreakdown, Role, StackFrame};
use crate::words;
use computing::ComputingRows;
use frames::{FrameTable, Key, Numbering, frame_key};
use omissions::Omissions;
use outliers::OutlierRows;
use rank::{RankCode, path_key, site_key};
use serde::{Deserialize, Serialize};
use shares::{Heaviest, Indices, Shares, split_lightest};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Of a job, beside one without callers for each site.
pub const MAX_PATHS: usize = 8192;
pub const MAX_FUNCTIONS: usize = 4096;
pub const MAX_ROLES: usize = 64;
/// Up to this size, a job keeps the breakdown of every rank.
pub const MAX_BREAKDOWNS: u32 = 64;
/// A larger job keeps this many of the ranks that were waited for most, and as many of those that waited least.
const EXTREME_RANKS: usize = 24;
/// It also keeps the rank with the most computing before each of this many paths.
const HEAVIEST_PATHS: usize = 8;
/// The rows of each list in a rank's breakdown, in a role's, and in a role's while it is being merged.
const RANK_ROWS: usize = 64;
const ROLE_ROWS: usize = 256;
const MERGED_ROLE_ROWS: usize = 2048;
const ROLE_RANGES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PathRow {
    site: Least<Key>,
    node: Least<Key>,
    ranks: u64,
    calls: Tally,
    time: Tally,
    wait: Tally,
    compute: Tally,
    time_sampled: TotalNanos,
    compute_sampled: TotalNanos,
    previous: Heaviest,
}
row!(PathRow { site, node, ranks, calls, time, wait, compute, time_sampled, compute_sampled, previous });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FunctionRow {
    ranks: u64,
    time: Tally,
    samples: u64,
}
row!(FunctionRow { ranks, time, samples });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RoleRow {
    ranks: u64,
    shares: Shares,
}
row!(RoleRow { ranks, shares });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RankRow {
    role: u32,
    caused_wait_ns: Nanos,
    wait_ns: Nanos,
    compute_ns: Nanos,
    shares: Shares,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeRows {
    frame_table: FrameTable,
    paths: BTreeMap<Key, PathRow>,
    /// By the key of their frame.
    functions: BTreeMap<Key, FunctionRow>,
    computing: ComputingRows,
    roles: BTreeMap<u32, RoleRow>,
    ranks: BTreeMap<u32, RankRow>,
    omissions: Omissions,
    outliers: OutlierRows,
}

impl CodeRows {
    /// The rows of one rank, whose role and cores go into `row`.
    pub fn of(ledger: &Ledger, figures: &[SiteFigures], row: &mut Rank) -> Self {
        let Some(status) = &ledger.records.code.status else { return Self::default() };
        let (rank, bits) = (ledger.facts.rank, status.omissions.get());
        let RankCode { frame_table, mut shares, extras, kinds, role } = RankCode::of(ledger, figures, bits);
        (row.role, row.cores) = (role, ledger.core_use().map(Box::new));

        let tally = |sum: TotalNanos| Tally::of(rank, u64::try_from(sum.0).unwrap_or(u64::MAX));
        let paths = shares.paths.iter().zip(extras.values()).map(|((&key, sums), extras)| {
            let row = PathRow {
                site: Least(extras.site),
                node: Least(extras.node),
                ranks: 1,
                calls: Tally::of(rank, sums.calls),
                time: tally(sums.time),
                wait: tally(sums.wait),
                compute: tally(sums.compute),
                time_sampled: extras.time_sampled_ns.into(),
                compute_sampled: extras.compute_sampled_ns.into(),
                previous: extras.previous,
            };
            (key, row)
        });
        let functions = (shares.functions.iter())
            .map(|(&key, sums)| (key, FunctionRow { ranks: 1, time: tally(sums.time), samples: sums.samples }));
        let (paths, functions) = (paths.collect(), functions.collect());
        let computing = ComputingRows::of(rank, &shares.computing, &kinds);

        shares.keep_longest(MERGED_ROLE_ROWS);
        let roles = [(role, RoleRow { ranks: 1, shares: shares.clone() })].into();
        shares.keep_longest(RANK_ROWS);
        let wait_ns = figures.iter().map(|site| site.sums.wait_ns).fold(Nanos::ZERO, Nanos::saturating_add);
        let compute_ns =
            figures.iter().map(|site| site.sums.compute_ns).fold(ledger.final_compute_ns(), Nanos::saturating_add);
        let caused_wait_ns = ledger.header.caused_wait_ns.get();
        let ranks = [(rank, RankRow { role, caused_wait_ns, wait_ns, compute_ns, shares })];
        let (omissions, outliers) = (Omissions::of(rank, bits), OutlierRows::of(ledger));
        Self { frame_table, paths, functions, computing, roles, ranks: ranks.into(), omissions, outliers }
    }

    pub fn merge(&mut self, mut other: Self, sides: Sides, job_ranks: u32) {
        self.frame_table.merge(other.frame_table);
        self.paths.absorb(other.paths, sides);
        self.functions.absorb(other.functions, sides);
        self.roles.absorb(other.roles, sides);
        self.ranks.append(&mut other.ranks);
        self.omissions.merge(other.omissions);
        self.outliers.merge(other.outliers);

        let has_cut_computing = self.computing.merge(other.computing, sides, &mut self.frame_table);
        if has_cut_computing {
            self.omissions.add_for_all(OmissionKind::PathsFull);
        }
        if self.limit_paths() | self.limit_functions() | has_cut_computing {
            let nodes = self.paths.values().map(|path| path.node.0).chain(self.computing.nodes());
            self.frame_table.keep(nodes, self.functions.keys().copied());
        }
        if !split_lightest(&mut self.roles, MAX_ROLES, |role| role.ranks.into()).is_empty() {
            self.omissions.add_for_all(OmissionKind::RolesFull);
        }
        for role in self.roles.values_mut() {
            role.shares.keep_longest(MERGED_ROLE_ROWS);
        }
        if job_ranks > MAX_BREAKDOWNS {
            self.keep_extreme_ranks();
        }
    }

    /// Gives the lightest paths to their sites without callers. Returns whether there were any.
    fn limit_paths(&mut self) -> bool {
        let light =
            split_lightest(&mut self.paths, MAX_PATHS, |path| path.time.sum().saturating_add(path.compute.sum()));
        let mut is_cut = false;
        for path in light {
            let node = self.frame_table.cut_off(path.node.0);
            is_cut |= node != path.node.0;
            let key = path_key(path.site.0, node);
            let Some(row) = self.paths.get_mut(&key) else {
                self.paths.insert(key, PathRow { node: Least(node), previous: Heaviest(None), ..path });
                continue;
            };
            row.ranks = row.ranks.max(path.ranks);
            row.time.join(path.time);
            row.wait.join(path.wait);
            row.compute.join(path.compute);
            row.time_sampled.absorb(path.time_sampled, Sides::NONE);
            row.compute_sampled.absorb(path.compute_sampled, Sides::NONE);
        }
        if is_cut {
            self.omissions.add_for_all(OmissionKind::PathsFull);
        }
        is_cut
    }

    /// Joins the lightest functions in one row. Returns whether there were any.
    fn limit_functions(&mut self) -> bool {
        if self.functions.len() <= MAX_FUNCTIONS {
            return false;
        }
        let location = Location { offset: Location::OTHER_SITES, ..Location::default() };
        let others = self.frame_table.add_frame(StackFrame { location, python: false });
        let earlier = self.functions.remove(&others);
        let light = split_lightest(&mut self.functions, MAX_FUNCTIONS - 1, |function| function.time.sum());
        let joined = light.into_iter().chain(earlier).reduce(|mut all, next| {
            all.time.join(next.time);
            FunctionRow { ranks: all.ranks.max(next.ranks), samples: all.samples.saturating_add(next.samples), ..all }
        });
        self.functions.extend(joined.map(|row| (others, row)));
        self.omissions.add_for_all(OmissionKind::FunctionsFull);
        true
    }

    /// Beside the extremes of the whole job, each role keeps its busiest and its idlest rank, and each of the heaviest
    /// paths the rank with the most computing before it.
    fn keep_extreme_ranks(&mut self) {
        let mut order: Vec<_> = self.ranks.iter().collect();
        order.sort_by_key(|&(&rank, row)| (Reverse(row.caused_wait_ns), rank));
        let mut kept: BTreeSet<u32> = order.iter().take(EXTREME_RANKS).map(|(rank, _)| **rank).collect();
        order.sort_by_key(|&(&rank, row)| (row.wait_ns, rank));
        kept.extend(order.iter().take(EXTREME_RANKS).map(|(rank, _)| **rank));

        order.sort_by_key(|&(&rank, row)| (row.compute_ns, rank));
        for role in self.roles.keys() {
            let mut members = order.iter().filter(|(_, row)| row.role == *role).map(|(rank, _)| **rank);
            kept.extend(members.next().into_iter().chain(members.next_back()));
        }
        let mut leaders: Vec<_> = self.paths.values().map(|path| path.compute.counts()).collect();
        leaders.sort_by_key(|compute| (Reverse(compute.max), compute.max_rank));
        kept.extend(leaders.iter().take(HEAVIEST_PATHS).map(|compute| compute.max_rank));
        self.ranks.retain(|rank, _| kept.contains(rank));
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, by: u32) {
        self.outliers.shift(by);
        self.ranks = std::mem::take(&mut self.ranks).into_iter().map(|(rank, row)| (rank + by, row)).collect();
    }

    /// The profile must already have its sites.
    pub fn finish(self, profile: &mut Profile) {
        if self.roles.is_empty() {
            return;
        }
        let keys = profile.sites.iter().map(|site| site_key(frame_key(&site.location), &site.routine));
        let mut indices = Indices { sites: keys.zip(0..).collect(), ..Indices::default() };
        self.finish_paths(profile, &mut indices);
        self.finish_functions(profile, &mut indices);

        for (signature, RoleRow { ranks: count, mut shares }) in self.roles {
            let members = profile.ranks.iter().filter(|row| row.role == signature).map(|row| row.rank);
            let mut ranks = words::ranges_of(members);
            ranks.truncate(ROLE_RANGES);
            shares.keep_longest(ROLE_ROWS);
            profile.code.roles.push(Role { signature, count: count as u32, ranks, mean: shares.mean(count, &indices) });
        }
        profile.code.roles.sort_by_key(|role| (Reverse(role.count), role.ranks.first().map(|range| range.first)));
        let breakdown = |(rank, row): (u32, RankRow)| RankBreakdown { rank, breakdown: row.shares.mean(1, &indices) };
        profile.code.ranks = self.ranks.into_iter().map(breakdown).collect();
        self.omissions.finish(profile);
        self.outliers.finish(profile, &indices);
    }

    fn finish_paths(&self, profile: &mut Profile, indices: &mut Indices) {
        let mut rows: Vec<_> = self.paths.iter().collect();
        rows.sort_by_key(|(_, row)| Reverse((row.time.sum(), row.compute.sum())));
        let (code, mut numbering) = (&mut profile.code, Numbering::default());
        let placed: Vec<_> = (rows.into_iter())
            .filter_map(|(&key, row)| {
                Some((key, row, *indices.sites.get(&row.site.0)?, numbering.node(&self.frame_table, row.node.0, code)?))
            })
            .collect();
        indices.paths = placed.iter().map(|path| path.0).zip(0..).collect();
        code.paths.extend(placed.into_iter().map(|(_, row, site, node)| CallPath {
            site,
            node,
            ranks: row.ranks as u32,
            calls: (row.calls.sum() > 0).then(|| row.calls.counts()),
            time_s: row.time.seconds(),
            wait_s: row.wait.seconds(),
            compute_s: row.compute.seconds(),
            time_sampled_s: seconds(row.time_sampled.0),
            compute_sampled_s: seconds(row.compute_sampled.0),
            previous: row.previous.index(&indices.paths),
        }));
        indices.computing = self.computing.finish(&self.frame_table, &mut numbering, code);
    }

    fn finish_functions(&self, profile: &mut Profile, indices: &mut Indices) {
        let mut rows: Vec<_> = self.functions.iter().collect();
        rows.sort_by_key(|(_, row)| Reverse(row.time.sum()));
        indices.functions = rows.iter().map(|(key, _)| **key).zip(0..).collect();
        profile.code.functions.extend(rows.into_iter().map(|(&key, row)| Function {
            location: self.frame_table.frame(key).location,
            ranks: row.ranks as u32,
            time_s: row.time.seconds(),
            samples: row.samples,
            unoptimized: false,
        }));
    }
}
