//! The traffic of neighbourhood collectives, by neighbour. World rank r is member 3 - r in c_tests/neighbours.c.

use fpmpi_tests::{Figures, Mpi, Profile, each_mpi};

const RING: [(u32, u32, u64, u64); 4] = [(0, 3, 2, 24), (1, 0, 2, 24), (2, 1, 2, 24), (3, 2, 2, 24)];

#[track_caller]
fn assert_edges(mpi: &Mpi, kind: &str, expected: &[(u32, u32, u64, u64)]) -> Profile {
    let profile = mpi.job(mpi.compile("neighbours.c"), 4).arg(kind).run().profile();
    let edges = profile.neighbour_edges.iter().map(|edge| (edge.from, edge.to, edge.messages, edge.bytes));
    assert_eq!((&Vec::from_iter(edges)[..], profile.edges.len()), (expected, 0), "{kind}");
    profile
}

each_mpi! {
    fn on_each_sort_of_topology(mpi) {
        let across = [(0, 2, 2, 12), (1, 3, 2, 12), (2, 0, 2, 12), (3, 1, 2, 12)];
        let mut grid = [across, [(0, 1, 1, 12), (1, 0, 1, 16), (2, 3, 1, 12), (3, 2, 1, 16)]].concat();
        grid.sort();
        assert_edges(mpi, "grid", &grid);
        let star = [(0, 3), (1, 3), (2, 3), (3, 0), (3, 1), (3, 2)].map(|(from, to)| (from, to, 1, 20));
        assert_edges(mpi, "graph", &star);
        assert_edges(mpi, "ring", &RING);
    }
}

/// Open MPI refuses such a graph.
#[test]
fn a_null_neighbour_in_a_distributed_graph_has_no_bytes() {
    assert_eq!(assert_edges(&Mpi::mpich(), "null", &RING).totals("MPI_Neighbor_alltoall"), (8, 96, 96));
}

#[test]
fn at_each_start_of_a_persistent_request() {
    assert_edges(&Mpi::mpich(), "persistent", &RING);
}
