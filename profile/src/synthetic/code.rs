//! Call paths and sampled functions for a made-up ledger.

use super::Builder;
use super::builder::{nanos, ticks};
use crate::ledger::code_layout::{Caller, CodeStatus, ComputeIntervals, Cores, Path, Samples, length_bucket};
use std::collections::BTreeMap;

/// What sampling found of one site's calls through one chain of callers.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampledPath<'a> {
    pub routine: &'a str,
    /// Offsets in the program: the site, and then its callers.
    pub frames: &'a [u64],
    /// The time of calls that were seen one by one, and what the sampled ones stand for.
    pub seen_s: f64,
    pub sampled_s: f64,
    pub wait_s: f64,
    /// Groups of compute intervals before the calls: how many, and the seconds of each.
    pub intervals: &'a [(u64, f64)],
    /// The parts of them that were blocked, and queued for a core.
    pub blocked_s: f64,
    pub queued_s: f64,
    /// The number of the path after which they began, or 0.
    pub previous: u64,
}

/// The numbers that the records so far have taken.
#[derive(Default)]
pub(super) struct Numbers {
    callers: BTreeMap<(u64, u64), u64>,
    paths: u64,
}

impl Builder {
    /// Makes this a ledger with call paths, with these bits of [`omission`](crate::ledger::code_layout::omission).
    pub fn with_code(&mut self, omissions: u64) {
        self.record(|status: &CodeStatus| status.omissions.set(omissions));
    }

    /// Adds a path of a site that [`Self::calls`] adds, and gives its number.
    pub fn path(&mut self, path: SampledPath) -> u64 {
        let mut caller = 0;
        for &offset in path.frames[1..].iter().rev() {
            let next = self.numbers.callers.len() as u64 + 1;
            let number = *self.numbers.callers.entry((caller, offset)).or_insert(next);
            if number == next {
                self.record(|record: &Caller| {
                    record.caller.set(caller);
                    record.module.set(1);
                    record.offset.set(offset);
                });
            }
            caller = number;
        }
        let routine = self.routine(path.routine).routine.get();
        self.record(|record: &Path| {
            record.routine.set(routine);
            record.module.set(1);
            record.offset.set(path.frames[0]);
            record.caller.set(caller);
            record.visits.set(1);
            record.time.seen.set(ticks(path.seen_s));
            record.time.sampled.set(ticks(path.sampled_s));
            record.wait_ticks.set(ticks(path.wait_s));
            record.queued_ticks.set(ticks(path.queued_s));
            record.blocked_ticks.set(ticks(path.blocked_s));
            record.previous.set(path.previous);
            record.compute.seen.set(path.intervals.iter().map(|&(count, each_s)| ticks(each_s) * count).sum());
        });
        self.numbers.paths += 1;
        let number = self.numbers.paths;
        for &(count, each_s) in path.intervals {
            self.record(|record: &ComputeIntervals| {
                record.path.set(number);
                record.bucket.set(length_bucket(ticks(each_s)));
                record.ticks.set(ticks(each_s) * count);
                record.thousandths.set(count * 1000);
            });
        }
        number
    }

    /// Adds `seconds` of samples, 100 to a second, of the function at `offset`. They fell in compute intervals of
    /// `interval_s` before the path with the number `path`; if that is 0, their intervals are not known.
    pub fn samples(&mut self, offset: u64, seconds: f64, path: u64, interval_s: f64) {
        self.record(|record: &Samples| {
            record.module.set(1);
            record.offset.set(offset);
            record.path.set(path);
            record.bucket.set(if path == 0 { 0 } else { length_bucket(ticks(interval_s)) });
            record.samples.set((seconds * 100.0).ceil() as u64);
            record.ns.set(nanos(seconds));
        });
    }

    /// Gives the rank one thread, which may use one of its node's 64 cores.
    pub fn cores(&mut self, core: u32, running_s: f64, queued_s: f64, blocked_s: f64) {
        self.record(|record: &Cores| {
            record.observed_ns.set(nanos(running_s) + nanos(queued_s) + nanos(blocked_s));
            record.running_ns.set(nanos(running_s));
            record.queued_ns.set(nanos(queued_s));
            record.threads.set(1);
            record.busy_threads.set(1);
            record.node_cores.set(64);
            record.allowed[0].set(1 << (core % 64));
        });
    }
}
