//! The whole call paths of an unfinished job's ranks: as a tree, and as the user's own lines in a sentence.

use super::{DEAD, RankState, outside, state_of};
use crate::model::{Call, Frame, HangNode, Location, Profile, Rank, StackFrame};
use crate::words;
use std::collections::BTreeMap;

/// A sentence names this many of a call's callers.
const NAMED_CALLERS: usize = 4;
/// The C library's frames around `main` or a thread's first function are at most this many.
const START_UP_FRAMES: usize = 4;
/// No stack is followed further, and the tree has no more nodes.
const MAX_LINES: usize = 256;
const MAX_NODES: usize = 2000;

/// A call in the source: a frame, or a function that was inlined in one.
#[derive(Clone, Copy)]
struct Line<'a> {
    frame: &'a StackFrame,
    inlined_in: Option<&'a Frame>,
}

impl<'a> Line<'a> {
    fn source(self) -> (Option<&'a str>, Option<&'a str>, Option<u32>) {
        let Location { function, file, line, .. } = &self.frame.location;
        let (function, file, line) =
            self.inlined_in.map_or((function, file, line), |at| (&at.function, &at.file, &at.line));
        (function.as_deref(), file.as_deref(), *line)
    }

    fn file(self) -> &'a str {
        self.source().1.unwrap_or(self.module())
    }

    fn module(self) -> &'a str {
        self.frame.location.module.as_deref().unwrap_or_default()
    }

    /// As [`words::location`].
    fn place(self) -> String {
        match self.source() {
            (_, Some(file), Some(line)) => words::safe(&format!("{}:{line}", words::file_name(file))).into(),
            _ => words::location(&self.frame.location),
        }
    }

    fn label(self) -> String {
        match self.source() {
            (Some(function), Some(_), Some(_)) => {
                format!("{} ({})", words::safe(&words::function(function)), self.place())
            }
            _ => self.place(),
        }
    }

    /// Whether it is in a header or an installed Python package, which are seldom what a user is looking for.
    fn is_in_a_library(self) -> bool {
        let extension = self.file().rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
        ["h", "hh", "hpp", "hxx", "ipp", "tcc"].contains(&&*extension) || self.file().contains("-packages/")
    }
}

/// Innermost first, without the frames that start a process or a thread, or that are Python's own machinery.
fn lines(profile: &Profile, node: u32) -> Vec<Line<'_>> {
    let frames = profile.code.frames_from(node).filter_map(|frame| profile.code.frames.get(frame as usize));
    let mut lines = Vec::from_iter(
        (frames.flat_map(|frame| {
            let outer = frame.location.inlined_in.iter().map(Some);
            [None].into_iter().chain(outer).map(move |inlined_in| Line { frame, inlined_in })
        }))
        .take(MAX_LINES),
    );
    let is_in =
        |line: &Line, names: &[&str]| names.iter().any(|name| words::file_name(line.module()).starts_with(name));
    let mut outermost = lines.len().saturating_sub(2 * START_UP_FRAMES).max(1)..lines.len();
    lines.truncate(outermost.find(|&at| is_in(&lines[at], &["libc.so", "libc-2", "libpthread"])).unwrap_or(MAX_LINES));
    if lines.iter().any(|line| line.frame.python) {
        lines.retain(|line| !is_in(line, &["python", "libpython"]) && !line.module().contains("/mpi4py/"));
    }
    // A Fortran compiler makes up a `main` around the program.
    let is_fortran = |line: &Line| line.file().rsplit_once('.').is_some_and(|(_, end)| end.starts_with(['f', 'F']));
    if let [.., inner, last] = &lines[..]
        && is_fortran(inner)
        && last.source().0 == Some("main")
    {
        lines.pop();
    }
    lines
}

/// The stack of the call that a rank is in, or polls with.
pub fn stack_of(rank: &Rank) -> Option<u32> {
    rank.unfinished.as_ref()?.stack
}

/// The callers to name after `lines[0]`. Of many, these begin at the program's own code, and are one for each file.
fn callers(lines: &[Line]) -> String {
    let mut chosen: Vec<usize> = (1..lines.len()).collect();
    if chosen.len() > NAMED_CALLERS {
        let program = lines[lines.len() - 1].module();
        let own = lines.iter().position(|line| line.module() == program && !line.is_in_a_library());
        chosen.retain(|&at| at >= own.unwrap_or(0));
    }
    if chosen.len() > NAMED_CALLERS && chosen.iter().any(|&at| lines[at].file() != lines[at - 1].file()) {
        chosen.retain(|&at| lines[at].file() != lines[at - 1].file());
    }
    let (mut names, mut expected) = (Vec::new(), 1);
    for at in chosen.into_iter().take(NAMED_CALLERS) {
        names.extend((at != expected).then(|| "...".into()).into_iter().chain([lines[at].place()]));
        expected = at + 1;
    }
    names.join(" < ")
}

/// As [`words::call`], but at the line of Python if there is one, and with the callers: `MPI_Recv from 2 at
/// comm.hpp:12 (called from halo.cc:41 < main.cc:9)`.
pub fn call_with_callers(profile: &Profile, call: &Call, stack: Option<u32>) -> String {
    let lines = stack.map(|node| lines(profile, node)).unwrap_or_default();
    let (Some(first), Some(site)) = (lines.first(), &call.location) else { return words::call(call) };
    let mut call = call.clone();
    if first.frame.python {
        // These lie inside mpi4py.
        for request in &mut call.requests {
            request.location = None;
        }
    }
    let callers = Some(callers(&lines)).filter(|callers| !callers.is_empty());
    let callers = callers.map(|callers| format!(" (called from {callers})")).unwrap_or_default();
    words::call(&call).replacen(
        &format!(" at {}", words::location(site)),
        &format!(" at {}{callers}", first.place()),
        1,
    )
}

/// The labels from the outermost function to what the rank was doing.
fn branch(profile: &Profile, rank: &Rank) -> Vec<String> {
    let (call, leaf) = match state_of(profile, rank) {
        RankState::Inside(call) => (call, words::safe(&call.routine).into()),
        RankState::Polling(call) => (call, format!("polling with {}", words::safe(&call.routine))),
        RankState::Finalized => return vec!["reached MPI_Finalize".into()],
        RankState::Outside(_) => return vec![outside(rank)],
        RankState::Gone(_) => return Vec::from_iter(rank.unfinished.as_deref().map(words::ending)),
    };
    let labels: Vec<_> = match stack_of(rank) {
        Some(node) => lines(profile, node).into_iter().rev().map(Line::label).collect(),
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
pub fn tree(profile: &Profile, is_dead: impl Fn(&Rank) -> bool) -> Vec<HangNode> {
    let (mut root, mut nodes) = (Tree::default(), Vec::new());
    if profile.ranks.iter().any(|rank| stack_of(rank).is_some()) {
        for rank in &profile.ranks {
            let is_dead_outside = is_dead(rank) && rank.in_call.is_none();
            let labels = if is_dead_outside { vec![DEAD.into()] } else { branch(profile, rank) };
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
