//! The first cause of an unfinished job names the rank that ended first, how and where.

use crate::{assert_holds, doomed, doomed_program, fpmpi, place, under_run, watch_until};
use fpmpi_tests::model::{Fate, WarningKind};
use fpmpi_tests::{Family, Job, Mpi, Outcome, Profile, Signal, each_mpi, root};
use serde_json::Value;
use std::fs;

fn fates(mpi: &Mpi, how: &str) -> Job {
    doomed(mpi, "jobs/fates.c", 2).arg(how)
}

fn at(label: &str) -> String {
    place("fates.c", label)
}

#[track_caller]
fn assert_fate(profile: &Profile, fate: Fate, parts: &[&str]) {
    let hang = profile.analysis.hang.as_ref().unwrap();
    assert_eq!(hang.fate, Some(fate), "{:#?} {:?} {:?}", hang.causes, hang.groups, profile.job.launcher);
    for part in parts {
        assert_holds(&hang.causes[0], part);
    }
}

/// Ends the job as a time limit would, once `is_due` holds of its ranks as `fpmpi top` shows them.
fn stopped(job: Job, is_due: impl Fn(&[Value]) -> bool) -> Outcome {
    let mut running = under_run(job).start();
    watch_until(running.scratch(), is_due);
    running.signal(Signal::TERM);
    running.wait()
}

fn is_stuck(rank: &Value) -> bool {
    rank["in_call"]["seconds"].as_f64() > Some(0.4)
}

/// Gives the job a cgroup of its own making, with a limit of 1 GiB, and the file that counts its OOM kills.
fn in_mock_cgroup(job: Job, version: u32) -> (Job, &'static str) {
    let (limit, counter) = match version {
        1 => ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.oom_control"),
        _ => ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.events"),
    };
    let script = format!(
        "mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && echo 1073741824 > {limit} && \
         echo oom_kill 3 > {counter} && exec \"$@\""
    );
    (job.prefix(["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"]), counter)
}

