//! Whether the rank's threads had cores: their time on one, queued for one and blocked.

use crate::ledger::Ledger;
use crate::os::cgroup::Quota;
use crate::os::clock::monotonic_ns;
use crate::os::hypervisor::Steal;
use crate::os::scheduler::{self, Switches, ThreadTimes};
use fpmpi_profile::ledger::code_layout::{CORE_WORDS, Cores};
use std::collections::BTreeMap;

/// Of the threads that are alive at once.
const MAX_THREADS: usize = 1024;

/// A thread's figures when the profile began, and at the latest look.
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

/// Keeps the rank's record of all its threads.
pub struct CoreWatch {
    pub record: &'static Cores,
    first_thread: u32,
    threads: BTreeMap<u32, Observed>,
    /// How many threads have ended, and their time queued.
    ended: (u64, u64),
    start_ns: u64,
    process_start_ns: u64,
    /// With the time throttled when the profile began.
    quota: Option<(Quota, u64)>,
    /// On a virtual machine, the first thread's cores and their steal time when the profile began.
    steal: Option<([u64; CORE_WORDS], Steal)>,
    /// The id of fpmpi's own thread, and its time on a core.
    pub own_thread: (Option<u32>, u64),
    pub is_full: bool,
}

impl CoreWatch {
    /// With the calling thread as the first; `None` if the kernel keeps no figures.
    pub fn new(ledger: &Ledger) -> Option<Self> {
        let first_thread = scheduler::this_thread();
        let quota = scheduler::times(first_thread).map(|_| Quota::find())?.map(|quota| (quota, 0));
        let record = ledger.append(|record: &Cores| {
            record.node_cores.set(scheduler::online_cores());
            record.quota.set(quota.as_ref().map_or(0, |(quota, _)| quota.millicores));
        });
        let (threads, ended, start_ns, process_start_ns, steal, own_thread, is_full) = Default::default();
        Some(Self {
            record,
            first_thread,
            threads,
            ended,
            start_ns,
            process_start_ns,
            quota,
            steal,
            own_thread,
            is_full,
        })
    }

    /// Takes the readings from which all figures count.
    pub fn begin(&mut self) {
        self.quota.iter_mut().for_each(|(quota, first_ns)| *first_ns = quota.throttled_ns().unwrap_or(0));
        let mut allowed = [0; CORE_WORDS];
        scheduler::add_allowed_cores(self.first_thread, &mut allowed);
        self.steal = Steal::of(&allowed).map(|first| (allowed, first));
        let observe = |thread| scheduler::times(thread).map(|first| (thread, Observed { first, latest: first }));
        let others = scheduler::threads().into_iter().filter(|&thread| thread != self.first_thread);
        self.threads = others.take(MAX_THREADS - 1).chain([self.first_thread]).filter_map(observe).collect();
        self.start_ns = monotonic_ns();
        self.own_thread.1 = self.own_thread.0.and_then(scheduler::running_ns).unwrap_or(0);
        self.process_start_ns = scheduler::process_running_ns().saturating_sub(self.own_thread.1);
    }

    /// How long fpmpi's own thread has run since this was last asked.
    pub fn take_own_cost_ns(&mut self) -> u64 {
        let running_ns = self.own_thread.0.and_then(scheduler::running_ns).unwrap_or(self.own_thread.1);
        running_ns.saturating_sub(std::mem::replace(&mut self.own_thread.1, running_ns))
    }

