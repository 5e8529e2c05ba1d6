//! What made one run slower or faster than another: the parts of the budget, and the code.

use super::changes::Pair;
use fpmpi_profile::model::{Part, Profile};
use fpmpi_profile::report::hot_spots::{self, HotSpot};
use fpmpi_profile::report::{budget, budget_words, verdict};
use fpmpi_profile::words;
use serde::Serialize;
use std::collections::BTreeMap;

/// A sampled time has changed if it moved by this many standard deviations of the sampling.
const SIGNIFICANT_DEVIATIONS: f64 = 2.5;

#[derive(Debug, Serialize)]
pub struct PartChange {
    pub part: Part,
    #[serde(skip)]
    pub name: &'static str,
    pub seconds: Pair<f64>,
}

#[derive(Debug, Serialize)]
pub struct CodeChange {
    /// A function, or an MPI routine and the function that calls it.
    pub name: String,
    pub in_mpi: bool,
    pub seconds: Pair<f64>,
    pub sampled: bool,
}

/// Every part that either run has, in the budget's order.
pub fn parts(profiles: Pair<&Profile>) -> Vec<PartChange> {
    let mut parts = BTreeMap::<Part, Pair<f64>>::new();
    for entry in &profiles.before.analysis.budget {
        parts.entry(entry.part).or_default().before += entry.seconds;
    }
    for entry in &profiles.after.analysis.budget {
        parts.entry(entry.part).or_default().after += entry.seconds;
    }
    let change = |(part, seconds)| PartChange { part, name: budget::name(profiles.after, part), seconds };
    parts.into_iter().map(change).collect()
}

/// The largest change first. Differences that sampling alone could make are left out.
pub fn code(profiles: Pair<&Profile>) -> Vec<CodeChange> {
    let mut spots = BTreeMap::<String, Pair<Option<HotSpot>>>::new();
    for spot in hot_spots::of(profiles.before) {
        spots.entry(spot.name.clone()).or_default().before = Some(spot.clone());
    }
    for spot in hot_spots::of(profiles.after) {
        spots.entry(spot.name.clone()).or_default().after = Some(spot.clone());
    }
    // With samples in only one run, the time outside MPI has other names in each.
    let is_comparable = profiles.before.code.functions.is_empty() == profiles.after.code.functions.is_empty();
    let mut changes = Vec::new();
    for (name, pair) in spots {
        let sides = || pair.before.iter().chain(&pair.after);
        let seconds = pair.as_ref().map(|spot| spot.as_ref().map_or(0.0, |spot| spot.seconds));
        let sampled = sides().filter(|spot| spot.samples > 0);
        let variance: f64 = sampled.map(|spot| spot.seconds.powi(2) / spot.samples as f64).sum();
        let in_mpi = sides().any(|spot| spot.in_mpi);
        if (in_mpi || is_comparable) && seconds.change_s().abs() > SIGNIFICANT_DEVIATIONS * variance.sqrt() {
            changes.push(CodeChange { name, in_mpi, seconds, sampled: variance > 0.0 });
        }
    }
    changes.sort_by(|a, b| b.seconds.change().abs().total_cmp(&a.seconds.change().abs()));
    changes
}

/// The warnings and findings of a kind that only the later run has, and the kinds of finding that it is rid of.
pub fn new_and_gone(profiles: Pair<&Profile>) -> Vec<String> {
    let warnings = profiles.map(|profile| &profile.analysis.warnings);
    let findings = profiles.map(verdict::findings);
    let mut lines = Vec::new();
    for warning in warnings.after.iter().filter(|new| warnings.before.iter().all(|old| old.kind != new.kind)) {
        lines.push(format!("New warning: {}", words::safe(&warning.summary)));
    }
    for finding in findings.after.iter().filter(|new| findings.before.iter().all(|old| old.kind != new.kind)) {
        lines.push(format!("New finding: {}", finding.summary));
    }
    for finding in findings.before.iter().filter(|old| findings.after.iter().all(|new| new.kind != old.kind)) {
        lines.push(format!("The finding of {} is gone.", budget_words::cause(finding.kind)));
    }
    lines.dedup();
    lines
}
