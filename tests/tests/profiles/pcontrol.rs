//! The levels and masks of MPI_Pcontrol.

use crate::waiting::{LATE_BARRIERS, LATE_SEND};
use fpmpi_tests::model::Ending;
use fpmpi_tests::{Figures, each_mpi};
use std::fs;

const ON: u32 = 0x1;
const COLLSYNC: u32 = 0x2;
const DESTS: u32 = 0x4;
const WAITTIME: u32 = 0x8;
const WAITTIME_SIZE: u32 = 0x10;
const COLLSYNC_ALT: u32 = 0x20;
const DESTVOL: u32 = 0x40;
const DESTVOL_DETAIL: u32 = 0x80;

const SEND: &str = "on 0 send 1 400 on 1 recv 0";

each_mpi! {
    fn level_0_stops_recording_and_level_1_resumes_it(mpi) {
        let steps = "repeat 5 barrier pcontrol 0 repeat 7 barrier pcontrol 1 repeat 3 barrier";
        let calls = mpi.script(2, steps).run_unharmed().profile().routine("MPI_Barrier").calls;
        assert_eq!((calls.min, calls.max), (8, 8));
    }

    fn paused_time_is_no_computing_however_short_the_pauses(mpi) {
        let run = mpi.job(mpi.compile("pauses.c"), 1).run();
        let [recorded_s, paused_s, all_s] = ["recorded", "paused", "all"].map(|of| run.measurements(of)[0]);
        let profile = run.profile();
        let (rank, compute_s) = (&profile.ranks[0], profile.sites_of("MPI_Barrier")[0].compute_s.sum);
        assert!(compute_s > 0.6 * recorded_s && compute_s < 1.01 * (rank.wall_s - paused_s), "{compute_s} s of {all_s}");
        assert!(rank.paused_s > 0.99 * paused_s && rank.paused_s < 1.01 * (rank.wall_s - recorded_s), "{rank:?}");
        assert_eq!(profile.calls("MPI_Barrier"), 4000);
    }

    /// After so many calls in one pause, the others go straight to MPI.
    fn recording_resumes_after_a_pause_with_many_calls(mpi) {
        let steps = format!("repeat 2 [ pcontrol 0 repeat 500 [ {SEND} ] pcontrol 1 repeat 3 [ {SEND} ] ]");
        let profile = mpi.script(2, &steps).run().profile();
        assert_eq!((profile.totals("MPI_Send"), profile.totals("MPI_Recv")), ((6, 2400, 0), (6, 0, 2400)));
    }

    fn level_1_turns_on_a_job_that_started_off(mpi) {
        let profile = mpi.script(2, &format!("barrier pcontrol 1 {SEND}")).env("FPMPI_PROF", "no").run().profile();
        assert_eq!((profile.calls("MPI_Barrier"), profile.edge_list()), (0, vec![(0, 1, 1, 400)]));
    }

    fn level_1_brings_back_the_start_up_settings(mpi) {
        let steps = format!("pcontrol {} {SEND} pcontrol 1 {SEND}", ON | COLLSYNC);
        let profile = mpi.script(2, &steps).run().profile();
        assert_eq!((profile.calls("MPI_Send"), profile.edge_list()), (2, vec![(0, 1, 1, 400)]));
    }

    fn negative_levels_are_ignored(mpi) {
        let steps =
            "pcontrol -1 barrier pcontrol -2 barrier pcontrol 0 pcontrol -1 barrier pcontrol -2147483648 barrier";
        assert_eq!(mpi.script(1, steps).run().profile().calls("MPI_Barrier"), 2);
    }

    fn levels_may_differ_between_ranks(mpi) {
        for method in ["batch", "barrier"] {
            let job = mpi.script(3, "on 1 pcontrol 0 on 2 pcontrol 2 repeat 5000 allreduce");
            let run = job.env("FPMPI_SYNC_METHOD", method).run();
            let calls = run.profile().routine("MPI_Allreduce").calls;
            assert_eq!((calls.sum, calls.min, calls.min_rank), (10_000, 0, 1), "{method}");
            assert_eq!(run.files(), ["fpmpi_profile.json", "fpmpi_profile.txt"]);
        }
    }

    fn level_2_saves_this_ranks_ledger_and_carries_on(mpi) {
        let job = mpi.script(2, "repeat 3 barrier on 1 [ pcontrol 2 say saved ] await_file go repeat 2 barrier");
        let mut running = job.start();
        running.wait_for_output("saved", 1);
        let saved = job.scratch().merged_ledgers();
        assert_eq!((saved.complete, saved.ranks.len(), saved.calls("MPI_Barrier")), (false, 1, 3));
        assert_eq!(saved.ranks[0].unfinished.as_ref().map(|state| state.ending), Some(Ending::Saved));

        fs::write(job.scratch().work().join("go"), "").unwrap();
        let run = running.wait();
        assert_eq!(run.profile().calls("MPI_Barrier"), 10);
        assert_eq!(run.files(), ["fpmpi_profile.json", "fpmpi_profile.txt", "go"]);
    }

    fn a_receive_posted_while_off_books_nothing(mpi) {
        let steps = "on 0 repeat 2 send 1 400 on 1 [ pcontrol 0 irecv 0 pcontrol 1 wait irecv 0 wait ]";
        let profile = mpi.script(2, steps).run().profile();
        assert_eq!((profile.totals("MPI_Irecv"), profile.totals("MPI_Wait")), ((1, 0, 400), (2, 0, 0)));
        assert_eq!(profile.ranks[1].pending_requests, 0);
    }

    fn a_receive_finished_while_off_leaves_nothing_stale(mpi) {
        let steps = "on 0 [ send 1 400 send 1 8 ] on 1 [ irecv 0 pcontrol 0 wait irecv 0 pcontrol 1 wait ]";
        let profile = mpi.script(2, steps).run().profile();
        assert_eq!((profile.calls("MPI_Irecv"), profile.routine("MPI_Irecv").messages_by_bin[2]), (1, 0));
        assert_eq!(profile.ranks[1].pending_requests, 0);
    }

    /// Without the library, the MPIs refuse the call there.
    fn it_is_safe_before_init(mpi) {
        let steps = "pcontrol 2 pcontrol_phase early pcontrol 0 init barrier pcontrol 1 repeat 2 barrier";
        let run = mpi.script(2, steps).run();
        assert_eq!(run.profile().calls("MPI_Barrier"), 4);
        assert_eq!(run.files().len(), 2);
    }

    /// The int that follows would be a wild pointer as a name, and would switch the estimates off as a size.
    fn no_stray_argument_is_read(mpi) {
        let levels = [0, 1, 2, 0xfffe & !WAITTIME_SIZE, 0x1ffff & !WAITTIME_SIZE, ON | WAITTIME];
        let steps = levels.map(|level| format!("pcontrol_int {level} 1000000 ")).concat() + LATE_SEND;
        let profile = mpi.script(2, &steps).run_unharmed().profile();
        assert!(profile.regions.is_empty() && profile.routine("MPI_Recv").wait_s.sum > 0.1);
    }

    fn a_mask_chooses_partners_and_volumes(mpi) {
        let masks = [DESTS | DESTVOL, ON | COLLSYNC, ON | DESTS, ON | DESTS | DESTVOL, ON | DESTVOL | DESTVOL_DETAIL];
        // Each mask's message goes to a rank of its own.
        let step = |(rank, mask)| format!("pcontrol {mask} on 0 send {rank} 400 on {rank} recv 0 ");
        let profile = mpi.script(6, &(1..).zip(masks).map(step).collect::<String>()).run().profile();
        assert_eq!(profile.totals("MPI_Send"), (4, 1600, 0));
        assert_eq!(profile.edge_list(), [(0, 3, 1, 0), (0, 4, 1, 400), (0, 5, 1, 400)]);
    }

    fn a_mask_chooses_wait_estimates_and_their_least_size(mpi) {
        for (control, estimated) in [
            (format!("pcontrol {}", ON | DESTS), false),
            (format!("pcontrol_int {} 400", ON | WAITTIME | WAITTIME_SIZE), true),
            (format!("pcontrol_int {} 401", ON | WAITTIME | WAITTIME_SIZE), false),
        ] {
            let wait_s =
                mpi.script(2, &format!("{control} {LATE_SEND}")).run().profile().routine("MPI_Recv").wait_s.sum;
            assert!(if estimated { wait_s > 0.1 } else { wait_s == 0.0 }, "{wait_s} s after {control}");
        }
    }

    fn a_mask_chooses_whose_sync_time_is_recorded(mpi) {
        for method in ["batch", "barrier"] {
            let steps = format!("on 0 pcontrol {} on 2 pcontrol {} {LATE_BARRIERS}", ON | DESTS, ON | COLLSYNC);
            let profile = mpi.script(3, &steps).env("FPMPI_SYNC_METHOD", method).run().profile();
            let sync = profile.routine("MPI_Barrier").sync_s.unwrap();
            assert!((sync.min, sync.min_rank, sync.max_rank) == (0.0, 0, 2) && sync.max > 0.2, "{method}: {sync:?}");
        }
    }

    fn a_mask_never_decides_who_joins_an_added_barrier(mpi) {
        let steps = format!("on 0 pcontrol {} on 1 pcontrol {} repeat 20 bcast 0 8", ON | COLLSYNC_ALT, ON | DESTS);
        for rooted in ["yes", "no"] {
            let job = mpi.script(3, &steps).env("FPMPI_PROF_COLLSYNC_ALT", rooted);
            assert_eq!(job.run().profile().totals("MPI_Bcast"), (60, 160, 320));
        }
    }
}
