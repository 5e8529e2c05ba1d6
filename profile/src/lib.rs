//! Everything about a profile that needs no MPI. Data flows one way: ledger, merge, profile, analysis, report.

pub mod analysis;
pub mod bins;
pub mod cgroup;
pub mod ledger;
pub mod log;
pub mod merge;
pub mod model;
pub mod names;
pub mod placement;
pub mod polling;
pub mod program;
pub mod report;
pub mod runtimes;
pub mod store;
#[cfg(feature = "synthetic")]
pub mod synthetic;
pub mod text;
pub mod topology;
pub mod words;

/// Recomputes `profile.analysis`. Its sentences name places, so call it again after resolving names.
pub fn analyze(profile: &mut model::Profile) {
    if let Some(diagnoses) = analysis::assess(profile) {
        profile.analysis.findings = report::findings::write(profile, &diagnoses);
    }
}
