//! Other libraries in the same process: another tool, MPI-IO's internals, and an MPI that we do not know.

use fpmpi_tests::{Figures, Job, Mpi, each_mpi};

each_mpi! {
    fn a_tool_after_us_sees_the_programs_calls_and_none_of_ours(mpi) {
        let tool = mpi.build("faults/other_tool.c").shared().finish();
        let run = mpi.job(mpi.compile("ring.c"), 2).arg("2000").preload(tool).run_unharmed();
        assert_eq!(run.stdout.matches("other tool: 2000 Allreduces").count(), 2, "{run}");
        assert_eq!(run.profile().all_calls(), [("MPI_Allreduce", 4000), ("MPI_Sendrecv", 4000)].into());
    }

    fn a_tool_before_us_draws_a_notice_and_leaves_us_the_rest(mpi) {
        let tool = mpi.build("faults/other_tool.c").shared().finish();
        let run = mpi.job(mpi.compile("ring.c"), 2).arg("5").unprofiled().preload(tool).preload_library().compare();
        assert!(run.status.success() && run.warnings().concat().contains("MPI_Init"), "{run}");
        assert_eq!(run.profile().all_calls(), [("MPI_Sendrecv", 10)].into());
    }

    fn a_programs_own_init_draws_a_notice(mpi) {
        let run = mpi.job(mpi.build("ring.c").source("faults/own_init.c").finish(), 2).arg("5").compare();
        assert!(run.status.success() && run.warnings().concat().contains("MPI_Init"), "{run}");
        let profile = run.profile();
        assert!(profile.complete);
        assert_eq!(profile.all_calls(), [("MPI_Allreduce", 10), ("MPI_Sendrecv", 10)].into());
    }

    fn romios_own_calls_are_neither_counted_nor_timed(mpi) {
        for representation in ["native", "external32"] {
            let job = mpi.job(mpi.compile("faults/collective_io.c"), 2).arg(representation);
            let run = job.env("OMPI_MCA_io", "romio321").run_unharmed();
            let profile = run.profile();
            let once = ["MPI_File_open", "MPI_File_set_view", "MPI_File_read_at_all", "MPI_File_close"];
            let expected = once.map(|name| (name, 2)).into_iter().chain([("MPI_File_write_all", 6)]);
            assert_eq!(profile.all_calls(), expected.collect(), "{representation}");
            assert_eq!(profile.totals("MPI_File_write_all"), (6, 24_000, 0));
            assert_eq!((profile.totals("MPI_File_read_at_all"), profile.edge_list()), ((2, 0, 8_000), vec![]));

            let (outside, inside) = (run.measurements("writing"), profile.routine("MPI_File_write_all").time_s.sum);
            assert!(0.0 < inside && inside <= outside.iter().sum::<f64>() * 1.02, "{inside} s within {outside:?}");
        }
    }
}

#[test]
fn an_unknown_mpi_is_forwarded_untouched_with_one_warning() {
    let mpi = Mpi::openmpi();
    let build = mpi.build("faults/unknown_mpi.c").without_mpi();
    let program = build.clone().flag("-DPROGRAM").link(build.shared().finish()).finish();
    let run = Job::command(program).arg("word").preload_library().compare();
    assert!(run.stdout.contains("Sendrecv 6 100000001 2 3 8 200000002 4 5 300000003\n"), "{run}");
    assert!(run.status.success() && run.only_warning().contains("Homemade Message Passing"), "{run}");
    assert_eq!((run.files(), run.ledgers()), (vec![], vec![]));
}
