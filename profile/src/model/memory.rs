//! The ranks' memory.

model! {
    /// A rank's memory at its end, or at its last sign of life.
    #[derive(Copy)]
    pub struct MemoryUse {
        pub resident_kb: u64,
        /// Set if its private memory grew at a steady rate through the last three quarters of its run.
        pub growth_kb_per_s: Option<f64>,
        /// The limit of its cgroup, which the ranks of a node usually share.
        pub limit_kb: Option<u64>,
        /// The memory of its node.
        pub node_kb: u64,
        /// How many processes of its cgroup the kernel killed for lack of memory during the job.
        pub oom_kills: u64,
    }

    /// A rank's resident memory along the run.
    pub struct MemoryCurve {
        pub rank: u32,
        pub slice_s: f64,
        /// The last reading in each slice.
        pub resident_kb: Vec<u64>,
    }
}

impl MemoryUse {
    /// What the ranks of its node can have between them.
    pub fn available_kb(&self) -> u64 {
        self.limit_kb.unwrap_or(u64::MAX).min(self.node_kb)
    }
}
