//! Traffic between ranks, which coarsens to blocks of ranks when there is too much of it to list.

use crate::ledger::Ledger;
use crate::ledger::layout::route;
use crate::model::{Edge, Locality, OneSidedEdge, Profile, Traffic};
use crate::topology::Grid;
use crate::words;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A profile has at most this many edges of each sort. Its blocks are the smallest power of two that allows it, so
/// they do not depend on the order of merging.
pub const MAX_EDGES: usize = 1 << 19;

/// An edge with `N` counters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Link<Counters> {
    ends: (u32, u32),
    counters: Counters,
}

/// Sorts links, and joins those whose ends lie in the same blocks.
fn gather<const N: usize>(links: &mut Vec<Link<[u64; N]>>, block: u32) {
    for Link { ends: (from, to), .. } in links.iter_mut() {
        (*from, *to) = (*from & !(block - 1), *to & !(block - 1));
    }
    // The stable sort is quick on runs that are already in order.
    links.sort_by_key(|link| u64::from(link.ends.0) << 32 | u64::from(link.ends.1));
    links.dedup_by(|next, kept| {
        let same = next.ends == kept.ends;
        if same {
            for (sum, more) in kept.counters.iter_mut().zip(next.counters) {
                *sum = sum.saturating_add(more);
            }
        }
        same
    });
}

fn count(traffic: &mut Traffic, [messages, bytes]: [u64; 2]) {
    *traffic =
        Traffic { messages: traffic.messages.saturating_add(messages), bytes: traffic.bytes.saturating_add(bytes) };
}

