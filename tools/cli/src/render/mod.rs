//! `fpmpi report` and `fpmpi schema`: a profile in each of its forms.
//!
//! `fpmpi_profile::report` decides what is shown; `summary`, `html` and `csv` only lay it out.

#[cfg(test)]
mod agreement_tests;
#[cfg(test)]
mod code_tests;
pub mod csv;
mod folded;
pub mod html;
pub mod output;
#[cfg(test)]
pub mod samples;
mod schema;
mod summary;
pub mod terminal;
#[cfg(test)]
mod tests;

pub use schema::schema;

use crate::input::{self, progress};
use anyhow::{Result, ensure};
use fpmpi_profile::model::Profile;
use fpmpi_profile::report::csv_tables::{CSV_TABLES, CsvTable};
use fpmpi_profile::{store, text};
use output::Destination;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The profile: its .json or .txt file, or its directory [default: fpmpi_profile.json]
    profile: Option<PathBuf>,
    /// What to make [default: summary, unless --output ends in .html, .csv, .json or .folded]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,
    /// Which table to give as CSV [default: routines]
    #[arg(short, long, ignore_case = true, value_parser = csv::table_parser())]
    table: Option<&'static CsvTable>,
    /// Add the sampled functions outside MPI to folded call paths
    #[arg(long)]
    computing: bool,
    #[command(flatten)]
    output: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One screen for the terminal
    Summary,
    /// The job's own text report
    #[value(alias = "txt")]
    Text,
    /// The profile, with call sites named
    Json,
    /// One table for a spreadsheet; see --table
    Csv,
    /// One web page that works offline
    #[value(alias = "htm")]
    Html,
    /// Call paths for flame graph tools, with microseconds in MPI summed over the ranks
    Folded,
}

pub fn report(args: ReportArgs) -> Result<ExitCode> {
    let usual = match args {
        ReportArgs { table: Some(_), .. } => Format::Csv,
        ReportArgs { computing: true, .. } => Format::Folded,
        _ => Format::Summary,
    };
    let format = args.output.format(args.format, usual)?;
    ensure!(args.table.is_none() || format == Format::Csv, "--table applies only to --format csv");
    ensure!(!args.computing || format == Format::Folded, "--computing applies only to --format folded");
    let path = input::find(args.profile.as_deref())?;
    if format != Format::Json {
        args.output.spare(&path)?;
    }
    if format != Format::Text {
        args.output.spare(&path.with_extension("txt"))?;
    }
    let mut profile = input::load(&path)?;
    // The text must stay what the job wrote.
    if format != Format::Text {
        crate::symbols::resolve(&mut profile);
    }
    let progress = progress::show("making the report".into());
    let mut bytes = Vec::new();
    if args.computing {
        folded::write(&profile, true, &mut bytes)?;
    } else {
        bytes = render(&profile, format, args.table.unwrap_or(&CSV_TABLES[0]))?;
    }
    drop(progress);
    if format == Format::Summary { args.output.write_styled(&bytes) } else { args.output.write(&bytes) }?;
    Ok(ExitCode::SUCCESS)
}

pub fn render(profile: &Profile, format: Format, table: &CsvTable) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match format {
        Format::Summary => print_summary(profile, &mut bytes)?,
        Format::Text => text::write(profile, &mut bytes)?,
        Format::Json => store::write_json(profile, &mut bytes)?,
        Format::Csv => csv::write(profile, table, &mut bytes)?,
        Format::Folded => folded::write(profile, false, &mut bytes)?,
        Format::Html => bytes = html::report(profile).into_bytes(),
    }
    Ok(bytes)
}

/// Writes the one-screen summary with colour codes, which an `anstream` stream removes where they are unwanted.
pub fn print_summary(profile: &Profile, writer: &mut impl Write) -> io::Result<()> {
    writer.write_all(summary::summary(profile, terminal::width()).as_bytes())
}
