//! The durations of a routine's single calls, over all ranks.

use super::rows::{add, row};
use crate::bins::{latency_bucket, latency_floor};
use crate::ledger::layout::Histograms;
use crate::model::{Latency, LatencyBucket};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Whole nanoseconds would be too coarse for the shortest calls.
const PICOSECONDS_PER_S: f64 = 1e12;
/// 53 days. Only a damaged ledger has more.
const LONGEST_PS: u64 = 1 << 62;
/// With this many in each of its buckets, the histogram's total still fits 64 bits.
const MOST_CALLS: u64 = u64::MAX >> 13;

/// Two significant digits add at most 0.4% to the 3.1% of a ledger's bucket.
fn empty_histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits are a valid precision")
}

/// The buckets of an HDR histogram that hold calls, by their middles in picoseconds.
///
/// Ranks' ticks differ in length, so their own buckets cannot be added up. A whole histogram is mostly zeros and would
/// cost each rank some tens of KiB for each routine, so only [`Latencies::finish`] makes one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    calls: BTreeMap<u64, u64>,
}
row!(Latencies { calls });

impl Latencies {
    pub fn add(&mut self, histograms: &Histograms, tick_ns: f64) {
        let scale = empty_histogram();
        for (bucket, calls) in histograms.latencies().enumerate().filter(|(_, calls)| *calls > 0) {
            let (from, to) = (latency_floor(bucket), latency_floor(bucket + 1));
            // The harmonic mean is wrong by the same share at both edges.
            let ps = 2.0 * from * to / (from + to) * tick_ns * 1e3;
            add(&mut self.calls, scale.median_equivalent((ps as u64).min(LONGEST_PS)), calls);
        }
    }

    /// No call is said to be longer than `limit_s`, which is the most that a rank spent in all of them.
    pub fn finish(&self, limit_s: f64) -> Option<Latency> {
        let mut histogram = empty_histogram();
        for (&ps, &calls) in &self.calls {
            histogram.record_n(ps, calls.min(MOST_CALLS)).ok()?;
        }
        let quantile_s = |quantile| {
            (histogram.median_equivalent(histogram.value_at_quantile(quantile)) as f64 / PICOSECONDS_PER_S).min(limit_s)
        };
        let [p50_s, p90_s, p99_s, max_s] = [0.5, 0.9, 0.99, 1.0].map(quantile_s);
        (!histogram.is_empty()).then(|| Latency { p50_s, p90_s, p99_s, max_s, buckets: self.listed_buckets() })
    }

    /// The profile lists eight buckets for each power of two of nanoseconds, which is half as many as a ledger has.
    fn listed_buckets(&self) -> Vec<LatencyBucket> {
        let mut calls_by_bucket = BTreeMap::new();
        for (&ps, &calls) in &self.calls {
            add(&mut calls_by_bucket, latency_bucket(ps / 1000) & !1, calls);
        }
        let edge_s = |bucket| latency_floor(bucket) / 1e9;
        let listed = |(bucket, calls)| LatencyBucket { from_s: edge_s(bucket), to_s: edge_s(bucket + 2), calls };
        calls_by_bucket.into_iter().map(listed).collect()
    }
}
