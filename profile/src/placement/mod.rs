//! An order of ranks that keeps more of a job's traffic inside its nodes.
//!
//! The present order, a stencil's blocks and the results of a graph partitioner compete, and the fewest bytes between
//! nodes win. Effort is counted in steps and the random numbers are seeded, so the same profile gives the same answer.

mod bisection;
mod graph;
mod partition;
mod stencil;

pub use stencil::Stencil;

use crate::model::{Kind, Profile, RankRange};
use fastrand::Rng;
use graph::{Graph, Pair, cut_bytes};
use std::collections::BTreeMap;
use std::num::NonZeroU32;

/// The steps of halving, and of refining one result, that take about two seconds.
const HALVING_WORK: usize = 12_000_000;
const REFINING_WORK: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For a report, which must not keep its reader waiting.
    Quick,
    /// It tries all that `Quick` does, and so is never worse.
    Full,
}

/// Why a profile gives no placement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    MissingRanks(Vec<RankRange>),
    /// The job's settings kept the bytes to each partner out of the profile.
    NotRecorded,
    NoTraffic,
    /// The edges are between blocks of this many ranks, and some block does not lie within one node.
    SplitBlocks(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// How many ranks each node holds. The job's own nodes are in the order of their lowest ranks.
    pub node_sizes: Vec<u32>,
    /// The node of each rank.
    pub nodes: Vec<u32>,
    /// The point-to-point, one-sided and neighbourhood bytes. All other figures are parts of these.
    pub counted_bytes: u64,
    /// Between nodes, in the present order and in this one.
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub stencil: Option<Stencil>,
    /// The extents of the block of that grid which each node holds, if it holds one.
    pub block: Option<Vec<u32>>,
}

/// Each edge of the profile, with the bytes that went either way along it.
fn traffic(profile: &Profile) -> impl Iterator<Item = (u32, u32, u64)> {
    let sent = profile.edges.iter().chain(&profile.neighbour_edges).map(|edge| (edge.from, edge.to, edge.bytes));
    let one_sided = profile.one_sided_edges.iter();
    sent.chain(one_sided.map(|edge| (edge.from, edge.to, edge.bytes_sent.saturating_add(edge.bytes_received))))
}

/// All that the job's ranks handed to MPI for each other, collectives included.
pub fn job_bytes(profile: &Profile) -> u64 {
    let bytes = profile.routines.values().map(|routine| match routine.kind {
        Kind::File | Kind::Extra | Kind::Other => 0,
        Kind::OneSided => routine.bytes_sent.sum.saturating_add(routine.bytes_received.sum),
        _ => routine.bytes_sent.sum,
    });
    bytes.fold(0, u64::saturating_add)
}

/// Renumbers parts in the order of their first appearance.
fn numbered<T: Ord>(parts: impl Iterator<Item = T>) -> Vec<u32> {
    let mut numbers = BTreeMap::new();
    let number = |part| {
        let next = numbers.len() as u32;
        *numbers.entry(part).or_insert(next)
    };
    parts.map(number).collect()
}

fn sizes_of(parts: &[u32]) -> Vec<u32> {
    let mut sizes = vec![0; parts.iter().max().map_or(0, |&last| last as usize + 1)];
    for &part in parts.iter() {
        sizes[part as usize] += 1;
    }
    sizes
}

