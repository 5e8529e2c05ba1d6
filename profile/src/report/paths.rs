//! The tables of the code that called MPI: callers, whole call paths, and the tree of callers.

use super::figures::{self, mostly_estimated};
use super::stacks::{Caller, Stack, Times, Tree, stacks};
use super::{Cell, Table, Tone, calls};
use crate::model::{OmissionKind, Profile};
use crate::words;
use std::collections::BTreeMap;

/// How many functions a row names after its first, and how many frames its details list.
const NAMED_CALLERS: usize = 3;
const LISTED_FRAMES: usize = 24;

/// The tree leaves out a branch with less than this share of the time in MPI.
const LEAST_BRANCH: f64 = 0.005;

const TIMES: [&str; 4] = ["Time", "Of MPI", "Waiting", "Work before"];

/// The cells of [`TIMES`].
fn time_cells(profile: &Profile, mpi_s: f64, times: Times) -> [Cell; 4] {
    let mean = |sum_s, estimated_s| Cell::wait(profile.mean(sum_s), mostly_estimated(sum_s, estimated_s));
    [
        if times.time_s > 0.0 { mean(times.time_s, times.sampled_s) } else { Cell::seconds(0.0) },
        Cell::share_of(mpi_s, times.time_s, times.wait_s),
        mean(times.wait_s, times.wait_estimated_s).with_tone(Tone::Waiting),
        mean(times.work_s, times.work_sampled_s),
    ]
}

fn explained(table: Table, profile: &Profile) -> Table {
    let full = "Past the limit on paths, the rest of a site's time is in a row without callers.";
    let unreturned = "The calls that had not returned are left out.";
    table
        .about("Times are means over the ranks, and ~ marks one that is sampled or estimated.")
        .about_if(profile.code.omission(OmissionKind::PathsFull).map(|_| full))
        .about_if(profile.ranks.iter().any(|rank| rank.in_call.is_some()).then_some(unreturned))
        .about_if(calls::about_threads(profile))
}

fn mpi_s(profile: &Profile) -> f64 {
    figures::routine_sum(profile, |routine| routine.time_s.sum)
}

fn label(frame: Caller) -> String {
    calls::label(frame.location)
}

/// Such as `solve < step < main`.
fn chain(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = (names.len() > NAMED_CALLERS).then(|| "...".to_owned());
    names.take(NAMED_CALLERS).chain(more).collect::<Vec<_>>().join(" < ")
}

/// A path's lead, with the whole path as details.
fn lead(stack: &Stack) -> Cell {
    let rest = stack.frames.len().saturating_sub(LISTED_FRAMES) as u64;
    let more = (rest > 0).then(|| format!("and {}", words::counted(rest, "more frame")));
    let frames = stack.frames.iter().take(LISTED_FRAMES).map(|&frame| format!("from {}", label(frame)));
    frames.chain(more).fold(Cell::text(label(stack.lead())).tip(&stack.site.routine), Cell::tip)
}

/// Joins the stacks that would read the same, and gives the longest of each group with the times of all.
fn grouped<'a, K: Ord>(stacks: &'a [Stack<'a>], key: impl Fn(&Stack) -> K) -> Vec<(&'a Stack<'a>, Times)> {
    let mut groups = BTreeMap::new();
    for stack in stacks.iter().filter(|stack| stack.times.time_s + stack.times.work_s > 0.0) {
        let key = (&stack.site.routine, label(stack.lead()), stack.wrapper().map(Caller::function), key(stack));
        groups.entry(key).or_insert((stack, Times::default())).1.add(stack.times);
    }
    figures::greatest_first(groups.into_values().collect(), |(_, times)| times.time_s)
}

fn through(stack: &Stack) -> Cell {
    let cell = |wrapper: Caller| Cell { tips: calls::place(wrapper.location).tips, ..Cell::text(wrapper.function()) };
    stack.wrapper().map(cell).unwrap_or_default()
}

/// A line of Python is in no table of sites, so it leads even where it is a wrapper's. Its caller then follows it.
fn python_caller(stack: &Stack) -> String {
    let caller = stack.telling.get(1).filter(|_| stack.lead().python);
    caller.map(|caller| format!(" < {}", caller.brief())).unwrap_or_default()
}

