//! The flame graph of the time in MPI. It hangs from its root, and the page's script zooms it.

use super::{css_percent, key};
use fpmpi_profile::analysis::share;
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::figures::mostly_estimated;
use fpmpi_profile::report::stacks::{Times, Tree};
use fpmpi_profile::report::{Cell, paths};
use fpmpi_profile::words::percent;
use maud::{Markup, html};

/// A box narrower than this share of the whole is left out.
const NARROWEST: f64 = 0.002;

/// With more boxes than this, the narrowest of the rest are left out too.
const MOST_BOXES: usize = 1500;

struct Frame<'a> {
    name: &'a str,
    depth: usize,
    /// The time to its left.
    start_s: f64,
    times: Times,
    is_routine: bool,
}

/// Each caller comes before what it calls.
fn lay_out<'a>(name: &'a str, tree: &'a Tree, depth: usize, start_s: f64, least_s: f64, frames: &mut Vec<Frame<'a>>) {
    frames.push(Frame { name, depth, start_s, times: tree.times, is_routine: tree.branches.is_empty() });
    let mut start_s = start_s;
    for (name, branch) in tree.longest_first().into_iter().filter(|(_, branch)| branch.times.time_s >= least_s) {
        lay_out(name, branch, depth + 1, start_s, least_s, frames);
        start_s += branch.times.time_s;
    }
}

fn tip(profile: &Profile, frame: &Frame, whole_s: f64) -> String {
    let Times { time_s, wait_s, wait_estimated_s, .. } = frame.times;
    let time = Cell::wait(profile.mean(time_s), frame.times.is_sampled()).text;
    let waiting = Cell::wait(profile.mean(wait_s), mostly_estimated(wait_s, wait_estimated_s)).text;
    let waiting = if waiting.is_empty() { waiting } else { format!("\n{waiting} of it waiting") };
    format!("{}\n{time} for each rank, {} of the time in MPI{waiting}", frame.name, percent(share(time_s, whole_s)))
}

pub fn flame_graph(profile: &Profile) -> Option<Markup> {
    let tree = paths::has_callers(profile).then(|| Tree::top_down(profile)).filter(|tree| tree.times.time_s > 0.0)?;
    let whole_s = tree.times.time_s;
    let (mut frames, mut narrowest) = (Vec::new(), NARROWEST / 2.0);
    while frames.is_empty() || frames.len() > MOST_BOXES {
        frames.clear();
        narrowest *= 2.0;
        lay_out("all calls", &tree, 0, 0.0, narrowest * whole_s, &mut frames);
    }
    let levels = 1 + frames.iter().map(|frame| frame.depth).max()?;
    Some(html! {
        figure #flame-graph {
            h3 { "Flame graph" }
            div.flame style={ "--levels:" (levels) } {
                @for frame in &frames {
                    @let [left, width] = [frame.start_s, frame.times.time_s].map(|time_s| share(time_s, whole_s));
                    @let waiting = css_percent(share(frame.times.wait_s, frame.times.time_s));
                    button.routine[frame.is_routine] type="button" data-tip=(tip(profile, frame, whole_s))
                        data-box=(format!("{},{left:.6},{width:.6}", frame.depth))
                        style={ "--depth:" (frame.depth) ";--waiting-part:" (waiting) ";left:" (css_percent(left))
                            ";width:" (css_percent(width)) } { (frame.name) }
                }
            }
            (key([("transfer", "transfer"), ("waiting", "waiting")]))
            figcaption {
                "A box is as wide as its time in MPI, and under it is what it called. Those under "
                (percent(narrowest)) " are left out. "
                span.screen-only { "Choose a box to zoom to it, and the top one to go back." }
            }
        }
    })
}
