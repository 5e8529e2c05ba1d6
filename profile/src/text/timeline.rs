//! The timeline, as a line of digits for each rank or block of ranks.

use super::table::{Columns, section};
use crate::model::{Profile, RankRange};
use crate::report::figures::{Blocks, timeline_share};
use crate::words;
use std::io::{self, Write};

const MAX_LINES: usize = 32;
const MAX_COLUMNS: usize = 96;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let Some(timeline) = profile.timeline.as_ref().filter(|timeline| !timeline.percent.is_empty()) else {
        return Ok(());
    };
    let slices = timeline.percent.iter().map(Vec::len).max().unwrap_or(0);
    let columns = Blocks { items: slices, size: slices.div_ceil(MAX_COLUMNS).max(1) };
    let rows_per_line = timeline.percent.len().div_ceil(MAX_LINES);
    let mut lines = Columns::new(&["Ranks", "<Start to end"]);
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
        lines.row([ranks, format!("|{}|", (0..columns.count()).map(mark).collect::<String>())]);
    }
    section("Timeline", out)?;
    let column = words::seconds(timeline.slice_s * columns.size as f64);
    writeln!(out, "Tenths of the time in MPI, with . for none and # for all. A column is {column}.")?;
    lines.write("  ", out)
}
