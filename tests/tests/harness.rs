//! The harness itself, on unprofiled jobs.

use fpmpi_tests::{Signal, each_mpi};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

each_mpi! {
    fn more_ranks_than_cores_run_to_their_end(mpi) {
        let run = mpi.job(mpi.compile("ring.c"), 6).arg("1000").unprofiled().run();
        assert_eq!(run.stdout, "1000 rounds on 6 ranks\n");
        assert_eq!(run.files(), [""; 0]);
    }

    fn ranks_get_their_own_settings(mpi) {
        let job = mpi.job("printenv", 1).arg("COLOUR").and("printenv", 2).arg("COLOUR").rank_env("COLOUR", "red");
        assert_eq!(job.env("COLOUR", "blue").unprofiled().run().sorted_lines(), ["blue", "red", "red"]);
    }

    fn a_rank_can_be_signalled(mpi) {
        let script = "trap 'echo caught; exit' USR1; echo ready; while sleep 0.05; do :; done";
        let mut job = mpi.job("sh", 1).args(["-c", script]).unprofiled().start();
        job.wait_for_output("ready", 1);
        assert!(job.signal_rank(0, Signal::USR1));
        assert_eq!(job.wait().stdout, "ready\ncaught\n");
    }

    fn a_time_out_fails_the_test_and_kills_the_ranks(mpi) {
        let mut job = mpi.job("sleep", 2).arg("600").unprofiled().timeout(Duration::ZERO).start();
        fpmpi_tests::wait_until("rank 1 runs", || job.rank_pid(1).is_some());
        let rank = format!("/proc/{}/cwd", job.rank_pid(1).unwrap());
        assert!(Path::new(&rank).exists());
        let _directories = job.scratch().clone();
        assert!(catch_unwind(AssertUnwindSafe(|| job.wait())).is_err());
        assert!(!Path::new(&rank).exists());
    }
}
