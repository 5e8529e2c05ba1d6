//! The profile of a whole job: what `fpmpi_profile.json` holds, and what every report is made from.
//!
//! Released fields keep their names and meanings. A field that is not in the first format's fixed core has a default.

/// Declares types of the model with the derives that all of them share.
macro_rules! model {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $item
    )*};
}

mod batch;
mod callers;
mod calls;
mod checks;
mod code;
mod diagnosis;
mod job;
mod memory;
mod outliers;
mod process;
mod ranks;
mod warnings;

pub use batch::*;
pub use calls::*;
pub use checks::*;
pub use code::*;
pub use diagnosis::*;
pub use job::*;
pub use memory::*;
pub use outliers::*;
pub use process::*;
pub use ranks::*;
pub use warnings::*;

use std::collections::BTreeMap;

/// The version of the JSON format.
pub const FORMAT: u32 = 1;

model! {
    /// The profile of one MPI job.
    pub struct Profile {
        /// The version of this format.
        pub format: u32,
        /// Every rank reached MPI_Finalize and is in the profile.
        pub complete: bool,
        pub job: Job,
        /// By C name, for the routines that some rank called, and the extra row `MPI_Irecv(posted)`.
        pub routines: BTreeMap<String, Routine>,
        /// In rank order; missing ranks are left out.
        pub ranks: Vec<Rank>,
        /// Point-to-point sends, persistent ones included, ordered by `from` and `to`.
        pub edges: Vec<Edge>,
        /// Longest first.
        pub sites: Vec<Site>,
        /// 1, unless there were too many edges: then `from` and `to` are the first ranks of blocks of this many.
        #[serde(default = "one")]
        pub edge_block: u32,
        /// One-sided calls, from origin to target, in blocks of `edge_block`.
        #[serde(default)]
        pub one_sided_edges: Vec<OneSidedEdge>,
        /// The blocks that neighbourhood collectives sent to each neighbour, in blocks of `edge_block` ranks.
        #[serde(default)]
        pub neighbour_edges: Vec<Edge>,
        /// Where the point-to-point sends went.
        #[serde(default)]
        pub locality: Locality,
        /// Longest first.
        #[serde(default)]
        pub communicators: Vec<Communicator>,
        /// Regions, each after the one that encloses it, and then phases.
        #[serde(default)]
        pub regions: Vec<Region>,
        #[serde(default)]
        pub timeline: Option<Timeline>,
        /// Ranks that left no ledger.
        #[serde(default)]
        pub missing_ranks: Vec<RankRange>,
        /// For each communicator that some rank is stuck on, by key: the members that went on to MPI_Finalize.
        #[serde(default)]
        pub finalized_members: BTreeMap<String, Vec<CollectiveCount>>,
        /// The latest sends to ranks that are stuck waiting for their senders, or that left messages unreceived.
        #[serde(default)]
        pub last_sends: Vec<LastSend>,
        /// Call paths, functions outside MPI, and how the ranks differ in them.
        #[serde(default)]
        pub code: Code,
        /// The ranks' longest single calls and compute intervals.
        #[serde(default, rename = "moments")]
        pub outliers: Outliers,
        /// In rank order. A job of more than 128 ranks has those that ended with the most.
        #[serde(default)]
        pub memory: Vec<MemoryCurve>,
        /// Evidence of mistakes in the use of MPI.
        #[serde(default)]
        pub checks: Checks,
        /// Of an unfinished job in Python: the ranks that were outside MPI, earliest end first.
        #[serde(default)]
        pub scripts: Vec<ScriptState>,
        /// Limits that were reached, and other reasons why a figure is partial or coarse.
        #[serde(default)]
        pub notes: Vec<String>,
        /// It is from a log, which leaves tables out. `analysis` was made from all of them, and cannot be made again.
        #[serde(default)]
        pub abridged: bool,
        /// What follows from the figures above.
        #[serde(default)]
        pub analysis: Analysis,
    }

    /// One figure over the ranks' own totals. A rank that has none counts as 0, and ties go to the lowest rank.
    #[derive(Copy)]
    pub struct Spread<T> {
        pub sum: T,
        pub min: T,
        pub max: T,
        pub min_rank: u32,
        pub max_rank: u32,
    }

    /// The ranks from `first` to `last`, both included.
    #[derive(Copy, Eq)]
    pub struct RankRange {
        pub first: u32,
        pub last: u32,
    }
}

impl Profile {
    /// A sum over the ranks in the profile, as a mean.
    pub fn mean(&self, sum: f64) -> f64 {
        sum / self.ranks.len().max(1) as f64
    }

    /// The row of a rank, unless it is missing.
    pub fn rank(&self, rank: u32) -> Option<&Rank> {
        self.ranks.binary_search_by_key(&rank, |row| row.rank).ok().map(|index| &self.ranks[index])
    }

    /// The routine that is called at this index of `sites`.
    pub fn routine_at(&self, site: u32) -> Option<&Routine> {
        self.routines.get(&self.sites.get(site as usize)?.routine)
    }

    /// The routines without the rows that repeat others.
    pub fn called_routines(&self) -> impl Iterator<Item = (&str, &Routine)> {
        self.routines.iter().filter(|(_, row)| row.kind != Kind::Extra).map(|(name, row)| (name.as_str(), row))
    }

    /// Every place in the program that the profile mentions.
    pub fn locations_mut(&mut self) -> impl Iterator<Item = &mut Location> {
        let of_ranks = self.ranks.iter_mut().flat_map(|rank| {
            let state = rank.unfinished.as_deref_mut().map(|state| (state.last_call.as_mut(), state.function.as_mut()));
            let (last_call, function) = state.unwrap_or_default();
            rank.in_call.as_deref_mut().into_iter().chain(last_call).flat_map(Call::locations_mut).chain(function)
        });
        let of_calls = of_ranks.chain(self.last_sends.iter_mut().flat_map(|sent| sent.call.locations_mut()));
        let origins = self.communicators.iter_mut().filter_map(|row| row.origin_location.as_mut());
        let sites = self.sites.iter_mut().map(|site| &mut site.location);
        let leaks = self.checks.leaks.iter_mut().map(|leak| &mut leak.location);
        sites.chain(origins).chain(leaks).chain(of_calls).chain(self.code.locations_mut())
    }
}

fn one() -> u32 {
    1
}
