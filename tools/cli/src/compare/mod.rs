//! `fpmpi diff` and `fpmpi scaling`: several profiles side by side.

use crate::input;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct DiffArgs {
    before: PathBuf,
    after: PathBuf,
}

#[derive(clap::Args)]
pub struct ScalingArgs {
    profiles: Vec<PathBuf>,
}

pub fn diff(args: DiffArgs) -> Result<ExitCode> {
    scaling(ScalingArgs { profiles: vec![args.before, args.after] })
}

pub fn scaling(args: ScalingArgs) -> Result<ExitCode> {
    for path in &args.profiles {
        crate::render::print_summary(&input::load(&input::find(Some(path))?)?, &mut anstream::stdout())?;
    }
    Ok(ExitCode::SUCCESS)
}
