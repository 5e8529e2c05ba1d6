//! Records a simulated rank as the library would, with its estimates of waiting and its samples, and writes its ledger.

use super::engine::CallSite;
use fpmpi_profile::ledger::code_layout::{Cores, Samples, length_bucket};
use fpmpi_profile::ledger::outliers::{KEPT, Longest};
use fpmpi_profile::ledger::units::{Nanos, SiteId};
use fpmpi_profile::synthetic::{Builder, Calls, START_TICKS, SampledPath, ticks};
use std::collections::BTreeMap;

const SAMPLE_S: f64 = 0.01;
const SHORTEST_INTERVAL_S: f64 = 50e-6;
/// The line from which the main loop is called.
const MAIN: u64 = 1;

/// So many like calls.
#[derive(Clone, Copy)]
pub struct Call {
    pub at: CallSite,
    pub count: u64,
    /// Of each.
    pub seconds: f64,
    pub sent: u64,
    pub received: u64,
    pub to: Option<u32>,
    pub awaited: Option<u32>,
    pub measured_wait_s: Option<f64>,
}

impl Call {
    pub fn new(at: CallSite) -> Self {
        Self { at, count: 1, seconds: 0.0, sent: 0, received: 0, to: None, awaited: None, measured_wait_s: None }
    }
}

#[derive(Default)]
struct Path {
    /// By destination, the rank that was waited for, and the group of their durations.
    calls: BTreeMap<(Option<u32>, Option<u32>, u64), Calls<'static>>,
    blocked_s: f64,
    /// By the group of their lengths: how many compute intervals, and their sum.
    intervals: BTreeMap<u64, (u64, f64)>,
    /// By function and the group of the interval's length.
    samples: BTreeMap<(u64, u64), u64>,
    previous: Option<CallSite>,
}

/// A call or a compute interval: its length, its start, and the call.
type Span = (f64, f64, CallSite);

#[derive(Default)]
pub struct Recorder {
    /// None if the rank is not sampled.
    until_sample_s: Option<f64>,
    pub caused_wait_s: f64,
    paths: BTreeMap<CallSite, Path>,
    /// The shortest call from each line.
    baselines: BTreeMap<u64, f64>,
    latest_call: Option<CallSite>,
    /// Of the compute interval in progress.
    interval_s: f64,
    asleep_s: f64,
    sampled: Vec<u64>,
    longest_calls: Vec<Span>,
    longest_intervals: Vec<Span>,
}

fn keep_if_long(spans: &mut Vec<Span>, span: Span) {
    spans.insert(spans.partition_point(|longer| longer.0 >= span.0), span);
    spans.truncate(KEPT);
}

impl Recorder {
    /// `first_sample` is a fraction of the time between samples.
    pub fn new(first_sample: Option<f64>) -> Self {
        Self { until_sample_s: first_sample.map(|fraction| fraction * SAMPLE_S), ..Self::default() }
    }

    pub fn outside(&mut self, function: Option<u64>, seconds: f64) {
        self.interval_s += seconds;
        let Some(function) = function else {
            self.asleep_s += seconds;
            return;
        };
        let Some(until_s) = &mut self.until_sample_s else { return };
        *until_s -= seconds;
        while *until_s < 0.0 {
            *until_s += SAMPLE_S;
            self.sampled.push(function);
        }
    }

