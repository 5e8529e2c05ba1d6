//! The causes of lost time. Each charges the seconds that its evidence covers, and says what its advice would save.
//!
//! To add one, write a function that calls `Books::charge` and pushes a `Diagnosis`, list it here, and give its
//! `Evidence` a sentence in `report::findings`.

mod chain;
mod cores;
mod file_io;
mod hot_spot;
mod idle_threads;
mod imbalance;
mod late_ranks;
mod little_work;
mod master;
mod messages;
mod packing;
mod polling;
mod rest;
mod stall;
mod transport;

use super::books::Books;
use super::run::Run;

/// Causes that are measured come before those that are inferred from what is left.
pub const IN_ORDER: &[fn(&Run, &mut Books)] = &[
    // What the ranks do outside MPI.
    file_io::charge,
    idle_threads::charge,
    packing::charge_pickling,
    packing::charge_assembly,
    // Some ranks have more to do than others.
    imbalance::charge,
    // Even the busiest rank waits.
    master::charge,
    stall::charge,
    hot_spot::charge,
    chain::charge,
    cores::charge,
    transport::charge,
    messages::charge_communicators,
    messages::charge_tiny,
    messages::charge_large,
    little_work::charge,
    polling::charge,
    rest::charge,
];
