//! Whether the rank's threads had cores: their time on one, queued for one and blocked. `FPMPI_CORES` is its setting.

pub mod off_cpu;

use super::{Collector, Collectors, HEARTBEAT_PERIOD};
use crate::os::cgroup::Quota;
use crate::os::clock::monotonic_ns;
use crate::os::hypervisor::Steal;
use crate::os::launcher;
use crate::os::scheduler::{self, ThreadTimes};
use fpmpi_profile::ledger::code_layout::{CORE_WORDS, Cores, omission};
use fpmpi_profile::ledger::units::Nanos;
use off_cpu::OffCpu;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Of the threads that are alive at once.
const MAX_THREADS: usize = 1024;
/// About this many threads' figures are read for each heartbeat, by skipping heartbeats where there are more.
const THREADS_PER_HEARTBEAT: usize = 8;
/// The kernel adds up every core and interrupt of the node for `/proc/stat`, so that is read this rarely.
const STEAL_INTERVAL_NS: Nanos = Nanos(30_000_000_000);

/// A thread's figures when the profile began, and at the latest update.
#[derive(Clone, Copy, Default)]
struct Observed {
    first: ThreadTimes,
    latest: ThreadTimes,
}

impl Observed {
    fn since_first(self) -> ThreadTimes {
        ThreadTimes {
            running_ns: self.latest.running_ns.saturating_sub(self.first.running_ns),
            queued_ns: self.latest.queued_ns.saturating_sub(self.first.queued_ns),
        }
    }
}

/// The steal time of the first thread's cores, on a virtual machine.
struct StealWatch {
    cores: [u64; CORE_WORDS],
    first: Steal,
    read_ns: Nanos,
}

struct Scheduler {
    collectors: &'static Collectors,
    record: &'static Cores,
    threads: BTreeMap<u32, Observed>,
    ended_threads: u64,
    /// The sums of those threads, as they were last seen.
    ended: ThreadTimes,
    /// The most threads that one update has found, and the next one has not.
    most_short_lived: u64,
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
        threads: BTreeMap::new(),
        ended_threads: 0,
        ended: ThreadTimes::default(),
        most_short_lived: 0,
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
        let observe = |thread| scheduler::times(thread).map(|first| (thread, Observed { first, latest: first }));
        let others = scheduler::threads().into_iter().filter(|&thread| thread != first_thread);
        self.threads = others.take(MAX_THREADS - 1).chain([first_thread]).filter_map(observe).collect();
        self.start_ns = monotonic_ns();
        self.own_running_ns = self.own_thread().and_then(scheduler::running_ns).unwrap_or_default();
        self.program_start_ns = scheduler::process_running_ns().saturating_sub(self.own_running_ns);
    }

    fn update(&mut self) {
        if let Some(now_ns) = self.own_thread().and_then(scheduler::running_ns) {
            self.collectors.status.add_cost(now_ns.saturating_sub(std::mem::replace(&mut self.own_running_ns, now_ns)));
        }
        if let Some(first) = self.read_threads() {
            self.write_threads(first);
            self.write_limits(first);
        }
    }

    fn update_period(&self, age: Duration) -> u64 {
        // The first updates come sooner, since threads tell their time queued from their time blocked by them.
        let period = if age < Duration::from_millis(250) { 2 } else { HEARTBEAT_PERIOD };
        period * self.threads.len().div_ceil(THREADS_PER_HEARTBEAT).next_power_of_two() as u64
    }
}

impl Scheduler {
    fn own_thread(&self) -> Option<u32> {
        Some(self.collectors.background_thread.load(Relaxed)).filter(|&thread| thread != 0)
    }

