//! Runs the programs of c_tests/coverage that keep their own count.

use super::symbols;
use super::tally::Tally;
use fpmpi_tests::{Job, Mpi, Profile, Scratch};
use std::ops::Range;
use std::path::PathBuf;

/// Which form of the routines a program calls: `MPI_Send` or `MPI_Send_c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counts {
    Int,
    Large,
}

/// The chapters of every.c that every MPI can run. Intel MPI may crash on a one-sided request that reuses the memory of
/// another kind, so that chapter is first.
const CHAPTERS: [&str; 9] = [
    "one-sided",
    "collectives",
    "neighborhoods",
    "point-to-point",
    "requests",
    "communicators",
    "files",
    "packing",
    "recent",
];

fn build(mpi: &Mpi, main: &str, counts: Counts) -> PathBuf {
    let steps = "tally data communicators completion messages requests shifts collectives one_sided files".split(' ');
    let build =
        steps.fold(mpi.build(format!("coverage/{main}.c")), |all, step| all.source(format!("coverage/{step}.c")));
    if counts == Counts::Large { build.flag("-DLARGE") } else { build }.finish()
}

/// The profile must equal the tally, and the results must equal those of an unprofiled run.
fn check(job: Job, ranks: u32, what: &str) -> (Tally, Profile) {
    // Open MPI's treematch component now and then hangs in Dist_graph_create.
    let job = job.env("OMPI_MCA_topo", "^treematch");
    let plain = Tally::read(&job.clone().unprofiled().in_scratch(&Scratch::default()).run(), ranks);
    let run = job.run();
    let (tally, profile) = (Tally::read(&run, ranks), run.profile());
    assert_eq!(tally.digests, plain.digests, "the results of {what}");
    tally.assert_equals(&profile, what);
    (tally, profile)
}

pub fn every(mpi: &Mpi, counts: Counts, chapters: &[&str]) -> (Tally, Profile) {
    let job = mpi.job(build(mpi, "every", counts), 4).args(chapters);
    check(job, 4, &format!("{chapters:?} with {counts:?} counts"))
}

/// Runs every chapter, which must call every routine that moves data and that the MPI has.
pub fn every_size(mpi: &Mpi, counts: Counts) {
    let (tally, _) = every(mpi, counts, &CHAPTERS);
    let offered = symbols::c_routines(mpi);
    let sized = symbols::rows().into_iter().filter(|row| row.is("sized") && offered.contains(&row.name));
    let untried: Vec<_> =
        sized.map(|row| format!("MPI_{}", row.name)).filter(|name| !tally.routines.contains(name)).collect();
    assert!(untried.is_empty(), "every.c never calls {untried:?}");
}

/// A program of 400 steps for each seed, on 2 to 5 ranks.
pub fn random(mpi: &Mpi, counts: Counts, seeds: Range<u32>) {
    let program = build(mpi, "random", counts);
    for seed in seeds {
        let ranks = 2 + seed % 4;
        let job = mpi.job(&program, ranks).arg(seed.to_string()).arg("400");
        let (_, profile) = check(job, ranks, &format!("seed {seed} with {counts:?} counts"));
        assert!(profile.routines.len() > 50, "seed {seed} gives a dull program");
    }
}
