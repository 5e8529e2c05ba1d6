//! What the library must leave as it is in a rank's process: signals, floating-point flags, memory, and its end.

use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, Job, Mpi, Outcome, Scratch, command, each_mpi};

/// The measurement without the library, and with it.
fn both(job: &Job, label: &str) -> [Vec<f64>; 2] {
    [job.clone().unprofiled().in_scratch(&Scratch::default()).run(), job.run()].map(|run| run.measurements(label))
}

fn ending(run: &Outcome) -> (Ending, Option<i32>) {
    let profile = run.merged_ledgers();
    profile.ranks[0].unfinished.as_ref().map(|state| (state.ending, state.code)).expect("the rank was killed")
}

each_mpi! {
    fn a_handler_set_after_init_finds_the_default_and_the_ledger_is_still_saved(mpi) {
        for scenario in ["chain", "only_over_default"] {
            let run = mpi.job(mpi.compile("faults/dispositions.c"), 1).arg(scenario).outcome();
            assert!(run.stdout.contains("checkpoint") && !run.stdout.contains("still running"), "{run}");
            assert_eq!((run.status.success(), ending(&run)), (false, (Ending::Signal, Some(15))));
        }
    }

    fn the_program_sees_its_own_dispositions(mpi) {
        let run = mpi.job(mpi.compile("faults/dispositions.c"), 1).arg("every_change").run_unharmed();
        assert_eq!((run.stdout.matches("handled").count(), run.files().len()), (2, 2), "{run}");
    }

    fn floating_point_flags_stay_clear(mpi) {
        let [plain, profiled] = both(&mpi.job(mpi.compile("faults/resources.c"), 2).arg("float_flags"), "flags");
        assert_eq!((&plain[..], &profiled[..]), (&[0.0; 2][..], &[0.0; 2][..]));
    }

    fn our_thread_takes_no_arena_and_no_copy_of_large_thread_locals(mpi) {
        let large = mpi.build("faults/resources.c").flag("-DLARGE_THREAD_LOCALS").finish();
        for (program, label) in [(mpi.compile("faults/resources.c"), "virtual"), (large, "resident")] {
            // An arena is 64 MiB, and a copy 200.
            let [plain, profiled] = both(&mpi.job(program, 2).arg("size"), label);
            assert!(profiled[0] - plain[0] < 48.0 * 1024.0, "{label}: {plain:?} and {profiled:?} KiB");
        }
    }

    fn a_job_that_takes_all_memory_runs_on_and_its_profile_says_so(mpi) {
        let profile = mpi.job(mpi.compile("faults/resources.c"), 1).arg("no_memory").run_unharmed().profile();
        assert!(profile.notes.concat().contains("later calls there are not counted"), "{:?}", profile.notes);
        assert!((1..4001).contains(&profile.calls("MPI_Allreduce")));
    }
}

#[test]
fn a_main_thread_may_end_by_pthread_exit() {
    let mpi = Mpi::mpich();
    let run = mpi.job(mpi.compile("faults/sessions_end.c"), 2).arg("pthread_exit").run();
    assert_eq!((run.profile().complete, run.profile().calls("MPI_Barrier")), (true, 2));
}

#[test]
fn a_rank_killed_after_its_session_and_a_later_init_is_not_complete() {
    let mpi = Mpi::mpich();
    let job = mpi.job(mpi.compile("faults/sessions_end.c"), 1).arg("killed_in_world");
    assert!(!job.outcome().status.success());
    let profile = Job::command(command()).arg("recover").in_scratch(job.scratch()).run_with_warnings().profile();
    // MPICH 4.0 cannot be initialized again, and ends the process there; later ones reach the second barrier.
    assert!(!profile.complete && (1..=2).contains(&profile.calls("MPI_Barrier")));
}
