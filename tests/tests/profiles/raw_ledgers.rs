//! Bounds on what ranks write, before the merge can hide a breach.

use fpmpi_tests::{Job, Mpi, assert_ledger_consistent, each_mpi};

/// Checks each rank's ledger, and that all their waiting reached the profile. Gives that waiting in seconds.
#[track_caller]
fn check(mpi: &Mpi, job: Job) -> f64 {
    let run = job.preload(mpi.build("support/keep_ledgers.c").without_mpi().shared().finish()).run();
    let (profile, mut ledgers) = (run.profile(), run.ledgers());
    ledgers.retain(|name| name.ends_with(".ledger"));
    assert_eq!(ledgers.len(), profile.ranks.len(), "{run}");
    let raw_s: f64 = ledgers.iter().map(|name| assert_ledger_consistent(&run.scratch.ledgers().join(name))).sum();
    // The profile adds the time in polls that found nothing.
    let merged_s: f64 = profile.ranks.iter().map(|rank| rank.wait_s).sum();
    assert!(raw_s <= 1.02 * merged_s + 1e-4, "{raw_s} s of waiting in the ledgers, {merged_s} s in the profile");
    raw_s
}

each_mpi! {
    fn of_point_to_point_calls_and_polls(mpi) {
        check(mpi, mpi.job(mpi.compile("all_pair.c"), 2));
    }

    fn of_polls_that_are_not_timed(mpi) {
        check(mpi, mpi.job(mpi.build("spin.c").flag("-O2").finish(), 2).arg("probing"));
    }

    fn of_estimated_and_measured_waits(mpi) {
        let steps = "repeat 5 [ on 1 sleep 10 barrier on 2 [ sleep 10 send 0 8 ] on 0 recv 2 bcast 2 64 ] \
                     repeat 2500 allreduce begin late on 0 sleep 50 allreduce end";
        for method in ["batch", "barrier"] {
            assert!(check(mpi, mpi.script(3, steps).env("FPMPI_SYNC_METHOD", method)) > 0.05);
        }
    }
}
