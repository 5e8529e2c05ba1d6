//! The profiler that is loaded into MPI jobs. docs/architecture.md is the guide to it.
//!
//! The modules form layers, and each imports only from those below it; `layers.rs` lists them and holds the order.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("fpmpi supports 64-bit Linux only");

mod abi;
mod api;
mod collectors;
mod config;
#[cfg(test)]
mod generated_file;
mod guard;
mod interpose;
mod job;
#[cfg(test)]
mod layers;
mod ledger;
mod messages;
mod objects;
mod os;
mod record;
mod routes;
mod routines;
mod rules;
mod sync;
