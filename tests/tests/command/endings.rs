//! However a job ends, it ends as it would without us, and leaves exact counts.

use crate::{PROFILE_FILES, assert_holds, doomed, ending, fpmpi, line_of, ready, release, under_run};
use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, Mpi, Outcome, Profile, Running, Signal, each_mpi};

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

/// Ends three ranks under `fpmpi run`. The status is compared with a plain run's on one rank: with more, Hydra mixes
/// in that of the ranks which it kills, as they happen to be reaped.
fn compared(mpi: &Mpi, how: &str, end: impl Fn(&mut Running)) -> Outcome {
    let alone = || doomed(mpi, "jobs/ending.c", 1).arg(how);
    // A beat between the program's handler and its exit would show that the rank outlived the signal.
    let three = ending(mpi, how).env("FPMPI_HEARTBEAT", if how == "handle" { "no" } else { "yes" });
    let mut jobs = [alone().unprofiled(), under_run(alone()), under_run(three)].map(|job| job.start());
    for running in &mut jobs {
        running.wait_for_output("ready", 1);
        end(running);
    }
    let [plain, profiled, run] = jobs.map(Running::wait);
    let handled = |run: &Outcome| run.stdout.contains("handled");
    assert_eq!((profiled.status, handled(&profiled)), (plain.status, handled(&plain)), "{plain}\n{profiled}");
    assert!(!run.status.success(), "{run}");
    run
}

each_mpi! {
    fn abort(mpi) {
        let run = compared(mpi, "abort", |_| ());
        assert_eq!(ending_of(&exact_profile(&run), 0), (Ending::Abort, Some(17)));
    }

    fn exit_without_finalize(mpi) {
        let run = compared(mpi, "exit", |_| ());
        assert_eq!(ending_of(&exact_profile(&run), 0).0, Ending::Exit);
    }

    fn crash(mpi) {
        let run = compared(mpi, "crash", |_| ());
        assert_eq!(ending_of(&exact_profile(&run), 0).0, Ending::Killed);
    }

    fn sigkill(mpi) {
        let run = compared(mpi, "sleep", |job| assert!(job.signal_rank(0, Signal::KILL)));
        let profile = exact_profile(&run);
        assert_eq!(ending_of(&profile, 0).0, Ending::Killed);
        let last_call = profile.ranks[0].unfinished.as_ref().unwrap().last_call.as_ref().unwrap();
        assert_eq!((&profile.ranks[0].in_call, last_call.routine.as_str()), (&None, "MPI_Allreduce"));
    }

    fn a_signal_with_its_default_action(mpi) {
        for signal in [Signal::TERM, Signal::INT, Signal::XCPU] {
            let run = compared(mpi, "sleep", |job| assert!(job.signal_rank(0, signal)));
            assert_eq!(ending_of(&exact_profile(&run), 0), (Ending::Signal, Some(signal.as_raw())));
        }
    }

    fn sigterm_with_a_handler(mpi) {
        let run = compared(mpi, "handle", |job| assert!(job.signal_rank(0, Signal::TERM)));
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
