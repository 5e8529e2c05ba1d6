//! Jobs in which not every rank has a working fpmpi. None needs a setting.

use fpmpi_tests::model::{Gather, RankRange};
use fpmpi_tests::{Figures, Outcome, each_mpi};

const PROFILE: [&str; 2] = ["fpmpi_profile.json", "fpmpi_profile.txt"];

#[track_caller]
fn assert_lacks(run: &Outcome, rank: u32, sum: &str) {
    let profile = run.profile();
    assert!(run.status.success() && run.sorted_lines().iter().all(|line| *line == sum), "{run}");
    assert_eq!((profile.complete, &profile.missing_ranks[..]), (false, &[RankRange { first: rank, last: rank }][..]));
    assert_eq!((profile.calls("MPI_Iallreduce"), profile.job.options.gather), (2, Gather::Files));
    let advice = run.warnings().pop().unwrap_or_default();
    assert!(advice.contains(&format!("lacks rank {rank},")) && advice.contains("-x LD_PRELOAD"), "{run}");
    assert_eq!((run.files(), run.ledgers()), (PROFILE.map(String::from).to_vec(), vec![]));
}

each_mpi! {
    fn a_rank_without_the_library_changes_no_result(mpi) {
        let program = mpi.compile("faults/first_call.c");
        assert_lacks(&mpi.job(&program, 1).rank_unprofiled().and(&program, 2).outcome(), 0, "sum 303");
        assert_lacks(&mpi.job(&program, 2).and(&program, 1).rank_unprofiled().outcome(), 2, "sum 303");
    }

    fn a_layer_may_keep_a_rank(mpi) {
        let layer = mpi.build("faults/keeps_a_rank.c").shared().finish();
        assert_lacks(&mpi.job(mpi.compile("faults/first_call.c"), 3).preload(layer).outcome(), 2, "sum 201");
    }

    fn one_program_may_define_init_or_gather_by_files(mpi) {
        let (plain, own_init) = (mpi.compile("faults/first_call.c"), mpi.build("faults/first_call.c").source("faults/own_init.c").finish());
        for job in [mpi.job(&plain, 1).and(own_init, 1), mpi.job(&plain, 1).and(&plain, 1).rank_env("FPMPI_GATHER", "files")] {
            let run = job.run_with_warnings();
            assert_eq!((run.sorted_lines(), run.files()), (vec!["sum 201"; 2], PROFILE.map(String::from).to_vec()));
            assert_eq!((run.profile().complete, run.profile().calls("MPI_Iallreduce")), (true, 2));
        }
    }

    /// Each rank has a board and a home of its own, as if on a node by itself, or else a working directory of its own.
    fn nodes_meet_in_whichever_directory_they_share(mpi) {
        for private in ["HOME", "cd"] {
            let job = mpi.job("sh", 3).arg("-c").arg(match private {
                "HOME" => r#"export FPMPI_LEDGER_DIR=$(mktemp -d); export HOME=$FPMPI_LEDGER_DIR; exec "$0" 3"#,
                _ => r#"export FPMPI_LEDGER_DIR=$(mktemp -d) HOME=$TMPDIR; [ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 0 ] || cd "$FPMPI_LEDGER_DIR"; exec "$0" 3"#,
            });
            // Without the launcher's word that all are on one node, they wait as nodes do.
            let job = job.arg(mpi.compile("ring.c")).rank_env("OMPI_COMM_WORLD_LOCAL_SIZE", "1");
            let run = if mpi.family == fpmpi_tests::Family::OpenMpi { job } else { job.rank_env("MPI_LOCALNRANKS", "1") }.run();
            let profile = run.profile();
            assert_eq!((profile.job.options.gather, profile.calls("MPI_Allreduce")), (Gather::Mpi, 9), "{private}");
            assert_eq!(run.files(), PROFILE);
        }
    }

    fn a_panic_on_one_rank_leaves_nobody_in_an_added_barrier(mpi) {
        let script = mpi.compile("script.c");
        let job = mpi.script(1, "barrier barrier").and(script, 1).args(["barrier"; 2]).rank_env("FPMPI_PROF_DEBUG", "panic");
        let run = job.env("FPMPI_SYNC_METHOD", "barrier").compare();
        assert!(run.status.success() && run.only_warning().contains("internal error"), "{run}");
        let calls = run.profile().routine("MPI_Barrier").calls;
        assert_eq!((calls.max, calls.max_rank, calls.min), (2, 0, 0));
    }
}
