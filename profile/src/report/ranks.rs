//! The tables of ranks, and whom the reports name as late.

use super::figures::{self, Split, caused_wait_s, greatest_first, mostly_estimated};
use super::{Cell, Table, calls, verdict};
use crate::model::{LateRank, Profile, Rank, RankRange};
use crate::words;
use std::collections::BTreeMap;

/// Ranks are named as those waited for if together they caused this share of the waiting.
const NOTABLE_SHARE: f64 = 0.1;

/// Chains of waiting are shown where they raise the blame of the first rank by this factor.
const NOTABLE_GAIN: f64 = 1.1;

/// Lists of late ranks are cut at this length or above, so a tie among so many may have more members.
const SHORTEST_LIST: usize = 8;

/// From each rank's share of some waiting: `rank 2 (95%)`, or for a tie `ranks 1, 3 (about 48% each)`.
pub fn most_waited_for(shares: impl Iterator<Item = (u32, f64)> + Clone) -> Option<String> {
    let leaders = figures::leaders(shares);
    let together = Some(leaders.iter().map(|&(_, part)| part).sum::<f64>()).filter(|&part| part >= NOTABLE_SHARE)?;
    if leaders.len() >= SHORTEST_LIST && together < 0.95 {
        return None;
    }
    let part = words::percent(together / leaders.len() as f64);
    let exact = leaders.iter().all(|&(_, own)| words::percent(own) == part);
    let (about, each) = (if exact { "" } else { "about " }, if leaders.len() > 1 { " each" } else { "" });
    let ranks = words::ranks(&words::ranges_of(leaders.into_iter().map(|(rank, _)| rank)));
    Some(format!("{ranks} ({about}{part}{each})"))
}

/// The waiting that each rank caused, most first, with chains of waiting followed to their origins. A profile whose
/// analysis does not follow them has the direct waits.
pub fn blame(profile: &Profile) -> Vec<LateRank> {
    if !profile.analysis.late_ranks.is_empty() {
        return profile.analysis.late_ranks.clone();
    }
    let direct = |rank: &Rank| LateRank {
        rank: rank.rank,
        wait_s: caused_wait_s(rank),
        estimated: mostly_estimated(caused_wait_s(rank), rank.caused_wait_estimated_s),
    };
    greatest_first(profile.ranks.iter().map(direct).filter(|late| late.wait_s > 0.0).collect(), |late| late.wait_s)
}

/// The ranks of each finding that is about some, in the findings' order.
pub struct Named(Vec<Vec<RankRange>>);

impl Named {
    pub fn by_findings(profile: &Profile) -> Self {
        let findings = verdict::findings(profile).into_iter();
        let ranks = findings
            .map(|finding| if finding.ranks.is_empty() { words::ranges_of(finding.rank) } else { finding.ranks });
        Self(ranks.filter(|ranks| !ranks.is_empty()).collect())
    }

    /// Which of those findings is the first to name a rank. For one that none names, it is past the last.
    fn place(&self, rank: u32) -> usize {
        let holds = |ranges: &Vec<RankRange>| {
            ranges.get(ranges.partition_point(|range| range.last < rank)).is_some_and(|range| range.first <= rank)
        };
        self.0.iter().position(holds).unwrap_or(self.0.len())
    }

    /// Whether naming this rank as late agrees with the first of those findings, if there is one.
    pub fn agrees_on(&self, rank: u32) -> bool {
        self.place(rank) == 0
    }

    /// The ranks that have a finding to themselves.
    fn alone(&self) -> impl Iterator<Item = u32> {
        self.0.iter().filter(|ranks| words::rank_count(ranks) == 1).map(|ranks| ranks[0].first)
    }
}

/// The first rank that has a finding to itself, or else the one that caused most of the waiting.
pub fn the_late_rank(profile: &Profile) -> Option<u32> {
    const MOST: f64 = 2.0 / 3.0;
    let (named, all_s) = (Named::by_findings(profile), profile.ranks.iter().map(caused_wait_s).sum::<f64>());
    let chief = blame(profile).first().copied().filter(|late| late.wait_s > MOST * all_s && named.agrees_on(late.rank));
    named.alone().next().or(chief.map(|late| late.rank))
}

