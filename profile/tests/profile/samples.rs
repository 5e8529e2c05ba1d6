//! Jobs that several tests use.

use fpmpi_profile::ledger::layout::{ending, flag, tag};
use fpmpi_profile::ledger::units::Peer;
use fpmpi_profile::synthetic::{Awaited, Builder, Calls};

/// A rank of a four-rank job on two nodes that has something for every section of the report. Rank 2 is slow.
pub fn varied(rank: u32) -> Builder {
    let mut ledger = Builder::new(rank, 4, 10.0);
    ledger.process.host = format!("c{}", rank / 2);
    let ring = ledger.communicator(2, "ring", Calls::new("MPI_Cart_create", 20, 1, 1e-3), 4, Some(&[(4, true)]));
    ledger.communicator_record(ring).distance.set(2);
    ledger.communicator(3, "", Calls::new("MPI_Comm_dup", 21, 1, 5e-4), 4, None);
    let step = ledger.region("step", 0, 100, 9.0);
    let halo = ledger.region("halo", step, 100, 1.0);

    let in_halo =
        |routine, line, seconds| Calls { region: halo, communicator: ring, ..Calls::new(routine, line, 100, seconds) };
    ledger.calls(Calls { received: 8000, ..in_halo("MPI_Irecv", 40, 0.001) });
    ledger.calls(Calls { sent: 8000, to: Some((rank + 1) % 4), ..in_halo("MPI_Send", 41, 0.02) });
    ledger.calls(Calls { wait_s: 0.1, late_rank: Some((rank + 3) % 4), ..in_halo("MPI_Wait", 42, 0.3) });
    let wait_s = if rank == 2 { 0.0 } else { 4.0 };
    let sum = Calls::new("MPI_Allreduce", 212, 100, wait_s + 0.01);
    ledger.calls(Calls { sent: 8, received: 8, wait_s, late_rank: Some(2), region: step, ..sum });
    ledger.caused_wait(if rank == 2 { 12.0 } else { 0.0 });

    let barrier = Calls::new("MPI_Barrier", 25, 2, 2e-3);
    ledger.calls(barrier);
    ledger.phase("set-up", 0.5, &[barrier]);
    ledger.calls(Calls { successes: 2, wait_s: 9e-4, ..Calls::new("MPI_Iprobe", 60, 50, 1e-3) });
    if rank == 1 {
        ledger.calls(Calls { sent: 1 << 20, to: Some(3), ..Calls::new("MPI_Put", 70, 3, 4e-3) });
        ledger.header.unseen_receives.set(2);
    }
    ledger
}

/// Ranks 0 to 2 of [`varied`], hung; rank 3 is missing.
pub fn hung(rank: u32) -> Builder {
    let mut ledger = varied(rank);
    ledger.ending(ending::SIGNAL, 15);
    let receive = Awaited { routine: "MPI_Irecv", offset: 40, peer: Peer(2), tag: 9 };
    match rank {
        0 => ledger.stuck_in(Calls::new("MPI_Allreduce", 212, 1, 3.0), Peer::NONE, tag::NONE, &[]),
        1 => ledger.stuck_in(Calls::new("MPI_Wait", 42, 1, 3.0), Peer::NONE, tag::NONE, &[receive]),
        _ => ledger.outside_after(Calls::new("MPI_Pack", 80, 1, 1e-6), Peer::NONE, tag::NONE, &[], 3.5),
    }
    if rank == 1 {
        ledger.header.flags.set(flag::JOB_AGREED | flag::REGIONS_FULL);
    }
    ledger
}
