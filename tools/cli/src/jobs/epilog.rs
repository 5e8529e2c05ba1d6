//! `fpmpi epilog`: logs the jobs that ended without logging themselves, from their ledgers on this node.

use super::parts::Parts;
use crate::input::shown;
use crate::ledgers::{self, Entry, Job, Search};
use crate::message::say;
use crate::recover::ledger_files;
use crate::{files, stored};
use anyhow::{Context, Result};
use fpmpi_profile::ledger::submission::LogRequest;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use nix::unistd::{geteuid, gethostname};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Run it on each node after a batch job, as the job's user.")]
pub struct EpilogArgs {
    /// The log, as FPMPI_LOG_DIR names it
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn epilog(args: EpilogArgs) -> Result<ExitCode> {
    let log = files::with_home(args.directory);
    let log = log.canonicalize().with_context(|| format!("cannot open {}", shown(&log)))?;
    let mut search = Search::of_this_node();
    for complaint in search.complaints(|_| true) {
        say(complaint);
    }
    let mut status = ExitCode::SUCCESS;
    for job in ledgers::into_jobs(std::mem::take(&mut search.entries)) {
        let request = job.first().process.log.as_ref();
        let Some(request) = request.filter(|request| request.directory().canonicalize().is_ok_and(|its| its == log))
        else {
            continue;
        };
        // The user may have other jobs on this node.
        if job.ranks.iter().any(Entry::is_running) {
            continue;
        }
        if let Err(error) = log_ledgers(&job, None).and_then(|()| clear_away(&job, request)) {
            say(format!("the ledgers of job {:016x} stay on this node: {error:#}", job.first().facts.job));
            status = ExitCode::FAILURE;
        }
    }
    Parts::of(&log).log_abandoned()?;
    Ok(status)
}

/// A user who asked for a profile gets the ledgers, for `fpmpi recover`.
fn clear_away(job: &Job, request: &LogRequest) -> Result<()> {
    if request.is_only_output {
        ledger_files::remove(job);
        return Ok(());
    }
    ledger_files::bring_to(job, stored::directory_of(job.first().output())).map(drop)
}

/// Puts an ended job that asked for it into the log; or this node's part of it, if other nodes may have more.
/// `recovered` is its profile, if that has been made: `fpmpi run` knows more of its end than the ledgers do.
pub fn log_ledgers(job: &Job, recovered: Option<&Profile>) -> Result<()> {
    let (host, first) = (gethostname()?, job.first());
    let ran_here = |entry: &&Entry| entry.node_local || *host == *entry.process.host;
    // A ledger that someone sent must not decide where a file is written.
    let is_ours = first.process.submission.uid == Some(geteuid().as_raw()) && job.ranks.iter().any(|it| ran_here(&it));
    let Some(request) = first.process.log.as_ref().filter(|_| is_ours) else { return Ok(()) };

    let has_one_node = first.process.submission.batch.as_ref().is_some_and(|batch| batch.nodes == Some(1));
    let is_all = has_one_node || job.ranks.len() == first.facts.ranks as usize;
    let ledgers = job.ranks.iter().filter(|entry| is_all || ran_here(entry));
    let (merged, _) = Partial::merge_all(ledgers.filter_map(|entry| Some(Partial::from_ledger(&entry.open().ok()?))));
    let (merged, parts) = (merged.context("they cannot be read")?, Parts::of(request.directory()));
    let logged = match is_all {
        true => match recovered {
            Some(profile) => parts.log(profile, request.min_wall_ms),
            None => parts.log(&merged.finish(), request.min_wall_ms),
        },
        false => {
            let first_rank = job.ranks.iter().find(ran_here).unwrap_or(first).facts.rank;
            parts.add(&first.facts, request.min_wall_ms, first_rank, &merged)
        }
    };
    logged.with_context(|| format!("cannot write in {}", shown(request.directory())))
}