/// The ranks that findings name, and then those that caused the most waiting.
pub fn late(profile: &Profile, limit: usize) -> Table {
    let named = Named::by_findings(profile);
    let blame: BTreeMap<_, _> = blame(profile).into_iter().map(|late| (late.rank, late)).collect();
    let blamed_s = |rank: &Rank| blame.get(&rank.rank).map_or(0.0, |late| late.wait_s);
    let has_finding = |rank: &Rank| named.alone().any(|alone| alone == rank.rank);
    let late = profile.ranks.iter().filter(|rank| caused_wait_s(rank) > 0.0 || has_finding(rank)).collect();
    // The last order counts most.
    let late = greatest_first(late, |rank| caused_wait_s(rank));
    let late = greatest_first(late, |rank| blamed_s(rank));
    let late = greatest_first(late, |rank| -(named.place(rank.rank) as f64));
    let reordered = !late.iter().take(limit).is_sorted_by(|a, b| blamed_s(a) >= blamed_s(b));
    let passed_on = late.first().is_some_and(|rank| blamed_s(rank) > NOTABLE_GAIN * caused_wait_s(rank));
    let rows = late.into_iter().map(|rank| {
        let at_origin = blame.get(&rank.rank).filter(|_| passed_on);
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::wait(rank.caused_wait_s, false),
            Cell::wait(rank.caused_wait_estimated_s, true),
            Cell::percent(rank.mpi_share),
            at_origin.map(|late| Cell::wait(late.wait_s, true)).unwrap_or_default(),
        ]
    });
    let titles = ["Rank", "<Node", "In synchronizing calls", "In other calls", "Its own time in MPI", "As the origin"];
    let chains = "A rank that was late because it waited passes the blame on to the origin of the delay.";
    Table::new(&titles, rows, limit)
        .about("How long the other ranks, added together, waited for each of these.")
        .about_if(passed_on.then_some(chains))
        .about_if(reordered.then_some("The ranks that findings name come first."))
}

/// The ranks that are first in each of a few orders.
fn notable(profile: &Profile, limit: usize) -> Vec<&Rank> {
    let named: Vec<_> = Named::by_findings(profile).alone().collect();
    let blamed = |rank: &Rank| if named.contains(&rank.rank) { f64::INFINITY } else { caused_wait_s(rank) };
    let orders: [&dyn Fn(&Rank) -> f64; 4] =
        [&blamed, &|rank| rank.mpi_share, &|rank| -rank.mpi_share, &|rank| rank.wall_s];
    let (mut rest, mut notable): (Vec<_>, _) = (profile.ranks.iter().collect(), Vec::new());
    for order in orders {
        rest = greatest_first(rest, |rank| order(rank));
        notable.extend(rest.drain(..limit / orders.len()));
    }
    notable
}

/// All ranks if they are within `limit`; otherwise those that stand out.
pub fn all(profile: &Profile, limit: usize) -> Table {
    let ranks = if profile.ranks.len() > limit { notable(profile, limit) } else { profile.ranks.iter().collect() };
    let omitted = profile.ranks.len() - ranks.len();
    // Estimates are kept by routine and not by rank, so a rank's waiting is marked unless it cannot be mostly one.
    let most_estimated_s = figures::routine_sum(profile, |routine| routine.wait_estimated_s.min(routine.wait_s.max));
    let rows = ranks.into_iter().map(|rank| {
        let (split, caused_s) = (Split::of_rank(rank), caused_wait_s(rank));
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::seconds(rank.wall_s),
            Cell::share_of(rank.wall_s, rank.wall_s - split.outside, split.waiting + split.unreturned),
            Cell::wait(rank.wait_s, mostly_estimated(rank.wait_s, most_estimated_s)),
            Cell::wait(caused_s, mostly_estimated(caused_s, rank.caused_wait_estimated_s))
                .tip(format!("{} in synchronizing calls", words::seconds(rank.caused_wait_s)))
                .tip(format!("an estimated {} in other calls", words::seconds(rank.caused_wait_estimated_s))),
            if rank.partners > 0 { Cell::count(rank.partners.into()) } else { Cell::default() },
            if rank.threads > 1 { Cell::count(rank.threads.into()) } else { Cell::default() },
            Cell::bytes(rank.max_rss_kb.saturating_mul(1024)),
        ]
    });
    let titles =
        ["Rank", "<Node", "Wall time", "In MPI", "Waiting", "Others waited for it", "Partners", "Threads", "Memory"];
    let chosen = "The ranks that were waited for most, were in MPI most and least, and ran longest.";
    Table { omitted, ..Table::new(&titles, rows, limit) }
        .about_if((omitted > 0).then_some(chosen))
        .about_if(verdict::missing(profile))
        .about_if(calls::about_threads(profile))
}
