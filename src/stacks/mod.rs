//! Which code: the call paths of MPI calls, the functions that run between them, and whether threads had a core.
//!
//! Each thread's [`Sampler`] looks at a few of its own calls. The background thread adds what a thread cannot do for
//! itself while it is stuck or computing. docs/call-paths.md gives the methods.

mod callers;
mod cores;
mod functions;
mod paths;
mod places;
mod python;
mod sampler;
mod schedule;
mod shared;
mod unwind;

pub use sampler::Sampler;

use crate::config::{CodeSettings, PathSetting, SamplingSetting};
use crate::ledger::Ledger;
use crate::os::clock::{self, Rate};
use crate::os::lock::{Mutex, MutexGuard};
use crate::os::memory::StackBounds;
use crate::os::python::Interpreter;
use crate::os::sampling::{self, Ring, Source};
use crate::os::{process, scheduler};
use callers::PythonThread;
use cores::{Absence, AbsenceClock, CoreWatch};
use fpmpi_profile::ledger::code_layout::{CodeStatus, Cores, ThreadPlace, omission};
use fpmpi_profile::ledger::layout::{SiteCounters, Thread};
use once_cell::race::OnceBox;
use python::Layout;
use shared::{Shared, Watched};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

/// A short job needs more samples a second than a long one. Neither period is a round number, as a loop's may be.
const EARLY_PERIOD_NS: u64 = 2_477_000;
const LATER_PERIOD_NS: u64 = 9_973_000;
const EARLY_NS: u64 = 2_000_000_000;
/// The background thread finds the path of a call that has lasted this long.
const STUCK_NS: u64 = 100_000_000;
/// It reads about this many threads' figures on each beat, by skipping beats where there are more.
const THREADS_PER_BEAT: usize = 8;

static STACKS: OnceBox<Stacks> = OnceBox::new();

/// A call site of one thread.
#[derive(Clone, Copy)]
pub struct Site {
    pub counters: &'static SiteCounters,
    /// Its return address in this process.
    pub address: usize,
}

pub struct Stacks {
    ledger: &'static Ledger,
    status: &'static CodeStatus,
    settings: CodeSettings,
    site_by_id: fn(u64) -> Option<Site>,
    first_thread: u32,
    start_ns: u64,
    shared: Mutex<Shared>,
    cores: Option<(Mutex<CoreWatch>, &'static Cores)>,
    /// With its layout, if that is known.
    python: OnceBox<(Interpreter, Option<&'static Layout>)>,
    /// A stack went through an interpreter that was loaded after the start; and that has been followed up.
    suspects_python: AtomicBool,
    has_sought_python: AtomicBool,
    is_sampling: AtomicBool,
    has_background_thread: AtomicBool,
    /// When recording was last switched on; the maximum while it is off.
    resumed_ticks: AtomicU64,
    beats: AtomicU32,
    is_beating: AtomicBool,
    forks: AtomicU32,
    is_forked_child: AtomicBool,
}

/// `None` before the start, and in a forked child.
pub fn get() -> Option<&'static Stacks> {
    STACKS.get().filter(|stacks| !stacks.is_forked_child.load(Relaxed))
}

/// Starts, on the thread that initialized MPI. Sampling begins with [`Stacks::start_sampling`].
pub fn start(ledger: &'static Ledger, settings: CodeSettings, site_by_id: fn(u64) -> Option<Site>) {
    let cores = settings.cores.then(|| CoreWatch::new(ledger)).flatten();
    let is_filtered = settings.sampling == SamplingSetting::UnlessFiltered && sampling::is_filtered();
    let stacks = Stacks {
        ledger,
        status: ledger.append(|_| {}),
        settings,
        site_by_id,
        first_thread: scheduler::this_thread(),
        start_ns: clock::monotonic_ns(),
        shared: Shared::new(ledger).into(),
        cores: cores.map(|watch| (watch.record, watch)).map(|(record, watch)| (watch.into(), record)),
        python: OnceBox::new(),
        suspects_python: false.into(),
        has_sought_python: false.into(),
        is_sampling: (settings.sampling != SamplingSetting::Off && !is_filtered).into(),
        has_background_thread: false.into(),
        resumed_ticks: 0.into(),
        beats: 0.into(),
        is_beating: false.into(),
        forks: 0.into(),
        is_forked_child: false.into(),
    };
    let omissions = [
        (settings.paths == PathSetting::Off, omission::PATHS_OFF),
        (settings.sampling == SamplingSetting::Off, omission::SAMPLING_OFF),
        (is_filtered, omission::SAMPLING_REFUSED),
        (!settings.cores, omission::CORES_OFF),
        (settings.cores && stacks.cores.is_none(), omission::SCHEDULER_UNKNOWN),
    ];
    omissions.into_iter().filter(|(holds, _)| *holds).for_each(|(_, bit)| stacks.omit(bit));
    if settings.paths != PathSetting::Off {
        stacks.seek_python();
    }
    stacks.watch_this_thread(&mut stacks.shared.lock(), None);
    if STACKS.set(Box::new(stacks)).is_ok() {
        process::around_forks(before_fork, after_fork, in_forked_child);
    }
}

/// A beat takes the loader's lock, and a child that inherited it held could load no library and throw no exception.
extern "C" fn before_fork() {
    const PATIENCE_NS: u64 = 200_000_000;
    let Some(stacks) = get() else { return };
    stacks.forks.fetch_add(1, SeqCst);
    let began = clock::monotonic_ns();
    while stacks.is_beating.load(SeqCst) && clock::monotonic_ns() - began < PATIENCE_NS {
        std::thread::yield_now();
    }
}

extern "C" fn after_fork() {
    get().map(|stacks| stacks.forks.fetch_sub(1, SeqCst));
}

extern "C" fn in_forked_child() {
    get().inspect(|_| sampling::disown()).inspect(|stacks| stacks.is_forked_child.store(true, Relaxed));
}

impl Stacks {
    /// For the background thread, first of all: opening a source of samples can take too long for `MPI_Init`.
    pub fn start_sampling(&self) {
        self.cores.iter().for_each(|(watch, _)| watch.lock().own_thread.0 = Some(scheduler::this_thread()));
        self.open_sources();
    }

