//! However a job ends, it ends as it would without us, and leaves exact counts.

use crate::{PROFILE_FILES, assert_holds, ending, fpmpi, line_of, ready, release, under_run};
use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, Job, Outcome, Profile, Running, Scratch, Signal, each_mpi};

/// The profile of an ending.c job that stopped once it was ready, with nothing else left behind.
#[track_caller]
fn exact_profile(run: &Outcome) -> Profile {
    let profile = run.profile();
    assert!(!profile.complete && profile.missing_ranks.is_empty(), "{run}");
    assert_eq!(profile.totals("MPI_Sendrecv"), (30, 12_000, 12_000));
    assert_eq!(profile.totals("MPI_Allreduce"), (30, 120, 120));
    assert_eq!((run.files(), run.ledgers()), (PROFILE_FILES.map(String::from).into(), Vec::new()), "{run}");
    for rank in &profile.ranks[1..] {
        let call = rank.in_call.as_ref().unwrap_or_else(|| panic!("{rank:?}"));
        assert_eq!((call.routine.as_str(), call.peer, call.tag), ("MPI_Sendrecv_replace", Some(0), Some(7)));
        assert_eq!(call.location.as_ref().unwrap().line, Some(line_of("ending.c", "waiting")));
        assert!((0.0..=rank.wall_s).contains(&call.seconds), "{rank:?}");
    }
    profile
}

fn ending_of(profile: &Profile, rank: usize) -> (Ending, Option<i32>) {
    let unfinished = profile.ranks[rank].unfinished.as_ref().unwrap();
    (unfinished.ending, unfinished.code)
}

/// Ends the job in the same way without and with `fpmpi run`, compares the two, and gives the second.
fn compared(job: Job, end: impl Fn(&mut Running)) -> Outcome {
    let jobs = [job.clone().unprofiled().in_scratch(&Scratch::default()), under_run(job)];
    let [plain, run] = jobs
        .map(|job| ready(&job))
        .map(|mut running| {
            end(&mut running);
            running
        })
        .map(Running::wait);
    let handled = |run: &Outcome| run.stdout.contains("handled");
    assert_eq!((run.status, handled(&run)), (plain.status, handled(&plain)), "{plain}\n{run}");
    run
}

each_mpi! {
    fn abort(mpi) {
        let run = compared(ending(mpi, "abort"), |_| ());
        assert_eq!(run.status.code(), Some(17));
        assert_eq!(ending_of(&exact_profile(&run), 0), (Ending::Abort, Some(17)));
    }

    fn exit_without_finalize(mpi) {
        let run = compared(ending(mpi, "exit"), |_| ());
        assert_eq!(ending_of(&exact_profile(&run), 0).0, Ending::Exit);
    }

    fn crash(mpi) {
        let run = compared(ending(mpi, "crash"), |_| ());
        assert_eq!(ending_of(&exact_profile(&run), 0).0, Ending::Killed);
    }

    fn sigkill(mpi) {
        let run = compared(ending(mpi, "sleep"), |job| assert!(job.signal_rank(0, Signal::KILL)));
        let profile = exact_profile(&run);
        assert_eq!(ending_of(&profile, 0).0, Ending::Killed);
        let last_call = profile.ranks[0].unfinished.as_ref().unwrap().last_call.as_ref().unwrap();
        assert_eq!((&profile.ranks[0].in_call, last_call.routine.as_str()), (&None, "MPI_Allreduce"));
    }

    fn a_signal_with_its_default_action(mpi) {
        for signal in [Signal::TERM, Signal::INT, Signal::XCPU] {
            let run = compared(ending(mpi, "sleep"), |job| assert!(job.signal_rank(0, signal)));
            assert_eq!(ending_of(&exact_profile(&run), 0), (Ending::Signal, Some(signal.as_raw())));
        }
    }

    fn sigterm_with_a_handler(mpi) {
        let run = compared(ending(mpi, "handle"), |job| assert!(job.signal_rank(0, Signal::TERM)));
        assert_holds(&run.stdout, "handled");
        assert_eq!(ending_of(&exact_profile(&run), 0), (Ending::Signal, Some(Signal::TERM.as_raw())));
    }

    fn sigterm_to_fpmpi_run(mpi) {
        let mut running = ready(&under_run(ending(mpi, "sleep")));
        running.signal(Signal::TERM);
        let run = running.wait();
        exact_profile(&run);
        assert_holds(&run.stderr, "MPI_Sendrecv_replace from 0");
    }

    fn everything_killed_and_then_recovered(mpi) {
        let mut running = ready(&ending(mpi, "sleep"));
        // Only the heartbeat can tell how long the ranks have waited.
        crate::watch_until(running.scratch(), |ranks| ranks[1]["in_call"]["seconds"].as_f64() > Some(1.0));
        running.kill();
        let killed = running.wait();
        assert_eq!((killed.files().len(), killed.ledgers().len()), (0, 3));
        let profile = exact_profile(&fpmpi(&killed.scratch, &["recover"]).run_with_warnings());
        assert!(profile.ranks[1].in_call.as_ref().unwrap().seconds > 0.1);
    }

    fn a_job_that_survives_its_signals_leaves_the_usual_two_files(mpi) {
        let mut running = ready(&ending(mpi, "resume"));
        running.signal_ranks(Signal::INT);
        running.signal_ranks(Signal::TERM);
        running.wait_for_output("handled", 3);
        release(&running);
        let run = running.wait();
        assert!(run.status.success() && run.profile().complete, "{run}");
        assert_eq!(run.files(), [PROFILE_FILES[0], PROFILE_FILES[1], "go"]);
        assert_eq!(run.ledgers(), [""; 0]);
    }

    fn a_ledger_saved_on_request_outlives_its_node(mpi) {
        let mut running = ready(&ending(mpi, "save"));
        running.kill();
        let elsewhere = running.scratch().temporary();
        let recovered = fpmpi(running.scratch(), &["recover"]).env("FPMPI_LEDGER_DIR", elsewhere).run_with_warnings();
        let profile = recovered.profile();
        assert_eq!(profile.totals("MPI_Sendrecv"), (30, 12_000, 12_000));
        assert_eq!([0, 1, 2].map(|rank| ending_of(&profile, rank).0), [Ending::Saved; 3]);
    }
}
