//! The `fpmpi` command.

mod compare;
mod embedded;
mod files;
mod input;
mod install;
mod jobs;
mod ledgers;
mod message;
mod place;
mod recover;
mod render;
mod run;
mod stored;
mod symbols;
mod top;
mod trace;

use clap::{CommandFactory, Parser, Subcommand};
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
    /// Run a job under the profiler, and print a summary
    Run(run::RunArgs),
    /// Show a profile as a summary, text, JSON, CSV or a web page
    Report(render::ReportArgs),
    /// Show what changed between two profiles
    Diff(compare::DiffArgs),
    /// Say how many ranks to use, from profiles of several counts
    Scaling(compare::ScalingArgs),
    /// Find an order of ranks that keeps more traffic inside nodes
    Place(place::PlaceArgs),
    /// Write a traced job's calls and messages as a file for Perfetto
    Trace(trace::TraceArgs),
    /// Watch the ranks of running jobs on this node
    Top(top::TopArgs),
    /// Make a profile of a job that was killed, aborted or hangs
    Recover(recover::RecoverArgs),
    /// Rank a centre's programs, users or accounts by core-hours, from its log
    Jobs(jobs::JobsArgs),
    /// Put this node's killed jobs into a centre's log
    Epilog(jobs::EpilogArgs),
    /// Install the command, the libraries, the headers and what build systems need
    Install(install::InstallArgs),
    /// Print the JSON Schema of profiles
    Schema,
}

fn main() -> ExitCode {
    if let Some(status) = run::serve_if_witness() {
        return status;
    }
    let result = match CommandLine::parse().action {
        Action::Run(args) => run::run(args),
        Action::Report(args) => render::report(args),
        Action::Diff(args) => compare::diff(args),
        Action::Scaling(args) => compare::scaling(args),
        Action::Place(args) => place::place(args),
        Action::Trace(args) => trace::trace(args),
        Action::Top(args) => top::top(args),
        Action::Recover(args) => recover::recover(args),
        Action::Jobs(args) => jobs::jobs(args),
        Action::Epilog(args) => jobs::epilog(args),
        Action::Install(args) => install::install(args, CommandLine::command()),
        Action::Schema => render::schema(),
    };
    result.unwrap_or_else(|error| {
        message::say(format!("{error:#}"));
        ExitCode::FAILURE
    })
}
