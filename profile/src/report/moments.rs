//! The worst moments of a run, and the tree of where the ranks of an unfinished one were.

use super::stacks::{Stack, stacks};
use super::{Cell, Table};
use crate::model::{HangNode, Moment, Profile, Site};
use crate::words;

/// The calls or gaps of several ranks that were one event: at the same place, at the same time, and about as long.
struct Event<'a> {
    longest: &'a Moment,
    is_gap: bool,
    ranks: Vec<u32>,
}

impl Event<'_> {
    fn includes(&self, moment: &Moment, is_gap: bool) -> bool {
        let (longest, middle_s) = (self.longest, moment.start_s + moment.seconds / 2.0);
        (self.is_gap, longest.site, longest.path) == (is_gap, moment.site, moment.path)
            && (longest.start_s..longest.start_s + longest.seconds).contains(&middle_s)
            && moment.seconds > longest.seconds / 2.0
    }

    fn row(mut self, profile: &Profile, stacks: &[Stack]) -> Vec<Cell> {
        let moment = self.longest;
        let site = |index: Option<u32>| profile.sites.get(index? as usize);
        let path = moment.path.and_then(|path| profile.code.paths.get(path as usize));
        let stack =
            path.and_then(|path| stacks.iter().find(|stack| stack.path.is_some_and(|its| std::ptr::eq(its, path))));
        let call = site(moment.site).map(|site| {
            let place = stack.map_or(&site.location, |stack| stack.lead().location);
            format!("{} at {}", site.routine, words::location(place))
        });
        let what = match call {
            Some(call) if self.is_gap => format!("outside MPI, before {call}"),
            Some(call) => format!("in {call}"),
            None if self.is_gap => "outside MPI, after the last call".into(),
            None => "in MPI".into(),
        };
        let mean_s =
            |site: &Site| if self.is_gap { site.work_s.sum } else { site.time_s.sum } / site.calls.sum.max(1) as f64;
        let mean = site(moment.site).map_or(Cell::text(""), |site| Cell::seconds(mean_s(site)));
        self.ranks.sort();
        self.ranks.dedup();
        let ranks = Cell::text(words::ranges(&words::ranges_of(self.ranks)));
        vec![Cell::seconds(moment.seconds), mean, Cell::seconds(moment.start_s), ranks, Cell::text(what)]
    }
}

pub fn worst(profile: &Profile, limit: usize) -> Table {
    let (calls, gaps) = (profile.moments.calls.iter(), profile.moments.gaps.iter());
    let mut moments: Vec<_> = gaps.map(|gap| (gap, true)).chain(calls.map(|call| (call, false))).collect();
    moments.sort_by(|one, other| other.0.seconds.total_cmp(&one.0.seconds));
    let mut events: Vec<Event> = Vec::new();
    for (moment, is_gap) in moments {
        match events.iter().position(|event| event.includes(moment, is_gap)) {
            Some(index) => events[index].ranks.push(moment.rank),
            None if events.len() < limit => events.push(Event { longest: moment, is_gap, ranks: vec![moment.rank] }),
            None => {}
        }
    }
    let stacks = if events.is_empty() { Vec::new() } else { stacks(profile) };
    let rows = events.into_iter().map(|event| event.row(profile, &stacks));
    Table::new(&["Length", "Usual", "Began at", "<Ranks", "*Where"], rows, limit).about(
        "The longest single calls, and the longest times between two calls. Usual is the mean of that call site. \
         FPMPI_TRACE records the calls around such a moment.",
    )
}

/// Outermost functions first. A row is indented, and names its ranks, only where ranks part.
pub fn hang_tree(tree: &[HangNode], limit: usize) -> Table {
    let mut callers: Vec<(&[_], usize)> = Vec::new();
    let rows = tree.iter().map(|node| {
        callers.truncate(node.depth as usize);
        let goes_on = callers.last().is_some_and(|&(ranks, _)| ranks == node.ranks);
        let depth = callers.last().map_or(0, |&(_, depth)| depth + usize::from(!goes_on));
        callers.push((&node.ranks, depth));
        let ranks = if goes_on { String::new() } else { words::ranges(&node.ranks) };
        vec![Cell::text(ranks), Cell::text(&node.label).indented(depth.min(32))]
    });
    Table::new(&["<Ranks", "*Call path"], rows, limit)
}
