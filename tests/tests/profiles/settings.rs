//! Each variable's effect, and values as people type them. Those that concern waiting are in waiting.rs.

use fpmpi_tests::model::{Options, SyncMethod, VolumeLayout};
use fpmpi_tests::{Figures, Job, Mpi, each_mpi};

fn ring(mpi: &Mpi, ranks: u32) -> Job {
    mpi.job(mpi.compile("ring.c"), ranks)
}

each_mpi! {
    fn recording_can_start_off(mpi) {
        let profile =
            mpi.script(2, "repeat 5 barrier pcontrol 0x47 repeat 3 barrier").env("FPMPI_PROF", "no").run().profile();
        assert_eq!(profile.all_calls(), [("MPI_Barrier", 6)].into());
    }

    fn partners_and_volumes_are_switched_apart(mpi) {
        let run = ring(mpi, 2).env("FPMPI_PROF_DESTVOL", "no").run();
        assert_eq!((run.report().grid.as_deref(), run.report().volumes), (Some("1 1"), None));
        assert_eq!(run.report().partners, Some([(0, vec![1]), (1, vec![0])].into()));

        let report = ring(mpi, 2).env("FPMPI_PROF_DESTS", "no").run().report();
        assert_eq!((report.grid, report.partners, report.volumes), (None, None, Some(vec![(0, 1, 400), (1, 0, 400)])));

        let profile = ring(mpi, 2).env("FPMPI_PROF_DESTS", "no").env("FPMPI_PROF_DESTVOL", "no").run().profile();
        assert_eq!((profile.edge_list(), profile.totals("MPI_Sendrecv")), (vec![], (2, 800, 800)));
    }

    fn volumes_can_be_listed_by_pair(mpi) {
        let text = ring(mpi, 2).env("FPMPI_PROF_DESTVOL_OUTPUT", "coo").run().text();
        assert!(text.contains("in COO format: source<tab>dest<tab>bytes\n0\t1\t400\n1\t0\t400\n"), "{text}");
    }

    fn the_partner_list_has_a_limit(mpi) {
        for (limit, listed) in [("2", false), ("3", true)] {
            let report = ring(mpi, 3).env("FPMPI_DETAILED_PARTNER", limit).run().report();
            assert_eq!(report.partners.is_some(), listed, "up to {limit} ranks");
        }
    }

    fn the_legend_can_be_left_out(mpi) {
        for (value, legend) in [("1", false), ("no", true)] {
            let run = ring(mpi, 1).env("FPMPI_NO_HEADER", value).run();
            assert_eq!(run.text().contains("Explanation of data:"), legend);
            assert_eq!(run.report().field("Processes:\t"), "1");
        }
    }

    fn diagnostics_are_lines_of_the_library(mpi) {
        let run = ring(mpi, 2).env("FPMPI_PROF_DEBUG", "yes").compare();
        assert!(!run.warnings().is_empty() && run.warnings().len() == run.stderr.lines().count(), "{run}");
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (2, 800, 800));
    }

    fn excluded_routines_are_forwarded_unrecorded(mpi) {
        let steps = "repeat 2000 barrier allreduce on 0 send 1 40 on 1 [ irecv 0 wait ]";
        for list in ["MPI_Barrier,MPI_Wait", " mpi_barrier , WAIT,"] {
            let profile = mpi.script(2, steps).env("FPMPI_EXCLUDE", list).run().profile();
            let expected = [("MPI_Allreduce", 2), ("MPI_Irecv", 1), ("MPI_Irecv(posted)", 1), ("MPI_Send", 1)];
            assert_eq!(profile.all_calls(), expected.into(), "{list}");
            // The excluded Wait still finishes the receive.
            assert_eq!((profile.totals("MPI_Irecv"), profile.ranks[1].pending_requests), ((1, 0, 40), 0));
        }
    }

    fn booleans_are_read_as_people_type_them(mpi) {
        for (yes, no) in [("yes", "no"), ("TRUE", "False"), (" On ", "\toff"), ("1", "0"), ("Yes\r", "NO\r")] {
            let job = mpi.script(1, "barrier").env("FPMPI_PROF_COLLSYNC_ALT", yes).env("FPMPI_PROF_DESTS", no);
            let expected = Options { sync_rooted: true, partners: false, ..Options::default() };
            assert_eq!(job.run().profile().job.options, expected, "{yes:?} and {no:?}");
        }
    }

    fn words_and_numbers_are_read_as_people_type_them(mpi) {
        let job = mpi.script(1, "barrier").envs([
            ("FPMPI_SYNC_METHOD", " Barrier "),
            ("FPMPI_PROF_DESTVOL_OUTPUT", "COO\r"),
            ("FPMPI_GATHER", "MPI"),
            ("FPMPI_DETAILED_PARTNER", " 016 "),
            ("FPMPI_PROF_WAITTIME_SIZE", "4K"),
            ("FPMPI_PROF", ""),
        ]);
        assert_eq!(
            job.run().profile().job.options,
            Options {
                sync_method: SyncMethod::Barrier,
                volume_layout: VolumeLayout::Coo,
                partner_list_ranks: 16,
                wait_min_bytes: 4096,
                ..Options::default()
            }
        );
    }

    fn each_bad_value_or_unknown_name_gets_one_warning_and_the_default(mpi) {
        let bad = [
            ("FPMPI_PROF_COLLSYNC", "maybe"),
            ("FPMPI_PROF_DESTS", "yes\nno\x1b[31m"),
            ("FPMPI_SYNC_METHOD", "fast"),
            ("FPMPI_PROF_DESTVOL_OUTPUT", "csv"),
            ("FPMPI_PROF_WAITTIME_SIZE", "-1"),
            ("FPMPI_DETAILED_PARTNER", "99999999999999999999999"),
            ("FPMPI_GATHER", "pigeon"),
            ("FPMPI_EXCLUDE", "MPI_Sned"),
            ("FPMPI_STALL_SECONDS", "NaN"),
            ("FPMPI_FILE_NAME", "typo.txt"),
        ];
        let run = ring(mpi, 3).envs(bad).compare();
        assert!(run.status.success() && !run.stderr.contains('\x1b'), "{run}");
        assert_eq!((run.warnings().len(), run.stderr.lines().count()), (bad.len(), bad.len()), "{run}");
        for (name, _) in bad {
            assert!(run.stderr.contains(name), "no word of {name}: {run}");
        }
        assert_eq!(run.profile().job.options, Options::default());
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (3, 1200, 1200));
    }

    fn rank_0s_environment_decides(mpi) {
        let program = mpi.compile("ring.c");
        let job = mpi.job(&program, 1).arg("3").rank_env("FPMPI_SYNC_METHOD", "barrier");
        let job = job.rank_env("FPMPI_FILENAME", "zero.txt").rank_env("FPMPI_EXCLUDE", "MPI_Sendrecv");
        let job = job.and(&program, 2).arg("3").rank_env("FPMPI_FILENAME", "others.txt").rank_env("FPMPI_PROF", "no");
        let run = job.rank_env("FPMPI_EXCLUDE", "MPI_Allreduce").rank_env("FPMPI_PROF_DESTS", "nonsense").run();
        assert_eq!(run.files(), ["zero.json", "zero.txt"]);
        assert_eq!(fpmpi_tests::read_profile(run.path("zero.json")).all_calls(), [("MPI_Allreduce", 9)].into());
    }

    fn gathering_by_files_lets_each_rank_read_its_own_settings(mpi) {
        let program = mpi.compile("ring.c");
        let job = mpi.job(&program, 1).and(&program, 2).rank_env("FPMPI_EXCLUDE", "MPI_Allreduce");
        let run = job.env("FPMPI_GATHER", "files").run_unharmed();
        assert_eq!((run.files().len(), run.ledgers()), (2, vec![]));
        // A script may still ask for the merge.
        let recover = fpmpi_tests::Job::command(fpmpi_tests::command()).args(["recover", "-o", "again.txt"]);
        let again = recover.in_scratch(&run.scratch).run_with_warnings().path("again.json");
        let profile = run.profile();
        assert_eq!(fpmpi_tests::read_profile(again).all_calls(), profile.all_calls());
        assert!(profile.complete);
        assert_eq!(profile.all_calls(), [("MPI_Allreduce", 1), ("MPI_Sendrecv", 3)].into());
    }
}
