//! A job as the batch system and a centre's accounts know it.

model! {
    /// What the batch system said in the lowest rank's environment. Ids are text, as some systems' hold a host name.
    #[serde(default)]
    pub struct Batch {
        pub job: String,
        /// Null unless the batch system itself launched the ranks, as `srun` does.
        pub step: Option<String>,
        /// The job that an array was submitted as, and this job's index in it.
        pub array_job: Option<String>,
        pub array_task: Option<String>,
        pub account: Option<String>,
        /// The nodes of the whole allocation.
        pub nodes: Option<u32>,
    }
}
