//! What the rank's threads run outside MPI, from the kernel's samples. `FPMPI_SAMPLING` is its setting.
//!
//! A thread that calls MPI empties its own ring whenever it enters or leaves a call and finds a sample there, so a
//! sample needs no timestamp to be placed. The background thread empties the rings of threads that are computing, and
//! opens a source for each thread that turns out to be busy.

mod computing;
mod functions;
mod sources;
mod unwinder;

pub(super) use sources::{collector, sample_first_thread};

use super::Collectors;
use super::call_paths::paths::PathId;
use super::stacks::addresses::Addresses;
use super::stacks::tree::CallerTree;
use super::stacks::unwind::Registers;
use super::stacks::{MpiThread, Stacks};
use crate::config::SamplingSetting;
use crate::ledger::Ledger;
use crate::os::clock;
use crate::os::loader::{Loaded, ModuleId};
use crate::os::memory::Memory;
use crate::os::sampling::{Event, Ring, Source};
use crate::os::thread_io::Blocked;
use computing::ComputingPaths;
use fpmpi_profile::ledger::code_layout::{CodeStatus, omission, sample_kind};
use fpmpi_profile::ledger::units::Nanos;
use functions::{Functions, OpenInterval};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use unwinder::{Unwinder, Unwound};

/// What the kernel's interrupt for one sample takes from a thread, as measured in a virtual machine.
const SAMPLE_COST_NS: Nanos = Nanos(7000);
/// Samples that found their ring full are made up for by later ones, which count double. Past this, they are lost.
const MOST_OWED_NS: Nanos = Nanos(1_000_000_000);

pub struct CpuSamples {
    status: &'static CodeStatus,
    functions: Functions,
    computing: ComputingPaths,
    /// The busy threads that do not call MPI, by the kernel's id.
    others: BTreeMap<u32, Stream>,
}

/// The samples of one thread.
struct Stream {
    source: Source,
    unwinder: Unwinder,
    /// The time of samples that were lost while the thread was computing.
    owed_ns: Nanos,
    was_computing: bool,
    /// What the list of modules said when the ring was last emptied.
    unloads: u64,
    next_module: ModuleId,
}

/// The part of a thread that calls MPI.
pub struct ThreadSamples {
    ring: Option<Ring>,
    stream: Option<Stream>,
    interval: OpenInterval,
}

impl ThreadSamples {
    pub fn new(collectors: &Collectors, is_first: bool) -> Self {
        let is_wanted = collectors.settings.sampling != SamplingSetting::Off;
        let ring = if is_wanted { Ring::new(sources::largest_ring_bytes(is_first)) } else { None };
        if is_wanted && ring.is_none() {
            collectors.status.omit(omission::THREADS_FULL);
        }
        Self { ring, stream: None, interval: OpenInterval::default() }
    }

    /// A word that changes with each sample.
    pub fn head(&self) -> Option<&'static AtomicU64> {
        self.ring.map(Ring::head)
    }

    pub fn stop(&mut self) {
        self.stream = None;
        self.interval.clear();
    }
}

impl Stream {
    fn new(source: Source, loaded: &Loaded) -> Self {
        let (unloads, next_module) = (loaded.unloads(), loaded.next_id());
        Self { source, unwinder: Unwinder::default(), owed_ns: Nanos::ZERO, was_computing: false, unloads, next_module }
    }

    /// Empties the ring up to `head`. If the thread was computing, `book` gets each sample with the time that it stands
    /// for.
    fn drain(
        &mut self,
        (head, is_computing): (u64, bool),
        (addresses, loaded): (&mut Addresses, &Loaded),
        status: &CodeStatus,
        mut book: impl FnMut(Unwound<'_>, Nanos),
    ) {
        let Self { source, unwinder, owed_ns, was_computing, unloads, next_module } = self;
        let period_ns = source.setup.period_ns;
        // A module that has come since may lie where another one was when the sample was taken.
        let is_sure = |address: usize| *unloads == loaded.unloads() || loaded.is_unchanged_at(address, *next_module);
        source.drain(head, |event| match event {
            // The kernel tells of a loss only when there is room again.
            Event::Lost(samples) if *was_computing => *owed_ns += period_ns * samples,
            Event::Lost(_) => {}
            Event::Sample(sample) => {
                status.add_cost(SAMPLE_COST_NS);
                if is_computing {
                    let repaid_ns = period_ns.min(*owed_ns);
                    *owed_ns -= repaid_ns;
                    if !is_sure(sample.address) {
                        book(Unwound::UNKNOWN, period_ns + repaid_ns);
                    } else if !addresses.is_own(sample.address) {
                        book(unwinder.unwind(&sample, addresses, loaded), period_ns + repaid_ns);
                    }
                }
            }
        });
        if *owed_ns > MOST_OWED_NS {
            *owed_ns = Nanos::ZERO;
            status.omit(omission::SAMPLES_LOST);
        }
        (*was_computing, *unloads, *next_module) = (is_computing, loaded.unloads(), loaded.next_id());
    }
}

impl CpuSamples {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        let (functions, computing) = (Functions::new(ledger, status), ComputingPaths::new(ledger, status));
        Self { status, functions, computing, others: BTreeMap::new() }
    }

