//! The program's threads as the updates find them: their times, and how many were busy at once.

use crate::os::scheduler::ThreadTimes;
use fpmpi_profile::ledger::units::Nanos;
use std::collections::BTreeMap;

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

    /// Whether it wanted a core for a tenth of the time since the profile began.
    fn is_busy(self, observed_ns: Nanos) -> bool {
        let ThreadTimes { running_ns, queued_ns } = self.since_first();
        (running_ns + queued_ns) * 10 >= observed_ns
    }
}

#[derive(Default)]
pub struct Threads {
    first: Observed,
    /// The other threads that were alive at the latest update, by id.
    others: BTreeMap<u32, Observed>,
    ended_threads: u64,
    /// The sums of those threads, as they were last seen.
    ended: ThreadTimes,
    /// The most other threads that one update has found, of which each was busy or gone by the next.
    most_at_once: u64,
}

pub struct Totals {
    pub first: ThreadTimes,
    pub others: ThreadTimes,
    /// Those that an update has found.
    pub threads: u64,
    pub busy_threads: u64,
    /// Whether `busy_threads` leaves out threads that have ended, and may have been busy.
    pub lacks_ended_threads: bool,
}

impl Threads {
    pub fn begin(first: ThreadTimes, others: impl Iterator<Item = (u32, ThreadTimes)>) -> Self {
        let observed = |first| Observed { first, latest: first };
        let others = others.map(|(thread, times)| (thread, observed(times))).collect();
        Self { first: observed(first), others, ..Self::default() }
    }

    /// The other threads that were alive at the latest update.
    pub fn others(&self) -> impl ExactSizeIterator<Item = u32> {
        self.others.keys().copied()
    }

    pub fn busy_others(&self, observed_ns: Nanos) -> impl Iterator<Item = u32> {
        self.others.iter().filter(move |(_, observed)| observed.is_busy(observed_ns)).map(|(&thread, _)| thread)
    }

    pub fn has(&self, thread: u32) -> bool {
        self.others.contains_key(&thread)
    }

    /// Takes out a thread that turns out not to be the program's.
    pub fn forget(&mut self, thread: u32) {
        self.others.remove(&thread);
    }

    /// `others` were all alive at one moment. A thread has no times until it has been on a core.
    pub fn update(&mut self, first: ThreadTimes, others: &[(u32, Option<ThreadTimes>)], observed_ns: Nanos) {
        self.first.latest = first;
        let mut earlier = std::mem::take(&mut self.others);
        let mut still_busy = 0;
        for &(thread, times) in others {
            let known = earlier.remove(&thread);
            let mut observed = known.unwrap_or_default();
            observed.latest = times.unwrap_or(observed.latest);
            still_busy += u64::from(known.is_some() && observed.is_busy(observed_ns));
            self.others.insert(thread, observed);
        }
        let ended = earlier.len() as u64;
        self.ended_threads += ended;
        self.most_at_once = self.most_at_once.max(still_busy + ended);
        self.ended = sum(self.ended, &earlier);
    }

    /// `all_running_ns` is from the process's clock, which also has the threads that came and went between updates.
    pub fn totals(&self, all_running_ns: Nanos, observed_ns: Nanos) -> Totals {
        let (first, seen) = (self.first.since_first(), sum(self.ended, &self.others));
        let mut others = ThreadTimes { running_ns: all_running_ns.saturating_sub(first.running_ns), ..seen };
        let mut is_first_busy = self.first.is_busy(observed_ns);
        let mut busy_others = self.busy_others(observed_ns).count() as u64;

        let unseen_ns = others.running_ns.saturating_sub(seen.running_ns);
        let makes_threads_anew = unseen_ns * 10 >= observed_ns;
        if makes_threads_anew {
            // The few threads that were seen stand for the others.
            let queued = u128::from(unseen_ns) * u128::from(self.ended.queued_ns);
            others.queued_ns += Nanos(queued.checked_div(self.ended.running_ns.into()).unwrap_or(0) as u64);
            // That estimate is rough, so it may add no more than one thread to those that ran at once.
            let wanted_ns = others.running_ns + others.queued_ns.min(observed_ns);
            let on_average = (wanted_ns + observed_ns / 2) / observed_ns.at_least_one();
            // New threads take the places of those that ended, so these are three counts of the same threads.
            busy_others = busy_others.max(self.most_at_once).max(on_average);
            // A thread that only starts and joins them queues behind them, but needs no core of its own.
            is_first_busy &= first.running_ns * 20 >= others.running_ns;
        }
        Totals {
            first,
            others,
            threads: 1 + self.others.len() as u64 + self.ended_threads,
            busy_threads: busy_others + u64::from(is_first_busy),
            lacks_ended_threads: self.ended_threads > 0 && !makes_threads_anew,
        }
    }
}

fn sum(start: ThreadTimes, threads: &BTreeMap<u32, Observed>) -> ThreadTimes {
    threads.values().map(|observed| observed.since_first()).fold(start, |sum, times| ThreadTimes {
        running_ns: sum.running_ns + times.running_ns,
        queued_ns: sum.queued_ns + times.queued_ns,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts at 50 updates, 20 ms apart, of a rank on one core. Its first thread starts `workers` threads for each
    /// step and joins them, while `lasting` other threads compute throughout.
    fn busy_threads(workers: u64, lasting: u64, step_us: u64) -> Vec<u64> {
        let sharing = |alive_us: u64| {
            let running_ns = Nanos(1000 * alive_us / (workers + lasting));
            Some(ThreadTimes { running_ns, queued_ns: Nanos(1000 * alive_us) - running_ns })
        };
        let mut threads = Threads::default();
        let update = |now_us: u64| {
            let of_step = (0..workers).map(|worker| (100 + now_us / step_us * workers + worker, now_us % step_us));
            let alive = (0..lasting).map(|thread| (thread, now_us)).chain(of_step);
            let others = Vec::from_iter(alive.map(|(thread, alive_us)| (thread as u32, sharing(alive_us))));
            threads.update(ThreadTimes::default(), &others, Nanos(1000 * now_us));
            threads.totals(Nanos(1000 * now_us), Nanos(1000 * now_us)).busy_threads
        };
        (1..=50).map(|count| count * 20_000).map(update).collect()
    }

    #[test]
    fn threads_that_replace_others_are_not_counted_beside_them() {
        for (workers, lasting) in [(2, 0), (8, 0), (2, 1)] {
            for step_us in [300, 6500, 13_000, 33_000, 70_000] {
                let counts = busy_threads(workers, lasting, step_us);
                let (most, last) = (counts.iter().max(), counts.last());
                assert_eq!([most, last], [Some(&(workers + lasting)); 2], "steps of {step_us} us: {counts:?}");
            }
        }
    }
}
