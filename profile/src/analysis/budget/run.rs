//! The figures that all causes share.

use super::states::States;
use super::{greatest, greatest_by, least, mean, roles};
use crate::analysis::evidence::CallSite;
use crate::analysis::{efficiency, share};
use crate::model::{Breakdown, CallShare, Kind, Profile, Rank, Routine, Site, Spread};
use std::collections::BTreeMap;

/// A rank that has lost its core inside a call gets it back within about this time.
pub const TIME_SLICE_S: f64 = 10e-3;

/// A rank, with where its time went.
pub struct Member<'a> {
    pub rank: &'a Rank,
    pub states: States,
    /// An index into `Run::breakdowns`. A large job keeps few, so it may be that of the most similar rank.
    pub breakdown: Option<usize>,
    /// The same for ranks that do the same job.
    pub role: usize,
}

/// A site of the profile, with its index and its routine.
#[derive(Clone, Copy)]
pub struct SiteRow<'a> {
    pub index: u32,
    pub site: &'a Site,
    pub routine: &'a Routine,
}

pub struct Run<'a> {
    pub profile: &'a Profile,
    /// Of the rank that ran longest.
    pub wall_s: f64,
    /// The ranks whose waiting is a loss, in rank order. There is at least one.
    pub workers: Vec<Member<'a>>,
    /// The ranks that only hand out work or serve requests.
    pub servers: Vec<Member<'a>>,
    /// Those of single ranks, and the means of groups of ranks, that stand for some rank.
    pub breakdowns: Vec<&'a Breakdown>,
    /// The ranks recorded the same part of the run, so their times can be compared.
    pub ranks_compare: bool,
    /// Turns a sum over the calls of all ranks and threads into a mean of wall time.
    scale: f64,
}

