//! Writes the report model's tables of exact figures as CSV.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::csv_tables::{self, CSV_TABLES, CsvTable, Field, Line, Sink};
use std::io::{self, Write};

/// Reads the value of `--table`.
pub fn table_parser() -> impl TypedValueParser<Value = &'static CsvTable> {
    PossibleValuesParser::new(CSV_TABLES.iter().map(|table| table.name))
        .try_map(|name| CSV_TABLES.iter().find(|table| table.name.eq_ignore_ascii_case(&name)).ok_or("no such table"))
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula.
fn defused(field: &Field) -> String {
    match field {
        Field::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Field::Text(text) | Field::Plain(text) => text.clone(),
    }
}

fn write_lines(out: &mut impl Write, lines: impl FnOnce(&mut Sink) -> io::Result<()>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    lines(&mut |fields| Ok(writer.write_record(fields.iter().map(defused))?))?;
    writer.flush()
}

pub fn write(profile: &Profile, table: &CsvTable, out: &mut impl Write) -> io::Result<()> {
    write_lines(out, |sink| (table.write)(profile, sink))
}

/// Writes a header, from the `blank` row, and then a line for each of `rows`.
pub fn write_rows<T>(
    out: &mut impl Write,
    blank: T,
    rows: impl IntoIterator<Item = T>,
    fill: impl Fn(&mut Line, T) -> &mut Line,
) -> io::Result<()> {
    write_lines(out, |sink| csv_tables::write_rows(sink, blank, rows, fill))
}