    /// Unless this is called, threads open their own sources.
    pub fn rely_on_background_thread(&self) {
        self.has_background_thread.store(true, Relaxed);
    }

    /// For the thread that begins the wall time. Nothing before this counts.
    pub fn begin(&self) {
        self.attend_without_background_thread();
        let Some(mut shared) = self.tables() else { return };
        self.cores.iter().for_each(|(watch, _)| watch.lock().begin());
        shared.collect(0, |_| false);
        let first = &mut shared.threads[0];
        first.clock = self.cores.as_ref().and_then(|_| AbsenceClock::start(first.id));
    }

    /// For the background thread, a few times a second.
    pub fn beat(&self, rate: Rate) {
        if self.has_ended() || self.ledger.header.start_unix_ns.get() == 0 {
            return;
        }
        self.is_beating.store(true, SeqCst);
        if self.forks.load(SeqCst) == 0 {
            self.look_at_threads(rate);
        }
        self.is_beating.store(false, SeqCst);
        self.open_sources();
        let Some((watch, _)) = &self.cores else { return };
        let (mut watch, beats) = (watch.lock(), self.beats.fetch_add(1, Relaxed) as usize);
        if beats.is_multiple_of(watch.thread_count().div_ceil(THREADS_PER_BEAT).max(1)) && !self.has_ended() {
            self.look_at_cores(&mut watch);
        }
    }

    /// For the thread that ends the wall time, once the ledger says so.
    pub fn end(&self) {
        let (Some(mut shared), this_thread) = (self.tables(), scheduler::this_thread()) else { return };
        let first = &mut shared.threads[0];
        if let Some(clock) = first.clock.as_mut().filter(|_| first.id == this_thread) {
            self.book_absence_from_work(clock.read().unwrap_or_default());
        }
        self.cores.iter().for_each(|(watch, _)| self.look_at_cores(&mut watch.lock()));
        for index in 0..shared.threads.len() {
            self.collect(&mut shared, index);
            shared.connect(index, None);
        }
        self.publish(&mut shared);
    }

