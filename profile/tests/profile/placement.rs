//! Placements of made-up traffic.

use crate::seeded;
use fpmpi_profile::model::{Edge, Job, OneSidedEdge, Profile, Rank};
use fpmpi_profile::placement::{Effort, Obstacle, Placement, Stencil, place};
use fpmpi_profile::report::placement::large_gain;
use proptest::prelude::*;
use std::num::NonZeroU32;

/// A job whose rank r ran on the host `hosts[r]`, and that sent these bytes.
fn job(hosts: &[u32], sends: impl IntoIterator<Item = (u32, u32, u64)>) -> Profile {
    Profile {
        complete: true,
        edge_block: 1,
        job: Job { ranks: hosts.len() as u32, ..Job::default() },
        ranks: (0..)
            .zip(hosts)
            .map(|(rank, host)| Rank { rank, host: format!("n{host}"), ..Rank::default() })
            .collect(),
        edges: sends.into_iter().map(|(from, to, bytes)| Edge { from, to, messages: 1, bytes }).collect(),
        ..Profile::default()
    }
}

fn in_order(ranks: u32, per_node: u32) -> Vec<u32> {
    (0..ranks).map(|rank| rank / per_node).collect()
}

/// Each rank sends to the next along each axis, which is given by its extent, whether it wraps, and its bytes.
fn halo(axes: &[(u32, bool, u64)]) -> Vec<(u32, u32, u64)> {
    let (ranks, mut sends) = (axes.iter().map(|axis| axis.0).product::<u32>(), Vec::new());
    let mut stride = ranks;
    for &(extent, wraps, bytes) in axes {
        stride /= extent;
        for rank in 0..ranks {
            let at = rank / stride % extent;
            if at + 1 < extent || wraps {
                sends.push((rank, rank - at * stride + (at + 1) % extent * stride, bytes));
            }
        }
    }
    sends
}

fn placed(profile: &Profile, effort: Effort) -> Placement {
    place(profile, None, effort).unwrap()
}

#[test]
fn a_cube_gets_cubes() {
    let placement = placed(&job(&in_order(4096, 64), halo(&[(16, false, 1); 3])), Effort::Quick);
    assert_eq!(placement.stencil, Some(Stencil { extents: vec![16; 3], periodic: vec![false; 3] }));
    // Slabs of 4 x 16 are cut by 15 planes and by 3, and cubes by 3 along each axis.
    assert_eq!((placement.bytes_before, placement.bytes_after, placement.block), (18 * 256, 9 * 256, Some(vec![4; 3])));
    let cube = |rank: u32| rank / 1024 * 16 + rank % 256 / 64 * 4 + rank % 16 / 4;
    assert_eq!(placement.nodes, Vec::from_iter((0..4096).map(cube)));
}

#[test]
fn blocks_are_long_where_the_traffic_is_heavy() {
    let placement = placed(&job(&in_order(96, 8), halo(&[(8, true, 100), (12, false, 1)])), Effort::Full);
    assert_eq!(placement.stencil, Some(Stencil { extents: vec![8, 12], periodic: vec![true, false] }));
    assert_eq!((placement.block, placement.bytes_after), (Some(vec![8, 1]), 11 * 8));
}

#[test]
fn a_grid_shows_through_corners_and_light_traffic_but_is_not_invented() {
    let extents = |sends: Vec<_>| placed(&job(&in_order(60, 4), sends), Effort::Quick).stencil.map(|grid| grid.extents);
    let faces = halo(&[(6, false, 100), (10, false, 100)]);
    let corners =
        (0..50).filter(|rank| rank % 10 < 9).flat_map(|rank| [(rank, rank + 11, 60), (rank + 1, rank + 10, 60)]);
    let to_root = (1..60).map(|rank| (rank, 0, 5));
    assert_eq!(extents(faces.iter().copied().chain(corners).chain(to_root.clone()).collect()), Some(vec![6, 10]));
    assert_eq!(extents(to_root.collect()), None);
    assert_eq!(extents(faces.iter().map(|&(from, to, bytes)| (from * 7 % 60, to * 7 % 60, bytes)).collect()), None);
    assert_eq!(extents((0..3600).map(|pair| (pair / 60, pair % 60, 1)).collect()), None);
}

