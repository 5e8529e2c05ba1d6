//! Single calls and compute intervals that stood out from a run.

model! {
    /// One call, or one compute interval: a thread's time outside MPI between two calls.
    #[derive(Copy)]
    #[serde(rename = "Moment")]
    pub struct Outlier {
        pub rank: u32,
        /// Since the rank returned from MPI_Init.
        pub start_s: f64,
        pub seconds: f64,
        /// Of a compute interval that a call ended: the part in which the thread was ready to run and had no core.
        #[serde(default)]
        pub queued_s: f64,
        /// An index into `sites`: the call, or the one that ended the compute interval. Null for an interval that
        /// lasted to the rank's end.
        pub site: Option<u32>,
        /// The same call's index into `code.paths`, where that is known.
        pub path: Option<u32>,
        /// Of a compute interval, an index into `sites`: the call before it. Null for the one that follows MPI_Init.
        pub previous_site: Option<u32>,
    }

    /// Each rank's four longest calls and compute intervals, of those that took a millisecond or more. Both lists
    /// are longest first. Past 256 ranks, a list keeps the ranks whose longest one is longest.
    #[serde(default, rename = "Moments")]
    pub struct Outliers {
        pub calls: Vec<Outlier>,
        #[serde(rename = "gaps")]
        pub intervals: Vec<Outlier>,
    }
}
