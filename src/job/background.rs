//! A sleeping thread that shows the rank to be alive, and notices a stall.
//!
//! A rank that is stuck in a call writes nothing, so without this nobody could tell after SIGKILL how long it had been.

use super::endings;
use crate::config::Settings;
use crate::guard::catch_panic;
use crate::messages::{debug, say};
use crate::os::clock;
use crate::os::lock::Mutex;
use crate::os::thread::{self, Thread};
use crate::record::Recorder;
use crate::routines::ROUTINES;
use crate::stacks;
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::words;
use std::sync::Condvar;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

const BEAT_NS: u32 = 250_000_000;

#[derive(Default)]
pub struct Background {
    thread: Mutex<Option<Thread>>,
    /// The standard library's lock, which needs no thread-local data.
    must_stop: std::sync::Mutex<bool>,
    wake: Condvar,
    /// The thread that started it has ended, so it must take care not to keep the process alive.
    is_orphan: AtomicBool,
}

/// What the thread does four times a second.
fn beat(recorder: &'static Recorder, stalls: &mut Option<Stalls>) {
    stacks::get().inspect(|stacks| stacks.beat(recorder.rate()));
    recorder.take_pulse();
    recorder.ledger.stamp();
    stalls.as_mut().map(|stalls| stalls.check(recorder));
}

/// A process ends with its last thread, and ours must not be the one to keep it waiting.
fn starter_has_ended() {
    let Some(background) = super::job().map(|job| &job.background) else { return };
    background.is_orphan.store(true, Relaxed);
    thread::is_main().then(|| background.stop());
}

impl Background {
    pub fn start(&'static self, recorder: &'static Recorder, settings: &Settings) {
        let mut stalls =
            settings.stall_ms.map(|limit_ms| Stalls { limit_ns: limit_ms * 1_000_000, ..Stalls::default() });
        if settings.no_heartbeat && stalls.is_none() {
            return;
        }
        let run = move || {
            catch_panic(|| stacks::get().inspect(|stacks| stacks.start_sampling()));
            while self.sleep() && !(self.is_orphan.load(Relaxed) && thread::is_last()) {
                catch_panic(|| beat(recorder, &mut stalls));
            }
        };
        match thread::spawn(run) {
            Ok(thread) => {
                *self.thread.lock() = Some(thread);
                stacks::get().inspect(|stacks| stacks.rely_on_background_thread());
            }
            Err(error) if settings.stall_ms.is_some() => say(&format!("FPMPI_STALL_SECONDS needs a thread: {error}")),
            Err(error) => debug(|| format!("cannot start the heartbeat: {error}")),
        }
        thread::at_thread_end(starter_has_ended);
    }

    /// Waits for the next beat; false if the thread must stop. All ranks wake at the same time of day, so a tightly
    /// coupled job is delayed once, and not once for each.
    fn sleep(&self) -> bool {
        let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let pause = Duration::new(0, BEAT_NS - time.subsec_nanos() % BEAT_NS);
        let woken =
            self.must_stop.lock().ok().and_then(|held| self.wake.wait_timeout_while(held, pause, |stop| !*stop).ok());
        woken.is_some_and(|(must_stop, _)| !*must_stop)
    }

    pub fn stop(&self) {
        // A forked child has the handle, but not the thread.
        let is_ours = super::job().is_some_and(|job| job.pid == std::process::id());
        if let Some(thread) = is_ours.then(|| self.thread.lock().take()).flatten() {
            self.must_stop.lock().iter_mut().for_each(|must_stop| **must_stop = true);
            self.wake.notify_one();
            thread.join();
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
