//! The reports' sentences: what ran, what happened to it, what to change, and how far to trust the figures.
//!
//! All text from here is [`safe`].

use super::{Cell, Table, figures, hot_spots};
use crate::analysis::MIN_RUN_S;
use crate::model::{Finding, Hang, Part, Profile, Rank, RankRange};
use crate::names::{Names, Origin, SourceLocation};
use crate::words::{self, percent, safe, seconds};
use std::collections::BTreeMap;

/// With less than this share of the run in MPI, nothing there is worth changing.
const LITTLE_MPI: f64 = 0.1;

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

/// Names the ranks that left no ledger, for the tables in which they could pass for idle ones.
pub fn missing(profile: &Profile) -> Option<String> {
    let missing = &profile.missing_ranks;
    if missing.is_empty() {
        return None;
    }
    Some(format!("The figures leave out {}, which left no ledger.", words::ranks(missing)))
}

/// What the figures of a partial profile lack.
pub fn incompleteness(profile: &Profile) -> Option<String> {
    let unfinished = || "The job had not finished, so the figures cover only the run up to then.".into();
    if profile.complete { None } else { Some(missing(profile).unwrap_or_else(unfinished)) }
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

/// The findings to show. Beside a hang that cost more than it does, a finding would only blame the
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

/// What following a finding's advice would save: `750 ms of the run's 2.29 s`.
pub fn saving(profile: &Profile, finding: &Finding) -> String {
    let saving = match finding.bounds.map(|bounds| [bounds.least_s, bounds.most_s]) {
        Some([0.0, most_s]) => format!("up to {}", seconds(most_s)),
        Some([least_s, most_s]) => format!("between {} and {}", seconds(least_s), seconds(most_s)),
        None => seconds(finding.seconds),
    };
    format!("{saving} of the run's {}", seconds(figures::wall_s(profile)))
}

/// A warning or a finding, as the views show either.
pub struct Advice {
    /// `Warning`, or such as `Finding 2`.
    pub label: String,
    pub summary: String,
    /// Any of these three may be empty.
    pub evidence: String,
    pub advice: String,
    pub saving: String,
    /// The ranks that a finding sets apart.
    pub late_ranks: Vec<RankRange>,
    pub is_warning: bool,
}

/// The warnings, since they may undo all else that the report says, and then the findings.
pub fn advice(profile: &Profile) -> Vec<Advice> {
    let warnings = profile.analysis.warnings.iter().map(|warning| Advice {
        label: "Warning".into(),
        summary: safe(&warning.summary).into(),
        evidence: safe(&warning.evidence).into(),
        advice: safe(&warning.advice).into(),
        saving: String::new(),
        late_ranks: Vec::new(),
        is_warning: true,
    });
    let findings = (1..).zip(findings(profile)).map(|(number, finding)| Advice {
        label: format!("Finding {number}"),
        saving: saving(profile, &finding),
        late_ranks: super::ranks::of_finding(&finding),
        summary: finding.summary,
        evidence: finding.evidence,
        advice: finding.advice,
        is_warning: false,
    });
    warnings.chain(findings).collect()
}

/// What is said of a finished job in place of findings.
pub fn without_findings(profile: &Profile) -> Option<String> {
    if !profile.complete || !findings(profile).is_empty() || profile.called_routines().next().is_none() {
        return None;
    }
    let in_mpi = profile.analysis.budget.iter().filter(|entry| matches!(entry.part, Part::Transfer | Part::Waiting));
    let verdict = match in_mpi.map(|entry| entry.seconds).sum::<f64>() < LITTLE_MPI * figures::wall_s(profile) {
        _ if figures::wall_s(profile) < MIN_RUN_S => "The run is too short for findings.",
        true if profile.analysis.warnings.is_empty() => "Nothing in MPI is worth changing.",
        true => "MPI takes little of the time.",
        false => "No single cause of lost time is large enough to report.",
    };
    let spots = hot_spots::briefly(profile).map(|spots| format!(" Most time is in {spots}."));
    Some(format!("{verdict}{}", spots.unwrap_or_default()))
}

/// Limits that were reached, and whatever else makes a figure partial or coarse.
pub fn notes(profile: &Profile) -> Vec<String> {
    profile.notes.iter().map(|note| safe(note).into()).chain(lack_of_symbols(profile)).collect()
}

/// One hint, for the module of the user's own whose unnamed code has most time.
fn lack_of_symbols(profile: &Profile) -> Option<String> {
    const NOTABLE: f64 = 0.05;
    let names = Names::new(profile);
    let sites = (0..).zip(&profile.sites).map(|(index, site)| (site.time_s.sum, index));
    let long_sites = sites.take_while(|&(time_s, _)| profile.mean(time_s) >= NOTABLE / 10.0 * figures::wall_s(profile));
    let calls = long_sites.filter_map(|(time_s, index)| Some((time_s, names.of_site(index)?)));
    let functions = profile.code.functions.iter().map(|row| (row.time_s.sum, names.of_location(&row.location)));
    let mut by_module = BTreeMap::<&str, f64>::new();
    for (time_s, SourceLocation { own, .. }) in calls.chain(functions) {
        if let Some(module) = own.location.module.as_deref().filter(|_| own.origin == Origin::Own && !own.is_named()) {
            *by_module.entry(module).or_default() += profile.mean(time_s);
        }
    }
    let (module, time_s) = by_module.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    if time_s > NOTABLE * figures::wall_s(profile) {
        Some(format!(
            "Code in {} is shown by its address. For names and lines, build it with -g or install its debug symbols, \
             and use `fpmpi run` or `fpmpi report`.",
            safe(words::module_name(module))
        ))
    } else {
        None
    }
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
        cost.map(|time| {
            format!("Profiling, with its start and end, cost an estimated {time} for each rank: {part} of the run.")
        }),
    ];
    lines.into_iter().flatten().collect()
}
