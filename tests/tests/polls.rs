//! Polls that fail in quick succession: counted exactly, and timed by an estimate that says so.
//!
//! A poll that loses its core has the later ones timed, so these jobs run one at a time.

use fpmpi_tests::model::Routine;
use fpmpi_tests::{Figures, Job, Mpi, Outcome, each_mpi, take_the_cores};

fn job(mpi: &Mpi, kind: &str) -> Job {
    take_the_cores();
    mpi.job(mpi.build("spin.c").flag("-O2").finish(), 2).arg(kind)
}

/// Runs the job without the harness's sleeps in idle ranks.
fn spinning(job: Job) -> Outcome {
    job.rank_env("LD_PRELOAD", fpmpi_tests::library()).rank_env("OMPI_MCA_mpi_yield_when_idle", "0").run()
}

/// The row of `MPI_Test`, and the seconds of the loop and of the work in it.
fn spin(mpi: &Mpi, kind: &str, exact: &str) -> (Routine, f64, f64) {
    let run = spinning(job(mpi, kind).env("FPMPI_EXACT_POLLS", exact));
    let (profile, [polls, loop_s, worked_s]) =
        (run.profile(), ["polls", "loop", "worked"].map(|of| run.measurements(of)[0]));
    let test = profile.routine("MPI_Test").clone();
    assert_eq!((test.calls.sum, test.successful.map(|found| found.sum)), (polls as u64, Some(1)));
    // A timed poll's duration holds one reading of the counter, and the untimed ones are given the same duration.
    let most_s = (loop_s - worked_s) * if worked_s > 0.0 { 1.6 } else { 1.02 };
    assert!(test.time_s.sum <= most_s, "{:?} in {loop_s} s, of which {worked_s} were work", test.time_s);
    (test, loop_s, worked_s)
}

each_mpi! {
    fn a_rank_that_only_polls_is_waiting_and_the_time_is_marked(mpi) {
        let (test, loop_s, _) = spin(mpi, "idle", "no");
        // A busy machine takes the core away for half of the time, or more, and that may fall between polls.
        assert!(test.wait_s.sum > 0.25 * loop_s && test.wait_estimated_s == test.wait_s.sum, "{test:?} in {loop_s} s");
    }

    fn work_between_polls_is_not_waiting(mpi) {
        let (test, loop_s, worked_s) = spin(mpi, "working", "no");
        assert!(worked_s > 0.0 && test.wait_s.sum < loop_s - worked_s / 2.0, "{:?} {loop_s} {worked_s}", test.wait_s);
    }

    fn sites_that_take_turns_are_counted_exactly_and_share_the_time(mpi) {
        let run = spinning(job(mpi, "probing"));
        let (profile, [polls, loop_s]) = (run.profile(), ["polls", "loop"].map(|of| run.measurements(of)[0]));
        let [test, probe] = ["MPI_Test", "MPI_Iprobe"].map(|name| profile.routine(name));
        assert_eq!((test.calls.sum, probe.calls.sum), (polls as u64, 2 * polls as u64));
        let in_mpi = |module: &String| ["libmpi", "libopen-pal", "libuc", "mca_"].iter().any(|name| module.contains(name));
        let of_mpi = profile.code.functions.iter().filter(|function| function.location.module.as_ref().is_some_and(in_mpi));
        let sampled_s: f64 = of_mpi.map(|function| function.time_s.sum).sum();
        assert!(sampled_s < 0.004, "samples inside polls count as computing: {:#?}", profile.code.functions);
        assert!(test.wait_estimated_s > 0.0 && probe.wait_estimated_s > 0.0);
        assert!((0.25..1.02).contains(&((test.time_s.sum + probe.time_s.sum) / loop_s)), "{test:?} {probe:?} {loop_s}");
    }

    /// The harness makes an idle rank sleep inside some of its polls.
    fn polls_that_sleep_are_waiting(mpi) {
        let run = job(mpi, "idle").run();
        let (wait_s, loop_s) = (run.profile().routine("MPI_Test").wait_s.sum, run.measurements("loop")[0]);
        assert!(wait_s > 0.6 * loop_s, "{wait_s} s of {loop_s}");
    }

    fn a_setting_or_a_large_message_has_every_poll_timed(mpi) {
        for (kind, exact) in [("idle", "yes"), ("large", "no")] {
            let (test, ..) = spin(mpi, kind, exact);
            assert!(test.wait_s.sum > 0.0 && test.wait_estimated_s == 0.0, "{kind}: {test:?}");
        }
    }
}
