//! The ranks, and the traffic between them.

use super::{CoreUse, IoUse, Kind, Location, MemoryUse, PhysicalCore, RankRange, SampledTime, TcpUse};

model! {
    pub struct Rank {
        pub rank: u32,
        pub host: String,
        /// From the return of MPI_Init to the entry of MPI_Finalize, or to the rank's last sign of life.
        pub wall_s: f64,
        /// Time in wrapped calls, summed over threads.
        pub mpi_s: f64,
        /// The greatest 1-norm distance, on the assumed 2-d grid, to a rank that this one sent to.
        pub distance: u32,
        /// The sum of the other ranks' waits in the synchronizing calls that this rank reached last.
        pub caused_wait_s: f64,
        /// The longest-running call in progress when the ledger was last written.
        pub in_call: Option<Box<Call>>,
        /// The share of `wall_s` spent in MPI, from 0 to 1. With several threads, the busiest one counts in each
        /// slice of the timeline.
        #[serde(default)]
        pub mpi_share: f64,
        /// The part of `mpi_s` that was waiting, measured or estimated.
        #[serde(default)]
        pub wait_s: f64,
        /// An estimate of other ranks' waiting for this one outside the settled synchronizing calls.
        #[serde(default)]
        pub caused_wait_estimated_s: f64,
        /// The most threads that were alive at once after calling MPI.
        #[serde(default)]
        pub threads: u32,
        /// How many ranks it sent to.
        #[serde(default)]
        pub partners: u32,
        #[serde(default)]
        pub init_s: f64,
        #[serde(default)]
        pub user_s: f64,
        #[serde(default)]
        pub system_s: f64,
        #[serde(default)]
        pub max_rss_kb: u64,
        /// An estimate of what profiling cost this rank.
        #[serde(default)]
        pub profiler_s: f64,
        /// Requests that were started and never completed or freed.
        #[serde(default)]
        pub pending_requests: u64,
        /// Recording was off or reduced for part of the run, so some of its time in MPI may count as time outside.
        #[serde(default)]
        pub paused: bool,
        /// The part of `wall_s` in which recording was off; 0 in a profile that does not say.
        #[serde(default)]
        pub paused_s: f64,
        /// Null when the rank reached MPI_Finalize.
        #[serde(default)]
        pub unfinished: Option<Box<Unfinished>>,
        /// The same for ranks that call MPI repeatedly from the same sites: the `signature` of one of `code.roles`.
        #[serde(default)]
        pub role: u32,
        /// Null where the scheduler's figures were not read.
        #[serde(default)]
        pub cores: Option<Box<CoreUse>>,
        #[serde(default)]
        pub memory: Option<Box<MemoryUse>>,
        /// Null unless the rank is bound within one core that has several hardware threads.
        #[serde(default)]
        pub physical_core: Option<PhysicalCore>,
        /// Null without samples.
        #[serde(default)]
        pub sampled: Option<Box<SampledTime>>,
        /// Null where the kernel's counts were not read.
        #[serde(default)]
        pub io: Option<Box<IoUse>>,
        /// Null where next to nothing went over TCP.
        #[serde(default)]
        pub tcp: Option<Box<TcpUse>>,
    }

    /// One call of one rank.
    pub struct Call {
        pub routine: String,
        /// The world rank of the source, or else of the destination or root; for a Wait, of its first request that
        /// has one. Null for none and for a wildcard.
        pub peer: Option<u32>,
        /// Null for none and for a wildcard.
        pub tag: Option<u32>,
        pub seconds: f64,
        #[serde(default)]
        pub any_source: bool,
        #[serde(default)]
        pub location: Option<Location>,
        /// How many requests a Wait or Test was given, and the first of those that are active.
        #[serde(default)]
        pub request_count: u64,
        #[serde(default)]
        pub requests: Vec<AwaitedRequest>,
        /// The key of its communicator in `Unfinished::collectives`.
        #[serde(default)]
        pub communicator: Option<String>,
        #[serde(default)]
        pub kind: Kind,
    }

    pub struct AwaitedRequest {
        /// The routine that made it.
        pub routine: Option<String>,
        pub receives: bool,
        pub peer: Option<u32>,
        pub any_source: bool,
        pub tag: Option<u32>,
        pub location: Option<Location>,
    }

    /// The state of a rank that did not reach MPI_Finalize.
    pub struct Unfinished {
        pub ending: Ending,
        /// The signal, or the error code given to MPI_Abort.
        pub code: Option<i32>,
        /// For a rank outside MPI, its latest call; `seconds` is the time since that returned.
        pub last_call: Option<Call>,
        /// How many blocking collectives it had entered on each communicator that some rank is stuck on.
        pub collectives: std::collections::BTreeMap<String, u64>,
        /// How many point-to-point receives it had completed.
        #[serde(default)]
        pub receives: u64,
        /// An index into `code.nodes`: the innermost frame of the call that it was in, or polled with.
        #[serde(default)]
        pub stack: Option<u32>,
        /// Of a rank that had been outside MPI for long enough to tell.
        #[serde(default)]
        pub activity: Option<Activity>,
        /// The function that it was running outside MPI, where sampling is allowed.
        #[serde(default)]
        pub function: Option<Location>,
        /// Its last sign of life, in seconds since 1970 by its node's clock.
        #[serde(default)]
        pub end_unix_s: f64,
        /// A thread marked its ledger four times a second, so it ended soon after that sign.
        #[serde(default)]
        pub has_heartbeat: bool,
        /// A SIGTERM, SIGINT or SIGXCPU that came in its last five minutes, whatever its handler then did.
        #[serde(default)]
        pub signal: Option<i32>,
        /// Of the call that it was in.
        #[serde(default)]
        pub invalid_argument: Option<InvalidArgument>,
    }

    /// A rank or a tag that MPI must reject.
    #[derive(Copy, Eq)]
    pub struct InvalidArgument {
        pub rank: Option<i32>,
        pub tag: Option<i32>,
        /// How many ranks the call could have named.
        pub communicator_size: Option<u32>,
    }

    /// What a rank outside MPI was doing in its last quarter of a second.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Activity {
        /// Some thread of it had a core.
        Running,
        /// All its threads slept, or waited for a file, a lock or a device.
        Blocked,
        /// Something that a later version of fpmpi knows.
        #[default]
        #[serde(other)]
        Other,
    }

    /// The latest point-to-point send of one rank to another, whose duration is not known.
    pub struct LastSend {
        pub rank: u32,
        pub call: Call,
    }

    /// Consecutive ranks that had each entered this many blocking collectives on one communicator.
    #[derive(Copy, Eq)]
    pub struct CollectiveCount {
        pub ranks: RankRange,
        pub collectives: u64,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Ending {
        /// It was killed or crashed, and left only its node-local ledger.
        #[default]
        Killed,
        /// It was still running.
        Running,
        Signal,
        Abort,
        /// It exited without MPI_Finalize.
        Exit,
        /// Its ledger dates from MPI_Pcontrol(2).
        Saved,
        /// Its ledger dates from a stall of FPMPI_STALL_SECONDS.
        Stalled,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    #[derive(Copy, Eq)]
    pub struct Edge {
        pub from: u32,
        pub to: u32,
        pub messages: u64,
        pub bytes: u64,
    }

    #[derive(Copy, Eq)]
    pub struct OneSidedEdge {
        pub from: u32,
        pub to: u32,
        pub calls: u64,
        pub bytes_sent: u64,
        pub bytes_received: u64,
    }

    #[derive(Copy, Eq)]
    pub struct Traffic {
        pub messages: u64,
        pub bytes: u64,
    }

    #[derive(Copy, Eq)]
    pub struct Locality {
        pub nodes: u32,
        pub within_nodes: Traffic,
        pub between_nodes: Traffic,
        /// To processes of another MPI_COMM_WORLD; these are in no edge.
        pub outside_world: Traffic,
        /// To missing ranks, or between blocks whose ranks' nodes cannot be told apart.
        pub unknown: Traffic,
    }

    /// The share of time in MPI along the run.
    pub struct Timeline {
        pub slice_s: f64,
        /// Each row is the mean of this many consecutive ranks.
        pub ranks_per_row: u32,
        /// For each slice, the percentage of it spent in MPI. A row ends where its ranks did.
        pub percent: Vec<Vec<u8>>,
    }
}

impl Unfinished {
    /// False for a snapshot of a rank that ran on.
    pub fn has_ended(&self) -> bool {
        !matches!(self.ending, Ending::Running | Ending::Saved | Ending::Stalled)
    }
}

impl Call {
    /// Its own place, and those of its requests.
    pub fn locations_mut(&mut self) -> impl Iterator<Item = &mut Location> {
        self.location.iter_mut().chain(self.requests.iter_mut().filter_map(|request| request.location.as_mut()))
    }
}
