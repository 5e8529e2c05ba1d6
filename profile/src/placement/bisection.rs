//! Splits a graph into two sides of given sizes, with a light cut between them.
//!
//! The method is multilevel: merge neighbours until the graph is small, split that, and undo the merges. After each
//! step, Fiduccia-Mattheyses passes move single vertices across. Unlike a general partitioner's, the sizes end exact.

use super::graph::Graph;
use fastrand::Rng;
use std::collections::BinaryHeap;

/// A graph with no more vertices is split directly, from this many starting points.
const SMALL: usize = 40;
const SEEDS: usize = 3;
const MAX_PASSES: usize = 8;

pub struct Bisection<'a> {
    graph: &'a Graph,
    /// Whether each vertex is on the second side.
    pub sides: Vec<bool>,
    pub cut: i64,
    /// For each vertex, the weight of its edges to the other side and to its own.
    outer: Vec<i64>,
    inner: Vec<i64>,
    /// By how much the first side is too large.
    surplus: i64,
    /// The surplus, either way, that still counts as balanced. It is 0 once every vertex has size 1.
    tolerance: i64,
}

/// The vertices that may move next in a pass, for each side. The latest to change wins a tie, so a front keeps moving.
struct Candidates {
    /// Gains, stamps and vertices. An entry whose stamp is not its vertex's is stale.
    heaps: [BinaryHeap<(i64, u32, u32)>; 2],
    stamps: Vec<u32>,
    clock: u32,
    /// For each side, where to look for any vertex at all.
    cursors: [usize; 2],
}

/// The stamp of a vertex that has moved in this pass.
const MOVED: u32 = u32::MAX;

impl Candidates {
    fn offer(&mut self, bisection: &Bisection, vertex: usize) {
        if self.stamps[vertex] == MOVED {
            return;
        }
        self.clock += 1;
        self.stamps[vertex] = self.clock;
        if bisection.outer[vertex] > 0 || bisection.inner[vertex] == 0 {
            self.heaps[usize::from(bisection.sides[vertex])].push((bisection.gain(vertex), self.clock, vertex as u32));
        }
    }

    fn best(&mut self, side: bool) -> Option<(i64, usize)> {
        let heap = &mut self.heaps[usize::from(side)];
        while heap.peek().is_some_and(|&(_, stamp, vertex)| self.stamps[vertex as usize] != stamp) {
            heap.pop();
        }
        heap.peek().map(|&(gain, _, vertex)| (gain, vertex as usize))
    }

    /// Where the graph falls apart, a side may have to give up a vertex that touches no other side.
    fn any(&mut self, sides: &[bool], side: bool) -> Option<usize> {
        let cursor = &mut self.cursors[usize::from(side)];
        *cursor = (*cursor..sides.len()).find(|&vertex| sides[vertex] == side && self.stamps[vertex] != MOVED)?;
        Some(*cursor)
    }
}

impl<'a> Bisection<'a> {
    /// The best that can be made of `sides`, with vertices of total size `first_size` on the first side.
    pub fn refined(graph: &'a Graph, sides: Vec<bool>, first_size: u32) -> Self {
        let (mut outer, mut inner) = (vec![0; sides.len()], vec![0; sides.len()]);
        let mut surplus = -i64::from(first_size);
        for vertex in graph.vertices() {
            for (end, weight) in graph.edges(vertex) {
                (if sides[end] == sides[vertex] { &mut inner } else { &mut outer })[vertex] += weight;
            }
            surplus += if sides[vertex] { 0 } else { graph.sizes[vertex].into() };
        }
        let (cut, tolerance) = (outer.iter().sum::<i64>() / 2, graph.sizes.iter().max().map_or(0, |size| size - 1));
        let mut bisection = Self { graph, sides, cut, outer, inner, surplus, tolerance: tolerance.into() };
        for _ in 0..MAX_PASSES {
            if !bisection.pass() {
                break;
            }
        }
        bisection
    }

