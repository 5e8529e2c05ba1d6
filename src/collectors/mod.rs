//! Evidence beside the counts of calls: which code ran, whether it had a core, and what else the process did.
//! docs/call-paths.md gives the methods.
//!
//! Each source of evidence is a folder with its own state, setting and records in the ledger. When to collect is decided
//! apart from that, in two ways:
//!
//! - The background thread updates each [`Collector`] now and then. Only it may open files while the program runs. A
//!   new fact about a rank is a collector, and one line of [`COLLECTORS`].
//! - A thread that calls MPI has a [`Sampler`], which chooses the few calls at which the thread walks its own stack.

mod call_paths;
mod cpu_samples;
mod file_io;
mod launch;
mod memory;
mod sampler;
mod schedule;
mod scheduler;
mod stacks;
mod transport;

pub use call_paths::OwnFrame;
pub use sampler::{Interval, Sampler};

use crate::config::CollectorSettings;
use crate::ledger::Ledger;
use crate::os::clock::{self, Rate, Reading};
use crate::os::loader::{Loaded, with_loaded};
use crate::os::lock::Mutex;
use crate::os::sampling;
use crate::os::scheduler::this_thread;
use fpmpi_profile::ledger::code_layout::{CodeStatus, Cores};
use fpmpi_profile::ledger::layout::SiteCounters;
use fpmpi_profile::ledger::units::{Nanos, SiteId, Ticks};
use once_cell::race::{OnceBox, OnceRef};
use stacks::Stacks;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// The background thread wakes only at multiples of this, by the time of day. So all ranks wake together, and a tightly
/// coupled job is delayed once, and not once for each rank.
pub const BACKGROUND_TICK: Duration = Duration::from_micros(31_250);
/// The number of background ticks from one heartbeat to the next: a quarter of a second.
pub const HEARTBEAT_PERIOD: u64 = 8;

/// A thread cannot lose its core and get it back in less than this.
const SHORTEST_OFF_CPU_NS: Nanos = Nanos(20_000);

/// A source of evidence that is read now and then.
trait Collector: Send {
    /// Runs at the end of `MPI_Init`. Nothing before this counts.
    fn begin(&mut self) {}

    /// Brings the collector's records up to date, so that they survive a kill. It runs on the background thread, which
    /// has descriptors of its own; without that thread, never.
    fn update(&mut self);

    /// The number of [`BACKGROUND_TICK`]s between updates, when the profile is this old. With a power of two,
    /// collectors fall due together, and the thread wakes less often.
    fn update_period(&self, _age: Duration) -> u64 {
        HEARTBEAT_PERIOD
    }

    /// Runs at the start of `MPI_Finalize`.
    fn end(&mut self) {
        self.update();
    }
}

/// Makes a collector, on the thread that initializes MPI; or none, if it is switched off or has nothing more to read.
type NewCollector = fn(&'static Collectors) -> Option<Box<dyn Collector>>;

/// Those that come first begin last and end first, and so see least of the others' work.
const COLLECTORS: &[NewCollector] = &[
    file_io::collector,
    cpu_samples::collector,
    call_paths::collector,
    scheduler::collector,
    memory::collector,
    transport::collector,
    launch::collector,
];

static INSTANCE: OnceBox<Collectors> = OnceBox::new();

/// A call site of one thread.
#[derive(Clone, Copy)]
pub struct Site {
    pub counters: &'static SiteCounters,
    /// Its return address in this process.
    pub address: usize,
}

/// The collectors of a rank, and what they share.
pub struct Collectors {
    ledger: &'static Ledger,
    settings: CollectorSettings,
    status: &'static CodeStatus,
    site_by_id: fn(SiteId) -> Option<Site>,
    /// The kernel's ids of the thread that initialized MPI, and of the background thread; 0 until that runs.
    first_thread: u32,
    background_thread: AtomicU32,
    has_background_thread: AtomicBool,
    start: Reading,
    /// The length of a tick as measured over `MPI_Init`, which is good enough for thresholds.
    rough_rate: Rate,
    /// Each with the background tick of its next update.
    scheduled: Mutex<Vec<(Box<dyn Collector>, u64)>>,
    /// It is locked only inside [`Self::with_stacks`].
    stacks: Mutex<Stacks>,
    /// The scheduler's figures, unless they are off or unknown.
    cores: OnceRef<'static, Cores>,
    is_paused: AtomicBool,
    is_forked_child: AtomicBool,
}

/// `None` before the start, and in a forked child.
pub fn get() -> Option<&'static Collectors> {
    INSTANCE.get().filter(|collectors| !collectors.is_forked_child.load(Relaxed))
}

