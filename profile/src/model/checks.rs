//! Evidence of mistakes in a program's use of MPI, from which the warnings are made.

use super::{Location, RankRange};

model! {
    /// Each list is empty in a correct program, and where recording was off for some calls.
    #[serde(default)]
    pub struct Checks {
        pub leaks: Vec<Leak>,
        pub unreceived: Vec<Unreceived>,
        pub unmatched_collectives: Vec<UnmatchedCollective>,
        /// Each is a cycle of ranks, in which each sends to the next.
        pub send_cycles: Vec<Vec<BlockingSend>>,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum HandleKind {
        #[default]
        Communicator,
        Window,
        Datatype,
        /// A request that was started and never completed.
        Request,
        /// A persistent request that was never freed.
        PersistentRequest,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    /// Handles that one call site made and that were never freed or completed.
    pub struct Leak {
        pub kind: HandleKind,
        pub routine: String,
        pub location: Location,
        /// An index into `code.nodes`: the innermost frame of one call that made the pile grow.
        pub stack: Option<u32>,
        pub ranks: Vec<RankRange>,
        /// The most that one rank was left with.
        pub most: u64,
    }

    /// What was sent to some ranks beyond what they received. Either figure may be too low.
    #[derive(Copy, Eq)]
    pub struct Unreceived {
        /// One rank, or a block of `edge_block`.
        pub ranks: RankRange,
        pub messages: u64,
        pub bytes: u64,
    }

    /// A collective routine that the members of a communicator called different numbers of times.
    pub struct UnmatchedCollective {
        /// The `key` of one of `communicators`.
        pub communicator: String,
        pub routine: String,
        pub fewest: u64,
        pub fewest_rank: u32,
        pub most: u64,
        pub most_rank: u32,
    }

    /// A call of MPI_Send by a rank that had no receive posted, to one that had not yet posted its receive.
    #[derive(Copy, Eq)]
    pub struct BlockingSend {
        pub from: u32,
        pub to: u32,
        /// An index into `sites`.
        pub site: u32,
    }

    /// Where a rank that runs Python was last seen, in a job that did not finish.
    #[derive(Copy, Eq)]
    pub struct ScriptState {
        pub rank: u32,
        /// An index into `code.nodes`: the innermost frame of its latest call whose path was looked up.
        pub stack: u32,
        /// The interpreter had shut down, and only then was MPI finalized.
        pub has_ended: bool,
    }
}
