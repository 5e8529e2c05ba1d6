//! Ranks whose process ids mean nothing outside, as under Apptainer or `bwrap --unshare-pid`.

use crate::{PROFILE_FILES, assert_holds, fpmpi, ready, release, watch_until};
use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, Job, Mpi};

/// Three ranks of c_tests/jobs/ending.c, each the first process of a PID namespace.
fn contained(how: &str) -> Job {
    let mpi = Mpi::mpich();
    let job = mpi.job("unshare", 3).args(["--map-root-user", "--pid", "--kill-child", "--mount-proc"]);
    // Shared memory between ranks goes by process ids.
    job.arg(mpi.compile("jobs/ending.c")).arg(how).envs([("MPIR_CVAR_NOLOCAL", "1"), ("UCX_TLS", "self,sysv")])
}

#[test]
fn running_ranks_are_watched_and_keep_their_ledgers() {
    let running = ready(&contained("save"));
    let job = watch_until(running.scratch(), |ranks| ranks.len() == 3);
    assert!(job["ranks"].as_array().unwrap().iter().all(|rank| rank["pid"] == 1), "{job}");

    let snapshot = fpmpi(running.scratch(), &["recover"]).run_with_warnings();
    assert_holds(&snapshot.stderr, "still running");
    assert!(snapshot.profile().ranks.iter().all(|rank| rank.unfinished.as_ref().unwrap().ending == Ending::Running));
    fpmpi(running.scratch(), &["recover", "--collect"]).run_with_warnings();
    assert_eq!(snapshot.ledgers().len(), 3);

    // With a /dev/shm of its own, a container shows only the copies that its ranks saved.
    let blind = fpmpi(running.scratch(), &["recover"]).env("FPMPI_LEDGER_DIR", running.scratch().temporary());
    assert_holds(&blind.run_with_warnings().stderr, "may still be running");
    release(&running);
    let run = running.wait();
    assert!(run.profile().complete, "{run}");
}

#[test]
fn killed_ranks_are_known_to_have_ended() {
    let mut running = ready(&contained("sleep"));
    running.kill();
    let scratch = running.scratch();
    fpmpi_tests::wait_until("top finds no job", || !fpmpi(scratch, &["top", "--once"]).outcome().status.success());
    let recovered = fpmpi(scratch, &["recover"]).run_with_warnings();
    assert_eq!(recovered.profile().calls("MPI_Allreduce"), 30);
    assert_eq!((recovered.files(), recovered.ledgers().len()), (PROFILE_FILES.map(String::from).into(), 0));
}