    /// While recording is off, calls may bypass the wrappers, so neither that time nor its samples count as work.
    pub fn set_recording(&self, is_recording: bool) {
        if is_recording == self.is_paused()
            && let Some(mut shared) = self.tables()
        {
            for index in 0..shared.threads.len() {
                self.collect(&mut shared, index);
                shared.threads[index].stretch.clear();
            }
            self.resumed_ticks.store(if is_recording { clock::ticks() } else { u64::MAX }, Relaxed);
        }
    }

    /// The tables, unless they stay locked: a signal's handler may end the job while its thread holds them.
    fn tables(&self) -> Option<MutexGuard<'_, Shared>> {
        self.shared.try_lock_for(Duration::from_millis(500))
    }

    fn is_paused(&self) -> bool {
        self.resumed_ticks.load(Relaxed) == u64::MAX
    }

    fn has_ended(&self) -> bool {
        self.ledger.header.finalize_ticks.get() != 0
    }

    fn is_first_thread(&self) -> bool {
        scheduler::this_thread() == self.first_thread
    }

    fn stretch_ticks(&self, thread: &Thread, now: u64) -> u64 {
        now.saturating_sub(
            thread.left_ticks.get().max(self.ledger.header.start.ticks.get()).max(self.resumed_ticks.load(Relaxed)),
        )
    }

    fn omit(&self, bits: u64) {
        if self.status.omissions.get() & bits != bits {
            self.status.omissions.0.fetch_or(bits, Relaxed);
        }
    }

    fn publish(&self, shared: &mut Shared) {
        self.omit(shared.omissions());
        self.status.cost_ns.0.fetch_add(std::mem::take(&mut shared.cost_ns), Relaxed);
        self.status.samples_coarse.set(shared.functions.is_coarse().into());
    }

    /// Only the first thread has such figures.
    fn book_absence_from_work(&self, absence: Absence) {
        if let Some((_, record)) = self.cores.as_ref().filter(|_| !self.is_paused()) {
            record.work_queued_ns.add(absence.queued_ns);
            record.work_blocked_ns.add(absence.blocked_ns);
        }
    }

    fn look_at_cores(&self, watch: &mut CoreWatch) {
        self.status.cost_ns.0.fetch_add(watch.take_own_cost_ns(), Relaxed);
        watch.look();
        self.omit(if watch.is_full { omission::THREADS_FULL } else { 0 });
    }

    /// Empties a ring for its thread.
    fn collect(&self, shared: &mut Shared, index: usize) {
        let is_in_call = |thread: &Watched| thread.record.is_some_and(|record| record.entered_ticks.get() != 0);
        let has_begun = self.ledger.header.start_unix_ns.get() != 0;
        shared.collect(index, |thread| has_begun && !self.is_paused() && !is_in_call(thread));
    }

    /// A thread whose call has lasted so long needs the lock to leave it, so its stack cannot change meanwhile.
    fn look_at_threads(&self, rate: Rate) {
        let Some(mut shared) = self.tables() else { return };
        for index in 0..shared.threads.len() {
            self.collect(&mut shared, index);
            let Watched { id: 1.., record: Some(record), .. } = shared.threads[index] else { continue };
            let entered_ticks = record.entered_ticks.get();
            let is_stuck = entered_ticks != 0 && rate.ns(clock::ticks().saturating_sub(entered_ticks)) >= STUCK_NS;
            if let Some(site) = (self.site_by_id)(record.site_id.get())
                && is_stuck
                && self.settings.paths != PathSetting::Off
            {
                shared.path(index, site, entered_ticks);
            }
        }
        self.publish(&mut shared);
    }

    /// Gives each thread's ring a source with the present period. Opening one is slow, so the lock is free meanwhile.
    fn open_sources(&self) {
        let period_ns =
            if clock::monotonic_ns() - self.start_ns < EARLY_NS { EARLY_PERIOD_NS } else { LATER_PERIOD_NS };
        let is_lacking = |thread: &Watched| thread.id != 0 && thread.ring.is_some() && thread.period_ns != period_ns;
        for index in 0..sampling::MAX_RINGS {
            let is_wanted = || self.is_sampling.load(Relaxed) && !self.has_ended();
            let id_of =
                |shared: &Shared| shared.threads.get(index).filter(|thread| is_lacking(thread)).map(|thread| thread.id);
            let Some(id) = is_wanted().then(|| id_of(&*self.tables()?)).flatten() else { continue };
            let source = Source::open(id, period_ns);
            let Some(mut shared) = self.tables() else { return };
            match source {
                // The thread has ended meanwhile.
                _ if id_of(&shared) != Some(id) || !is_wanted() => {}
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Ok(source) => {
                    self.collect(&mut shared, index);
                    shared.connect(index, Some((source, period_ns)));
                }
                // Sources that are open go on.
                Err(_) => {
                    self.is_sampling.store(false, Relaxed);
                    let is_refused = shared.threads.iter().all(|thread| thread.period_ns == 0);
                    self.omit(if is_refused { omission::SAMPLING_REFUSED } else { 0 });
                    self.omit(if !is_refused && shared.threads[index].period_ns == 0 {
                        omission::THREADS_FULL
                    } else {
                        0
                    });
                }
            }
        }
    }

