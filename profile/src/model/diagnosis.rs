//! Conclusions drawn from a profile's figures.

use super::{LateRank, Location, RankRange};

model! {
    pub struct Analysis {
        /// The share of the ranks' wall time spent in MPI, from 0 to 1.
        pub mpi_share: f64,
        /// The share of the time in MPI that was waiting.
        pub wait_share: f64,
        /// An estimate of the share of wall time that profiling cost.
        pub profiler_share: f64,
        /// Null where no time was recorded.
        pub efficiency: Option<Efficiency>,
        /// The greatest saving first. A healthy run has none.
        pub findings: Vec<Finding>,
        /// The ranks that caused the most waiting, with chains of waiting followed to their origins. The figures of
        /// all ranks would add up to their `caused_wait_s` and `caused_wait_estimated_s`.
        #[serde(default)]
        pub late_ranks: Vec<LateRank>,
        /// Where the ranks of an unfinished job were.
        pub hang: Option<Hang>,
    }

    /// The POP efficiencies, from 0 to 1, with useful time as wall time less time in MPI.
    #[derive(Copy)]
    pub struct Efficiency {
        /// Mean useful time over the greatest.
        pub load_balance: f64,
        /// The greatest useful time over wall time.
        pub communication: f64,
        /// Their product.
        pub parallel: f64,
    }

    #[derive(Copy, Eq)]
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
        /// Time is lost, and the evidence does not show why.
        Unexplained,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    pub struct Finding {
        pub kind: FindingKind,
        /// The seconds at stake: how much shorter the run could be without the cause.
        pub seconds: f64,
        /// One plain sentence.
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
        /// Sentences on why they could not go on: a cycle of receives, a wrong tag, a skipped collective.
        pub causes: Vec<String>,
        /// The ranks by their whole call paths: each node is followed by those below it. Empty if no stack is known.
        #[serde(default)]
        pub tree: Vec<HangNode>,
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
