//! Whether the rank's threads had cores: their time on one, queued for one and blocked. `FPMPI_CORES` is its setting.

pub mod off_cpu;
mod threads;

use super::{Collector, Collectors, HEARTBEAT_PERIOD};
use crate::os::cgroup::Quota;
use crate::os::clock::monotonic_ns;
use crate::os::hypervisor::Steal;
use crate::os::launcher;
use crate::os::scheduler;
use fpmpi_profile::ledger::code_layout::{CORE_WORDS, Cores, omission};
use fpmpi_profile::ledger::units::Nanos;
use off_cpu::OffCpu;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use threads::Threads;

/// Of the threads that are alive at once.
const MAX_THREADS: usize = 1024;
/// About this many threads' figures are read for each heartbeat, by skipping heartbeats where there are more.
const THREADS_PER_HEARTBEAT: usize = 8;
/// The kernel adds up every core and interrupt of the node for `/proc/stat`, so that is read this rarely.
const STEAL_INTERVAL_NS: Nanos = Nanos(30_000_000_000);

/// The steal time of the first thread's cores, on a virtual machine.
struct StealWatch {
    cores: [u64; CORE_WORDS],
    first: Steal,
    read_ns: Nanos,
}

struct Scheduler {
    collectors: &'static Collectors,
    record: &'static Cores,
    threads: Threads,
    start_ns: Nanos,
    /// The time on cores of the program's threads when the profile began.
    program_start_ns: Nanos,
    /// That of the background thread at the latest update.
    own_running_ns: Nanos,
    /// With the time throttled when the profile began.
    quota: Option<(Quota, Nanos)>,
    steal: Option<StealWatch>,
    /// The launcher's time on cores when the profile began.
    launcher_start_ns: Nanos,
}

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    if !collectors.settings.cores {
        collectors.status.omit(omission::CORES_OFF);
        return None;
    }
    if scheduler::times(collectors.first_thread).is_none() {
        collectors.status.omit(omission::SCHEDULER_UNKNOWN);
        return None;
    }
    let quota = Quota::find();
    let record = collectors.ledger.append(|record: &Cores| {
        record.node_cores.set(scheduler::online_cores());
        record.quota.set(quota.as_ref().map_or(0, |quota| quota.millicores));
    });
    let _ = collectors.cores.set(record);
    Some(Box::new(Scheduler {
        collectors,
        record,
        threads: Threads::default(),
        start_ns: Nanos::ZERO,
        program_start_ns: Nanos::ZERO,
        own_running_ns: Nanos::ZERO,
        quota: quota.map(|quota| (quota, Nanos::ZERO)),
        steal: None,
        launcher_start_ns: Nanos::ZERO,
    }))
}

impl Collectors {
    /// Only the first thread has such figures.
    pub(super) fn book_off_cpu_while_computing(&self, off_cpu: OffCpu) {
        if let Some(record) = self.cores.get().filter(|_| !self.is_paused()) {
            record.compute_queued_ns.add(off_cpu.queued_ns);
            record.compute_blocked_ns.add(off_cpu.blocked_ns);
        }
    }
}

impl Collector for Scheduler {
    fn begin(&mut self) {
        let first_thread = self.collectors.first_thread;
        if let Some((quota, first_ns)) = &mut self.quota {
            *first_ns = quota.throttled_ns().unwrap_or_default();
        }
        self.launcher_start_ns = launcher::running_ns();
        let mut cores = [0; CORE_WORDS];
        scheduler::add_allowed_cores(first_thread, &mut cores);
        self.steal = Steal::of(&cores).map(|first| StealWatch { cores, first, read_ns: monotonic_ns() });
        let others = self.other_threads().into_iter().filter_map(|thread| Some((thread, scheduler::times(thread)?)));
        self.threads = Threads::begin(scheduler::times(first_thread).unwrap_or_default(), others);
        self.start_ns = monotonic_ns();
        self.own_running_ns = self.own_thread().and_then(scheduler::running_ns).unwrap_or_default();
        self.program_start_ns = scheduler::process_running_ns().saturating_sub(self.own_running_ns);
    }

