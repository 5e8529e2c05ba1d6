//! Finds the same call site in two profiles, even if the program was edited, moved and built again in between.

use super::changes::Pair;
use fpmpi_profile::model::Site;
use fpmpi_profile::words::file_name;
use std::collections::BTreeMap;

/// Sites that are one place in the source. A side can have several, since a compiler may copy a call, or none.
pub type Match<'a> = Pair<Vec<&'a Site>>;

/// Every site of both profiles is in exactly one match.
pub fn matches<'a>(sites: Pair<&'a [Site]>) -> Vec<Match<'a>> {
    let mut found = Vec::new();
    let mut rest: Match = sites.map(|sites| sites.iter().collect());
    for group in take_common(&mut rest, function_and_file) {
        found.extend(by_line(group));
    }
    // Where the function was renamed, or only one profile knows it.
    found.extend(take_common(&mut rest, |site| {
        Some((&site.routine, file_name(site.location.file.as_deref()?), site.location.line?))
    }));
    // An address means the same only in the same build.
    found.extend(take_common(&mut rest, |site| {
        Some((&site.routine, site.location.build_id.as_ref()?, site.location.offset))
    }));
    for group in take_common(&mut rest, |site| Some((&site.routine, site.location.function.as_ref()?))) {
        found.extend(by_address(group));
    }
    for group in take_common(&mut rest, |site| Some((&site.routine, module(site))).filter(|_| is_nameless(site))) {
        found.extend(by_address(group));
    }
    found.extend(rest.before.into_iter().map(|site| Pair { before: vec![site], after: Vec::new() }));
    found.extend(rest.after.into_iter().map(|site| Pair { before: Vec::new(), after: vec![site] }));
    found
}

/// Directories are left out, because two checkouts differ in them.
fn function_and_file(site: &Site) -> Option<(&str, &str, &str)> {
    let location = &site.location;
    location.line?;
    Some((&site.routine, location.function.as_deref()?, file_name(location.file.as_deref()?)))
}

fn module(site: &Site) -> Option<&str> {
    site.location.module.as_deref().map(file_name)
}

fn is_nameless(site: &Site) -> bool {
    site.location.function.is_none() && site.location.file.is_none()
}

fn group_by<'a, K: Ord>(sites: Match<'a>, key: impl Fn(&'a Site) -> K) -> BTreeMap<K, Match<'a>> {
    let mut groups: BTreeMap<K, Match> = BTreeMap::new();
    for site in sites.before {
        groups.entry(key(site)).or_default().before.push(site);
    }
    for site in sites.after {
        groups.entry(key(site)).or_default().after.push(site);
    }
    groups
}

/// Removes from `sites` the groups whose key occurs in both profiles.
fn take_common<'a, K: Ord>(sites: &mut Match<'a>, key: impl Fn(&'a Site) -> Option<K>) -> Vec<Match<'a>> {
    let mut common = Vec::new();
    for (key, group) in group_by(std::mem::take(sites), key) {
        if key.is_some() && !group.before.is_empty() && !group.after.is_empty() {
            common.push(group);
        } else {
            sites.before.extend(group.before);
            sites.after.extend(group.after);
        }
    }
    common
}

/// Pairs the first place before with the first after, and so on, if both sides have as many. Within one build
/// nothing has moved, and other places mean that the runs took other paths.
fn in_order<'a>(places: &[Match<'a>]) -> Option<Vec<Match<'a>>> {
    let before: Vec<_> = places.iter().map(|place| &place.before).filter(|sites| !sites.is_empty()).collect();
    let after: Vec<_> = places.iter().map(|place| &place.after).filter(|sites| !sites.is_empty()).collect();
    let paired =
        before.iter().zip(&after).map(|(&before, &after)| Pair { before: before.clone(), after: after.clone() });
    let build = |side: &[&Vec<&'a Site>]| side.first()?.first()?.location.build_id.as_ref();
    let same_build = build(&before).is_some() && build(&before) == build(&after);
    if before.len() == after.len() && !same_build { Some(paired.collect()) } else { None }
}

/// An edit above a function moves its lines but keeps their order. If calls came or went, only equal lines match.
fn by_line(function: Match) -> Vec<Match> {
    let lines: Vec<_> = group_by(function, |site| site.location.line).into_values().collect();
    in_order(&lines).unwrap_or(lines)
}

/// Without lines there is only the order of addresses. If calls came or went, only equal addresses match.
fn by_address(group: Match) -> Vec<Match> {
    let addresses: Vec<_> = group_by(group, |site| site.location.offset).into_values().collect();
    in_order(&addresses).unwrap_or(addresses)
}
