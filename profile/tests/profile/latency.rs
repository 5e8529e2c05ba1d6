//! Percentiles of single calls' durations, against the durations themselves.

use crate::seeded;
use fpmpi_profile::ledger::layout::{Histograms, SiteCounters};
use fpmpi_profile::ledger::units::{Nanos, SiteId, Ticks};
use fpmpi_profile::model::Latency;
use fpmpi_profile::synthetic::{Builder, Calls, profile};
use proptest::prelude::*;

/// A rank whose calls took these nanoseconds, by a counter of `ticks_per_ns`. They are booked as the library does it.
fn rank_with(rank: u32, ranks: u32, ticks_per_ns: f64, durations_ns: &[f64]) -> Builder {
    let mut ledger = Builder::new(rank, ranks, 1e6);
    let (origin, seen) = (&ledger.header.origin, &ledger.header.seen[0]);
    let run_ns = (seen.ticks.get() - origin.ticks.get()).as_f64() / ticks_per_ns;
    seen.monotonic_ns.set(origin.monotonic_ns.get() + Nanos(run_ns as u64));
    // A site without calls names the routine.
    let site = ledger.calls(Calls::new("MPI_Recv", 1, 0, 0.0));
    ledger.record(|counters: &SiteCounters| {
        counters.id.set(SiteId(site.0 + 1));
        counters.routine.set(1);
        counters.calls.set(durations_ns.len() as u64);
        counters.ticks.set(Ticks((durations_ns.iter().sum::<f64>() * ticks_per_ns) as u64));
    });
    ledger.record(|histograms: &Histograms| {
        histograms.routine.set(1);
        for ns in durations_ns.iter() {
            histograms.count_latency(Ticks((ns * ticks_per_ns) as u64));
        }
    });
    ledger
}

fn latency_of(ranks: &[(f64, Vec<f64>)]) -> Latency {
    let ledger =
        |(rank, (rate, durations)): (u32, &(f64, Vec<f64>))| rank_with(rank, ranks.len() as u32, *rate, durations);
    profile((0..).zip(ranks).map(ledger)).routines["MPI_Recv"].latency.clone().unwrap()
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Calls take from 128 ns to 2.4 hours, and each rank has a counter of its own speed.
    #[test]
    fn percentiles_are_within_four_percent(
        ranks in prop::collection::vec((1.0..5.0, prop::collection::vec((7.0..43.0).prop_map(f64::exp2), 1..80)), 1..4)
    ) {
        let mut durations_ns: Vec<f64> = ranks.iter().flat_map(|(_, durations)| durations.clone()).collect();
        durations_ns.sort_by(f64::total_cmp);
        let latency = latency_of(&ranks);
        for (found_s, percent) in [(latency.p50_s, 50), (latency.p90_s, 90), (latency.p99_s, 99), (latency.max_s, 100)] {
            let truth_s = durations_ns[(durations_ns.len() * percent).div_ceil(100) - 1] / 1e9;
            prop_assert!((found_s / truth_s - 1.0).abs() <= 0.04, "p{percent} is {found_s} for {truth_s}");
        }
        prop_assert_eq!(latency.buckets.iter().map(|bucket| bucket.calls).sum::<u64>(), durations_ns.len() as u64);
    }
}

#[test]
fn a_call_past_the_last_bucket_is_still_counted() {
    let latency = latency_of(&[(3.0, vec![1e3, 5e14, 1e3, 6e14])]);
    assert_eq!(latency.buckets.iter().map(|bucket| bucket.calls).collect::<Vec<_>>(), [2, 2]);
    assert!(latency.max_s > 24.0 * 3600.0, "{latency:?}");
}
