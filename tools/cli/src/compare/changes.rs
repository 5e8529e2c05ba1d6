//! What differs between two profiles. Times are means over the ranks; calls and bytes are sums.

use super::causes::{self, CodeChange, PartChange};
use super::{paths, sites};
use fpmpi_profile::model::{Location, Profile, Routine, Site};
use fpmpi_profile::report::stacks::{Stack, Times, has_callers};
use fpmpi_profile::report::{calls, figures};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pair<T> {
    pub before: T,
    pub after: T,
}

impl<T> Pair<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Pair<U> {
        Pair { before: convert(self.before), after: convert(self.after) }
    }

    pub fn zip<U>(self, other: Pair<U>) -> Pair<(T, U)> {
        Pair { before: (self.before, other.before), after: (self.after, other.after) }
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { before: &self.before, after: &self.after }
    }
}

impl Pair<f64> {
    pub fn change(self) -> f64 {
        self.after - self.before
    }

    /// A change of time, which is none below half a nanosecond: that is rounding.
    pub fn change_s(self) -> f64 {
        if self.change().abs() < 0.5e-9 { 0.0 } else { self.change() }
    }

    /// The change as a share of the earlier figure; infinite for a figure that is new.
    pub fn growth(self) -> f64 {
        if self.before == self.after { 0.0 } else { self.change() / self.before }
    }
}

/// The figures of a routine, a call site or a whole job.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    pub time_s: Pair<f64>,
    pub wait_s: Pair<f64>,
    pub calls: Pair<u64>,
    pub bytes_sent: Pair<u64>,
    pub bytes_received: Pair<u64>,
}

/// Sums over ranks: time and waiting, then calls, bytes sent and bytes received.
type Sums = ([f64; 2], [u64; 3]);

fn routine_sums(routine: &Routine) -> Sums {
    ([routine.time_s.sum, routine.wait_s.sum], [routine.calls.sum, routine.bytes_sent.sum, routine.bytes_received.sum])
}

fn site_sums(site: &Site) -> Sums {
    ([site.time_s.sum, site.wait_s.sum], [site.calls.sum, site.bytes_sent, site.bytes_received])
}

impl Figures {
    fn new(profiles: Pair<&Profile>, rows: Pair<Vec<Sums>>) -> Self {
        let time = |index: usize| {
            let sums = rows.as_ref().map(|rows| rows.iter().fold(0.0, |sum, row| sum + row.0[index]));
            profiles.zip(sums).map(|(profile, sum)| profile.mean(sum))
        };
        let count = |index: usize| rows.as_ref().map(|rows| rows.iter().map(|row| row.1[index]).sum());
        Self { time_s: time(0), wait_s: time(1), calls: count(0), bytes_sent: count(1), bytes_received: count(2) }
    }

    pub fn counts_changed(&self) -> bool {
        [self.calls, self.bytes_sent, self.bytes_received].iter().any(|count| count.before != count.after)
    }

    fn changed(&self) -> bool {
        self.time_s.change_s() != 0.0 || self.counts_changed()
    }
}

#[derive(Debug, Serialize)]
pub struct RoutineChange {
    pub routine: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub struct SiteChange {
    pub routine: String,
    /// Null in the profile that lacks the site.
    pub location: Pair<Option<Location>>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize)]
pub struct PathChange {
    pub routine: String,
    /// The frames that tell it from the other paths, innermost first, in the later profile if that has it.
    pub callers: Vec<String>,
    /// All its functions, outermost first, and then its routine.
    pub functions: Vec<String>,
    pub time_s: Pair<f64>,
    pub wait_s: Pair<f64>,
    /// The time outside MPI before these calls.
    #[serde(rename = "work_s")]
    pub compute_s: Pair<f64>,
    /// Most of its time in MPI, or of the computing before it, was sampled in one of the profiles.
    pub time_sampled: bool,
    #[serde(rename = "work_sampled")]
    pub compute_sampled: bool,
}

impl PathChange {
    fn size(&self) -> f64 {
        self.time_s.change_s().abs().max(self.compute_s.change_s().abs())
    }
}

#[derive(Debug, Serialize)]
pub struct RankChange {
    pub rank: u32,
    pub in_mpi_s: Pair<f64>,
    pub outside_mpi_s: Pair<f64>,
    pub caused_wait_s: Pair<f64>,
}

impl RankChange {
    /// A rank that computes longer makes the others wait, so a change on either side of MPI counts.
    pub fn size(&self) -> f64 {
        self.in_mpi_s.change_s().abs().max(self.outside_mpi_s.change_s().abs())
    }
}

