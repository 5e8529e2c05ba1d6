//! The records of call paths, sampled functions and the use of cores. The threads of a rank share them, under a lock.

use super::layout::Word;
use super::units::{Nanos, Ticks};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;

/// Bits of `CodeStatus::omissions`, each as the [`OmissionKind`](crate::model::OmissionKind) of the same name.
pub mod omission {
    pub const PATHS_OFF: u64 = 1;
    pub const SAMPLING_OFF: u64 = 1 << 1;
    pub const CORES_OFF: u64 = 1 << 2;
    pub const SAMPLING_REFUSED: u64 = 1 << 3;
    pub const SCHEDULER_UNKNOWN: u64 = 1 << 4;
    pub const PYTHON_UNKNOWN: u64 = 1 << 5;
    pub const PATHS_FULL: u64 = 1 << 6;
    pub const FUNCTIONS_FULL: u64 = 1 << 7;
    pub const THREADS_FULL: u64 = 1 << 8;
    pub const SAMPLES_LOST: u64 = 1 << 9;
}

/// Values of `Computing::kind`, each as the [`SampleKind`](crate::model::SampleKind) of the same name.
pub mod sample_kind {
    pub const COMPUTING: u64 = 0;
    pub const PARALLEL: u64 = 1;
    pub const IDLE: u64 = 2;
    pub const FILE_IO: u64 = 3;
    pub const MPI4PY: u64 = 4;
}

/// `Caller::module` of a line of Python, whose `offset` is the id of a [`PythonLine`].
pub const PYTHON: u64 = u64::MAX;
/// No path has more callers.
pub const MAX_DEPTH: usize = 64;
/// `Cores::allowed` has a bit for each of 64 times this many cores.
pub const CORE_WORDS: usize = 64;

/// The group of a compute interval's length: four for each power of two, and never 0.
pub fn length_bucket(ticks: Ticks) -> u64 {
    let power = (ticks.0 | 4).ilog2();
    u64::from(power) * 4 + (ticks.0 >> (power - 2) & 3)
}

words! {
    /// The one record of a ledger whose library knew of call paths.
    CodeStatus = 20 {
        /// Bits of [`omission`].
        omissions: Word,
        /// What unwinding, sampling and asking the scheduler have cost.
        cost_ns: Word<Nanos>,
        /// 1 once new [`Samples`] have no path, because their table is nearly full.
        samples_coarse: Word,
    }

    /// A frame in the tree of callers. The first record of this kind is number 1.
    Caller = 21 {
        /// The number of an earlier one that called it, or 0.
        caller: Word,
        /// As in `SiteCounters`, or [`PYTHON`].
        module: Word,
        offset: Word,
    }

    /// Some of a site's ticks.
    Weights {
        /// Of calls or compute intervals that were sure to be inspected.
        seen: Word<Ticks>,
        /// What the others that were inspected stand for. A reader scales these to the rest of the site's ticks.
        sampled: Word<Ticks>,
    }

    /// The calls of one site through one chain of callers. The first record of this kind is number 1.
    Path = 22 {
        /// The site, as in `SiteCounters`.
        routine: Word,
        module: Word,
        offset: Word,
        /// The number of a [`Caller`], or 0.
        caller: Word,
        /// How often the stack was found to be this one.
        visits: Word,
        time: Weights,
        compute: Weights,
        /// The part of both weights of `time` that was estimated to be waiting.
        wait_ticks: Word<Ticks>,
        /// The parts of both weights of `compute` that were spent off a core.
        queued_ticks: Word<Ticks>,
        blocked_ticks: Word<Ticks>,
        /// The number of the path after which most of the computing began, or 0.
        previous: Word,
        /// Counted only under `FPMPI_PATHS=all`.
        calls: Word,
    }

    /// The compute intervals of about one length before the calls of one path. Very short ones are in no record.
    ComputeIntervals = 23 {
        path: Word,
        /// Their [`length_bucket`].
        bucket: Word,
        ticks: Word<Ticks>,
        /// Their number, in thousandths: a sampled one stands for more than itself.
        thousandths: Word,
    }

    /// The samples of one function outside MPI.
    Samples = 24 {
        module: Word,
        /// One past the function's first byte; 0 where the module's unwind table does not cover it. Without a module,
        /// 1 stands for the functions that came after the table was full.
        offset: Word,
        /// The [`Path`] that ended their compute intervals, and those intervals' bucket; each may be 0.
        path: Word,
        bucket: Word,
        samples: Word,
        ns: Word<Nanos>,
    }

    /// The scheduler's figures since `Header::start`, as in [`CoreUse`](crate::model::CoreUse).
    Cores = 25 {
        observed_ns: Word<Nanos>,
        running_ns: Word<Nanos>,
        queued_ns: Word<Nanos>,
        compute_queued_ns: Word<Nanos>,
        compute_blocked_ns: Word<Nanos>,
        others_running_ns: Word<Nanos>,
        others_queued_ns: Word<Nanos>,
        threads: Word,
        busy_threads: Word,
        node_cores: Word,
        /// In thousandths of a core; 0 without a limit.
        quota: Word,
        throttled_ns: Word<Nanos>,
        allowed: [Word; CORE_WORDS],
        stolen_ns: Word<Nanos>,
        launcher_running_ns: Word<Nanos>,
    }

    /// Where one thread was last seen.
    LastSeen = 26 {
        /// The id of its `Thread`.
        thread: Word,
        /// The latest [`Path`] that was looked up, and `Thread::entered_ticks` of that call.
        path: Word,
        entered_ticks: Word<Ticks>,
        /// Its latest sample outside MPI, as in [`Samples`], and when that was collected.
        module: Word,
        offset: Word,
        sampled_ticks: Word<Ticks>,
    }

    /// The samples of one function outside MPI that came through one chain of callers.
    Computing = 27 {
        /// The function, as in [`Samples`].
        module: Word,
        offset: Word,
        /// The number of a [`Caller`], or 0.
        caller: Word,
        samples: Word,
        /// Of the threads that call MPI, whose samples are in [`Samples`] too; and of the others.
        ns: Word<Nanos>,
        other_threads_ns: Word<Nanos>,
        /// One of [`sample_kind`].
        kind: Word,
        /// How often the first thread was found here waiting for a file. Those are no samples.
        times_blocked: Word,
    }

    /// The sampled threads that do not call MPI.
    OtherThreads = 28 {
        most_at_once: Word,
        /// Their time on cores while they were sampled, that in the kernel included.
        sampled_ns: Word<Nanos>,
    }
}

impl CodeStatus {
    /// Sets bits of [`omission`], from any thread.
    pub fn omit(&self, bits: u64) {
        if self.omissions.get() & bits != bits {
            self.omissions.0.fetch_or(bits, Relaxed);
        }
    }

    pub fn add_cost(&self, ns: Nanos) {
        self.cost_ns.add_shared(ns);
    }
}

/// A line of Python that is part of a path. Ids count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonLine {
    pub id: u32,
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}