    /// How many threads a look takes in.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    pub fn look(&mut self) {
        let mut alive = BTreeMap::new();
        self.own_thread.0.and_then(|own| self.threads.remove(&own));
        for thread in scheduler::threads().into_iter().filter(|&thread| Some(thread) != self.own_thread.0) {
            if alive.len() == MAX_THREADS {
                self.is_full = true;
                break;
            }
            let known = self.threads.remove(&thread);
            let fresh = scheduler::times(thread).map(|latest| Observed { latest, ..known.unwrap_or_default() });
            alive.extend(fresh.or(known).map(|observed| (thread, observed)));
        }
        // The process has no descriptor to spare, or its first thread has ended: the last figures stand.
        let Some(first) = alive.get(&self.first_thread).map(|observed| observed.since_first()) else {
            return self.threads.append(&mut alive);
        };
        for observed in std::mem::replace(&mut self.threads, alive).into_values() {
            self.ended = (self.ended.0 + 1, self.ended.1 + observed.since_first().queued_ns);
        }
        self.write(first);
    }

    fn write(&self, first: ThreadTimes) {
        let (record, observed_ns) = (self.record, monotonic_ns() - self.start_ns);
        let (mut busy, mut all_queued_ns, mut allowed) = (0, self.ended.1, [0; CORE_WORDS]);
        for (&thread, observed) in &self.threads {
            let ThreadTimes { running_ns, queued_ns } = observed.since_first();
            let is_busy = (running_ns + queued_ns) * 10 >= observed_ns;
            (busy, all_queued_ns) = (busy + u64::from(is_busy), all_queued_ns + queued_ns);
            if is_busy || thread == self.first_thread {
                scheduler::add_allowed_cores(thread, &mut allowed);
            }
        }
        // The process's clock also has the threads that came and went between two looks.
        let all_running_ns = scheduler::process_running_ns().saturating_sub(self.process_start_ns + self.own_thread.1);
        let threads = self.threads.len() as u64 + self.ended.0;
        record.running_ns.set(first.running_ns);
        record.queued_ns.set(first.queued_ns);
        record.observed_ns.set(observed_ns);
        record.others_running_ns.set(all_running_ns.saturating_sub(first.running_ns));
        record.others_queued_ns.set(all_queued_ns - first.queued_ns);
        record.threads.set(threads);
        // Busy threads may have been joined by now.
        if busy >= record.busy_threads.get() || self.ended.0 == 0 {
            record.busy_threads.set(busy);
            record.allowed.iter().zip(allowed).for_each(|(word, cores)| word.set(cores));
        }
        if let Some((cores, at_first)) = &self.steal
            && let Some(steal) = Steal::of(cores)
        {
            record.stolen_ns.set(steal.lost_ns(*at_first, first.running_ns));
        }
        if let Some((quota, first_ns)) = &self.quota {
            record
                .throttled_ns
                .set(quota.throttled_ns().map_or(record.throttled_ns.get(), |ns| ns.saturating_sub(*first_ns)));
        }
    }
}

/// Time off a core.
#[derive(Clone, Copy, Default)]
pub struct Absence {
    pub queued_ns: u64,
    pub blocked_ns: u64,
}

/// Tells a thread how long it has been off its core since it last asked, and why.
pub struct AbsenceClock {
    thread: u32,
    switches: Switches,
    queued_ns: u64,
    /// The monotonic clock less the thread's time running and queued, when it last had been blocked.
    blocked_ns: u64,
}

fn neither_running_nor_queued(times: ThreadTimes) -> u64 {
    monotonic_ns().wrapping_sub(times.running_ns + times.queued_ns)
}

impl AbsenceClock {
    /// For the calling thread, which alone may read it.
    pub fn start(thread: u32) -> Option<Self> {
        let times = scheduler::times(thread)?;
        let blocked_ns = neither_running_nor_queued(times);
        Some(Self { thread, switches: scheduler::switches(), queued_ns: times.queued_ns, blocked_ns })
    }

    /// `None` if it has kept its core, which is quick to find out. Time lost to a hypervisor is neither kind.
    pub fn read(&mut self) -> Option<Absence> {
        let now = scheduler::switches();
        let before = Some(std::mem::replace(&mut self.switches, now)).filter(|&before| before != now)?;
        let (queued_ns, blocked_ns) = if now.blocked == before.blocked {
            (scheduler::queued_ns(self.thread)?, self.blocked_ns)
        } else {
            scheduler::times(self.thread).map(|times| (times.queued_ns, neither_running_nor_queued(times)))?
        };
        let blocked = blocked_ns.wrapping_sub(std::mem::replace(&mut self.blocked_ns, blocked_ns)) as i64;
        let queued = queued_ns.saturating_sub(std::mem::replace(&mut self.queued_ns, queued_ns));
        Some(Absence { queued_ns: queued, blocked_ns: blocked.max(0) as u64 })
    }
}
