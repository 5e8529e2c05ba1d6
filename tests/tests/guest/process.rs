//! The program's threads, children, descriptors, filters and handlers.

use crate::{habit, unnoticed};
use fpmpi_tests::{Figures, Mpi, each_mpi};
use std::time::Duration;

each_mpi! {
    fn a_call_adds_no_cancellation_point(mpi) {
        let run = unnoticed(&habit(mpi, 1, "cancel"));
        assert_eq!(run.stdout, "10 threads were cancelled after 50 calls\n");
        assert_eq!(run.profile().calls("MPI_Allreduce"), 50);
    }

    fn a_cancellation_inside_mpi_passes_through_the_wrapper(mpi) {
        // A launcher takes it amiss that the process ends without MPI_Finalize.
        assert!(habit(mpi, 1, "cancel_inside_mpi").outcome().stdout.starts_with("cancelled: 1\n"));
    }

    fn a_child_can_load_libraries_whatever_the_library_was_doing(mpi) {
        // Then the other thread is inside the loader's list for much of its time.
        let run = habit(mpi, 1, "fork_beside_calls").env("FPMPI_PATHS", "all").run();
        assert_eq!(run.stdout, "the last child's status was 0x700\n");
    }

    fn an_open_always_gets_the_lowest_descriptor(mpi) {
        assert_eq!(habit(mpi, 1, "lowest_descriptor").run().stdout, "0 opens did not get the lowest descriptor\n");
    }

    fn the_ledger_grows_and_is_saved_with_no_descriptor_to_spare(mpi) {
        let run = habit(mpi, 1, "at_descriptor_limit").outcome();
        assert_eq!((run.merged_ledgers().calls("MPI_Bcast"), run.ledgers()), (3200, vec![]), "{run}");
    }
}

#[test]
fn a_filter_that_is_set_after_the_start_finds_no_source_of_samples_being_opened() {
    assert_eq!(habit(&Mpi::mpich(), 1, "late_filter").run().profile().calls("MPI_Allreduce"), 1);
}

/// The directory of the saved ledger never answers, so the delay is what the library was willing to wait.
#[test]
fn a_handler_waits_only_briefly_for_a_ledger_to_be_saved_and_not_at_all_for_a_long_trace() {
    let mpi = Mpi::mpich();
    let hanging = mpi.build("support/hanging_directory.c").without_mpi().shared().link("-ldl").finish();
    for (trace, delays_s) in [("no", 0.9..20.0), ("yes", 0.0..0.9)] {
        let job = habit(&mpi, 1, "handle_termination").preload(&hanging).timeout(Duration::from_secs(60));
        let job =
            job.env("FPMPI_TRACE", trace).env("FPMPI_TRACE_SIZE", "16M").env("FPMPI_FILENAME", "hanging/profile.txt");
        let run = job.outcome();
        assert!(run.measurements("delay").first().is_some_and(|delay| delays_s.contains(delay)), "{run}");
    }
}
