//! A job under `fpmpi run` gets each signal once, whoever it was sent to.

use crate::{ready, tool, under_run};
use fpmpi_tests::{Job, Mpi, Running, Signal};
use std::fs;

/// SIGHUP, SIGINT, SIGUSR1, SIGTERM, and a real-time signal, of which a second would not merge with the first.
const SIGNALS: [i32; 5] = [1, 2, 10, 15, 40];

/// c_tests/jobs/count_signals.c under the command, which leads a new session and process group.
fn counter(args: &[&str]) -> Running {
    let program = Mpi::mpich().build("jobs/count_signals.c").without_mpi().finish();
    ready(&under_run(Job::command(program).args(args).prefix(["setsid"])))
}

/// Sends each signal to the process ids or groups that `targets` gives.
#[track_caller]
fn assert_each_arrives_once(mut running: Running, targets: impl Fn(u32) -> String) {
    let targets = targets(running.pid());
    for signal in SIGNALS {
        tool(running.scratch(), &[&"bash", &"-c", &format!("kill -n {signal} -- {targets}")]);
        running.wait_for_output(&format!("got {signal}\n"), 1);
    }
    // The command deals with signals in order, and a real-time signal is the last that a process takes.
    tool(running.scratch(), &[&"bash", &"-c", &format!("kill -n 50 {}", running.pid())]);
    running.wait_for_output("got 50\n", 1);
    running.signal(Signal::USR2);
    let run = running.wait();
    let expected: String = SIGNALS.iter().chain(&[50]).map(|signal| format!("got {signal}\n")).collect();
    assert_eq!((run.status.code(), &run.stdout), (Some(0), &format!("ready\n{expected}")), "{run}");
}

#[test]
fn sent_to_the_command() {
    assert_each_arrives_once(counter(&[]), |command| command.to_string());
}

#[test]
fn sent_to_the_process_group() {
    assert_each_arrives_once(counter(&[]), |command| format!("-{command}"));
}

#[test]
fn sent_to_a_group_that_the_job_has_left() {
    assert_each_arrives_once(counter(&["apart"]), |command| format!("-{command}"));
}

/// As to a cgroup.
#[test]
fn sent_to_each_process() {
    let children = |command| fs::read_to_string(format!("/proc/{command}/task/{command}/children")).unwrap();
    assert_each_arrives_once(counter(&[]), |command| format!("{} {command}", children(command)));
}
