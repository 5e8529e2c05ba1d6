//! Ranks of typical jobs.

use super::{Builder, Calls, SampledPath};
use crate::ledger::layout::Partner;
use crate::ledger::units::Peer;

const WALL_S: f64 = 60.0;

/// The host of a rank in these jobs: 64 ranks share one.
pub fn host_of(rank: u32) -> String {
    format!("node{}", rank / 64)
}

/// With the six routines that [`stencil`] calls by name, these make 30.
const LESSER_ROUTINES: [&str; 24] = [
    "MPI_Allgather",
    "MPI_Allgatherv",
    "MPI_Alltoall",
    "MPI_Alltoallv",
    "MPI_Barrier",
    "MPI_Bcast",
    "MPI_Exscan",
    "MPI_File_read_at",
    "MPI_File_write_all",
    "MPI_Gather",
    "MPI_Gatherv",
    "MPI_Iallreduce",
    "MPI_Iprobe",
    "MPI_Pack",
    "MPI_Probe",
    "MPI_Reduce",
    "MPI_Reduce_scatter",
    "MPI_Scan",
    "MPI_Scatter",
    "MPI_Test",
    "MPI_Testall",
    "MPI_Unpack",
    "MPI_Wait",
    "MPI_Waitany",
];

/// A factor from 0.9 to 1.1 that is the same on every run.
fn jitter(rank: u32, salt: u64) -> f64 {
    let mixed = (u64::from(rank) << 20 | salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    0.9 + 0.2 * ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 44) as f64 / f64::from(1 << 20)
}

/// A rank of a healthy one-minute stencil code: 30 routines, 200 sites, three regions and six
/// neighbours, which lie a fixed number of ranks away.
pub fn stencil(rank: u32, ranks: u32) -> Builder {
    let mut ledger = Builder::new(rank, ranks, WALL_S);
    ledger.process.host = host_of(rank);
    let side = 1 << (ranks.ilog2() / 3);
    let grid = [(ranks / (side * side), true), (side, true), (side, true)];
    let cart = ledger.communicator(2, "grid", Calls::new("MPI_Cart_create", 0x1100, 1, 2e-3), ranks, Some(&grid));
    ledger.communicator_record(cart).distance.set(2);
    ledger.communicator(3, "", Calls::new("MPI_Comm_dup", 0x1140, 1, 1e-3), ranks, None);
    let step = ledger.region("time step", 0, 1000, 55.0);
    let (halo, solve) = (ledger.region("halo", step, 1000, 4.0), ledger.region("solve", step, 1000, 40.0));

    let strides = [1, side, side * side].map(|stride| stride % ranks);
    let neighbours = strides.into_iter().flat_map(|stride| [(rank + stride) % ranks, (rank + ranks - stride) % ranks]);
    for (face, neighbour) in (0..).zip(neighbours) {
        let bytes = 8192 << (face / 2);
        let on_face = |routine, offset: u64, seconds: f64| Calls {
            region: halo,
            communicator: cart,
            ..Calls::new(routine, offset + 0x40 * face, 1000, seconds * jitter(rank, offset + face))
        };
        ledger.calls(Calls { sent: bytes, to: Some(neighbour), ..on_face("MPI_Isend", 0x2000, 0.02) });
        ledger.calls(Calls { received: bytes, ..on_face("MPI_Irecv", 0x2400, 0.004) });
        ledger.calls(Calls { wait_s: 0.15, late_rank: Some(neighbour), ..on_face("MPI_Waitall", 0x2800, 0.4) });
    }
    let wait_s = 8.0 * (jitter(rank, 1) - 0.9);
    let (late_rank, sum) = (Some((rank + 1) % ranks), Calls::new("MPI_Allreduce", 0x3000, 20_000, 0.6 + wait_s));
    ledger.calls(Calls { sent: 8, received: 8, wait_s, late_rank, region: solve, ..sum });
    ledger.caused_wait(8.0 * (jitter((rank + ranks - 1) % ranks, 1) - 0.9));

    for (site, routine) in (0..179).zip(LESSER_ROUTINES.iter().cycle()) {
        let seconds = 0.2 / (site + 4) as f64 * jitter(rank, site + 2);
        let calls = Calls::new(routine, 0x4000 + 0x40 * site, 10 + site, seconds);
        let moves_data = !["Barrier", "robe", "Test", "Wait"].iter().any(|part| routine.contains(part));
        let bytes = if moves_data { 16 << (site % 13) } else { 0 };
        let (sent, received) =
            if matches!(*routine, "MPI_File_read_at" | "MPI_Unpack") { (0, bytes) } else { (bytes, 0) };
        ledger.calls(Calls { sent, received, successes: 5, ..calls });
    }
    ledger
}

/// A rank of [`stencil`] that also reaches one site through 1,000 paths of 14 frames, and runs 300 functions.
pub fn stencil_with_paths(rank: u32, ranks: u32) -> Builder {
    let mut ledger = stencil(rank, ranks);
    ledger.with_code(0);
    ledger.cores(rank, WALL_S - 0.6, 0.1, 0.5);
    ledger.calls(Calls { compute_s: 45.0, ..Calls::new("MPI_Allreduce", 0x8000, 10_000, 0.5) });
    for index in 0..1000 {
        let own = [0x8000, 0x8100, 0x8200, 0x1_0000 + index, 0x2_0000 + index / 10, 0x3_0000 + index / 100];
        let frames: Vec<u64> = own.into_iter().chain(0x4_0000..0x4_0008).collect();
        let (routine, sampled_s, each_s) = ("MPI_Allreduce", jitter(rank, index) / 2000.0, jitter(rank, index) / 250.0);
        let intervals = &[(10, each_s)];
        let path =
            ledger.path(SampledPath { routine, frames: &frames, sampled_s, intervals, ..SampledPath::default() });
        ledger.samples(0x5_0001 + index % 300 * 64, 10.0 * each_s, path, each_s);
    }
    ledger
}

/// A rank of [`stencil`] that also sends ten messages of 4 KiB to every rank.
pub fn all_to_all(rank: u32, ranks: u32) -> Builder {
    let mut ledger = stencil(rank, ranks);
    ledger.calls(Calls { sent: 4096, ..Calls::new("MPI_Isend", 0x9000, 10 * u64::from(ranks), 0.5) });
    for peer in 0..ranks {
        ledger.record(|partner: &Partner| {
            partner.peer.set(Peer::of_rank(peer));
            partner.messages.set(10);
            partner.bytes_sent.set(10 * 4096);
        });
    }
    ledger
}
