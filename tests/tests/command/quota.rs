//! A quota that shows only when a file is synced or closed, as on NFS. Nothing may be removed for a file that is lost.

use crate::{assert_holds, ending, fpmpi, under_run_with};
use fpmpi_tests::{Figures, Job, Mpi, Scratch, read_profile};
use std::fs;

const STAGES: [&str; 2] = ["fsync", "close"];

/// The job, where `quota/` in its directory is past its quota.
fn over_quota(job: Job, shows_at: &str) -> Job {
    fs::create_dir_all(job.scratch().work().join("quota")).unwrap();
    let shim = Mpi::mpich().build("support/over_quota.c").without_mpi().shared().finish();
    job.preload(shim).env("QUOTA_SHOWS_AT", shows_at)
}

#[test]
fn a_profile_goes_elsewhere_and_the_earlier_one_stays() {
    for stage in STAGES {
        let job = Mpi::mpich().script(2, "barrier").env("FPMPI_FILENAME", "quota/a.txt");
        job.run();
        let run = over_quota(job.arg("barrier"), stage).run_with_warnings();
        assert_holds(run.only_warning(), "Disk quota exceeded");
        let (_, elsewhere) = run.only_warning().split_once("the profile is in ").unwrap();
        assert_eq!(read_profile(elsewhere.replace(".txt", ".json")).calls("MPI_Barrier"), 4);
        assert_eq!(read_profile(run.path("quota/a.json")).calls("MPI_Barrier"), 2);
        assert_eq!(run.files(), ["quota/a.json", "quota/a.txt"]);
    }
}

#[test]
fn node_local_ledgers_stay_until_a_copy_is_stored() {
    for stage in STAGES {
        let job = ending(&Mpi::mpich(), "abort").env("FPMPI_FILENAME", "quota/a.txt");
        let run = over_quota(job, stage).outcome();
        assert_holds(&run.stderr, "Disk quota exceeded");
        assert_eq!(run.ledgers().len(), 3, "{run}");

        let collect = fpmpi(&run.scratch, &["recover", "--collect", "quota"]);
        let refused = over_quota(collect, stage).outcome();
        assert_eq!((refused.status.code(), refused.ledgers().len()), (Some(1), 3), "{refused}");

        fpmpi(&run.scratch, &["recover"]).run_with_warnings();
        assert_eq!(read_profile(run.path("quota/a.json")).calls("MPI_Allreduce"), 30);
    }
}

/// Hydra kills a job that aborts without reading what its ranks have printed.
#[test]
fn a_rank_that_cannot_save_aborts_only_when_its_message_has_been_read() {
    // A process that has ended has no executable, even before the launcher has reaped it.
    let late_reader =
        r#"exec "$@" 2> >(until read -r -t 0; do sleep 0.01; done; sleep 0.2; [ -e /proc/$$/exe ] && >read; cat)"#;
    let mpi = Mpi::mpich();
    let job = mpi.job("bash", 1).args(["-c", late_reader, "bash"]).arg(mpi.compile("jobs/ending.c")).arg("abort");
    let run = over_quota(job.env("FPMPI_FILENAME", "quota/a.txt"), "fsync").outcome();
    assert!(run.path("read").exists(), "{run}");
}

#[test]
fn a_report_does_not_replace_an_earlier_one() {
    let scratch = Scratch::default();
    Mpi::mpich().script(1, "barrier").in_scratch(&scratch).run();
    for stage in STAGES {
        let report = over_quota(fpmpi(&scratch, &["report", "-o", "quota/a.html"]), stage);
        fs::write(scratch.work().join("quota/a.html"), "earlier").unwrap();
        let refused = report.outcome();
        assert_holds(refused.only_warning(), "Disk quota exceeded");
        assert_eq!(fs::read_to_string(refused.path("quota/a.html")).unwrap(), "earlier");
    }
}

#[test]
fn a_missing_directory_is_made_however_the_job_ends() {
    let mpi = Mpi::mpich();
    for job in [mpi.script(3, "repeat 10 allreduce"), ending(&mpi, "abort")] {
        let run = under_run_with(job, &["-o", "runs/large/a.txt"]).outcome();
        assert_eq!(run.files(), ["runs/large/a.json", "runs/large/a.txt"], "{run}");
        assert_eq!(read_profile(run.path("runs/large/a.json")).calls("MPI_Allreduce"), 30);
        assert!(!run.stderr.contains("cannot"), "{run}");
    }
}
