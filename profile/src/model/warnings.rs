//! Facts about a job that are wrong whatever they cost.

use super::{Location, RankRange};

model! {
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum WarningKind {
        /// Ranks block in sends to each other, which works only while MPI buffers the messages.
        UnsafeSend,
        /// The members of a communicator called a collective routine different numbers of times.
        UnmatchedCollective,
        UnreceivedMessages,
        /// Communicators, windows, datatypes or requests pile up, or a request was lost.
        LeakedHandles,
        MemoryGrowth,
        /// The launcher started several processes, and the world has one.
        LaunchMismatch,
        /// Much of the time goes to code that was compiled without optimization.
        UnoptimizedBuild,
        /// Ranks are bound to hardware threads of one core while other cores are free.
        SharedPhysicalCore,
        /// Something that a later version of fpmpi knows.
        #[default]
        #[serde(other)]
        Other,
    }

    pub struct Warning {
        pub kind: WarningKind,
        /// What is wrong and where, in at most 200 characters.
        pub summary: String,
        #[serde(default)]
        pub evidence: String,
        /// Something to try.
        #[serde(default)]
        pub advice: String,
        /// The ranks that it is about; none if it is about no rank in particular.
        #[serde(default)]
        pub ranks: Vec<RankRange>,
        /// The code to change.
        #[serde(default)]
        pub code: Option<Location>,
    }
}
