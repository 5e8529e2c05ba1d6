//! The right figures of all_pair, Cannon and FFT, in the text and the JSON, whatever their language and the MPI.

use crate::report::{Table, digits};
use crate::{Figures, Outcome};

/// Checks a run of all_pair.
#[track_caller]
pub fn all_pair(run: &Outcome) {
    let (profile, report) = (run.profile(), run.report());
    assert!(profile.complete);

    // Calls, the ave, min and max len, and the calls by size. Messages of 1,600 and 2,664 bytes share bin 10.
    let all_in_bin_10 = &[(10, '*')][..];
    for (name, calls, lengths, by_size) in [
        ("MPI_Send", 6, [4532, 1600, 7464], &[(0, '2'), (10, '8')][..]),
        ("MPI_Sendrecv", 3, [800, 0, 1600], &[(0, '7'), (10, '3')]),
        ("MPI_Sendrecv_replace", 1, [1332, 0, 2664], all_in_bin_10),
        ("MPI_Isend", 2, [1600; 3], all_in_bin_10),
        ("MPI_Issend", 2, [2664; 3], all_in_bin_10),
        ("MPI_Irsend", 2, [2664; 3], all_in_bin_10),
        ("MPI_Ssend", 2, [2664; 3], all_in_bin_10),
        ("MPI_Rsend", 1, [800, 0, 1600], all_in_bin_10),
        ("MPI_Recv", 10, [9328, 5864, 12792], &[(0, '1'), (10, '9')]),
        ("MPI_Irecv(posted)", 5, [20000, 16000, 24000], &[(11, '*')]),
        ("MPI_Irecv", 5, [5596, 4264, 6928], all_in_bin_10),
        ("MPI_Send_init", 2, [1600; 3], all_in_bin_10),
        ("MPI_Rsend_init", 2, [2664; 3], all_in_bin_10),
        ("MPI_Ssend_init", 2, [2664; 3], all_in_bin_10),
        ("MPI_Recv_init", 6, [6928; 3], all_in_bin_10),
    ] {
        let (row, routine) = (report.row(name), profile.routine(name));
        assert_eq!((row.table, row.calls), (Table::Sized, calls), "{name}");
        assert_eq!(row.length_bytes, Some(lengths.map(f64::from)), "{name}");
        assert_eq!(row.calls_by_size, digits(by_size), "{name}");
        assert_eq!(row.data_by_size, digits(&[(by_size[by_size.len() - 1].0, '*')]), "{name}");

        let receives = name.contains("Recv") || name.contains("Irecv");
        let bytes = if receives { routine.bytes_received } else { routine.bytes_sent };
        assert_eq!([bytes.sum, 2 * bytes.min, 2 * bytes.max], lengths.map(|length| 2 * length as u64), "{name}");
    }
    assert_eq!(profile.bins("MPI_Send"), [(0, 1), (10, 5)]);
    assert_eq!(profile.bins("MPI_Recv"), [(0, 1), (10, 9)]);
    assert_eq!(profile.totals("MPI_Sendrecv"), (3, 1600, 1600));
    assert_eq!(profile.totals("MPI_Sendrecv_replace"), (1, 2664, 2664));

    for (name, calls) in [
        ("MPI_Waitall", 3),
        ("MPI_Wait", 6),
        ("MPI_Waitany", 2),
        ("MPI_Probe", 1),
        ("MPI_Start", 8),
        ("MPI_Startall", 2),
        ("MPI_Comm_dup", 2),
        ("MPI_Comm_dup(MPI_COMM_WORLD)", 2),
    ] {
        assert_eq!((report.row(name).table, report.row(name).calls), (Table::Unsized, calls), "{name}");
    }
    assert_eq!((report.row("MPI_Barrier").table, profile.calls("MPI_Barrier")), (Table::Synchronizing, 2));
    for (name, successes) in [("MPI_Iprobe", 1), ("MPI_Test", 2), ("MPI_Testall", 1), ("MPI_Testany", 2)] {
        assert_eq!(profile.routine(name).successful.map(|spread| spread.sum), Some(successes), "{name}");
    }
    assert!(profile.calls("MPI_Iprobe") >= 2);

    assert_eq!(profile.edge_list(), [(0, 1, 12, 23_984), (1, 0, 13, 23_984)]);
    assert!(profile.ranks.iter().all(|rank| (rank.distance, rank.partners, rank.pending_requests) == (1, 1, 0)));
    assert_eq!(report.grid.as_deref(), Some("1 1"));
    assert_eq!(report.partners, Some([(0, vec![1]), (1, vec![0])].into()));
    assert_eq!(report.volumes, Some(vec![(0, 1, 23_984), (1, 0, 23_984)]));
}

