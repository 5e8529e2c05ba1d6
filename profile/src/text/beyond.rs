//! The tables that FPMPI-2 did not have.
//!
//! Their rows are indented, so that only the classic tables have a routine's name in the first column.

use super::table::{Table, section};
use crate::analysis::share;
use crate::model::{Communicator, Profile, Rank, RankRange, Region, Site, Timeline};
use crate::words::{self, bytes, count, percent, safe, seconds};
use std::io::{self, Write};

const INDENT: &str = "  ";
/// How many rows the tables have at most. The JSON has all.
const SITES: usize = 40;
const LATE_RANKS: usize = 8;
const REGIONS: usize = 200;
const COMMUNICATORS: usize = 20;
const ONE_SIDED_EDGES: usize = 64;
const TIMELINE_ROWS: usize = 32;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_sites(profile, out)?;
    write_late_ranks(profile, out)?;
    write_regions(profile, false, out)?;
    write_regions(profile, true, out)?;
    write_communicators(profile, out)?;
    write_locality(profile, out)?;
    write_one_sided(profile, out)?;
    profile.timeline.iter().try_for_each(|timeline| write_timeline(profile, timeline, out))
}

/// Writes a section that is one table of the first rows out of `rows`, unless there are none.
fn write_table(title: &str, about: &str, table: &Table, rows: (usize, usize), out: &mut dyn Write) -> io::Result<()> {
    if table.is_empty() {
        return Ok(());
    }
    section(title, out)?;
    writeln!(out, "{about}")?;
    table.write(INDENT, out)?;
    match rows {
        (shown, all) if all > shown => writeln!(out, "{INDENT}The JSON has {} more.", count((all - shown) as u64)),
        _ => Ok(()),
    }
}

/// A wait, marked if most of it is an estimate.
fn wait(wait_s: f64, estimated: bool) -> String {
    if wait_s > 0.0 { format!("{}{}", if estimated { "~" } else { "" }, seconds(wait_s)) } else { "-".into() }
}

fn volume(amount: u64) -> String {
    if amount > 0 { bytes(amount) } else { "-".into() }
}

fn waited_for(site: &Site) -> String {
    let parts = site.late_ranks.iter().map(|late| (late.rank, share(late.wait_s, site.wait_s.sum)));
    let named =
        parts.filter(|&(_, part)| part >= 0.1).take(2).map(|(rank, part)| format!("{rank} ({})", percent(part)));
    named.reduce(|list, next| format!("{list}, {next}")).unwrap_or_else(|| "-".into())
}

fn place(site: &Site) -> String {
    let label = words::location(&site.location);
    match (&site.location.function, &site.location.file, site.location.line) {
        (Some(function), Some(_), Some(_)) => format!("{label} in {}", safe(words::function(function))),
        _ => label,
    }
}

fn write_sites(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let wall_s: f64 = profile.ranks.iter().map(|rank| rank.wall_s).sum();
    let mut table = Table::new(&["Time", "of run", "Waiting", "<for rank", "Calls", "Data", "<Call"]);
    for site in profile.sites.iter().take(SITES) {
        table.row([
            seconds(profile.mean(site.time_s.sum)),
            percent(share(site.time_s.sum, wall_s)),
            wait(profile.mean(site.wait_s.sum), site.wait_estimated_s > site.wait_s.sum / 2.0),
            waited_for(site),
            count(site.calls.sum),
            volume(if site.bytes_sent > 0 { site.bytes_sent } else { site.bytes_received }),
            format!("{} at {}", safe(&site.routine), place(site)),
        ]);
    }
    let about = "Times are means over the ranks; calls and data are sums. A late rank has its share of the waiting.";
    write_table("Call sites", about, &table, (SITES, profile.sites.len()), out)
}

