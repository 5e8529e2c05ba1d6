//! The reports' sentences: what ran, where its time went, what to change, and how far to trust the figures.
//!
//! All text from here is [`safe`].

use super::figures::{self, Split};
use super::{Cell, Table};
use crate::analysis::share;
use crate::model::{Finding, Hang, Profile, Rank};
use crate::words::{self, percent, safe, seconds};
use std::collections::BTreeMap;

const NO_CALLS: &str = "No completed MPI call was recorded.";

/// Such as `4 ranks on 1 node, 1.25 s, Open MPI v4.1.4`.
pub fn job_line(profile: &Profile) -> String {
    let ranks = words::counted(profile.job.ranks.into(), "rank");
    let nodes = match profile.locality.nodes {
        0 => String::new(),
        nodes => format!(" on {}", words::counted(nodes.into(), "node")),
    };
    // The rest of a library's name for itself tells how it was built.
    let mpi = profile.job.mpi.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
    let parts = [ranks + &nodes, seconds(figures::wall_s(profile)), safe(&mpi.join(" ")).into()];
    parts.join(", ").trim_end_matches(", ").into()
}

/// The share of the time in completed calls that was waiting: `83%`, or `an estimated 83%`.
fn waiting(profile: &Profile) -> String {
    let wait_s = figures::routine_sum(profile, |row| row.wait_s.sum);
    let estimated = figures::mostly_estimated(wait_s, figures::routine_sum(profile, |row| row.wait_estimated_s));
    format!("{}{}", if estimated { "an estimated " } else { "" }, percent(profile.analysis.wait_share))
}

/// The share of the run in calls that had not returned, where that is worth saying.
fn unreturned(profile: &Profile) -> Option<String> {
    Some(Split::of_job(profile).unreturned).filter(|&part| part >= 0.01).map(percent)
}

/// Where the time went, in one line.
pub fn headline(profile: &Profile) -> String {
    let in_mpi = percent(profile.analysis.mpi_share);
    match unreturned(profile) {
        Some(part) => format!("{in_mpi} of the run was in MPI: {part} in calls that had not returned."),
        None if profile.called_routines().next().is_none() => NO_CALLS.into(),
        None => format!("{in_mpi} of the run was in MPI, and {} of that was waiting.", waiting(profile)),
    }
}

/// [`headline`] in full, with the top routine, for a view that has no chart beside it.
pub fn overview(profile: &Profile) -> Vec<String> {
    let mut sentences = match figures::routines_by_time(profile).first() {
        None => vec![NO_CALLS.into()],
        Some((name, routine)) => {
            // Only the first share includes the calls that never returned.
            let stuck = profile.ranks.iter().any(|rank| rank.in_call.is_some());
            let whole = if stuck { "the time in completed calls" } else { "the time in MPI" };
            let (in_mpi, waiting) = (percent(profile.analysis.mpi_share), waiting(profile));
            let time = seconds(profile.mean(routine.time_s.sum));
            let part = percent(share(routine.time_s.sum, figures::routine_sum(profile, |row| row.time_s.sum)));
            vec![
                format!("The ranks spent {in_mpi} of the run in MPI, and {waiting} of {whole} was waiting."),
                format!("The top routine is {}: {time} for each rank, {part} of {whole}.", safe(name)),
            ]
        }
    };
    sentences.extend(unreturned(profile).map(|part| format!("{part} of the run was in calls that had not returned.")));
    sentences
}

/// Names the ranks that left no ledger, for the tables in which they could pass for idle ones.
pub fn missing(profile: &Profile) -> Option<String> {
    let missing = &profile.missing_ranks;
    (!missing.is_empty()).then(|| format!("The figures leave out {}, which left no ledger.", words::ranks(missing)))
}

/// What the figures of a partial profile lack.
pub fn incompleteness(profile: &Profile) -> Option<String> {
    let unfinished = || "The job had not finished, so the figures cover only the run up to then.".into();
    (!profile.complete).then(|| missing(profile).unwrap_or_else(unfinished))
}

