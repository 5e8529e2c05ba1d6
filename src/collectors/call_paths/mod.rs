//! The call paths of MPI calls. `FPMPI_PATHS` is its setting.
//!
//! A thread walks its own stack at the calls that its sampler chooses. The background thread walks that of a call which
//! has not returned, so that a hung or killed job still shows where it was.

mod callers;
pub mod paths;
mod python;

use super::stacks::Stacks;
use super::stacks::addresses::{ModuleOffset, ReturnAddress};
use super::stacks::unwind::Registers;
use super::{Collector, Collectors, Site};
use crate::config::PathSetting;
use crate::ledger::Ledger;
use crate::os::loader::Loaded;
use crate::os::memory::{CheckedMemory, Memory};
use crate::os::python::{Interpreter, is_interpreter};
use crate::os::scheduler::this_thread;
use crate::os::{clock, registers};
use callers::{Callers, PythonThread};
use fpmpi_profile::ledger::checks::ScriptEnd;
use fpmpi_profile::ledger::code_layout::{CodeStatus, omission};
use fpmpi_profile::ledger::units::{Nanos, Ticks};
use paths::{PathId, Paths};
use python::Layout;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The background thread finds the path of a call that has lasted this long.
const STUCK_NS: Nanos = Nanos(100_000_000);

pub struct CallPaths {
    status: &'static CodeStatus,
    pub table: Paths,
    callers: Callers,
    /// With its layout, if that is known.
    python: Option<(Interpreter, Option<&'static Layout>)>,
    /// The loader's count of changes when the interpreter was last looked for.
    sought_python_at: u64,
    /// The latest path that was looked up while the interpreter ran.
    latest_in_python: Option<PathId>,
}

impl CallPaths {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        let (table, callers) = (Paths::new(ledger, status), Callers::new(ledger, status));
        Self { status, table, callers, python: None, sought_python_at: 0, latest_in_python: None }
    }

    fn seek_python(&mut self, loaded: &Loaded) {
        if std::mem::replace(&mut self.sought_python_at, loaded.changes()) == loaded.changes() {
            return;
        }
        let mut candidates = loaded.members().iter().filter(|module| is_interpreter(module));
        let Some(module) = candidates.find(|module| loaded.is_relocated(module, 0)) else { return };
        match Interpreter::in_module(module) {
            Some(found) => {
                let layout = Layout::of(&found.version);
                self.python = Some((found, layout));
            }
            None => self.status.omit(omission::PYTHON_UNKNOWN),
        }
    }

    /// The address of the calling thread's `PyThreadState`, if it has one.
    pub fn python_state(&mut self, loaded: &Loaded) -> Option<usize> {
        // An interpreter that was loaded after the start shows itself in a stack.
        if self.python.is_none() && self.callers.met_python() {
            self.seek_python(loaded);
        }
        self.python.as_ref()?.0.thread_state(loaded)
    }

    /// The callers of a thread with these `native` frames, innermost first, with Python's if it has that state.
    pub fn callers_of(
        &mut self,
        native: impl Iterator<Item = ReturnAddress>,
        memory: &impl Memory,
        python_state: Option<usize>,
    ) -> &[ModuleOffset] {
        let python = python_state.and_then(|state| self.python_thread(state));
        self.callers.find(native, memory, python)
    }

    fn python_thread(&self, state: usize) -> Option<PythonThread> {
        let (interpreter, layout) = self.python.as_ref()?;
        let Some(layout) = layout else {
            self.status.omit(omission::PYTHON_UNKNOWN);
            return None;
        };
        Some(PythonThread { state, layout, code_type: interpreter.code_type, evaluator: interpreter.evaluator })
    }
}

impl Stacks {
    /// The path of the call that a thread is in, which began at `entered_ticks`.
    pub fn path_of_call(&mut self, loaded: &Loaded, index: usize, site: Site, entered_ticks: Ticks) -> PathId {
        let thread = &self.threads[index];
        if thread.last_seen.entered_ticks.get() == entered_ticks {
            return thread.last_seen.path.get() as PathId;
        }
        let saved = thread.record.map_or([0; 3], |record| record.registers.each_ref().map(|word| word.get() as usize));
        let place = [&site.counters.routine, &site.counters.module, &site.counters.offset].map(|word| word.get());
        let path = self.walk(loaded, index, saved, place, site.address);
        self.paths.table.entry(path).record.visits.add(1);
        let last_seen = self.threads[index].last_seen;
        last_seen.path.set(path.into());
        last_seen.entered_ticks.set(entered_ticks);
        path
    }

