//! Conclusions drawn from a profile's figures.

use super::{LateRank, Location, RankRange, Warning};

model! {
    pub struct Analysis {
        /// The share of the ranks' wall time spent in MPI, from 0 to 1.
        pub mpi_share: f64,
        /// The share of the time in MPI that was waiting.
        pub wait_share: f64,
        /// An estimate of the share of wall time that profiling cost.
        pub profiler_share: f64,
        /// Where the mean rank's time went, from MPI_Init to the end of the job's last rank. The parts add up to that
        /// wall time. They come in a fixed order, and those without time are left out.
        #[serde(default)]
        pub budget: Vec<BudgetEntry>,
        /// How much shorter the run would be if messages took no time. Null where no time was recorded.
        #[serde(default)]
        pub perfect_network: Option<Bounds>,
        /// Null where no time was recorded, or where pauses of recording keep the ranks from being compared.
        pub efficiency: Option<Efficiency>,
        /// Null without the scheduler's figures.
        #[serde(default)]
        pub cores: Option<CoresUsed>,
        /// The greatest saving first. A healthy run has none.
        pub findings: Vec<Finding>,
        /// What is wrong whatever it costs.
        #[serde(default)]
        pub warnings: Vec<Warning>,
        /// The ranks that caused the most waiting, with chains of waiting followed to their origins. The figures of
        /// all ranks would add up to their `caused_wait_s` and `caused_wait_estimated_s`.
        #[serde(default)]
        pub late_ranks: Vec<LateRank>,
        /// Where the ranks of an unfinished job were.
        pub hang: Option<Hang>,
    }

    /// The states of a rank, which exclude each other.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum Part {
        /// On a core outside MPI. Without the scheduler's figures, it is all the time outside MPI.
        #[default]
        Computing,
        /// Reading and writing files.
        FileIo,
        /// Outside MPI, and neither on a core nor queued for one: asleep, or waiting for a lock or a device.
        Blocked,
        /// Outside MPI and ready to run, with no core free.
        Queued,
        /// In MPI, and not known to be waiting.
        Transfer,
        /// Waiting for other ranks: in a call, in failed polls, or after reaching MPI_Finalize.
        Waiting,
        /// Recording was off, so nothing is known of this time.
        Paused,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    pub struct BudgetEntry {
        pub part: Part,
        /// The mean over the ranks.
        pub seconds: f64,
        /// Largest first. The causes of waiting add up to its `seconds`; those of another part may cover only some.
        #[serde(default)]
        pub causes: Vec<CauseShare>,
    }

    /// The seconds of one part of the budget that are due to one cause.
    #[derive(Copy)]
    pub struct CauseShare {
        pub cause: FindingKind,
        pub seconds: f64,
    }

    #[derive(Copy)]
    pub struct CoresUsed {
        /// The job's `cores`, or as many as its busy threads occupied if that is more.
        pub allotted: u64,
        /// How many were computing on average: not in MPI or I/O, and not spinning or asleep for lack of work.
        pub useful: f64,
    }

    /// A time that is only known to lie between two figures.
    #[derive(Copy)]
    pub struct Bounds {
        pub least_s: f64,
        pub most_s: f64,
    }

    /// The POP efficiencies, from 0 to 1, with useful time as recorded time less time in MPI.
    #[derive(Copy)]
    pub struct Efficiency {
        /// Mean useful time over the greatest.
        pub load_balance: f64,
        /// The greatest useful time over wall time.
        pub communication: f64,
        /// Their product.
        pub parallel: f64,
        /// The greatest useful time over the wall time on a perfect network. It and `transfer` are the two factors of
        /// `communication`, and are null where the bounds of `perfect_network` lie too far apart.
        #[serde(default)]
        pub serialisation: Option<f64>,
        /// The wall time on a perfect network over the real one.
        #[serde(default)]
        pub transfer: Option<f64>,
    }

    /// A cause of lost time.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum FindingKind {
        #[default]
        LoadImbalance,
        SlowRank,
        SlowNode,
        TinyMessages,
        HeavyPolling,
        SerialRoot,
        ManyCommunicators,
        FileIo,
        /// Ranks or threads were ready to run and had no core.
        SharedCores,
        /// A late rank was neither running nor queued.
        Blocked,
        LargeTransfers,
        /// A rank held the others up once.
        Stall,
        /// Ranks work one after another, because each waits for the result of the one before it.
        SerialChain,
        /// Threads had a core and no work, beside a serial part or in an uneven loop.
        IdleThreads,
        /// Messages went over TCP within a node, or beside an RDMA device.
        SlowTransport,
        /// The ranks compute for too short a time between messages: the problem is too small for them.
        TooLittleWork,
        /// mpi4py pickled large objects.
        Pickling,
        /// Small differences from step to step, in no code in particular. It is in the budget, and never a finding.
        Jitter,
        /// A rank that hands out work waits for requests. It is in the budget, and never a finding.
        IdleServer,
        /// The job did not finish: calls that never returned, and ranks that had ended. It is never a finding.
        Unfinished,
        /// Time is lost, and the evidence does not show why.
        Unexplained,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    pub struct Finding {
        pub kind: FindingKind,
        /// How much shorter the run would be, on the same cores, if the advice were followed.
        pub seconds: f64,
        /// Set where that saving is only known within bounds. `seconds` lies between them.
        #[serde(default)]
        pub bounds: Option<Bounds>,
        /// The cause, one place and the saving, in at most 200 characters.
        pub summary: String,
        pub evidence: String,
        /// Something to try.
        pub advice: String,
        /// Set if the finding is about one rank. For a slow node or an imbalance, it is the busiest of `ranks`.
        pub rank: Option<u32>,
        pub host: Option<String>,
        /// An index into `sites`.
        pub site: Option<u32>,
        /// All the ranks that it is about; none if it is about no rank in particular.
        #[serde(default)]
        pub ranks: Vec<RankRange>,
        /// The code to change: the function that differs, or else the call that ends the work or takes the time.
        #[serde(default)]
        pub code: Option<Location>,
    }

    pub struct Hang {
        /// Ranks that were at the same place, largest group first.
        pub groups: Vec<HangGroup>,
        /// Sentences on the rank that ended first, or on why the ranks could not go on: a cycle of receives, a wrong
        /// tag, a skipped collective.
        pub causes: Vec<String>,
        /// The ranks by their whole call paths: each node is followed by those below it. Empty if no stack is known.
        #[serde(default)]
        pub tree: Vec<HangNode>,
        /// The kind of the first cause. Null while no rank is known to have ended.
        #[serde(default)]
        pub fate: Option<Fate>,
    }

    /// What ended an unfinished job.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum Fate {
        /// The kernel killed a process of a rank's cgroup for lack of memory.
        OutOfMemory,
        /// A rank was killed, or crashed without a sign of that.
        Killed,
        Crashed,
        /// MPI's fatal error handler.
        MpiError,
        /// MPI_Abort.
        Aborted,
        /// An exit without MPI_Finalize.
        Exited,
        /// A rank's Python script ended while others still needed it.
        ScriptEnded,
        /// Ranks waited for each other, or for one that did not come, until the job was stopped.
        Hung,
        /// SIGTERM or SIGXCPU came while it was making progress.
        TimeLimit,
        /// Another signal did.
        Stopped,
        /// The evidence does not tell, or a later version of fpmpi knows.
        #[default]
        #[serde(other)]
        Unknown,
    }

    pub struct HangNode {
        /// How many callers it has.
        pub depth: u32,
        /// Such as `exchange (halo.c:41)`; at the end of a path, the routine or what the ranks did outside MPI.
        pub label: String,
        pub ranks: Vec<RankRange>,
    }

    pub struct HangGroup {
        pub ranks: Vec<RankRange>,
        /// Such as `MPI_Recv from 2, tag 9, at halo.c:41 for 14 min`.
        pub state: String,
    }
}
