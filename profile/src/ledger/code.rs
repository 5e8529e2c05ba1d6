//! Reads the records of call paths, sampled functions and cores.

use super::code_layout::{
    Caller, CodeStatus, ComputeIntervals, Computing, Cores, LastSeen, MAX_DEPTH, OtherThreads, PYTHON, Path,
    PythonLine, Samples,
};
use super::layout::{Record, Thread};
use super::read::ensure;
use super::units::Nanos;
use super::versions::widened;
use super::{Error, Ledger, Records};
use crate::model::{CoreUse, Location, StackFrame};
use std::collections::BTreeMap;

/// The library cuts a Python name or path well before this.
const MAX_NAME_BYTES: usize = 1 << 14;
/// A sample says what a thread is running for this long after it was collected.
const FRESH_SAMPLE_S: f64 = 0.6;

#[derive(Debug, Default)]
pub(crate) struct CodeRecords {
    pub status: Option<CodeStatus>,
    pub callers: Vec<Caller>,
    pub paths: Vec<Path>,
    pub intervals: Vec<ComputeIntervals>,
    pub samples: Vec<Samples>,
    pub computing: Vec<Computing>,
    pub other_threads: Option<OtherThreads>,
    pub cores: Option<Cores>,
    pub last_seen: Vec<LastSeen>,
    pub python: BTreeMap<u64, PythonLine>,
    /// Of each caller.
    depths: Vec<usize>,
}

/// The element with this number, counting from 1.
pub(crate) fn numbered<T>(list: &[T], number: u64) -> Option<&T> {
    list.get(usize::try_from(number.checked_sub(1)?).ok()?)
}

