//! The `fpmpi` command.

mod compare;
mod files;
mod input;
mod ledgers;
mod message;
mod recover;
mod render;
mod stored;
mod symbols;
mod top;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Profiles MPI jobs, and explains where their time went.
#[derive(Parser)]
#[command(name = "fpmpi", version, after_help = "Start with: fpmpi run -- mpirun -n 4 ./app")]
struct CommandLine {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show a profile as a summary, text, JSON, CSV or a web page
    Report(render::ReportArgs),
    /// Show what changed between two profiles
    Diff(compare::DiffArgs),
    /// Compare profiles of different rank counts
    Scaling(compare::ScalingArgs),
    /// Watch the ranks of running jobs on this node
    Top(top::TopArgs),
    /// Make a profile of a job that was killed, aborted or hangs
    Recover(recover::RecoverArgs),
    /// Print the JSON Schema of profiles
    Schema,
}

fn main() -> ExitCode {
    let result = match CommandLine::parse().action {
        Action::Report(args) => render::report(args),
        Action::Diff(args) => compare::diff(args),
        Action::Scaling(args) => compare::scaling(args),
        Action::Top(args) => top::top(args),
        Action::Recover(args) => recover::recover(args),
        Action::Schema => render::schema(),
    };
    result.unwrap_or_else(|error| {
        message::say(format!("{error:#}"));
        ExitCode::FAILURE
    })
}
