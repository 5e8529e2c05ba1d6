//! How an unfinished job ended, where its ranks were, and why they could not go on.

mod collectives;
mod fate;
mod first_end;
mod messages;
mod stacks;

use crate::model::{Call, Ending, Fate, Hang, HangGroup, Profile, Rank};
use crate::names::Names;
use crate::words::{self, capitalized, seconds};
use fate::Story;
use first_end::FirstEnd;
use stacks::{call_with_callers, stack_of};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Ledgers are not written at one instant, so a younger call proves nothing: a healthy exchange can look like a cycle.
const STUCK_AFTER_S: f64 = 0.1;
/// Past this many different peers and tags at one place, its ranks share a group.
const MAX_GROUPS_AT_A_PLACE: usize = 8;
/// How many causes of each sort are spelled out.
const MAX_CAUSES: usize = 6;
/// The state of a rank that was killed or crashed before the others.
const DEAD: &str = "died";

pub fn of(profile: &Profile) -> Option<Hang> {
    profile.ranks.iter().find(|rank| rank.unfinished.is_some())?;
    let names = &Names::new(profile);
    let (messages, first) = (messages::Waits::of(names), first_end::of(profile));
    let deadlocks: Vec<String> = [messages.wrong_tags(), messages.cycles()].into_iter().flat_map(abridged).collect();
    // Who ends a deadlocked job is a guess that is not worth making.
    let is_guess = |first: &FirstEnd| {
        matches!(first, FirstEnd::Died { is_certain: false, .. } | FirstEnd::Missing | FirstEnd::Unknown)
    };
    let first = first.filter(|first| deadlocks.is_empty() || !is_guess(first));
    let is_over = profile.ranks.iter().any(|rank| rank.unfinished.as_ref().is_some_and(|state| state.has_ended()));

    let story = match &first {
        Some(first) => Some(fate::of_first_end(profile, first)),
        None if is_over && deadlocks.is_empty() => fate::of_progress(profile),
        None => None,
    };
    let (fate, causes) = match story {
        Some(Story { fate, sentences }) => (fate, [sentences, deadlocks].concat()),
        None => {
            let waits = [collectives::causes(names), messages.idle_peers()].into_iter().flat_map(abridged);
            let causes: Vec<String> = deadlocks.into_iter().chain(waits).collect();
            (if causes.is_empty() { Fate::Unknown } else { Fate::Hung }, causes)
        }
    };

    // A rank that died is not "outside MPI", nor waiting in its last call.
    let dead = match &first {
        Some(FirstEnd::Died { ranks, .. }) => ranks.as_slice(),
        _ => &[],
    };
    let is_dead = |rank: &Rank| !dead.is_empty() && first.as_ref().is_some_and(|first| first.includes(rank.rank));
    let mut groups = groups(names, profile.ranks.iter().filter(|rank| !is_dead(rank)));
    if let Some(rank) = dead.first() {
        let ranks = words::ranges_of(dead.iter().map(|rank| rank.rank));
        let place = if dead.len() == 1 { fate::position(profile, rank) } else { String::new() };
        groups.push(HangGroup { ranks, state: format!("{DEAD}{place}") });
        groups.sort_by_key(|group| (Reverse(words::rank_count(&group.ranks)), group.ranks[0].first));
    }
    Some(Hang { groups, causes, tree: stacks::tree(names, is_dead), fate: is_over.then_some(fate) })
}

fn abridged(mut causes: Vec<String>) -> Vec<String> {
    if causes.len() > MAX_CAUSES {
        let rest = causes.split_off(MAX_CAUSES).len();
        causes.push(format!("The same goes for {}.", words::counted(rest as u64, "more case")));
    }
    causes
}

#[derive(Clone, Copy)]
enum RankState<'a> {
    Finalized,
    Inside(&'a Call),
    Polling(&'a Call),
    /// With its last call.
    Outside(Option<&'a Call>),
    /// It called `MPI_Abort` or exited.
    Gone(Option<&'a Call>),
}

fn state_of<'a>(profile: &Profile, rank: &'a Rank) -> RankState<'a> {
    let Some(state) = &rank.unfinished else { return RankState::Finalized };
    let polls = |call: &Call| profile.routines.get(&call.routine).is_some_and(|row| row.successful.is_some());
    match (rank.in_call.as_deref(), state.last_call.as_ref()) {
        (None, last) if matches!(state.ending, Ending::Abort | Ending::Exit) => RankState::Gone(last),
        (Some(call), _) if state.ending == Ending::Abort => RankState::Gone(Some(call)),
        (Some(call), _) | (None, Some(call)) if polls(call) && crate::polling::is_recent(call.seconds) => {
            RankState::Polling(call)
        }
        (Some(call), _) => RankState::Inside(call),
        (None, last) => RankState::Outside(last),
    }
}

/// The call that a rank has been in for long enough to count as stuck.
fn stuck_call<'a>(profile: &Profile, rank: &'a Rank) -> Option<&'a Call> {
    match state_of(profile, rank) {
        RankState::Inside(call) if call.seconds >= STUCK_AFTER_S => Some(call),
        _ => None,
    }
}

