//! `FPMPI_LOG_DIR` and the settings that go with it, `fpmpi epilog`, and what `fpmpi jobs` makes of real jobs.

use crate::{PROFILE_FILES, assert_holds, ending, fpmpi, ready, under_run, with_tmpfs};
use fpmpi_tests::{Figures, Job, Mpi, Profile, Scratch, Signal, each_mpi};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

fn log_of(scratch: &Scratch) -> PathBuf {
    scratch.temporary().join("log")
}

fn logged(job: Job) -> Job {
    let log = log_of(job.scratch());
    fs::create_dir_all(&log).unwrap();
    job.env("FPMPI_LOG_DIR", log)
}

fn ring(mpi: &Mpi) -> Job {
    mpi.job(mpi.compile("ring.c"), 2)
}

/// The `fields` of each job in the log, which must hold nothing else.
fn rows(scratch: &Scratch, fields: &[&str]) -> Value {
    let lines = fpmpi(scratch, &["jobs", "--format", "jsonl"]).arg(log_of(scratch)).run().stdout;
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| fields.iter().map(|field| row[field].clone()).collect::<Value>()).collect()
}

fn only_profile(scratch: &Scratch) -> Profile {
    let [[file]]: [[String; 1]; 1] = serde_json::from_value(rows(scratch, &["file"])).unwrap();
    serde_json::from_str(&fpmpi(scratch, &["report", "--format", "json", &file]).run().stdout).unwrap()
}

fn epilog(scratch: &Scratch) -> Job {
    fpmpi(scratch, &["epilog"]).arg(log_of(scratch))
}

const STATE: [&str; 3] = ["program", "complete", "logged_ranks"];

const SLURM: [(&str, &str); 8] = [
    ("SLURM_JOB_ID", "81"),
    ("SLURM_STEP_ID", "2"),
    ("SLURM_ARRAY_JOB_ID", "80"),
    ("SLURM_ARRAY_TASK_ID", "5"),
    ("SLURM_JOB_ACCOUNT", "climate"),
    ("SLURM_JOB_USER", "ann"),
    ("SLURM_NTASKS", "2"),
    ("SLURM_CPUS_PER_TASK", "3"),
];

/// A launcher that saw these would look for a Slurm.
fn as_if_in_slurm(job: Job) -> Job {
    SLURM.iter().fold(job, |job, (name, value)| job.rank_env(name, value))
}

each_mpi! {
    fn a_logged_job_leaves_one_file_and_says_nothing(mpi) {
        let run = logged(ring(mpi)).env("OMP_NUM_THREADS", "4096,2").env("FPMPI_MISSPELT", "1").run();
        let cores = rustix::thread::sched_getaffinity(None).unwrap().count();
        assert_eq!((run.stderr.as_str(), run.files(), run.ledgers()), ("", vec![], vec![]));
        assert_eq!(rows(&run.scratch, &["program", "ranks", "cores", "batch_job"]), json!([["ring", 2, cores, null]]));
        let profile = only_profile(&run.scratch);
        assert_eq!(profile.totals("MPI_Sendrecv"), (2, 800, 800));
        let core_s = 3600.0 * rows(&run.scratch, &["core_hours"])[0][0].as_f64().unwrap();
        assert!((core_s - f64::from(cores) * profile.ranks[0].wall_s.max(profile.ranks[1].wall_s)).abs() < 1e-9);
    }

    fn the_epilog_logs_a_job_once_it_has_been_stopped(mpi) {
        let mut running = ready(&logged(ending(mpi, "sleep")));
        let scratch = running.scratch().clone();
        epilog(&scratch).run();
        assert_eq!(rows(&scratch, &STATE), json!([]));
        running.signal_ranks(Signal::TERM);
        let run = running.wait();
        assert_eq!((run.warnings(), run.files()), (vec![], vec![]));

        let after = epilog(&scratch).run();
        assert_eq!((rows(&scratch, &STATE), after.ledgers()), (json!([["ending", false, 3]]), vec![]));
        assert_eq!(only_profile(&scratch).totals("MPI_Sendrecv"), (30, 12_000, 12_000));
    }

    fn disabled_skipped_and_short_jobs_leave_nothing(mpi) {
        for setting in [("FPMPI_DISABLE", "yes"), ("FPMPI_SKIP", "hostname, r*g"), ("FPMPI_LOG_MIN_SECONDS", "10min")] {
            let run = logged(ring(mpi)).envs([setting]).run();
            assert_eq!((rows(&run.scratch, &STATE), run.files(), run.ledgers()), (json!([]), vec![], vec![]));
        }
    }
}

#[test]
fn a_job_that_asks_for_output_is_logged_too_and_both_name_its_batch_job() {
    let job = logged(as_if_in_slurm(ring(&Mpi::mpich()))).env("FPMPI_FILENAME_PATTERN", "%u.%j.%s.%x.txt");
    let run = job.env("FPMPI_SKIP", "rin,ring2").env("FPMPI_LOG_MIN_SECONDS", "0").run_with_warnings();
    assert_holds(run.only_warning(), "FPMPI_FILENAME_PATTERN has %x");
    assert_eq!(run.files(), ["ann.81.2.%x.json", "ann.81.2.%x.txt"]);
    let fields = ["user", "account", "batch_job", "step", "array_job", "array_task", "cores"];
    assert_eq!(rows(&run.scratch, &fields), json!([["ann", "climate", "81", "2", "80", "5", 6]]));
    assert_eq!(fpmpi_tests::read_profile(run.path("ann.81.2.%x.json")).job.batch, only_profile(&run.scratch).job.batch);
}

