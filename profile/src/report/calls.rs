//! The tables of routines and of call sites.

use super::figures::{self, greatest_first, mostly_estimated};
use super::{Cell, Table, Tone, ranks};
use crate::analysis::share;
use crate::model::{Call, Location, Profile, Routine, Site, Spread};
use crate::words;
use std::collections::BTreeMap;

/// How many late ranks a site lists in its details.
const LATE_RANKS: usize = 8;

fn wait(profile: &Profile, wait_s: &Spread<f64>, estimated_s: f64) -> Cell {
    Cell::wait(profile.mean(wait_s.sum), mostly_estimated(wait_s.sum, estimated_s)).with_tone(Tone::Waiting)
}

/// The calls of one routine or site that were in progress when an unfinished job ended.
#[derive(Default)]
struct Unreturned {
    /// Summed over the ranks.
    time_s: f64,
    ranks: Vec<u32>,
}

impl Unreturned {
    /// Grouped by `key`, each with one of its calls.
    fn by<'a, K: Ord>(profile: &'a Profile, key: impl Fn(&'a Call) -> K) -> BTreeMap<K, (&'a Call, Self)> {
        let mut groups = BTreeMap::new();
        for (rank, call) in profile.ranks.iter().filter_map(|rank| Some((rank.rank, rank.in_call.as_deref()?))) {
            let (_, group) = groups.entry(key(call)).or_insert((call, Self::default()));
            group.time_s += call.seconds;
            group.ranks.push(rank);
        }
        groups
    }

    fn cell(&self, profile: &Profile) -> Cell {
        if self.ranks.is_empty() {
            return Cell::default();
        }
        let ranks = words::ranks(&words::ranges_of(self.ranks.iter().copied()));
        Cell::seconds(profile.mean(self.time_s)).with_tone(Tone::Alarm).tip(format!("{ranks} had not returned"))
    }
}

/// All time in calls, returned or not, summed over ranks and threads.
fn mpi_s(profile: &Profile) -> f64 {
    let unreturned_s: f64 = profile.ranks.iter().map(figures::unreturned_s).sum();
    figures::routine_sum(profile, |routine| routine.time_s.sum) + unreturned_s
}

fn about_unreturned(profile: &Profile) -> Option<&'static str> {
    let sentence = "The calls that had not returned count in the shares, and not in the other figures.";
    profile.ranks.iter().any(|rank| rank.in_call.is_some()).then_some(sentence)
}

/// Why times can be longer than the run, in a job where they can.
pub fn about_threads(profile: &Profile) -> Option<String> {
    let threads = profile.ranks.iter().map(|rank| rank.threads).max().filter(|&threads| threads > 1)?;
    Some(format!("Times add up over the threads that call MPI, up to {threads} in a rank, so they can exceed the run."))
}

pub fn routines(profile: &Profile, limit: usize) -> Table {
    let (mpi_s, never_returned) = (mpi_s(profile), Routine::default());
    let mut unreturned = Unreturned::by(profile, |call| call.routine.as_str());
    let called = profile.called_routines();
    let mut rows: Vec<_> =
        called.map(|(name, row)| (name, row, unreturned.remove(name).map(|open| open.1).unwrap_or_default())).collect();
    rows.extend(unreturned.into_iter().map(|(name, (_, open))| (name, &never_returned, open)));
    let rows = greatest_first(rows, |(_, routine, open)| routine.time_s.sum + open.time_s);
    let rows = rows.into_iter().map(|(name, routine, open)| {
        let latency = routine.latency.as_ref();
        let calls = Cell::count(routine.calls.sum);
        vec![
            Cell::text(name),
            Cell::seconds(profile.mean(routine.time_s.sum)),
            open.cell(profile),
            Cell::share_of(mpi_s, routine.time_s.sum + open.time_s, routine.wait_s.sum + open.time_s),
            wait(profile, &routine.wait_s, routine.wait_estimated_s),
            Cell::greatest(&routine.time_s),
            match routine.successful {
                Some(successful) => calls.tip(format!("{} found something", words::count(successful.sum))),
                None => calls,
            },
            Cell::bytes(routine.bytes_sent.sum),
            Cell::bytes(routine.bytes_received.sum),
            latency.map(|latency| Cell::seconds(latency.p50_s)).unwrap_or_default(),
            latency.map(|latency| Cell::seconds(latency.p99_s)).unwrap_or_default(),
        ]
    });
    let titles = [
        "<Routine",
        "Time",
        "Not returned",
        "Of MPI",
        "Waiting",
        "Longest rank",
        "Calls",
        "Sent",
        "Received",
        "Median call",
        "99th pct.",
    ];
    Table::new(&titles, rows, limit)
        .about("Times are means over the ranks, and include the waiting; calls and bytes are sums.")
        .about("~ marks an estimate.")
        .about_if(about_unreturned(profile))
        .about_if(about_threads(profile))
}