each_mpi! {
    fn a_killed_rank_has_its_size_and_growth_and_is_out_of_memory_only_on_evidence(mpi) {
        // A machine that has the controller of version 1 may be mocked in either way.
        let has_version_1 = fs::read_to_string("/proc/self/cgroup").unwrap().contains(":memory:");
        let version = if has_version_1 && mpi.family == Family::Mpich { 1 } else { 2 };
        for is_counted in [false, true] {
            let (job, counter) = in_mock_cgroup(fates(mpi, "grow"), version);
            let run = under_run(job.args(is_counted.then_some(counter))).outcome();
            let profile = run.profile();
            let (fate, how) =
                if is_counted { (Fate::OutOfMemory, "ran out of memory") } else { (Fate::Killed, "killed by SIGKILL") };
            assert_fate(&profile, fate, &["Rank 1 ", "ended first", how, &at("step"), "growing by", "limit of 1.00 GiB"]);
            assert!(!run.stderr.contains("did not answer") && !run.stderr.contains("rank 1: outside MPI"), "{run}");

            let memory = profile.ranks[1].memory.as_deref().unwrap();
            assert!((240 << 10..400 << 10).contains(&memory.resident_kb), "{memory:?}");
            assert_eq!(memory.oom_kills, u64::from(is_counted));
            assert_holds(&fpmpi(&run.scratch, &["report", "--format", "html"]).run().stdout, "<polyline");
        }
    }

    fn a_crash_and_an_abort_come_before_the_waiting_of_the_others(mpi) {
        for (how, fate, words) in [("crash", Fate::Crashed, "SIGSEGV"), ("abort", Fate::Aborted, "with code 17")] {
            let profile = under_run(fates(mpi, how)).outcome().profile();
            assert_fate(&profile, fate, &["Rank 1 ", words, &format!("after MPI_Allreduce at {}", at("step"))]);
            assert_eq!(profile.analysis.hang.unwrap().causes[1..], ["As a result, rank 0 was left waiting in MPI."]);
        }
    }

    fn a_fatal_error_has_its_rank_call_line_and_arguments(mpi) {
        let profile = under_run(fates(mpi, "rank")).outcome().profile();
        let call = format!("MPI_Send, tag 5, at {}", at("rank"));
        assert_fate(&profile, Fate::MpiError, &["Rank 1 ended first", &call, "rank 99 in a communicator of 2"]);
        let profile = under_run(fates(mpi, "short")).outcome().profile();
        let call = format!("MPI_Recv from 0, tag 3, at {}", at("short"));
        assert_fate(&profile, Fate::MpiError, &["Rank 1 ", &call, "MPI_ERR_TRUNCATE"]);
    }

    fn a_time_limit_finds_a_job_making_progress_and_the_log_counts_the_loss(mpi) {
        let job = fates(mpi, "steps");
        let log = job.scratch().temporary().join("log");
        fs::create_dir(&log).unwrap();
        let is_due = |ranks: &[Value]| {
            ranks[1]["calls"].as_u64() > Some(60) && ranks[1]["memory"]["resident_kb"].as_u64() > Some(1000)
        };
        let run = stopped(job.env("FPMPI_LOG_DIR", &log), is_due);
        assert_fate(&run.profile(), Fate::TimeLimit, &["stopped by SIGTERM", "still making progress"]);

        let csv = fpmpi(&run.scratch, &["jobs", "--format", "csv"]).arg(&log).run().stdout;
        let [names, row] = [0, 1].map(|line| Vec::from_iter(csv.lines().nth(line).unwrap().split(',')));
        let figure = |name: &str| row[names.iter().position(|column| *column == name).unwrap()];
        assert_eq!(figure("lost_time_limit_core_hours"), figure("core_hours"));
        assert_holds(&fpmpi(&run.scratch, &["jobs"]).arg(&log).run().stdout, "time limit, or cancelled");
    }

    fn different_roots_and_skipped_calls_on_windows_and_files_are_named(mpi) {
        let run = stopped(fates(mpi, "root"), |ranks| ranks.iter().all(is_stuck));
        let roots = [0, 1].map(|root| format!("rank {root}: MPI_Gather with root {root} at {}", at("root")));
        assert_fate(&run.profile(), Fate::Hung, &["different roots", &roots[0], &roots[1]]);
        for (how, routine, number) in [("window", "Win_allocate", 1), ("fence", "Win_fence", 2), ("file", "File_open", 1)] {
            let run = stopped(fates(mpi, how), |ranks| ranks[0]["finalizing"] == true && is_stuck(&ranks[1]));
            let (call, which) = (format!("Rank 1 waits in MPI_{routine} at {}", at(how)), format!("collective call {number} "));
            assert_fate(&run.profile(), Fate::Hung, &[&call, &which, "rank 0 skipped"]);
        }
    }

    fn a_fortran_job_has_its_own_lines_in_its_fate_and_its_warnings(mpi) {
        let program = mpi.build("jobs/mistakes.f90").flag("-g").finish();
        let profile = under_run(doomed_program(mpi, program, 2)).outcome().profile();
        let at = |label| place("mistakes.f90", label);
        assert_fate(&profile, Fate::MpiError, &["Rank 1 ended first", &at("rank"), "rank 2 in a communicator of 2"]);
        let summaries = Vec::from_iter(profile.analysis.warnings.iter().map(|warning| warning.summary.as_str())).join("\n");
        assert_holds(&summaries, &format!("receive, in MPI_Send at {}", at("unsafe")));
        assert_holds(&summaries, &format!("60 datatypes from MPI_Type_commit at {}", at("datatype")));
        assert_holds(&summaries, &format!("60 windows from MPI_Win_allocate at {}", at("window")));
    }
}

/// Debian builds mpi4py for Open MPI.
#[test]
fn a_python_rank_that_raises_or_is_killed_is_named_with_its_last_line() {
    let job = |how: &str| {
        doomed_program(&Mpi::openmpi(), "/usr/bin/python3", 2).arg(root().join("c_tests/jobs/fates.py")).arg(how)
    };
    let last_seen = format!("last seen in MPI at {}", place("fates.py", "last"));
    let profile = stopped(job("raise"), |ranks| ranks[1]["finalizing"] == true && is_stuck(&ranks[0])).profile();
    assert_fate(&profile, Fate::ScriptEnded, &["script of rank 1 ended early", &last_seen, "python -m mpi4py"]);

    let profile = under_run(job("kill")).outcome().profile();
    assert_fate(&profile, Fate::Killed, &["Rank 1 ", "SIGKILL", &last_seen]);
    let leak = profile.analysis.warnings.iter().find(|warning| warning.kind == WarningKind::LeakedHandles).unwrap();
    assert_holds(
        &leak.summary,
        &format!("60 communicators from MPI_Comm_dup at {}", place("fates.py", "communicator")),
    );
}
