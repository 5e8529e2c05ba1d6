//! Kills at seeded moments, from before `MPI_Init` to the end of `MPI_Finalize`.

use crate::{doomed, fpmpi, under_run};
use fastrand::Rng;
use fpmpi_tests::{Figures, Mpi, Outcome, Scratch, Signal, each_mpi, wait_until};
use std::ops::Range;
use std::time::Duration;
use std::{fs, thread};

const RANKS: u32 = 2;

/// The stages of c_tests/jobs/tally.c.
const INITIALIZING: u64 = 1;
const LOOPING: u64 = 2;
const FINALIZING: u64 = 3;

/// A rank's stage, and its finished Sendrecvs and Allreduces.
fn tally(scratch: &Scratch, rank: u32) -> [u64; 3] {
    let bytes = fs::read(scratch.work().join(format!("tally.{rank}"))).unwrap_or_default();
    [0, 8, 16].map(|at| bytes.get(at..at + 8).map_or(0, |word| u64::from_ne_bytes(word.try_into().unwrap())))
}

fn kill_at_random(mpi: &Mpi, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (stage, rounds, longest_us) = match seed % 3 {
        0 => (INITIALIZING, u32::MAX, [30_000, 400_000][random.usize(..2)]),
        1 => (LOOPING, u32::MAX, 50_000),
        _ => (FINALIZING, 100, [3_000, 30_000][random.usize(..2)]),
    };
    let job = doomed(mpi, "jobs/tally.c", RANKS).arg(rounds.to_string());
    let mut running = under_run(job).start();
    let (rank, scratch) = (random.u32(..RANKS), running.scratch().clone());
    while tally(&scratch, rank)[0] < stage {
        assert!(!running.has_ended() || tally(&scratch, rank)[0] >= stage, "{}", running.stderr());
        thread::sleep(Duration::from_micros(100));
    }
    let victim = running.rank_pid(rank);
    thread::sleep(Duration::from_micros(random.u64(..longest_us)));

    let signal = [Signal::KILL, Signal::KILL, Signal::TERM, Signal::INT][random.usize(..4)];
    let everything = random.bool();
    if !everything {
        running.signal_rank(rank, signal);
        wait_until("the rank is gone", || running.rank_pid(rank).is_none());
    }
    // A launcher may hang when a rank dies in MPI_Init or MPI_Finalize, with or without a profiler.
    let patience = std::time::Instant::now() + Duration::from_secs(if everything { 0 } else { 5 });
    wait_until("the job has ended", || running.has_ended() || std::time::Instant::now() > patience);
    running.kill();
    let run = running.wait();
    let recovery = fpmpi(&scratch, &["recover"]).outcome();
    let story = format!("seed {seed}, {signal:?} to {victim:?} or everything ({everything}): {run}\n{recovery}");
    assert!(!story.contains("panicked") && matches!(recovery.status.code(), Some(0 | 1)), "{story}");
    if run.path(".fpmpi.lock").exists() {
        use_the_numbered_profile(&run);
    }
    check_results(&run, &story);
}

/// A process that is killed while it renames its files leaves their lock. For a minute, profiles then get numbered names.
fn use_the_numbered_profile(run: &Outcome) {
    for extension in ["json", "txt"] {
        let numbered = run.path(format!("fpmpi_profile.1.{extension}"));
        if numbered.exists() {
            fs::rename(numbered, run.path(format!("fpmpi_profile.{extension}"))).unwrap();
        }
    }
}

fn check_results(run: &Outcome, story: &str) {
    let tallies: Vec<_> = (0..RANKS).map(|rank| tally(&run.scratch, rank)).collect();
    let must_appear: Vec<_> = (0..RANKS).filter(|&rank| tallies[rank as usize][0] >= LOOPING).collect();
    for name in run.files().iter().filter(|name| name.starts_with("fpmpi_profile.")) {
        if name.ends_with(".json") {
            fpmpi_tests::read_profile(run.path(name));
        } else if name.ends_with(".txt") {
            let text = fs::read_to_string(run.path(name)).unwrap();
            assert!(text.starts_with("MPI Routine Statistics") && text.ends_with('\n'), "{name}: {story}");
        }
    }
    if must_appear.is_empty() && !run.path("fpmpi_profile.json").exists() {
        return;
    }
    assert!(run.path("fpmpi_profile.json").exists(), "{tallies:?} {story}");
    let profile = run.profile();
    assert_eq!(fpmpi(&run.scratch, &["report", "--format", "text"]).run().stdout, run.text(), "{story}");
    let present: Vec<_> = profile.ranks.iter().map(|rank| rank.rank).collect();
    assert!(must_appear.iter().all(|rank| present.contains(rank)), "{present:?} of {tallies:?}: {story}");

    let counted = |counted: u64, finished: u64, in_progress: u64| {
        assert!((finished..=finished + in_progress).contains(&counted), "{counted} for {tallies:?}: {story}");
    };
    for &rank in &present {
        let sent = profile.edges.iter().filter(|edge| edge.from == rank).map(|edge| edge.messages).sum();
        counted(sent, tallies[rank as usize][1], 1);
    }
    let finished = |column: usize| present.iter().map(|&rank| tallies[rank as usize][column]).sum::<u64>();
    let (sendrecvs, allreduces) = (profile.calls("MPI_Sendrecv"), profile.calls("MPI_Allreduce"));
    counted(sendrecvs, finished(1), present.len() as u64);
    counted(allreduces, finished(2), present.len() as u64);
    counted(sendrecvs + allreduces, finished(1) + finished(2), present.len() as u64);
}

fn kill_for_each(mpi: &Mpi, seeds: Range<u64>) {
    for seed in seeds {
        kill_at_random(mpi, seed);
    }
}

each_mpi! {
    fn a_few_kills(mpi) {
        kill_for_each(mpi, 0..9);
    }

    fn a_signal_that_another_thread_takes_loses_no_call(mpi) {
        let run = under_run(doomed(mpi, "jobs/tally.c", RANKS).args([&u32::MAX.to_string(), "signal"])).outcome();
        check_results(&run, &run.to_string());
    }
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_kills_on_open_mpi() {
    kill_for_each(&Mpi::openmpi(), 100..200);
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_kills_on_mpich() {
    kill_for_each(&Mpi::mpich(), 200..300);
}
