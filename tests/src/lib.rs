//! The harness of the tests that run real MPI jobs: compile, launch, parse, assert. Every failure is a panic.
//!
//! ```text
//! each_mpi! {
//!     fn sends_are_counted(mpi) {
//!         let run = mpi.job(mpi.compile("all_pair.c"), 2).run();
//!         assert_eq!(run.profile().calls("MPI_Send"), 6);
//!     }
//! }
//! ```

mod artifacts;
mod compile;
mod consistency;
mod figures;
mod job;
pub mod known;
mod mpi;
mod outcome;
mod raw_ledger;
pub mod report;
mod running;
mod scratch;

pub use artifacts::{command, library, portable_library, root, target_directory};
pub use compile::Build;
pub use consistency::{assert_consistent, assert_same_figures};
pub use figures::Figures;
pub use fpmpi_profile::model::{self, Profile};
pub use job::Job;
pub use mpi::{Family, Mpi};
pub use outcome::{Outcome, read_profile};
pub use raw_ledger::assert_ledger_consistent;
pub use report::Report;
pub use running::{Running, take_the_cores, wait_until};
pub use rustix::process::Signal;
pub use scratch::Scratch;

/// Makes the tests `NAME::openmpi` and `NAME::mpich` of each `fn NAME(mpi) { .. }`, where `mpi` is an [`&Mpi`](Mpi).
#[macro_export]
macro_rules! each_mpi {
    ($($(#[$attribute:meta])* fn $name:ident($mpi:ident) $body:block)*) => {$(
        $(#[$attribute])*
        fn $name($mpi: &$crate::Mpi) $body

        mod $name {
            #[test]
            fn openmpi() {
                super::$name(&$crate::Mpi::openmpi());
            }

            #[test]
            fn mpich() {
                super::$name(&$crate::Mpi::mpich());
            }
        }
    )*};
}