impl<'a> Run<'a> {
    /// None if no time was recorded.
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let ranks = || profile.ranks.iter();
        let wall_s = Some(greatest(ranks().map(|rank| rank.wall_s))).filter(|&wall_s| wall_s > 0.0)?;
        let polls = super::states::polling_sites(profile);
        let most_formatting_s = super::own_io::most_formatting_s(profile);
        let member = |rank| Member {
            rank,
            states: States::of(profile, rank, wall_s, most_formatting_s, &polls),
            breakdown: None,
            role: 0,
        };
        let mut members: Vec<Member> = ranks().map(member).collect();
        let breakdowns = assign_breakdowns(profile, &mut members);
        let (workers, servers) = roles::assign(profile, &breakdowns, members);
        let in_mpi_s: f64 = ranks().map(|rank| rank.mpi_s.min(rank.wall_s * rank.mpi_share)).sum();
        let scale = profile.mean(share(in_mpi_s, ranks().map(|rank| rank.mpi_s).sum()));
        let ranks_compare = efficiency::ranks_paused_alike(profile);
        Some(Self { profile, wall_s, workers, servers, breakdowns, ranks_compare, scale })
    }

    /// The mean over the workers.
    pub fn mean(&self, of: impl Fn(&Member) -> f64) -> f64 {
        mean(self.workers.iter().map(of))
    }

    /// The worker with the most to do outside MPI.
    pub fn busiest(&self) -> &Member<'a> {
        greatest_by(&self.workers, |rank| rank.states.own_s()).unwrap_or(&self.workers[0])
    }

    /// The least that any worker waits.
    pub fn least_waiting_s(&self) -> f64 {
        least(self.workers.iter().map(|rank| rank.states.waiting_s))
    }

    /// What the mean rank waits because its partners queue for cores outside MPI.
    pub fn waiting_for_queued_partners_s(&self) -> f64 {
        let mean_s = self.mean(|worker| worker.states.queued_s);
        mean_s.max(greatest(self.workers.iter().map(|worker| worker.states.queued_s)) - mean_s)
    }

    /// A breakdown's rows: by call path if the profile has any, and otherwise by site.
    pub fn rows<'b>(&self, breakdown: &'b Breakdown) -> &'b [CallShare] {
        if self.profile.code.paths.is_empty() { &breakdown.sites } else { &breakdown.paths }
    }

    /// The call of one of [`Self::rows`].
    pub fn call_of_row(&self, row: u32) -> Option<CallSite> {
        if self.profile.code.paths.is_empty() {
            return self.site(row).map(|row| CallSite { site: row.index, path: None });
        }
        let site = self.site(self.profile.code.paths.get(row as usize)?.site)?;
        Some(CallSite { site: site.index, path: Some(row) })
    }

    /// The site of one of [`Self::rows`].
    pub fn site_of_row(&self, row: u32) -> Option<SiteRow<'a>> {
        self.site(self.call_of_row(row)?.site)
    }

    /// A site, on the path that took longest.
    pub fn call_at(&self, site: SiteRow) -> CallSite {
        let paths = (0..).zip(&self.profile.code.paths).filter(|(_, path)| path.site == site.index);
        CallSite { site: site.index, path: greatest_by(paths, |(_, path)| path.time_s.sum).map(|(index, _)| index) }
    }

    /// How many callers the paths of two calls have in common, from the outermost inwards.
    pub fn shared_callers(&self, one: CallSite, other: CallSite) -> usize {
        let callers = |call: CallSite| call.path.into_iter().flat_map(|path| self.callers(path).skip(1));
        callers(one).filter(|&node| callers(other).any(|other| other == node)).count()
    }

    /// The indices into `code.nodes` from a path's call outwards.
    pub fn callers(&self, path: u32) -> impl Iterator<Item = u32> + use<'a> {
        let code = &self.profile.code;
        let caller = |&node: &u32| code.nodes.get(node as usize)?.caller.filter(|&caller| caller < node);
        std::iter::successors(code.paths.get(path as usize).map(|path| path.node), caller)
    }

    pub fn site(&self, index: u32) -> Option<SiteRow<'a>> {
        let site = self.profile.sites.get(index as usize)?;
        Some(SiteRow { index, site, routine: self.profile.routines.get(&site.routine)? })
    }

    pub fn sites(&self, chosen: impl Fn(SiteRow) -> bool) -> Vec<SiteRow<'a>> {
        (0..self.profile.sites.len() as u32).filter_map(|index| self.site(index)).filter(|&row| chosen(row)).collect()
    }

    /// The mean rank's part of a sum over all ranks' calls.
    pub fn per_rank_s(&self, sum_s: f64) -> f64 {
        self.scale * sum_s
    }

    pub fn waiting_s(&self, sites: &[SiteRow]) -> f64 {
        self.per_rank_s(sites.iter().map(|row| row.site.wait_s.sum).sum())
    }

    pub fn transfer_s(&self, sites: &[SiteRow]) -> f64 {
        self.per_rank_s(sites.iter().map(|row| (row.site.time_s.sum - row.site.wait_s.sum).max(0.0)).sum())
    }

    /// The mean rank's waiting at these sites in single waits of at least `length_s`. It tells waiting for another
    /// rank's computing from the many short waits that any network causes.
    pub fn long_waits_s(&self, sites: &[SiteRow], length_s: f64) -> f64 {
        let mut by_routine = BTreeMap::<&str, (&Routine, f64)>::new();
        for SiteRow { site, routine, .. } in sites {
            by_routine.entry(&site.routine).or_insert((routine, 0.0)).1 += site.wait_s.sum;
        }
        let long_s = |(routine, wait_s): (&Routine, f64)| match (&routine.latency, routine.successful) {
            (Some(latency), None) if !latency.buckets.is_empty() => {
                let short = latency.buckets.iter().filter(|bucket| bucket.to_s <= length_s);
                let short_s: f64 = short.map(|bucket| bucket.calls as f64 * bucket.to_s).sum();
                let has_long_calls = latency.buckets.iter().any(|bucket| bucket.to_s > length_s);
                if has_long_calls { wait_s.min(routine.time_s.sum - short_s).max(0.0) } else { 0.0 }
            }
            // A run of failed polls is one wait.
            (_, successes) if routine.wait_s.sum >= length_s * successes.unwrap_or(routine.calls).sum as f64 => wait_s,
            _ => 0.0,
        };
        self.per_rank_s(by_routine.into_values().map(long_s).sum())
    }

    /// Likewise, without what a partner that has lost its core could account for: that delays a call by a time slice
    /// or so, and all calls by no more than it was queued.
    pub fn waits_for_work_s(&self, sites: &[SiteRow], length_s: f64) -> f64 {
        let queued_s = greatest(self.workers.iter().map(|worker| worker.states.all_queued_s));
        self.long_waits_s(sites, length_s.max(2.0 * TIME_SLICE_S)).max(self.long_waits_s(sites, length_s) - queued_s)
    }

    /// The call in which the ranks wait most.
    pub fn chief_wait(&self, sites: &[SiteRow]) -> Option<CallSite> {
        let waits = sites.iter().filter(|row| row.site.wait_s.sum > 0.0 && row.routine.kind != Kind::File);
        greatest_by(waits, |row| row.site.wait_s.sum).map(|&row| self.call_at(row))
    }

    /// The rank with the greatest figure, if that is half as much again as the mean.
    pub fn standing_out(&self, spread: &Spread<f64>) -> Vec<u32> {
        if spread.max >= 1.5 * self.profile.mean(spread.sum) { vec![spread.max_rank] } else { Vec::new() }
    }
}

