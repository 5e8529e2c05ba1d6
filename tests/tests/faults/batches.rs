//! Comparing sync times must never change a result or hang a job.

use crate::profile_of;
use fpmpi_tests::{Family, Figures, Mpi, each_mpi};

each_mpi! {
    fn thousands_of_short_lived_communicators_are_harmless(mpi) {
        let profile = profile_of(mpi, "batches.c", 2, "short_lived");
        assert_eq!(
            (profile.totals("MPI_Allreduce"), profile.calls("MPI_Comm_dup")),
            ((20_000, 80_000, 80_000), 10_000)
        );
    }

    fn a_delete_callback_may_free_a_communicator(mpi) {
        let profile = profile_of(mpi, "batches.c", 3, "free_in_callback");
        // A callback's calls are nested in MPI_Comm_free, and count only at MPI_Finalize.
        assert_eq!(profile.calls("MPI_Allreduce"), 3 * (10 * 3 + 1));
    }

    fn a_rank_may_hide_some_of_its_collectives(mpi) {
        let profile = profile_of(mpi, "batches.c", 3, "some_hidden");
        let (routine, calls) = (profile.routine("MPI_Allreduce"), profile.routine("MPI_Allreduce").calls);
        // The ranks have compared different calls, so none of that may stand as a measurement.
        assert!((routine.wait_s.sum - routine.wait_estimated_s).abs() < 1e-6, "{routine:?}");
        assert!(profile.ranks.iter().all(|rank| rank.caused_wait_s == 0.0));
        assert_eq!((calls.min, calls.min_rank, calls.max), (2500, 1, 3200));
    }

    fn a_rank_may_hide_all_of_its_collectives(mpi) {
        let calls = profile_of(mpi, "batches.c", 3, "all_hidden").routine("MPI_Allreduce").calls;
        assert_eq!((calls.min, calls.min_rank, calls.sum), (0, 0, 5000));
    }

    fn a_delete_callback_may_fail_on_one_rank(mpi) {
        assert_eq!(profile_of(mpi, "batches.c", 3, "failing_callback").calls("MPI_Allreduce"), 3 * 2005);
    }

    fn a_delete_callback_may_fail_on_one_rank_at_finalize(mpi) {
        let job = mpi.job(mpi.compile("faults/batches.c"), 3).arg("failing_last_callback");
        // MPICH gives up that rank's MPI_Finalize, and whether Hydra then kills the job is a race, profiled or not.
        let run = if mpi.family == Family::Mpich { job.outcome() } else { job.compare() };
        assert_eq!(run.stdout.matches(" passed\n").count(), 3, "{run}");
        let profile = run.profile();
        assert!(profile.complete, "{run}");
        assert_eq!(profile.calls("MPI_Allreduce"), 15);
    }

    fn the_programs_copy_callback_fires_only_for_its_own_duplicate(mpi) {
        let run = mpi.job(mpi.compile("faults/batches.c"), 2).arg("copy_callback").run();
        assert_eq!(run.sorted_lines()[..2], ["1 copies"; 2]);
    }

    fn a_nonblocking_broadcast_may_cross_a_send(mpi) {
        for barriers in ["no", "yes"] {
            let job = mpi.job(mpi.compile("faults/matching.c"), 2).arg("crossing");
            let profile = job.env("FPMPI_PROF_COLLSYNC_ALT", barriers).run_unharmed().profile();
            assert_eq!((profile.totals("MPI_Ibcast"), profile.edge_list()), ((2, 4, 4), vec![(0, 1, 1, 4)]));
        }
    }

    fn two_ranks_may_both_send_first(mpi) {
        assert_eq!(profile_of(mpi, "matching.c", 2, "both_send_first").edge_list(), [(0, 1, 1, 4), (1, 0, 1, 4)]);
    }

    fn a_pending_wildcard_receive_gets_none_of_our_traffic(mpi) {
        for method in ["batch", "barrier"] {
            let job = mpi.job(mpi.compile("faults/matching.c"), 2).arg("pending_wildcard");
            let profile = job.env("FPMPI_SYNC_METHOD", method).run().profile();
            assert_eq!((profile.totals("MPI_Irecv"), profile.calls("MPI_Barrier")), ((2, 0, 8), 5002));
        }
    }
}

/// Open MPI's `MPI_Alltoallv` exchanges empty messages, and so holds the ranks together.
#[test]
fn a_rank_far_ahead_is_not_held_up_and_later_waits_are_still_measured() {
    let profile = profile_of(&Mpi::mpich(), "batches.c", 2, "far_apart");
    let barrier = profile.routine("MPI_Barrier");
    assert_eq!((profile.calls("MPI_Alltoallv"), barrier.wait_estimated_s), (80_000, 0.0));
    assert!(barrier.wait_s.sum > 0.05, "{barrier:?}");
}

#[test]
#[ignore = "takes half a minute"]
fn a_slow_delete_callback_adds_no_wait_and_leaves_a_profile() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        let (job, start) =
            (mpi.job(mpi.compile("faults/batches.c"), 2).arg("slow_last_callback"), std::time::Instant::now());
        let run = job.run();
        // A second wait for the late rank's own deadline would end after 23 s.
        assert!(start.elapsed().as_secs() < 20, "{run}");
        assert_eq!((run.profile().complete, run.profile().calls("MPI_Allreduce"), run.files().len()), (true, 10, 2));
    }
}
