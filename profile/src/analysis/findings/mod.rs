//! The few things most worth changing. docs/diagnosis.md states the rules and thresholds.
//!
//! A cause is named only on evidence. The rules run in a fixed order, and the waiting that one explains is not there
//! for the next: a lack of cores, late ranks, what the calls themselves cost, ranks that take turns, and the rest.

mod account;
mod code;
mod cores;
mod costs;
mod late;
mod lateness;
mod names;
mod reason;
mod roles;
mod run;
mod stall;
mod transfers;
mod turns;

use crate::model::{Breakdown, Finding, FindingKind, Profile, Rank};
use crate::words;
use code::Mean;
use run::Run;

/// A shorter run is mostly start-up.
const MIN_RUN_S: f64 = 0.1;

/// A finding, and how much of the mean rank's time in MPI it accounts for.
struct Found {
    finding: Finding,
    explains_s: f64,
}

type Rule = fn(&Run) -> Option<Found>;

const RULES: [Rule; 11] = [
    cores::shared,
    late::latest,
    late::behind_the_latest,
    costs::file_io,
    costs::communicators,
    costs::tiny_messages,
    transfers::large,
    stall::in_a_call,
    turns::in_turns,
    costs::polling,
    turns::unexplained,
];

pub fn of(profile: &Profile) -> Vec<Finding> {
    let Some(mut run) = Run::of(profile).filter(|run| run.wall_s >= MIN_RUN_S) else { return Vec::new() };
    for rule in RULES {
        if let Some(found) = rule(&run).filter(|found| run.matters(found.finding.seconds)) {
            run.explained_s += found.explains_s;
            run.findings.push(found.finding);
        }
    }
    run.findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    run.findings
}

/// The mean of the ranks that the findings compare this one with: the rest of its role, or else all that work, but
/// for those that a finding names together with it.
pub fn peers(profile: &Profile, rank: u32) -> Option<Breakdown> {
    let run = Run::of(profile)?;
    let role = run.accounts.iter().find(|account| account.rank.rank == rank)?.role;
    let about_work = profile.analysis.findings.iter().filter(|finding| finding.kind != FindingKind::SharedCores);
    let finding = about_work.into_iter().find(|finding| finding.names(rank));
    let is_named = |other: u32| other == rank || finding.is_some_and(|finding| finding.names(other));
    let others = run.workers().filter(|other| !is_named(other.rank.rank));
    let has_role = others.clone().any(|other| other.role == role);
    let peers = others.filter(|other| other.role == role || !has_role);
    let (by_site, by_path) = (Mean::by(&run, peers.clone(), false), Mean::by(&run, peers, true));
    (!by_site.calls.is_empty()).then(|| Breakdown {
        computing: Vec::new(),
        sites: by_site.calls.into_values().collect(),
        paths: by_path.calls.into_values().collect(),
        functions: by_site.functions.into_values().collect(),
        final_work_s: by_site.final_work_s,
    })
}

fn greatest_by<T>(items: impl IntoIterator<Item = T>, of: impl Fn(&T) -> f64) -> Option<T> {
    items.into_iter().reduce(|best, next| if of(&next) > of(&best) { next } else { best })
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    sum / f64::from(count.max(1))
}

impl Finding {
    fn names(&self, rank: u32) -> bool {
        let after = self.ranks.partition_point(|range| range.first <= rank);
        self.ranks[..after].last().is_some_and(|range| rank <= range.last)
    }

    /// Says which ranks it is about.
    fn about<'a>(self, ranks: impl IntoIterator<Item = &'a Rank>) -> Self {
        let mut ranks: Vec<&Rank> = ranks.into_iter().collect();
        ranks.sort_by_key(|rank| rank.rank);
        let host = ranks.first().map(|first| &first.host).filter(|&host| ranks.iter().all(|rank| rank.host == *host));
        Self {
            rank: if let [only] = ranks[..] { Some(only.rank) } else { None },
            host: host.cloned(),
            ranks: words::ranges_of(ranks.iter().map(|rank| rank.rank)),
            ..self
        }
    }

    /// For a finding whose seconds every rank spends in MPI.
    fn of_every_rank(self) -> Option<Found> {
        Some(Found { explains_s: self.seconds, finding: self })
    }
}
