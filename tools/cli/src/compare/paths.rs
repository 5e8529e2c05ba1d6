//! Finds the same call path in two profiles, even if the program was edited and built again in between.

use super::changes::Pair;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::stacks::{Caller, Stack, stacks};
use fpmpi_profile::words::file_name;
use std::collections::BTreeMap;

/// Paths that are one in the source. A side can have several, since a compiler may copy a call, or none.
pub type Match<'a> = Pair<Vec<Stack<'a>>>;

/// What an edit elsewhere leaves unchanged: the routine, and each frame's function, or else its module.
fn functions<'a>(stack: &Stack<'a>) -> Vec<&'a str> {
    let names = |frame: &Caller<'a>| {
        let location = frame.location;
        let own = location.function.as_deref().or(location.module.as_deref().map(file_name));
        own.into_iter().chain(location.inlined_in.iter().filter_map(|frame| frame.function.as_deref()))
    };
    [stack.site.routine.as_str()].into_iter().chain(stack.frames.iter().flat_map(names)).collect()
}

/// Each frame's line, or else its address, outermost first.
fn places(stack: &Stack) -> Vec<u64> {
    let of_frame = |frame: &Caller| {
        let location = frame.location;
        let outer = location.inlined_in.iter().rev().filter_map(|frame| frame.line.map(u64::from));
        outer.chain([location.line.map_or(location.offset, u64::from)]).collect::<Vec<_>>()
    };
    stack.frames.iter().rev().flat_map(of_frame).collect()
}

fn group_by<'a, K: Ord>(paths: Match<'a>, key: impl Fn(&Stack<'a>) -> K) -> Vec<Match<'a>> {
    let mut groups: BTreeMap<K, Match> = BTreeMap::new();
    for stack in paths.before {
        groups.entry(key(&stack)).or_default().before.push(stack);
    }
    for stack in paths.after {
        groups.entry(key(&stack)).or_default().after.push(stack);
    }
    groups.into_values().collect()
}

/// Pairs the paths through the same functions. An edit moves lines and keeps their order, so where both sides
/// have as many and no lines agree, the first goes with the first. Otherwise only equal lines match.
fn by_place(group: Match) -> Vec<Match> {
    let places = group_by(group, places);
    let (before, after) = (|place: &Match| !place.before.is_empty(), |place: &Match| !place.after.is_empty());
    let counts = [before, after].map(|side| places.iter().filter(|place| side(place)).count());
    if counts[0] != counts[1] || places.iter().any(|place| before(place) && after(place)) {
        return places;
    }
    let (earlier, later): (Vec<_>, Vec<_>) = places.into_iter().partition(before);
    earlier.into_iter().zip(later).map(|(earlier, later)| Pair { before: earlier.before, after: later.after }).collect()
}

/// Every path of both profiles is in exactly one match.
pub fn matches(profiles: Pair<&Profile>) -> Vec<Match<'_>> {
    group_by(profiles.map(stacks), functions).into_iter().flat_map(by_place).collect()
}
