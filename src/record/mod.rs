//! Times a call and writes it into the ledger.

mod admit;
mod call;
pub mod control;
mod estimate;
pub mod ledger;
pub mod regions;
mod rule;
mod shard;
mod site;
pub mod tally;
mod timeline;

pub use admit::{close_abandoned_call, general, warm};
pub use call::{Call, Done, Volume};
pub use rule::{Rule, run};
pub use shard::{Shard, THREADS};
pub use site::{Slots, shard_of};

use crate::abi::Mpi;
use crate::os::clock::{Rate, Reading};
use crate::routines::RoutineId;
use fpmpi_profile::model::Options;
use ledger::Ledger;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// What all threads of a rank record with.
pub struct Recorder {
    pub mpi: &'static Mpi,
    pub ledger: Ledger,
    pub options: Options,
    pub excluded: Vec<RoutineId>,
    /// Several threads may be in MPI at once.
    pub threaded: AtomicBool,
    /// `FPMPI_PROF_DEBUG=panic`: fail on purpose, to show that the job survives it.
    pub must_panic: AtomicBool,
    pub origin: Reading,
}

static RECORDER: OnceLock<Recorder> = OnceLock::new();
static CLOSED: AtomicBool = AtomicBool::new(false);

/// The recorder, from the end of `MPI_Init` until the profile is made.
pub fn recorder() -> Option<&'static Recorder> {
    RECORDER.get().filter(|_| !CLOSED.load(Relaxed))
}

pub fn open(recorder: Recorder) -> &'static Recorder {
    RECORDER.get_or_init(|| recorder)
}

/// From now on calls are only forwarded.
pub fn close() {
    CLOSED.store(true, Relaxed);
    EPOCH.advance();
}

pub fn is_closed() -> bool {
    CLOSED.load(Relaxed)
}

impl Recorder {
    /// The length of a tick, over the run so far.
    pub fn rate(&self) -> Rate {
        Rate::between(self.origin, Reading::now())
    }
}

/// A count that makes threads' caches stale when it advances. It has a cache line to itself.
#[repr(align(64))]
pub struct Epoch(AtomicU64);

impl Epoch {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// The program's own synchronization orders this before any call that depends on it.
    pub fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Advances when a setting changes, or any handle may have changed its meaning.
pub static EPOCH: Epoch = Epoch(AtomicU64::new(1));
/// Advances, with the other, when that is a handle of a communicator, window or file.
pub static COMM_EPOCH: Epoch = Epoch(AtomicU64::new(1));
