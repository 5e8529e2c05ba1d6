//! The whole call paths of an unfinished job's ranks: as a tree, and as the user's own lines in a sentence.

use super::{DEAD, RankState, outside, state_of};
use crate::model::{Call, HangNode, Rank};
use crate::names::{Line, Names, Origin};
use crate::words;
use std::collections::BTreeMap;

/// A sentence names this many of a call's callers.
const NAMED_CALLERS: usize = 4;
/// The tree has no more nodes.
const MAX_NODES: usize = 2000;

/// The lines that somebody wrote and can find, innermost first. A stack without any such line keeps its addresses.
fn lines<'a>(names: &'a Names, node: u32) -> Vec<&'a Line<'a>> {
    let mut lines = names.stack(node);
    lines.retain(|line| matches!(line.origin, Origin::Own | Origin::Library));
    if lines.iter().any(|line| line.is_named()) {
        lines.retain(|line| line.is_named());
    }
    lines
}

/// The stack of the call that a rank is in, or polls with.
pub fn stack_of(rank: &Rank) -> Option<u32> {
    rank.unfinished.as_ref()?.stack
}

/// The callers to name after `lines[0]`. Of many, these begin with the library function that the user's own code
/// called, and are one for each source file or module.
fn callers(lines: &[&Line]) -> String {
    let mut chosen: Vec<usize> = (1..lines.len()).collect();
    if chosen.len() > NAMED_CALLERS {
        let own = lines.iter().position(|line| line.origin == Origin::Own).unwrap_or(0);
        chosen.retain(|&at| at + 1 >= own);
    }
    let home = |at: usize| lines[at].file.or(lines[at].location.module.as_deref());
    let stands_out = |&at: &usize| home(at) != home(at - 1) || lines[at].origin == Origin::Library && at == chosen[0];
    if chosen.len() > NAMED_CALLERS && chosen.iter().any(stands_out) {
        chosen = chosen.iter().copied().filter(stands_out).collect();
    }
    let (mut names, mut expected) = (Vec::new(), 1);
    for at in chosen.into_iter().take(NAMED_CALLERS) {
        if at != expected {
            names.push("...".into());
        }
        names.push(lines[at].source_or_name());
        expected = at + 1;
    }
    names.join(" < ")
}

/// As [`words::call`], but at the line of Python if there is one, and with the callers: `MPI_Recv from 2 at
/// comm.hpp:12 (called from halo.cc:41 < main.cc:9)`.
pub fn call_with_callers(names: &Names, call: &Call, stack: Option<u32>) -> String {
    let lines = stack.map(|node| lines(names, node)).unwrap_or_default();
    let (Some(first), Some(site)) = (lines.first(), &call.location) else { return words::call(call) };
    let mut call = call.clone();
    if first.python {
        // These lie inside mpi4py.
        for request in &mut call.requests {
            request.location = None;
        }
    }
    let preposition = if first.source().is_none() && first.function.is_some() { "in" } else { "at" };
    let callers = Some(callers(&lines)).filter(|callers| !callers.is_empty());
    let callers = callers.map(|callers| format!(" (called from {callers})")).unwrap_or_default();
    words::call(&call).replacen(
        &format!(" at {}", words::location(site)),
        &format!(" {preposition} {}{callers}", first.source_or_name()),
        1,
    )
}

/// The labels from the outermost function to what the rank was doing.
fn branch(names: &Names, rank: &Rank) -> Vec<String> {
    let (call, leaf) = match state_of(names.profile, rank) {
        RankState::Inside(call) => (call, words::safe(&call.routine).into()),
        RankState::Polling(call) => (call, format!("polling with {}", words::safe(&call.routine))),
        RankState::Finalized => return vec!["reached MPI_Finalize".into()],
        RankState::Outside(_) => return vec![outside(rank)],
        RankState::Gone(_) => return Vec::from_iter(rank.unfinished.as_deref().map(words::ending)),
    };
    let labels: Vec<_> = match stack_of(rank) {
        Some(node) => lines(names, node).into_iter().rev().map(Line::label).collect(),
        None => call.location.iter().map(words::location).collect(),
    };
    [labels, vec![leaf]].concat()
}

#[derive(Default)]
struct Tree {
    ranks: Vec<u32>,
    branches: BTreeMap<String, Tree>,
}

impl Tree {
    fn list(self, depth: u32, nodes: &mut Vec<HangNode>) {
        let mut branches = Vec::from_iter(self.branches);
        branches.sort_by_key(|(_, branch)| (std::cmp::Reverse(branch.ranks.len()), branch.ranks[0]));
        for (label, branch) in branches {
            if nodes.len() < MAX_NODES {
                nodes.push(HangNode { depth, label, ranks: words::ranges_of(branch.ranks.iter().copied()) });
                branch.list(depth + 1, nodes);
            }
        }
    }
}

/// Empty unless some rank's stack is known.
pub fn tree(names: &Names, is_dead: impl Fn(&Rank) -> bool) -> Vec<HangNode> {
    let (profile, mut root, mut nodes) = (names.profile, Tree::default(), Vec::new());
    if profile.ranks.iter().any(|rank| stack_of(rank).is_some()) {
        for rank in &profile.ranks {
            let is_dead_outside = is_dead(rank) && rank.in_call.is_none();
            let labels = if is_dead_outside { vec![DEAD.into()] } else { branch(names, rank) };
            labels.into_iter().fold(&mut root, |node, label| {
                let node = node.branches.entry(label).or_default();
                node.ranks.push(rank.rank);
                node
            });
        }
    }
    root.list(0, &mut nodes);
    nodes
}