/// Such as `halo.c:41 in exchange`.
pub fn label(location: &Location) -> String {
    match location {
        Location { function: Some(name), file: Some(_), line: Some(_), .. } => {
            format!("{} in {}", words::location(location), words::safe(&words::function(name)))
        }
        _ => words::location(location),
    }
}

/// A place's [`label`], with all that is known of it as details.
pub fn place(location: &Location) -> Cell {
    let frame = |function: &Option<String>, file: &Option<String>, line: Option<u32>| {
        let at = file.iter().map(|file| line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")));
        function.iter().cloned().chain(at).collect::<Vec<_>>().join(" at ")
    };
    let own = Some(frame(&location.function, &location.file, location.line)).filter(|own| !own.is_empty());
    let outer = location.inlined_in.iter().map(|at| format!("inlined in {}", frame(&at.function, &at.file, at.line)));
    let address = location.module.iter().map(|module| format!("{module}+{:#x}", location.offset));
    own.into_iter().chain(outer).chain(address).fold(Cell::text(label(location)), Cell::tip)
}

fn waited_for(profile: &Profile, site: &Site) -> Cell {
    let parts = site.late_ranks.iter().map(|late| (late.rank, share(late.wait_s, site.wait_s.sum)));
    let label = Cell::text(ranks::most_waited_for(parts).unwrap_or_default());
    site.late_ranks.iter().take(LATE_RANKS).fold(label, |cell, late| {
        let host = profile.rank(late.rank).map(|rank| format!(" on {}", rank.host)).unwrap_or_default();
        let part = words::percent(share(late.wait_s, site.wait_s.sum));
        let estimate = if late.estimated { ", estimated" } else { "" };
        cell.tip(format!("rank {}{host}: {part} of the waiting{estimate}", late.rank))
    })
}

pub fn sites(profile: &Profile, limit: usize) -> Table {
    fn key<'a>(routine: &'a str, at: Option<&'a Location>) -> (&'a str, Option<&'a str>, u64) {
        (routine, at.and_then(|at| at.module.as_deref()), at.map_or(0, |at| at.offset))
    }
    let (mpi_s, wall_s) = (mpi_s(profile), profile.ranks.iter().map(|rank| rank.wall_s).sum());
    let mut unreturned = Unreturned::by(profile, |call| key(&call.routine, call.location.as_ref()));
    let mut open_at = |site| unreturned.remove(&site).map(|open| open.1).unwrap_or_default();
    let mut rows: Vec<_> =
        profile.sites.iter().map(|site| (site, open_at(key(&site.routine, Some(&site.location))))).collect();
    let site_of = |call: &Call| Site {
        routine: call.routine.clone(),
        location: call.location.clone().unwrap_or_default(),
        ..Site::default()
    };
    let (never_returned, open): (Vec<_>, Vec<_>) =
        unreturned.into_values().map(|(call, open)| (site_of(call), open)).unzip();
    rows.extend(never_returned.iter().zip(open));
    let rows = greatest_first(rows, |(site, open)| site.time_s.sum + open.time_s);
    let rows = rows.into_iter().map(|(site, open)| {
        vec![
            place(&site.location),
            Cell::text(&site.routine),
            Cell::seconds(profile.mean(site.time_s.sum)),
            open.cell(profile),
            Cell::percent(share(site.time_s.sum + open.time_s, wall_s)),
            Cell::share_of(mpi_s, site.time_s.sum + open.time_s, site.wait_s.sum + open.time_s),
            wait(profile, &site.wait_s, site.wait_estimated_s),
            waited_for(profile, site),
            Cell::count(site.calls.sum),
            Cell::bytes(if site.bytes_sent > 0 { site.bytes_sent } else { site.bytes_received }),
        ]
    });
    let titles = [
        "*Call site",
        "<Routine",
        "Time",
        "Not returned",
        "Of run",
        "Of MPI",
        "Waiting",
        "<Waited for",
        "Calls",
        "Data",
    ];
    Table::new(&titles, rows, limit)
        .about("Times are means over the ranks; calls and data are sums. A late rank has its share of the waiting.")
        .about_if(about_unreturned(profile))
        .about_if(about_threads(profile))
}
