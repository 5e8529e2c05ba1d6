//! Notices a rank that has made no progress for `FPMPI_STALL_SECONDS`, and saves its ledger.

use super::endings;
use crate::messages::say;
use crate::os::clock;
use crate::record::Recorder;
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::ledger::units::{Nanos, Ticks};
use fpmpi_profile::polling::polling_thread;
use fpmpi_profile::words;

#[derive(Default)]
pub struct Stalls {
    limit_ns: Nanos,
    /// The beginning of the stall that was last saved.
    saved: Option<Ticks>,
}

impl Stalls {
    pub fn new(limit_ms: u64) -> Self {
        Self { limit_ns: Nanos::from_millis(limit_ms), ..Self::default() }
    }

    pub fn check(&mut self, recorder: &Recorder) -> Option<()> {
        let now = clock::ticks();
        let rate = recorder.rate();
        let threads = recorder.threads.lock().clone();
        let in_calls = threads
            .iter()
            .map(|thread| (thread.entered_ticks.get(), thread.site_id.get()))
            .filter(|call| call.0 != Ticks::ZERO);
        let polling = polling_thread(&threads, |ticks| rate.ns(now.saturating_sub(ticks)).seconds());
        let (since, site) = in_calls.chain(polling.map(|(thread, since)| (since, thread.site_id.get()))).min()?;
        let stuck_ns = rate.ns(now.saturating_sub(since));
        if stuck_ns < self.limit_ns || self.saved == Some(since) {
            return None;
        }
        let is_first = self.saved.replace(since).is_none();
        let saved = endings::save_copy(ending::STALL);
        if is_first {
            let routine = recorder.sites.by_id(site).map_or("MPI", |entry| ROUTINES[entry.key.routine].name);
            let (rank, time) = (recorder.ledger.header.rank.get(), words::seconds(stuck_ns.seconds()));
            let advice = saved.map_or(String::new(), |directory| {
                format!("; `fpmpi recover` explains the ledgers in {}", directory.display())
            });
            say(&format!("rank {rank} has stalled in {routine} for {time}, and runs on{advice}"));
        }
        Some(())
    }
}
