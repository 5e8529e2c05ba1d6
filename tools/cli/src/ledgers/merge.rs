//! Makes the profile of a job from its ledgers.

use super::{Entry, Job};
use crate::input::shown;
use crate::message::say;
use anyhow::{Context, Result};
use fpmpi_profile::ledger::units::Nanos;
use fpmpi_profile::ledger::{self, Ledger};
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use nix::time::{ClockId, clock_gettime};
use std::time::Duration;

impl Entry {
    /// Reads the ledger anew. That of a running rank is brought up to this moment.
    pub fn open(&self) -> Result<Ledger, ledger::Error> {
        let mut ledger = Ledger::open(&self.path)?;
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default();
        if self.node_local && self.is_running() {
            ledger.observe_at(Nanos(now.as_nanos() as u64));
        }
        Ok(ledger)
    }
}

impl Job {
    pub fn merge(&self) -> Result<Profile> {
        let (whole, errors) = Partial::merge_all(self.ranks.iter().filter_map(|entry| {
            let ledger = entry.open().inspect_err(|error| say(format!("skipped {}: {error}", shown(&entry.path))));
            Some(Partial::from_ledger(&ledger.ok()?))
        }));
        for error in errors {
            say(error);
        }
        Ok(whole.context("its ledgers are gone")?.finish())
    }
}
