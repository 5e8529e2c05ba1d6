//! The files that unfinished jobs leave, and what `fpmpi recover` does with them.

use crate::{PROFILE_FILES, assert_holds, ending, fpmpi, ready, release, tool, under_run, with_tmpfs};
use fpmpi_profile::ledger::places::{STALE_AFTER, live_directories};
use fpmpi_profile::words;
use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, Job, Mpi, Outcome, Scratch, read_profile};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::time::SystemTime;

/// What is tested here does not depend on the MPI, and MPICH starts faster.
fn job(how: &str) -> Job {
    ending(&Mpi::mpich(), how)
}

fn killed(job: &Job) -> Outcome {
    let mut running = ready(job);
    running.kill();
    running.wait()
}

fn ring(scratch: &Scratch) -> Job {
    let mpi = Mpi::mpich();
    mpi.job(mpi.compile("ring.c"), 2).in_scratch(scratch)
}

/// By job and rank.
fn node_local(run: &Outcome) -> Vec<PathBuf> {
    run.ledgers().iter().map(|name| run.scratch.ledgers().join(name)).collect()
}

fn live_directory(scratch: &Scratch) -> PathBuf {
    let uid = scratch.work().metadata().unwrap().uid();
    live_directories(Some(scratch.ledgers().as_os_str()), uid).remove(0)
}

fn recover(scratch: &Scratch, args: &[&str]) -> Outcome {
    fpmpi(scratch, &["recover"]).args(args).run_with_warnings()
}

