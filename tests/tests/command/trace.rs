//! Traces, and the longest calls and gaps that every profile has.

use crate::trace_file::Trace;
use crate::{assert_holds, doomed, fpmpi, place, watch_until};
use fpmpi_tests::{Job, Mpi, Outcome, each_mpi};
use std::fs;
use std::path::PathBuf;

fn traced(mpi: &Mpi, scope: &str, args: &[&str]) -> Job {
    doomed(mpi, "jobs/traced.c", 2).args(args).env("FPMPI_TRACE", scope)
}

fn at(label: &str) -> String {
    place("traced.c", label)
}

/// The sizes of the messages that have arrows, which in `traced rounds` are their numbers.
fn rounds(trace: &Trace) -> Vec<u64> {
    let mut sizes: Vec<_> = trace.arrows.iter().map(|&(send, _)| trace.slices[send].number("bytes_sent")).collect();
    sizes.sort();
    sizes
}

fn piece(run: &Outcome, rank: u32) -> PathBuf {
    let listing = fs::read_dir(run.path(format!("fpmpi_trace.{}", run.profile().job.id))).unwrap();
    listing
        .map(|item| item.unwrap().path())
        .find(|path| path.to_str().unwrap().rsplit('.').nth(2) == Some(&rank.to_string()))
        .unwrap()
}

fn coverage_program(mpi: &Mpi, main: &str) -> PathBuf {
    let steps = "tally data communicators completion messages requests shifts collectives one_sided files".split(' ');
    steps.fold(mpi.build(format!("coverage/{main}.c")), |all, step| all.source(format!("coverage/{step}.c"))).finish()
}

/// Runs a random program whose ranks' monotonic clocks are days apart, or else the same.
fn random(mpi: &Mpi, seed: u32, are_clocks_apart: bool, gather: &str) -> Trace {
    let (program, args) = (coverage_program(mpi, "random"), [seed.to_string(), "400".into()]);
    let job = (1..2 + seed % 4).fold(mpi.job(&program, 1).args(&args), |job, rank| {
        let offset_s = (rank * 100_000).to_string();
        match are_clocks_apart {
            true => job.and("unshare", 1).args(["--time", "--fork", "--monotonic", &offset_s]).arg(&program),
            false => job.and(&program, 1),
        }
        .args(&args)
    });
    let run = job.envs([("FPMPI_TRACE", "yes"), ("FPMPI_GATHER", gather), ("OMPI_MCA_topo", "^treematch")]).run();
    let trace = Trace::export(&run.scratch, &[]);
    trace.assert_equals(&run.profile(), &format!("seed {seed}"));
    assert!(trace.arrows.len() > 100, "seed {seed} gives a dull program");
    trace
}

each_mpi! {
    fn a_random_program_and_its_trace_agree(mpi) {
        assert_eq!(random(mpi, 1, false, "mpi").clock_error_us, Some(0.0));
    }

    fn arrows_follow_the_order_of_posting(mpi) {
        let run = traced(mpi, "yes", &["order"]).run();
        let trace = Trace::export(&run.scratch, &[]);
        trace.assert_equals(&run.profile(), "order");
        let site = |index: usize| trace.slices[index].args["site"].as_str().unwrap().to_owned();
        let mut arrows: Vec<_> = trace.arrows.iter().map(|&(send, receive)| (site(send), site(receive))).collect();
        arrows.sort();
        assert_eq!(arrows, [1, 2, 3, 4, 5, 6].map(|n| (at(&format!("send-{n}")), at(&format!("receive-{n}")))));
        let wildcard = trace.slices.iter().find(|slice| slice.args["site"] == at("wildcard")).unwrap();
        assert_eq!(["peer", "tag", "bytes_received"].map(|key| wildcard.args[key].as_u64()), [0, 7, 4].map(Some));
    }

    fn a_killed_job_keeps_its_latest_calls(mpi) {
        let mut running = traced(mpi, "yes", &["rounds", "2000", "hang"]).env("FPMPI_TRACE_SIZE", "64K").start();
        watch_until(running.scratch(), |ranks| ranks.iter().all(|rank| rank["in_call"]["routine"] == "MPI_Probe"));
        running.kill();
        let run = running.wait();
        let trace = Trace::export(&run.scratch, &[]);
        let kept = rounds(&trace);
        assert!((400..700).contains(&kept.len()), "{}", trace.stderr);
        assert_eq!(kept, Vec::from_iter(2001 - kept.len() as u64..=2000));
        assert_holds(&trace.stderr, "the ring was full on ranks 0-1");
        assert_eq!(Vec::from_iter(trace.calls("MPI_Probe").iter().map(|call| &call.args["unreturned"])), [true; 2]);

        fpmpi(&run.scratch, &["recover"]).run_with_warnings();
        assert_eq!((run.ledgers(), rounds(&Trace::export(&run.scratch, &[]))), (vec![], kept));
    }
}

