//! A sleeping thread that shows the rank to be alive, and notices a stall.
//!
//! A rank that is stuck in a call writes nothing, so without this nobody could tell after SIGKILL how long it had been.

use super::endings;
use crate::config::Settings;
use crate::guard::catch_panic;
use crate::messages::{debug, say};
use crate::os::{clock, signals};
use crate::record::Recorder;
use crate::routines::ROUTINES;
use crate::stacks;
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::words;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

const BEAT_NS: u32 = 250_000_000;
const STACK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Thread {
    handle: Mutex<Option<JoinHandle<()>>>,
    must_stop: AtomicBool,
}

/// What the thread does four times a second.
fn beat(recorder: &'static Recorder, stalls: &mut Option<Stalls>) {
    stacks::get().inspect(|stacks| stacks.beat(recorder.rate()));
    recorder.ledger.stamp();
    stalls.as_mut().map(|stalls| stalls.check(recorder));
}

impl Thread {
    pub fn start(&'static self, recorder: &'static Recorder, settings: &Settings) {
        let mut stalls =
            settings.stall_ms.map(|limit_ms| Stalls { limit_ns: limit_ms * 1_000_000, ..Stalls::default() });
        if settings.no_heartbeat && stalls.is_none() {
            return;
        }
        let watch = move || {
            catch_panic(|| stacks::get().inspect(|stacks| stacks.start_sampling()));
            while !self.must_stop.load(Relaxed) {
                // All ranks wake at the same time of day, so a tightly coupled job is delayed once, not once for each.
                let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                thread::park_timeout(Duration::new(0, BEAT_NS - time.subsec_nanos() % BEAT_NS));
                catch_panic(|| beat(recorder, &mut stalls));
            }
        };
        let builder = thread::Builder::new().name("fpmpi".to_owned()).stack_size(STACK_BYTES);
        match signals::with_all_blocked(|| builder.spawn(watch)) {
            Ok(thread) => {
                *self.handle.lock() = Some(thread);
                stacks::get().inspect(|stacks| stacks.rely_on_background_thread());
            }
            Err(error) => debug(|| format!("cannot start the heartbeat: {error}")),
        }
    }

    pub fn stop(&self) {
        self.must_stop.store(true, Relaxed);
        if let Some(thread) = self.handle.lock().take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

#[derive(Default)]
struct Stalls {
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

    fn check(&mut self, recorder: &Recorder) -> Option<()> {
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