/// How the ranks of a partial profile ended, as clauses without a full stop.
pub fn endings(profile: &Profile) -> String {
    const LISTED: usize = 8;
    let mut by_ending = BTreeMap::<String, Vec<u32>>::new();
    for (rank, state) in profile.ranks.iter().filter_map(|rank| Some((rank.rank, rank.unfinished.as_ref()?))) {
        by_ending.entry(words::ending(state)).or_default().push(rank);
    }
    let unfinished = |(ending, ranks): (String, Vec<u32>)| {
        format!("{} did not reach MPI_Finalize ({ending})", words::ranks(&words::ranges_of(ranks)))
    };
    let mut reasons: Vec<String> = by_ending.into_iter().take(LISTED).map(unfinished).collect();
    if !profile.missing_ranks.is_empty() {
        reasons.push(format!("{} left no ledger", words::ranks(&profile.missing_ranks)));
    }
    if reasons.is_empty() { "the job did not finish".into() } else { reasons.join("; ") }
}

/// Why the ranks of an unfinished job could not go on.
pub fn hang_causes(profile: &Profile) -> Vec<String> {
    profile.analysis.hang.iter().flat_map(|hang| &hang.causes).map(|cause| safe(cause).into()).collect()
}

/// Where the ranks of an unfinished job were.
pub fn hang_places(hang: &Hang, limit: usize) -> Table {
    let rows = hang.groups.iter().map(|group| vec![Cell::text(words::ranks(&group.ranks)), Cell::text(&group.state)]);
    Table::new(&["*Ranks", "*Where they were"], rows, limit)
}

/// The findings to show, numbered from 1. Beside a hang that cost more than it does, a finding would only blame the
/// ranks that got stuck last.
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let hung = profile.analysis.hang.as_ref().is_some_and(|hang| !hang.causes.is_empty());
    let hang_s = if hung { figures::rank_mean(profile, figures::unreturned_s) } else { 0.0 };
    let shown = profile.analysis.findings.iter().filter(|finding| finding.seconds >= hang_s);
    let made_safe = |finding: &Finding| Finding {
        summary: safe(&finding.summary).into(),
        evidence: safe(&finding.evidence).into(),
        advice: safe(&finding.advice).into(),
        ..finding.clone()
    };
    shown.map(made_safe).collect()
}

/// A finding's one figure, in seconds; its summary gives the same as a share of the run.
pub fn stake(profile: &Profile, finding: &Finding) -> String {
    format!("{} of the run's {}", seconds(finding.seconds), seconds(figures::wall_s(profile)))
}

/// One of the POP efficiencies.
pub struct Efficiency {
    pub name: &'static str,
    /// For where no heading says that it is an efficiency, and it could be read as a share of the time.
    pub full_name: &'static str,
    pub value: String,
    pub meaning: &'static str,
}

pub fn efficiencies(profile: &Profile) -> Option<[Efficiency; 3]> {
    let of = profile.analysis.efficiency?;
    let row = |name, full_name, value, meaning| Efficiency { name, full_name, value: percent(value), meaning };
    Some([
        row("Load balance", "Load balance", of.load_balance, "the mean time outside MPI, over the greatest"),
        row(
            "Communication",
            "Communication efficiency",
            of.communication,
            "the greatest time outside MPI, over the wall time",
        ),
        row("Parallel", "Parallel efficiency", of.parallel, "load balance times communication"),
    ])
}

/// Limits that were reached, and whatever else makes a figure partial or coarse.
pub fn notes(profile: &Profile) -> Vec<String> {
    profile.notes.iter().map(|note| safe(note).into()).collect()
}

/// The MPI library, and what starting it and profiling cost.
pub fn provenance(profile: &Profile) -> Vec<String> {
    let mpi = profile.job.mpi.split_whitespace().collect::<Vec<_>>().join(" ");
    let mean = |of: fn(&Rank) -> f64| Some(figures::rank_mean(profile, of)).filter(|&time_s| time_s > 0.0).map(seconds);
    let (init, cost) = (mean(|rank| rank.init_s), mean(|rank| rank.profiler_s));
    let part = percent(profile.analysis.profiler_share);
    let lines = [
        Some(format!("MPI library: {}", safe(&mpi))),
        init.map(|time| format!("Starting MPI took {time} for each rank; that is not part of the wall time.")),
        cost.map(|time| format!("Profiling cost an estimated {time} for each rank, {part} of the run.")),
    ];
    lines.into_iter().flatten().collect()
}
