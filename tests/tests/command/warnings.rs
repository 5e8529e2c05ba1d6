//! Jobs that end well only by luck get a warning with the line, and those that only look like them get none.

use crate::{assert_holds, place, under_run};
use fpmpi_tests::model::WarningKind;
use fpmpi_tests::{Job, Mpi, each_mpi};

fn mistakes(mpi: &Mpi, which: &str) -> Job {
    under_run(mpi.job(mpi.compile("jobs/mistakes.c"), 2).arg(which))
}

each_mpi! {
    fn each_mistake_is_named_at_its_line(mpi) {
        let run = mistakes(mpi, "wrong").run_with_warnings();
        let at = |label| place("mistakes.c", label);
        let expected = [
            (WarningKind::UnsafeSend, format!("each other before they receive, in MPI_Send at {}", at("unsafe"))),
            (WarningKind::UnmatchedCollective, format!("Rank 1 made 1 call of MPI_Reduce at {}", at("unmatched"))),
            (WarningKind::UnreceivedMessages, format!("1 message (4 B). Rank 1 last sent to rank 0 in MPI_Send at {}", at("unreceived"))),
            (WarningKind::LeakedHandles, format!("100 communicators from MPI_Comm_dup at {}", at("communicator"))),
            (WarningKind::LeakedHandles, "100 datatypes from MPI_Type_commit".into()),
            (WarningKind::LeakedHandles, format!("1 request from MPI_Ibarrier at {}", at("request"))),
            (WarningKind::MemoryGrowth, "Rank 1's memory grows steadily".into()),
        ];
        let profile = run.profile();
        let warnings = &profile.analysis.warnings;
        assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
        for (warning, (kind, words)) in warnings.iter().zip(expected) {
            assert!(warning.kind == kind && warning.summary.chars().count() <= 200, "{warning:#?}");
            assert_holds(&warning.summary, &words);
        }
        assert_holds(&warnings[4].evidence, &at("datatype"));

        // The rank keeps 1 MiB in each of 100 steps.
        let rank = &profile.ranks[1];
        let kept_kb = rank.memory.as_ref().unwrap().growth_kb_per_s.unwrap() * rank.wall_s;
        assert!((60.0..170.0).contains(&(kept_kb / 1024.0)), "{rank:?}");
    }

    fn what_only_looks_like_a_mistake_gets_no_warning(mpi) {
        assert_eq!(mistakes(mpi, "right").run_with_warnings().profile().analysis.warnings, []);
    }
}