/// The call sites as the program's authors know them: for a site in a wrapper, the places that call the wrapper.
/// It has no rows where it would only repeat the sites.
pub fn callers(profile: &Profile, limit: usize) -> Table {
    let (stacks, mpi_s) = (stacks(profile), mpi_s(profile));
    let groups = grouped(&stacks, python_caller);
    if !groups.iter().take(limit).any(|(stack, _)| stack.is_behind_a_wrapper()) {
        return Table::default();
    }
    let rows = groups.into_iter().map(|(stack, times)| {
        let place = calls::place(stack.lead().location);
        let names = [Cell { text: place.text + &python_caller(stack), ..place }, Cell::text(&stack.site.routine)];
        names.into_iter().chain(time_cells(profile, mpi_s, times)).chain([through(stack)]).collect()
    });
    let table = Table::new(&[&["*Caller", "<Routine"], &TIMES[..], &["*Through"]].concat(), rows, limit);
    explained(table.about("Where calls come from, past the wrapper layers that they share."), profile)
}

/// The callers where they say more than the sites do, and otherwise the sites.
pub fn callers_or_sites(profile: &Profile, limit: usize) -> Table {
    Some(callers(profile, limit)).filter(|table| !table.rows.is_empty()).unwrap_or_else(|| calls::sites(profile, limit))
}

/// Whether any path knows more than its site.
pub fn has_callers(profile: &Profile) -> bool {
    profile.code.nodes.iter().any(|node| node.caller.is_some())
}

pub fn paths(profile: &Profile, limit: usize) -> Table {
    let (stacks, mpi_s) = (stacks(profile), mpi_s(profile));
    if stacks.iter().all(|stack| stack.frames.len() == 1) {
        return Table::default();
    }
    let called_from = |stack: &Stack| chain(stack.called_from().into_iter().map(Caller::brief));
    let rows = grouped(&stacks, called_from).into_iter().map(|(stack, times)| {
        let names = [lead(stack), Cell::text(called_from(stack)), Cell::text(&stack.site.routine)];
        names.into_iter().chain(time_cells(profile, mpi_s, times)).chain([through(stack)]).collect()
    });
    let titles = [&["*Call path", "*Called from", "<Routine"], &TIMES[..], &["*Through"]].concat();
    let table = Table::new(&titles, rows, limit);
    explained(table.about("A path is named by the frames that tell it from the others, innermost first."), profile)
}

/// Adds the branches of at least `least_s`. A run of callers without a fork takes one row.
fn branch_rows(tree: &Tree, depth: usize, least_s: f64, rows: &mut Vec<(Cell, Times)>) {
    for (name, mut branch) in tree.longest_first().into_iter().filter(|(_, branch)| branch.times.time_s >= least_s) {
        let (mut names, times) = (vec![name], branch.times);
        while let Some((name, only)) = branch.branches.first_key_value().filter(|_| depth > 0) {
            if branch.branches.len() > 1 || only.times.time_s < times.time_s {
                break;
            }
            names.push(name);
            branch = only;
        }
        let cell = Cell::text(chain(names.iter().map(|&name| name.to_owned()))).indented(depth);
        let hidden = if names.len() > NAMED_CALLERS { &names[..] } else { &[] };
        rows.push((hidden.iter().take(LISTED_FRAMES).fold(cell, Cell::tip), times));
        branch_rows(branch, depth + 1, least_s, rows);
    }
}

/// Each routine, under it the places that call it, under those their callers, and so on.
pub fn tree(profile: &Profile, limit: usize) -> Table {
    let (stacks, mpi_s) = (stacks(profile), mpi_s(profile));
    if stacks.iter().all(|stack| stack.frames.len() == 1) {
        return Table::default();
    }
    let mut tree = Tree::default();
    for stack in &stacks {
        // Below a line of Python there are only the interpreter and its binding of MPI.
        let start = stack.frames.iter().position(|frame| frame.python).unwrap_or(0);
        let frames = stack.frames[start..].iter().map(|frame| frame.brief());
        tree.insert([stack.site.routine.clone()].into_iter().chain(frames), stack.times);
    }
    let mut rows = Vec::new();
    branch_rows(&tree, 0, LEAST_BRANCH * mpi_s, &mut rows);
    let rows =
        rows.into_iter().map(|(name, times)| [name].into_iter().chain(time_cells(profile, mpi_s, times)).collect());
    let least = words::percent(LEAST_BRANCH);
    let table = Table::new(&[&["*Routine and callers"], &TIMES[..]].concat(), rows, limit)
        .about(format!("Under each row are its callers, if they have {least} of the time in MPI."));
    explained(table, profile)
}
