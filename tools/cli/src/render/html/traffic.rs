//! The charts of who talks to whom: the partner matrices and the topology grid.

use super::axis::Axis;
use super::heat_map::{HeatMap, MOST_CELLS, Shade};
use fpmpi_profile::analysis::share;
use fpmpi_profile::model::{Edge, Profile, Rank};
use fpmpi_profile::report::figures::Blocks;
use fpmpi_profile::report::verdict;
use fpmpi_profile::topology::Grid;
use fpmpi_profile::words;
use maud::{Markup, html};

/// Maps up to these sizes have their values printed in the cells.
const LABELLED_MATRIX: usize = 6;
const LABELLED_GRID: usize = 16;

/// The grid's scale reaches at least this far, so that a neighbour never gets the colour of the far end.
const LOWEST_TOP_DISTANCE: u32 = 4;

/// A matrix whose largest volume is this many times its smallest gets a logarithmic scale.
const LOGARITHMIC_RATIO: f64 = 100.0;

pub fn charts(profile: &Profile) -> Option<Markup> {
    let one_sided = profile.one_sided_edges.iter().map(|edge| Edge {
        from: edge.from,
        to: edge.to,
        messages: edge.calls,
        bytes: edge.bytes_sent + edge.bytes_received,
    });
    let sends = matrix(profile, profile.edges.iter().copied(), ["sender", "receiver", "message"]);
    let one_sided = matrix(profile, one_sided, ["origin", "target", "call"]);
    if sends.is_some() || one_sided.is_some() {
        Some(html! {
            div.charts {
                @if let Some(sends) = sends {
                    figure.square #matrix { h3 { "Bytes sent, point to point" } (sends) }
                    figure.square #grid { h3 { "Distance to the farthest destination" } (grid(profile)) }
                }
                @if let Some(one_sided) = one_sided {
                    figure.square #one-sided { h3 { "Bytes put and fetched, one-sided" } (one_sided) }
                }
            }
        })
    } else {
        None
    }
}

/// `nouns` are for the rows, the columns and what is counted.
fn matrix(profile: &Profile, edges: impl Iterator<Item = Edge>, nouns: [&str; 3]) -> Option<Markup> {
    let blocks = Blocks::of_ranks(profile, profile.edge_block, MOST_CELLS);
    let side = blocks.count();
    let mut sums = vec![None; side * side];
    for edge in edges {
        let (messages, bytes) =
            sums[blocks.index_of(edge.from) * side + blocks.index_of(edge.to)].get_or_insert((0, 0));
        *messages += edge.messages;
        *bytes += edge.bytes;
    }
    let volumes = || sums.iter().flatten().map(|&(_, bytes)| bytes);
    let most: u64 = volumes().max()?;
    let least = volumes().filter(|&bytes| bytes > 0).min().unwrap_or(0);
    let logarithmic = most as f64 > least as f64 * LOGARITHMIC_RATIO;
    let level = |bytes: u64| match logarithmic {
        true => share((bytes as f64 / least as f64).ln(), (most as f64 / least as f64).ln()),
        false => share(bytes as f64, most as f64),
    };
    let shade = |(messages, bytes)| Shade {
        level: Some(level(bytes)),
        tip: format!("{} in {}", words::counted(bytes, "byte"), words::counted(messages, nouns[2])),
        label: (side <= LABELLED_MATRIX).then(|| words::bytes(bytes)),
    };
    // The sender records a message, so a missing rank's row is unknown, and its column is not.
    let rows = sums.chunks(side).zip(blocks.members(profile));
    let cells = rows
        .flat_map(|(row, senders)| row.iter().map(|sum| sum.map(shade).or(senders.is_empty().then(Shade::missing))));
    let names = || (0..side).map(|block| words::ranks(&[blocks.range(block)]));
    let map = HeatMap {
        description: "The bytes that went from each rank to each other",
        row_names: names().collect(),
        column_names: names().map(|name| format!(" to {name}")).collect(),
        down: Axis::of_blocks(nouns[0], blocks, 16),
        across: Axis::of_blocks(nouns[1], blocks, if blocks.items <= 16 { 16 } else { 4 }),
        cells: cells.collect(),
        empty_tip: "nothing",
        scale: match logarithmic {
            true => [words::bytes(least), format!("{}, logarithmic", words::bytes(most))],
            false => [words::bytes(0), words::bytes(most)],
        },
        shape: "aspect-ratio:1".into(),
    };
    Some(html! {
        (map.markup())
        @if blocks.size > 1 {
            figcaption { "A cell is the sum between two blocks of " (words::count(blocks.size as u64)) " ranks." }
        }
        @if let Some(missing) = verdict::missing(profile) { figcaption { (missing) } }
    })
}

/// The assumed grid, laid out as in the text report.
fn grid(profile: &Profile) -> Markup {
    let Grid { long, short } = Grid::of(profile.job.ranks);
    let [lines, columns] = [short, long].map(|side| Blocks::new(side as usize, 1, MOST_CELLS / 2));
    let mut farthest: Vec<Option<&Rank>> = vec![None; lines.count() * columns.count()];
    for rank in &profile.ranks {
        let (slow, fast) = (rank.rank / short, rank.rank % short);
        let (line, column) = if long == short { (slow, fast) } else { (fast, slow) };
        let cell = &mut farthest[lines.index_of(line) * columns.count() + columns.index_of(column)];
        if cell.is_none_or(|earlier| rank.distance > earlier.distance) {
            *cell = Some(rank);
        }
    }
    let most = profile.ranks.iter().map(|rank| rank.distance).fold(LOWEST_TOP_DISTANCE, u32::max);
    let shade = |rank: &Rank| Shade {
        level: Some(share(rank.distance.into(), most.into())),
        tip: format!("rank {}: distance {}", rank.rank, rank.distance),
        label: (columns.items <= LABELLED_GRID).then(|| rank.distance.to_string()),
    };
    let names = |blocks: Blocks, word: &str| {
        (0..blocks.count()).map(|block| format!("{word} {}", words::ranges(&[blocks.range(block)]))).collect()
    };
    let map = HeatMap {
        description: "Each rank's distance to its farthest destination",
        row_names: names(lines, "line"),
        column_names: names(columns, ", column"),
        down: Axis::of_blocks("line", lines, if long <= 2 * short { 8 } else { 2 }),
        across: Axis::of_blocks("column", columns, 8),
        cells: farthest.into_iter().map(|rank| Some(rank.map_or_else(Shade::missing, shade))).collect(),
        empty_tip: "",
        scale: ["0".into(), words::counted(most.into(), "step")],
        shape: format!("aspect-ratio:{:.3}", (f64::from(long) / f64::from(short)).min(8.0)),
    };
    html! {
        (map.markup())
        figcaption {
            "The ranks on an assumed grid of " (long) " × " (short) ". Distances are in the 1-norm, without wrap-around."
            @if columns.size > 1 { " A cell shows the greatest of " (columns.size * lines.size) " ranks." }
        }
    }
}