fn write_late_ranks(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let caused_s = |rank: &Rank| rank.caused_wait_s + rank.caused_wait_estimated_s;
    let mut late: Vec<&Rank> = profile.ranks.iter().filter(|rank| caused_s(rank) > 0.0).collect();
    late.sort_by(|a, b| caused_s(b).total_cmp(&caused_s(a)));
    let mut table = Table::new(&["Rank", "<Node", "In synchronizing calls", "In other calls", "Its own time in MPI"]);
    for rank in late.iter().take(LATE_RANKS) {
        let (measured, estimated) = (wait(rank.caused_wait_s, false), wait(rank.caused_wait_estimated_s, true));
        table.row([rank.rank.to_string(), safe(&rank.host).into(), measured, estimated, percent(rank.mpi_share)]);
    }
    let about = "How long the other ranks, added together, waited for each of these.";
    write_table("Late ranks", about, &table, (LATE_RANKS, late.len()), out)
}

fn write_regions(profile: &Profile, phases: bool, out: &mut dyn Write) -> io::Result<()> {
    let regions: Vec<&Region> = profile.regions.iter().filter(|region| region.phase == phases).collect();
    if regions.is_empty() {
        return Ok(());
    }
    section(if phases { "Phases" } else { "Regions" }, out)?;
    let nested = if phases { "" } else { "\nA region includes those inside it. Waiting includes estimates." };
    writeln!(out, "Times are means over the ranks that entered; calls and data are sums.{nested}")?;
    for region in regions.iter().take(REGIONS) {
        let mean = |sum: f64| sum / f64::from(region.ranks.max(1));
        let path: Vec<_> = region.parents.iter().chain([&region.name]).map(|name| safe(name)).collect();
        writeln!(
            out,
            "{INDENT}\"{}\": {}, {} of it in MPI; {} by {}",
            path.join("\" > \""),
            seconds(mean(region.wall_s.sum)),
            percent(share(region.mpi_s.sum, region.wall_s.sum)),
            words::counted(region.visits.sum, "visit"),
            words::counted(region.ranks.into(), "rank"),
        )?;
        let mut routines: Vec<_> = region.routines.iter().collect();
        routines.sort_by(|a, b| b.1.time_s.sum.total_cmp(&a.1.time_s.sum));
        let mut table = Table::new(&["Time", "Greatest", "Waiting", "Calls", "Sent", "Received", "<Call"]);
        for (name, routine) in routines {
            table.row([
                seconds(mean(routine.time_s.sum)),
                seconds(routine.time_s.max),
                wait(mean(routine.wait_s.unwrap_or(0.0)), false),
                count(routine.calls.sum),
                volume(routine.bytes_sent.sum),
                volume(routine.bytes_received.sum),
                safe(name).into(),
            ]);
        }
        if !table.is_empty() {
            table.write(&INDENT.repeat(3), out)?;
        }
    }
    if regions.len() > REGIONS {
        writeln!(out, "{INDENT}The JSON has {} more.", count((regions.len() - REGIONS) as u64))?;
    }
    Ok(())
}

fn write_communicators(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new(&["Time", "Calls", "Sent", "Received", "Size", "First rank", "<Communicator"]);
    for row in profile.communicators.iter().take(COMMUNICATORS) {
        let size = match (row.size, row.remote_size) {
            (0, _) => "-".into(),
            (size, None) => size.to_string(),
            (size, Some(remote)) => format!("{size}+{remote}"),
        };
        let several = if row.count > 1 { format!(" ({} of them)", count(row.count)) } else { String::new() };
        table.row([
            seconds(row.time_s),
            count(row.calls),
            volume(row.bytes_sent),
            volume(row.bytes_received),
            size,
            row.first_rank.to_string(),
            words::communicator(row) + &several,
        ]);
    }
    let about = "Sums over the members. Waits and tests count for the communicator of their requests.";
    write_table("Communicators", about, &table, (COMMUNICATORS, profile.communicators.len()), out)?;

    let grids: Vec<_> = profile.communicators.iter().filter_map(cartesian_row).collect();
    let mut table = Table::new(&["<Grid", "<Wraps around", "<Farthest destination", "<Communicator"]);
    grids.iter().take(COMMUNICATORS).for_each(|row| table.row(row.clone()));
    let about = "1-norm distances on the program's own Cartesian communicators; 0 for a rank that sent nothing.";
    write_table("Declared topologies", about, &table, (COMMUNICATORS, grids.len()), out)
}

