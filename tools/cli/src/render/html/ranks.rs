//! The charts of ranks: where the time of each went, whom the others waited for, and the timeline.

use super::axis::Axis;
use super::bars::{self, Bar};
use super::heat_map::{HeatMap, MISSING, MOST_CELLS, Shade};
use super::{SPLIT_CLASSES, Scale, key};
use fpmpi_profile::model::{LateRank, Profile, Rank};
use fpmpi_profile::report::figures::{self, Blocks, Split};
use fpmpi_profile::report::{Cell, ranks::blame};
use fpmpi_profile::words::{self, percent, seconds};
use maud::{Markup, html};

/// The timeline's scale ends at its busiest slice, but no lower than this, so that trifles stay faint.
const LOWEST_TOP_PERCENT: u8 = 20;

/// The chart of late ranks needs one that caused waiting for this share of the run.
const NOTABLE_WAITING: f64 = 0.01;

/// None for a job of one rank, which the budget shows already.
pub fn charts(profile: &Profile) -> Option<Markup> {
    if profile.job.ranks <= 1 {
        return None;
    }
    let (blocks, blame) = (Blocks::of_ranks(profile, 1, MOST_CELLS), blame(profile));
    let is_notable = blame.first().is_some_and(|late| late.wait_s >= NOTABLE_WAITING * figures::wall_s(profile));
    Some(html! {
        div.charts { (time_by_rank(profile, blocks)) @if is_notable { (late_ranks(profile, blocks, &blame)) } }
    })
}

/// A bar for each block. `describe` gets its ranks, of which there is at least one.
fn by_block(profile: &Profile, blocks: Blocks, describe: impl Fn(&[Rank]) -> Bar) -> Markup {
    let bar = |(block, ranks): (usize, &[Rank])| {
        let name = words::ranks(&[blocks.range(block)]);
        match ranks {
            [] => Bar { parts: Vec::new(), tip: format!("{name}\n{MISSING}") },
            _ => {
                let Bar { parts, tip } = describe(ranks);
                let host =
                    if blocks.size == 1 { format!(" on {}", words::safe(&ranks[0].host)) } else { String::new() };
                Bar { parts, tip: format!("{name}{host}\n{tip}") }
            }
        }
    };
    let bars: Vec<_> = blocks.members(profile).enumerate().map(bar).collect();
    bars::chart(&bars, &Axis::of_blocks("rank", blocks, 8), Scale::of_seconds)
}

fn time_by_rank(profile: &Profile, blocks: Blocks) -> Markup {
    let mut names = Split::NAMES;
    if profile.ranks.iter().all(|rank| rank.wait_s == 0.0) {
        names[1] = "in MPI";
    }
    let mean = |ranks: &[Rank], part: usize| {
        figures::mean(ranks.iter().map(|rank| Split::of_rank(rank).parts()[part])).unwrap_or(0.0)
    };
    let used: Vec<_> = (0..names.len()).filter(|&part| mean(&profile.ranks, part) > 0.0).collect();
    let chart = by_block(profile, blocks, |ranks| {
        let lines: Vec<_> =
            used.iter().map(|&part| format!("{}: {}", names[part], seconds(mean(ranks, part)))).collect();
        Bar {
            parts: used.iter().map(|&part| (SPLIT_CLASSES[part], mean(ranks, part))).collect(),
            tip: lines.join("\n"),
        }
    });
    html! {
        figure #time-by-rank {
            h3 { "Time by rank" }
            (chart)
            (key(used.iter().map(|&part| (SPLIT_CLASSES[part], names[part]))))
            @if blocks.size > 1 { figcaption { "A bar is the mean of " (words::count(blocks.size as u64)) " ranks." } }
        }
    }
}

fn late_ranks(profile: &Profile, blocks: Blocks, blame: &[LateRank]) -> Markup {
    let chart = by_block(profile, blocks, |ranks| {
        // The blame is in falling order.
        let in_block = |late: &&LateRank| blocks.index_of(late.rank) == blocks.index_of(ranks[0].rank);
        let Some(late) = blame.iter().find(in_block) else {
            return Bar { parts: Vec::new(), tip: "not among those that caused the most waiting".into() };
        };
        let which = if blocks.size > 1 { format!("most by rank {}: ", late.rank) } else { String::new() };
        let class = if late.estimated { "estimate" } else { "waiting" };
        Bar {
            parts: vec![(class, late.wait_s)],
            tip: format!("{which}{}", Cell::wait(late.wait_s, late.estimated).text),
        }
    });
    html! {
        figure #late-ranks {
            h3 { "Waiting that began with each rank, summed over all" }
            (chart)
            (key([("waiting", "measured"), ("estimate", "estimated")]))
            @if blocks.size > 1 { figcaption { "A bar is the greatest of " (words::count(blocks.size as u64)) " ranks." } }
        }
    }
}

pub fn timeline(profile: &Profile) -> Option<Markup> {
    let timeline = profile.timeline.as_ref()?;
    let columns = figures::timeline_columns(timeline, MOST_CELLS);
    let rows = Blocks::of_ranks(profile, timeline.ranks_per_row, MOST_CELLS);
    let column_s = timeline.slice_s * columns.size as f64;
    let length_s = Some(column_s * columns.count() as f64).filter(|&length_s| length_s > 0.0)?;
    let busiest = timeline.percent.iter().flatten().copied().max().unwrap_or(0);
    let top = Scale::of_shares(f64::from(busiest.max(LOWEST_TOP_PERCENT)) / 100.0).top;
    let stored_rows = timeline.percent.chunks(rows.size / timeline.ranks_per_row as usize);
    let stored_rows = stored_rows.chain(std::iter::repeat(&[][..]));
    let cells = stored_rows.zip(rows.members(profile)).flat_map(|(stored, ranks)| {
        (0..columns.count()).map(move |column| {
            if ranks.is_empty() {
                return Some(Shade::missing());
            }
            let part = (figures::timeline_share(stored, columns, column)? * 100.0).round() / 100.0;
            Some(Shade { level: Some(part / top), tip: format!("{:.0}% in MPI", part * 100.0), label: None })
        })
    });
    let span = |column: usize| [column, column + 1].map(|edge| seconds(edge as f64 * column_s)).join(" to ");
    let scale = Scale::of_seconds(length_s);
    let decade_s = scale.unit * 10_f64.powf((length_s / scale.unit / 8.0).log10().floor());
    let step_s =
        [1.0, 2.0, 5.0, 10.0].map(|step| step * decade_s).into_iter().find(|step_s| step_s * 9.0 > length_s)?;
    let times = (0..=8).map(|step| f64::from(step) * step_s).filter(|&time_s| time_s <= length_s);
    let map = HeatMap {
        description: "The share of time in MPI, by rank and along the run",
        row_names: (0..rows.count()).map(|row| words::ranks(&[rows.range(row)])).collect(),
        column_names: (0..columns.count()).map(|column| format!(", {}", span(column))).collect(),
        down: Axis::of_blocks("rank", rows, 8),
        across: Axis {
            title: String::new(),
            ticks: times.map(|time_s| (time_s / length_s, scale.label(time_s))).collect(),
        },
        cells: cells.collect(),
        empty_tip: "not running",
        scale: [percent(0.0), format!("{} in MPI", percent(top))],
        shape: format!("height:{}px", (24 * rows.count()).clamp(48, 256)),
    };
    Some(html! {
        figure #timeline {
            (map.markup())
            @if rows.size > 1 { figcaption { "A row is the mean of " (words::count(rows.size as u64)) " ranks." } }
        }
    })
}