    pub fn call(&mut self, start_s: f64, call: Call) {
        let baseline_s =
            self.baselines.entry(call.at.line).or_insert(20e-6 + 1e-9 * call.sent.max(call.received) as f64);
        *baseline_s = baseline_s.min(call.seconds);
        let estimate_s = Some(call.seconds - *baseline_s).filter(|&excess_s| excess_s > 1e-6 && call.awaited.is_some());
        let wait_s = call.measured_wait_s.or(estimate_s).unwrap_or(0.0);
        let (interval_s, count) = (std::mem::take(&mut self.interval_s), call.count as f64);

        let path = self.paths.entry(call.at).or_default();
        let late_rank = call.awaited.filter(|_| wait_s > 0.0);
        let sum = path.calls.entry((call.to, late_rank, length_bucket(ticks(call.seconds)))).or_insert_with(|| Calls {
            sent: call.sent,
            received: call.received,
            to: call.to,
            late_rank,
            ..Calls::new(call.at.routine, call.at.line, 0, 0.0)
        });
        sum.count += call.count;
        sum.seconds += call.seconds * count;
        sum.wait_s += wait_s * count;
        sum.compute_s += interval_s;
        path.blocked_s += std::mem::take(&mut self.asleep_s);
        let bucket = length_bucket(ticks(interval_s));
        if interval_s >= SHORTEST_INTERVAL_S {
            let group = path.intervals.entry(bucket).or_default();
            *group = (group.0 + 1, group.1 + interval_s);
            path.previous = self.latest_call;
        }
        for function in self.sampled.drain(..) {
            *path.samples.entry((function, bucket)).or_default() += 1;
        }
        self.latest_call = Some(call.at);
        keep_if_long(&mut self.longest_calls, (call.seconds, start_s, call.at));
        keep_if_long(&mut self.longest_intervals, (interval_s, start_s - interval_s, call.at));
    }

    /// `numbers` gives the number that each simulated rank has in a job of `ranks`.
    pub fn ledger(&self, rank: u32, numbers: &[u32], ranks: u32, wall_s: f64) -> Builder {
        let mut ledger = Builder::new(numbers[rank as usize], ranks, wall_s);
        let number = |rank: Option<u32>| rank.map(|rank| numbers[rank as usize]);
        let renumbered =
            |calls: Calls<'static>| Calls { to: number(calls.to), late_rank: number(calls.late_rank), ..calls };
        ledger.with_code(0);
        ledger.caused_wait(self.caused_wait_s);
        // The id of a site's record, and the number of the path's, for each place.
        let mut ids = BTreeMap::<CallSite, (SiteId, u64)>::new();
        let number_of =
            |place: CallSite| self.paths.keys().position(|&other| other == place).map(|index| index as u64 + 1);
        for (&at, path) in &self.paths {
            let site = path.calls.values().map(|&calls| ledger.calls(renumbered(calls))).max().unwrap_or(SiteId::NONE);
            let total = |of: fn(&Calls) -> f64| path.calls.values().map(of).sum();
            let intervals: Vec<_> =
                path.intervals.values().map(|&(count, sum_s)| (count, sum_s / count as f64)).collect();
            let number = ledger.path(SampledPath {
                routine: at.routine,
                frames: &[at.line, at.caller, MAIN],
                seen_s: total(|calls| calls.seconds),
                sampled_s: 0.0,
                wait_s: total(|calls| calls.wait_s),
                intervals: &intervals,
                blocked_s: path.blocked_s,
                queued_s: 0.0,
                previous: path.previous.and_then(number_of).unwrap_or(0),
            });
            ids.insert(at, (site, number));
            for (&(function, bucket), &samples) in &path.samples {
                ledger.record(|record: &Samples| {
                    record.module.set(1);
                    record.offset.set(function);
                    record.path.set(number);
                    record.bucket.set(bucket);
                    record.samples.set(samples);
                    record.ns.set(Nanos((SAMPLE_S * 1e9) as u64) * samples);
                });
            }
        }
        ledger.record(|record: &Longest| {
            let calls = record.calls.iter().zip(&self.longest_calls);
            for (span, &(seconds, start_s, at)) in calls.chain(record.intervals.iter().zip(&self.longest_intervals)) {
                span.start_ticks.set(START_TICKS + ticks(start_s));
                span.ticks.set(ticks(seconds));
                span.site_id.set(ids[&at].0);
                span.path.set(ids[&at].1);
            }
        });
        let blocked_ns =
            Nanos(((self.paths.values().map(|path| path.blocked_s).sum::<f64>() + self.asleep_s) * 1e9) as u64);
        ledger.record(|record: &Cores| {
            record.observed_ns.set(Nanos((wall_s * 1e9) as u64));
            record.running_ns.set(Nanos((wall_s * 1e9) as u64).saturating_sub(blocked_ns));
            record.compute_blocked_ns.set(blocked_ns);
            record.threads.set(1);
            record.busy_threads.set(1);
            record.node_cores.set(64);
            record.allowed[0].set(1 << (rank % 64));
        });
        ledger.last_call_returned(self.interval_s);
        ledger
    }
}
