//! Times a call and writes it into the ledger.

mod call;
mod call_cache;
mod estimate;
mod first_sends;
mod hints;
mod outliers;
mod pauses;
mod peers;
mod poll_history;
mod polls;
pub mod regions;
mod resolve;
mod routing;
mod rule;
mod run;
mod sampling;
mod site;
mod site_table;
mod sync_time;
mod thread_state;
mod timeline;
mod trace;

pub use call::{Call, Done, Volume};
pub use hints::{out_of_line, seldom};
pub use resolve::{cached, finish_thread, general, untimed_poll};
pub use rule::Rule;
pub use run::{run, run_untimed};
pub use site::Counters;
pub use thread_state::ThreadState;
pub use trace::Tracer;

use crate::abi::Mpi;
use crate::config::{CONTROL, Features};
use crate::ledger::Ledger;
use crate::objects::EPOCHS;
use crate::os::clock::{Rate, Reading};
use crate::os::lock::Mutex;
use crate::routines::{self, RoutineId};
use crate::sync::SyncTime;
use fpmpi_profile::ledger::layout::Thread;
use fpmpi_profile::ledger::outliers::CpuUsage;
use fpmpi_profile::model::Options;
use once_cell::race::OnceRef;
use site_table::SiteTable;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
    /// `FPMPI_EXACT_POLLS`: time every poll.
    pub exact_polls: AtomicBool,
    pub origin: Reading,
    pub sites: SiteTable,
    /// The record of every thread that has called MPI.
    pub threads: Mutex<Vec<&'static Thread>>,
    /// Set once all ranks are known to have the library.
    pub sync_time: OnceLock<SyncTime>,
    /// Set before the first call, if the rank is traced.
    pub trace: OnceLock<trace::Trace>,
    /// Recording is off, and most routes lead straight to MPI.
    bypasses_wrappers: AtomicBool,
    cpu_usage: OnceLock<&'static CpuUsage>,
    regions: regions::RankRegions,
    /// The rate when the first thread came. Every timeline has slices of one length, so that they can be overlaid.
    first_rate: OnceLock<Rate>,
}

static RECORDER: OnceRef<'static, Recorder> = OnceRef::new();
static CLOSED: AtomicBool = AtomicBool::new(false);

/// The recorder, from the end of `MPI_Init` until the profile is made.
pub fn recorder() -> Option<&'static Recorder> {
    RECORDER.get().filter(|_| !CLOSED.load(Relaxed))
}

pub fn even_if_closed() -> Option<&'static Recorder> {
    RECORDER.get()
}

pub fn open(recorder: Recorder) -> &'static Recorder {
    RECORDER.get_or_init(|| Box::leak(Box::new(recorder)))
}

/// From now on calls are only forwarded, each to what its caller would have reached without us.
pub fn close() {
    CLOSED.store(true, Relaxed);
    EPOCHS.advance_all();
    crate::routes::redirect(|_| crate::routes::Destination::GeneralWrapper);
}

pub fn is_closed() -> bool {
    CLOSED.load(Relaxed)
}

impl Recorder {
    pub fn new(mpi: &'static Mpi, ledger: Ledger, options: Options, origin: Reading) -> Self {
        Self {
            mpi,
            ledger,
            excluded: options.excluded.iter().filter_map(|name| routines::find(name)).collect(),
            options,
            threaded: false.into(),
            must_panic: false.into(),
            exact_polls: false.into(),
            origin,
            sites: SiteTable::new(),
            threads: Mutex::default(),
            sync_time: OnceLock::new(),
            trace: OnceLock::new(),
            bypasses_wrappers: false.into(),
            cpu_usage: OnceLock::new(),
            regions: regions::RankRegions::default(),
            first_rate: OnceLock::new(),
        }
    }

    /// The length of a tick, over the run so far.
    pub fn rate(&self) -> Rate {
        Rate::between(self.origin, Reading::now())
    }

    pub fn features(&self) -> Features {
        CONTROL.features(&self.options)
    }
}
