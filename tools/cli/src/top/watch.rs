//! Snapshots of the running jobs, with rates since the snapshot before.

use crate::ledgers::{self, Job, Search};
use crate::symbols::Resolver;
use fpmpi_profile::ledger::units::Nanos;
use fpmpi_profile::ledger::{Ledger, places};
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Activity, Call, Hang, HangNode, Location, MemoryUse};
use serde::Serialize;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

#[derive(Serialize)]
pub struct JobState {
    pub id: String,
    pub command: Vec<String>,
    /// The size of the job; `ranks` holds those on this node.
    pub size: u32,
    pub wall_s: f64,
    pub ranks: Vec<RankState>,
    /// Why stalled ranks cannot go on, as far as this node can tell.
    pub causes: Vec<String>,
    /// The ranks by their call paths, once some are stalled.
    pub tree: Vec<HangNode>,
}

#[derive(Serialize)]
pub struct RankState {
    pub rank: u32,
    pub pid: u32,
    pub calls: u64,
    /// Point-to-point sends.
    pub messages: u64,
    /// Over the whole run.
    pub mpi_share: f64,
    /// Null in a rank's first snapshot.
    pub recent: Option<Rates>,
    pub in_call: Option<Call>,
    /// The latest call of a rank that is outside MPI; its `seconds` have passed since it returned.
    pub last_call: Option<Call>,
    /// Of a rank that has been outside MPI for long enough to tell.
    pub activity: Option<Activity>,
    pub function: Option<Location>,
    pub memory: Option<MemoryUse>,
    pub polling: bool,
    pub finalizing: bool,
    pub stalled: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Rates {
    pub mpi_share: f64,
    pub calls_per_s: f64,
    pub messages_per_s: f64,
    /// Of all routines.
    pub bytes_sent_per_s: f64,
}

/// A rank's counters at one moment.
#[derive(Clone, Copy)]
struct Reading {
    wall_s: f64,
    /// With the call in progress.
    mpi_s: f64,
    calls: u64,
    messages: u64,
    bytes_sent: u64,
}

impl Reading {
    fn rates_since(self, earlier: Self) -> Option<Rates> {
        let seconds = self.wall_s - earlier.wall_s;
        let rate = |now: u64, then: u64| now.saturating_sub(then) as f64 / seconds;
        (seconds > 0.0).then(|| Rates {
            mpi_share: ((self.mpi_s - earlier.mpi_s) / seconds).clamp(0.0, 1.0),
            calls_per_s: rate(self.calls, earlier.calls),
            messages_per_s: rate(self.messages, earlier.messages),
            bytes_sent_per_s: rate(self.bytes_sent, earlier.bytes_sent),
        })
    }
}

/// By process id and start time.
type Readings = HashMap<(u64, u32, u64), Reading>;

pub struct Watcher {
    stall: Duration,
    readings: Readings,
    resolver: Resolver,
    /// About the files that the latest snapshot could not use.
    pub complaints: Vec<String>,
}

impl Watcher {
    pub fn new(stall: Duration) -> Self {
        Self { stall, readings: Readings::new(), resolver: Resolver::default(), complaints: Vec::new() }
    }

    pub fn sample(&mut self) -> Vec<JobState> {
        let mut search = Search::of_this_node();
        self.complaints = search.complaints(|path| !is_of_an_ended_process(path));
        search.entries.retain(|entry| entry.is_running());
        let earlier = std::mem::take(&mut self.readings);
        ledgers::into_jobs(search.entries).iter().filter_map(|job| self.job_state(job, &earlier)).collect()
    }

    fn job_state(&mut self, job: &Job, earlier: &Readings) -> Option<JobState> {
        let ledgers: Vec<_> = job.ranks.iter().filter_map(|entry| entry.open().ok()).collect();
        let first = ledgers.first()?;
        let ranks: Vec<_> = ledgers.iter().map(|ledger| self.rank_state(ledger, earlier)).collect();
        let any_stalled = ranks.iter().any(|rank| rank.stalled);
        let hang = any_stalled.then(|| self.hang(&ledgers)).flatten().unwrap_or_default();
        Some(JobState {
            id: format!("{:016x}", first.facts.job),
            command: first.process.command.clone(),
            size: first.facts.ranks,
            wall_s: first.totals().wall_s,
            causes: hang.causes,
            tree: hang.tree,
            ranks,
        })
    }

    fn rank_state(&mut self, ledger: &Ledger, earlier: &Readings) -> RankState {
        let (facts, totals) = (ledger.facts, ledger.totals());
        let mut in_call = ledger.in_call();
        let mut last_call = ledger.last_call().filter(|_| in_call.is_none());
        let mut function = ledger.running_function();
        for location in in_call.iter_mut().chain(&mut last_call).flat_map(Call::locations_mut).chain(&mut function) {
            self.resolver.name(location, facts.start_unix_ns / Nanos::SECOND);
        }
        let python = ledger.stack().into_iter().find(|frame| frame.python);
        if let Some((call, frame)) = in_call.as_mut().or(last_call.as_mut()).zip(python) {
            call.location = Some(frame.location);
        }
        let in_call_s = in_call.as_ref().map_or(0.0, |call| call.seconds);
        let reading = Reading {
            wall_s: totals.wall_s,
            mpi_s: totals.mpi_s + in_call_s,
            calls: totals.calls,
            messages: totals.messages,
            bytes_sent: totals.bytes_sent,
        };
        let process = (facts.pid_namespace, facts.pid, facts.process_start);
        self.readings.insert(process, reading);
        RankState {
            rank: facts.rank,
            pid: facts.pid,
            calls: totals.calls,
            messages: totals.messages,
            mpi_share: totals.mpi_share,
            recent: earlier.get(&process).and_then(|&earlier| reading.rates_since(earlier)),
            in_call,
            last_call,
            activity: ledger.activity(),
            function,
            memory: ledger.memory(),
            polling: ledger.is_polling(),
            finalizing: facts.ending.is_none(),
            stalled: in_call_s >= self.stall.as_secs_f64(),
        }
    }

    fn hang(&mut self, ledgers: &[Ledger]) -> Option<Hang> {
        let mut profile = Partial::merge_all(ledgers.iter().map(Partial::from_ledger)).0?.figures();
        let start_unix_s = profile.job.start_unix_s;
        for location in profile.locations_mut() {
            _ = self.resolver.name(location, start_unix_s);
        }
        fpmpi_profile::analyze(&mut profile);
        profile.analysis.hang
    }
}

fn is_of_an_ended_process(ledger: &Path) -> bool {
    let pid = ledger.file_name().and_then(|name| places::pid_in(name.to_str()?));
    pid.is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists())
}
