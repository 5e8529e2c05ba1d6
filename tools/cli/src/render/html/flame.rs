//! Flame graphs of the whole run. A graph hangs from its root, and the page's script zooms it.

use super::{SPLIT_CLASSES, css_percent, key};
use fpmpi_profile::analysis::share;
use fpmpi_profile::model::RankRange;
use fpmpi_profile::report::Cell;
use fpmpi_profile::report::figures::{Split, mostly_estimated};
use fpmpi_profile::report::tree::{Branch, CallTree, Means, Step, StepKind, Times};
use fpmpi_profile::words::{self, percent};
use maud::{Markup, html};

/// A box narrower than this share of the run is left out.
const NARROWEST: f64 = 0.005;

/// With more branches than this, the narrowest of the rest are left out too.
const MOST_BRANCHES: usize = 300;

/// The details of a box list this many of the callers that have no box.
const LISTED_CALLERS: usize = 12;

struct Frame<'a> {
    step: &'a Step,
    /// The callers between this and the box above it.
    skipped: &'a [Step],
    depth: usize,
    /// The time to its left.
    start_s: f64,
    times: Times,
}

/// The steps of a chain that get a box: its first, its last, and the innermost of the user's own with what that calls.
fn boxed(steps: &[Step]) -> Vec<usize> {
    let own = steps.iter().rposition(|step| step.kind == StepKind::Own);
    let is_boxed = |&index: &usize| {
        index == 0 || index + 1 == steps.len() || own.is_some_and(|own| index == own || index == own + 1)
    };
    (0..steps.len()).filter(is_boxed).collect()
}

/// Each caller comes before what it calls.
fn lay_out<'a>(
    branches: &'a [Branch],
    times: &dyn Fn(Means) -> Times,
    depth: usize,
    start_s: f64,
    frames: &mut Vec<Frame<'a>>,
) {
    let mut start_s = start_s;
    for branch in branches.iter().filter(|branch| !branch.is_rest) {
        let (own, mut below, mut next) = (times(branch.means), depth, 0);
        for index in boxed(&branch.steps) {
            let (step, skipped) = (&branch.steps[index], &branch.steps[next..index]);
            frames.push(Frame { step, skipped, depth: below, start_s, times: own });
            (below, next) = (below + 1, index + 1);
        }
        lay_out(&branch.branches, times, below, start_s, frames);
        start_s += own.total_s();
    }
}

fn tip(frame: &Frame, wall_s: f64) -> String {
    let times = frame.times;
    let time = Cell::wait(times.total_s(), times.is_sampled()).text;
    let mut lines = vec![frame.step.description()];
    lines.push(format!("{time} for each rank, {} of the run", percent(share(times.total_s(), wall_s))));
    let waiting = Cell::time(times.waiting_s, mostly_estimated(times.waiting_s, times.waiting_estimated_s), wall_s);
    let unreturned = Cell::time(times.unreturned_s, false, wall_s);
    for (cell, words) in [(waiting, "waiting"), (unreturned, "in calls that had not returned")] {
        if !cell.text.is_empty() {
            lines.push(format!("{} of it {words}", cell.text));
        }
    }
    if !frame.skipped.is_empty() {
        let callers = frame.skipped[frame.skipped.len().saturating_sub(LISTED_CALLERS)..].iter();
        lines.push(format!("through {}", callers.map(|step| step.name.as_str()).collect::<Vec<_>>().join(" > ")));
    }
    lines.join("\n")
}

/// One graph, in which `whole_s` fills the width.
fn graph(tree: &CallTree, branches: &[Branch], root: String, times: &dyn Fn(Means) -> Times, whole_s: f64) -> Markup {
    let root = Step::remark(root);
    let mut frames = vec![Frame { step: &root, skipped: &[], depth: 0, start_s: 0.0, times: times(tree.means()) }];
    lay_out(branches, times, 1, 0.0, &mut frames);
    frames.retain(|frame| frame.times.total_s() >= NARROWEST * tree.wall_s);
    let levels = 1 + frames.iter().map(|frame| frame.depth).max().unwrap_or(0);
    let style = |frame: &Frame, left: f64, width: f64| {
        let [outside, transfer, waiting, _] = frame.times.parts().map(|part_s| share(part_s, frame.times.total_s()));
        let [a, b, c] = [outside, outside + transfer, outside + transfer + waiting].map(css_percent);
        format!(
            "--depth:{};--a:{a};--b:{b};--c:{c};left:{};width:{}",
            frame.depth,
            css_percent(left),
            css_percent(width)
        )
    };
    html! {
        div.flame style={ "--levels:" (levels) } {
            @for frame in &frames {
                @let [left, width] = [frame.start_s, frame.times.total_s()].map(|time_s| share(time_s, whole_s));
                button.routine[frame.step.kind == StepKind::Routine].remark[frame.step.kind == StepKind::Remark]
                    type="button" data-tip=(tip(frame, tree.wall_s))
                    data-box=(format!("{},{left:.6},{width:.6}", frame.depth)) style=(style(frame, left, width)) {
                    span { @if !frame.skipped.is_empty() { "… " } (frame.step.label()) }
                }
            }
        }
    }
}

fn colours(tree: &CallTree) -> Markup {
    let parts = SPLIT_CLASSES.into_iter().zip(Split::NAMES).zip(tree.means().all.parts());
    key(parts.filter(|&(_, part_s)| part_s > 0.0).map(|(entry, _)| entry))
}

pub fn of_the_job(tree: &CallTree) -> Markup {
    let (branches, narrowest) = tree.branches(MOST_BRANCHES, NARROWEST);
    html! {
        figure #flame-graph {
            (graph(tree, &branches, "all ranks".into(), &|means| means.all, tree.means().all.total_s()))
            (colours(tree))
            figcaption {
                "A box is as wide as its time, and under it is what it called. Those under " (percent(narrowest))
                " of the run are left out. "
                span.screen-only { "Choose a box to zoom to it, and the top one to go back." }
            }
        }
    }
}

/// The graph of the tree's chosen ranks beside that of the others, on one scale and in one order.
pub fn side_by_side(tree: &CallTree) -> Markup {
    let (branches, _) = tree.branches(MOST_BRANCHES, NARROWEST);
    let whole_s = tree.means().chosen.total_s().max(tree.others(tree.means()).total_s());
    let mean_of = |ranks: &[RankRange]| if words::rank_count(ranks) > 1 { "the mean of " } else { "" };
    let late = format!("{}{}", mean_of(&tree.chosen), words::ranks(&tree.chosen));
    html! {
        div.pair {
            (graph(tree, &branches, late, &|means| means.chosen, whole_s))
            (graph(tree, &branches, "the mean of the other ranks".into(), &|means| tree.others(means), whole_s))
        }
        (colours(tree))
    }
}
