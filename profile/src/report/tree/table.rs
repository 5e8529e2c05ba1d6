//! The tree of callers as a table.

use super::{Branch, CallTree, Step, StepKind, Times};
use crate::analysis::share;
use crate::model::{OmissionKind, Profile, Site};
use crate::report::figures::mostly_estimated;
use crate::report::{Cell, Table, Tone, calls};
use crate::words;

/// A row has at least this share of the run.
const LEAST_ROW: f64 = 0.01;

/// The details of a row list this many of its steps, and of the ranks that it waited for.
const LISTED_STEPS: usize = 24;
const LISTED_RANKS: usize = 3;

/// A label keeps this many characters however deep it is indented.
const NARROWEST: usize = 36;

/// How much of the tree a view has room for.
#[derive(Clone, Copy)]
pub struct Detail {
    pub rows: usize,
    /// The characters for a label and its indentation, which is two for each level.
    pub width: usize,
}

pub fn table(profile: &Profile, tree: &CallTree, detail: Detail) -> Table {
    let (branches, least) = tree.branches(detail.rows, LEAST_ROW);
    let mut rows = Vec::new();
    let mut pending: Vec<_> = branches.iter().rev().map(|branch| (branch, 0)).collect();
    while let Some((branch, depth)) = pending.pop() {
        rows.push(row(profile, tree, branch, depth, detail.width.saturating_sub(2 * depth).max(NARROWEST)));
        pending.extend(branch.branches.iter().rev().map(|branch| (branch, depth + 1)));
    }
    let chosen = match words::rank_count(&tree.chosen) {
        1 => format!("Rank {}", words::ranges(&tree.chosen)),
        _ => "Late ranks".into(),
    };
    let titles = ["*Code", "Of run", "Time", "Waiting", "Not returned", &chosen, "Others", "Calls", "Data"];
    let omitted = |kind, sentence| profile.code.omission(kind).map(|_| sentence);
    let scope = match words::rank_count(&tree.chosen) {
        0 => String::new(),
        _ => format!(", on average and on {},", words::ranks(&tree.chosen)),
    };
    Table { is_tree: true, ..Table::new(&titles, rows.into_iter(), usize::MAX) }
        .about(format!(
            "Each row includes those under it. Rows below {} of the run{scope} are left out.",
            words::percent(least)
        ))
        .about_if(omitted(OmissionKind::PathsFull, "Past the limit on paths, calls are shown without their callers."))
        .about_if(omitted(OmissionKind::SamplesLost, "Some samples were lost, so the times of functions are too low."))
        .about_if(calls::about_threads(profile))
}

/// The tree of the threads that do not call MPI, if they ran for a notable part of the run.
pub fn other_threads(profile: &Profile, rows: usize) -> Table {
    const NOTABLE: f64 = 0.05;
    let tree = super::build::of_other_threads(profile);
    if tree.means().all.total_s() <= NOTABLE * tree.wall_s {
        return Table::default();
    }
    let table = table(profile, &tree, Detail { rows, width: 100 }).only(&["Code", "Time"]);
    Table { about: Vec::new(), ..table }
        .about("The sampled time of a rank's threads that do not call MPI, added together.")
}

fn row(profile: &Profile, tree: &CallTree, branch: &Branch, depth: usize, room: usize) -> Vec<Cell> {
    let time = |times: Times| Cell::time(times.total_s(), times.is_sampled(), tree.wall_s);
    let compared = |times: &dyn Fn() -> Times| if tree.chosen.is_empty() { Cell::default() } else { time(times()) };
    let all = branch.means.all;
    let (sites, has_all_their_time) = sites(profile, branch);
    let sum = |of: fn(&Site) -> u64| sites.iter().map(|site| of(site)).fold(0, u64::saturating_add);

    let tone = if branch.is_rest { Tone::Faint } else { Tone::Plain };
    let mut name = Cell::text(label(&branch.steps, room)).indented(depth).with_tone(tone);
    if !branch.is_rest {
        let steps = &branch.steps[branch.steps.len().saturating_sub(LISTED_STEPS)..];
        name = steps.iter().map(Step::description).fold(name, Cell::tip);
    }
    let (calls, bytes) = (
        sum(|site| site.calls.sum),
        sum(|site| if site.bytes_sent > 0 { site.bytes_sent } else { site.bytes_received }),
    );
    // Bytes are counted by site, and so are calls without FPMPI_PATHS=all.
    let own_calls = if has_all_their_time { calls } else { branch.path_calls };
    if !has_all_their_time {
        name = name.tip(format!("With its other callers: {}, {}", words::counted(calls, "call"), words::bytes(bytes)));
    }
    let mut waiting = Cell::time(all.waiting_s, mostly_estimated(all.waiting_s, all.waiting_estimated_s), tree.wall_s);
    if let [site] = sites[..] {
        for late in site.late_ranks.iter().take(LISTED_RANKS) {
            let part = words::percent(share(late.wait_s, site.wait_s.sum));
            waiting = waiting.tip(format!("{part} of this site's waiting was directly for rank {}", late.rank));
        }
    }
    vec![
        name,
        Cell::split(tree.wall_s, all.parts()),
        time(all),
        waiting.with_tone(Tone::Waiting),
        Cell::time(all.unreturned_s, false, tree.wall_s).with_tone(Tone::Alarm),
        compared(&|| branch.means.chosen),
        compared(&|| tree.others(branch.means)),
        if own_calls > 0 { Cell::count(own_calls) } else { Cell::default() },
        if has_all_their_time { Cell::bytes(bytes) } else { Cell::default() },
    ]
}

/// The sites of a row, and whether it has all their time.
fn sites<'a>(profile: &'a Profile, branch: &Branch) -> (Vec<&'a Site>, bool) {
    let parts = || branch.sites.iter().filter_map(|(&site, &time_s)| Some((profile.sites.get(site as usize)?, time_s)));
    (parts().map(|(site, _)| site).collect(), parts().all(|(site, time_s)| time_s >= site.time_s.sum * (1.0 - 1e-6)))
}

/// A chain of calls in `room` characters, such as `main > ... > solve > MPI_Allreduce at cg.c:88`. Its last step says
/// most, then the user's innermost function, then the call that this makes, and then its first step.
fn label(steps: &[Step], room: usize) -> String {
    let last = steps.len() - 1;
    let own = steps.iter().rposition(|step| step.kind == StepKind::Own).unwrap_or(0);
    let joined = |shown: &[bool]| {
        let mut parts: Vec<String> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            if shown[index] {
                parts.push(step.label());
            } else if index == 0 || shown[index - 1] {
                parts.push("...".into());
            }
        }
        parts.join(" > ")
    };
    let mut shown = vec![false; steps.len()];
    shown[last] = true;
    for index in [own, (own + 1).min(last), 0].into_iter().chain((0..last).rev()) {
        let was_shown = std::mem::replace(&mut shown[index], true);
        shown[index] = was_shown || joined(&shown).chars().count() <= room;
    }
    words::clipped(&joined(&shown), room)
}