/// How many ranks this one sent to, and the greatest distance to one of them on the assumed grid.
pub fn partners_and_distance(ledger: &Ledger) -> (u32, u32) {
    let sends =
        ledger.records.partners.iter().filter(|sent| sent.route.get() == route::SEND && sent.messages.get() > 0);
    let mut peers: Vec<u32> = sends.filter_map(|partner| ledger.world_rank(&partner.peer)).collect();
    peers.sort_unstable();
    peers.dedup();
    let grid = Grid::of(ledger.facts.ranks);
    (peers.len() as u32, peers.iter().map(|&peer| grid.distance(ledger.facts.rank, peer)).max().unwrap_or(0))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edges {
    /// A power of two.
    block: u32,
    /// Messages and bytes.
    sends: Vec<Link<[u64; 2]>>,
    /// Calls, bytes sent and bytes received.
    one_sided: Vec<Link<[u64; 3]>>,
    /// Blocks of neighbourhood collectives, and their bytes.
    neighbours: Vec<Link<[u64; 2]>>,
    outside_world: Traffic,
    outside_one_sided_calls: u64,
}

impl Edges {
    pub fn of(ledger: &Ledger) -> Self {
        let mut edges = Self { block: 1, ..Self::default() };
        for partner in ledger.records.partners.iter().filter(|partner| partner.messages.get() > 0) {
            let (messages, sent) = (partner.messages.get(), partner.bytes_sent.get());
            let ends = ledger.world_rank(&partner.peer).map(|peer| (ledger.facts.rank, peer));
            match (ends, partner.route.get()) {
                (Some(ends), route::SEND) => edges.sends.push(Link { ends, counters: [messages, sent] }),
                (Some(ends), route::NEIGHBOUR) => edges.neighbours.push(Link { ends, counters: [messages, sent] }),
                (Some(ends), route::ONE_SIDED) => {
                    edges.one_sided.push(Link { ends, counters: [messages, sent, partner.bytes_received.get()] });
                }
                (None, route::SEND) => count(&mut edges.outside_world, [messages, sent]),
                (None, route::ONE_SIDED) => {
                    edges.outside_one_sided_calls = edges.outside_one_sided_calls.saturating_add(messages);
                }
                _ => {}
            }
        }
        edges.coarsen();
        edges
    }

    pub fn is_sound(&self) -> bool {
        self.block.is_power_of_two()
    }

    pub fn merge(&mut self, other: Self) {
        self.block = self.block.max(other.block);
        self.sends.extend(other.sends);
        self.one_sided.extend(other.one_sided);
        self.neighbours.extend(other.neighbours);
        count(&mut self.outside_world, [other.outside_world.messages, other.outside_world.bytes]);
        self.outside_one_sided_calls = self.outside_one_sided_calls.saturating_add(other.outside_one_sided_calls);
        self.coarsen();
    }

    fn coarsen(&mut self) {
        loop {
            gather(&mut self.sends, self.block);
            gather(&mut self.one_sided, self.block);
            gather(&mut self.neighbours, self.block);
            if self.sends.len().max(self.one_sided.len()).max(self.neighbours.len()) <= MAX_EDGES {
                return;
            }
            self.block *= 2;
        }
    }

    #[cfg(feature = "synthetic")]
    pub fn shift(&mut self, moved: impl Fn(u32) -> u32) {
        let sends = self.sends.iter_mut().chain(&mut self.neighbours).map(|link| &mut link.ends);
        for ends in sends.chain(self.one_sided.iter_mut().map(|link| &mut link.ends)) {
            *ends = (moved(ends.0), moved(ends.1));
        }
        self.coarsen();
    }

    pub fn finish(self, profile: &mut Profile) {
        profile.edge_block = self.block;
        profile.locality = self.locality(profile);
        if self.block > 1 {
            profile.notes.push(format!(
                "More than {} pairs of ranks communicated, so partners and volumes are given between blocks of {} \
                 ranks, each named by its first rank. Totals, distances and counts of partners are exact.",
                words::count(MAX_EDGES as u64),
                words::count(self.block.into()),
            ));
        }
        let outside = self.outside_world.messages.saturating_add(self.outside_one_sided_calls);
        if outside > 0 {
            let messages = words::counted(outside, "message");
            profile.notes.push(format!("The volumes leave out {messages} to processes outside this MPI_COMM_WORLD."));
        }
        let edge =
            |Link { ends: (from, to), counters: [messages, bytes] }: Link<[u64; 2]>| Edge { from, to, messages, bytes };
        profile.edges = self.sends.into_iter().map(edge).collect();
        profile.neighbour_edges = self.neighbours.into_iter().map(edge).collect();
        profile.one_sided_edges = (self.one_sided.into_iter())
            .map(|Link { ends: (from, to), counters: [calls, bytes_sent, bytes_received] }| OneSidedEdge {
                from,
                to,
                calls,
                bytes_sent,
                bytes_received,
            })
            .collect();
    }

    fn locality(&self, profile: &Profile) -> Locality {
        let (nodes, blocks) = nodes_by_block(profile, self.block);
        let nodes_of = |first: u32| blocks.binary_search_by_key(&first, |block| block.first).ok().map(|at| &blocks[at]);
        let mut locality = Locality { nodes, outside_world: self.outside_world, ..Locality::default() };
        for &Link { ends: (from, to), counters } in &self.sends {
            // A missing rank sent nothing that is counted, but it may have received.
            let class = match (nodes_of(from), nodes_of(to).filter(|block| block.whole)) {
                (Some(from), Some(to)) if from.nodes.len() == 1 && from.nodes == to.nodes => &mut locality.within_nodes,
                (Some(from), Some(to)) if from.nodes.iter().all(|node| to.nodes.binary_search(node).is_err()) => {
                    &mut locality.between_nodes
                }
                _ => &mut locality.unknown,
            };
            count(class, counters);
        }
        locality
    }
}

struct BlockNodes {
    first: u32,
    /// In rising order.
    nodes: Vec<u32>,
    /// None of its ranks is missing.
    whole: bool,
}

/// The number of nodes, and the nodes of each block that has ranks in the profile.
fn nodes_by_block(profile: &Profile, block: u32) -> (u32, Vec<BlockNodes>) {
    let mut numbers = BTreeMap::<&str, u32>::new();
    let blocks = profile.ranks.chunk_by(|a, b| a.rank / block == b.rank / block).map(|ranks| {
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let mut nodes: Vec<u32> =
            ranks.chunk_by(|a, b| a.host == b.host).map(|run| run[0].host.as_str()).map(number).collect();
        nodes.sort_unstable();
        nodes.dedup();
        let first = ranks[0].rank / block * block;
        BlockNodes { first, nodes, whole: ranks.len() as u32 == block.min(profile.job.ranks - first) }
    });
    let blocks = blocks.collect();
    (numbers.len() as u32, blocks)
}