/// Checks a run of Cannon with its default size on 9 ranks.
#[track_caller]
pub fn cannon(run: &Outcome) {
    const BLOCK_BYTES: u64 = 115_200;
    let (profile, report) = (run.profile(), run.report());
    for (name, calls, bytes) in [("MPI_Sendrecv_replace", 12, 1_382_400), ("MPI_Sendrecv", 36, 4_147_200)] {
        assert_eq!(profile.totals(name), (calls, bytes, bytes), "{name}");
        assert_eq!(profile.bins(name), [(15, calls)], "{name}");
        assert_eq!(report.row(name).calls_by_size, digits(&[(15, '*')]), "{name}");
    }
    assert_eq!(report.row("MPI_Sendrecv").length_bytes, Some([460_800.0; 3]));
    assert_eq!(report.row("MPI_Sendrecv_replace").length_bytes, Some([153_600.0, 0.0, 230_400.0]));

    // Two steps left and two up, and one move of the alignment along each axis unless that is 0 long.
    let mut edges = Vec::new();
    for (from, to) in (0..9).flat_map(|from| (0..9).map(move |to| (from, to))) {
        let (row, column) = (from / 3, from % 3);
        let (left, up) = (|steps| 3 * row + (column + 3 - steps) % 3, |steps| 3 * ((row + 3 - steps) % 3) + column);
        let moves = [left(1), left(1), up(1), up(1), left(row), up(column)];
        let messages = moves.iter().filter(|&&rank| rank == to && rank != from).count() as u64;
        edges.extend((messages > 0).then_some((from, to, messages, messages * BLOCK_BYTES)));
    }
    assert_eq!(profile.edge_list(), edges);
    assert_eq!(profile.ranks.iter().map(|rank| rank.distance).collect::<Vec<_>>(), [2, 2, 2, 2, 1, 1, 2, 1, 2]);
    assert_eq!(report.grid.as_deref(), Some("2 2 2 / 2 1 1 / 2 1 2"));

    let grids: Vec<_> = profile.communicators.iter().filter_map(|row| row.cartesian.as_ref()).collect();
    let [grid] = grids[..] else { panic!("expected one declared topology: {grids:?}") };
    assert_eq!((&grid.dims[..], &grid.periodic[..]), (&[3, 3][..], &[true, true][..]));
    assert_eq!(grid.ranks_by_distance, [0, 9]);
}

/// A run of the FFT of 100 x 200 complex doubles.
pub struct FftCase {
    pub ranks: u32,
    pub args: &'static [&'static str],
    pub rows: &'static [u64],
    pub bytes_sent: &'static [u64],
}

pub const FFT_CASES: [FftCase; 3] = [
    FftCase { ranks: 4, args: &[], rows: &[25; 4], bytes_sent: &[80_000; 4] },
    FftCase { ranks: 3, args: &[], rows: &[34, 34, 32], bytes_sent: &[108_800, 108_800, 102_400] },
    FftCase { ranks: 3, args: &["100", "200", "40"], rows: &[40, 40, 20], bytes_sent: &[128_000, 128_000, 64_000] },
];

impl FftCase {
    /// What the program prints, sorted.
    pub fn lines(&self) -> Vec<String> {
        self.rows.iter().enumerate().map(|(rank, rows)| format!("rank {rank}: {rows} rows")).collect()
    }
}

/// Checks a run of the FFT.
#[track_caller]
pub fn fft(run: &Outcome, case: &FftCase) {
    let (profile, report) = (run.profile(), run.report());
    assert_eq!(run.sorted_lines(), case.lines());
    assert_eq!(profile.all_calls(), [("MPI_Alltoallv", case.ranks.into())].into());
    assert_eq!(profile.totals("MPI_Alltoallv"), (case.ranks.into(), 320_000, 320_000));

    let (most, least) = (case.bytes_sent[0], case.bytes_sent[case.bytes_sent.len() - 1]);
    let sent = profile.routine("MPI_Alltoallv").bytes_sent;
    assert_eq!((sent.min, sent.max, sent.max_rank), (least, most, 0));
    assert_eq!(case.bytes_sent.iter().position(|&bytes| bytes == least), Some(sent.min_rank as usize));
    // Bin 14 ends at 64K, and bin 15 at 128K.
    let short = case.bytes_sent.iter().filter(|&&bytes| bytes <= 65_536).count() as u64;
    assert_eq!(profile.routine("MPI_Alltoallv").messages_by_bin[14..=15], [short, u64::from(case.ranks) - short]);

    let row = report.row("MPI_Alltoallv");
    assert_eq!(row.table, Table::Synchronizing);
    assert_eq!(row.length_bytes.map(|[_, min, max]| (min as u64, max as u64)), Some((least, most)));
    assert_eq!(profile.edges, []);
}
