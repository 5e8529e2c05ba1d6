//! The tables that a rank's threads share, and what is known of each thread that calls MPI.

use super::Site;
use super::callers::{Callers, PythonThread};
use super::cores::AbsenceClock;
use super::functions::{Functions, OpenStretch};
use super::paths::{PathId, Paths};
use super::places::Places;
use super::unwind::Registers;
use crate::ledger::Ledger;
use crate::os::clock;
use crate::os::memory::{CheckedMemory, StackBounds};
use crate::os::sampling::{Event, Ring, Source};
use fpmpi_profile::ledger::code_layout::{ThreadPlace, omission};
use fpmpi_profile::ledger::layout::Thread;
use std::sync::atomic::Ordering::Acquire;

/// What the kernel's interrupt for one sample takes from a thread, as measured in a virtual machine.
const SAMPLE_COST_NS: u64 = 7000;

/// A thread that calls MPI. When it ends, a later one takes its place.
pub struct Watched {
    /// The kernel's id; 0 between threads.
    pub id: u32,
    /// The first thread has none until its first call.
    pub record: Option<&'static Thread>,
    pub place: &'static ThreadPlace,
    pub stack: StackBounds,
    pub python: Option<PythonThread>,
    pub clock: Option<AbsenceClock>,
    pub ring: Option<Ring>,
    /// Of the ring's source; 0 without one.
    pub period_ns: u64,
    pub stretch: OpenStretch,
}

pub struct Shared {
    pub threads: Vec<Watched>,
    pub paths: Paths,
    pub functions: Functions,
    pub callers: Callers,
    places: Places,
    omissions: u64,
    /// The cost that is not yet in the ledger.
    pub cost_ns: u64,
}

impl Shared {
    pub fn new(ledger: &'static Ledger) -> Self {
        Self {
            threads: Vec::new(),
            paths: Paths::new(ledger),
            functions: Functions::new(ledger),
            callers: Callers::new(ledger),
            places: Places::new(ledger),
            omissions: 0,
            cost_ns: 0,
        }
    }

    /// Bits of [`omission`] for the limits and failures so far.
    pub fn omissions(&self) -> u64 {
        let paths = if self.paths.is_full { omission::PATHS_FULL } else { 0 };
        let functions = if self.functions.is_full { omission::FUNCTIONS_FULL } else { 0 };
        self.omissions | self.callers.omissions | paths | functions
    }

    /// The path of the call that a thread is in, which began at `entered_ticks`.
    pub fn path(&mut self, index: usize, site: Site, entered_ticks: u64) -> PathId {
        let Watched { record, place, stack, python, .. } = &self.threads[index];
        if place.entered_ticks.get() == entered_ticks {
            return place.path.get() as PathId;
        }
        let saved = record.map_or([0; 3], |record| record.registers.each_ref().map(|word| word.get() as usize));
        let first = Registers { address: saved[0], stack: saved[1], frame: [Some(saved[2]), None] };
        self.places.refresh();
        let memory = CheckedMemory::new(stack, first.stack);
        let callers = self.callers.find(&mut self.places, (first, site.address), &memory, *python);
        let path = self.paths.intern(site.counters, callers);
        self.paths.entry(path).record.visits.add(1);
        place.path.set(path.into());
        place.entered_ticks.set(entered_ticks);
        path
    }

    /// Empties a thread's ring, and gives the value of its head. The samples count only if `is_outside_mpi`, which is
    /// asked after the head is read: a thread empties its own ring before it enters or leaves MPI.
    pub fn collect(&mut self, index: usize, is_outside_mpi: impl FnOnce(&Watched) -> bool) -> u64 {
        let thread = &mut self.threads[index];
        let Some(head) = thread.ring.as_ref().map(|ring| ring.head().load(Acquire)) else { return 0 };
        let (counts, mut is_refreshed) = (is_outside_mpi(thread), false);
        let Watched { ring: Some(ring), place, stretch, period_ns, .. } = thread else { return 0 };
        ring.drain(head, |event| match event {
            Event::Lost => self.omissions |= if counts { omission::SAMPLES_LOST } else { 0 },
            Event::Sample(address) => {
                self.cost_ns += SAMPLE_COST_NS;
                if !counts || self.places.is_own(address) {
                    return;
                }
                if !std::mem::replace(&mut is_refreshed, true) {
                    self.places.refresh();
                    place.sampled_ticks.set(clock::ticks());
                }
                let function = self.places.function(address);
                self.functions.book(function, *period_ns, stretch);
                place.module.set(function.module);
                place.offset.set(function.offset);
            }
        });
        head
    }

    /// Gives a thread's ring another source, with its period, or none. The ring must have been emptied.
    pub fn connect(&mut self, index: usize, source: Option<(Source, u64)>) {
        let thread = &mut self.threads[index];
        if let Some(ring) = thread.ring.as_mut().filter(|_| source.is_some() || thread.period_ns != 0) {
            thread.period_ns = source.as_ref().map_or(0, |(_, period_ns)| *period_ns);
            ring.connect(source.map(|(source, _)| source));
        }
    }
}
