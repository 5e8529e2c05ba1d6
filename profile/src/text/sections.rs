//! Lays out the report model's tables: call sites, late ranks, regions, communicators and the rest.
//!
//! Their rows are indented, so that only FPMPI-2's tables have a routine's name in the first column.

use super::table::{Columns, section};
use super::verdict::paragraph;
use crate::model::Profile;
use crate::report::{Content, Row, SUBJECTS, Table};
use std::io::{self, Write};

const INDENT: &str = "  ";

/// Where the cells of one of the text's columns come from.
enum Source {
    Column(&'static str),
    /// Left out where all its cells are empty.
    IfUsed(&'static str),
    Made(fn(Row) -> String),
}

use Source::{Column, IfUsed, Made};

/// Headings, as [`Columns::new`] takes them, and their cells.
type Layout = &'static [(&'static str, Source)];

/// Scripts read these tables, so their headings and order are fixed. Any other has the model's own columns.
fn fixed_layout(title: &str) -> Option<Layout> {
    Some(match title {
        "Call sites" => &[
            ("Time", Column("Time")),
            ("Not returned", IfUsed("Not returned")),
            ("of run", Column("Of run")),
            ("Waiting", Column("Waiting")),
            ("<for rank", Made(|row| row.text("Waited for").split_once(' ').map_or("", |(_, ranks)| ranks).into())),
            ("Calls", Column("Calls")),
            ("Data", Column("Data")),
            ("<Call", Made(|row| format!("{} at {}", row.text("Routine"), row.text("Call site")))),
        ],
        "Call paths" => &[
            ("Time", Column("Time")),
            ("of MPI", Column("Of MPI")),
            ("Waiting", Column("Waiting")),
            ("Work before", Column("Work before")),
            ("<Routine", Column("Routine")),
            ("<Call path", Made(whole_path)),
        ],
        "Late ranks" => &[
            ("Rank", Column("Rank")),
            ("<Node", Column("Node")),
            ("In synchronizing calls", Column("In synchronizing calls")),
            ("In other calls", Column("In other calls")),
            ("Its own time in MPI", Column("Its own time in MPI")),
            ("As the origin", IfUsed("As the origin")),
        ],
        "Regions" | "Phases" => &[
            ("Time", Column("Time")),
            ("Greatest", Column("Longest rank")),
            ("Waiting", Column("Waiting")),
            ("Calls", Column("Calls")),
            ("Sent", Column("Sent")),
            ("Received", Column("Received")),
            ("<Call", Column("Routine")),
        ],
        "Communicators" => &[
            ("Time", Column("Time")),
            ("Calls", Column("Calls")),
            ("Sent", Column("Sent")),
            ("Received", Column("Received")),
            ("Size", Column("Size")),
            ("First rank", Column("First rank")),
            ("<Communicator", Column("Communicator")),
        ],
        "Locality" => &[
            ("<Sent", Column("Point-to-point sends")),
            ("Messages", Column("Messages")),
            ("Data", Column("Data")),
            ("of data", Column("Of data")),
        ],
        _ => return None,
    })
}

fn whole_path(row: Row) -> String {
    let parts = [row.text("Call path"), row.text("Called from")];
    let path = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" < ");
    match row.text("Through") {
        "" => path,
        wrapper => format!("{path}, through {wrapper}"),
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    for subject in SUBJECTS {
        let Some(table) = subject.of(profile, subject.text_rows) else { continue };
        section(subject.title, out)?;
        table.about.iter().try_for_each(|sentence| paragraph("", sentence, out))?;
        let layout = fixed_layout(subject.title);
        if table.breakdowns.is_empty() {
            columns(&table, layout).write(INDENT, out)?;
        }
        for breakdown in &table.breakdowns {
            writeln!(out, "{INDENT}{}", breakdown.headline)?;
            if !breakdown.table.rows.is_empty() {
                columns(&breakdown.table, layout).write(&INDENT.repeat(3), out)?;
            }
        }
        table.omission().iter().try_for_each(|omission| writeln!(out, "{INDENT}{omission}"))?;
    }
    Ok(())
}

fn or_dash(text: String) -> String {
    if text.is_empty() { "-".into() } else { text }
}

fn columns(table: &Table, layout: Option<Layout>) -> Columns {
    let Some(layout) = layout else { return own_columns(table.clone().without_empty_columns()) };
    let is_used = |title| table.named_rows().any(|row| !row.text(title).is_empty());
    let shown: Vec<_> =
        layout.iter().filter(|(_, source)| !matches!(source, IfUsed(title) if !is_used(title))).collect();
    let mut columns = Columns::new(&shown.iter().map(|(heading, _)| *heading).collect::<Vec<_>>());
    for row in table.named_rows() {
        columns.row(shown.iter().map(|(_, source)| match source {
            Column(title) | IfUsed(title) => or_dash(row.text(title).into()),
            Made(make) => or_dash(make(row)),
        }));
    }
    columns
}

/// In a table with text of any length, the figures come first, where it cannot push them out of line.
fn own_columns(table: Table) -> Columns {
    let mut order: Vec<_> = (0..table.columns.len()).collect();
    if table.columns.iter().any(|column| column.content == Content::Prose) {
        order.sort_by_key(|&index| table.columns[index].content != Content::Number);
    }
    let heading = |&index: &usize| {
        let column = &table.columns[index];
        format!("{}{}", if column.content == Content::Number { "" } else { "<" }, column.title)
    };
    let mut columns = Columns::new(&order.iter().map(heading).collect::<Vec<_>>());
    for row in &table.rows {
        columns.row(order.iter().map(|&index| INDENT.repeat(row[index].depth) + &or_dash(row[index].text.clone())));
    }
    columns
}
