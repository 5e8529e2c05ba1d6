//! Lays a table out in columns of characters, for the text report and the terminal.

use super::{Cell, Content, Table, Tone};
use crate::words::{clipped, width};

/// A column of text is never squeezed below this.
const NARROWEST: usize = 16;
const GAP: &str = "  ";

/// The headings and the rows, each within `room` columns. Figures are never cut: the widest column of text gives way.
/// `paint` may add colour codes to the text of a cell.
pub fn lines(table: &Table, room: usize, paint: fn(Tone, String) -> String) -> Vec<String> {
    let is_number = |column: usize| table.columns[column].content == Content::Number;
    let titles: Vec<_> = table.columns.iter().map(|column| Cell::text(&column.title).with_tone(Tone::Faint)).collect();
    let rows = || [&titles].into_iter().chain(&table.rows);
    let indented = |cell: &Cell| GAP.repeat(cell.depth) + &cell.text;

    let natural = |column: usize| rows().map(|row| width(&indented(&row[column]))).max().unwrap_or(0).min(room);
    let mut widths: Vec<_> = (0..table.columns.len()).map(natural).collect();
    while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > room + GAP.len() {
        match (0..widths.len()).filter(|&column| !is_number(column)).max_by_key(|&column| widths[column]) {
            Some(widest) if widths[widest] > NARROWEST => widths[widest] -= 1,
            _ => break,
        }
    }
    // In a tree the figures come first, where the eye does not lose its line on the way to them.
    let mut order: Vec<_> = (0..widths.len()).collect();
    if table.is_tree {
        order.sort_by_key(|&column| !is_number(column));
    }
    let line = |row: &Vec<Cell>| {
        let padded = |&column: &usize| {
            let text = clipped(&indented(&row[column]), widths[column]);
            let padding = " ".repeat(widths[column].saturating_sub(width(&text)));
            let text = if text.is_empty() { text } else { paint(row[column].tone, text) };
            if is_number(column) { padding + &text } else { text + &padding }
        };
        order.iter().map(padded).collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    rows().map(line).collect()
}