/// Places the ranks on the job's own nodes, or else on nodes of `ranks_per_node` that rank order would fill in turn.
pub fn place(profile: &Profile, ranks_per_node: Option<NonZeroU32>, effort: Effort) -> Result<Placement, Obstacle> {
    if !profile.missing_ranks.is_empty() {
        return Err(Obstacle::MissingRanks(profile.missing_ranks.clone()));
    }
    let counted_bytes = traffic(profile).fold(0, |sum: u64, edge| sum.saturating_add(edge.2));
    if counted_bytes == 0 {
        return Err(if profile.job.options.volumes { Obstacle::NoTraffic } else { Obstacle::NotRecorded });
    }
    let present = match ranks_per_node {
        Some(size) => (0..profile.ranks.len() as u32).map(|rank| rank / size).collect(),
        None => numbered(profile.ranks.iter().map(|rank| &rank.host)),
    };

    // Where the edges join blocks of ranks, whole blocks are placed.
    let unit = profile.edge_block.max(1);
    let units = present.chunks(unit as usize);
    if !units.clone().all(|nodes| nodes.len() == unit as usize && nodes.iter().all(|&node| node == nodes[0])) {
        return Err(Obstacle::SplitBlocks(unit));
    }
    let units: Vec<_> = units.map(|nodes| nodes[0]).collect();
    let pairs = graph::pairs(traffic(profile).map(|(from, to, bytes)| (from / unit, to / unit, bytes)));
    let stencil = (unit == 1).then(|| Stencil::recognise(units.len() as u32, &pairs)).flatten();
    let sizes = sizes_of(&units);
    let equal_size = sizes.iter().all(|&size| size == sizes[0]).then(|| sizes[0]);
    let block = stencil.as_ref().zip(equal_size).and_then(|(stencil, size)| stencil.best_block(size, &pairs));
    let tiled = stencil.as_ref().zip(block.as_ref()).map(|(stencil, block)| stencil.tile(block));

    let best = in_order(&search(&pairs, &units, tiled.clone(), effort), &sizes);
    Ok(Placement {
        node_sizes: sizes_of(&present),
        nodes: (0..present.len()).map(|rank| best[rank / unit as usize]).collect(),
        counted_bytes,
        bytes_before: cut_bytes(&pairs, &units),
        bytes_after: cut_bytes(&pairs, &best),
        stencil,
        block: block.filter(|_| tiled.as_ref() == Some(&best)),
    })
}

/// The best of the candidates; the earliest wins a tie.
fn search(pairs: &[Pair], present: &[u32], tiled: Option<Vec<u32>>, effort: Effort) -> Vec<u32> {
    let (graph, sizes) = (Graph::new(present.len(), pairs), sizes_of(present));
    if cut_bytes(pairs, present) == 0 || sizes.len() == present.len() {
        return present.into();
    }
    let halving_work = graph.work() * sizes.len().next_power_of_two().ilog2() as usize;
    let refined = |mut parts: Vec<u32>, work| {
        partition::refine(&graph, &mut parts, work);
        parts
    };
    let halved = |seed, tries| partition::by_halving(&graph, &sizes, tries, &mut Rng::with_seed(seed));

    let mut candidates: Vec<_> = [Some(present.to_vec()), tiled.clone()].into_iter().flatten().collect();
    if halving_work <= HALVING_WORK / 2 {
        candidates.push(halved(0, 1));
    }
    if effort == Effort::Full {
        let affordable = (HALVING_WORK / halving_work).max(1);
        let (tries, results) = (affordable.min(6), (affordable / 6).clamp(1, 4));
        candidates.push(refined(tiled.unwrap_or_else(|| present.into()), REFINING_WORK / 4));
        candidates.extend((1..=results).map(|seed| refined(halved(seed as u64, tries), REFINING_WORK / results)));
    }
    candidates.into_iter().min_by_key(|parts| cut_bytes(pairs, parts)).expect("the present order is one")
}

/// Gives parts of the same size to the nodes of that size in the order of their lowest ranks. So rank 0, which reads
/// the standard input, stays on the first node where it can, and an order that is kept keeps its nodes too.
fn in_order(parts: &[u32], sizes: &[u32]) -> Vec<u32> {
    let mut free = BTreeMap::<u32, Vec<u32>>::new();
    for node in (0..sizes.len()).rev() {
        free.entry(sizes[node]).or_default().push(node as u32);
    }
    let parts = numbered(parts.iter());
    let node_of = |size| free.get_mut(&size).and_then(Vec::pop).expect("each part fills a node");
    let nodes: Vec<_> = sizes_of(&parts).into_iter().map(node_of).collect();
    parts.into_iter().map(|part| nodes[part as usize]).collect()
}
