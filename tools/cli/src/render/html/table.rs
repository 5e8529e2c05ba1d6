//! A table whose columns sort on a click.

use super::css_percent;
use crate::render::table::{Content, Table};
use fpmpi_profile::words;
use maud::{Markup, html};

pub fn table(table: &Table) -> Markup {
    let class = |content| match content {
        Content::Number => None,
        Content::Name => Some("text"),
        Content::Prose => Some("text long"),
    };
    html! {
        div.scroll {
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
        @if table.omitted > 0 {
            p.faint { "The JSON and the CSV have " (words::counted(table.omitted as u64, "more row")) "." }
        }
    }
}
