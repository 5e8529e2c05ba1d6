//! What call paths and CPU samples share: the unwinder, the tree of callers, and the threads that call MPI.

pub mod addresses;
pub mod purpose;
pub mod tree;
pub mod unwind;

use super::Collectors;
use super::call_paths::CallPaths;
use super::cpu_samples::{CpuSamples, ThreadSamples};
use super::scheduler::off_cpu::{OffCpu, OffCpuClock};
use crate::config::PathSetting;
use crate::ledger::Ledger;
use crate::os::memory::StackBounds;
use crate::os::scheduler::this_thread;
use addresses::Addresses;
use fpmpi_profile::ledger::code_layout::{CodeStatus, LastSeen};
use fpmpi_profile::ledger::layout::Thread;
use std::sync::atomic::AtomicU64;
use tree::CallerTree;

pub struct Stacks {
    /// The first is the thread that initialized MPI.
    pub threads: Vec<MpiThread>,
    pub addresses: Addresses,
    pub tree: CallerTree,
    pub paths: CallPaths,
    pub samples: CpuSamples,
}

/// A thread that calls MPI. When it ends, a later one takes its place.
pub struct MpiThread {
    /// The kernel's id; 0 between threads.
    pub id: u32,
    /// The first thread has none until its first call.
    pub record: Option<&'static Thread>,
    pub last_seen: &'static LastSeen,
    pub stack: StackBounds,
    /// The address of its `PyThreadState`, as of its latest walk.
    pub python_state: Option<usize>,
    pub samples: ThreadSamples,
    off_cpu: Option<OffCpuClock>,
}

impl Stacks {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        Self {
            threads: Vec::new(),
            addresses: Addresses::new(ledger),
            tree: CallerTree::new(ledger),
            paths: CallPaths::new(ledger, status),
            samples: CpuSamples::new(ledger, status),
        }
    }

    /// Makes the calling thread the one at `index`, or a new one, and gives its index.
    fn watch_this_thread(&mut self, collectors: &Collectors, index: Option<usize>, stack: StackBounds) -> usize {
        let index = index.unwrap_or_else(|| {
            self.threads.push(MpiThread {
                id: 0,
                record: None,
                last_seen: collectors.ledger.append(|_| {}),
                stack: StackBounds::default(),
                python_state: None,
                samples: ThreadSamples::new(collectors, self.threads.is_empty()),
                off_cpu: None,
            });
            self.threads.len() - 1
        });
        self.threads[index].id = this_thread();
        self.threads[index].stack = stack;
        self.samples.stop_as_other_thread(this_thread());
        index
    }
}

impl MpiThread {
    /// Only the thread itself may call this and the next.
    pub fn start_off_cpu_clock(&mut self, collectors: &Collectors) {
        self.off_cpu = collectors.cores.get().map(|_| OffCpuClock::start());
    }

    /// The time that it has been off its core since this was last asked.
    pub fn off_cpu_time(&mut self, collectors: &Collectors) -> Option<OffCpu> {
        Some(self.off_cpu.as_mut()?.read(collectors.cores.get()?))
    }

    pub fn is_in_call(&self) -> bool {
        self.record.is_some_and(|record| record.is_in_call())
    }
}

impl Collectors {
    /// Asking may call `malloc`, so no lock is held meanwhile.
    fn stack_of_this_thread(&self) -> StackBounds {
        if self.settings.paths == PathSetting::Off { StackBounds::default() } else { StackBounds::of_this_thread() }
    }

    pub(super) fn watch_first_thread(&self) {
        let stack = self.stack_of_this_thread();
        self.with_stacks(|stacks, _| stacks.watch_this_thread(self, None, stack));
    }

    /// Gives the calling thread its index, which is `index` if it has taken over an ended thread's, and the word that
    /// changes with each of its samples.
    pub(super) fn attach(&self, index: Option<usize>, record: &'static Thread) -> (usize, Option<&'static AtomicU64>) {
        let stack = self.stack_of_this_thread();
        self.with_stacks(|stacks, _| {
            let is_watched = stacks.threads[0].id == this_thread() && stacks.threads[0].record.is_none();
            let index = if is_watched { 0 } else { stacks.watch_this_thread(self, index, stack) };
            let thread = &mut stacks.threads[index];
            thread.record = Some(record);
            thread.last_seen.thread.set(record.id.get());
            if thread.off_cpu.is_none() {
                thread.start_off_cpu_clock(self);
            }
            (index, thread.samples.head())
        })
    }

    /// For a thread that is ending.
    pub(super) fn detach(&self, index: usize) {
        self.with_stacks(|stacks, loaded| {
            stacks.drain(loaded, index, |_| !self.is_paused());
            let thread = &mut stacks.threads[index];
            thread.samples.stop();
            thread.last_seen.thread.set(0);
            thread.id = 0;
            thread.stack = StackBounds::default();
            thread.python_state = None;
            thread.off_cpu = None;
        });
    }
}