    pub fn multilevel(graph: &'a Graph, first_size: u32, random: &mut Rng) -> Self {
        let count = graph.sizes.len();
        if count > SMALL {
            let (coarse, merged) = graph.contract(&heavy_matching(graph, random));
            // A star, for one, hardly shrinks.
            if coarse.sizes.len() < count - count / 20 {
                let sides = Bisection::multilevel(&coarse, first_size, random).sides;
                return Self::refined(graph, merged.iter().map(|&vertex| sides[vertex as usize]).collect(), first_size);
            }
        }
        // Balancing grows the first side outwards from its one vertex.
        let grown = |seed| Self::refined(graph, graph.vertices().map(|vertex| vertex != seed).collect(), first_size);
        (0..SEEDS).map(|_| grown(random.usize(..count))).min_by_key(Self::score).expect("there are seeds")
    }

    /// Lower is better: balance comes first.
    fn score(&self) -> (i64, i64) {
        ((self.surplus.abs() - self.tolerance).max(0), self.cut)
    }

    fn gain(&self, vertex: usize) -> i64 {
        self.outer[vertex] - self.inner[vertex]
    }

    fn flip(&mut self, vertex: usize) {
        let size = i64::from(self.graph.sizes[vertex]);
        self.cut -= self.gain(vertex);
        self.surplus += if self.sides[vertex] { size } else { -size };
        self.sides[vertex] ^= true;
        std::mem::swap(&mut self.outer[vertex], &mut self.inner[vertex]);
        for (end, weight) in self.graph.edges(vertex) {
            let joined = if self.sides[end] == self.sides[vertex] { weight } else { -weight };
            self.inner[end] += joined;
            self.outer[end] -= joined;
        }
    }

    /// Moves vertices, also uphill, and then goes back to the best state that it saw. Tells whether that is a new one.
    fn pass(&mut self) -> bool {
        let count = self.sides.len();
        let mut candidates =
            Candidates { heaps: Default::default(), stamps: vec![0; count], clock: 0, cursors: [0; 2] };
        for vertex in self.graph.vertices() {
            candidates.offer(self, vertex);
        }
        // The sides may drift apart in size on the way, which lets a whole group of vertices cross.
        let (drift, most_fruitless) = (self.tolerance + 1 + count as i64 / 64, (count / 4).clamp(10, 200));
        let (mut moved, mut best, mut kept) = (Vec::new(), self.score(), 0);
        while moved.len() - kept < most_fruitless {
            let larger = self.surplus < 0;
            let must_balance = self.surplus.abs() >= drift || best.0 > 0;
            let next = match (candidates.best(larger), candidates.best(!larger)) {
                (ours, Some((gain, vertex))) if !must_balance && ours.is_none_or(|ours| gain > ours.0) => Some(vertex),
                (Some((_, vertex)), _) => Some(vertex),
                (None, _) => candidates.any(&self.sides, larger),
            };
            let Some(vertex) = next else { break };
            self.flip(vertex);
            candidates.stamps[vertex] = MOVED;
            for (end, _) in self.graph.edges(vertex) {
                candidates.offer(self, end);
            }
            moved.push(vertex);
            if self.score() < best {
                (best, kept) = (self.score(), moved.len());
            }
        }
        for &vertex in moved[kept..].iter() {
            self.flip(vertex);
        }
        kept > 0
    }
}

/// Gives each vertex, in random order, the free neighbour to which it is tied most strongly for their sizes.
fn heavy_matching(graph: &Graph, random: &mut Rng) -> Vec<u32> {
    let largest = (2 * graph.sizes.iter().sum::<u32>() / SMALL as u32).max(2);
    let mut mates: Vec<_> = (0..graph.sizes.len() as u32).collect();
    let mut order = mates.clone();
    random.shuffle(&mut order);
    for vertex in order.into_iter().map(|vertex| vertex as usize) {
        let is_free = |vertex: usize| mates[vertex] as usize == vertex;
        if !is_free(vertex) {
            continue;
        }
        let fitting =
            graph.edges(vertex).filter(|&(end, _)| is_free(end) && graph.sizes[vertex] + graph.sizes[end] <= largest);
        // The random part only breaks ties, which in a grid would all go the same way.
        let rated =
            fitting.map(|(end, weight)| (weight as f32 / graph.sizes[end] as f32 * (1.0 + random.f32() / 64.0), end));
        if let Some((_, mate)) = rated.max_by(|a, b| a.0.total_cmp(&b.0)) {
            (mates[vertex], mates[mate]) = (mate as u32, vertex as u32);
        }
    }
    mates
}