    /// Gives the first thread's figures; `None` if it has ended, or no file can be opened, and the last ones must stand.
    fn read_threads(&mut self) -> Option<ThreadTimes> {
        let (mut alive, own_thread) = (BTreeMap::new(), self.own_thread());
        self.threads.retain(|&thread, _| Some(thread) != own_thread);
        for thread in scheduler::threads().into_iter().filter(|&thread| Some(thread) != own_thread) {
            if alive.len() == MAX_THREADS {
                self.collectors.status.omit(omission::THREADS_FULL);
                break;
            }
            let known = self.threads.remove(&thread);
            let fresh = scheduler::times(thread).map(|latest| Observed { latest, ..known.unwrap_or_default() });
            alive.extend(fresh.or(known).map(|observed| (thread, observed)));
        }
        let Some(first) = alive.get(&self.collectors.first_thread).map(|observed| observed.since_first()) else {
            self.threads.append(&mut alive);
            return None;
        };
        let ended = std::mem::replace(&mut self.threads, alive);
        self.ended_threads += ended.len() as u64;
        self.most_short_lived = self.most_short_lived.max(ended.len() as u64);
        for times in ended.into_values().map(Observed::since_first) {
            self.ended.running_ns += times.running_ns;
            self.ended.queued_ns += times.queued_ns;
        }
        Some(first)
    }

    fn write_threads(&self, first: ThreadTimes) {
        let (record, observed_ns) = (self.record, monotonic_ns() - self.start_ns);
        let (mut busy, mut all_queued_ns, mut allowed) = (0, self.ended.queued_ns, [0; CORE_WORDS]);
        let mut seen_running_ns = self.ended.running_ns;
        for (&thread, observed) in &self.threads {
            let ThreadTimes { running_ns, queued_ns } = observed.since_first();
            let is_busy = (running_ns + queued_ns) * 10 >= observed_ns;
            busy += u64::from(is_busy);
            all_queued_ns += queued_ns;
            seen_running_ns += running_ns;
            if is_busy || thread == self.collectors.first_thread {
                scheduler::add_allowed_cores(thread, &mut allowed);
            }
        }
        // The process's clock also has the threads that came and went between two updates.
        let all_running_ns =
            scheduler::process_running_ns().saturating_sub(self.program_start_ns + self.own_running_ns);
        let unseen_ns = all_running_ns.saturating_sub(seen_running_ns);
        if unseen_ns * 10 >= observed_ns {
            // The program makes its threads anew all the time. The few that were seen stand for the others.
            let queued = u128::from(unseen_ns) * u128::from(self.ended.queued_ns);
            let queued_ns = Nanos(queued.checked_div(self.ended.running_ns.into()).unwrap_or(0) as u64);
            all_queued_ns += queued_ns;
            // That estimate is rough, so it may add no more than one thread to those that ran at once.
            let at_once = (unseen_ns + queued_ns.min(observed_ns) + observed_ns / 2) / observed_ns.at_least_one();
            busy += self.most_short_lived.max(at_once);
            // A thread that only starts and joins them queues behind them, but needs no core of its own.
            let only_queues =
                (first.running_ns + first.queued_ns) * 10 >= observed_ns && first.running_ns * 20 < unseen_ns;
            busy = busy.saturating_sub(only_queues.into());
        }
        record.running_ns.set(first.running_ns);
        record.queued_ns.set(first.queued_ns);
        record.observed_ns.set(observed_ns);
        record.others_running_ns.set(all_running_ns.saturating_sub(first.running_ns));
        record.others_queued_ns.set(all_queued_ns - first.queued_ns);
        record.threads.set(self.threads.len() as u64 + self.ended_threads);
        // Busy threads may have been joined by now.
        if busy >= record.busy_threads.get() || self.ended_threads == 0 {
            record.busy_threads.set(busy);
            for (word, cores) in record.allowed.iter().zip(allowed) {
                word.set(cores);
            }
        }
    }

    /// What the launcher, a hypervisor and a cgroup have taken.
    fn write_limits(&mut self, first: ThreadTimes) {
        if self.collectors.has_ended() {
            self.record.launcher_running_ns.set(launcher::running_ns().saturating_sub(self.launcher_start_ns));
        }
        if let Some(watch) = &mut self.steal
            && (self.collectors.has_ended() || monotonic_ns() - watch.read_ns >= STEAL_INTERVAL_NS)
            && let Some(steal) = Steal::of(&watch.cores)
        {
            watch.read_ns = monotonic_ns();
            self.record.stolen_ns.set(steal.lost_ns(watch.first, first.running_ns));
        }
        if let Some((quota, first_ns)) = &self.quota
            && let Some(now_ns) = quota.throttled_ns()
        {
            self.record.throttled_ns.set(now_ns.saturating_sub(*first_ns));
        }
    }
}