#[test]
fn fpmpi_run_profiles_a_skipped_program_without_logging_it() {
    let run = under_run(logged(ring(&Mpi::mpich())).env("FPMPI_SKIP", "ring")).run_with_warnings();
    assert_eq!((rows(&run.scratch, &STATE), run.files()), (json!([]), PROFILE_FILES.map(String::from).into()));
}

#[test]
fn a_missing_full_or_hanging_log_goes_unnoticed() {
    let mpi = Mpi::mpich();
    let hang = mpi.build("support/hanging_directory.c").without_mpi().shared().finish();
    for name in ["missing", "full", "hanging"] {
        let job = ring(&mpi).preload(&hang).timeout(Duration::from_secs(60));
        let log = job.scratch().temporary().join(name);
        if name != "missing" {
            fs::create_dir(&log).unwrap();
        }
        let job = if name == "full" { with_tmpfs(job, &log, "nr_inodes=3") } else { job };
        let run = job.env("FPMPI_LOG_DIR", &log).run();
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("1 rounds on 2 ranks\n", ""), "{name}");
        assert_eq!((run.files(), run.ledgers(), log.exists()), (vec![], vec![], name != "missing"), "{name}");
    }
}

#[test]
fn a_killed_job_that_asked_for_output_is_logged_once_and_can_be_recovered() {
    for epilog_comes_first in [true, false] {
        let job = logged(ending(&Mpi::mpich(), "abort")).env("FPMPI_FILENAME", "fpmpi_profile.txt");
        let scratch = job.outcome().scratch;
        // Hydra may return before the ranks that it has killed are gone, and a batch system waits for them.
        fpmpi_tests::wait_until("the ranks end", || !scratch.has_running_ranks());
        if epilog_comes_first {
            epilog(&scratch).run();
            assert_eq!(rows(&scratch, &STATE), json!([["ending", false, 3]]));
        }
        assert_eq!(fpmpi(&scratch, &["recover"]).run_with_warnings().profile().ranks.len(), 3);
        assert_eq!(epilog(&scratch).run().ledgers(), [""; 0]);
        assert_eq!(rows(&scratch, &STATE), json!([["ending", false, 3]]));
    }
}

/// Kills a job of three ranks, and gives each rank's ledger a directory of its own, as if on a node of its own.
fn killed_on_three_nodes() -> (Scratch, Vec<Job>) {
    let mut running = ready(&logged(ending(&Mpi::mpich(), "sleep")));
    let scratch = running.scratch().clone();
    running.kill();
    let live = fs::read_dir(scratch.ledgers()).unwrap().next().unwrap().unwrap();
    let ledgers = fs::read_dir(live.path()).unwrap().map(|ledger| ledger.unwrap());
    let ledgers = ledgers.filter(|ledger| ledger.path().extension().is_some_and(|extension| extension == "ledger"));
    let epilogs = ledgers.enumerate().map(|(index, ledger)| {
        let node = scratch.temporary().join(format!("node{index}"));
        fs::create_dir_all(node.join(live.file_name())).unwrap();
        fs::rename(ledger.path(), node.join(live.file_name()).join(ledger.file_name())).unwrap();
        epilog(&scratch).env("FPMPI_LEDGER_DIR", node)
    });
    (scratch.clone(), epilogs.collect())
}

#[test]
fn the_epilogs_of_several_nodes_make_one_file() {
    let (scratch, epilogs) = killed_on_three_nodes();
    epilogs[0].run();
    assert_eq!(rows(&scratch, &STATE), json!([]));
    for running in [epilogs[1].start(), epilogs[2].start()] {
        assert!(running.wait().status.success());
    }
    assert_eq!(rows(&scratch, &STATE), json!([["ending", false, 3]]));
}

#[test]
fn a_job_is_logged_without_a_node_that_stays_silent() {
    let (scratch, epilogs) = killed_on_three_nodes();
    for epilog in epilogs[..2].iter() {
        drop(epilog.run());
    }
    let only_entry = |directory: PathBuf| fs::read_dir(directory).unwrap().next().unwrap().unwrap().path();
    let parts = only_entry(only_entry(log_of(&scratch)).join(".parts"));
    File::open(&parts).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    epilogs[0].run();
    assert_eq!((rows(&scratch, &STATE), parts.exists()), (json!([["ending", false, 2]]), false));
}

each_mpi! {
    fn a_job_with_a_disabled_rank_logs_the_others(mpi) {
        let job = logged(ring(mpi).and(mpi.compile("ring.c"), 1).rank_env("FPMPI_DISABLE", "yes"));
        let run = job.run();
        assert_eq!((run.stdout.as_str(), run.files()), ("1 rounds on 3 ranks\n", vec![]));
        assert_eq!((rows(&run.scratch, &STATE), run.ledgers()), (json!([["ring", false, 2]]), vec![]));
    }
}
