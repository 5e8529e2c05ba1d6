//! The right figures of restart.F90: 3 ranks write through 2 channels, and 4 ranks read.

use super::binding::Binding;
use fpmpi_tests::{Figures, Mpi, Profile};
use std::collections::BTreeMap;

const NX: u64 = 200;
const NY: u64 = 80;
const NZ: u64 = 5;
const WRITERS: u64 = 3;
const CHANNELS: u64 = 2;
const BUFSIZE: u64 = 5_000;
const ITEM_BYTES: u64 = 8;

fn particles(writer: u64) -> u64 {
    3_000 * (writer + 1)
}

/// Edges run between each piece's owner and the rank of its channel, and no message is longer than the buffer.
fn assert_channel_traffic(profile: &Profile, writing: bool) {
    let ranks = u64::from(profile.job.ranks);
    let rows = |rank| NY * (rank + 1) / ranks - NY * rank / ranks;
    let slices = (1..=NZ).flat_map(|z| (0..ranks).map(move |owner| (owner, z % CHANNELS, NX * rows(owner))));
    let lists = (0..WRITERS).map(|writer| (writer % ranks, writer % CHANNELS, particles(writer)));
    let mut edges = BTreeMap::<_, (u64, u64)>::new();
    for (owner, clerk, items) in slices.chain(lists).filter(|(owner, clerk, _)| owner != clerk) {
        let edge = edges.entry(if writing { (owner, clerk) } else { (clerk, owner) }).or_default();
        *edge = (edge.0 + items.div_ceil(BUFSIZE), edge.1 + items * ITEM_BYTES);
    }
    let edges: Vec<_> = edges.iter().map(|(&(from, to), sum)| (from as u32, to as u32, sum.0, sum.1)).collect();
    assert_eq!(profile.edge_list(), edges);
    // A full buffer has 40,000 bytes, and bin 14 ends at 64 KiB.
    assert_eq!(profile.bins("MPI_Send").last().map(|&(bin, _)| bin), Some(14));
    assert_eq!(profile.bins("MPI_Recv"), profile.bins("MPI_Send"));
}

pub fn through_channels(mpi: &Mpi, binding: Binding) {
    let program = binding.build(mpi, &["restart.F90"]).finish();
    let written = mpi.job(&program, WRITERS as u32).args(["write", "2"]).run();
    assert_channel_traffic(&written.profile(), true);
    let reader = mpi.job(&program, 4).in_scratch(&written.scratch).arg("read");
    assert_channel_traffic(&reader.clone().arg("2").run().profile(), false);

    for layout in [["3", "5000"], ["2", "4000"]] {
        let refused = reader.clone().args(layout).outcome();
        assert!(!refused.status.success(), "{refused}");
        assert!(refused.stderr.contains("written with nchannels 2 and bufsize 5000"), "{refused}");
    }
}

pub fn through_mpi_io(mpi: &Mpi, binding: Binding) {
    let program = binding.build(mpi, &["restart.F90"]).finish();
    let field_bytes = NX * NY * NZ * ITEM_BYTES;
    let particle_bytes = (0..WRITERS).map(particles).sum::<u64>() * ITEM_BYTES;

    let run = mpi.job(&program, WRITERS as u32).args(["write", "mpi-io"]).run();
    let profile = run.profile();
    assert_eq!(profile.totals("MPI_File_write_at_all"), (WRITERS * NZ, field_bytes, 0));
    // One rank writes the 4-byte header, and each reads it.
    assert_eq!(profile.totals("MPI_File_write_at"), (1 + WRITERS, 4 + particle_bytes, 0));
    assert_eq!(profile.edge_list(), []);

    let profile = mpi.job(&program, 4).in_scratch(&run.scratch).args(["read", "mpi-io"]).run().profile();
    assert_eq!(profile.totals("MPI_File_read_at_all"), (4 * NZ, 0, field_bytes));
    assert_eq!(profile.totals("MPI_File_read_at"), (4 + WRITERS, 0, 4 * 4 + particle_bytes));
    assert_eq!(profile.edge_list(), []);
}