#[test]
fn ledgers_are_private_and_have_their_space() {
    let run = killed(&job("save").prefix(["sh", "-c", r#"umask 0; exec "$@""#, "sh"]));
    let saved = run.files().into_iter().map(|name| run.path(name));
    let ledgers: Vec<_> = saved.chain(node_local(&run)).collect();
    assert_eq!(ledgers.len(), 6);
    for ledger in ledgers {
        let file = ledger.metadata().unwrap();
        assert_eq!(
            [file.mode(), ledger.parent().unwrap().metadata().unwrap().mode()].map(|mode| mode & 0o777),
            [0o600, 0o700]
        );
        assert!(file.blocks() * 512 >= file.len(), "{} has holes", ledger.display());
    }
}

#[test]
fn a_link_in_place_of_the_directory_is_not_followed() {
    let job = job("sleep");
    let target = job.scratch().temporary().join("target");
    fs::create_dir(&target).unwrap();
    symlink(&target, live_directory(job.scratch())).unwrap();
    let run = killed(&job);
    assert_eq!(fs::read_dir(&target).unwrap().count(), 0);
    let refused = fpmpi(&run.scratch, &["recover"]).outcome();
    assert_eq!(refused.status.code(), Some(1));
    assert_holds(&refused.stderr, "it is a link");
}

#[test]
fn a_full_disk_costs_no_count() {
    for size in ["4k", "40k", "160k"] {
        let scratch = Scratch::default();
        let run = with_tmpfs(ring(&scratch), scratch.ledgers(), &format!("size={size}")).run_with_warnings();
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (2, 800, 800), "{size}");
    }
    let job = job("abort");
    let run = under_run(with_tmpfs(job.clone(), job.scratch().ledgers(), "size=4k")).outcome();
    assert!(!run.status.success());
    assert_eq!(run.profile().routine("MPI_Sendrecv").calls.max, 10);
}

#[test]
fn a_later_job_clears_only_stale_ledgers() {
    let scratch = Scratch::default();
    let dead = node_local(&killed(&job("sleep").in_scratch(&scratch)));
    let running = ready(&job("sleep").in_scratch(&scratch));
    let all: Vec<_> = fs::read_dir(live_directory(&scratch)).unwrap().map(|item| item.unwrap().path()).collect();
    for ledger in all.iter().filter(|&ledger| *ledger != dead[0]) {
        File::open(ledger).unwrap().set_modified(SystemTime::now() - STALE_AFTER * 2).unwrap();
    }
    let mut expected: Vec<_> = all.into_iter().filter(|ledger| !dead[1..].contains(ledger)).collect();
    expected.sort();
    assert_eq!((node_local(&ring(&scratch).run()), expected.len()), (expected.clone(), 4));
    drop(running);
}

#[test]
fn concurrent_jobs_never_mix_and_no_profile_is_lost() {
    let (mpi, scratch) = (Mpi::mpich(), Scratch::default());
    ring(&scratch).run();
    let both =
        [2, 3, 3].map(|ranks| mpi.job(mpi.compile("jobs/ending.c"), ranks).arg("sleep").in_scratch(&scratch).start());
    for mut running in both {
        running.wait_for_output("ready", 1);
    }
    let run = recover(&scratch, &[]);
    let profiles =
        run.files().into_iter().filter(|name| name.ends_with(".json")).map(|name| read_profile(run.path(name)));
    let mut found: Vec<_> = profiles.map(|profile| (profile.ranks.len(), profile.calls("MPI_Sendrecv"))).collect();
    found.sort();
    assert_eq!(found, [(2, 2), (2, 20), (3, 30), (3, 30)]);
    assert_eq!(run.ledgers(), [""; 0]);
}

#[test]
fn another_directory_s_job_is_left_alone() {
    let run = killed(&job("sleep"));
    let refused = fpmpi(&run.scratch, &["recover"]).arg(run.scratch.temporary()).outcome();
    assert_eq!((refused.status.code(), refused.ledgers().len()), (Some(1), 3));
    assert_holds(refused.only_warning(), &format!("this node has some for {}", run.scratch.work().display()));
}

#[test]
fn damaged_ledgers_are_skipped_and_kept_and_late_ones_are_added() {
    let run = killed(&job("sleep"));
    let ledgers = node_local(&run);
    let whole = fs::read(&ledgers[1]).unwrap();
    fs::write(&ledgers[1], &whole[..500]).unwrap();
    fs::write(run.path("notes.ledger"), "an account book").unwrap();
    tool(&run.scratch, &[&"mkfifo", &"pipe.ledger"]);

    let first = recover(&run.scratch, &[]);
    for message in ["cut short", "notes.ledger: not an fpmpi ledger", "pipe.ledger: it is not", "no ledger for rank 1"]
    {
        assert_holds(&first.stderr, message);
    }
    assert_eq!(
        (words::ranges(&first.profile().missing_ranks), first.profile().calls("MPI_Sendrecv")),
        ("1".into(), 20)
    );
    assert_eq!(node_local(&first), [ledgers[1].clone()]);

    fs::write(&ledgers[1], whole).unwrap();
    let second = recover(&run.scratch, &[]);
    assert_eq!(second.profile().calls("MPI_Sendrecv"), 30);
    assert_eq!(second.files(), [PROFILE_FILES[0], PROFILE_FILES[1], "notes.ledger", "pipe.ledger"]);
}

#[test]
fn ledgers_are_collected_from_each_node() {
    let job = job("sleep");
    let nodes = ["a", "b", "idle"].map(|node| job.scratch().temporary().join(node));
    for node in nodes.iter() {
        fs::create_dir(node).unwrap();
    }
    let program = Mpi::mpich().compile("jobs/ending.c");
    let job = job
        .rank_env("FPMPI_LEDGER_DIR", &nodes[0])
        .and(program, 2)
        .arg("sleep")
        .rank_env("FPMPI_LEDGER_DIR", &nodes[1]);
    let run = killed(&job);
    for node in &nodes {
        fpmpi(&run.scratch, &["recover", "--collect"]).env("FPMPI_LEDGER_DIR", node).run_with_warnings();
    }
    let recovered = recover(&run.scratch, &[]);
    assert_eq!(recovered.profile().calls("MPI_Sendrecv"), 50);
    assert_eq!(recovered.files(), PROFILE_FILES);
}

#[test]
fn copied_ledgers_give_a_profile_where_they_are() {
    let (run, copy) = (killed(&job("sleep")), Scratch::default());
    for ledger in node_local(&run) {
        fs::copy(&ledger, copy.work().join(ledger.file_name().unwrap())).unwrap();
    }
    assert_eq!(recover(&copy, &[]).profile().calls("MPI_Sendrecv"), 30);
    assert_eq!(run.files(), [""; 0]);
}

#[test]
fn a_running_job_gives_a_snapshot_and_keeps_its_ledgers() {
    let running = ready(&job("save"));
    let snapshot = recover(running.scratch(), &[]);
    assert_holds(&snapshot.stderr, "still running");
    assert_eq!((snapshot.files().len(), snapshot.ledgers().len()), (2 + 3, 3));
    let profile = snapshot.profile();
    assert!(
        profile.ranks.iter().all(|rank| rank.unfinished.as_ref().unwrap().ending == Ending::Running),
        "{profile:?}"
    );
    release(&running);
    let run = running.wait();
    assert!(run.status.success() && run.profile().complete, "{run}");
}

#[test]
fn a_complete_profile_is_not_replaced_by_leftovers() {
    let running = ready(&job("resume"));
    tool(running.scratch(), &[&"cp", &"-r", &live_directory(running.scratch()), &"fpmpi_ledgers.left"]);
    release(&running);
    let recovered = recover(&running.wait().scratch, &[]);
    assert!(recovered.profile().complete);
    assert_eq!(recovered.files(), [PROFILE_FILES[0], PROFILE_FILES[1], "go"]);
}
