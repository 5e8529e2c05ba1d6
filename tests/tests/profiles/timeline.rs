//! Each rank's share of time in MPI along the run.

use fpmpi_tests::each_mpi;

each_mpi! {
    fn the_timeline_shows_who_waited_when(mpi) {
        let profile = mpi.script(2, "on 1 sleep 600 barrier on 0 sleep 600 barrier").run().profile();
        let timeline = profile.timeline.unwrap();
        assert_eq!((timeline.ranks_per_row, timeline.percent.len()), (1, 2));

        for (rank, row) in profile.ranks.iter().zip(&timeline.percent) {
            assert!((16..=129).contains(&row.len()), "{row:?}");
            assert!((row.len() as f64 * timeline.slice_s - rank.wall_s).abs() <= timeline.slice_s, "{timeline:?}");
            let in_mpi_s: f64 = row.iter().map(|&percent| f64::from(percent) / 100.0 * timeline.slice_s).sum();
            assert!((in_mpi_s - rank.mpi_s).abs() < 0.01 * rank.wall_s + timeline.slice_s, "{rank:?}: {row:?}");

            let quarters = [row[row.len() / 4], row[row.len() * 3 / 4]];
            assert_eq!(quarters, if rank.rank == 0 { [100, 0] } else { [0, 100] }, "{row:?}");
        }
    }
}
