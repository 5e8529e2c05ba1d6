//! Single calls and gaps that stood out from a run.

model! {
    /// One call, or one gap: a thread's time outside MPI between two calls.
    #[derive(Copy)]
    pub struct Moment {
        pub rank: u32,
        /// Since the rank returned from MPI_Init.
        pub start_s: f64,
        pub seconds: f64,
        /// An index into `sites`: the call, or the one that ended the gap. Null for a gap that lasted to the rank's end.
        pub site: Option<u32>,
        /// The same call's index into `code.paths`, where that is known.
        pub path: Option<u32>,
        /// Of a gap, an index into `sites`: the call before it. Null for the gap that follows MPI_Init.
        pub previous_site: Option<u32>,
    }

    /// Each rank's four longest calls and gaps, of those that took a millisecond or more. Both lists are longest
    /// first. Past 256 ranks, a list keeps the ranks whose longest one is longest.
    #[serde(default)]
    pub struct Moments {
        pub calls: Vec<Moment>,
        pub gaps: Vec<Moment>,
    }
}
