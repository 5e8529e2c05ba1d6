//! Great numbers of calls and objects, and great sizes.

use fpmpi_tests::{Figures, Mpi, Profile, each_mpi};
use std::time::Duration;

/// Does a thing `times / 10` times to warm up, and then `times` times, during which memory may grow by `limit_kb`.
#[track_caller]
fn churn(mpi: &Mpi, what: &str, times: u32, limit_kb: f64) -> Profile {
    let job = mpi.job(mpi.compile("faults/churn.c"), 1).args([what, &times.to_string()]);
    let run = job.timeout(Duration::from_secs(600)).run();
    assert!(run.measurements("grew_kb")[0] <= limit_kb, "{run}");
    let profile = run.profile();
    assert_eq!(profile.ranks[0].pending_requests, 0);
    profile
}

/// Ten bytes kept for each of 100,000 objects would reach this.
const FLAT_KB: f64 = 1000.0;

fn transfer(mpi: &Mpi, scenario: &str) -> Profile {
    mpi.job(mpi.compile("faults/sizes.c"), 2).arg(scenario).run().profile()
}

#[track_caller]
fn assert_sent_and_received(profile: &Profile, messages: u64, bytes_each: u64, bin: usize) {
    let bytes = messages * bytes_each;
    assert_eq!((profile.totals("MPI_Send"), profile.totals("MPI_Recv")), ((messages, bytes, 0), (messages, 0, bytes)));
    assert_eq!([profile.bins("MPI_Send"), profile.bins("MPI_Recv")], [[(bin, messages)]; 2]);
    assert_eq!(profile.edge_list(), [(0, 1, messages, bytes)]);
}

each_mpi! {
    fn a_million_failed_tests_take_no_memory(mpi) {
        let profile = churn(mpi, "failed_tests", 1_000_000, FLAT_KB);
        assert_eq!((profile.calls("MPI_Test"), profile.routine("MPI_Test").successful.unwrap().sum), (1_100_000, 0));
        assert_eq!(profile.totals("MPI_Irecv"), (2, 0, 8));
    }

    fn ended_communicators_take_no_memory(mpi) {
        let profile = churn(mpi, "communicators", 100_000, FLAT_KB);
        assert_eq!((profile.calls("MPI_Comm_dup"), profile.calls("MPI_Barrier")), (110_000, 110_000));
        assert_eq!(profile.communicators.iter().map(|row| row.bytes_sent).sum::<u64>(), 440_000);
        assert!(profile.communicators.len() <= 300);
    }

    fn ended_datatypes_take_no_memory(mpi) {
        let profile = churn(mpi, "datatypes", 100_000, FLAT_KB);
        assert_eq!(profile.totals("MPI_Sendrecv"), (110_000, 1_100_000, 1_100_000));
    }

    fn ended_threads_take_no_memory(mpi) {
        // At most 50 are alive at once, each with its own records, but the most may be reached late.
        let profile = churn(mpi, "threads", 100_000, 50.0 * 128.0);
        assert_eq!(profile.totals("MPI_Sendrecv"), (110_000, 440_000, 440_000));
        assert!(profile.ranks[0].threads <= 51);
    }

    fn one_waitall_finishes_100_000_requests(mpi) {
        let plain = mpi.job(mpi.compile("faults/churn.c"), 1).args(["requests", "100000"]).unprofiled().run();
        let profile = churn(mpi, "requests", 100_000, plain.measurements("grew_kb")[0] + 100_000.0 * 0.25);
        assert_eq!(
            (profile.totals("MPI_Isend"), profile.totals("MPI_Irecv")),
            ((55_000, 220_000, 0), (55_000, 0, 220_000))
        );
        assert_eq!(profile.calls("MPI_Waitall"), 2);
    }

    fn sums_pass_32_bits(mpi) {
        assert_sent_and_received(&transfer(mpi, "many_large"), 5000, 1 << 20, 18);
    }

    fn one_item_may_be_3_gib(mpi) {
        assert_sent_and_received(&transfer(mpi, "huge_type"), 1, 3 << 30, 28);
    }

    fn a_receive_may_fill_part_of_an_item(mpi) {
        let profile = transfer(mpi, "partial_item");
        for name in ["MPI_Recv", "MPI_Irecv"] {
            assert_eq!((profile.totals(name), profile.bins(name)), ((1, 0, 28), vec![(4, 1)]), "{name}");
        }
        assert_eq!(profile.totals("MPI_Irecv(posted)"), (1, 0, 80));
    }
}

/// Open MPI 4 has no large-count routines.
#[test]
fn a_large_count_is_reported_under_the_plain_name() {
    assert_sent_and_received(&transfer(&Mpi::mpich(), "large_count"), 1, (1 << 31) + 5, 28);
}
