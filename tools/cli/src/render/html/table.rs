//! A table whose columns sort on a click.

use super::{SPLIT_CLASSES, css_percent};
use fpmpi_profile::report::{Content, Table};
use maud::{Markup, html};

/// How many rows the style sheet shows without scrolling, and on paper.
const VISIBLE_ROWS: usize = 17;
const PRINTED_ROWS: usize = 40;

/// How many rows the breakdown of one row has at most.
const BREAKDOWN_ROWS: usize = 30;

/// The table with its explanation and its breakdowns.
pub fn table(table: &Table) -> Markup {
    html! {
        @if !table.about.is_empty() { p.faint { (table.about.join(" ")) } }
        (rows(&table.clone().without_empty_columns()))
        @for breakdown in table.breakdowns.iter().filter(|breakdown| !breakdown.table.rows.is_empty()) {
            details {
                summary { (breakdown.title) }
                (self::table(&breakdown.table.clone().first(BREAKDOWN_ROWS)))
            }
        }
    }
}

fn rows(table: &Table) -> Markup {
    let sortable = !table.is_tree;
    let depth = |row: usize| table.rows.get(row).into_iter().flatten().map(|cell| cell.depth).max().unwrap_or(0);
    let class = |content| match content {
        Content::Number => None,
        Content::Name => Some("text"),
        Content::Prose => Some("text long"),
    };
    html! {
        // The script shows this while the table is wider than the screen.
        p.faint.more-columns hidden { "Scroll sideways for more columns →" }
        div.scroll.long[table.rows.len() > VISIBLE_ROWS].abridged[table.rows.len() > PRINTED_ROWS] {
            table.tree[!sortable] {
                thead { tr { @for column in &table.columns {
                    th scope="col" class=[class(column.content)] {
                        @if sortable { button type="button" { (column.title) } } @else { (column.title) }
                    }
                } } }
                tbody { @for (index, row) in table.rows.iter().enumerate() {
                    tr data-depth=[(!sortable).then(|| depth(index))] { @for (cell, column) in row.iter().zip(&table.columns) {
                        @let tip = (!cell.tips.is_empty()).then(|| cell.tips.join("\n"));
                        @let indent = (cell.depth > 0).then(|| format!("--depth:{}", cell.depth));
                        td class=[class(column.content)] style=[indent] data-value=[cell.value] data-tip=[tip] {
                            @if cell.depth == depth(index) && column.content == Content::Prose && depth(index + 1) > depth(index) {
                                button.fold type="button" aria-expanded="true" aria-label="Show what is under this row" {}
                            }
                            // A long name of C++ or Rust breaks best between its parts.
                            @for part in cell.text.split_inclusive("::") {
                                (part) @if column.content == Content::Prose && part.ends_with("::") { wbr; }
                            }
                            @if let Some(parts) = cell.meter {
                                span.meter {
                                    @for (class, part) in SPLIT_CLASSES.into_iter().zip(parts).filter(|part| part.1 > 0.0) {
                                        i class=(class) style={ "width:" (css_percent(part)) } {}
                                    }
                                }
                            }
                        }
                    } }
                } }
            }
        }
        @if table.omitted > 0 || table.rows.len() > VISIBLE_ROWS {
            p.faint {
                @if table.rows.len() > VISIBLE_ROWS { span.screen-only { "Scroll the table for all " (table.rows.len()) " rows. " } }
                @if table.rows.len() > PRINTED_ROWS {
                    span.paper-only { "These are the first " (PRINTED_ROWS) " of the page's " (table.rows.len()) " rows. " }
                }
                @if let Some(omission) = table.omission() { (omission) }
            }
        }
    }
}