    /// Stands in for the background thread's beat, once in many looks.
    fn attend_without_background_thread(&self) {
        if !self.has_background_thread.load(Relaxed) && self.beats.fetch_add(1, Relaxed).is_multiple_of(256) {
            self.open_sources();
        }
    }

    fn watch_this_thread(&self, shared: &mut Shared, index: Option<usize>) -> usize {
        let index = index.unwrap_or_else(|| {
            let ring = self.is_sampling.load(Relaxed).then(Ring::new);
            self.omit(if matches!(ring, Some(None)) { omission::THREADS_FULL } else { 0 });
            let place: &ThreadPlace = self.ledger.append(|_| {});
            let (record, stack, python, clock, stretch) = Default::default();
            let ring = ring.flatten();
            shared.threads.push(Watched { id: 0, record, place, stack, python, clock, ring, period_ns: 0, stretch });
            shared.threads.len() - 1
        });
        let thread = &mut shared.threads[index];
        thread.id = scheduler::this_thread();
        thread.stack = if self.settings.paths == PathSetting::Off {
            StackBounds::default()
        } else {
            StackBounds::of_this_thread()
        };
        index
    }

    /// Gives the calling thread its place, which is `index` if it has taken over an ended thread's, and its ring's head.
    fn attach(&self, index: Option<usize>, record: &'static Thread) -> (usize, Option<&'static AtomicU64>) {
        let mut shared = self.shared.lock();
        let is_watched = self.is_first_thread() && shared.threads[0].record.is_none();
        let index = if is_watched { 0 } else { self.watch_this_thread(&mut shared, index) };
        let thread = &mut shared.threads[index];
        thread.record = Some(record);
        if thread.clock.is_none() && self.cores.is_some() {
            thread.clock = AbsenceClock::start(thread.id);
        }
        thread.place.thread.set(record.id.get());
        (index, thread.ring.as_ref().map(Ring::head))
    }

    fn detach(&self, index: usize) {
        let mut shared = self.shared.lock();
        self.collect(&mut shared, index);
        shared.connect(index, None);
        let thread = &mut shared.threads[index];
        (thread.id, thread.stack, thread.python, thread.clock) = Default::default();
        thread.place.thread.set(0);
        thread.stretch.clear();
    }

    /// This takes the loader's lock, so the caller must hold none of ours.
    fn seek_python(&self) {
        match Interpreter::find() {
            Some(found) => {
                let layout = Layout::of(&found.version);
                self.python.get_or_init(|| Box::new((found, layout)));
            }
            None if Interpreter::is_pypy() || self.has_sought_python.load(Relaxed) => {
                self.omit(omission::PYTHON_UNKNOWN)
            }
            None => {}
        }
    }

    fn suspect_python(&self) {
        self.suspects_python.store(true, Relaxed);
    }

    /// What it takes to read the calling thread's Python frames, if it has any.
    fn python_thread(&self) -> Option<PythonThread> {
        if self.python.get().is_none()
            && self.suspects_python.load(Relaxed)
            && !self.has_sought_python.swap(true, Relaxed)
        {
            self.seek_python();
        }
        let (interpreter, layout) = self.python.get()?;
        let state = Some(interpreter.thread_state()).filter(|&state| state != 0)?;
        self.omit(if layout.is_none() { omission::PYTHON_UNKNOWN } else { 0 });
        Some(PythonThread {
            state,
            layout: (*layout)?,
            code_type: interpreter.code_type,
            evaluator: interpreter.evaluator,
        })
    }
}