#[test]
fn cliques_are_found_among_shuffled_ranks_and_fill_unequal_nodes() {
    let (hosts, shuffled) = (in_order(38, 8), |rank: u32| rank * 11 % 38);
    let pairs = (0..38).flat_map(|from| (0..38).map(move |to| (from, to)));
    let sends = pairs.filter(|(from, to)| from / 8 == to / 8).map(|(from, to)| (shuffled(from), shuffled(to), 10));
    let placement = placed(&job(&hosts, sends), Effort::Full);
    assert_eq!((placement.bytes_after, placement.node_sizes), (0, vec![8, 8, 8, 8, 6]));
}

#[test]
fn sends_one_sided_calls_and_neighbourhood_collectives_all_count() {
    let mut profile = job(&in_order(4, 2), [(0, 2, 50), (1, 1, 7)]);
    profile.one_sided_edges = vec![OneSidedEdge { from: 3, to: 0, calls: 2, bytes_sent: 20, bytes_received: 20 }];
    assert_eq!(placed(&profile, Effort::Full).nodes, [0, 1, 0, 1]);
    profile.neighbour_edges = vec![Edge { from: 1, to: 2, messages: 1, bytes: 11 }];
    let Placement { nodes, counted_bytes, bytes_before, bytes_after, .. } = placed(&profile, Effort::Full);
    assert_eq!((nodes, counted_bytes, bytes_before, bytes_after), (vec![0, 1, 1, 0], 108, 101, 50));
}

#[test]
fn edges_between_blocks_move_whole_blocks_or_nothing() {
    let profile = Profile { edge_block: 2, ..job(&in_order(8, 4), [(0, 4, 9), (6, 2, 9), (0, 2, 1)]) };
    let placement = placed(&profile, Effort::Full);
    assert_eq!((placement.nodes, placement.bytes_after), (vec![0, 0, 1, 1, 0, 0, 1, 1], 1));
    assert_eq!(place(&profile, NonZeroU32::new(3), Effort::Full), Err(Obstacle::SplitBlocks(2)));
}

#[test]
fn reports_mention_only_a_large_gain() {
    let gain =
        |per_node, bytes| large_gain(&job(&in_order(64, per_node), halo(&[(4, false, bytes), (16, false, bytes)])));
    assert!(gain(16, 1 << 20).unwrap().contains("from 48.0 MiB to 12.0 MiB"));
    assert_eq!([gain(16, 100), gain(64, 1 << 20), gain(1, 1 << 20)], [None, None, None]);
}

/// Hosts in any order and of any sizes, and any sends, some of them too large to add up.
fn any_job() -> impl Strategy<Value = Profile> {
    (2..120u32, 1..9u32).prop_flat_map(|(ranks, hosts)| {
        let bytes = prop_oneof![20 => 1..1000u64, 1 => 1..u64::MAX / 512];
        let sends = prop::collection::vec((0..ranks, 0..ranks, bytes), 1..4 * ranks as usize);
        (prop::collection::vec(0..hosts, ranks as usize), sends).prop_map(|(hosts, sends)| job(&hosts, sends))
    })
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn an_order_fits_the_nodes_is_never_worse_and_is_repeatable(profile in any_job(), size in prop::option::of(1..20u32)) {
        let size = size.and_then(NonZeroU32::new);
        let placement = place(&profile, size, Effort::Full).unwrap();
        let name = |rank: &Rank| size.map_or(rank.host.clone(), |size| (rank.rank / size).to_string());
        let present: Vec<_> = profile.ranks.iter().map(name).collect();
        let mut hosts = Vec::new();
        for host in present.iter() { if !hosts.contains(&host) { hosts.push(host); } }
        let new: Vec<_> = placement.nodes.iter().map(|&node| hosts[node as usize].clone()).collect();

        let sorted = |hosts: &[String]| std::collections::BinaryHeap::from(hosts.to_vec()).into_sorted_vec();
        prop_assert_eq!(sorted(&new), sorted(&present));
        let between = |hosts: &[String]| {
            let crossing = profile.edges.iter().filter(|edge| hosts[edge.from as usize] != hosts[edge.to as usize]);
            crossing.map(|edge| edge.bytes).sum::<u64>()
        };
        prop_assert_eq!((placement.bytes_before, placement.bytes_after), (between(&present), between(&new)));
        let quick = place(&profile, size, Effort::Quick).unwrap();
        prop_assert!(placement.bytes_after <= quick.bytes_after && quick.bytes_after <= placement.bytes_before);
        prop_assert!(placement.bytes_after < placement.bytes_before || new == present);
        prop_assert_eq!(place(&profile, size, Effort::Full).unwrap(), placement);
    }
}
