//! Splits a graph into parts of exact sizes.

use super::bisection::Bisection;
use super::graph::{self, Graph, Subgraphs};
use fastrand::Rng;
use std::cmp::Reverse;

/// Separates `members` by their sides.
fn split(members: &[u32], sides: &[bool]) -> [Vec<u32>; 2] {
    [false, true].map(|wanted| {
        members.iter().zip(sides).filter(|(_, side)| **side == wanted).map(|(&member, _)| member).collect()
    })
}

/// The part of each vertex, by halving the list of parts again and again. Each split is the best of `tries`.
pub fn by_halving(graph: &Graph, sizes: &[u32], tries: usize, random: &mut Rng) -> Vec<u32> {
    let (mut parts, mut subgraphs) = (vec![0; graph.sizes.len()], Subgraphs::of(graph));
    let mut open = vec![(Vec::from_iter(0..parts.len() as u32), 0..sizes.len())];
    while let Some((members, range)) = open.pop() {
        if range.len() == 1 {
            for &member in members.iter() {
                parts[member as usize] = range.start as u32;
            }
            continue;
        }
        let (subgraph, middle) = (subgraphs.among(&members), range.start + range.len() / 2);
        let first_size = sizes[range.start..middle].iter().sum();
        let bisections = (0..tries).map(|_| Bisection::multilevel(&subgraph, first_size, random));
        let [first, second] = split(&members, &bisections.min_by_key(|bisection| bisection.cut).expect("a try").sides);
        open.extend([(first, range.start..middle), (second, middle..range.end)]);
    }
    parts
}

/// Exchanges vertices between each two parts that touch, the most closely tied first, until nothing improves or `work`
/// is used up. This mends what an early halving could not foresee.
pub fn refine(graph: &Graph, parts: &mut [u32], mut work: usize) {
    let mut members = vec![Vec::new(); parts.iter().max().map_or(0, |&last| last as usize + 1)];
    for (vertex, &part) in (0..).zip(&*parts) {
        members[part as usize].push(vertex);
    }
    let (mut subgraphs, mut changed) = (Subgraphs::of(graph), vec![true; members.len()]);
    while changed.contains(&true) {
        let unsettled = std::mem::replace(&mut changed, vec![false; members.len()]);
        let edges =
            graph.vertices().flat_map(|vertex| graph.edges(vertex).map(move |(end, weight)| (vertex, end, weight)));
        let mut touching = graph::pairs(edges.map(|(vertex, end, weight)| (parts[vertex], parts[end], weight as u64)));
        touching.retain(|pair| unsettled[pair.low as usize] || unsettled[pair.high as usize]);
        touching.sort_by_key(|pair| Reverse(pair.bytes));
        work = work.saturating_sub(graph.work());
        for pair in touching {
            let both = [pair.low, pair.high].map(|part| part as usize);
            let (all, first_size) = ([&members[both[0]][..], &members[both[1]]].concat(), members[both[0]].len());
            let cost = all.iter().map(|&member| 1 + graph.edges(member as usize).len()).sum();
            let Some(left) = work.checked_sub(cost) else { return };
            work = left;

            let (subgraph, before) = (subgraphs.among(&all), Vec::from_iter((0..all.len()).map(|at| at >= first_size)));
            let sides = Bisection::refined(&subgraph, before.clone(), first_size as u32).sides;
            for (part, new) in both.into_iter().zip(split(&all, &sides)).filter(|_| sides != before) {
                for &member in new.iter() {
                    parts[member as usize] = part as u32;
                }
                (members[part], changed[part]) = (new, true);
            }
        }
    }
}
