//! The library is a guest that a program cannot notice. docs/architecture.md has the rules.

mod loader;
mod process;
mod random;
mod rules;

use fpmpi_tests::{Job, Mpi, Outcome};
use std::path::PathBuf;

/// A scenario of c_tests/guest/habits.c.
fn habit(mpi: &Mpi, ranks: u32, scenario: &str) -> Job {
    mpi.job(mpi.build("guest/habits.c").link("-ldl").finish(), ranks).arg(scenario)
}

/// A build of c_tests/guest/plug_in.c whose function has this name.
fn plug_in(mpi: &Mpi, name: &str) -> PathBuf {
    mpi.build("guest/plug_in.c").flag(format!("-DNAME={name}")).shared().finish()
}

/// The library of c_tests/guest/constructors.c that needs the one which calls MPI as it is loaded.
fn upper_library(mpi: &Mpi) -> PathBuf {
    let build = |part: &str| mpi.build("guest/constructors.c").flag(part).shared();
    build("-DUPPER").link(build("-DLOWER").finish()).finish()
}

/// Runs the job without the library, with it, and with it disabled. All three must print the same.
#[track_caller]
fn unnoticed(job: &Job) -> Outcome {
    let run = job.run_unharmed();
    let disabled = job.clone().in_scratch(&Default::default()).env("FPMPI_DISABLE", "yes").run();
    assert_eq!(disabled.sorted_lines(), run.sorted_lines());
    run
}
