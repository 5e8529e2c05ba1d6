//! Findings about ranks that wait because others have more to do.

use super::{Indexed, Run, call_at, greatest_by, node, rank_on_node, work_s};
use crate::analysis::share;
use crate::model::{Finding, FindingKind, Kind, Rank, Site};
use crate::words::{self, percent, seconds};

/// Suspects stand apart if the gap below them is this share of their lead over the others' mean.
const MIN_GAP: f64 = 0.75;
/// Rank 0 works alone if the others do at most this share of its work.
const MAX_WORK_BESIDE_ROOT: f64 = 0.2;

/// Estimates are less sure than measurements, so they must add up to this share of the run to be a finding alone.
const MIN_ESTIMATED_SHARE: f64 = 0.3;
/// MPI spins while it waits, so ranks with less processor time than this share of their time in MPI lacked cores.
const STARVED_BELOW: f64 = 0.7;

/// The findings on what is left of the time in MPI after `explained_s`.
pub fn of(run: &Run, explained_s: f64) -> Vec<Finding> {
    let profile = run.profile;
    let Some(busiest) = greatest_by(profile.ranks.iter(), |rank| work_s(rank)) else { return Vec::new() };
    let blocking = run.sites(|site| !run.polls(site) && run.kind(site) != Kind::File);
    let left_s = (run.time_s(&run.sites(|_| true)) - explained_s).max(0.0);
    // A rank that is done early waits inside MPI_Finalize, after its wall time.
    let mean_wall_s = profile.mean(profile.ranks.iter().map(|rank| rank.wall_s).sum());
    let at_end_s = if profile.complete { run.wall_s - mean_wall_s } else { 0.0 };
    let steady_s = run.surplus_s.min(left_s + at_end_s);

    // Where ranks take turns at being late, their totals are equal and only the waits show it. Nobody can wait for
    // more work than the others did.
    let synchronizing = run.sites(|site| run.kind(site) == Kind::Synchronizing);
    let others_work_s = run.of_the_others(profile.mean(profile.ranks.iter().map(work_s).sum()));
    let in_turns_s = run.wait_s(&synchronizing).min(left_s).min(others_work_s);
    // Ranks that lack cores also wait for one another's time in MPI.
    let anywhere_s =
        run.wait_s(&blocking).min(if processor_share_if_starved(run).is_some() { left_s } else { others_work_s });
    let only_estimates_show_it =
        explained_s == 0.0 && anywhere_s >= (MIN_ESTIMATED_SHARE * run.wall_s).max(2.0 * steady_s.max(in_turns_s));

    let case = Case { run, busiest, blocking, stake_s: steady_s };
    let culprit = if run.matters(steady_s) { case.slow_rank().or_else(|| case.slow_node()) } else { None };
    let rest = match culprit {
        Some(Finding { site, .. }) => {
            let elsewhere = synchronizing.into_iter().filter(|(index, _)| Some(*index) != site).collect::<Vec<_>>();
            let stake_s = (in_turns_s - steady_s).min(run.wait_s(&elsewhere));
            Case { stake_s, blocking: elsewhere, ..case }.in_turns()
        }
        None if only_estimates_show_it => Case { stake_s: anywhere_s, ..case }.in_turns(),
        None if steady_s >= in_turns_s / 2.0 => Case { stake_s: steady_s.max(in_turns_s), ..case }.uneven(),
        None => Case { stake_s: in_turns_s, blocking: synchronizing, ..case }.in_turns(),
    };
    culprit.into_iter().chain(rest).collect()
}

/// The share of a core that a rank got, if the ranks seem to have lacked cores.
fn processor_share_if_starved(run: &Run) -> Option<f64> {
    let total = |of: fn(&Rank) -> f64| run.profile.ranks.iter().map(of).sum::<f64>();
    let processor_s = total(|rank| rank.user_s + rank.system_s);
    // Processor time includes MPI_Init.
    let starved = processor_s > 0.0 && processor_s < STARVED_BELOW * total(|rank| rank.wall_s * rank.mpi_share);
    starved.then(|| share(processor_s, total(|rank| rank.wall_s + rank.init_s)))
}

struct Case<'a> {
    run: &'a Run<'a>,
    busiest: &'a Rank,
    /// The sites where ranks may have waited.
    blocking: Vec<Indexed<'a>>,
    stake_s: f64,
}

