//! The C programs with known figures.

use fpmpi_tests::{Figures, Mpi, each_mpi, known};

each_mpi! {
    fn all_pair_gives_the_published_figures(mpi) {
        let run = mpi.job(mpi.compile("all_pair.c"), 2).run_unharmed();
        known::all_pair(&run);
        assert_eq!(run.files(), ["fpmpi_profile.json", "fpmpi_profile.txt"]);
        assert_eq!((run.ledgers(), run.stderr.as_str()), (vec![], ""));
    }

    fn cannon_gives_its_figures_on_both_topologies(mpi) {
        known::cannon(&mpi.job(mpi.compile("cannon.c"), 9).run());
    }

    fn cannon_explains_what_it_cannot_do(mpi) {
        for (ranks, size, reason) in
            [(2, "360", "a square number of ranks, not 2"), (4, "361", "a size that 2 divides")]
        {
            let run = mpi.job(mpi.compile("cannon.c"), ranks).arg(size).outcome();
            assert!(run.status.code() == Some(2) && run.stderr.contains(reason), "{run}");
        }
    }

    fn the_fft_sends_each_ranks_rows(mpi) {
        for case in &known::FFT_CASES {
            known::fft(&mpi.job(mpi.compile("fft.c"), case.ranks).args(case.args).run(), case);
        }
    }

    fn the_fft_allows_a_rank_without_rows(mpi) {
        let run = mpi.job(mpi.compile("fft.c"), 4).args(["5", "7"]).run();
        assert!(run.stdout.contains("rank 3: 0 rows"));
        assert_eq!(run.profile().bins("MPI_Alltoallv"), [(0, 1), (6, 1), (7, 2)]);
    }

    fn user_operations_get_their_own_handles_and_their_calls_are_not_counted(mpi) {
        let profile = mpi.job(mpi.compile("user_ops.c"), 3).run_unharmed().profile();
        // Four calls of 64 bytes on each of three ranks.
        assert_eq!(profile.totals("MPI_Reduce"), (12, 768, 256));
        assert_eq!(profile.totals("MPI_Allreduce"), (12, 768, 768));
        assert_eq!(profile.totals("MPI_Scan"), (12, 768, 768));
        assert_eq!(profile.calls("MPI_Pack"), 0);
    }
}

/// Debian builds FFTW for Open MPI only.
#[test]
fn fftw_deals_the_same_rows_and_its_traffic_shows() {
    let mpi = Mpi::openmpi();
    let program = mpi.build("fftw.c").link("-lfftw3_mpi").link("-lfftw3").finish();
    for case in &known::FFT_CASES {
        let run = mpi.job(&program, case.ranks).args(case.args.last()).run();
        assert_eq!(run.sorted_lines(), case.lines());

        let profile = run.profile();
        let in_fftw = |module: &String| module.contains("libfftw3_mpi");
        assert!(profile.sites.iter().all(|site| site.location.module.as_ref().is_some_and(in_fftw)));
        // The one transposition moves the matrix, less what FFTW chooses to keep on its rank without MPI.
        let columns = 200u64.div_ceil(case.ranks.into());
        let kept: u64 = (0..).zip(case.rows).map(|(rank, rows)| 16 * rows * columns.min(200 - rank * columns)).sum();
        let transposed = ["MPI_Sendrecv", "MPI_Alltoall", "MPI_Alltoallv"].map(|name| profile.routines.get(name));
        let moved: u64 = transposed.iter().flatten().map(|routine| routine.bytes_sent.sum).sum();
        assert!([320_000, 320_000 - kept].contains(&moved), "{moved} bytes in {:?}", profile.all_calls());
    }
}
