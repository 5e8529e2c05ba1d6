//! The worst moments of a run, and the tree of where the ranks of an unfinished one were.

use super::{Cell, Table};
use crate::model::{HangNode, Moment, Profile, Site};
use crate::names::Names;
use crate::words;

/// An outlier lasts this long, and this many times as long as is usual at its place.
const OUTLIER: (f64, f64) = (0.1, 10.0);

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

    fn row<'a>(mut self, profile: &'a Profile, names: &Names<'a>) -> Vec<Cell> {
        let moment = self.longest;
        let call = site(profile, moment).map(|site| {
            let place = moment.path.and_then(|path| names.of_path(path));
            place.unwrap_or_else(|| names.of_location(&site.location)).brief(&site.routine)
        });
        let what = match call {
            Some(call) if self.is_gap => format!("outside MPI, before {call}"),
            Some(call) => format!("in {call}"),
            None if self.is_gap => "outside MPI, after the last call".into(),
            None => "in MPI".into(),
        };
        let mean = usual_s(profile, moment, self.is_gap).map(Cell::seconds).unwrap_or_default();
        self.ranks.sort();
        self.ranks.dedup();
        let ranks = Cell::text(words::ranges(&words::ranges_of(self.ranks)));
        vec![Cell::seconds(moment.seconds), mean, Cell::seconds(moment.start_s), ranks, Cell::text(what)]
    }
}

fn site<'a>(profile: &'a Profile, moment: &Moment) -> Option<&'a Site> {
    profile.sites.get(moment.site? as usize)
}

/// The mean length of the calls at a moment's site, or of the times before them.
fn usual_s(profile: &Profile, moment: &Moment, is_gap: bool) -> Option<f64> {
    let site = site(profile, moment)?;
    Some(if is_gap { site.work_s.sum } else { site.time_s.sum } / site.calls.sum.max(1) as f64)
}

pub fn worst(profile: &Profile, limit: usize) -> Table {
    table(profile, limit, |_, _| true)
}

/// Those of the worst moments that stand out.
pub fn outliers(profile: &Profile, limit: usize) -> Table {
    table(profile, limit, |moment, is_gap| {
        let usual_s = usual_s(profile, moment, is_gap);
        moment.seconds >= OUTLIER.0 && usual_s.is_some_and(|usual_s| moment.seconds >= OUTLIER.1 * usual_s)
    })
}

fn table(profile: &Profile, limit: usize, is_wanted: impl Fn(&Moment, bool) -> bool) -> Table {
    let (calls, gaps) = (profile.moments.calls.iter(), profile.moments.gaps.iter());
    let mut moments: Vec<_> = gaps.map(|gap| (gap, true)).chain(calls.map(|call| (call, false))).collect();
    moments.retain(|&(moment, is_gap)| is_wanted(moment, is_gap));
    moments.sort_by(|one, other| other.0.seconds.total_cmp(&one.0.seconds));
    let mut events: Vec<Event> = Vec::new();
    for (moment, is_gap) in moments {
        match events.iter().position(|event| event.includes(moment, is_gap)) {
            Some(index) => events[index].ranks.push(moment.rank),
            None if events.len() < limit => events.push(Event { longest: moment, is_gap, ranks: vec![moment.rank] }),
            None => {}
        }
    }
    let names = Names::new(profile);
    let rows = events.into_iter().map(|event| event.row(profile, &names));
    Table::new(&["Length", "Usual", "Began at", "<Ranks", "*Where"], rows, limit).about(
        "The longest single calls and times between calls, beside the usual length there. FPMPI_TRACE can record one.",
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
    Table { is_tree: true, ..Table::new(&["<Ranks", "*Call path"], rows, limit) }
}
