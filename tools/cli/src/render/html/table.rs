//! A table whose columns sort on a click.

use super::css_percent;
use crate::render::table::{Content, Table};
use fpmpi_profile::words;
use maud::{Markup, html};

/// How many rows the style sheet shows without scrolling, and on paper.
const VISIBLE_ROWS: usize = 17;
const PRINTED_ROWS: usize = 40;

pub fn table(table: &Table) -> Markup {
    let class = |content| match content {
        Content::Number => None,
        Content::Name => Some("text"),
        Content::Prose => Some("text long"),
    };
    html! {
        div.scroll.long[table.rows.len() > VISIBLE_ROWS].abridged[table.rows.len() > PRINTED_ROWS] {
            table {
                thead { tr { @for column in &table.columns {
                    th scope="col" class=[class(column.content)] { button type="button" { (column.title) } }
                } } }
                tbody { @for row in &table.rows {
                    tr { @for (cell, column) in row.iter().zip(&table.columns) {
                        @let tip = (!cell.tips.is_empty()).then(|| cell.tips.join("\n"));
                        td class=[class(column.content)] data-value=[cell.value] data-tip=[tip] {
                            (cell.text)
                            @if let Some((transfer, waiting)) = cell.meter {
                                span.meter {
                                    i.transfer style={ "width:" (css_percent(transfer)) } {}
                                    i.waiting style={ "width:" (css_percent(waiting)) } {}
                                }
                            }
                        }
                    } }
                } }
            }
        }
        @if table.omitted > 0 || table.rows.len() > VISIBLE_ROWS {
            p.faint {
                @if table.rows.len() > VISIBLE_ROWS { span.screen-only { "Scroll for " (table.rows.len()) " rows. " } }
                @if table.rows.len() > PRINTED_ROWS {
                    span.paper-only { "These are the first " (PRINTED_ROWS) " of the page's " (table.rows.len()) " rows. " }
                }
                @if table.omitted > 0 { "The JSON has " (words::count(table.omitted as u64)) " more." }
            }
        }
    }
}
