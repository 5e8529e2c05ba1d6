//! What a rank's process did beside MPI, and how the job was launched.

model! {
    /// The reads and writes of the thread that called MPI_Init, standard output and MPI-IO included.
    pub struct IoUse {
        /// System calls and their bytes, without those that carried MPI's messages over TCP.
        pub writes: u64,
        pub bytes_written: u64,
        pub reads: u64,
        pub bytes_read: u64,
        /// The thread's time in the kernel, for any purpose.
        pub system_s: f64,
        /// Of the times that it was found blocked outside MPI, the share in which it waited for a file.
        pub blocked_share: f64,
        /// The file that it was seen to use most, or `standard output`; null if no one file stands out.
        pub file: Option<String>,
    }

    /// The TCP connections that a rank still had at its end.
    pub struct TcpUse {
        pub bytes_sent_within_node: u64,
        pub bytes_sent_between_nodes: u64,
        pub bytes_received: u64,
        /// An RDMA device of its node that has an active port, such as `mlx5_0`.
        pub rdma_device: Option<String>,
    }

    /// A rank's samples outside MPI, by what they were doing.
    pub struct SampledTime {
        /// Of the threads that call MPI. The next four are parts of it.
        pub time_s: f64,
        pub parallel_s: f64,
        pub idle_s: f64,
        pub file_io_s: f64,
        pub mpi4py_s: f64,
        /// The most threads that were sampled at once without calling MPI. Those that live for milliseconds are missed.
        pub other_threads: u32,
        /// Their time on cores while they were sampled, and the part of it that was neither idle nor in the kernel.
        pub other_threads_s: f64,
        pub other_threads_useful_s: f64,
    }

    /// A rank that is bound to hardware threads of one physical core.
    #[derive(Copy, Eq)]
    pub struct PhysicalCore {
        /// The lowest number of that core's hardware threads.
        pub id: u32,
        /// How many physical cores the process that started the rank may use.
        pub available: u32,
    }

    /// How many processes the launcher says it has started.
    #[derive(Eq)]
    pub struct Launcher {
        pub processes: u32,
        /// The variable that says so.
        pub variable: String,
    }
}
