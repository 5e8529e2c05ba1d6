//! Debian's own binaries of real applications, which are built for Open MPI.

use fpmpi_tests::{Figures, Mpi};
use std::fs;

#[test]
fn lammps_melt_agrees_with_open_mpis_own_count() {
    let job = Mpi::openmpi().job("lmp", 4).args(["-in", "/usr/share/lammps/examples/melt/in.melt"]);
    let monitor = [("enable", "2"), ("enable_output", "3"), ("filename", "monitor")];
    let job = job.envs(monitor.map(|(name, value)| (format!("OMPI_MCA_pml_monitoring_{name}"), value)));
    let run = job.env("OMPI_MCA_pml", "ob1,monitoring").env("FPMPI_GATHER", "files").run_with_warnings();

    // With FPMPI_GATHER=files the library adds no message of its own to the lines `E from to N bytes M msgs`.
    let mut counted = Vec::new();
    for rank in 0..4 {
        let lines = fs::read_to_string(run.path(format!("monitor.{rank}.prof"))).unwrap();
        for line in lines.lines().filter(|line| line.starts_with("E\t")) {
            let number = |index| line.split_whitespace().nth(index).unwrap().parse::<u64>().unwrap();
            counted.push((number(1) as u32, number(2) as u32, number(5), number(3)));
        }
    }
    assert_eq!(run.profile().edge_list(), counted);
}

#[test]
fn lammps_melt_gives_its_known_traffic() {
    let run = Mpi::openmpi().job("lmp", 4).args(["-in", "/usr/share/lammps/examples/melt/in.melt"]).run();
    assert!(run.stdout.contains("Total wall time"), "{run}");
    let profile = run.profile();
    assert_eq!(profile.edges.iter().map(|edge| edge.messages).sum::<u64>(), 8_448);
    assert_eq!(profile.edges.iter().map(|edge| edge.bytes).sum::<u64>(), 120_264_288);
}

/// The problem's size is 200, on a grid of 1 x 2 ranks. hpcc skips lines 1, 2 and 32, and what follows each number.
const HPCC_INPUT: [&str; 36] = [
    "", "", "HPL.out", "8", "1", "200", "1", "40", "0", "1", "1", "2", "16.0", "1", "2", "1", "4", "1", "2", "1", "1",
    "1", "1", "1", "1", "2", "64", "0", "0", "1", "8", "", "0", "1200", "0", "40",
];

#[test]
fn hpcc_still_succeeds() {
    let job = Mpi::openmpi().job("hpcc", 2);
    fs::write(job.scratch().work().join("hpccinf.txt"), HPCC_INPUT.join("\n") + "\n").unwrap();
    let run = job.run();
    let results = fs::read_to_string(run.path("hpccoutf.txt")).unwrap();
    assert!(results.contains("\nSuccess=1\n") && results.contains("\nHPL_N=200\n"), "{results}");
    let profile = run.profile();
    assert!(profile.complete && profile.calls("MPI_Alltoall") > 0 && profile.edges.len() >= 2);
}