    /// For a thread that has begun to call MPI, whose samples in there must not count.
    pub fn stop_as_other_thread(&mut self, thread: u32) {
        self.others.remove(&thread);
    }

    fn drain_others(&mut self, addresses: &mut Addresses, tree: &mut CallerTree, loaded: &Loaded, counts: bool) {
        for stream in self.others.values_mut() {
            stream.drain((stream.source.head(), counts), (addresses, loaded), self.status, |sample, ns| {
                let record = self.computing.record(tree, sample.function, sample.kind, sample.callers);
                record.samples.add(1);
                record.other_threads_ns.add(ns);
            });
        }
    }
}

impl Stacks {
    /// Empties the ring of a thread that calls MPI, and gives the value of its head. The samples count only if
    /// `is_computing`, which is asked after the head is read: a thread empties its own ring before it enters or leaves
    /// MPI.
    pub fn drain(&mut self, loaded: &Loaded, index: usize, is_computing: impl FnOnce(&MpiThread) -> bool) -> u64 {
        let thread = &mut self.threads[index];
        let Some(head) = thread.samples.stream.as_ref().map(|stream| stream.source.head()) else { return 0 };
        let is_computing = is_computing(thread);
        let ThreadSamples { stream: Some(stream), interval, .. } = &mut thread.samples else { return 0 };
        let samples = &mut self.samples;
        stream.drain((head, is_computing), (&mut self.addresses, loaded), samples.status, |sample, ns| {
            let function = sample.function;
            samples.functions.book(function, ns, interval);
            let record = samples.computing.record(&mut self.tree, function, sample.kind, sample.callers);
            record.samples.add(1);
            record.ns.add(ns);
            thread.last_seen.module.set(function.module);
            thread.last_seen.offset.set(function.offset);
            thread.last_seen.sampled_ticks.set(clock::ticks());
        });
        head
    }

    /// Books that the first thread was found waiting for a file, if it `is_still_there` once its stack has been read.
    pub fn book_blocked_on_file(
        &mut self,
        loaded: &Loaded,
        Blocked { address, stack_pointer, .. }: Blocked,
        memory: &impl Memory,
        is_still_there: impl FnOnce() -> bool,
    ) {
        let Some(instruction) = self.addresses.instruction(loaded, address) else { return };
        let registers = Registers { address, stack: stack_pointer, frame: [None; 2], link: None };
        let frames = self.addresses.walk(loaded, instruction.step.take(registers, memory), memory);
        let callers = self.paths.callers_of(frames.map(|(_, frame)| frame), memory, self.threads[0].python_state);
        if is_still_there() {
            let record =
                self.samples.computing.record(&mut self.tree, instruction.function, sample_kind::FILE_IO, callers);
            record.times_blocked.add(1);
        }
    }

    /// Ends a thread's compute interval. Its samples go to the path of the call that ended it, and to its `bucket`.
    pub fn end_interval(&mut self, index: usize, path: Option<PathId>, bucket: u64) {
        let interval = &mut self.threads[index].samples.interval;
        match path {
            Some(path) => self.samples.functions.end_interval(interval, path, bucket),
            None => interval.clear(),
        }
    }
}

/// Empties every ring, for any thread.
pub(super) fn drain_all(collectors: &Collectors, stacks: &mut Stacks, loaded: &Loaded) {
    let counts = collectors.has_begun() && !collectors.is_paused();
    for index in 0..stacks.threads.len() {
        stacks.drain(loaded, index, |thread| counts && !thread.is_in_call());
    }
    stacks.samples.drain_others(&mut stacks.addresses, &mut stacks.tree, loaded, counts);
}
