//! The `fpmpi` command with real jobs: running, installing, naming call sites, recovering and watching.

mod containers;
mod deadlocks;
mod endings;
mod fates;
mod hangs;
mod hosts;
mod install;
mod kills;
mod ledgers;
mod log;
mod place;
mod prolog;
mod quota;
mod run;
mod sanitizers;
mod signals;
mod sites;
mod slurm;
mod static_link;
mod time_limit;
mod top;
mod trace;
mod trace_file;
mod warnings;
mod wheel;

use fpmpi_tests::{Job, Mpi, Running, Scratch, command, root, wait_until};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs;

/// The job, started by `fpmpi run OPTIONS --`.
fn under_run_with(job: Job, options: &[&str]) -> Job {
    let cache = job.scratch().temporary().join("cache");
    let job = job.unprofiled().env("XDG_CACHE_HOME", cache);
    job.prefix([command()]).prefix(["run"]).prefix(options).prefix(["--"])
}

fn under_run(job: Job) -> Job {
    under_run_with(job, &[])
}

/// `fpmpi ARGS` in a job's directories.
fn fpmpi(scratch: &Scratch, args: &[&str]) -> Job {
    Job::command(command()).args(args).in_scratch(scratch)
}

/// A job that may be killed: what Open MPI then leaves behind goes with the job's directories.
fn doomed(mpi: &Mpi, source: &str, ranks: u32) -> Job {
    doomed_program(mpi, mpi.compile(source), ranks)
}

fn doomed_program(mpi: &Mpi, program: impl AsRef<OsStr>, ranks: u32) -> Job {
    let job = mpi.job(program, ranks);
    let temporary = job.scratch().temporary();
    job.env("OMPI_MCA_btl_vader_backing_directory", temporary).env("OMPI_MCA_odls_base_sigkill_timeout", "0")
}

/// Three ranks of c_tests/jobs/ending.c.
fn ending(mpi: &Mpi, how: &str) -> Job {
    doomed(mpi, "jobs/ending.c", 3).arg(how)
}

/// Starts an [`ending`] job and waits until ranks 1 and 2 are waiting for rank 0.
fn ready(job: &Job) -> Running {
    let mut running = job.start();
    running.wait_for_output("ready", 1);
    running
}

/// Lets a job that is [`ready`] go on.
fn release(running: &Running) {
    fs::write(running.scratch().work().join("go"), "").unwrap();
}

/// Waits until `fpmpi top` shows one job for whose ranks `condition` holds, and gives the job.
fn watch_until(scratch: &Scratch, condition: impl Fn(&[Value]) -> bool) -> Value {
    let mut job = Value::Null;
    wait_until("top shows the ranks where they should be", || {
        let top = fpmpi(scratch, &["top", "--json", "--interval", "0.1", "--stall", "0.1"]).outcome();
        job = serde_json::from_str::<Value>(&top.stdout).unwrap_or_default()[0].clone();
        job["ranks"].as_array().is_some_and(|ranks| job["size"] == ranks.len() && condition(ranks))
    });
    job
}

/// The line of c_tests/jobs/FILE that has `@LABEL` in its comment.
fn line_of(file: &str, label: &str) -> u32 {
    let source = fs::read_to_string(root().join("c_tests/jobs").join(file)).unwrap();
    let labelled = |line: &str| line.split_whitespace().any(|word| word.strip_prefix('@') == Some(label));
    source.lines().position(labelled).unwrap_or_else(|| panic!("no @{label} in {file}")) as u32 + 1
}

/// That line as reports name it.
fn place(file: &str, label: &str) -> String {
    format!("{file}:{}", line_of(file, label))
}

/// Runs a tool that must succeed, and gives what it printed.
#[track_caller]
fn tool(scratch: &Scratch, words: &[&dyn AsRef<OsStr>]) -> String {
    Job::command(words[0]).args(&words[1..]).in_scratch(scratch).run_with_warnings().stdout
}

/// Runs the job with a tmpfs of its own on `directory`.
fn with_tmpfs(job: Job, directory: impl AsRef<OsStr>, options: &str) -> Job {
    let script = format!(r#"mount -t tmpfs -o {options} tmpfs "$0" && exec "$@""#);
    job.prefix(["unshare", "--map-root-user", "--mount", "sh", "-c", &script]).prefix([directory])
}

#[track_caller]
fn assert_holds(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

const PROFILE_FILES: [&str; 2] = ["fpmpi_profile.json", "fpmpi_profile.txt"];