impl CodeRecords {
    pub(super) fn read(&mut self, kind: u32, payload: &[u8]) -> Result<(), Error> {
        match kind {
            CodeStatus::KIND => self.status = Some(widened(payload)),
            Caller::KIND => {
                let caller: Caller = widened(payload);
                ensure(caller.caller.get() <= self.callers.len() as u64, "a caller comes after its callee")?;
                let depth = numbered(&self.depths, caller.caller.get()).map_or(1, |depth| depth + 1);
                ensure(depth <= 4 * MAX_DEPTH, "a call path is too long")?;
                self.depths.push(depth);
                self.callers.push(caller);
            }
            Path::KIND => self.paths.push(widened(payload)),
            ComputeIntervals::KIND => self.intervals.push(widened(payload)),
            Samples::KIND => self.samples.push(widened(payload)),
            Computing::KIND => self.computing.push(widened(payload)),
            OtherThreads::KIND => self.other_threads = Some(widened(payload)),
            Cores::KIND => self.cores = Some(widened(payload)),
            LastSeen::KIND => self.last_seen.push(widened(payload)),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn add_python(&mut self, line: PythonLine) -> Result<(), Error> {
        ensure(line.function.len() + line.file.len() <= MAX_NAME_BYTES, "a name from Python is too long")?;
        self.python.insert(line.id.into(), line);
        Ok(())
    }
}

pub(super) fn check_references(records: &Records) -> Result<(), Error> {
    let mut routines = records.code.paths.iter().map(|path| path.routine.get());
    ensure(routines.all(|id| records.routines.contains_key(&id)), "a call path has no routine")
}

impl Ledger {
    /// The place that a record gives by its words `module` and `offset`.
    pub(crate) fn frame(&self, module: u64, offset: u64) -> StackFrame {
        if module == PYTHON {
            let place = |line: &PythonLine| Location {
                function: Some(line.function.clone()),
                file: Some(line.file.clone()),
                line: line.line,
                ..Location::default()
            };
            return StackFrame {
                location: self.records.code.python.get(&offset).map(place).unwrap_or_default(),
                python: true,
            };
        }
        let module = self.records.modules.get(&module);
        let location = Location {
            module: module.map(|module| module.path.clone()),
            build_id: module.and_then(|module| module.build_id.clone()),
            offset,
            ..Location::default()
        };
        StackFrame { location, python: false }
    }

    /// The frames of the path with this number, innermost first; none if there is no such path.
    pub fn path_frames(&self, number: u64) -> Vec<StackFrame> {
        let code = &self.records.code;
        let Some(path) = numbered(&code.paths, number) else { return Vec::new() };
        let first = numbered(&code.callers, path.caller.get());
        let callers = std::iter::successors(first, |callee| numbered(&code.callers, callee.caller.get()));
        let places = [(&path.module, &path.offset)].into_iter().chain(callers.map(|at| (&at.module, &at.offset)));
        places.map(|(module, offset)| self.frame(module.get(), offset.get())).collect()
    }

    fn last_seen_of(&self, thread: &Thread) -> Option<&LastSeen> {
        self.records.code.last_seen.iter().find(|seen| seen.thread.get() == thread.id.get())
    }

    /// The frames of a thread's call in progress, innermost first; none if that call was too young to be inspected.
    ///
    /// Polls are too short for that, so a thread that is in or after one gives the latest path of that site.
    pub fn stack_of_thread(&self, thread: &Thread) -> Vec<StackFrame> {
        let number = || {
            let (seen, site) = (self.last_seen_of(thread)?, self.records.site_counters.get(&thread.site_id.get())?);
            let path = numbered(&self.records.code.paths, seen.path.get())?;
            let is_of_site = [&path.routine, &path.module, &path.offset].map(|word| word.get())
                == [&site.routine, &site.module, &site.offset].map(|word| word.get());
            let is_this_call = seen.entered_ticks.get() == thread.entered_ticks.get();
            (is_of_site && (is_this_call || self.routine(&site.routine).polls)).then(|| seen.path.get())
        };
        self.path_frames(number().unwrap_or(0))
    }

    /// The function that a thread outside MPI was running a moment before the ledger's last sign of life.
    pub fn function_of_thread(&self, thread: &Thread) -> Option<Location> {
        let seen = self.last_seen_of(thread).filter(|_| !thread.is_in_call())?;
        let sampled = seen.sampled_ticks.get();
        let is_fresh = sampled > thread.left_ticks.get() && self.clock.seconds_since(sampled) < FRESH_SAMPLE_S;
        is_fresh.then(|| self.frame(seen.module.get(), seen.offset.get()).location)
    }

    /// What call paths, sampling and the scheduler's figures have cost the rank.
    pub(crate) fn code_cost_ns(&self) -> Nanos {
        self.records.code.status.as_ref().map_or(Nanos::ZERO, |status| status.cost_ns.get())
    }

    /// The longest that the rank's threads can have been ready to run without a core, by the kernel's totals. What a
    /// thread books as queueing is an estimate wherever it has also slept, and may be far more.
    pub(crate) fn most_queued_ns(&self) -> Nanos {
        let Some(cores) = &self.records.code.cores else { return Nanos(u64::MAX) };
        let since_the_totals_ns = self.clock.wall_ns().saturating_sub(cores.observed_ns.get());
        let totals = [&cores.queued_ns, &cores.others_queued_ns, &cores.stolen_ns, &cores.throttled_ns];
        totals.iter().map(|total| total.get()).fold(since_the_totals_ns, Nanos::saturating_add)
    }

    pub(crate) fn core_use(&self) -> Option<CoreUse> {
        let cores = self.records.code.cores.as_ref().filter(|cores| cores.observed_ns.get() != Nanos::ZERO)?;
        let seconds = Nanos::seconds;
        let (running, queued) = (cores.running_ns.get(), cores.queued_ns.get());
        let blocked = cores.observed_ns.get().saturating_sub(running).saturating_sub(queued);
        let stolen = cores.stolen_ns.get().min(blocked);
        let overestimate = cores.compute_queued_ns.get().saturating_sub(self.most_queued_ns());
        let compute_blocked = cores.compute_blocked_ns.get().saturating_add(overestimate);
        let is_allowed = |core: &u32| cores.allowed[*core as usize / 64].get() >> (core % 64) & 1 == 1;
        let allowed: Vec<u32> = (0..cores.allowed.len() as u32 * 64).filter(is_allowed).collect();
        let ranges = allowed.chunk_by(|core, next| core + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let quota = Some(cores.quota.get()).filter(|&quota| quota != 0);
        Some(CoreUse {
            running_s: seconds(running),
            queued_s: seconds(queued),
            blocked_s: seconds(blocked),
            compute_queued_s: seconds(cores.compute_queued_ns.get().min(queued)),
            compute_blocked_s: seconds(compute_blocked.min(blocked - stolen)),
            stolen_s: seconds(stolen),
            others_running_s: seconds(cores.others_running_ns.get()),
            others_queued_s: seconds(cores.others_queued_ns.get()),
            launcher_running_s: seconds(cores.launcher_running_ns.get()),
            threads: cores.threads.get() as u32,
            busy_threads: cores.busy_threads.get() as u32,
            allowed: ranges.collect::<Vec<_>>().join(","),
            allowed_count: allowed.len() as u32,
            node_cores: cores.node_cores.get() as u32,
            quota_cores: quota.map(|thousandths| thousandths as f64 / 1000.0),
            throttled_s: quota.map(|_| seconds(cores.throttled_ns.get())),
        })
    }
}
