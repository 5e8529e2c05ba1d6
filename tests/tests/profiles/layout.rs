//! The text report's layout, beyond what its parser insists on, and the fixed fields of the JSON.

use fpmpi_tests::report::{Table, digits};
use fpmpi_tests::{Figures, each_mpi};
use serde_json::Value;
use std::fs;

each_mpi! {
    fn the_heading_has_its_lines_in_order(mpi) {
        let program = mpi.compile("script.c");
        let run = mpi.script(2, "on 1 sleep 100 barrier").run();
        let (profile, report) = (run.profile(), run.report());
        let labels = [
            "MPI Routine Statistics (FPMPI",
            "Options: ",
            "Explanation of data:",
            "Command: ",
            "Date:\t",
            "Processes:\t",
            "Execute time:\t",
            "Timing Stats: [seconds]\t[min/max]\t[min rank/max rank]",
            "wall-clock: ",
            "user: ",
            "sys: ",
            "Memory Usage Stats (RSS) [min/max KB]:\t",
        ];
        let line_of = |label| report.heading.iter().position(|line| line.trim_start().starts_with(label)).expect(label);
        assert!(labels.map(line_of).is_sorted(), "{:#?}", report.heading);
        assert!(report.field(labels[0]).contains(env!("CARGO_PKG_VERSION")));
        assert!(report.field("Command: ").ends_with("script on 1 sleep 100 barrier"));
        assert_eq!(profile.job.command, [program.to_str().unwrap(), "on", "1", "sleep", "100", "barrier"]);

        let walls: Vec<_> = profile.ranks.iter().map(|rank| rank.wall_s).collect();
        let mean: f64 = report.field("Execute time:\t").parse().unwrap();
        assert!(walls[1] >= 0.099 && (2.0 * mean / (walls[0] + walls[1]) - 1.0).abs() < 0.01, "{mean} of {walls:?}");
        let (first, last) = if walls[0] <= walls[1] { (0, 1) } else { (1, 0) };
        let extremes = format!(" sec\t{:.6} / {:.6}\t{first} / {last}", walls[first], walls[last]);
        assert!(report.field("wall-clock: ").ends_with(&extremes), "{:?}", report.field("wall-clock: "));

        let (least, most) = report.field(labels[11]).split_once('/').unwrap();
        assert!([1_000, least.parse().unwrap(), most.parse().unwrap(), 1_000_000u64].is_sorted(), "{least}/{most} KB");
        let verdict = report.heading[line_of(labels[11]) + 1..].concat();
        assert!(verdict.contains('%') && verdict.contains("MPI_Barrier"), "{verdict}");
    }

    fn each_routine_is_in_its_table_and_has_its_block(mpi) {
        let steps = "allreduce bcast 1 100 on 0 [ send 1 40 repeat 2 send 1 5000 ] on 1 repeat 3 [ irecv 0 poll ]";
        let report = mpi.script(2, steps).run().report();
        let tables: Vec<_> = report.rows.iter().map(|(name, row)| (name.as_str(), row.table)).collect();
        assert_eq!(
            tables,
            [
                ("MPI_Allreduce", Table::Synchronizing),
                ("MPI_Bcast", Table::Sized),
                ("MPI_Irecv", Table::Sized),
                ("MPI_Irecv(posted)", Table::Sized),
                ("MPI_Send", Table::Sized),
                ("MPI_Test", Table::Unsized),
            ]
        );
        assert!(report.row("MPI_Allreduce").sync_s.is_some());
        assert_eq!(report.row("MPI_Bcast").length_bytes, Some([50.0, 0.0, 100.0]));
        assert_eq!(report.row("MPI_Bcast").calls_by_size, digits(&[(6, '*')]));
        assert_eq!(report.row("MPI_Send").calls_by_size, digits(&[(5, '3'), (11, '7')]));
        assert_eq!(report.row("MPI_Send").data_by_size, digits(&[(5, '.'), (11, '9')]));

        let labels = |name: &str| report.details[name].keys().map(String::as_str).collect::<Vec<_>>();
        assert_eq!(labels("MPI_Allreduce"), ["By bin", "Calls", "Data Sent", "Latency", "SyncTime", "Time"]);
        assert_eq!(labels("MPI_Send"), ["By bin", "Calls", "Data Sent", "Latency", "Partners", "Time"]);
        assert_eq!(labels("MPI_Test"), ["Calls", "Latency", "Successful", "Time"]);
        assert_eq!(report.detail("MPI_Send", "Calls"), (1.5, "3", 0));
        assert_eq!(report.detail("MPI_Send", "Data Sent"), (5020.0, "10040", 0));
        assert_eq!(report.detail("MPI_Test", "Successful"), (1.5, "3", 1));
    }

    fn bins_end_at_their_edges(mpi) {
        let sizes = [0, 1, 4, 5, 1024, 1025, 2048, 4096, 4097, 1 << 20];
        let steps = sizes.map(|bytes| format!("on 0 send 1 {bytes} on 1 recv 0 ")).concat();
        let profile = mpi.script(2, &steps).run().profile();
        for name in ["MPI_Send", "MPI_Recv"] {
            assert_eq!(profile.bins(name), [(0, 1), (1, 2), (2, 1), (9, 1), (10, 3), (11, 1), (18, 1)], "{name}");
        }
    }

    fn rings_give_their_grids(mpi) {
        for (ranks, grid) in [(1, "0"), (3, "1 1 2"), (6, "1 1 1 / 2 2 3"), (12, "1 1 1 1 / 1 1 1 1 / 3 3 3 5")] {
            let report = mpi.job(mpi.compile("ring.c"), ranks).run().report();
            assert_eq!(report.grid.as_deref(), Some(grid));
            let partners = (0..ranks).map(|rank| (rank, vec![(rank + 1) % ranks])).collect();
            assert_eq!(report.partners, (ranks <= 8).then_some(partners));
        }
    }

    fn empty_messages_and_messages_to_oneself_make_partners(mpi) {
        let run =
            mpi.script(3, "on 0 [ send 1 17056 send 2 0 ] on 1 recv 0 on 2 [ recv 0 irecv 2 send 2 80 wait ]").run();
        assert_eq!(run.profile().edge_list(), [(0, 1, 1, 17_056), (0, 2, 1, 0), (2, 2, 1, 80)]);
        assert!(run.text().contains("\nSize of COMM_WORLD\t3\n0:1 2\n1:\n2:2\n"), "{}", run.text());
        assert!(run.text().contains("bytes,...\n0\t1\t17056,\t2\t0,\n1\n2\t2\t80,\n"), "{}", run.text());
    }

    fn the_json_has_its_fixed_fields_and_gives_the_text_again(mpi) {
        let run = mpi.job(mpi.compile("ring.c"), 2).run();
        let json: Value = serde_json::from_slice(&fs::read(run.path("fpmpi_profile.json")).unwrap()).unwrap();
        for (object, fields) in [
            ("", "format complete job routines ranks edges sites"),
            ("/job", "command ranks mpi"),
            ("/routines/MPI_Sendrecv", "calls time_s bytes_sent bytes_received sync_s messages_by_bin bytes_by_bin"),
            ("/routines/MPI_Allreduce/sync_s", "sum min max min_rank max_rank"),
            ("/ranks/1", "rank host wall_s mpi_s distance caused_wait_s in_call"),
            ("/edges/1", "from to messages bytes"),
            ("/sites/1", "routine module offset function file line calls time_s"),
        ] {
            for field in fields.split(' ') {
                assert!(json.pointer(&format!("{object}/{field}")).is_some(), "no {object}/{field}");
            }
        }
        assert!(json["routines"]["MPI_Sendrecv"]["sync_s"].is_null() && json["ranks"][0]["in_call"].is_null());
        let profile = run.profile();
        assert!(profile.job.mpi.to_lowercase().replace(' ', "").contains(&mpi.name), "{}", profile.job.mpi);

        let mut text = Vec::new();
        fpmpi_profile::text::write(&profile, &mut text).unwrap();
        assert_eq!(String::from_utf8(text).unwrap(), run.text());
    }
}
