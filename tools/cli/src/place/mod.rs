//! `fpmpi place`: an order of ranks that keeps more traffic inside nodes, and the launcher's file for it.

mod hydra;
mod launchers;

use crate::input::{self, progress, shown};
use crate::render::output::Destination;
use crate::render::terminal::{self, FAINT, STRONG, Screen};
use anyhow::{Result, anyhow, bail};
use clap::builder::styling::Style;
use fpmpi_profile::placement::{self, Effort};
use fpmpi_profile::report::placement as report;
use launchers::{Launcher, Nodes};
use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct PlaceArgs {
    /// The profile: its .json or .txt file, or its directory [default: fpmpi_profile.json]
    profile: Option<PathBuf>,
    /// Plan for nodes that hold N ranks each, in place of the job's own
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<NonZeroU32>,
    /// Write the order as this launcher's file
    #[arg(short, long, value_name = "LAUNCHER", ignore_case = true)]
    format: Option<Launcher>,
    /// The nodes of the next run, separated by commas, spaces or lines [default: the job's own]
    #[arg(long, value_name = "NAMES", requires = "format")]
    hosts: Option<String>,
    /// How many cores Open MPI's file binds each rank to
    #[arg(long, value_name = "N", default_value = "1", requires = "format")]
    cores_per_rank: NonZeroU32,
    #[command(flatten)]
    destination: Destination,
}

pub fn place(args: PlaceArgs) -> Result<ExitCode> {
    if args.format.is_none() && args.destination.file().is_some() {
        bail!("--output is for a launcher's file; choose one with --format openmpi, hydra, intel, slurm or cray");
    }
    let path = input::find(args.profile.as_deref())?;
    args.destination.spare(&path)?;
    args.destination.spare(&path.with_extension("txt"))?;
    let profile = input::load(&path)?;
    let searching = progress::show("placing ranks".into());
    let placement = placement::place(&profile, args.ranks_per_node, Effort::Full)
        .map_err(|obstacle| anyhow!("cannot place the ranks. {}", report::obstacle(&profile, &obstacle)))?;
    drop(searching);

    let mut screen = Screen::new(terminal::width());
    for (name, text) in report::figures(&profile, &placement, args.ranks_per_node.is_none()) {
        screen.paragraph(&format!("{name:<11}"), Style::new(), &text);
    }
    screen.gap();
    screen.paragraph("", STRONG, &report::conclusion(&placement));
    for caveat in report::caveats(&profile).iter() {
        screen.paragraph("", Style::new(), caveat);
    }

    let Some(launcher) = args.format else {
        if placement.bytes_after < placement.bytes_before {
            screen.paragraph("", FAINT, "For the launcher's file, add --format openmpi, hydra, intel, slurm or cray.");
        }
        args.destination.write_styled(screen.finish().as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let nodes = Nodes { profile: &profile, placement: &placement, chosen: args.hosts.as_deref() };
    args.destination.write(launcher.file(&nodes, args.cores_per_rank.get())?.as_bytes())?;
    screen.gap();
    let name = args.destination.file().map_or("FILE".into(), shown);
    for line in launcher.usage(&nodes, &name).iter() {
        screen.line(line);
    }
    // The file may be on the standard output, and it is written whether or not anyone reads this.
    let _ = anstream::stderr().write_all(screen.finish().as_bytes());
    Ok(ExitCode::SUCCESS)
}
