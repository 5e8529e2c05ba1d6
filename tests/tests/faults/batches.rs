//! Settling sync times must never change a result or hang a job.

use crate::profile_of;
use fpmpi_tests::{Family, Figures, each_mpi};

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
        let calls = profile_of(mpi, "batches.c", 3, "some_hidden").routine("MPI_Allreduce").calls;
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
