//! `fpmpi recover`: makes profiles from the ledgers of jobs that wrote none.

pub mod ledger_files;

use crate::input::{progress, shown};
use crate::ledgers::{self, Job, Search};
use crate::message::say;
use crate::stored::{self, Stored};
use crate::{render, symbols};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use fpmpi_profile::model::{LauncherEnd, Profile};
use fpmpi_profile::{store, words};
use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

#[derive(Args)]
pub struct RecoverArgs {
    /// Where the job's profile would have gone, or a directory of ledgers
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// Write the text report to FILE, and the JSON beside it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave all ledgers where they are
    #[arg(long)]
    keep: bool,
    /// Only bring this node's ledgers to DIR; run it on every node, and then recover once
    #[arg(long, conflicts_with_all = ["output", "keep"])]
    collect: bool,
}

/// Where a recovered profile goes, and what becomes of its ledgers.
pub struct Plan {
    /// The text report.
    pub path: PathBuf,
    /// Another job's profile at `path` is moved aside, and not overwritten.
    pub keep_earlier: bool,
    pub keep_ledgers: bool,
    /// Set if the launcher has ended, and so have ranks on other nodes.
    pub end: Option<JobEnd>,
}

/// What `fpmpi run` has seen of a job's end, which its ranks did not live to record.
#[derive(Clone, Copy)]
pub struct JobEnd {
    pub launcher: LauncherEnd,
    /// In this node's cgroup, during the job.
    pub oom_kills: u64,
}

impl JobEnd {
    fn add_to(self, profile: &mut Profile) {
        profile.job.launcher = Some(self.launcher);
        let host = nix::unistd::gethostname().unwrap_or_default();
        let here = profile.ranks.iter_mut().filter(|rank| *host == *rank.host);
        for memory in here.filter_map(|rank| rank.memory.as_mut()) {
            memory.oom_kills = memory.oom_kills.max(self.oom_kills);
        }
        fpmpi_profile::analyze(profile);
    }
}

