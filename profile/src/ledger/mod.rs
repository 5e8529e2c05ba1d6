//! The ledger: all that one rank has counted, in a form that outlives the process.

// First, so that the modules below can use its macro.
#[macro_use]
pub mod layout;

mod activity;
pub mod checks;
mod clock;
pub(crate) mod code;
pub mod code_layout;
mod fact_layout;
pub mod liveness;
pub mod memory;
pub mod outliers;
mod pauses;
pub mod places;
mod process;
pub mod process_layout;
mod read;
mod state;
pub mod submission;
pub mod trace;
pub mod trace_layout;
pub mod units;
mod versions;

pub(crate) use clock::Clock;
pub use read::Error;
pub use state::Totals;

use crate::model::{Ending, Kind, Location};
use layout::{
    Communicator, Header, Histograms, Partner, PhaseRow, Process, Region, Request, SiteCounters, Thread, Waiting,
};
use std::collections::BTreeMap;
use units::{Nanos, Peer, SiteId};

/// A copy of one rank's ledger whose references have been checked. Its counters may hold any value.
#[derive(Debug)]
pub struct Ledger {
    pub facts: Facts,
    pub process: Process,
    pub(crate) header: Header,
    pub(crate) clock: Clock,
    pub(crate) records: Records,
}

/// What a ledger's header says of its rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub job: u64,
    /// Without this, `job` may differ between the nodes of one job.
    pub job_agreed: bool,
    pub rank: u32,
    pub ranks: u32,
    pub pid: u32,
    /// Field 22 of `/proc/PID/stat`.
    pub process_start: u64,
    /// 0 if it is not known.
    pub pid_namespace: u64,
    /// `None` if the rank reached `MPI_Finalize`.
    pub ending: Option<Ending>,
    /// The last sign of life, on the monotonic clock of the rank's node.
    pub seen_monotonic_ns: Nanos,
    /// When `MPI_Init` returned.
    pub start_unix_ns: Nanos,
    /// Bits of [`layout::flag`].
    pub flags: u64,
}

/// The records by kind; maps are by id.
#[derive(Debug, Default)]
pub(crate) struct Records {
    pub routines: BTreeMap<u64, RoutineFact>,
    pub modules: BTreeMap<u64, ModuleFact>,
    pub communicator_facts: BTreeMap<u64, CommunicatorFact>,
    pub region_facts: BTreeMap<u64, RegionFact>,
    pub threads: Vec<Thread>,
    pub histograms: Vec<Histograms>,
    pub site_counters: BTreeMap<SiteId, SiteCounters>,
    pub waitings: Vec<Waiting>,
    pub partners: Vec<Partner>,
    pub requests: Vec<Request>,
    pub communicators: BTreeMap<u64, Communicator>,
    pub regions: Vec<Region>,
    pub phase_rows: Vec<PhaseRow>,
    pub code: code::CodeRecords,
    pub process: process::ProcessRecords,
    pub longest: Vec<outliers::Longest>,
    pub memory: Option<memory::MemoryLog>,
    pub checks: checks::CheckRecords,
    pub cpu_usage: Option<outliers::CpuUsage>,
    pub trace_status: Option<trace_layout::TraceStatus>,
}

#[derive(Debug)]
pub(crate) struct RoutineFact {
    pub name: String,
    pub kind: Kind,
    pub sized: bool,
    pub polls: bool,
}

#[derive(Debug)]
pub(crate) struct ModuleFact {
    pub path: String,
    pub build_id: Option<String>,
}

#[derive(Debug)]
pub(crate) struct CommunicatorFact {
    pub key: u64,
    pub origin: String,
    pub origin_site_id: SiteId,
    pub size: u32,
    pub remote_size: Option<u32>,
    pub cartesian: Option<Vec<(u32, bool)>>,
}

#[derive(Debug)]
pub(crate) struct RegionFact {
    pub parent: u64,
    /// The names of the enclosing regions, and then its own.
    pub path: Vec<String>,
    pub phase: bool,
}

/// What the profile calls a communicator.
pub(crate) fn communicator_key(key: u64) -> String {
    format!("{key:016x}")
}

impl Ledger {
    /// Says that the process is known to be alive, which a ledger without an ending cannot tell.
    pub fn mark_running(&mut self) {
        if self.facts.ending == Some(Ending::Killed) {
            self.facts.ending = Some(Ending::Running);
        }
    }

    /// Marks the rank as running, and extends its wall time and call in progress to this reading of its node's
    /// monotonic clock.
    pub fn observe_at(&mut self, monotonic_ns: Nanos) {
        self.mark_running();
        if self.facts.ending == Some(Ending::Running) {
            self.clock.extend_to(&self.header, monotonic_ns);
        }
    }

    /// The routine of a site or another record; reading has checked that there is one.
    pub(crate) fn routine(&self, id: &layout::Word) -> &RoutineFact {
        &self.records.routines[&id.get()]
    }

    pub(crate) fn location(&self, counters: &SiteCounters) -> Location {
        let module = self.records.modules.get(&counters.module.get());
        Location {
            module: module.map(|module| module.path.clone()),
            build_id: module.and_then(|module| module.build_id.clone()),
            offset: counters.offset.get(),
            ..Location::default()
        }
    }

    /// A peer that is a rank of this world.
    pub(crate) fn world_rank(&self, peer: &layout::Word<Peer>) -> Option<u32> {
        peer.get().world_rank().filter(|&rank| rank < self.facts.ranks)
    }
}
