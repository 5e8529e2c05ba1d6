//! Deadlocks behind wrapper layers are explained at the user's own lines, live and after SIGKILL.

use crate::{assert_holds, doomed_program, fpmpi, place, watch_until};
use fpmpi_profile::words;
use fpmpi_tests::model::{Activity, OmissionKind};
use fpmpi_tests::{Job, Mpi, Profile, each_mpi, root};

/// Ranks 0 and 1 of the job wait for each other, each at its line of `source`.
fn explain(job: Job, source: &str) -> Profile {
    let mut running = job.start();
    watch_until(running.scratch(), |ranks| {
        ranks[..2].iter().all(|rank| rank["in_call"]["seconds"].as_f64() > Some(1.0))
            && ranks[2..].iter().all(|rank| rank["activity"].is_string())
    });
    let top = fpmpi(running.scratch(), &["top", "--once", "--interval", "0.1", "--stall", "0.1"]).run().stdout;
    running.kill();
    let run = running.wait();
    let summary = fpmpi(&run.scratch, &["recover"]).run_with_warnings().stdout;
    let page = fpmpi(&run.scratch, &["report", "--format", "html"]).run().stdout;

    let profile = run.profile();
    let hang = profile.analysis.hang.as_ref().unwrap();
    let (first, second) = hang.causes[0].split_once("; rank 1 waits").unwrap_or_else(|| panic!("{hang:#?}"));
    assert_holds(first, "Deadlock of ranks 0-1");
    for (rank, clause) in [("0", first), ("1", second)] {
        let line = place(source, &format!("rank-{rank}"));
        assert_holds(clause, &line);
        let node = hang.tree.iter().find(|node| node.label.trim_end_matches(')').ends_with(&line));
        let node = node.unwrap_or_else(|| panic!("no {line}: {hang:#?}"));
        assert_eq!(words::ranges(&node.ranks), rank);
        for view in [&top, &summary, &run.text()] {
            assert_holds(view, &node.label);
        }
        assert_holds(&page, &line);
    }
    profile
}

each_mpi! {
    fn behind_a_cxx_layer(mpi) {
        let program = mpi.build("jobs/layered.cc").flag("-O2").flag("-g").flag("-std=c++17").finish();
        let profile = explain(doomed_program(mpi, program, 4), "layered.cc");
        let [sleeper, worker] = [2, 3].map(|rank| profile.ranks[rank].unfinished.clone().unwrap());
        assert_eq!((sleeper.activity, sleeper.function), (Some(Activity::Blocked), None));
        assert_eq!(worker.activity, Some(Activity::Running));
        if profile.code.omission(OmissionKind::SamplingRefused).is_none() {
            assert_eq!(words::outside(worker.activity, worker.function.as_ref()), "running in refine outside MPI");
        }
    }

    fn in_fortran(mpi) {
        let program = mpi.build("jobs/layered.f90").flag("-O2").flag("-g").finish();
        explain(doomed_program(mpi, program, 2), "layered.f90");
    }
}

#[test]
fn in_python() {
    let job = doomed_program(&Mpi::openmpi(), "/usr/bin/python3", 2).arg(root().join("c_tests/jobs/layered.py"));
    let hang = explain(job, "layered.py").analysis.hang.unwrap();
    let [site, caller] = ["site", "rank-0"].map(|label| place("layered.py", label));
    assert_holds(&hang.causes[0], &format!("from 1, tag 0, at {site} (called from {caller})"));
}
