//! Conclusions drawn from a profile's figures.

use super::RankRange;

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
        /// Most seconds at stake first. A healthy run has none.
        pub findings: Vec<Finding>,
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
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    pub struct Finding {
        pub kind: FindingKind,
        /// The seconds at stake, as a mean over ranks.
        pub seconds: f64,
        /// One plain sentence.
        pub summary: String,
        pub evidence: String,
        /// Something to try.
        pub advice: String,
        pub rank: Option<u32>,
        pub host: Option<String>,
        /// An index into `sites`.
        pub site: Option<u32>,
    }

    pub struct Hang {
        /// Ranks that were at the same place, largest group first.
        pub groups: Vec<HangGroup>,
        /// Sentences on why they could not go on: a cycle of receives, a wrong tag, a skipped collective.
        pub causes: Vec<String>,
    }

    pub struct HangGroup {
        pub ranks: Vec<RankRange>,
        /// Such as `MPI_Recv from 2, tag 9, at halo.c:41 for 14 min`.
        pub state: String,
    }
}
