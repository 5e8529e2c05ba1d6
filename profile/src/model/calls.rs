//! The job's calls, by routine, call site, communicator and region.

use super::Spread;
use crate::bins::BINS;
use std::collections::BTreeMap;

model! {
    /// What a routine does.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Kind {
        /// A send of any mode: blocking, nonblocking, persistent or partitioned.
        Send,
        /// A receive, likewise.
        Receive,
        SendReceive,
        Probe,
        /// A Wait or Test form.
        Completion,
        /// A blocking collective or communicator constructor that no rank leaves before all have entered.
        Synchronizing,
        /// A blocking collective with a root.
        Rooted,
        /// Any other collective: scans, and neighbourhood, nonblocking and persistent forms.
        Collective,
        /// A one-sided transfer.
        OneSided,
        /// MPI-IO.
        File,
        /// A row that repeats calls of another row, such as `MPI_Irecv(posted)`. Leave it out of totals.
        Extra,
        #[default]
        #[serde(other)]
        Other,
    }

    pub struct Routine {
        pub calls: Spread<u64>,
        /// The whole time inside the calls, waiting included.
        pub time_s: Spread<f64>,
        pub bytes_sent: Spread<u64>,
        pub bytes_received: Spread<u64>,
        /// The part of `time_s` spent waiting for other ranks to arrive; null unless the routine has sync time.
        pub sync_s: Option<Spread<f64>>,
        pub messages_by_bin: [u64; BINS],
        pub bytes_by_bin: [u64; BINS],
        #[serde(default)]
        pub kind: Kind,
        /// It moves data, and so has sizes.
        #[serde(default)]
        pub sized: bool,
        /// Waiting of any sort: `sync_s`, or else an estimate or the time in failed polls.
        #[serde(default)]
        pub wait_s: Spread<f64>,
        /// How much of the sum of `wait_s` is an estimate.
        #[serde(default)]
        pub wait_estimated_s: f64,
        /// The polls that found something; null unless the routine polls.
        #[serde(default)]
        pub successful: Option<Spread<u64>>,
        #[serde(default)]
        pub latency: Option<Latency>,
        /// Calls of MPI_Comm_dup or MPI_Comm_split on the world or a duplicate of it.
        #[serde(default)]
        pub calls_on_world: u64,
        /// Likewise, on MPI_COMM_SELF.
        #[serde(default)]
        pub calls_on_self: u64,
    }

    /// The durations of single calls, within 4%.
    pub struct Latency {
        pub p50_s: f64,
        pub p90_s: f64,
        pub p99_s: f64,
        pub max_s: f64,
        /// The buckets that hold calls, shortest first. There are eight for each power of two.
        pub buckets: Vec<LatencyBucket>,
    }

    #[derive(Copy)]
    pub struct LatencyBucket {
        pub from_s: f64,
        pub to_s: f64,
        pub calls: u64,
    }

    /// A place in the program.
    pub struct Location {
        /// The path of the executable or library; null if the place is unknown or the table of sites was full.
        pub module: Option<String>,
        /// The return address, as an address of the module's ELF file. The call is the instruction before it.
        pub offset: u64,
        pub function: Option<String>,
        pub file: Option<String>,
        pub line: Option<u32>,
        /// The module's GNU build id in hexadecimal.
        #[serde(default)]
        pub build_id: Option<String>,
        /// Where `function` was inlined, innermost first.
        #[serde(default)]
        pub inlined_in: Vec<Frame>,
    }

    pub struct Frame {
        pub function: Option<String>,
        pub file: Option<String>,
        pub line: Option<u32>,
    }

    /// The calls of one routine from one place.
    pub struct Site {
        pub routine: String,
        #[serde(flatten)]
        pub location: Location,
        pub calls: Spread<u64>,
        pub time_s: Spread<f64>,
        #[serde(default)]
        pub bytes_sent: u64,
        #[serde(default)]
        pub bytes_received: u64,
        /// The part of `time_s` that was waiting.
        #[serde(default)]
        pub wait_s: Spread<f64>,
        /// How much of the sum of `wait_s` is an estimate.
        #[serde(default)]
        pub wait_estimated_s: f64,
        /// The ranks that were waited for longest here, longest first.
        #[serde(default)]
        pub late_ranks: Vec<LateRank>,
        /// The time outside MPI between each of these calls and the thread's call before it.
        #[serde(default, rename = "work_s")]
        pub compute_s: Spread<f64>,
        /// How many ranks called from here; 0 in a profile that does not say.
        #[serde(default)]
        pub ranks: u32,
    }

    #[derive(Copy)]
    pub struct LateRank {
        pub rank: u32,
        /// Summed over the ranks that waited.
        pub wait_s: f64,
        pub estimated: bool,
    }

    pub struct Communicator {
        /// From MPI_Comm_set_name, or the predefined name; `(other)` stands for all that have no row of their own.
        pub name: Option<String>,
        pub size: u32,
        /// Null unless it is an intercommunicator.
        pub remote_size: Option<u32>,
        /// The lowest world rank among its members.
        pub first_rank: u32,
        /// The routine that made it, and where.
        pub origin: Option<String>,
        pub origin_location: Option<Location>,
        /// How many communicators the row stands for: ranks' MPI_COMM_SELF, and parts of one split past the limit.
        pub count: u64,
        /// Sums over the members. The time includes that of Wait and Test calls that completed its requests.
        pub calls: u64,
        pub time_s: f64,
        pub bytes_sent: u64,
        pub bytes_received: u64,
        pub cartesian: Option<Cartesian>,
        /// What `Call::communicator` calls it; null where rows were joined.
        #[serde(default)]
        pub key: Option<String>,
    }

    /// A topology that the program declared.
    pub struct Cartesian {
        pub dims: Vec<u32>,
        pub periodic: Vec<bool>,
        /// Element d counts the members whose farthest destination on this communicator was at 1-norm distance d,
        /// with wrap-around. Members that sent nothing count at 0.
        pub ranks_by_distance: Vec<u32>,
    }

    /// A region or a phase.
    pub struct Region {
        pub name: String,
        /// The names of the enclosing regions, outermost first.
        pub parents: Vec<String>,
        pub phase: bool,
        /// How many ranks entered it.
        pub ranks: u32,
        pub visits: Spread<u64>,
        pub wall_s: Spread<f64>,
        /// Like `routines`, this includes the regions inside it.
        pub mpi_s: Spread<f64>,
        pub routines: BTreeMap<String, RegionRoutine>,
    }

    pub struct RegionRoutine {
        pub calls: Spread<u64>,
        pub time_s: Spread<f64>,
        pub bytes_sent: Spread<u64>,
        pub bytes_received: Spread<u64>,
        /// The sum over ranks; null in a phase.
        pub wait_s: Option<f64>,
    }
}

impl Routine {
    /// The bytes that give the routine's lengths: those sent, or those received if it has only received.
    pub fn length(&self) -> &Spread<u64> {
        if self.bytes_sent.sum == 0 { &self.bytes_received } else { &self.bytes_sent }
    }
}

impl Location {
    /// The `offset` of the row, without a module, that stands for all sites that came after the table was full.
    pub const OTHER_SITES: u64 = 1;
}
