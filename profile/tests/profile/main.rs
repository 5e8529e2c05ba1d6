//! Tests of the whole path from ledger bytes to the files, on made-up ledgers.

mod causes;
mod code;
mod compatibility;
mod figures;
mod findings;
mod growth;
mod hangs;
mod latency;
mod log;
mod merge;
mod names;
mod placement;
mod reader;
mod report;
mod samples;
mod shared_causes;
mod simulated;
mod simulator;
mod store;

use fpmpi_profile::model::Profile;
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() }
}

fn text_of(profile: &Profile) -> String {
    let mut text = Vec::new();
    fpmpi_profile::text::write(profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() <= 1e-6 * expected.abs().max(1e-3), "{value} is not {expected}");
}