    fn update(&mut self) {
        if let Some(now_ns) = self.own_thread().and_then(scheduler::running_ns) {
            self.collectors.status.add_cost(now_ns.saturating_sub(std::mem::replace(&mut self.own_running_ns, now_ns)));
        }
        if self.read_threads() {
            self.write_threads();
            self.write_limits();
        }
    }

    fn update_period(&self, age: Duration) -> u64 {
        // The first updates come sooner, since threads tell their time queued from their time blocked by them.
        let period = if age < Duration::from_millis(250) { 2 } else { HEARTBEAT_PERIOD };
        period * (1 + self.threads.others().len()).div_ceil(THREADS_PER_HEARTBEAT).next_power_of_two() as u64
    }
}

impl Scheduler {
    fn own_thread(&self) -> Option<u32> {
        Some(self.collectors.background_thread.load(Relaxed)).filter(|&thread| thread != 0)
    }

    /// The program's threads but the first.
    fn other_threads(&self) -> Vec<u32> {
        let mut threads = scheduler::threads();
        threads.retain(|&thread| thread != self.collectors.first_thread && Some(thread) != self.own_thread());
        if threads.len() >= MAX_THREADS {
            self.collectors.status.omit(omission::THREADS_FULL);
            threads.truncate(MAX_THREADS - 1);
        }
        threads
    }

    /// False if the first thread has ended, or no file can be opened, and the last figures must stand.
    fn read_threads(&mut self) -> bool {
        if let Some(thread) = self.own_thread() {
            self.threads.forget(thread);
        }
        let mut others = self.other_threads();
        if !others.iter().all(|&thread| self.threads.has(thread)) {
            // A thread that has been joined may still be listed beside the one that replaces it.
            others.retain(|&thread| !scheduler::is_ending(thread));
        }
        let others = Vec::from_iter(others.into_iter().map(|thread| (thread, scheduler::times(thread))));
        let Some(first) = scheduler::times(self.collectors.first_thread) else { return false };
        self.threads.update(first, &others, monotonic_ns() - self.start_ns);
        true
    }

    fn write_threads(&self) {
        let (record, observed_ns) = (self.record, monotonic_ns() - self.start_ns);
        let all_running_ns =
            scheduler::process_running_ns().saturating_sub(self.program_start_ns + self.own_running_ns);
        let totals = self.threads.totals(all_running_ns, observed_ns);
        record.running_ns.set(totals.first.running_ns);
        record.queued_ns.set(totals.first.queued_ns);
        record.observed_ns.set(observed_ns);
        record.others_running_ns.set(totals.others.running_ns);
        record.others_queued_ns.set(totals.others.queued_ns);
        record.threads.set(totals.threads);
        if totals.busy_threads >= record.busy_threads.get() || !totals.lacks_ended_threads {
            record.busy_threads.set(totals.busy_threads);
            let mut allowed = [0; CORE_WORDS];
            for thread in self.threads.busy_others(observed_ns).chain([self.collectors.first_thread]) {
                scheduler::add_allowed_cores(thread, &mut allowed);
            }
            for (word, cores) in record.allowed.iter().zip(allowed) {
                word.set(cores);
            }
        }
    }

    /// What the launcher, a hypervisor and a cgroup have taken.
    fn write_limits(&mut self) {
        if self.collectors.has_ended() {
            self.record.launcher_running_ns.set(launcher::running_ns().saturating_sub(self.launcher_start_ns));
        }
        if let Some(watch) = &mut self.steal
            && (self.collectors.has_ended() || monotonic_ns() - watch.read_ns >= STEAL_INTERVAL_NS)
            && let Some(steal) = Steal::of(&watch.cores)
        {
            watch.read_ns = monotonic_ns();
            self.record.stolen_ns.set(steal.lost_ns(watch.first, self.record.running_ns.get()));
        }
        if let Some((quota, first_ns)) = &self.quota
            && let Some(now_ns) = quota.throttled_ns()
        {
            self.record.throttled_ns.set(now_ns.saturating_sub(*first_ns));
        }
    }
}
