//! `fpmpi report` and `fpmpi schema`: a profile in each of its forms.

use crate::input;
use anyhow::Result;
use fpmpi_profile::model::Profile;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The profile: its .json or .txt file, or its directory [default: fpmpi_profile.json]
    profile: Option<PathBuf>,
}

pub fn report(args: ReportArgs) -> Result<ExitCode> {
    let profile = input::load(&input::find(args.profile.as_deref())?)?;
    print_summary(&profile, &mut anstream::stdout())?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the one-screen summary with colour codes, which an `anstream` stream removes where they are unwanted.
pub fn print_summary(profile: &Profile, writer: &mut impl Write) -> io::Result<()> {
    writeln!(writer, "{} ranks, {:.0}% in MPI", profile.job.ranks, profile.analysis.mpi_share * 100.0)
}

/// Prints the JSON Schema of a profile.
pub fn schema() -> Result<ExitCode> {
    serde_json::to_writer_pretty(io::stdout(), &schemars::schema_for!(Profile))?;
    Ok(ExitCode::SUCCESS)
}
