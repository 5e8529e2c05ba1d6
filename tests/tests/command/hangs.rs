//! Hangs are explained with the right ranks and lines.

use crate::{PROFILE_FILES, assert_holds, doomed, ending, fpmpi, place, ready, release, under_run, watch_until};
use fpmpi_profile::words;
use fpmpi_tests::model::{Ending, Hang};
use fpmpi_tests::{Mpi, Signal, each_mpi};

/// Ends hang.c as a time limit would, once each rank is in the given routine, or outside MPI for "".
fn hang(mpi: &Mpi, how: &str, routines: [&str; 4]) -> Hang {
    let mut running = under_run(doomed(mpi, "jobs/hang.c", 4).arg(how)).start();
    watch_until(running.scratch(), |ranks| {
        ranks.iter().zip(routines).all(|(rank, routine)| {
            let is_there = rank["in_call"]["routine"].as_str().unwrap_or("") == routine;
            is_there
                && (how != "skip" || rank["calls"] == 3)
                && (routine.is_empty() || rank["in_call"]["seconds"].as_f64() > Some(0.6))
        })
    });
    running.signal(Signal::TERM);
    let run = running.wait();
    let hang = run.profile().analysis.hang.unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for shown in [&run.stderr, &run.text()] {
        for cause in &hang.causes {
            assert_holds(&words(shown), &words(cause));
        }
    }
    hang
}

#[track_caller]
fn state_of<'a>(hang: &'a Hang, ranks: &str) -> &'a str {
    let group = hang.groups.iter().find(|group| words::ranges(&group.ranks) == ranks);
    &group.unwrap_or_else(|| panic!("no group of {ranks}: {hang:#?}")).state
}

#[track_caller]
fn assert_cause(hang: &Hang, parts: &[&str]) {
    assert!(hang.causes.iter().any(|cause| parts.iter().all(|part| cause.contains(part))), "no {parts:?}: {hang:#?}");
}

fn at(label: &str) -> String {
    place("hang.c", label)
}

each_mpi! {
    fn a_cycle_of_receives(mpi) {
        let hang = hang(mpi, "cycle", ["MPI_Recv", "MPI_Recv", "MPI_Recv", "MPI_Barrier"]);
        for (rank, source) in [("0", 1), ("1", 2), ("2", 0)] {
            assert_holds(state_of(&hang, rank), &format!("MPI_Recv from {source}, tag 5, at {}", at("cycle")));
        }
        assert_holds(state_of(&hang, "3"), &format!("MPI_Barrier at {}", at("after-cycle")));
        assert_cause(&hang, &["cycle"]);
    }

    fn a_wrong_tag(mpi) {
        let hang = hang(mpi, "tag", ["MPI_Barrier", "MPI_Barrier", "MPI_Ssend", "MPI_Wait"]);
        assert_holds(state_of(&hang, "0-1"), &format!("MPI_Barrier at {}", at("after-tag")));
        assert_holds(state_of(&hang, "2"), &format!("MPI_Ssend to 3, tag 8, at {}", at("tag-send")));
        let wait = format!(" on MPI_Irecv from 2, tag 9, at {}", at("tag-receive"));
        assert_holds(state_of(&hang, "3"), &format!("MPI_Wait at {} (called from hang.c:", at("tag-wait")));
        assert_holds(state_of(&hang, "3"), &wait);
        assert_cause(&hang, &["tag 8", "tag 9"]);
    }

    fn a_skipped_collective(mpi) {
        let hang = hang(mpi, "skip", ["MPI_Allreduce", "", "MPI_Allreduce", "MPI_Allreduce"]);
        assert_holds(state_of(&hang, "0, 2-3"), &format!("MPI_Allreduce at {}", at("skipped")));
        assert_holds(state_of(&hang, "1"), "outside MPI");
        assert_cause(&hang, &["ank 1 ", "MPI_Allreduce", &at("skipped")]);
    }

    fn a_stalled_rank_says_so_once_and_runs_on(mpi) {
        let mut running = ready(&ending(mpi, "resume").env("FPMPI_STALL_SECONDS", "1"));
        watch_until(running.scratch(), |ranks| ranks[1..].iter().all(|rank| rank["in_call"]["seconds"].as_f64() > Some(2.6)));
        running.wait_for_output("MPI_Sendrecv_replace", 2);

        let elsewhere = running.scratch().temporary();
        let snapshot = elsewhere.join("snapshot.txt");
        let recover = fpmpi(running.scratch(), &["recover", "--keep", "-o"]).arg(&snapshot);
        recover.env("FPMPI_LEDGER_DIR", &elsewhere).run_with_warnings();
        let profile = fpmpi_tests::read_profile(snapshot.with_extension("json"));
        for rank in &profile.ranks[profile.ranks.len() - 2..] {
            assert_eq!(rank.unfinished.as_ref().unwrap().ending, Ending::Stalled);
            assert!(rank.in_call.as_ref().unwrap().seconds >= 1.0, "{rank:?}");
        }

        release(&running);
        let run = running.wait();
        assert!(run.status.success() && run.profile().complete, "{run}");
        for rank in ["rank 1 ", "rank 2 "] {
            assert_eq!(run.warnings().iter().filter(|line| line.starts_with(&format!("fpmpi: {rank}"))).count(), 1, "{run}");
        }
        assert_eq!(run.files(), [PROFILE_FILES[0], PROFILE_FILES[1], "go"]);
    }
}
