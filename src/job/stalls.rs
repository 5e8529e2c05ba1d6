//! Notices a rank that has made no progress for `FPMPI_STALL_SECONDS`, and saves its ledger.

use super::endings;
use crate::messages::say;
use crate::os::clock;
use crate::record::Recorder;
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::words;

#[derive(Default)]
pub struct Stalls {
    limit_ns: u64,
    /// At the last check: the calls that achieved something, and the polls that did not.
    progress: u64,
    failed_polls: u64,
    /// Since when the rank has done nothing but poll in vain.
    polling_since: Option<u64>,
    /// The beginning of the stall that was last saved.
    saved: Option<u64>,
}

impl Stalls {
    pub fn new(limit_ms: u64) -> Self {
        Self { limit_ns: limit_ms * 1_000_000, ..Self::default() }
    }

    fn follow_polls(&mut self, recorder: &Recorder, now: u64) {
        let (mut progress, mut failed_polls) = (0, 0);
        for entry in recorder.sites.all() {
            let (site, calls) = (entry.counters.site, entry.counters.site.calls.get());
            let useful = if ROUTINES[entry.key.routine].polls { site.successes.get() } else { calls };
            (progress, failed_polls) = (progress + useful, failed_polls + calls.saturating_sub(useful));
        }
        let is_polling = progress == self.progress && failed_polls != self.failed_polls;
        self.polling_since = is_polling.then(|| self.polling_since.unwrap_or(now));
        (self.progress, self.failed_polls) = (progress, failed_polls);
    }

    pub fn check(&mut self, recorder: &Recorder) -> Option<()> {
        let now = clock::ticks();
        self.follow_polls(recorder, now);
        let threads = recorder.threads.lock().clone();
        let in_calls =
            threads.iter().map(|thread| (thread.entered_ticks.get(), thread.site_id.get())).filter(|call| call.0 != 0);
        let polling = self.polling_since.zip(threads.iter().max_by_key(|thread| thread.left_ticks.get()));
        let (since, site) = in_calls.chain(polling.map(|(since, thread)| (since, thread.site_id.get()))).min()?;
        let stuck_ns = recorder.rate().ns(now.saturating_sub(since));
        if stuck_ns < self.limit_ns || self.saved == Some(since) {
            return None;
        }
        let is_first = self.saved.replace(since).is_none();
        let saved = endings::save_copy(ending::STALL);
        is_first.then(|| {
            let routine = recorder.sites.by_id(site).map_or("MPI", |entry| ROUTINES[entry.key.routine].name);
            let (rank, time) = (recorder.ledger.header.rank.get(), words::seconds(stuck_ns as f64 / 1e9));
            let advice = saved.map_or(String::new(), |directory| {
                format!("; `fpmpi recover` explains the ledgers in {}", directory.display())
            });
            say(&format!("rank {rank} has stalled in {routine} for {time}, and runs on{advice}"));
        })
    }
}
