//! A place that calls MPI, as one thread knows it.

use super::estimate::Floors;
use super::poll_history::PollHistory;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::{Histograms, SiteCounters};
use std::cell::{Cell, OnceCell};

/// What sets a site apart from the others of its thread.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SiteKey {
    pub caller: usize,
    /// Tells the libraries apart that have had the caller's address.
    pub tenant: u32,
    pub routine: RoutineId,
    pub region: u32,
    pub communicator: u32,
}

/// Where one thread books one key's calls.
#[derive(Clone, Copy)]
pub struct Counters {
    pub site: &'static SiteCounters,
    pub histograms: &'static Histograms,
}

/// One thread's calls with one [`SiteKey`].
pub struct Site {
    pub floors: Floors,
    pub key: SiteKey,
    /// Made when the site is first recorded.
    pub counters: Cell<Option<Counters>>,
    /// Likewise, if its routine is a poll.
    pub polls: OnceCell<Box<PollHistory>>,
}

impl Site {
    pub fn new(key: SiteKey) -> Self {
        Self { floors: Floors::new(), key, counters: None.into(), polls: OnceCell::new() }
    }
}
