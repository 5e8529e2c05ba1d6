//! MPI_THREAD_MULTIPLE: 8 threads on each of 2 ranks, where thread t's messages have t + 1 ints.

use fpmpi_tests::{Figures, Mpi, Profile};

/// The bytes of one message from each thread.
const ROUND_BYTES: u64 = 4 * (1 + 2 + 3 + 4 + 5 + 6 + 7 + 8);

fn profile(mpi: &Mpi, scene: &str) -> Profile {
    let profile = mpi.job(mpi.compile("coverage/threads.c"), 2).arg(scene).run().profile();
    for rank in &profile.ranks {
        assert_eq!(rank.pending_requests, 0);
        assert!((2..=9).contains(&rank.threads), "{rank:?}");
    }
    let analysis = &profile.analysis;
    let efficiency = analysis.efficiency.expect("time was recorded");
    for share in [analysis.mpi_share, analysis.wait_share, efficiency.load_balance, efficiency.communication] {
        assert!((0.0..=1.0).contains(&share), "{analysis:?}");
    }
    profile
}

fn assert_exchanges(profile: &Profile, per_thread: u64) {
    let (messages, bytes) = (8 * per_thread, ROUND_BYTES * per_thread);
    assert_eq!(profile.totals("MPI_Isend"), (2 * messages, 2 * bytes, 0));
    assert_eq!(profile.totals("MPI_Irecv"), (2 * messages, 0, 2 * bytes));
    let bins = [(1, 1), (2, 1), (3, 2), (4, 4)].map(|(bin, threads)| (bin, 2 * threads * per_thread));
    assert_eq!(profile.bins("MPI_Isend"), bins);
    assert_eq!(profile.bins("MPI_Irecv"), bins);
    assert_eq!(profile.calls("MPI_Waitall"), 2 * messages / 100);
    assert_eq!(profile.edge_list(), [(0, 1, messages, bytes), (1, 0, messages, bytes)]);
}

pub fn exchanges(mpi: &Mpi) {
    assert_exchanges(&profile(mpi, "exchanges"), 10_000);
}

pub fn polling(mpi: &Mpi) {
    assert_exchanges(&profile(mpi, "polling"), 2_000);
}

pub fn handover(mpi: &Mpi) {
    assert_exchanges(&profile(mpi, "handover"), 2_000);
}

pub fn collectives(mpi: &Mpi) {
    let profile = profile(mpi, "collectives");
    let bytes = 2 * 2_000 * ROUND_BYTES;
    assert_eq!(profile.totals("MPI_Allreduce"), (2 * 8 * 2_000, bytes, bytes));
    assert_eq!(profile.routine("MPI_Allreduce").wait_estimated_s, 0.0, "every batch is settled");
    let duplicates = profile.communicators.iter().filter(|row| row.origin.as_deref() == Some("MPI_Comm_dup"));
    let mut sent: Vec<_> = duplicates.map(|row| row.bytes_sent).collect();
    sent.sort_unstable();
    assert_eq!(sent, [1, 2, 3, 4, 5, 6, 7, 8].map(|ints| 2 * 2_000 * 4 * ints));
}

pub fn churn(mpi: &Mpi) {
    let profile = profile(mpi, "churn");
    let bytes = 1_000 * ROUND_BYTES;
    assert_eq!(profile.totals("MPI_Sendrecv"), (16_000, 2 * bytes, 2 * bytes));
    assert_eq!(profile.edge_list(), [(0, 0, 8_000, bytes), (1, 1, 8_000, bytes)]);
}

pub fn waiting(mpi: &Mpi) {
    let profile = profile(mpi, "waiting");
    let waiter = &profile.ranks[1];
    assert!(waiter.mpi_s >= 8.0 * 0.299, "time in MPI is summed over threads: {waiter:?}");
    assert!(waiter.mpi_share * waiter.wall_s >= 0.25, "the share is that of the busiest thread: {waiter:?}");
    assert_eq!(waiter.threads, 9);
}
