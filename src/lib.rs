//! The profiler that is loaded into MPI jobs. docs/architecture.md is the guide to it.
//!
//! A call enters through `interpose`, which the table in `routines` generates. `record` times it and writes the ledger,
//! `semantics` says what it meant, and `job` starts and ends the profile. `abi` and `os` wrap MPI and the system.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("fpmpi supports 64-bit Linux only");

mod abi;
mod api;
mod failure;
#[cfg(test)]
mod generated_file;
mod interpose;
mod job;
mod os;
mod record;
mod routines;
mod semantics;
