//! The ways in which profilers break jobs or miscount. None may change a program's output or exit status.

mod arguments;
mod batches;
mod errors;
mod extensions;
mod launches;
mod lifetime;
mod loader;
mod neighbours;
mod peers;
mod process;
mod roll_call;
mod scale;
mod storage;
mod surroundings;
mod worlds;

use fpmpi_tests::{Mpi, Profile};

/// Runs a scenario of a program in c_tests/faults, plain and profiled, and gives the profile.
#[track_caller]
fn profile_of(mpi: &Mpi, source: &str, ranks: u32, scenario: &str) -> Profile {
    mpi.job(mpi.compile(format!("faults/{source}")), ranks).arg(scenario).run_unharmed().profile()
}
