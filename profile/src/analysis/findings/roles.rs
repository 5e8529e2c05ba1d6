//! Which ranks do the same job, so that their work can be compared.
//!
//! The profile groups ranks by their exact sets of sites. That parts the edge of a grid from its middle, and joins a
//! master and its workers behind one wrapper. Here two ranks are alike if one spends its time on paths that both have.

use super::account::Account;
use crate::model::{Breakdown, CallShare, Profile};
use std::collections::{BTreeMap, BTreeSet};

/// A rank is like another if this share of its time lies on paths that the other has too.
const MIN_SHARED: f64 = 0.15;
/// Fewer calls from a site are set-up or the end, which ranks of all roles pass through.
const MIN_CALLS: f64 = 3.0;
/// A rank that works less than this share of the busiest one's work may be a server without being a hub.
const MAX_SERVER_WORK: f64 = 0.05;

/// The share of a rank's time at each of its paths, or else of its sites.
fn habits(profile: &Profile, breakdown: &Breakdown) -> BTreeMap<u32, f64> {
    let spent_s = |row: &CallShare| row.time_s + row.work_s;
    let repeated = || breakdown.sites.iter().filter(|site| site.calls >= MIN_CALLS);
    let has_loop = repeated().map(spent_s).sum::<f64>() > breakdown.sites.iter().map(spent_s).sum::<f64>() / 5.0;
    let counts = |site: u32| !has_loop || breakdown.site(site).is_some_and(|site| site.calls >= MIN_CALLS);
    let site_of = |path: u32| profile.code.paths.get(path as usize).map(|path| path.site);
    let rows: Vec<&CallShare> = match profile.code.paths.is_empty() {
        true => breakdown.sites.iter().filter(|site| counts(site.index)).collect(),
        false => breakdown.paths.iter().filter(|path| site_of(path.index).is_some_and(counts)).collect(),
    };
    let total_s: f64 = rows.iter().copied().map(spent_s).sum();
    rows.iter().map(|row| (row.index, crate::analysis::share(spent_s(row), total_s))).collect()
}

/// For each set of habits, the first one that it is joined to through like ones.
fn join(habits: &[BTreeMap<u32, f64>]) -> Vec<usize> {
    let is_like = |one: usize, other: usize| {
        let shared = habits[one].iter().filter(|(index, _)| habits[other].contains_key(index));
        habits[one].is_empty() || shared.map(|(_, share)| share).sum::<f64>() >= MIN_SHARED
    };
    let mut groups: Vec<usize> = (0..habits.len()).collect();
    for one in 0..habits.len() {
        for other in 0..one {
            let (kept, dropped) = (groups[one].min(groups[other]), groups[one].max(groups[other]));
            if kept != dropped && (is_like(one, other) || is_like(other, one)) {
                groups.iter_mut().filter(|group| **group == dropped).for_each(|group| *group = kept);
            }
        }
    }
    groups
}

/// Sets each account's `role` and `serves`. Ranks of which nothing is known share the first role.
pub fn assign(profile: &Profile, accounts: &mut [Account], busiest: usize) {
    let code = &profile.code;
    // A role's mean stands in for the ranks that have no breakdown of their own.
    let unlisted = accounts.iter().filter(|account| code.rank(account.rank.rank).is_none());
    let signatures: BTreeSet<u32> = unlisted.map(|account| account.rank.role).collect();
    let means: Vec<_> = code.roles.iter().filter(|role| signatures.contains(&role.signature)).collect();
    let breakdowns = means.iter().map(|role| &role.mean).chain(code.ranks.iter().map(|row| &row.breakdown));
    let groups = join(&breakdowns.map(|breakdown| habits(profile, breakdown)).collect::<Vec<_>>());
    let mut sizes = vec![0; groups.len().max(1)];
    for account in accounts.iter_mut() {
        let own = code.ranks.binary_search_by_key(&account.rank.rank, |row| row.rank).ok().map(|at| means.len() + at);
        let place = own.or_else(|| means.iter().position(|role| role.signature == account.rank.role));
        account.role = place.map_or(0, |place| groups[place]);
        sizes[account.role] += 1;
    }

    let most_work_s = accounts[busiest].own_s;
    for (index, account) in accounts.iter_mut().enumerate() {
        if index != busiest && sizes[account.role] == 1 {
            let Partners { answered, senders, is_hub } = partners(profile, account.rank.rank);
            let is_idle = account.own_s < MAX_SERVER_WORK * most_work_s;
            account.serves = (is_hub && answered >= 2) || (is_idle && (answered >= 1 || senders >= 2));
        }
    }
}

pub struct Partners {
    /// The ranks that it both sent to and received from.
    pub answered: usize,
    senders: usize,
    /// Every message of the job is to it or from it.
    pub is_hub: bool,
}

pub fn partners(profile: &Profile, rank: u32) -> Partners {
    let edges = if profile.edge_block == 1 { &profile.edges[..] } else { &[] };
    let senders: BTreeSet<u32> = edges.iter().filter(|edge| edge.to == rank).map(|edge| edge.from).collect();
    Partners {
        answered: edges.iter().filter(|edge| edge.from == rank && senders.contains(&edge.to)).count(),
        senders: senders.len(),
        is_hub: !edges.is_empty() && edges.iter().all(|edge| edge.from == rank || edge.to == rank),
    }
}
