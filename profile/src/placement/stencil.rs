//! Recognises a grid of ranks from their traffic, and cuts it into blocks.

use super::graph::Pair;
use std::collections::BTreeMap;

const MAX_AXES: usize = 4;
/// Of the ranks that are next to each other along an axis, this share must exchange data.
const LINKED: f64 = 0.95;
/// This share of all bytes must go between ranks that touch, if only at a corner.
const EXPLAINED: f64 = 0.8;
/// A job in which nearly all ranks talk to each other suggests a great many shapes.
const MAX_SHAPES: usize = 200;

/// A grid with the ranks in row-major order, as `MPI_Cart_create` lays them out: the last axis varies fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stencil {
    pub extents: Vec<u32>,
    pub periodic: Vec<bool>,
}

/// The traffic along one axis of a possible grid.
#[derive(Clone, Default)]
struct Axis {
    /// How many pairs are one step apart along it alone, and how many lie at its two ends.
    steps: u32,
    wraps: u32,
    /// For each position, the bytes between it and the one before.
    bytes_before: Vec<f64>,
}

/// The traffic along each axis, and the bytes between ranks that touch.
fn measure(extents: &[u32], pairs: &[Pair]) -> (Vec<Axis>, f64) {
    let blank = |&extent: &u32| Axis { bytes_before: vec![0.0; extent as usize], ..Axis::default() };
    let (mut axes, mut explained) = (Vec::from_iter(extents.iter().map(blank)), 0.0);
    let mut crossings = Vec::new();
    'pairs: for pair in pairs {
        crossings.clear();
        let (mut low, mut high) = (pair.low, pair.high);
        for (axis, &extent) in extents.iter().enumerate().rev() {
            let (first, last) = ((low % extent).min(high % extent), (low % extent).max(high % extent));
            match last - first {
                0 => {}
                1 => crossings.push((axis, last)),
                apart if apart == extent - 1 => crossings.push((axis, 0)),
                _ => continue 'pairs,
            }
            (low, high) = (low / extent, high / extent);
        }
        explained += pair.bytes as f64;
        for &(axis, at) in crossings.iter() {
            axes[axis].bytes_before[at as usize] += pair.bytes as f64;
        }
        match crossings[..] {
            [(axis, 0)] => axes[axis].wraps += 1,
            [(axis, _)] => axes[axis].steps += 1,
            _ => {}
        }
    }
    (axes, explained)
}

/// The grids in which a step along each axis is a common distance between partners, those with few axes first.
fn shapes(ranks: u32, pairs: &[Pair]) -> Vec<Vec<u32>> {
    let mut strides = BTreeMap::<u32, u32>::new();
    for stride in pairs.iter().map(|pair| pair.high - pair.low).filter(|&stride| ranks.is_multiple_of(stride)) {
        *strides.entry(stride).or_default() += 1;
    }
    strides.retain(|_, pairs| f64::from(*pairs) >= LINKED * f64::from(ranks) / 2.0);
    let (mut shapes, mut unfinished) = (Vec::new(), vec![(Vec::new(), ranks)]);
    for _ in 0..MAX_AXES {
        for (extents, rest) in std::mem::take(&mut unfinished) {
            for &stride in strides.keys().filter(|&&stride| stride < rest && rest.is_multiple_of(stride)) {
                let extents = [&extents[..], &[rest / stride]].concat();
                if stride == 1 { shapes.push(extents) } else { unfinished.push((extents, stride)) }
            }
        }
    }
    shapes.truncate(MAX_SHAPES);
    shapes
}

impl Stencil {
    pub(super) fn recognise(ranks: u32, pairs: &[Pair]) -> Option<Self> {
        // Where each rank talks to every other, no shape is better than another.
        if pairs.len() as u64 == u64::from(ranks) * u64::from(ranks - 1) / 2 {
            return None;
        }
        let mut best = (EXPLAINED * pairs.iter().map(|pair| pair.bytes as f64).sum::<f64>(), None);
        for extents in shapes(ranks, pairs) {
            let (axes, explained) = measure(&extents, pairs);
            let reaches = |found: u32, all: u32| f64::from(found) >= LINKED * f64::from(all);
            let along = || axes.iter().zip(&extents);
            if explained > best.0 && along().all(|(axis, extent)| reaches(axis.steps, ranks - ranks / extent)) {
                let periodic = along().map(|(axis, extent)| reaches(axis.wraps, ranks / extent)).collect();
                best = (explained, Some(Self { extents, periodic }));
            }
        }
        best.1
    }

    /// The extents of the block of `size` ranks that tiles the grid with the fewest bytes across its faces.
    pub(super) fn best_block(&self, size: u32, pairs: &[Pair]) -> Option<Vec<u32>> {
        let mut blocks = vec![(Vec::new(), size, 0.0)];
        for (axis, &extent) in measure(&self.extents, pairs).0.iter().zip(&self.extents) {
            let sides = (1..=extent.min(size)).filter(|&side| extent.is_multiple_of(side));
            let across =
                |side: u32| axis.bytes_before.iter().step_by(side as usize).filter(|_| side < extent).sum::<f64>();
            let sides: Vec<_> = sides.map(|side| (side, across(side))).collect();
            let longer = |(block, rest, bytes): &(Vec<u32>, u32, f64)| {
                let fitting = sides.iter().filter(|(side, _)| rest.is_multiple_of(*side));
                fitting
                    .map(|&(side, more)| ([&block[..], &[side]].concat(), rest / side, bytes + more))
                    .collect::<Vec<_>>()
            };
            blocks = blocks.iter().flat_map(longer).collect();
        }
        blocks.into_iter().filter(|block| block.1 == 1).min_by(|a, b| a.2.total_cmp(&b.2)).map(|block| block.0)
    }

    /// The number of the block that each rank lies in.
    pub(super) fn tile(&self, block: &[u32]) -> Vec<u32> {
        let number = |mut rank: u32| {
            let (mut number, mut stride) = (0, 1);
            for (extent, side) in self.extents.iter().zip(block).rev() {
                number += rank % extent / side * stride;
                (rank, stride) = (rank / extent, stride * (extent / side));
            }
            number
        };
        (0..self.extents.iter().product()).map(number).collect()
    }
}
