//! Sync time and estimates of waiting. The bounds are wide, since a busy machine adds delays of its own.

use fpmpi_tests::report::Table;
use fpmpi_tests::{Figures, Profile, each_mpi};

/// The others wait 0.4 s each for rank 1.
pub const LATE_BARRIERS: &str = "allreduce repeat 4 [ on 1 sleep 100 barrier ]";

/// Rank 1 gets one message at once, which shows what a transfer costs, and waits 0.3 s for another.
pub const LATE_SEND: &str = "on 0 send 1 400 allreduce on 1 recv 0 allreduce on 0 [ sleep 300 send 1 400 ] on 1 recv 0";

#[track_caller]
fn assert_two_ranks_waited_for_rank_1(profile: &Profile, routine: &str) {
    let row = profile.routine(routine);
    let sync = row.sync_s.unwrap();
    assert!(sync.sum > 0.4 && sync.min_rank == 1 && sync.min < sync.max / 2.0, "{sync:?}");
    assert!(sync.max <= row.time_s.max && sync.sum > row.time_s.sum / 4.0, "{sync:?} of {:?}", row.time_s);
    assert_eq!(row.wait_estimated_s, 0.0, "all of it is measured");

    let late = profile.sites_of(routine)[0].late_ranks[0];
    assert!(late.rank == 1 && late.wait_s > 0.4 && !late.estimated, "{late:?}");
    assert!(profile.ranks[1].caused_wait_s > 0.4, "{:?}", profile.ranks);
}

each_mpi! {
    fn both_methods_measure_the_wait_and_name_the_late_rank(mpi) {
        for method in ["batch", "barrier"] {
            let run = mpi.script(3, LATE_BARRIERS).env("FPMPI_SYNC_METHOD", method).run();
            let profile = run.profile();
            assert_two_ranks_waited_for_rank_1(&profile, "MPI_Barrier");
            assert_eq!(profile.all_calls(), [("MPI_Allreduce", 3), ("MPI_Barrier", 12)].into(), "{method}");
            assert!(run.report().row("MPI_Barrier").sync_s.unwrap()[2] > 0.2);
        }
    }

    fn waits_are_kept_in_full_batches_and_in_the_remainder(mpi) {
        let steps = "repeat 2 [ repeat 1000 allreduce repeat 2 [ on 1 sleep 100 barrier ] ]";
        assert_two_ranks_waited_for_rank_1(&mpi.script(3, steps).run().profile(), "MPI_Barrier");
    }

    fn an_excluded_collective_leaves_the_others_in_step(mpi) {
        let steps = "on 1 pcontrol 0 repeat 2000 allreduce on 1 pcontrol 1 repeat 4 [ on 1 sleep 100 barrier ]";
        for method in ["batch", "barrier"] {
            let job = mpi.script(3, steps).env("FPMPI_EXCLUDE", "Allreduce").env("FPMPI_SYNC_METHOD", method);
            let profile = job.run().profile();
            assert_two_ranks_waited_for_rank_1(&profile, "MPI_Barrier");
            assert_eq!(profile.all_calls(), [("MPI_Barrier", 12)].into(), "{method}");
        }
    }

    fn a_call_that_need_not_synchronize_blames_nobody_wrongly(mpi) {
        let steps = "repeat 3 [ on 1 sleep 50 sparse_alltoallv on 1 sleep 50 empty_allreduce ]";
        let profile = mpi.script(3, steps).run().profile();
        assert!(profile.routine("MPI_Alltoallv").time_s.max > 0.1);
        for site in &profile.sites {
            assert_eq!(site.late_ranks, [], "{}", site.routine);
        }
        assert!(profile.ranks.iter().all(|rank| rank.caused_wait_s == 0.0), "{:?}", profile.ranks);
    }

    fn sync_time_can_be_switched_off(mpi) {
        let run = mpi.script(2, "on 1 sleep 20 barrier").env("FPMPI_PROF_COLLSYNC", "no").run();
        assert_eq!((run.profile().routine("MPI_Barrier").sync_s, run.report().row("MPI_Barrier").sync_s), (None, None));
        assert_eq!(run.profile().ranks[1].caused_wait_s, 0.0);
    }

    fn rooted_collectives_and_scans_get_sync_time_on_request(mpi) {
        let job = mpi.script(3, "allreduce repeat 2 [ on 1 sleep 200 bcast 0 8 on 1 sleep 200 scan ]");
        let run = job.env("FPMPI_PROF_COLLSYNC_ALT", "yes").run();
        for routine in ["MPI_Bcast", "MPI_Scan"] {
            let sync = run.profile().routine(routine).sync_s.unwrap();
            assert!(sync.sum > 0.4 && sync.min_rank == 1, "{routine}: {sync:?}");
            assert_eq!(run.report().row(routine).table, Table::Synchronizing);
        }
        let profile = mpi.script(2, "bcast 0 8 scan").run().profile();
        assert_eq!((profile.routine("MPI_Bcast").sync_s, profile.routine("MPI_Scan").sync_s), (None, None));
    }

    fn a_late_sender_is_estimated_and_named(mpi) {
        let profile = mpi.script(2, LATE_SEND).run().profile();
        let receive = profile.routine("MPI_Recv");
        assert!(receive.wait_s.sum > 0.1 && receive.wait_estimated_s == receive.wait_s.sum, "{receive:?}");
        let late = profile.sites_of("MPI_Recv")[0].late_ranks[0];
        assert!(late.rank == 0 && late.estimated, "{late:?}");
        assert!(profile.ranks[0].caused_wait_estimated_s > 0.1);
    }

    fn estimates_can_be_switched_off_or_kept_for_long_messages(mpi) {
        for (name, value, estimated) in [
            ("FPMPI_PROF_WAITTIME", "no", false),
            ("FPMPI_PROF_WAITTIME_SIZE", "401", false),
            ("FPMPI_PROF_WAITTIME_SIZE", "400", true),
        ] {
            let wait_s = mpi.script(2, LATE_SEND).env(name, value).run().profile().routine("MPI_Recv").wait_s.sum;
            assert!(if estimated { wait_s > 0.1 } else { wait_s == 0.0 }, "{wait_s} s with {name}={value}");
        }
    }

    fn failed_polls_are_waiting(mpi) {
        let profile = mpi.script(2, "on 1 irecv 0 barrier on 0 [ sleep 300 send 1 4 ] on 1 poll").run().profile();
        let polls = profile.routine("MPI_Test");
        assert_eq!(polls.successful.unwrap().sum, 1);
        assert!(polls.calls.sum > 1 && polls.wait_s.sum > polls.time_s.sum / 2.0, "{polls:?}");
    }

    fn percentiles_tell_one_slow_call_from_many_quick_ones(mpi) {
        let steps = "on 0 repeat 19 send 1 4 barrier on 0 [ sleep 300 send 1 4 ] on 1 repeat 20 recv 0";
        let profile = mpi.script(2, steps).run().profile();
        let (receive, latency) = (profile.routine("MPI_Recv"), profile.routine("MPI_Recv").latency.clone().unwrap());
        assert!(latency.p50_s < 0.01 && latency.p99_s > 0.1, "{latency:?}");
        assert!(latency.max_s < 1.2 * receive.time_s.sum, "{latency:?}");
    }
}
