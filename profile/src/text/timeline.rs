//! The timeline, as a line of digits for each rank or block of ranks.

use crate::model::{Profile, RankRange};
use crate::report::figures::{Blocks, timeline_share};
use crate::report::{Cell, Table};
use crate::words;

const MAX_LINES: usize = 16;
const MAX_COLUMNS: usize = 96;

/// None for a job whose table would have only dots.
pub fn table(profile: &Profile) -> Option<Table> {
    let timeline =
        profile.timeline.as_ref().filter(|timeline| timeline.percent.iter().flatten().any(|&percent| percent >= 5))?;
    let slices = timeline.percent.iter().map(Vec::len).max().unwrap_or(0);
    let columns = Blocks { items: slices, size: slices.div_ceil(MAX_COLUMNS).max(1) };
    let rows_per_line = timeline.percent.len().div_ceil(MAX_LINES);
    let mut lines = Vec::new();
    for (line, rows) in timeline.percent.chunks(rows_per_line).enumerate() {
        let mark = |column| match timeline_share(rows, columns, column).map(|part| (part * 10.0).round() as u8) {
            None => ' ',
            Some(0) => '.',
            Some(tenths @ 1..=9) => char::from(b'0' + tenths),
            Some(_) => '#',
        };
        let first_rank = |line: usize| ((line * rows_per_line) as u32).saturating_mul(timeline.ranks_per_row);
        let last = first_rank(line + 1).min(profile.job.ranks).saturating_sub(1);
        let ranks = words::ranges(&[RankRange { first: first_rank(line), last }]);
        lines.push([ranks, format!("|{}|", (0..columns.count()).map(mark).collect::<String>())].map(Cell::text).into());
    }
    let column = words::seconds(timeline.slice_s * columns.size as f64);
    let about = format!("Tenths of the time in MPI, with . for none and # for all. A column is {column}.");
    Some(Table::new(&["Ranks", "<Start to end"], lines.into_iter(), usize::MAX).about(about))
}
