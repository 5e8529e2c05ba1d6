//! A sleeping thread that shows the rank to be alive, updates the collectors, and saves the ledger on request.
//!
//! A rank that is stuck in a call writes nothing, so without this nobody could tell after SIGKILL how long it had been.
//! It has descriptors of its own, and so does all work with files between `MPI_Init` and `MPI_Finalize`.

use super::endings::{self, SaveRequest};
use super::stalls::Stalls;
use crate::collectors::{self, BACKGROUND_TICK, HEARTBEAT_PERIOD};
use crate::config::Settings;
use crate::guard::catch_panic;
use crate::messages::{debug, say};
use crate::os::lock::Mutex;
use crate::os::thread::{self, Thread};
use crate::os::{descriptors, futex, process, scheduler};
use crate::record::Recorder;
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

#[derive(Default)]
pub struct Background {
    thread: Mutex<Option<Thread>>,
    /// It has been started, and has not been told to stop.
    is_running: AtomicBool,
    /// The kernel's id, once it runs.
    id: AtomicU32,
    /// The thread that started it has ended, so it must take care not to keep the process alive.
    is_orphan: AtomicBool,
    /// The most urgent [`SaveRequest`] that is waiting, or 0.
    request: AtomicU64,
    /// How often it has been woken, and up to which of those it has done what was asked.
    wakings: AtomicU32,
    served: AtomicU32,
    /// The `errno` of its latest save.
    save_error: AtomicI32,
}

/// A process ends with its last thread, and ours must not be the one to keep it waiting.
fn starter_has_ended() {
    let Some(background) = super::job().map(|job| &job.background) else { return };
    background.is_orphan.store(true, Relaxed);
    if thread::is_main() {
        crate::os::stack::on_own_stack_with_signals(|| background.stop());
    }
}

fn time_of_day() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

fn background_tick_now() -> u64 {
    (time_of_day().as_nanos() / BACKGROUND_TICK.as_nanos()) as u64
}

impl Background {
    pub fn start(&'static self, recorder: &'static Recorder, settings: &Settings) {
        let stalls = settings.stall_ms.map(Stalls::new);
        if settings.no_heartbeat && stalls.is_none() {
            return;
        }
        let prints = stalls.is_some() || settings.debug;
        self.is_running.store(true, SeqCst);
        let run = move || {
            self.id.store(scheduler::this_thread(), SeqCst);
            let may_open_files = descriptors::take_own_table(prints);
            process::with_own_floating_point(|| self.run(recorder, stalls, may_open_files));
        };
        match thread::spawn(run) {
            Ok(thread) => {
                *self.thread.lock() = Some(thread);
                if let Some(collectors) = collectors::get() {
                    collectors.rely_on_background_thread();
                }
            }
            Err(error) => {
                self.is_running.store(false, SeqCst);
                match settings.stall_ms {
                    Some(_) => say(&format!("FPMPI_STALL_SECONDS needs a thread: {error}")),
                    None => debug(|| format!("cannot start the heartbeat: {error}")),
                }
            }
        }
        thread::at_thread_end(starter_has_ended);
    }

    fn run(&self, recorder: &'static Recorder, mut stalls: Option<Stalls>, may_open_files: bool) {
        let collectors = collectors::get();
        catch_panic(|| collectors.map(|collectors| collectors.enter_background_thread(may_open_files)));
        let collectors = collectors.filter(|_| may_open_files);
        let mut latest_heartbeat = background_tick_now() / HEARTBEAT_PERIOD;
        loop {
            let wakings = self.serve();
            if !self.is_running.load(SeqCst) {
                return;
            }
            let tick = background_tick_now();
            let next_update = catch_panic(|| Some(collectors?.update(tick))).flatten().unwrap_or(u64::MAX);
            if std::mem::replace(&mut latest_heartbeat, tick / HEARTBEAT_PERIOD) != tick / HEARTBEAT_PERIOD {
                catch_panic(|| heartbeat(recorder, stalls.as_mut(), may_open_files));
                if self.is_orphan.load(Relaxed) && thread::is_last() {
                    self.is_running.store(false, SeqCst);
                    return;
                }
            }
            let next_tick = next_update.min((tick + 1).next_multiple_of(HEARTBEAT_PERIOD));
            let pause =
                Duration::from_nanos(next_tick * BACKGROUND_TICK.as_nanos() as u64).saturating_sub(time_of_day());
            futex::wait(&self.wakings, wakings, pause.min(BACKGROUND_TICK * HEARTBEAT_PERIOD as u32));
        }
    }

    /// Does what other threads have asked for, and gives the count of wakings that this answers.
    fn serve(&self) -> u32 {
        let wakings = self.wakings.load(SeqCst);
        if let Some(request) = SaveRequest::from_word(self.request.swap(0, SeqCst)) {
            let error = catch_panic(|| endings::write(request)).and_then(Result::err);
            self.save_error.store(error.map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO)), SeqCst);
        }
        if self.served.swap(wakings, SeqCst) != wakings {
            futex::wake_all(&self.served);
        }
        wakings
    }

    fn wake(&self) -> u32 {
        let wakings = self.wakings.fetch_add(1, SeqCst) + 1;
        futex::wake_all(&self.wakings);
        wakings
    }

    /// Has the thread save the ledger, and waits for that, but no longer than `patience`. Without the thread, the caller
    /// saves it. This is safe in a signal handler.
    pub fn save(&self, request: SaveRequest, patience: Duration) -> io::Result<()> {
        if !self.is_running.load(SeqCst) || self.id.load(SeqCst) == scheduler::this_thread() {
            return endings::write(request);
        }
        self.request.fetch_max(request.to_word(), SeqCst);
        let (wakings, began) = (self.wake(), Instant::now());
        loop {
            let served = self.served.load(SeqCst);
            match (served >= wakings, self.save_error.load(SeqCst), patience.checked_sub(began.elapsed())) {
                (true, 0, _) => return Ok(()),
                (true, code, _) => return Err(io::Error::from_raw_os_error(code)),
                (false, _, None) => return Err(io::ErrorKind::TimedOut.into()),
                (false, _, Some(left)) => futex::wait(&self.served, served, left),
            }
        }
    }

    pub fn stop(&self) {
        // A forked child has the handle, but not the thread.
        if super::job().is_none_or(|job| job.pid != std::process::id()) {
            return;
        }
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            self.is_running.store(false, SeqCst);
            self.wake();
            thread.join();
        }
    }
}

/// What the thread does four times a second.
fn heartbeat(recorder: &'static Recorder, stalls: Option<&mut Stalls>, may_open_files: bool) {
    // A library may have been closed by a call of `dlclose` that did not come through us.
    recorder.forget_unloaded_sites();
    recorder.time_next_polls();
    if may_open_files {
        recorder.note_cpu_usage();
    }
    recorder.ledger.stamp();
    if let Some(stalls) = stalls {
        stalls.check(recorder);
    }
}
