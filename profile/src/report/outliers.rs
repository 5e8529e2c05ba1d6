//! The table "Worst moments": the longest single calls and compute intervals of a run.

use super::{Cell, Table};
use crate::model::{Outlier, Profile, Site};
use crate::names::Names;
use crate::words;

/// An outlier stands out if it lasts this long, and this many times as long as is usual at its site.
const STANDS_OUT_S: f64 = 0.1;
const STANDS_OUT_RATIO: f64 = 10.0;

/// The calls or compute intervals of several ranks that were one event: at the same site, at the same time, and
/// about as long.
struct Event<'a> {
    longest: &'a Outlier,
    is_interval: bool,
    ranks: Vec<u32>,
}

impl Event<'_> {
    fn includes(&self, outlier: &Outlier, is_interval: bool) -> bool {
        let (longest, middle_s) = (self.longest, outlier.start_s + outlier.seconds / 2.0);
        (self.is_interval, longest.site, longest.path) == (is_interval, outlier.site, outlier.path)
            && (longest.start_s..longest.start_s + longest.seconds).contains(&middle_s)
            && outlier.seconds > longest.seconds / 2.0
    }

    fn row<'a>(mut self, profile: &'a Profile, names: &Names<'a>) -> Vec<Cell> {
        let outlier = self.longest;
        let call = site(profile, outlier).map(|site| {
            let place = outlier.path.and_then(|path| names.of_path(path));
            place.unwrap_or_else(|| names.of_location(&site.location)).brief(&site.routine)
        });
        let what = match call {
            Some(call) if self.is_interval => format!("outside MPI, before {call}"),
            Some(call) => format!("in {call}"),
            None if self.is_interval => "outside MPI, after the last call".into(),
            None => "in MPI".into(),
        };
        let mean = usual_s(profile, outlier, self.is_interval).map(Cell::seconds).unwrap_or_default();
        self.ranks.sort();
        self.ranks.dedup();
        let ranks = Cell::text(words::ranges(&words::ranges_of(self.ranks)));
        vec![Cell::seconds(outlier.seconds), mean, Cell::seconds(outlier.start_s), ranks, Cell::text(what)]
    }
}

fn site<'a>(profile: &'a Profile, outlier: &Outlier) -> Option<&'a Site> {
    profile.sites.get(outlier.site? as usize)
}

/// The mean length of the calls at an outlier's site, or of the compute intervals before them.
fn usual_s(profile: &Profile, outlier: &Outlier, is_interval: bool) -> Option<f64> {
    let site = site(profile, outlier)?;
    Some(if is_interval { site.compute_s.sum } else { site.time_s.sum } / site.calls.sum.max(1) as f64)
}

pub fn worst(profile: &Profile, limit: usize) -> Table {
    table(profile, limit, |_, _| true)
}

/// Only the outliers that are far longer than is usual at their sites.
pub fn standing_out(profile: &Profile, limit: usize) -> Table {
    table(profile, limit, |outlier, is_interval| {
        let usual_s = usual_s(profile, outlier, is_interval);
        outlier.seconds >= STANDS_OUT_S && usual_s.is_some_and(|usual_s| outlier.seconds >= STANDS_OUT_RATIO * usual_s)
    })
}

fn table(profile: &Profile, limit: usize, is_wanted: impl Fn(&Outlier, bool) -> bool) -> Table {
    let (calls, intervals) = (profile.outliers.calls.iter(), profile.outliers.intervals.iter());
    let mut outliers: Vec<_> =
        intervals.map(|interval| (interval, true)).chain(calls.map(|call| (call, false))).collect();
    outliers.retain(|&(outlier, is_interval)| is_wanted(outlier, is_interval));
    outliers.sort_by(|one, other| other.0.seconds.total_cmp(&one.0.seconds));
    let mut events: Vec<Event> = Vec::new();
    for (outlier, is_interval) in outliers {
        match events.iter().position(|event| event.includes(outlier, is_interval)) {
            Some(index) => events[index].ranks.push(outlier.rank),
            None if events.len() < limit => {
                events.push(Event { longest: outlier, is_interval, ranks: vec![outlier.rank] })
            }
            None => {}
        }
    }
    let names = Names::new(profile);
    let rows = events.into_iter().map(|event| event.row(profile, &names));
    Table::new(&["Length", "Usual", "Began at", "<Ranks", "*Where"], rows, limit).about(
        "The longest single calls and times between calls, beside the usual length there. FPMPI_TRACE can record one.",
    )
}
