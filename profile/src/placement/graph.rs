//! A weighted, undirected graph in compressed rows.

use std::ops::Range;

const NONE: u32 = u32::MAX;

/// Vertices are ranks or groups of them, and an edge's weight is in proportion to the bytes that went either way.
#[derive(Debug)]
pub struct Graph {
    /// The edges of vertex v are at `starts[v]..starts[v + 1]`.
    starts: Vec<u32>,
    ends: Vec<u32>,
    weights: Vec<i64>,
    /// How many vertices of the first graph each stands for.
    pub sizes: Vec<u32>,
}

/// The bytes between two vertices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub low: u32,
    pub high: u32,
    pub bytes: u64,
}

/// Sums the traffic of each two different vertices, in either direction.
pub fn pairs(traffic: impl IntoIterator<Item = (u32, u32, u64)>) -> Vec<Pair> {
    let between = traffic.into_iter().filter(|&(from, to, bytes)| from != to && bytes > 0);
    let mut pairs: Vec<_> =
        between.map(|(from, to, bytes)| Pair { low: from.min(to), high: from.max(to), bytes }).collect();
    pairs.sort_unstable_by_key(|pair| (pair.low, pair.high));
    pairs.dedup_by(|next, kept| {
        let same = (next.low, next.high) == (kept.low, kept.high);
        kept.bytes = kept.bytes.saturating_add(if same { next.bytes } else { 0 });
        same
    });
    pairs
}

/// The bytes between vertices that are in different parts.
pub fn cut_bytes(pairs: &[Pair], parts: &[u32]) -> u64 {
    let cut = pairs.iter().filter(|pair| parts[pair.low as usize] != parts[pair.high as usize]);
    cut.fold(0, |sum, pair| sum.saturating_add(pair.bytes))
}

impl Graph {
    pub fn new(vertices: usize, pairs: &[Pair]) -> Self {
        // Weights are scaled down until no sum or difference of them can overflow.
        let total: u128 = pairs.iter().map(|pair| u128::from(pair.bytes)).sum();
        let shift = total.checked_ilog2().unwrap_or(0).saturating_sub(58);
        let mut arcs: Vec<_> = (pairs.iter())
            .flat_map(|pair| [(pair.low, pair.high, pair.bytes), (pair.high, pair.low, pair.bytes)])
            .collect();
        arcs.sort_unstable();
        Self {
            starts: (0..=vertices as u32).map(|vertex| arcs.partition_point(|arc| arc.0 < vertex) as u32).collect(),
            ends: arcs.iter().map(|arc| arc.1).collect(),
            weights: arcs.iter().map(|arc| (arc.2 >> shift).max(1) as i64).collect(),
            sizes: vec![1; vertices],
        }
    }

    fn empty() -> Self {
        Self { starts: vec![0], ends: Vec::new(), weights: Vec::new(), sizes: Vec::new() }
    }

    fn finish_vertex(&mut self, size: u32) {
        self.starts.push(self.ends.len() as u32);
        self.sizes.push(size);
    }

    pub fn vertices(&self) -> Range<usize> {
        0..self.sizes.len()
    }

    /// A measure of the time that one pass over the graph takes.
    pub fn work(&self) -> usize {
        self.sizes.len() + self.ends.len()
    }

    pub fn edges(&self, vertex: usize) -> impl ExactSizeIterator<Item = (usize, i64)> {
        let range = self.starts[vertex] as usize..self.starts[vertex + 1] as usize;
        self.ends[range.clone()].iter().zip(&self.weights[range]).map(|(&end, &weight)| (end as usize, weight))
    }

    /// The graph in which each vertex is merged with its mate, which may be itself; and where each vertex went.
    pub fn contract(&self, mates: &[u32]) -> (Self, Vec<u32>) {
        let leaders = || self.vertices().filter(|&vertex| vertex <= mates[vertex] as usize);
        let mut merged = vec![NONE; mates.len()];
        for (number, leader) in (0..).zip(leaders()) {
            (merged[leader], merged[mates[leader] as usize]) = (number, number);
        }
        let (mut coarse, mut places) = (Self::empty(), vec![NONE; mates.len()]);
        for leader in leaders() {
            let (first, mate) = (coarse.ends.len() as u32, mates[leader] as usize);
            let members = &[leader, mate][..if mate == leader { 1 } else { 2 }];
            for (end, weight) in members.iter().flat_map(|&member| self.edges(member)) {
                let (end, place) = (merged[end], &mut places[merged[end] as usize]);
                if (first..NONE).contains(place) {
                    coarse.weights[*place as usize] += weight;
                } else if end != merged[leader] {
                    *place = coarse.ends.len() as u32;
                    coarse.ends.push(end);
                    coarse.weights.push(weight);
                }
            }
            coarse.finish_vertex(members.iter().map(|&member| self.sizes[member]).sum());
        }
        (coarse, merged)
    }
}

/// Cuts parts out of one graph, each in a time that depends only on the part.
pub struct Subgraphs<'a> {
    graph: &'a Graph,
    /// `NONE` between calls.
    numbers: Vec<u32>,
}

impl<'a> Subgraphs<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self { graph, numbers: vec![NONE; graph.sizes.len()] }
    }

    /// Vertex i of the result is `members[i]`.
    pub fn among(&mut self, members: &[u32]) -> Graph {
        for (number, &member) in (0..).zip(members) {
            self.numbers[member as usize] = number;
        }
        let mut part = Graph::empty();
        for &member in members {
            for (end, weight) in self.graph.edges(member as usize).filter(|&(end, _)| self.numbers[end] != NONE) {
                part.ends.push(self.numbers[end]);
                part.weights.push(weight);
            }
            part.finish_vertex(self.graph.sizes[member as usize]);
        }
        for &member in members.iter() {
            self.numbers[member as usize] = NONE;
        }
        part
    }
}
