//! The causes of lost time. Each charges the seconds that its evidence covers, and says what its advice would save.
//!
//! To add one, write a function that calls `Books::charge` and pushes a `Diagnosis`, list it here, and give its
//! `Evidence` a sentence in `report::findings`.

mod chain;
mod cores;
mod file_io;
mod hot_spot;
mod imbalance;
mod late_ranks;
mod master;
mod messages;
mod polling;
mod rest;
mod stall;

use super::books::Books;
use super::run::Run;

/// Causes that are measured come before those that are inferred from what is left.
pub const IN_ORDER: &[fn(&Run, &mut Books)] = &[
    // Some ranks have more to do than others.
    file_io::charge,
    imbalance::charge,
    // Even the busiest rank waits.
    master::charge,
    stall::charge,
    hot_spot::charge,
    chain::charge,
    cores::charge,
    messages::charge_communicators,
    messages::charge_tiny,
    messages::charge_large,
    polling::charge,
    rest::charge,
];
