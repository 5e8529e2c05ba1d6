//! The first thread's reads and writes, whoever makes them. `FPMPI_IO` is its setting.
//!
//! The kernel counts the calls and their bytes. The time is of three kinds: samples in the languages' I/O functions, time
//! in the kernel, and time blocked. Now and then the thread is found blocked, which tells on what, and in which code.

mod files;

use super::{Collector, Collectors};
use crate::os::clock::monotonic_ns;
use crate::os::scheduler::running_ns;
use crate::os::thread_io::{self, Awaited, Blocked, ChangingMemory, IoCounts};
use files::Files;
use fpmpi_profile::ledger::process_layout::FileIo;
use fpmpi_profile::ledger::units::Nanos;
use std::time::Duration;

/// A young job is inspected more often, so that a short one is seen blocked often enough.
const EARLY: Duration = Duration::from_secs(2);
/// The counts are read on every eighth update. The open files are listed then if so many bytes have moved since.
const UPDATES_PER_READING: u64 = 8;
const BYTES_WORTH_A_LISTING: u64 = 64 << 10;

struct Io {
    collectors: &'static Collectors,
    record: &'static FileIo,
    first: IoCounts,
    first_system_ns: Nanos,
    files: Files,
    updates: u64,
    /// The bytes read and written when the open files were last listed.
    listed_bytes: u64,
    /// The monotonic clock less the thread's time on a core, at the latest update.
    off_cpu_ns: Nanos,
}

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    if !collectors.settings.io {
        return None;
    }
    let first = thread_io::counts(collectors.first_thread)?;
    let record = collectors.ledger.append(|_| {});
    let files = Files::new(record);
    Some(Box::new(Io {
        collectors,
        record,
        first,
        first_system_ns: Nanos::ZERO,
        files,
        updates: 0,
        listed_bytes: 0,
        off_cpu_ns: Nanos::ZERO,
    }))
}

impl Io {
    fn read_counts(&mut self) {
        let (thread, record) = (self.collectors.first_thread, self.record);
        let Some(now) = thread_io::counts(thread) else { return };
        record.writes.set(now.writes.saturating_sub(self.first.writes));
        record.bytes_written.set(now.bytes_written.saturating_sub(self.first.bytes_written));
        record.reads.set(now.reads.saturating_sub(self.first.reads));
        record.bytes_read.set(now.bytes_read.saturating_sub(self.first.bytes_read));
        if let Some(system_ns) = thread_io::system_ns(thread) {
            record.system_ns.set(system_ns.saturating_sub(self.first_system_ns));
        }
        let bytes = record.bytes_written.get() + record.bytes_read.get();
        if bytes >= self.listed_bytes + BYTES_WORTH_A_LISTING.max(self.listed_bytes / 16) {
            self.listed_bytes = bytes;
            self.files.follow_positions();
        }
        self.files.record_heaviest();
    }

    /// Whether the thread has been off its core since the last update, which is quicker to ask than what it is doing.
    fn has_left_its_core(&mut self) -> bool {
        const NOISE_NS: i64 = 500_000;
        let off_cpu_ns = monotonic_ns().wrapping_sub(running_ns(self.collectors.first_thread).unwrap_or_default());
        off_cpu_ns.signed_sub(std::mem::replace(&mut self.off_cpu_ns, off_cpu_ns)) > NOISE_NS
    }

    fn inspect_blocking(&mut self) {
        let collectors = self.collectors;
        let ran_ns = running_ns(collectors.first_thread);
        let Some(blocked) = thread_io::blocked(collectors.first_thread) else { return };
        if collectors.is_paused() || collectors.with_stacks(|stacks, _| stacks.threads[0].is_in_call()) {
            return;
        }
        self.record.times_blocked.add(1);
        let is_on_a_file = match blocked.awaited {
            Awaited::Descriptor(descriptor) => self.files.note_blocked_on(descriptor),
            Awaited::FileByName => true,
            Awaited::Other => false,
        };
        if is_on_a_file {
            self.record.times_blocked_on_files.add(1);
            self.book_stack(blocked, ran_ns);
        }
    }

    /// `ran_ns` is the thread's time on a core before it was found blocked.
    fn book_stack(&self, blocked: Blocked, ran_ns: Option<Nanos>) {
        let (collectors, Some(memory)) = (self.collectors, ChangingMemory::open()) else { return };
        // The thread may go on at any moment, and then what was read of its stack may be of no single moment.
        let is_still_there = || running_ns(collectors.first_thread) == ran_ns;
        collectors.with_stacks(|stacks, loaded| stacks.book_blocked_on_file(loaded, blocked, &memory, is_still_there));
    }
}

impl Collector for Io {
    fn begin(&mut self) {
        self.files.begin();
        self.first_system_ns = thread_io::system_ns(self.collectors.first_thread).unwrap_or_default();
        self.first = thread_io::counts(self.collectors.first_thread).unwrap_or(self.first);
        self.has_left_its_core();
    }

    fn update(&mut self) {
        self.updates += 1;
        if self.has_left_its_core() {
            self.inspect_blocking();
        }
        if self.updates.is_multiple_of(UPDATES_PER_READING) {
            self.read_counts();
        }
    }

    fn update_period(&self, age: Duration) -> u64 {
        if age < EARLY { 1 } else { 4 }
    }

    fn end(&mut self) {
        self.read_counts();
    }
}