/// Sets the collectors up, on the thread that initialized MPI.
pub fn start(
    ledger: &'static Ledger,
    settings: CollectorSettings,
    rough_rate: Rate,
    site_by_id: fn(SiteId) -> Option<Site>,
) {
    let status = ledger.append(|_| {});
    let collectors = INSTANCE.get_or_init(|| {
        Box::new(Collectors {
            ledger,
            settings,
            status,
            site_by_id,
            first_thread: this_thread(),
            background_thread: 0.into(),
            has_background_thread: false.into(),
            start: Reading::now(),
            rough_rate,
            scheduled: Mutex::default(),
            stacks: Stacks::new(ledger, status).into(),
            cores: OnceRef::new(),
            is_paused: false.into(),
            is_forked_child: false.into(),
        })
    });
    collectors.watch_first_thread();
    *collectors.scheduled.lock() = COLLECTORS.iter().filter_map(|new| Some((new(collectors)?, 0))).collect();
}

/// For a forked child, which collects nothing.
pub fn disown() {
    if let Some(collectors) = get() {
        collectors.is_forked_child.store(true, Relaxed);
        sampling::disown();
    }
}

impl Collectors {
    /// Unless this is called before [`Self::begin`], nothing is read between `MPI_Init` and `MPI_Finalize`.
    pub fn rely_on_background_thread(&self) {
        self.has_background_thread.store(true, Relaxed);
    }

    /// For the background thread, first of all. Opening a source of samples can take too long for `MPI_Init`.
    pub fn enter_background_thread(&self, may_open_files: bool) {
        self.background_thread.store(this_thread(), Relaxed);
        cpu_samples::sample_first_thread(self, may_open_files);
    }

    /// For the thread that begins the wall time.
    pub fn begin(&self) {
        for (collector, _) in self.scheduled.lock().iter_mut().rev() {
            collector.begin();
        }
        self.with_stacks(|stacks, _| stacks.threads[0].start_off_cpu_clock(self));
    }

    /// For the background thread, at its tick with this number. Gives the tick at which to call it again.
    pub fn update(&self, tick: u64) -> u64 {
        if !self.has_begun() {
            return tick + 1;
        }
        if self.has_ended() {
            return u64::MAX;
        }
        let (age, mut soonest) = (self.age(), u64::MAX);
        for (collector, due) in &mut *self.scheduled.lock() {
            let period = collector.update_period(age).max(1);
            // No update has been scheduled yet, or the time of day has been set back.
            if *due == 0 || *due > tick + 2 * period {
                *due = (tick + 1).next_multiple_of(period);
            } else if tick >= *due && !self.has_ended() {
                collector.update();
                *due = (tick + 1).next_multiple_of(period);
            }
            soonest = soonest.min(*due);
        }
        soonest.max(tick + 1)
    }

    /// For the thread that ends the wall time, once the ledger says so.
    pub fn end(&self) {
        self.close_first_threads_interval();
        for (collector, _) in &mut *self.scheduled.lock() {
            collector.end();
        }
    }

    /// Books the samples that have been taken so far, while the code that they fell in is still loaded.
    pub fn book_samples(&self) {
        self.with_stacks(|stacks, loaded| cpu_samples::drain_all(self, stacks, loaded));
    }

    /// While recording is off, calls may bypass the wrappers, so neither that time nor its samples count as computing.
    /// `ticks_since_switch` is the length of the pause, or of the recording, that ends now.
    pub fn set_recording(&self, is_recording: bool, ticks_since_switch: Ticks) {
        if self.rough_rate.ns(ticks_since_switch) >= SHORTEST_OFF_CPU_NS {
            self.close_first_threads_interval();
        }
        if sampling::may_have_unread_samples() {
            self.with_stacks(|stacks, loaded| {
                cpu_samples::drain_all(self, stacks, loaded);
                self.is_paused.store(!is_recording, Relaxed);
            });
        } else {
            self.is_paused.store(!is_recording, Relaxed);
        }
    }

    /// Books the time that the first thread has been off its core since its last call, if this is that thread.
    fn close_first_threads_interval(&self) {
        if this_thread() == self.first_thread
            && let Some(off_cpu) = self.with_stacks(|stacks, _| stacks.threads[0].off_cpu_time(self))
        {
            self.book_off_cpu_while_computing(off_cpu);
        }
    }

    /// Runs `action` on the library's own stack, while no module can be unloaded.
    fn with_stacks<T>(&self, action: impl FnOnce(&mut Stacks, &Loaded) -> T) -> T {
        with_loaded(|loaded| {
            let mut stacks = self.stacks.lock();
            stacks.addresses.forget_unloaded(loaded);
            action(&mut stacks, loaded)
        })
    }

    fn has_begun(&self) -> bool {
        self.ledger.header.start_unix_ns.get() != Nanos::ZERO
    }

    fn has_ended(&self) -> bool {
        self.ledger.header.finalize_ticks.get() != Ticks::ZERO
    }

    fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    fn age(&self) -> Duration {
        Duration::from_nanos((clock::monotonic_ns() - self.start.monotonic_ns).0)
    }

    fn rate(&self) -> Rate {
        Rate::between(self.start, Reading::now())
    }
}