/// Gives each rank its own breakdown, or else the nearest in time of the ranks that call the same sites and their mean.
fn assign_breakdowns<'a>(profile: &'a Profile, members: &mut [Member]) -> Vec<&'a Breakdown> {
    struct StandIn<'a> {
        breakdown: &'a Breakdown,
        computing_s: f64,
        blocked_s: f64,
        index: Option<usize>,
    }
    let mut breakdowns = Vec::new();
    let mut stand_ins = BTreeMap::<u32, Vec<StandIn>>::new();
    let mut sums = BTreeMap::<u32, (f64, f64)>::new();
    for member in members.iter_mut() {
        let States { computing_s, blocked_s, .. } = member.states;
        let sum = sums.entry(member.rank.role).or_default();
        *sum = (sum.0 + computing_s, sum.1 + blocked_s);
        if let Some(breakdown) = profile.code.rank(member.rank.rank) {
            member.breakdown = Some(breakdowns.len());
            breakdowns.push(breakdown);
            let stand_in = StandIn { breakdown, computing_s, blocked_s, index: member.breakdown };
            stand_ins.entry(member.rank.role).or_default().push(stand_in);
        }
    }
    for role in &profile.code.roles {
        let (count, sum) = (f64::from(role.count.max(1)), sums.get(&role.signature).copied().unwrap_or_default());
        let stand_in =
            StandIn { breakdown: &role.mean, computing_s: sum.0 / count, blocked_s: sum.1 / count, index: None };
        stand_ins.entry(role.signature).or_default().push(stand_in);
    }

    for member in members.iter_mut().filter(|member| member.breakdown.is_none()) {
        let States { computing_s, blocked_s, .. } = member.states;
        let nearness =
            |other: &&mut StandIn| -(other.computing_s - computing_s).abs() - (other.blocked_s - blocked_s).abs();
        let Some(nearest) = greatest_by(stand_ins.get_mut(&member.rank.role).into_iter().flatten(), nearness) else {
            continue;
        };
        if nearest.index.is_none() {
            nearest.index = Some(breakdowns.len());
            breakdowns.push(nearest.breakdown);
        }
        member.breakdown = nearest.index;
    }
    breakdowns
}