#[test]
fn a_run_of_failed_polls_is_one_event_for_each_site() {
    let mpi = Mpi::openmpi();
    let run = traced(&mpi, "yes", &["polls"]).run();
    let trace = Trace::export(&run.scratch, &[]);
    for routine in ["MPI_Test", "MPI_Iprobe"] {
        assert_eq!(Vec::from_iter(trace.calls(routine).iter().map(|run| run.number("calls"))), [5000; 2]);
    }
    trace.assert_equals(&run.profile(), "polls");
}

#[test]
fn a_region_or_a_range_narrows_the_trace() {
    let mpi = Mpi::openmpi();
    let run = traced(&mpi, "tenth", &["rounds", "40"]).run();
    let trace = Trace::export(&run.scratch, &[]);
    assert_eq!((rounds(&trace), trace.calls("tenth").len(), trace.slices.len()), (vec![1, 11, 21, 31], 8, 16));

    let run = traced(&mpi, "0.6-", &["rounds", "40"]).run();
    let kept = rounds(&Trace::export(&run.scratch, &[]));
    assert!(kept.ends_with(&Vec::from_iter(21..=40)) && kept.len() < 40, "{kept:?}");

    let run = traced(&mpi, "tneth", &["order"]).run_with_warnings();
    assert_holds(run.only_warning(), "no region \"tneth\"");
}

#[test]
fn the_command_selects_and_skips_what_is_damaged() {
    let run = traced(&Mpi::openmpi(), "yes", &["rounds", "1000"]).env("FPMPI_TRACE_SIZE", "256K").run();
    let whole = Trace::export(&run.scratch, &[]);
    let only = Trace::export(&run.scratch, &["--ranks", "1"]);
    assert_eq!((only.slices.len(), only.calls("MPI_Recv")[0].start_ns), (1100, whole.calls("MPI_Recv")[0].start_ns));
    let pause_s = (whole.calls("MPI_Send")[500].start_ns - 1000) as f64 / 1e9;
    assert_eq!(Trace::export(&run.scratch, &["--time", &format!("-{pause_s}")]).calls("MPI_Send").len(), 500);
    let refused = fpmpi(&run.scratch, &["trace", "-o", "fpmpi_profile.json"]).outcome();
    assert!(!refused.status.success() && run.profile().complete, "{refused}");

    let (path, mut bytes) = (piece(&run, 1), fs::read(piece(&run, 1)).unwrap());
    let ring = fpmpi_profile::ledger::Ledger::open(&path).unwrap().trace().unwrap().ring;
    bytes[ring.start as usize + 30_000..][..500].fill(0xee);
    fs::write(&path, &bytes).unwrap();
    let holed = Trace::export(&run.scratch, &[]);
    assert_holds(&holed.stderr, "skipped 1 part of rank 1");
    assert!((870..890).contains(&holed.arrows.len()) && rounds(&holed).ends_with(&[1000]), "{}", holed.stderr);

    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    let cut = Trace::export(&run.scratch, &[]);
    for words in ["cut short", "no trace of rank 1"].iter() {
        assert_holds(&cut.stderr, words);
    }
    assert_eq!((cut.slices.len(), cut.arrows.len()), (1100, 0));
}

#[test]
fn every_profile_has_the_worst_moments() {
    let run = traced(&Mpi::mpich(), "no", &["rounds", "4000"]).run();
    assert_eq!(run.files(), crate::PROFILE_FILES);
    assert_holds(&fpmpi(&run.scratch, &["trace"]).outcome().stderr, "found no trace beside fpmpi_profile.json");

    let profile = run.profile();
    let (gap, call) = (profile.outliers.intervals[0], profile.outliers.calls[0]);
    assert!((gap.rank, call.rank) == (0, 1) && gap.seconds >= 1.0 && call.seconds > 0.5, "{:?}", profile.outliers);
    assert!(gap.start_s + gap.seconds <= profile.ranks[0].wall_s && gap.previous_site == gap.site, "{gap:?}");
    for (moment, routine) in [(gap, "MPI_Send"), (call, "MPI_Recv")] {
        let path = &profile.code.paths[moment.path.unwrap() as usize];
        assert_eq!((Some(path.site), &*profile.sites[path.site as usize].routine), (moment.site, routine));
    }
    let text = fpmpi(&run.scratch, &["report", "--format", "html"]).run().stdout;
    assert_holds(&text, &format!("outside MPI, before MPI_Send at {}", at("late")));
    assert_holds(&text, &format!("in MPI_Recv at {}", at("early")));
}

#[test]
#[ignore = "slow"]
fn many_programs_and_their_traces_agree() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        for seed in 2..8 {
            drop(random(mpi, seed, false, "mpi"));
        }
    }
}

#[test]
#[ignore = "needs root"]
fn clocks_that_are_days_apart_are_aligned() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        let trace = random(mpi, 2, true, "mpi");
        assert_holds(&trace.stderr, "the 4 clocks agree within");
        assert!(trace.clock_error_us < Some(1e5) && trace.slices.iter().all(|slice| slice.end_ns < 300_000_000_000));
        println!("{}", trace.stderr);
        assert_eq!(random(mpi, 1, true, "files").clock_error_us, None);
    }
}
