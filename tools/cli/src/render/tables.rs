//! The tables of one profile, longest first. Times are means over the ranks; calls and bytes are sums.

use super::figures;
use super::table::{Cell, Table};
use super::terminal::WAITING;
use fpmpi_profile::analysis::share;
use fpmpi_profile::model::{Location, Profile, Rank, Region, RegionRoutine, Site, Spread};
use fpmpi_profile::words;

/// A rank is named as the one waited for if it caused this share of the waiting.
pub const NOTABLE_SHARE: f64 = 0.1;

/// How many late ranks a site lists on hover.
const LATE_RANKS: usize = 8;

fn wait(profile: &Profile, wait_s: &Spread<f64>, estimated_s: f64) -> Cell {
    Cell::wait(profile.mean(wait_s.sum), estimated_s > wait_s.sum / 2.0).with_style(WAITING)
}

/// A row's share of `total_s`, with a bar that tells transfer from waiting.
fn share_of(total_s: f64, time_s: f64, wait_s: f64) -> Cell {
    let (whole, waiting) = (share(time_s, total_s), share(wait_s.min(time_s), total_s));
    Cell { meter: Some((whole - waiting, waiting)), ..Cell::percent(whole) }
}

pub fn routines(profile: &Profile, limit: usize) -> Table {
    let mpi_s = figures::routine_sum(profile, |routine| routine.time_s.sum);
    let rows = figures::routines_by_time(profile).into_iter().map(|(name, routine)| {
        let latency = routine.latency.as_ref();
        let calls = Cell::count(routine.calls.sum);
        vec![
            Cell::text(name),
            Cell::seconds(profile.mean(routine.time_s.sum)),
            share_of(mpi_s, routine.time_s.sum, routine.wait_s.sum),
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
        "Of MPI",
        "Waiting",
        "Longest rank",
        "Calls",
        "Sent",
        "Received",
        "Median call",
        "99th pct.",
    ];
    Table::new(&titles, rows, limit).without_empty_columns()
}

/// A place's short label, with all that is known of it on hover.
pub fn place(location: &Location) -> Cell {
    let frame = |function: &Option<String>, file: &Option<String>, line: Option<u32>| {
        let at = file.iter().map(|file| line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")));
        function.iter().cloned().chain(at).collect::<Vec<_>>().join(" at ")
    };
    let own = Some(frame(&location.function, &location.file, location.line)).filter(|own| !own.is_empty());
    let outer = location.inlined_in.iter().map(|at| format!("inlined in {}", frame(&at.function, &at.file, at.line)));
    let address = location.module.iter().map(|module| format!("{module}+{:#x}", location.offset));
    let label = match location {
        Location { function: Some(name), file: Some(_), line: Some(_), .. } => {
            format!("{} in {}", words::location(location), words::function(name))
        }
        _ => words::location(location),
    };
    own.into_iter().chain(outer).chain(address).fold(Cell::text(label), Cell::tip)
}

fn waited_for(profile: &Profile, site: &Site) -> Cell {
    let part = |wait_s| share(wait_s, site.wait_s.sum);
    let Some(first) = site.late_ranks.first() else { return Cell::default() };
    let label = match part(first.wait_s) {
        part if part >= NOTABLE_SHARE => format!("rank {} ({})", first.rank, words::percent(part)),
        _ => "many".into(),
    };
    site.late_ranks.iter().take(LATE_RANKS).fold(Cell::text(label), |cell, late| {
        let host = profile.rank(late.rank).map(|rank| format!(" on {}", rank.host)).unwrap_or_default();
        let estimate = if late.estimated { ", estimated" } else { "" };
        cell.tip(format!("rank {}{host}: {} of the waiting{estimate}", late.rank, words::percent(part(late.wait_s))))
    })
}

pub fn sites(profile: &Profile, limit: usize) -> Table {
    let mpi_s = figures::routine_sum(profile, |routine| routine.time_s.sum);
    let mut sites: Vec<_> = profile.sites.iter().collect();
    sites.sort_by(|a, b| b.time_s.sum.total_cmp(&a.time_s.sum));
    let rows = sites.into_iter().map(|site| {
        vec![
            place(&site.location),
            Cell::text(&site.routine),
            Cell::seconds(profile.mean(site.time_s.sum)),
            share_of(mpi_s, site.time_s.sum, site.wait_s.sum),
            wait(profile, &site.wait_s, site.wait_estimated_s),
            waited_for(profile, site),
            Cell::count(site.calls.sum),
            Cell::bytes(if site.bytes_sent > 0 { site.bytes_sent } else { site.bytes_received }),
        ]
    });
    let titles = ["*Call site", "<Routine", "Time", "Of MPI", "Waiting", "<Waited for", "Calls", "Data"];
    Table::new(&titles, rows, limit).without_empty_columns()
}

/// All ranks if they are within `limit`; otherwise those that stand out.
pub fn ranks(profile: &Profile, limit: usize) -> Table {
    let mut ranks: Vec<&Rank> = profile.ranks.iter().collect();
    if ranks.len() > limit {
        let orders: [fn(&Rank) -> f64; 4] =
            [figures::caused_wait_s, |rank| rank.mpi_share, |rank| -rank.mpi_share, |rank| rank.wall_s];
        let mut notable = Vec::new();
        for order in orders {
            let most_first = |a: &&Rank, b: &&Rank| order(b).total_cmp(&order(a)).then(a.rank.cmp(&b.rank));
            let (chosen, ..) = ranks.select_nth_unstable_by(limit / orders.len(), most_first);
            chosen.sort_by(most_first);
            notable.extend(ranks.drain(..limit / orders.len()));
        }
        ranks = notable;
    }
    let omitted = profile.ranks.len() - ranks.len();
    let rows = ranks.into_iter().map(|rank| {
        let split = figures::Split::of_rank(rank);
        let caused = Cell::wait(figures::caused_wait_s(rank), rank.caused_wait_estimated_s > rank.caused_wait_s);
        vec![
            Cell::rank(rank.rank),
            Cell::text(&rank.host),
            Cell::seconds(rank.wall_s),
            share_of(rank.wall_s, rank.wall_s - split.outside, split.waiting + split.unreturned),
            Cell::wait(rank.wait_s, false),
            caused
                .tip(format!("{} in synchronizing calls", words::seconds(rank.caused_wait_s)))
                .tip(format!("an estimated {} in other calls", words::seconds(rank.caused_wait_estimated_s))),
            if rank.partners > 0 { Cell::count(rank.partners.into()) } else { Cell::default() },
            if rank.threads > 1 { Cell::count(rank.threads.into()) } else { Cell::default() },
            Cell::bytes(rank.max_rss_kb.saturating_mul(1024)),
        ]
    });
    let titles =
        ["Rank", "<Node", "Wall time", "In MPI", "Waiting", "Others waited for it", "Partners", "Threads", "Memory"];
    Table { omitted, ..Table::new(&titles, rows, limit).without_empty_columns() }
}

/// Such as `solve › halo`, or `setup (phase)`.
pub fn region_name(region: &Region) -> String {
    let path: Vec<_> = region.parents.iter().chain([&region.name]).map(|name| words::safe(name)).collect();
    path.join(" › ") + if region.phase { " (phase)" } else { "" }
}

/// Only the ranks that entered a region count in its means.
fn region_mean(region: &Region, sum: f64) -> f64 {
    sum / f64::from(region.ranks.max(1))
}

fn by_time(region: &Region) -> Vec<(&String, &RegionRoutine)> {
    let mut routines: Vec<_> = region.routines.iter().collect();
    routines.sort_by(|a, b| b.1.time_s.sum.total_cmp(&a.1.time_s.sum));
    routines
}

/// In the profile's order, each after the one that encloses it.
pub fn regions(profile: &Profile, limit: usize) -> Table {
    let rows = profile.regions.iter().map(|region| {
        let wait_s = region.routines.values().filter_map(|routine| routine.wait_s).sum();
        vec![
            Cell::text(region_name(region)),
            Cell::seconds(region_mean(region, region.wall_s.sum)),
            share_of(region.wall_s.sum, region.mpi_s.sum, wait_s),
            Cell::greatest(&region.wall_s),
            Cell::count(region.ranks.into()),
            Cell::count(region.visits.sum),
            by_time(region).first().map(|(name, _)| Cell::text(name)).unwrap_or_default(),
        ]
    });
    let titles = ["*Region", "Time", "In MPI", "Longest rank", "Ranks", "Visits", "<Top routine"];
    Table::new(&titles, rows, limit).without_empty_columns()
}

pub fn region_routines(region: &Region, limit: usize) -> Table {
    let rows = by_time(region).into_iter().map(|(name, routine)| {
        let wait_s = routine.wait_s.unwrap_or(0.0);
        vec![
            Cell::text(name),
            Cell::seconds(region_mean(region, routine.time_s.sum)),
            share_of(region.mpi_s.sum, routine.time_s.sum, wait_s),
            Cell::wait(region_mean(region, wait_s), false),
            Cell::count(routine.calls.sum),
            Cell::bytes(routine.bytes_sent.sum),
            Cell::bytes(routine.bytes_received.sum),
        ]
    });
    let titles = ["<Routine", "Time", "Of MPI", "Waiting", "Calls", "Sent", "Received"];
    Table::new(&titles, rows, limit).without_empty_columns()
}

pub fn communicators(profile: &Profile, limit: usize) -> Table {
    let mpi_s = figures::routine_sum(profile, |routine| routine.time_s.sum);
    let rows = profile.communicators.iter().map(|row| {
        let several = if row.count > 1 { format!(" ({} of them)", words::count(row.count)) } else { String::new() };
        let name = Cell::text(words::communicator(row) + &several);
        let size = match (row.size, row.remote_size) {
            (0, _) => Cell::default(),
            (size, None) => Cell::count(size.into()),
            (size, Some(remote)) => Cell::number(format!("{size} + {remote}"), f64::from(size) + f64::from(remote)),
        };
        vec![
            Cell { tips: row.origin_location.as_ref().map(|at| place(at).tips).unwrap_or_default(), ..name },
            size,
            Cell::rank(row.first_rank),
            Cell::seconds(profile.mean(row.time_s)),
            Cell::percent(share(row.time_s, mpi_s)),
            Cell::count(row.calls),
            Cell::bytes(row.bytes_sent),
            Cell::bytes(row.bytes_received),
        ]
    });
    let titles = ["*Communicator", "Size", "First rank", "Time", "Of MPI", "Calls", "Sent", "Received"];
    Table::new(&titles, rows, limit).without_empty_columns()
}

pub fn locality(profile: &Profile) -> Table {
    let locality = &profile.locality;
    let mut classes = vec![
        ("Within a node", locality.within_nodes),
        ("Between nodes", locality.between_nodes),
        ("To another world", locality.outside_world),
        ("Not known", locality.unknown),
    ];
    classes.retain(|(_, traffic)| traffic.messages > 0);
    let bytes: f64 = classes.iter().map(|(_, traffic)| traffic.bytes as f64).sum();
    let rows = classes.into_iter().map(|(name, traffic)| {
        let part = Cell::percent(share(traffic.bytes as f64, bytes));
        vec![Cell::text(name), Cell::count(traffic.messages), Cell::bytes(traffic.bytes), part]
    });
    Table::new(&["<Point-to-point sends", "Messages", "Data", "Of data"], rows, usize::MAX)
}
