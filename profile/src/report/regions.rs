//! The tables of the regions and phases that the program named.

use super::figures::{greatest_first, mostly_estimated};
use super::{Breakdown, Cell, Table, calls};
use crate::analysis::share;
use crate::model::{Profile, Region, RegionRoutine};
use crate::words;

const ABOUT: &str = "Times are means over the ranks that entered; calls and data are sums.";

/// In the profile's order, each after the one that encloses it.
pub fn regions(profile: &Profile, limit: usize) -> Table {
    table(profile, false, limit).about("A region includes those inside it. Waiting includes estimates.")
}

pub fn phases(profile: &Profile, limit: usize) -> Table {
    table(profile, true, limit)
}

fn path(region: &Region, separator: &str) -> String {
    region.parents.iter().chain([&region.name]).map(|name| words::safe(name)).collect::<Vec<_>>().join(separator)
}

/// Only the ranks that entered a region count in its means.
fn mean(region: &Region, sum: f64) -> f64 {
    sum / f64::from(region.ranks.max(1))
}

fn by_time(region: &Region) -> Vec<(&String, &RegionRoutine)> {
    greatest_first(region.routines.iter().collect(), |(_, routine)| routine.time_s.sum)
}

fn table(profile: &Profile, phases: bool, limit: usize) -> Table {
    let regions: Vec<_> = profile.regions.iter().filter(|region| region.phase == phases).collect();
    let rows = regions.iter().map(|region| {
        let wait_s = region.routines.values().filter_map(|routine| routine.wait_s).sum();
        vec![
            Cell::text(path(region, " › ")),
            Cell::seconds(mean(region, region.wall_s.sum)),
            Cell::share_of(region.wall_s.sum, region.mpi_s.sum, wait_s),
            Cell::greatest(&region.wall_s),
            Cell::count(region.ranks.into()),
            Cell::count(region.visits.sum),
            by_time(region).first().map(|(name, _)| Cell::text(name)).unwrap_or_default(),
        ]
    });
    let first = if phases { "*Phase" } else { "*Region" };
    let titles = [first, "Time", "In MPI", "Longest rank", "Ranks", "Visits", "<Top routine"];
    let breakdowns = regions.iter().take(limit).map(|region| breakdown(profile, region)).collect();
    Table { breakdowns, ..Table::new(&titles, rows, limit) }.about(ABOUT).about_if(calls::about_threads(profile))
}

fn breakdown(profile: &Profile, region: &Region) -> Breakdown {
    let rows = by_time(region).into_iter().map(|(name, routine)| {
        let wait_s = routine.wait_s.unwrap_or(0.0);
        // A routine's waits are found in the same way in every region.
        let whole = profile.routines.get(name);
        let estimated = whole.is_some_and(|whole| mostly_estimated(whole.wait_s.sum, whole.wait_estimated_s));
        vec![
            Cell::text(name),
            Cell::seconds(mean(region, routine.time_s.sum)),
            Cell::share_of(region.mpi_s.sum, routine.time_s.sum, wait_s),
            Cell::wait(mean(region, wait_s), estimated),
            Cell::greatest(&routine.time_s),
            Cell::count(routine.calls.sum),
            Cell::bytes(routine.bytes_sent.sum),
            Cell::bytes(routine.bytes_received.sum),
        ]
    });
    let titles = ["<Routine", "Time", "Of MPI", "Waiting", "Longest rank", "Calls", "Sent", "Received"];
    Breakdown {
        title: format!("Routines in {}", path(region, " › ")),
        headline: format!(
            "\"{}\": {}, {} of it in MPI; {} by {}",
            path(region, "\" > \""),
            words::seconds(mean(region, region.wall_s.sum)),
            words::percent(share(region.mpi_s.sum, region.wall_s.sum)),
            words::counted(region.visits.sum, "visit"),
            words::counted(region.ranks.into(), "rank"),
        ),
        table: Table::new(&titles, rows, usize::MAX),
    }
}
