//! Who sent to whom: the assumed grid, the lists of partners and the volumes.

use crate::model::{Edge, Profile, VolumeLayout};
use crate::topology::Grid;
use std::collections::BTreeMap;
use std::io::{self, Write};

const HEADING: &str = "Summary of target processes for point-to-point communication:";

/// A wider grid gives way to a histogram.
const MAX_COLUMNS: u32 = 40;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let options = &profile.job.options;
    if options.partners {
        write_grid(profile, out)?;
        if profile.job.ranks <= options.partner_list_ranks && profile.edge_block <= 1 {
            write_lists(profile, out)?;
        }
    } else {
        // Parsers such as pbdPROF's find the end of the details by this heading.
        writeln!(out, "\n{HEADING}\n(Not collected: FPMPI_PROF_DESTS is off)")?;
    }
    if options.volumes {
        write_volumes(profile, out)?;
    }
    Ok(())
}

fn write_grid(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let grid @ Grid { long, short } = Grid::of(profile.job.ranks);
    writeln!(out, "\n{HEADING}")?;
    writeln!(out, "1-norm distance of point-to-point with an assumed 2-d topology")?;
    if long > MAX_COLUMNS {
        writeln!(
            out,
            "(How many ranks had their farthest destination at each distance, on a grid of {long} x {short})"
        )?;
        return write_histogram(profile, out);
    }
    writeln!(out, "(For each rank, the steps to its farthest destination on a grid of {long} x {short})")?;
    let width = profile.ranks.iter().map(|rank| rank.distance).max().unwrap_or(0).to_string().len();
    for line in 0..short {
        let cell = |column| match profile.rank(grid.rank_shown_at(line, column)) {
            Some(rank) => format!("{:>width$}", rank.distance),
            None => format!("{:>width$}", "?"),
        };
        writeln!(out, "{}", (0..long).map(cell).collect::<Vec<_>>().join(" "))?;
    }
    Ok(())
}

/// Single distances if there are few, and otherwise ranges that double.
fn write_histogram(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let tally = |range_of: fn(u32) -> (u32, u32)| {
        let mut ranks = BTreeMap::<_, u64>::new();
        for rank in &profile.ranks {
            *ranks.entry(range_of(rank.distance)).or_default() += 1;
        }
        ranks
    };
    let mut ranks = tally(|distance| (distance, distance));
    if ranks.len() > MAX_COLUMNS as usize {
        ranks =
            tally(|distance| distance.checked_ilog2().map_or((0, 0), |power| (1 << power, u32::MAX >> (31 - power))));
    }
    writeln!(out, "{:>15}  {:>10}", "distance", "ranks")?;
    for ((from, to), ranks) in ranks {
        let label = if from == to { from.to_string() } else { format!("{from}-{to}") };
        writeln!(out, "{label:>15}  {ranks:>10}")?;
    }
    Ok(())
}

/// Each rank, or the first of each block, with its edges.
fn rows(profile: &Profile) -> impl Iterator<Item = (u32, &[Edge])> {
    let block = profile.edge_block.max(1);
    profile.ranks.chunk_by(move |a, b| a.rank / block == b.rank / block).map(move |ranks| {
        let source = ranks[0].rank / block * block;
        let from = &profile.edges[profile.edges.partition_point(|edge| edge.from < source)..];
        (source, &from[..from.iter().take_while(|edge| edge.from == source).count()])
    })
}

fn write_lists(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\nDetailed partner data: source: dest1 dest2 ...")?;
    writeln!(out, "Size of COMM_WORLD\t{}", profile.job.ranks)?;
    for (source, edges) in rows(profile) {
        writeln!(out, "{source}:{}", edges.iter().map(|edge| edge.to.to_string()).collect::<Vec<_>>().join(" "))?;
    }
    Ok(())
}

fn write_volumes(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out)?;
    if profile.edge_block > 1 {
        writeln!(out, "(Below, each rank stands for the block of {} ranks that it begins)", profile.edge_block)?;
    }
    if profile.job.options.volume_layout == VolumeLayout::Coo {
        writeln!(out, "Data volume for each rank in COO format: source<tab>dest<tab>bytes")?;
        return profile.edges.iter().try_for_each(|edge| writeln!(out, "{}\t{}\t{}", edge.from, edge.to, edge.bytes));
    }
    writeln!(out, "Data volume for each rank: source<tab>dest<tab>bytes,...")?;
    for (source, edges) in rows(profile) {
        write!(out, "{source}")?;
        edges.iter().try_for_each(|edge| write!(out, "\t{}\t{},", edge.to, edge.bytes))?;
        writeln!(out)?;
    }
    Ok(())
}
