//! The tables of ranks, and whom the reports name as late.

use super::figures::{self, Split, caused_wait_s, mostly_estimated};
use super::{Cell, Table, calls, verdict};
use crate::model::{Profile, Rank};
use crate::words;

/// Ranks are named as those waited for if together they caused this share of the waiting.
const NOTABLE_SHARE: f64 = 0.1;

/// From each rank's share of some waiting: `rank 2 (95%)`, or for a tie `ranks 1, 3 (about 48% each)`.
pub fn most_waited_for(shares: impl Iterator<Item = (u32, f64)> + Clone) -> Option<String> {
    let leaders = figures::leaders(shares);
    let together = Some(leaders.iter().map(|&(_, part)| part).sum::<f64>()).filter(|&part| part >= NOTABLE_SHARE)?;
    let part = words::percent(together / leaders.len() as f64);
    let exact = leaders.iter().all(|&(_, own)| words::percent(own) == part);
    let (about, each) = (if exact { "" } else { "about " }, if leaders.len() > 1 { " each" } else { "" });
    let ranks = words::ranks(&words::ranges_of(leaders.into_iter().map(|(rank, _)| rank)));
    Some(format!("{ranks} ({about}{part}{each})"))
}

/// The number of the first finding that is about a rank.
fn finding_on(profile: &Profile) -> impl Fn(&Rank) -> Option<usize> {
    let named: Vec<_> = verdict::findings(profile).into_iter().map(|finding| finding.rank).collect();
    move |rank| named.iter().position(|&named| named == Some(rank.rank)).map(|index| index + 1)
}

/// The rank that the first finding on a rank names, or else the one that alone caused most of the waiting.
pub fn the_late_rank(profile: &Profile) -> Option<u32> {
    verdict::findings(profile).iter().find_map(|finding| finding.rank).or_else(|| {
        let all_s: f64 = profile.ranks.iter().map(caused_wait_s).sum();
        match figures::leaders(profile.ranks.iter().map(|rank| (rank.rank, caused_wait_s(rank))))[..] {
            [(rank, caused_s)] if caused_s > all_s / 2.0 => Some(rank),
            _ => None,
        }
    })
}

/// The ranks that the others waited for longest. Those that findings name come first.
pub fn late(profile: &Profile, limit: usize) -> Table {
    let finding_on = finding_on(profile);
    let mut late: Vec<_> = profile.ranks.iter().map(|rank| (rank, finding_on(rank))).collect();
    late.retain(|&(rank, _)| caused_wait_s(rank) > 0.0);
    late.sort_by(|(a, on_a), (b, on_b)| {
        on_a.unwrap_or(usize::MAX).cmp(&on_b.unwrap_or(usize::MAX)).then(caused_wait_s(b).total_cmp(&caused_wait_s(a)))
    });
    let reordered = !late.is_sorted_by(|a, b| caused_wait_s(a.0) >= caused_wait_s(b.0));
    let rows = late.into_iter().map(|(rank, finding)| {
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::wait(rank.caused_wait_s, false),
            Cell::wait(rank.caused_wait_estimated_s, true),
            Cell::percent(rank.mpi_share),
            finding.filter(|_| reordered).map(|number| Cell::count(number as u64)).unwrap_or_default(),
        ]
    });
    let titles = ["Rank", "<Node", "In synchronizing calls", "In other calls", "Its own time in MPI", "Finding"];
    let chains = "A rank may be late because it was itself kept waiting, so those that findings name come first.";
    Table::new(&titles, rows, limit)
        .about("How long the other ranks, added together, waited for each of these.")
        .about_if(reordered.then_some(chains))
}

/// The ranks that are first in each of a few orders.
fn notable(profile: &Profile, limit: usize) -> Vec<&Rank> {
    let finding_on = finding_on(profile);
    let blamed = |rank: &Rank| if finding_on(rank).is_some() { f64::INFINITY } else { caused_wait_s(rank) };
    let orders: [&dyn Fn(&Rank) -> f64; 4] =
        [&blamed, &|rank| rank.mpi_share, &|rank| -rank.mpi_share, &|rank| rank.wall_s];
    let (mut rest, mut notable): (Vec<_>, _) = (profile.ranks.iter().collect(), Vec::new());
    for order in orders {
        let most_first = |a: &&Rank, b: &&Rank| order(b).total_cmp(&order(a)).then(a.rank.cmp(&b.rank));
        let (chosen, ..) = rest.select_nth_unstable_by(limit / orders.len(), most_first);
        chosen.sort_by(most_first);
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
