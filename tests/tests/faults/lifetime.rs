//! Calls at the very end of a program, a thread or MPI.

use crate::profile_of;
use fpmpi_tests::{Figures, each_mpi};

each_mpi! {
    fn a_call_in_a_delete_callback_of_comm_self_is_counted(mpi) {
        assert_eq!(profile_of(mpi, "late_calls.cpp", 2, "delete_callback").totals("MPI_Allreduce"), (4, 16, 16));
    }

    fn finalize_may_come_from_an_exit_handler_or_a_static_destructor(mpi) {
        for place in ["exit_handler", "static_destructor"] {
            let run = mpi.job(mpi.compile("faults/late_calls.cpp"), 2).arg(place).run_unharmed();
            assert!(run.profile().complete, "{place}");
            assert_eq!(run.profile().totals("MPI_Allreduce"), (4, 16, 16), "{place}");
            assert_eq!((run.files().len(), run.ledgers()), (2, vec![]), "{place}: {:?}", run.files());
        }
    }

    fn a_call_in_a_threads_destructor_is_counted(mpi) {
        let profile = profile_of(mpi, "late_calls.cpp", 2, "thread_destructor");
        assert_eq!(profile.all_calls(), [("MPI_Allreduce", 4), ("MPI_Barrier", 2)].into());
    }

    fn a_job_without_calls_has_a_profile_without_nan(mpi) {
        let run = mpi.script(2, "").run_unharmed();
        let profile = run.profile();
        assert!(profile.complete && profile.routines.is_empty() && profile.analysis.findings.is_empty());
        assert_eq!((profile.analysis.mpi_share, profile.analysis.wait_share), (0.0, 0.0));
        let text = run.text().to_lowercase();
        assert!(
            !text.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "nan" || word == "inf"),
            "{text}"
        );
        assert_eq!(run.report().grid.as_deref(), Some("0 0"));
    }

    fn waiting_for_a_rank_that_is_late_to_finalize_is_not_wall_time(mpi) {
        let profile = mpi.script(3, "barrier on 2 sleep 1500").run().profile();
        let walls: Vec<_> = profile.ranks.iter().map(|rank| rank.wall_s).collect();
        assert!(profile.complete && walls[2] >= 1.499 && walls[0].max(walls[1]) < walls[2] - 0.75, "{walls:?}");
        assert_eq!(profile.routine("MPI_Barrier").wait_estimated_s, 0.0, "the last batch waited for the late rank");
    }
}