/// A rank's state in words, in two parts that go before and after its duration.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct State(String, String);

/// What a rank outside MPI was doing, as far as that is known.
fn outside(rank: &Rank) -> String {
    let state = rank.unfinished.as_deref();
    words::outside(state.and_then(|state| state.activity), state.and_then(|state| state.function.as_ref()))
}

/// `detail` gives the call with or without its peers.
fn state(names: &Names, rank: &Rank, detail: fn(&Call) -> Call) -> (State, Option<f64>) {
    let describe = |call: &Call| call_with_callers(names, &detail(call), stack_of(rank));
    let after = |call: Option<&Call>| call.map(|call| format!(", after {}", describe(call))).unwrap_or_default();
    let (before, duration_s, after) = match state_of(names.profile, rank) {
        RankState::Finalized => ("reached MPI_Finalize".into(), None, String::new()),
        RankState::Inside(call) => (describe(call), Some(call.seconds), String::new()),
        RankState::Polling(call) => (format!("polling with {}", describe(call)), None, String::new()),
        RankState::Outside(last) => (outside(rank), last.map(|call| call.seconds), after(last)),
        RankState::Gone(call) => {
            let ending = rank.unfinished.as_deref().map(words::ending).unwrap_or_default();
            match call.filter(|_| rank.in_call.is_some()) {
                Some(call) if call.routine == "MPI_Abort" => {
                    (ending, None, call.location.iter().map(|at| format!(" at {}", words::location(at))).collect())
                }
                Some(call) => (ending, None, format!(", during {}", describe(call))),
                None => (ending, None, after(call)),
            }
        }
    };
    (State(before, after), duration_s)
}

fn without_peers(call: &Call) -> Call {
    Call { routine: call.routine.clone(), location: call.location.clone(), ..Call::default() }
}

fn group(State(before, after): State, members: &[(&Rank, Option<f64>)]) -> HangGroup {
    let durations = || members.iter().filter_map(|&(_, duration_s)| duration_s);
    let duration = match durations().reduce(f64::min).zip(durations().reduce(f64::max)) {
        Some((least, most)) if most > 1.25 * least => format!(" for {} to {}", seconds(least), seconds(most)),
        Some((least, _)) if least > 0.0 => format!(" for {}", seconds(least)),
        _ => String::new(),
    };
    let ranks = words::ranges_of(members.iter().map(|(rank, _)| rank.rank));
    HangGroup { ranks, state: format!("{before}{duration}{after}") }
}

/// Sorts ranks, which come in rising order, by where they were.
fn groups<'a>(names: &Names, ranks: impl Iterator<Item = &'a Rank>) -> Vec<HangGroup> {
    let by_state = |ranks: &mut dyn Iterator<Item = &'a Rank>, describe| {
        let mut sorted = BTreeMap::<State, Vec<(&Rank, Option<f64>)>>::new();
        for rank in ranks {
            let (state, duration_s) = state(names, rank, describe);
            sorted.entry(state).or_default().push((rank, duration_s));
        }
        sorted
    };
    let mut groups = Vec::new();
    for (coarse, members) in by_state(&mut { ranks }, without_peers) {
        let fine = by_state(&mut members.iter().map(|&(rank, _)| rank), Call::clone);
        if fine.len() > MAX_GROUPS_AT_A_PLACE {
            groups.push(group(coarse, &members));
        } else {
            groups.extend(fine.into_iter().map(|(state, members)| group(state, &members)));
        }
    }
    groups.sort_by_key(|group| (Reverse(words::rank_count(&group.ranks)), group.ranks[0].first));
    groups
}

/// Such as `rank 3: MPI_Recv from 2 at halo.c:41 for 14.0 min; rank 5: reached MPI_Finalize`.
fn whereabouts<'a>(names: &Names, ranks: impl Iterator<Item = &'a Rank>) -> String {
    let groups = groups(names, ranks);
    let shown = groups.iter().take(3).map(|group| format!("{}: {}", words::ranks(&group.ranks), group.state));
    shown.chain((groups.len() > 3).then(|| "and others".into())).collect::<Vec<_>>().join("; ")
}
