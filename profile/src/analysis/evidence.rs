//! What the analysis found, as data. `report::findings` puts it into words.

use crate::model::{Bounds, FindingKind};
use crate::runtimes::ThreadLibrary;

/// One cause of lost time. Its seconds are of the run's wall time.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub kind: FindingKind,
    /// What the budget charges to this cause.
    pub lost_s: f64,
    /// What following the advice would save on the same cores.
    pub saving_s: f64,
    pub bounds: Option<Bounds>,
    /// The ranks that it is about, the worst first. None if it is about no rank in particular.
    pub ranks: Vec<u32>,
    /// The call in which the time is lost.
    pub call: Option<CallSite>,
    pub evidence: Evidence,
}

impl Diagnosis {
    /// A cause that is about no rank in particular, and whose advice saves all that it costs.
    pub fn new(kind: FindingKind, lost_s: f64, evidence: Evidence) -> Self {
        Self { kind, lost_s, saving_s: lost_s, bounds: None, ranks: Vec::new(), call: None, evidence }
    }

    /// For a cost that the program may well have to pay in part, so that the saving is only a limit.
    pub fn at_most(self) -> Self {
        Self { bounds: Some(Bounds { least_s: 0.0, most_s: self.saving_s }), ..self }
    }

    pub fn sure_saving_s(&self) -> f64 {
        self.bounds.map_or(self.saving_s, |bounds| bounds.least_s)
    }
}

#[derive(Clone, Debug)]
pub enum Evidence {
    LateRanks(LateRanks),
    /// The late rank changes from step to step.
    HotSpot {
        code: Code,
        is_blocked: bool,
        usual_s: f64,
        long_s: f64,
    },
    /// All ranks stood in one call, from `start_s` into the run.
    StalledCall {
        start_s: f64,
        length_s: f64,
    },
    /// `code` is what a rank computes before it lets the next one start.
    Chain {
        code: Code,
        working_ranks: f64,
    },
    Cores(Cores),
    /// So many on one rank.
    Barriers {
        calls: u64,
    },
    TinyMessages {
        messages: u64,
        most_bytes: u64,
        is_collective: bool,
    },
    LargeTransfers {
        bytes: u64,
        bytes_per_s: f64,
    },
    Communicators {
        made_by_each_rank: f64,
    },
    FileIo {
        calls: u64,
        written: u64,
        read: u64,
    },
    OwnFileIo(OwnFileIo),
    IdleThreads(IdleThreads),
    /// `bytes` is what the ranks sent through MPI. Without a device, the connections lie within nodes.
    SlowTransport {
        tcp_bytes: u64,
        bytes: u64,
        rdma_device: Option<String>,
    },
    LittleWork {
        messages: u64,
        message_bytes: u64,
        computing_each_s: f64,
    },
    Pickling {
        calls: u64,
        object_bytes: u64,
    },
    /// PETSc sent values that were set in other ranks' rows.
    Assembly {
        bytes: u64,
    },
    /// `awaited` is the nearest call that makes the requests or sends the messages that the polls look for.
    Polling {
        polls: u64,
        successes: u64,
        awaited: Option<CallSite>,
    },
    /// `queued_s` is None without the scheduler's figures.
    Unexplained {
        queued_s: Option<f64>,
    },
}

/// Indices into the profile's `sites` and `code.paths`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub site: u32,
    pub path: Option<u32>,
}

/// The time between two calls of MPI.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    /// None where that is not known.
    pub after: Option<CallSite>,
    /// None for the interval that MPI_Finalize ends.
    pub before: Option<CallSite>,
}

/// What is known of where some time outside MPI lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Code {
    /// An index into `code.functions`.
    pub function: Option<u32>,
    pub interval: Option<Interval>,
}

/// Some ranks take longer outside MPI than the others, who wait for them.
#[derive(Clone, Debug)]
pub struct LateRanks {
    pub code: Code,
    /// How much of the lead lies in that code.
    pub share_in_code: f64,
    /// How much longer the latest takes than the mean of the others, in the code where they differ.
    pub lead_s: f64,
    /// The whole time outside MPI of the mean late rank, and of the mean other one.
    pub late_s: f64,
    pub others_s: f64,
    /// The other rank, if there is only one.
    pub only_other: Option<u32>,
    /// Most of the lead was neither on a core nor queued for one.
    pub is_blocked: bool,
    /// The saving is that of dropping the lead, and not of sharing it out among all ranks.
    pub is_dropped: bool,
    /// The late ranks run other code than the rest.
    pub is_role: bool,
    /// The others wait after reaching MPI_Finalize.
    pub waits_at_the_end: bool,
    /// If the lead comes from one interval: when that began, since MPI_Init.
    pub stall_start_s: Option<f64>,
}

/// Reading or writing outside MPI, whichever of the two weighs more.
#[derive(Clone, Debug)]
pub struct OwnFileIo {
    pub is_writing: bool,
    /// Over all ranks.
    pub calls: u64,
    pub bytes: u64,
    /// That of the rank with most I/O, and whether other ranks name another.
    pub file: Option<String>,
    pub has_other_files: bool,
    /// An index into `code.nodes`, where samples show the user's own code.
    pub sample: Option<u32>,
    pub interval: Option<Interval>,
}

/// The team of the rank whose threads were idle for longest.
#[derive(Clone, Debug)]
pub struct IdleThreads {
    pub threads: u32,
    /// How many of them worked on average, outside MPI.
    pub useful_cores: f64,
    /// Most of the loss is beside code that only one thread runs, and not in a parallel region.
    pub is_serial: bool,
    /// An index into `code.nodes`: that code, or that region.
    pub sample: Option<u32>,
}

/// Ranks were ready to run and had no core.
#[derive(Clone, Debug)]
pub struct Cores {
    pub reason: CoreShortage,
    /// How long the worst rank was queued, and how much of that lay outside MPI.
    pub queued_s: f64,
    pub queued_outside_s: f64,
}

/// Why the worst rank lacked a core.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CoreShortage {
    /// Its cgroup's limit on processor time.
    Quota,
    /// The host of its virtual machine.
    Hypervisor,
    /// It has more busy threads than it may use cores. `fits` says whether the node has cores for all.
    ConfinedThreads {
        fits: bool,
    },
    /// The launcher, which forwards the job's output, took this much processor time.
    Launcher {
        running_s: f64,
    },
    OtherProcesses,
    /// So many ranks are bound to so many cores, on a node that has enough.
    OverlappingBindings {
        ranks: u64,
        cores: u64,
    },
    /// A library starts threads on each of `ranks` ranks, which have only `cores` cores between them.
    LibraryThreads {
        library: &'static ThreadLibrary,
        ranks: u64,
        cores: u64,
    },
    TooManyRanks {
        ranks: u64,
        threads: u64,
    },
}
