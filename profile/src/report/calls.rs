//! The table of routines, and what tables say of a place.

use super::figures::{self, greatest_first, mostly_estimated};
use super::{Cell, Table, Tone};
use crate::model::{Location, Profile, Routine, Spread};
use crate::words;
use std::collections::BTreeMap;

fn wait(profile: &Profile, wait_s: &Spread<f64>, estimated_s: f64) -> Cell {
    Cell::wait(profile.mean(wait_s.sum), mostly_estimated(wait_s.sum, estimated_s)).with_tone(Tone::Waiting)
}

/// The calls of one routine that were in progress when an unfinished job ended.
#[derive(Default)]
struct Unreturned {
    /// Summed over the ranks.
    time_s: f64,
    ranks: Vec<u32>,
}

impl Unreturned {
    fn by_routine(profile: &Profile) -> BTreeMap<&str, Self> {
        let mut groups = BTreeMap::<_, Self>::new();
        for (rank, call) in profile.ranks.iter().filter_map(|rank| Some((rank.rank, rank.in_call.as_deref()?))) {
            let group = groups.entry(call.routine.as_str()).or_default();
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
    let mut unreturned = Unreturned::by_routine(profile);
    let called = profile.called_routines();
    let mut rows: Vec<_> = called.map(|(name, row)| (name, row, unreturned.remove(name).unwrap_or_default())).collect();
    rows.extend(unreturned.into_iter().map(|(name, open)| (name, &never_returned, open)));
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