/// The wait at a site that is known to have been for the suspects.
fn blamed_s(site: &Site, suspect: impl Fn(u32) -> bool) -> f64 {
    site.late_ranks.iter().filter(|late| suspect(late.rank)).map(|late| late.wait_s).sum()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

impl<'a> Case<'a> {
    /// The work of the suspects and of the others, each in rising order.
    fn work_of(&self, suspect: impl Fn(&Rank) -> bool) -> [Vec<f64>; 2] {
        [true, false].map(|wanted| {
            let ranks = self.run.profile.ranks.iter();
            let mut work: Vec<f64> = ranks.filter(|rank| suspect(rank) == wanted).map(work_s).collect();
            work.sort_by(f64::total_cmp);
            work
        })
    }

    /// The mean work of the suspects and of the others, if three quarters of the suspects stand apart.
    fn standing_apart(&self, suspect: impl Fn(&Rank) -> bool) -> Option<(f64, f64)> {
        let [suspects, others] = self.work_of(suspect);
        let lower_quartile = *suspects.get(suspects.len().saturating_sub(1) / 4)?;
        let gap = lower_quartile - others.last()?;
        (gap > 0.0 && gap >= MIN_GAP * (lower_quartile - mean(&others))).then(|| (mean(&suspects), mean(&others)))
    }

    /// Where the time was lost, and a sentence on it that names `whom`.
    fn summary(&self, suspect: impl Fn(u32) -> bool, whom: &str) -> (Option<Indexed<'a>>, String) {
        let (run, sites) = (self.run, || self.blocking.iter().copied());
        let sizeable = |sum_s: f64| run.scale * sum_s >= self.stake_s / 10.0;
        let waited = greatest_by(sites(), |(_, site)| site.wait_s.sum + 2.0 * blamed_s(site, &suspect));
        if let Some(top @ (_, site)) = waited.filter(|(_, site)| sizeable(site.wait_s.sum)) {
            let about = if site.wait_estimated_s > site.wait_s.sum / 2.0 { "An estimated " } else { "" };
            let for_whom = match share(blamed_s(site, &suspect), site.wait_s.sum) {
                _ if whom.is_empty() => ", for different ranks in turn".into(),
                0.85.. => format!(", nearly all of it for {whom}"),
                0.5.. => format!(", most of it for {whom}"),
                part @ 0.2.. => format!(", {} of it for {whom}", percent(part)),
                _ => format!("; the most work falls to {whom}"),
            };
            let part = run.percent(run.scale * site.wait_s.sum);
            return (Some(top), format!("{about}{part} of the run is waiting in {}{for_whom}.", call_at(site)));
        }
        // No wait was recorded, so the time shows where it lay.
        let longest = greatest_by(sites(), |(_, site)| site.time_s.sum).filter(|(_, site)| sizeable(site.time_s.sum));
        let place = longest.map(|(_, site)| format!(", chiefly in {}", call_at(site))).unwrap_or_default();
        let whom = if whom.is_empty() { "late ranks" } else { whom };
        (longest, format!("{} of the run is lost in waiting for {whom}{place}.", run.percent(self.stake_s)))
    }

    fn finding(&self, kind: FindingKind, summary: String, evidence: String, advice: &str) -> Finding {
        Finding { kind, seconds: self.stake_s, summary, evidence, advice: advice.into(), ..Finding::default() }
    }

    /// Whether the others wait for the busiest rank because it serves them all.
    fn is_root(&self, its_work_s: f64, others_work_s: f64) -> bool {
        let (profile, rank) = (self.run.profile, self.busiest.rank);
        let blamed = |chosen: &dyn Fn(&Site) -> bool| {
            let sites = self.blocking.iter().filter(|(_, site)| chosen(site));
            sites.map(|(_, site)| blamed_s(site, |late| late == rank)).sum::<f64>()
        };
        let as_root = blamed(&|site| self.run.kind(site) == Kind::Rooted) > blamed(&|_| true) / 2.0;
        let alone = rank == 0 && others_work_s <= MAX_WORK_BESIDE_ROOT * its_work_s;
        // Among three ranks, the middle of a chain would look like a hub.
        let hub = profile.job.ranks > 3
            && profile.edge_block == 1
            && profile.edges.len() + 1 >= profile.job.ranks as usize
            && profile.edges.iter().all(|edge| edge.from == rank || edge.to == rank);
        as_root || alone || hub
    }

    fn slow_rank(&self) -> Option<Finding> {
        let rank = self.busiest;
        let (its_work_s, others_work_s) = self.standing_apart(|other| other.rank == rank.rank)?;
        let evidence = format!(
            "Rank {} spent {} outside MPI, and the other ranks {} on average.",
            rank.rank,
            seconds(its_work_s),
            seconds(others_work_s)
        );
        let (kind, whom, advice) = if self.is_root(its_work_s, others_work_s) {
            let advice = "Share out what the root does alone, such as reading input, writing results or a serial \
                          step, or let the other ranks work meanwhile.";
            (FindingKind::SerialRoot, format!("the serial work of {}", rank_on_node(rank)), advice)
        } else {
            let advice = "Check whether this rank gets more work than the others. If not, look at its core: another \
                          process or rank may be bound to it.";
            (FindingKind::SlowRank, rank_on_node(rank), advice)
        };
        let (site, summary) = self.summary(|late| late == rank.rank, &whom);
        Some(self.finding(kind, summary, evidence, advice).about(Some(rank), site))
    }

    fn slow_node(&self) -> Option<Finding> {
        let (profile, host) = (self.run.profile, &self.busiest.host);
        let (its_work_s, others_work_s) = self.standing_apart(|rank| rank.host == *host)?;
        let ranks = words::ranges_of(profile.ranks.iter().filter(|rank| rank.host == *host).map(|rank| rank.rank));
        let on_node = |late| profile.rank(late).is_some_and(|rank| rank.host == *host);
        let (site, summary) = self.summary(on_node, &format!("{} on {}", words::ranks(&ranks), node(host)));
        let evidence = format!(
            "The ranks of that node spent {} outside MPI on average, and those of other nodes {}.",
            seconds(its_work_s),
            seconds(others_work_s)
        );
        let advice = "Run again without this node. If the same ranks are slow elsewhere, they have more work; if not, \
                      look on the node for other processes, throttling or too many ranks.";
        Some(self.finding(FindingKind::SlowNode, summary, evidence, advice).about(Some(self.busiest), site))
    }

    fn uneven(&self) -> Option<Finding> {
        let [work, _] = self.work_of(|_| true);
        let least_s = *work.first().filter(|_| self.run.matters(self.stake_s))?;
        let (site, summary) = self.summary(|late| late == self.busiest.rank, &rank_on_node(self.busiest));
        let evidence = format!(
            "The time outside MPI ranges from {} to {} on rank {}; the mean is {}.",
            seconds(least_s),
            seconds(work_s(self.busiest)),
            self.busiest.rank,
            seconds(mean(&work))
        );
        let advice = "Divide the work more evenly: by its cost rather than its size, or in smaller pieces on demand.";
        Some(self.finding(FindingKind::LoadImbalance, summary, evidence, advice).about(Some(self.busiest), site))
    }

    fn in_turns(&self) -> Option<Finding> {
        let run = self.run;
        let (_, site) =
            greatest_by(self.blocking.iter(), |(_, site)| site.wait_s.sum).filter(|_| run.matters(self.stake_s))?;
        let late = site.late_ranks.first().filter(|late| late.wait_s >= 0.75 * site.wait_s.sum);
        let late = late.and_then(|late| run.profile.rank(late.rank));
        let whom = late.map(rank_on_node).unwrap_or_default();
        let (site, summary) = self.summary(|rank| late.is_some_and(|late| late.rank == rank), &whom);
        let waited =
            format!("Each rank waited {} that the ranks' totals of work do not explain", seconds(self.stake_s));
        let (evidence, advice) = match processor_share_if_starved(run) {
            Some(part) => (
                format!("{waited}, and was running for only {} of the time.", percent(part)),
                "The ranks seem to share cores, with each other or with other processes. Give each a core of its own \
                 and measure again; if they have one, balance each step by itself.",
            ),
            None => (
                format!("{waited}, so who is late changes along the run."),
                "Balance each step by itself, synchronize less often, or overlap the waiting with work.",
            ),
        };
        Some(self.finding(FindingKind::LoadImbalance, summary, evidence, advice).about(late, site))
    }
}
