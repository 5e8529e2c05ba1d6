//! Ranks that are stuck in a collective, and the members that keep them there.
//!
//! Members make their collective calls on a communicator in one order, so their counts say who has not arrived.

use super::{call_with_callers, capitalized, stack_of, stuck_call, whereabouts, without_peers};
use crate::ledger::checks::is_window_or_file_collective;
use crate::model::{Call, Kind, Rank};
use crate::names::Names;
use crate::words;
use std::collections::{BTreeMap, BTreeSet};

/// Ranks may leave a rooted collective while others still move its data, but hardly for this long.
const LONG_TRANSFER_S: f64 = 0.5;

/// A member of a communicator, and how many blocking collectives it has entered there.
type Member<'a> = (&'a Rank, u64);

pub fn causes(names: &Names) -> Vec<String> {
    let profile = names.profile;
    let mut members = BTreeMap::<&String, Vec<Member>>::new();
    for rank in &profile.ranks {
        for (key, &count) in rank.unfinished.iter().flat_map(|state| &state.collectives) {
            members.entry(key).or_default().push((rank, count));
        }
    }
    for (key, runs) in &profile.finalized_members {
        for run in runs {
            let from = &profile.ranks[profile.ranks.partition_point(|rank| rank.rank < run.ranks.first)..];
            let ranks = from.iter().take_while(|rank| rank.rank <= run.ranks.last);
            members.entry(key).or_default().extend(ranks.map(|rank| (rank, run.collectives)));
        }
    }
    let explain = |(key, mut members): (&String, Vec<Member>)| {
        members.sort_by_key(|(rank, _)| rank.rank);
        // Rooted collectives are not counted while recording is off. All that is known then is who is in one now.
        let counted = profile.job.options.excluded.is_empty() && !members.iter().any(|(rank, _)| rank.paused);
        for (rank, count) in members.iter_mut().filter(|_| !counted) {
            *count = is_in_collective_on(rank, key).into();
        }
        cause(names, key, &members, counted)
    };
    members.into_iter().filter_map(explain).collect()
}

fn ranks_in<'a>(ranks: impl IntoIterator<Item = &'a Rank>) -> String {
    words::ranks(&words::ranges_of(ranks.into_iter().map(|rank| rank.rank)))
}

fn is_in_collective_on(rank: &Rank, key: &String) -> bool {
    rank.in_call.as_ref().is_some_and(|call| {
        call.communicator.as_ref() == Some(key)
            && (matches!(call.kind, Kind::Synchronizing | Kind::Rooted | Kind::Collective)
                || is_window_or_file_collective(&call.routine))
    })
}

fn cause(names: &Names, key: &String, members: &[Member], counted: bool) -> Option<String> {
    let profile = names.profile;
    let stuck_here = |rank| stuck_call(profile, rank).filter(|_| is_in_collective_on(rank, key));
    // Ranks in later collectives wait for those in the earliest.
    let number = members.iter().filter(|(rank, _)| stuck_here(rank).is_some()).map(|&(_, count)| count).min()?;
    let at_number = members.iter().filter(|&&(_, count)| count == number);
    let stuck: Vec<(&Rank, &Call)> = at_number.filter_map(|&(rank, _)| Some((rank, stuck_here(rank)?))).collect();
    let row = profile.communicators.iter().find(|row| row.key.as_ref() == Some(key));
    let communicator = match row {
        Some(row) => words::communicator_in_sentence(row),
        None if members.len() == profile.job.ranks as usize => "a communicator of all ranks".into(),
        None => "their communicator".into(),
    };
    let which = match counted {
        true => format!("collective call {} on {communicator}", words::count(number)),
        false => format!("a collective call on {communicator}"),
    };

    let variants: BTreeSet<_> = stuck.iter().map(|(_, call)| (&call.routine, call.peer)).collect();
    // The two groups of an intercommunicator name the root differently.
    let roots_compare = row.map_or(stuck.iter().all(|(_, call)| call.peer.is_some()), |row| row.remote_size.is_none());
    if (counted || stuck.len() == members.len()) && variants.len() > 1 {
        let places = whereabouts(names, stuck.iter().map(|&(rank, _)| rank));
        if stuck.iter().any(|(_, call)| call.routine != stuck[0].1.routine) {
            return Some(format!(
                "The ranks disagree on {which}, so some skipped a collective or made another ({places})."
            ));
        } else if roots_compare {
            return Some(format!("The ranks name different roots in {which} ({places})."));
        }
    }

    if !counted && variants.len() > 1 {
        return None;
    }
    let verb = if stuck.len() == 1 { "waits" } else { "wait" };
    let (first, waiters) = (stuck[0], || stuck.iter().map(|&(rank, _)| rank));
    let call = match waiters().all(|rank| stack_of(rank) == stack_of(first.0)) {
        true => call_with_callers(names, &without_peers(first.1), stack_of(first.0)),
        false => format!("{} ({})", words::safe(&first.1.routine), whereabouts(names, waiters())),
    };
    let waiting = format!("{} {verb} in {call}, {which}", ranks_in(waiters()));
    let with = |chosen: &dyn Fn(&Member) -> bool| -> Vec<&Rank> {
        members.iter().filter(|member| chosen(member)).map(|&(rank, _)| rank).collect()
    };
    let behind = with(&|&(_, count)| count < number);
    let past = with(&|&(rank, count)| count > number || (count == number && !is_in_collective_on(rank, key)));
    let size = row.map_or(0, |row| row.size as usize);

    let reason = if !behind.is_empty() && behind.iter().all(|rank| rank.unfinished.is_none()) {
        format!("{} skipped this or an earlier one and went on to MPI_Finalize", ranks_in(behind))
    } else if !behind.is_empty() {
        let absent = match (counted, behind.len()) {
            (true, _) => "never reached it",
            (false, 1) => "is elsewhere",
            (false, _) => "are elsewhere",
        };
        format!("{} {absent} ({})", ranks_in(behind.iter().copied()), whereabouts(names, behind.into_iter()))
    } else if members.len() < size && !profile.missing_ranks.is_empty() {
        format!("{} left no ledger and may not have reached it", words::ranks(&profile.missing_ranks))
    } else if !past.is_empty() && stuck[0].1.kind == Kind::Synchronizing {
        let (ranks, places) = (ranks_in(past.iter().copied()), whereabouts(names, past.into_iter()));
        format!("{ranks} got past that count, probably by skipping it and making another ({places})")
    } else if stuck[0].1.kind == Kind::Rooted && stuck[0].1.seconds >= LONG_TRANSFER_S && !past.is_empty() {
        let (ranks, places) = (ranks_in(past.iter().copied()), whereabouts(names, past.into_iter()));
        format!("{ranks} got past it, probably by naming another root or making another collective call ({places})")
    } else {
        return None;
    };
    Some(capitalized(&format!("{waiting}, but {reason}.")))
}
