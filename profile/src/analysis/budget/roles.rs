//! Which ranks do the same job, and which only serve the others.
//!
//! The profile groups ranks by their exact sets of sites, which parts the edge of a grid from its middle and a sender
//! from its receiver. Here two ranks have one role if they use the same call paths or run the same functions.

use super::greatest;
use super::run::Member;
use crate::analysis::share;
use crate::model::{Breakdown, CallShare, Profile};
use std::collections::BTreeMap;

/// A rank is like another if this share of its time lies on paths, or in functions, that the other has too.
const MIN_SHARED: f64 = 0.15;
/// Fewer calls from a site are set-up or the end, which ranks of all roles pass through.
const MIN_CALLS: f64 = 3.0;
/// A rank hardly works if it has less than this share of the busiest one's time outside MPI.
const MAX_IDLE_WORK: f64 = 0.05;

/// The share of a rank's time in each of its rows.
type Shares = BTreeMap<u32, f64>;

fn shares(times: impl Iterator<Item = (u32, f64)> + Clone) -> Shares {
    let total_s: f64 = times.clone().map(|(_, seconds)| seconds).sum();
    times.map(|(index, seconds)| (index, share(seconds, total_s))).collect()
}

/// By path, or else by site.
fn calls(profile: &Profile, breakdown: &Breakdown) -> Shares {
    let spent_s = |row: &CallShare| row.time_s + row.compute_s;
    let repeated = breakdown.sites.iter().filter(|site| site.calls >= MIN_CALLS);
    let has_loop = repeated.map(spent_s).sum::<f64>() > MIN_SHARED * breakdown.sites.iter().map(spent_s).sum::<f64>();
    let counts = |site: u32| !has_loop || breakdown.site(site).is_some_and(|site| site.calls >= MIN_CALLS);
    if profile.code.paths.is_empty() {
        return shares(breakdown.sites.iter().filter(|site| counts(site.index)).map(|row| (row.index, spent_s(row))));
    }
    let site_of = |path: &CallShare| profile.code.paths.get(path.index as usize).map(|path| path.site);
    shares(breakdown.paths.iter().filter(|path| site_of(path).is_some_and(counts)).map(|row| (row.index, spent_s(row))))
}

fn functions(breakdown: &Breakdown) -> Shares {
    let mut functions = shares(breakdown.functions.iter().map(|row| (row.index, row.time_s)));
    // Every rank has a few samples in the likes of memcpy.
    functions.retain(|_, share| *share >= MIN_SHARED);
    functions
}

fn overlap(one: &Shares, other: &Shares) -> bool {
    let shared = |one: &Shares, other: &Shares| -> f64 {
        one.iter().filter(|(index, _)| other.contains_key(index)).map(|(_, share)| share).sum()
    };
    shared(one, other).max(shared(other, one)) >= MIN_SHARED
}

/// Sets each rank's role, and parts the workers from the servers. Ranks of which nothing is known share the first role.
pub fn assign<'a>(
    profile: &Profile,
    breakdowns: &[&Breakdown],
    mut members: Vec<Member<'a>>,
) -> (Vec<Member<'a>>, Vec<Member<'a>>) {
    let calls: Vec<Shares> = breakdowns.iter().map(|breakdown| calls(profile, breakdown)).collect();
    let functions: Vec<Shares> = breakdowns.iter().map(|breakdown| functions(breakdown)).collect();
    let mut roles: Vec<usize> = (0..breakdowns.len()).collect();
    for one in 0..roles.len() {
        for other in 0..one {
            let (kept, dropped) = (roles[one].min(roles[other]), roles[one].max(roles[other]));
            let is_alike = || {
                calls[one].is_empty()
                    || calls[other].is_empty()
                    || overlap(&calls[one], &calls[other])
                    || overlap(&functions[one], &functions[other])
            };
            if kept != dropped && is_alike() {
                for role in roles.iter_mut().filter(|role| **role == dropped) {
                    *role = kept;
                }
            }
        }
    }
    for member in &mut members {
        member.role = member.breakdown.map_or(0, |breakdown| roles[breakdown]);
    }

    // A server may run its clients' functions, but its calls are the other side of theirs.
    let calls_of = |rank: u32| {
        let index = members.binary_search_by_key(&rank, |member| member.rank.rank).ok()?;
        members[index].breakdown.map(|breakdown| &calls[breakdown])
    };
    let calls_differ = |one, other| calls_of(one).zip(calls_of(other)).is_some_and(|(one, other)| !overlap(one, other));
    let (stars, most_s) = (stars(profile), greatest(members.iter().map(|member| member.states.own_s())));
    let serves = |member: &Member| {
        let Some(star) = stars.get(&member.rank.rank) else { return false };
        let is_idle = member.states.own_s() < MAX_IDLE_WORK * most_s;
        let has_clients = star.answered >= 2 || (is_idle && (star.answered == 1 || star.clients.len() >= 2));
        has_clients && star.clients.iter().all(|&client| calls_differ(member.rank.rank, client))
    };
    let mut is_worker = members.iter().map(|member| !serves(member)).collect::<Vec<_>>().into_iter();
    members.into_iter().partition(|_| is_worker.next().unwrap_or(true))
}

/// The partners of a rank, all of which exchange messages with it alone.
#[derive(Default)]
struct Star {
    clients: Vec<u32>,
    /// How many of them it both sent to and received from.
    answered: usize,
}

/// By the rank in the middle.
fn stars(profile: &Profile) -> BTreeMap<u32, Star> {
    let edges = if profile.edge_block == 1 { &profile.edges[..] } else { &[] };
    let ends = || edges.iter().flat_map(|edge| [(edge.from, edge.to), (edge.to, edge.from)]);
    // For each rank, its partner if it has only one, and the number of its edges.
    let mut partners = BTreeMap::<u32, (Option<u32>, usize)>::new();
    for (rank, partner) in ends() {
        let (only, count) = partners.entry(rank).or_insert((Some(partner), 0));
        *only = only.filter(|&only| only == partner && only != rank);
        *count += 1;
    }
    let mut stars = BTreeMap::<u32, Star>::new();
    for (&client, &(only, edges)) in &partners {
        if let Some(middle) = only {
            let star = stars.entry(middle).or_default();
            star.clients.push(client);
            star.answered += usize::from(edges == 2);
        }
    }
    stars.retain(|middle, star| partners[middle].1 == star.clients.len() + star.answered);
    stars
}