/// The lists hold only what changed, with the largest change of time first.
#[derive(Debug, Serialize)]
pub struct Changes {
    pub rank_count: Pair<u32>,
    pub complete: Pair<bool>,
    pub wall_s: Pair<f64>,
    /// Every part that either run has, in the budget's order.
    pub budget: Vec<PartChange>,
    pub code: Vec<CodeChange>,
    pub mpi: Figures,
    pub routines: Vec<RoutineChange>,
    pub sites: Vec<SiteChange>,
    /// Empty unless both profiles have call paths.
    pub paths: Vec<PathChange>,
    /// Empty unless both jobs had the same number of ranks.
    pub ranks: Vec<RankChange>,
}

impl Changes {
    pub fn between(profiles: Pair<&Profile>) -> Self {
        let all = profiles.map(|profile| profile.called_routines().map(|(_, routine)| routine_sums(routine)).collect());
        Self {
            rank_count: profiles.map(|profile| profile.job.ranks),
            complete: profiles.map(|profile| profile.complete),
            wall_s: profiles.map(figures::wall_s),
            budget: causes::parts(profiles),
            code: causes::code(profiles),
            mpi: Figures::new(profiles, all),
            routines: largest_first(routines(profiles), |row| &row.figures),
            sites: largest_first(call_sites(profiles), |row| &row.figures),
            paths: call_paths(profiles),
            ranks: ranks(profiles),
        }
    }
}

fn largest_first<T>(mut rows: Vec<T>, figures: fn(&T) -> &Figures) -> Vec<T> {
    rows.retain(|row| figures(row).changed());
    rows.sort_by(|a, b| figures(b).time_s.change().abs().total_cmp(&figures(a).time_s.change().abs()));
    rows
}

fn routines(profiles: Pair<&Profile>) -> Vec<RoutineChange> {
    let called = profiles.before.called_routines().chain(profiles.after.called_routines());
    let names: BTreeSet<_> = called.map(|(name, _)| name).collect();
    let change = |name: &str| {
        let rows = profiles.map(|profile| profile.routines.get(name).map(routine_sums).into_iter().collect());
        RoutineChange { routine: name.into(), figures: Figures::new(profiles, rows) }
    };
    names.into_iter().map(change).collect()
}

fn call_sites(profiles: Pair<&Profile>) -> Vec<SiteChange> {
    let change = |matched: sites::Match| {
        let first = matched.as_ref().map(|sites| sites.first().copied());
        Some(SiteChange {
            routine: first.after.or(first.before)?.routine.clone(),
            location: first.map(|site| site.map(|site| site.location.clone())),
            figures: Figures::new(profiles, matched.map(|sites| sites.into_iter().map(site_sums).collect())),
        })
    };
    sites::matches(profiles.map(|profile| &profile.sites[..])).into_iter().filter_map(change).collect()
}

fn call_paths(profiles: Pair<&Profile>) -> Vec<PathChange> {
    if !has_callers(profiles.before) || !has_callers(profiles.after) {
        return Vec::new();
    }
    let change = |matched: paths::Match| {
        let named = matched.after.first().or(matched.before.first())?;
        let times = matched.as_ref().map(|stacks: &Vec<Stack>| {
            let mut sum = Times::default();
            for stack in stacks {
                sum.add(stack.times);
            }
            sum
        });
        let mean = |of: fn(Times) -> f64| profiles.zip(times).map(|(profile, times)| profile.mean(of(times)));
        let either = |holds: fn(&Times) -> bool| holds(&times.before) || holds(&times.after);
        let callers = named.called_from().into_iter().map(|frame| frame.brief());
        Some(PathChange {
            routine: named.site.routine.clone(),
            callers: [calls::label(named.lead().location)].into_iter().chain(callers).collect(),
            functions: named.names(),
            time_s: mean(|times| times.time_s),
            wait_s: mean(|times| times.wait_s),
            compute_s: mean(|times| times.compute_s),
            time_sampled: either(Times::is_sampled),
            compute_sampled: either(|times| figures::mostly_estimated(times.compute_s, times.compute_sampled_s)),
        })
    };
    let mut changes: Vec<_> = paths::matches(profiles).into_iter().filter_map(change).collect();
    changes.retain(|change| change.size() > 0.0);
    changes.sort_by(|a, b| b.size().total_cmp(&a.size()));
    changes
}

fn ranks(profiles: Pair<&Profile>) -> Vec<RankChange> {
    if profiles.before.job.ranks != profiles.after.job.ranks {
        return Vec::new();
    }
    let both = profiles
        .before
        .ranks
        .iter()
        .filter_map(|before| Some(Pair { before, after: profiles.after.rank(before.rank)? }));
    let changes = both.map(|rank| RankChange {
        rank: rank.before.rank,
        in_mpi_s: rank.map(|rank| rank.wall_s * rank.mpi_share),
        outside_mpi_s: rank.map(|rank| figures::Split::of_rank(rank).outside),
        caused_wait_s: rank.map(figures::caused_wait_s),
    });
    let mut changes: Vec<_> = changes.filter(|change| change.size() > 0.0).collect();
    changes.sort_by(|a, b| b.size().total_cmp(&a.size()));
    changes
}