fn cartesian_row(row: &Communicator) -> Option<[String; 4]> {
    let cartesian = row.cartesian.as_ref()?;
    let dims: Vec<_> = cartesian.dims.iter().map(u32::to_string).collect();
    let periodic: Vec<_> = cartesian.periodic.iter().map(|&wraps| if wraps { "yes" } else { "no" }).collect();
    let used = cartesian.ranks_by_distance.iter().enumerate().filter(|&(_, &ranks)| ranks > 0);
    let mut distances: Vec<_> =
        used.map(|(distance, &ranks)| format!("{distance} for {}", words::counted(ranks.into(), "rank"))).collect();
    if cartesian.ranks_by_distance.len() <= 1 {
        distances = vec!["no other rank".into()];
    } else if distances.len() > 5 {
        distances.splice(3..distances.len() - 1, ["...".into()]);
    }
    Some([dims.join(" x "), periodic.join(", "), distances.join(", "), words::communicator(row)])
}

fn write_locality(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let locality = &profile.locality;
    let classes = [
        ("Within a node", locality.within_nodes),
        ("Between nodes", locality.between_nodes),
        ("To another world", locality.outside_world),
        ("Not known", locality.unknown),
    ];
    let total: f64 = classes.iter().map(|(_, traffic)| traffic.bytes as f64).sum();
    let mut table = Table::new(&["<Sent", "Messages", "Data", "of data"]);
    for (name, traffic) in classes.iter().filter(|(_, traffic)| traffic.messages > 0) {
        let part = percent(share(traffic.bytes as f64, total));
        table.row([name.to_string(), count(traffic.messages), volume(traffic.bytes), part]);
    }
    let about = format!("Point-to-point sends of a job on {}.", words::counted(locality.nodes.into(), "node"));
    write_table("Locality", &about, &table, (0, 0), out)
}

fn write_one_sided(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut edges: Vec<_> = profile.one_sided_edges.iter().collect();
    edges.sort_by_key(|edge| std::cmp::Reverse(edge.bytes_sent.saturating_add(edge.bytes_received)));
    let mut table = Table::new(&["Origin", "Target", "Calls", "Bytes sent", "Bytes fetched"]);
    for edge in edges.iter().take(ONE_SIDED_EDGES) {
        let cells = [edge.from.into(), edge.to.into(), edge.calls, edge.bytes_sent, edge.bytes_received];
        table.row(cells.map(|figure| figure.to_string()));
    }
    write_table("One-sided volumes", "Largest first.", &table, (ONE_SIDED_EDGES, edges.len()), out)
}

fn write_timeline(profile: &Profile, timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let slices = timeline.percent.iter().map(Vec::len).max().unwrap_or(0);
    let rows_per_line = timeline.percent.len().div_ceil(TIMELINE_ROWS).max(1);
    let slices_per_column = slices.div_ceil(96).max(1);
    let mut table = Table::new(&["Ranks", "<Start to end"]);
    for (line, rows) in timeline.percent.chunks(rows_per_line).enumerate() {
        let mark = |from: usize| {
            let values = rows.iter().flat_map(|row| row.iter().skip(from).take(slices_per_column));
            let (sum, values) = values.fold((0, 0), |(sum, values), &value| (sum + usize::from(value), values + 1));
            match (sum + 5 * values).checked_div(10 * values) {
                None => ' ',
                Some(0) => '.',
                Some(tenths @ 1..=9) => char::from(b'0' + tenths as u8),
                Some(_) => '#',
            }
        };
        let first_rank = |line: usize| ((line * rows_per_line) as u32).saturating_mul(timeline.ranks_per_row);
        let last = first_rank(line + 1).min(profile.job.ranks).saturating_sub(1);
        let ranks = words::ranges(&[RankRange { first: first_rank(line), last }]);
        table.row([ranks, format!("|{}|", (0..slices).step_by(slices_per_column).map(mark).collect::<String>())]);
    }
    let column = seconds(timeline.slice_s * slices_per_column as f64);
    let about = format!("Tenths of the time in MPI, with . for none and # for all. A column is {column}.");
    write_table("Timeline", &about, &table, (0, 0), out)
}
