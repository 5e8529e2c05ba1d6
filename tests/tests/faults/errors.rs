//! Calls that fail, and a profiler that fails.

use fpmpi_tests::{Figures, Mpi, Profile, each_mpi};

/// Checks that each rank's handler ran `handled` times, and that recording went on afterwards.
#[track_caller]
fn after_errors(mpi: &Mpi, scenario: &str, handled: u32) -> Profile {
    let run = mpi.job(mpi.compile("faults/errors.cpp"), 2).arg(scenario).run_unharmed();
    assert_eq!(run.stdout.matches(&format!("handled {handled}\n")).count(), 2, "{run}");
    let profile = run.profile();
    assert_eq!((profile.calls("MPI_Barrier"), profile.totals("MPI_Sendrecv_replace")), (6, (2, 80, 80)));
    assert_eq!(profile.edge_list(), [(0, 1, 1, 40), (1, 0, 1, 40)]);
    assert!(profile.ranks.iter().all(|rank| rank.in_call.is_none() && rank.pending_requests == 0));
    profile
}

each_mpi! {
    fn a_returned_error_counts_as_a_call_without_bytes(mpi) {
        assert_eq!(after_errors(mpi, "returned", 0).totals("MPI_Send"), (2, 0, 0));
    }

    fn a_handler_runs_once_for_each_bad_argument(mpi) {
        let profile = after_errors(mpi, "counted", 8);
        assert_eq!(profile.totals("MPI_Send"), (6, 0, 0));
        for name in ["MPI_Isend", "MPI_Irecv", "MPI_Bcast", "MPI_Allreduce", "MPI_Wait"] {
            assert_eq!(profile.totals(name), (2, 0, 0), "{name}");
        }
    }

    fn a_handler_may_throw_an_exception(mpi) {
        after_errors(mpi, "thrown", 1);
    }

    fn a_handler_may_call_longjmp(mpi) {
        after_errors(mpi, "jumped", 1);
    }

    fn a_panic_costs_one_line_and_the_counts_and_the_profile_says_so(mpi) {
        let run = mpi.job(mpi.compile("ring.c"), 1).arg("3").env("FPMPI_PROF_DEBUG", "panic").compare();
        assert!(run.status.success() && run.stderr == format!("{}\n", run.only_warning()), "{run}");
        let profile = run.profile();
        assert!(profile.routines.is_empty() && profile.notes.concat().contains("failed on rank 0"), "{profile:?}");
        assert!(run.text().contains("failed on rank 0") && run.ledgers().is_empty());
    }

    fn a_panic_on_one_rank_leaves_no_other_waiting_and_costs_them_no_count(mpi) {
        for (method, rank) in [("batch", 0), ("barrier", 1)] {
            let steps = "repeat 2000 allreduce say done";
            let setting = |of| if of == rank { "panic" } else { "no" };
            let first = mpi.script(1, steps).env("FPMPI_SYNC_METHOD", method).rank_env("FPMPI_PROF_DEBUG", setting(0));
            let job = (1..3).fold(first, |job, of| {
                job.and(mpi.compile("script.c"), 1).args(steps.split(' ')).rank_env("FPMPI_PROF_DEBUG", setting(of))
            });
            let run = job.compare();
            assert!(run.status.success() && run.stderr == format!("{}\n", run.only_warning()), "{run}");
            let profile = run.profile();
            let calls = profile.routine("MPI_Allreduce").calls;
            assert_eq!((calls.sum, calls.max, calls.min, calls.min_rank), (4000, 2000, 0, rank));
            assert!(profile.notes.concat().contains(&format!("failed on rank {rank}")), "{:?}", profile.notes);
        }
    }
}

/// Open MPI does not check a handle, but follows it into freed memory.
#[test]
fn a_freed_communicator_runs_the_handler_once_for_each_call() {
    after_errors(&Mpi::mpich(), "freed", 2);
}
