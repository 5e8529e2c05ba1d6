//! The few things most worth changing. docs/diagnosis.md states the rules and thresholds.
//!
//! No second is at stake twice: the costs with a plain cause take theirs first, and imbalance gets what is left.

mod costs;
mod imbalance;

use super::{share, useful_s};
use crate::model::{Finding, Kind, Profile, Rank, Site, Spread};
use crate::words;

/// A shorter run is mostly start-up.
const MIN_RUN_S: f64 = 0.1;
/// A finding has at stake at least this share of the run, and this time.
const MIN_SHARE: f64 = 0.1;
const MIN_STAKE_S: f64 = 0.03;

pub fn of(profile: &Profile) -> Vec<Finding> {
    let run = Run::of(profile);
    if run.wall_s < MIN_RUN_S {
        return Vec::new();
    }
    let mut findings: Vec<Finding> = [costs::file_io, costs::polling, costs::communicators, costs::tiny_messages]
        .iter()
        .filter_map(|find| find(&run))
        .filter(|finding| run.matters(finding.seconds))
        .collect();
    let explained_s = findings.iter().map(|finding| finding.seconds).sum();
    findings.extend(imbalance::of(&run, explained_s));
    findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    findings
}

/// A site, and its index in the profile.
type Indexed<'a> = (u32, &'a Site);

/// The figures that all rules share. Times are means over the ranks, unless they say otherwise.
struct Run<'a> {
    profile: &'a Profile,
    /// Of the rank that ran longest.
    wall_s: f64,
    /// Turns a sum over ranks and threads into a mean of wall time.
    scale: f64,
    /// What the busiest rank worked beyond the mean.
    surplus_s: f64,
}

/// A rank's time outside MPI. What follows the last call of an unfinished rank belongs to the hang.
fn work_s(rank: &Rank) -> f64 {
    let last_call = rank.unfinished.as_ref().and_then(|state| state.last_call.as_ref());
    (useful_s(rank) - last_call.filter(|_| rank.in_call.is_none()).map_or(0.0, |call| call.seconds)).max(0.0)
}

fn greatest_by<T>(items: impl Iterator<Item = T>, of: impl Fn(&T) -> f64) -> Option<T> {
    items.reduce(|best, next| if of(&next) > of(&best) { next } else { best })
}

impl<'a> Run<'a> {
    fn of(profile: &'a Profile) -> Self {
        let ranks = || profile.ranks.iter();
        let in_mpi_s: f64 = ranks().map(|rank| rank.mpi_s.min(rank.wall_s * rank.mpi_share)).sum();
        // Time in calls that were not recorded looks like work, so ranks compare only if all or none paused.
        let comparable = ranks().all(|rank| rank.paused) || !ranks().any(|rank| rank.paused);
        let surplus_s = ranks().map(work_s).fold(0.0, f64::max) - profile.mean(ranks().map(work_s).sum());
        Self {
            profile,
            wall_s: ranks().map(|rank| rank.wall_s).fold(0.0, f64::max),
            scale: profile.mean(share(in_mpi_s, ranks().map(|rank| rank.mpi_s).sum())),
            surplus_s: if comparable { surplus_s.max(0.0) } else { 0.0 },
        }
    }

    fn matters(&self, stake_s: f64) -> bool {
        stake_s >= MIN_STAKE_S.max(MIN_SHARE * self.wall_s)
    }

    fn percent(&self, seconds: f64) -> String {
        words::percent(share(seconds, self.wall_s))
    }

    fn kind(&self, site: &Site) -> Kind {
        self.profile.routines.get(&site.routine).map_or(Kind::Other, |routine| routine.kind)
    }

    fn polls(&self, site: &Site) -> bool {
        self.profile.routines.get(&site.routine).is_some_and(|routine| routine.successful.is_some())
    }

    fn sites(&self, chosen: impl Fn(&Site) -> bool) -> Vec<Indexed<'a>> {
        (0..).zip(&self.profile.sites).filter(|(_, site)| chosen(site)).collect()
    }

    fn time_s(&self, sites: &[Indexed]) -> f64 {
        self.scale * sites.iter().map(|(_, site)| site.time_s.sum).sum::<f64>()
    }

    fn wait_s(&self, sites: &[Indexed]) -> f64 {
        self.scale * sites.iter().map(|(_, site)| site.wait_s.sum).sum::<f64>()
    }

    /// What all ranks but one have together, if each has this much.
    fn of_the_others(&self, mean_s: f64) -> f64 {
        mean_s * self.profile.ranks.len().saturating_sub(1) as f64
    }

    /// The rank with the greatest figure, if that is well above the mean.
    fn standing_out(&self, spread: &Spread<f64>) -> Option<&'a Rank> {
        self.profile.rank(spread.max_rank).filter(|_| spread.max >= 1.5 * self.profile.mean(spread.sum))
    }
}

/// `MPI_Allreduce at solver.f90:212`.
fn call_at(site: &Site) -> String {
    format!("{} at {}", words::safe(&site.routine), words::location(&site.location))
}

/// `rank 17 on node c4`.
fn rank_on_node(rank: &Rank) -> String {
    format!("rank {} on {}", rank.rank, node(&rank.host))
}

/// `node c4`, but `node17`.
fn node(host: &str) -> String {
    format!("{}{}", if host.starts_with("node") { "" } else { "node " }, words::safe(host))
}

impl Finding {
    fn about(self, rank: Option<&Rank>, site: Option<Indexed>) -> Self {
        let (rank, host) = rank.map(|rank| (rank.rank, rank.host.clone())).unzip();
        Self { rank, ranks: words::ranges_of(rank), host, site: site.map(|(index, _)| index), ..self }
    }
}