    /// The path of the call from `place` that will return to `address`. `saved` are the registers of a frame below that.
    fn walk(&mut self, loaded: &Loaded, index: usize, saved: [usize; 3], place: [u64; 3], address: usize) -> PathId {
        let thread = &self.threads[index];
        let first = Registers { address: saved[0], stack: saved[1], frame: [Some(saved[2]), None], link: None };
        let memory = CheckedMemory::new(&thread.stack, first.stack);
        let python = thread.python_state.and_then(|state| self.paths.python_thread(state));
        let own_code = self.addresses.own_code();
        let frames = self.addresses.walk(loaded, Some(first), &memory);
        let above_site = frames.take(callers::MAX_NATIVE_FRAMES).skip_while(|(at, _)| *at != address).skip(1);
        let of_program = above_site.filter(|(address, _)| !own_code.contains(address)).map(|(_, frame)| frame);
        let is_in_python = python.is_some();
        let callers = self.paths.callers.find(of_program, &memory, python);
        let path = self.paths.table.intern_at(&mut self.tree, place, callers);
        if is_in_python {
            self.paths.latest_in_python = Some(path);
        }
        path
    }
}

/// The registers of a function of ours on the program's stack. They hold until that function returns.
pub struct OwnFrame([AtomicU64; 3]);

impl OwnFrame {
    #[inline(always)]
    pub fn here() -> Self {
        let frame = Self(Default::default());
        registers::save(frame.0.each_ref());
        frame
    }
}

impl Collectors {
    /// The path of the calling thread's call from `place`, which need not be one that is recorded.
    pub fn path_above(&self, frame: &OwnFrame, place: [u64; 3], address: usize) -> Option<PathId> {
        if self.settings.paths == PathSetting::Off {
            return None;
        }
        self.with_stacks(|stacks, loaded| {
            let index = stacks.threads.iter().position(|thread| thread.id == this_thread())?;
            stacks.threads[index].python_state = stacks.paths.python_state(loaded);
            let saved = frame.0.each_ref().map(|word| word.load(Relaxed) as usize);
            Some(stacks.walk(loaded, index, saved, place, address))
        })
    }
}

struct StuckCalls(&'static Collectors);

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    if collectors.settings.paths == PathSetting::Off {
        collectors.status.omit(omission::PATHS_OFF);
        return None;
    }
    collectors.with_stacks(|stacks, loaded| stacks.paths.seek_python(loaded));
    Some(Box::new(StuckCalls(collectors)))
}

impl Collector for StuckCalls {
    /// A thread whose call has lasted so long needs the lock to leave it, so its stack cannot change meanwhile.
    fn update(&mut self) {
        let (collectors, rate) = (self.0, self.0.rate());
        collectors.with_stacks(|stacks, loaded| {
            for index in 0..stacks.threads.len() {
                let Some(record) = stacks.threads[index].record.filter(|_| stacks.threads[index].id != 0) else {
                    continue;
                };
                let entered_ticks = record.entered_ticks.get();
                let is_stuck =
                    entered_ticks != Ticks::ZERO && rate.ns(clock::ticks().saturating_sub(entered_ticks)) >= STUCK_NS;
                if is_stuck && let Some(site) = (collectors.site_by_id)(record.site_id.get()) {
                    stacks.path_of_call(loaded, index, site, entered_ticks);
                }
            }
        });
    }

    /// mpi4py finalizes MPI after the interpreter has shut down, whether its script came to an end or raised an exception.
    fn end(&mut self) {
        let last_path = self.0.with_stacks(|stacks, loaded| {
            stacks.paths.latest_in_python.filter(|_| stacks.paths.python_state(loaded).is_none())
        });
        if let Some(path) = last_path.filter(|_| this_thread() == self.0.first_thread) {
            self.0.ledger.append(|record: &ScriptEnd| record.path.set(path.into()));
        }
    }
}