pub fn recover(args: RecoverArgs) -> Result<ExitCode> {
    let directory = args.directory.canonicalize().with_context(|| format!("cannot open {}", shown(&args.directory)))?;
    ensure!(directory.is_dir(), "{} is not a directory", shown(&args.directory));
    if args.collect {
        return collect(&directory);
    }
    let jobs = match jobs_of(&directory) {
        Ok(jobs) => jobs,
        Err(error) => return show_merged(stored::gathered_by_files(&directory).ok_or(error)?, args.output.as_deref()),
    };
    let mut status = ExitCode::SUCCESS;
    for job in &jobs {
        let path = args.output.as_ref().map_or_else(|| Ok(destination(job, &directory)), path::absolute)?;
        let chosen = args.output.is_some();
        let plan = Plan { path, keep_earlier: true, keep_ledgers: args.keep, end: None };
        match recover_job(job, &plan, chosen) {
            Ok(stored) => {
                // The profile is stored, whether or not anyone reads the summary.
                let _ = render::print_summary(&stored.profile, &mut anstream::stdout());
                say(format!("the profile is in {}", shown(&stored.path_from_here())));
            }
            Err(error) => {
                say(format!("cannot recover job {:016x}: {error:#}", job.first().facts.job));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

/// Serves a script that recovers every job that gathers by files, when the job has left nothing to merge.
fn show_merged(mut stored: Stored, output: Option<&Path>) -> Result<ExitCode> {
    let has_new_names = symbols::resolve(&mut stored.profile);
    match output {
        Some(output) => stored.path = store::save(&stored.profile, &path::absolute(output)?, true)?.text,
        None => _ = has_new_names && store::replace(&stored.profile, &stored.path)?,
    }
    let _ = render::print_summary(&stored.profile, &mut anstream::stdout());
    say(format!(
        "no ledgers are left; the latest job that gathered by files has its profile in {}",
        shown(&stored.path_from_here())
    ));
    Ok(ExitCode::SUCCESS)
}

/// Merges and stores one job's profile. An earlier recovery of it is replaced where it lies, unless `path_is_chosen`.
pub fn recover_job(job: &Job, plan: &Plan, path_is_chosen: bool) -> Result<Stored> {
    let progress = progress::show(format!("merging {} ledgers", job.ranks.len()));
    // Asked first: a rank that ends during the merge may have counted more than was read.
    let is_running = job.ranks.iter().any(|entry| entry.is_running());
    let has_ended = !is_running && (plan.end.is_some() || job.ranks.iter().all(|rank| rank.is_known_to_have_ended()));
    let mut profile = job.merge()?;
    if let Some(end) = plan.end.filter(|_| !profile.complete) {
        end.add_to(&mut profile);
    }
    symbols::resolve(&mut profile);
    drop(progress);

    let directory = stored::directory_of(&plan.path);
    let start = UNIX_EPOCH + Duration::from_nanos(job.first().facts.start_unix_ns.0);
    let mut earlier = stored::with_id(directory, &profile.job.id, start);
    earlier.retain(|stored| is_same_job(&stored.profile, &profile) && (!path_is_chosen || stored.path == plan.path));
    let stored = keep_best(profile, earlier.pop(), plan)?;

    // The ledgers are about to leave the place where a centre's epilog would find them.
    if !is_running && let Err(error) = crate::jobs::log_ledgers(job, Some(&stored.profile)) {
        say(format!("the job is not in the centre's log: {error:#}"));
    }

    let missing = &stored.profile.missing_ranks;
    if !missing.is_empty() {
        let ranks = words::ranks(missing);
        say(format!("no ledger for {ranks}; if they ran on other nodes, run `fpmpi recover --collect` there"));
    }
    if is_running {
        say("the job is still running, so this is a snapshot");
    } else if plan.keep_ledgers {
    } else if has_ended && missing.is_empty() {
        crate::trace::keep(job, directory)?;
        ledger_files::remove(job);
    } else {
        let kept = ledger_files::bring_to(job, directory)?;
        let reason = if has_ended {
            "more of them may turn up"
        } else {
            "ranks on other nodes or in containers may still be running"
        };
        say(format!("the ledgers stay in {}, as {reason}", shown(&kept)));
    }
    Ok(stored)
}

/// An id that came from the launcher may have been another job's too.
fn is_same_job(earlier: &Profile, profile: &Profile) -> bool {
    let (earlier, job) = (&earlier.job, &profile.job);
    (earlier.ranks, &earlier.run_id) == (job.ranks, &job.run_id) && earlier.start_unix_s.abs_diff(job.start_unix_s) <= 1
}

fn keep_best(profile: Profile, earlier: Option<Stored>, plan: &Plan) -> Result<Stored> {
    let mut keep_earlier = plan.keep_earlier;
    if let Some(earlier) = earlier {
        // The job was stopped after it had written its profile, and before all ranks had removed their ledgers.
        if earlier.profile.complete {
            return Ok(earlier);
        }
        let has = |rank| profile.ranks.binary_search_by_key(&rank, |rank| rank.rank).is_ok();
        if earlier.profile.ranks.iter().all(|rank| has(rank.rank)) && store::replace(&profile, &earlier.path)? {
            return Ok(Stored { path: earlier.path, profile });
        }
        keep_earlier = true;
    }
    let saved = store::save(&profile, &plan.path, keep_earlier)?;
    if let Some(reason) = saved.fallback_reason {
        say(reason);
    }
    Ok(Stored { path: saved.text, profile })
}

/// The jobs that have a ledger in `directory`, or whose profile belongs in or below it.
fn jobs_of(directory: &Path) -> Result<Vec<Job>> {
    let mut search = Search::of_this_node();
    search.add(directory);
    let outputs = search.entries.iter().flat_map(|entry| entry.output_directories());
    for output in outputs.collect::<BTreeSet<_>>() {
        if is_below(&output, directory) {
            search.add(&output);
        }
    }
    let (jobs, others): (Vec<_>, Vec<_>) = (ledgers::into_jobs(std::mem::take(&mut search.entries)).into_iter())
        .partition(|job| job.paths().any(|path| path.starts_with(directory)) || writes_below(job, directory));
    let matters =
        |path: &Path| jobs.is_empty() || path.starts_with(directory) || jobs.iter().any(|job| job.could_own(path));
    for complaint in search.complaints(matters) {
        say(complaint);
    }
    if jobs.is_empty() {
        let elsewhere: BTreeSet<_> = others.iter().filter_map(|job| job.first().output().parent()).map(shown).collect();
        let hint = match elsewhere.len() {
            0 => "a killed job's ledgers stay on its nodes, under FPMPI_LEDGER_DIR if it set that".into(),
            _ => format!("this node has some for {}", Vec::from_iter(elsewhere).join(", ")),
        };
        bail!("found no ledgers for {}; {hint}", shown(directory));
    }
    Ok(jobs)
}

/// It succeeds on a node that has nothing, so that a launcher does not end the others.
fn collect(directory: &Path) -> Result<ExitCode> {
    let mut search = Search::of_this_node();
    let mut jobs = ledgers::into_jobs(std::mem::take(&mut search.entries));
    jobs.retain(|job| writes_below(job, directory));
    for complaint in search.complaints(|path| jobs.iter().any(|job| job.could_own(path))) {
        say(complaint);
    }
    for job in jobs {
        let kept = ledger_files::bring_to(&job, directory)?;
        say(format!("collected {} of {} ledgers in {}", job.ranks.len(), job.first().facts.ranks, shown(&kept)));
    }
    Ok(ExitCode::SUCCESS)
}

/// The job's own choice, unless its ledgers have been moved away from there: a ledger that someone sent must not
/// decide where a file is written.
fn destination(job: &Job, directory: &Path) -> PathBuf {
    let output = job.first().output();
    if writes_below(job, directory) || job.ranks.iter().any(|entry| entry.node_local) {
        return output.into();
    }
    let home = directory.parent().filter(|_| ledgers::holds_ledgers(directory)).unwrap_or(directory);
    home.join(output.file_name().unwrap_or(store::DEFAULT_NAME.as_ref()))
}

fn writes_below(job: &Job, directory: &Path) -> bool {
    job.first().output().parent().is_some_and(|parent| is_below(parent, directory))
}

/// `path` need not exist, and `directory` is canonical.
fn is_below(path: &Path, directory: &Path) -> bool {
    match path.canonicalize() {
        Ok(path) => path.starts_with(directory),
        Err(_) => path.file_name().is_some() && path.parent().is_some_and(|parent| is_below(parent, directory)),
    }
}
