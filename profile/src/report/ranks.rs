//! The tables of ranks, and whom the reports name as late.

use super::figures::{self, Split, caused_wait_s, greatest_first, mostly_estimated};
use super::{Cell, Table, calls, verdict};
use crate::model::{Finding, LateRank, Profile, Rank, RankRange};
use crate::words;
use std::collections::BTreeMap;

/// Ranks are named as those waited for if together they caused this share of the waiting, and this many times
/// an even share.
const NOTABLE_SHARE: f64 = 0.1;
const STANDS_OUT: f64 = 1.5;

/// Lists of late ranks are cut at this length or above, so a tie among so many may have more members.
const SHORTEST_LIST: usize = 8;

/// From each rank's share of some waiting: `rank 2 with 95%`, or for a tie `ranks 1, 3 with about 48% each`.
pub fn most_waited_for(shares: impl Iterator<Item = (u32, f64)> + Clone, ranks: usize) -> Option<String> {
    let leaders = figures::leaders(shares);
    let together = Some(leaders.iter().map(|&(_, part)| part).sum::<f64>()).filter(|&part| part >= NOTABLE_SHARE)?;
    let even_share = leaders.len() as f64 / ranks as f64;
    if together < STANDS_OUT * even_share || leaders.len() >= SHORTEST_LIST && together < 0.95 {
        return None;
    }
    let part = words::percent(together / leaders.len() as f64);
    let exact = leaders.iter().all(|&(_, own)| words::percent(own) == part);
    let (about, each) = (if exact { "" } else { "about " }, if leaders.len() > 1 { " each" } else { "" });
    let ranks = words::ranks(&words::ranges_of(leaders.into_iter().map(|(rank, _)| rank)));
    Some(format!("{ranks} with {about}{part}{each}"))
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

/// The ranks that a finding is about.
pub fn of_finding(finding: &Finding) -> Vec<RankRange> {
    if finding.ranks.is_empty() { words::ranges_of(finding.rank) } else { finding.ranks.clone() }
}

/// The ranks of each finding that sets some apart from the others, in the findings' order.
pub fn named_by_findings(profile: &Profile) -> Vec<Vec<RankRange>> {
    let mut named: Vec<_> = verdict::findings(profile).iter().map(of_finding).collect();
    named.retain(|ranks| (1..profile.ranks.len() as u64).contains(&words::rank_count(ranks)));
    named
}

/// The ranks to set beside the others: those of the first finding that names some.
pub fn late(profile: &Profile) -> Vec<RankRange> {
    named_by_findings(profile).into_iter().next().unwrap_or_default()
}

/// All ranks if they are within `limit`. Otherwise those that findings name or that caused the most waiting, then those
/// that were in MPI most and least.
fn chosen(profile: &Profile, blamed_s: impl Fn(&Rank) -> f64, limit: usize) -> Vec<&Rank> {
    let mut rest: Vec<_> = profile.ranks.iter().collect();
    if rest.len() <= limit {
        return rest;
    }
    let named = named_by_findings(profile);
    let first_finding = |rank: &Rank| {
        let holds = |ranges: &Vec<RankRange>| {
            let after = ranges.get(ranges.partition_point(|range| range.last < rank.rank));
            after.is_some_and(|range| range.first <= rank.rank)
        };
        named.iter().position(holds).unwrap_or(named.len())
    };
    // The last order counts most.
    rest = greatest_first(rest, |rank| blamed_s(rank));
    rest = greatest_first(rest, |rank| -(first_finding(rank) as f64));
    let mut chosen: Vec<_> = rest.drain(..limit / 2).collect();
    rest = greatest_first(rest, |rank| rank.mpi_share);
    chosen.extend(rest.drain(..limit / 4));
    chosen.extend(rest.into_iter().rev().take(limit / 4));
    chosen
}

pub fn all(profile: &Profile, limit: usize) -> Table {
    let blame: BTreeMap<_, _> = blame(profile).into_iter().map(|late| (late.rank, late)).collect();
    let ranks = chosen(profile, |rank| blame.get(&rank.rank).map_or(0.0, |late| late.wait_s), limit);
    let (omitted, wall_s) = (profile.ranks.len() - ranks.len(), figures::wall_s(profile));
    // Estimates are kept by routine and not by rank, so a rank's waiting is marked unless it cannot be mostly one.
    let most_estimated_s = figures::routine_sum(profile, |routine| routine.wait_estimated_s.min(routine.wait_s.max));
    let rows = ranks.into_iter().map(|rank| {
        let split = Split::of_rank(rank);
        let caused = blame.get(&rank.rank).map(|late| Cell::time(late.wait_s, late.estimated, wall_s));
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::seconds(split.outside),
            Cell::split(rank.wall_s, [0.0, split.transfer, split.waiting, split.unreturned]),
            Cell::time(rank.wait_s, mostly_estimated(rank.wait_s, most_estimated_s), wall_s),
            caused
                .unwrap_or_default()
                .tip(format!("{} directly, in synchronizing calls", words::seconds(rank.caused_wait_s)))
                .tip(format!("an estimated {} directly, in other calls", words::seconds(rank.caused_wait_estimated_s))),
            Cell::seconds(rank.wall_s),
            if rank.partners > 0 { Cell::count(rank.partners.into()) } else { Cell::default() },
            if rank.threads > 1 { Cell::count(rank.threads.into()) } else { Cell::default() },
            Cell::bytes(rank.max_rss_kb.saturating_mul(1024)),
        ]
    });
    let titles = [
        "Rank",
        "<Node",
        "Outside MPI",
        "In MPI",
        "Waiting",
        "Waiting caused",
        "Wall time",
        "Partners",
        "Threads",
        "Memory",
    ];
    let table = Table { omitted, ..Table::new(&titles, rows, limit) };
    let caused = "Waiting caused is the waiting, summed over all ranks, that began with this one.";
    let has_caused = table.named_rows().any(|row| !row.text("Waiting caused").is_empty());
    table
        .about_if(has_caused.then_some(caused))
        .about_if((omitted > 0).then_some("First come the ranks that were late, then those most and least in MPI."))
        .about_if(verdict::missing(profile))
        .about_if(calls::about_threads(profile))
}

/// The chief columns of [`all`], for a job of several ranks.
pub fn briefly(profile: &Profile, limit: usize) -> Table {
    if profile.job.ranks <= 1 {
        return Table::default();
    }
    all(profile, limit).without(&["Wall time", "Partners"])
}
