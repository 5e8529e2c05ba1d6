//! Which code called MPI, and what the ranks did between their calls.
//!
//! A *compute interval* is a thread's time outside MPI between two calls, whether or not it had a core. It is booked to
//! the call that ends it. The JSON calls one a `stretch` or a `gap`, and their time `work`; the fields' comments, which
//! make the schema, use the JSON's names.

use super::{Location, RankRange, Spread};

model! {
    /// Call paths, functions and roles. All of it is empty in a profile that recorded none.
    #[serde(default)]
    pub struct Code {
        /// The places that `nodes` refer to.
        pub frames: Vec<StackFrame>,
        /// The tree of callers. A node comes after its caller.
        pub nodes: Vec<CallerNode>,
        /// Longest in MPI first. The paths of a site add up to that site's time, waiting and computing.
        pub paths: Vec<CallPath>,
        /// The functions that ran outside MPI, longest first.
        pub functions: Vec<Function>,
        /// The same samples by their callers, with those of threads that do not call MPI. Longest first.
        pub computing: Vec<ComputingPath>,
        /// Groups of ranks that call MPI from the same sites, largest first.
        pub roles: Vec<Role>,
        /// In rank order: every rank of a small job, and in a large one those that were waited for most and those
        /// that waited least.
        pub ranks: Vec<RankBreakdown>,
        /// What was switched off, refused or cut short. `notes` says the same in words.
        pub omissions: Vec<Omission>,
    }

    /// A call in a native function or a line of Python, which has a function, a file and a line but no module.
    pub struct StackFrame {
        #[serde(flatten)]
        pub location: Location,
        #[serde(default)]
        pub python: bool,
    }

    #[derive(Copy, Eq)]
    pub struct CallerNode {
        /// An index into `nodes`; null for the outermost frame that was found.
        pub caller: Option<u32>,
        /// An index into `frames`.
        pub frame: u32,
    }

    /// The calls of one site that came through one chain of callers.
    pub struct CallPath {
        /// An index into the profile's `sites`, which gives the routine.
        pub site: u32,
        /// An index into `nodes`: the innermost frame. Where the callers are unknown, that is the site alone.
        pub node: u32,
        /// How many ranks have it.
        pub ranks: u32,
        /// Counted only under `FPMPI_PATHS=all`, and then exact.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub calls: Option<Spread<u64>>,
        pub time_s: Spread<f64>,
        /// The part of `time_s` that was waiting: the site's waiting, shared out among its paths.
        pub wait_s: Spread<f64>,
        /// The compute intervals before these calls.
        #[serde(rename = "work_s")]
        pub compute_s: Spread<f64>,
        /// How much of the sum of `time_s` was given to this path by sampling. The rest was seen call by call.
        pub time_sampled_s: f64,
        /// Likewise for `work_s`.
        #[serde(rename = "work_sampled_s")]
        pub compute_sampled_s: f64,
        /// An index into `paths`: the call after which most of the computing began, where that is known.
        pub previous: Option<u32>,
    }

    /// A function's own time on a core outside MPI, without the functions that it called. It is always sampled.
    pub struct Function {
        /// `offset` is one past the function's first byte, so that it reads like a return address. Without a module,
        /// the row stands for code of no known module, or with `offset` 1 for all that came after the table was full.
        #[serde(flatten)]
        pub location: Location,
        /// How many ranks have it.
        pub ranks: u32,
        pub time_s: Spread<f64>,
        /// Over all ranks.
        pub samples: u64,
        /// Its debug information says that it was compiled without optimization. Only the command finds that out.
        #[serde(default)]
        pub unoptimized: bool,
    }

    /// A function's own time on a core outside MPI, through one chain of callers. It is always sampled.
    pub struct ComputingPath {
        /// An index into `nodes`, whose frame is the function, as a `Function` gives it. A chain lacks its outer part
        /// where the sample's copy of the stack ended, and at a Python interpreter.
        pub node: u32,
        /// How many ranks have it.
        pub ranks: u32,
        /// Of the threads that call MPI.
        pub time_s: Spread<f64>,
        /// Of the other threads, summed.
        pub other_threads_s: Spread<f64>,
        /// Over all ranks and threads.
        pub samples: u64,
        pub kind: SampleKind,
        /// How often a rank was found here waiting for a file. Such a chain of callers has Python's lines too.
        pub times_blocked: u64,
    }

    /// What a sample was doing, judged by the libraries and functions in its stack.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum SampleKind {
        /// Reading, writing or formatting, in a language's runtime or in a library such as HDF5.
        FileIo,
        /// Spinning in the runtime of OpenMP or of a numerical library.
        Idle,
        /// Under mpi4py, which pickles objects there.
        Mpi4py,
        /// Computing inside an OpenMP region.
        Parallel,
        #[default]
        Computing,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    /// Ranks that call MPI repeatedly from the same set of sites.
    pub struct Role {
        /// What `Rank::role` calls it.
        pub signature: u32,
        /// How many ranks `mean` is taken over.
        pub count: u32,
        /// Its first ranges of ranks.
        pub ranks: Vec<RankRange>,
        pub mean: Breakdown,
    }

    pub struct RankBreakdown {
        pub rank: u32,
        #[serde(flatten)]
        pub breakdown: Breakdown,
    }

    /// Where the time of one rank, or of a role's mean rank, went. Each list is ordered by its index, and past its
    /// limit leaves out the shortest rows.
    pub struct Breakdown {
        /// By index into the profile's `sites`.
        pub sites: Vec<CallShare>,
        /// By index into `paths`.
        pub paths: Vec<CallShare>,
        pub functions: Vec<FunctionShare>,
        #[serde(default)]
        pub computing: Vec<ComputingShare>,
        /// The compute interval after the last call, up to MPI_Finalize or the rank's last sign of life.
        #[serde(rename = "final_work_s")]
        pub final_compute_s: f64,
    }

    /// The figures of one site or path.
    #[derive(Copy)]
    pub struct CallShare {
        pub index: u32,
        /// Exact for a site. For a path it is 0, unless `FPMPI_PATHS=all` was set.
        pub calls: f64,
        pub time_s: f64,
        pub wait_s: f64,
        #[serde(rename = "work_s")]
        pub compute_s: f64,
        /// The part of `work_s` in which the thread was ready to run and had no core.
        pub queued_s: f64,
        /// The part of `work_s` in which it was neither running nor queued: in files, sleep, locks or paging.
        pub blocked_s: f64,
        /// The part of `work_s` by which the long compute intervals here exceeded the rank's other ones here. It
        /// shows ranks that take turns at being late, whose totals are equal.
        pub uneven_s: f64,
        /// How many compute intervals were such long ones.
        #[serde(rename = "long_stretches")]
        pub long_intervals: f64,
        /// How many compute intervals took 50 microseconds or more; 0 in a profile that does not say.
        #[serde(default, rename = "stretches")]
        pub intervals: f64,
        /// The part of `work_s` that lies in those.
        #[serde(default, rename = "stretches_s")]
        pub intervals_s: f64,
    }

    #[derive(Copy)]
    pub struct FunctionShare {
        /// An index into `functions`.
        pub index: u32,
        pub time_s: f64,
        pub samples: f64,
        /// How much longer it ran in the rank's long compute intervals than in as many of the others.
        pub uneven_s: f64,
        /// An index into `paths`: the call that most of its time came before, where that is known.
        pub before: Option<u32>,
        /// The time that came before that call; for a role, on the rank that has most.
        #[serde(default)]
        pub before_s: f64,
    }

    #[derive(Copy)]
    pub struct ComputingShare {
        /// An index into `computing`.
        pub index: u32,
        pub time_s: f64,
        pub other_threads_s: f64,
        pub samples: f64,
    }

    /// A rank's use of its cores, from the return of MPI_Init to the end of its wall time.
    pub struct CoreUse {
        /// The thread that called MPI_Init. With `queued_s` and `blocked_s` this adds up to the time observed.
        pub running_s: f64,
        /// Ready to run, with no core free for it.
        pub queued_s: f64,
        /// Neither running nor queued.
        pub blocked_s: f64,
        /// The parts of the two that were found to lie outside MPI.
        #[serde(rename = "work_queued_s")]
        pub compute_queued_s: f64,
        #[serde(rename = "work_blocked_s")]
        pub compute_blocked_s: f64,
        /// The part of `blocked_s` in which a hypervisor had taken its core away, estimated from the cores' steal time.
        #[serde(default)]
        pub stolen_s: f64,
        /// Sums over the process's other threads, without fpmpi's own.
        pub others_running_s: f64,
        pub others_queued_s: f64,
        /// The processor time that the launcher's processes above this rank used meanwhile; 0 for a rank that
        /// was killed.
        #[serde(default)]
        pub launcher_running_s: f64,
        /// The threads that were seen, and those of them that ran or were queued for a tenth of the time.
        pub threads: u32,
        pub busy_threads: u32,
        /// The cores that the first thread or any busy one may use, in the kernel's notation, such as `0-3,8`.
        pub allowed: String,
        pub allowed_count: u32,
        /// The cores that are online on its node.
        pub node_cores: u32,
        /// How many cores' worth of time its cgroup may use; null without a limit.
        pub quota_cores: Option<f64>,
        /// How long that limit held the cgroup back, summed over cores. Ranks in one cgroup each show all of it.
        pub throttled_s: Option<f64>,
    }

    /// Something that is missing or coarse, and on which ranks.
    #[derive(Copy, Eq)]
    pub struct Omission {
        pub kind: OmissionKind,
        /// How many ranks it concerns, and the lowest of them.
        pub ranks: u32,
        pub first_rank: u32,
    }

    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "snake_case")]
    pub enum OmissionKind {
        /// FPMPI_PATHS=no
        PathsOff,
        /// FPMPI_SAMPLING=no
        SamplingOff,
        /// FPMPI_CORES=no
        CoresOff,
        /// The kernel refused `perf_event_open`, so there are no functions.
        SamplingRefused,
        /// The kernel gives no `schedstat`, so `Rank::cores` is null.
        SchedulerUnknown,
        /// The Python interpreter is of an unknown version or build, so paths have only native frames.
        PythonUnknown,
        /// Past the limit, a path is given to its site without callers.
        PathsFull,
        /// Past the limit, functions share a row.
        FunctionsFull,
        /// Past the limit, the smallest roles have no row.
        RolesFull,
        /// Threads past the limit were not watched.
        ThreadsFull,
        /// Samples came faster than they were collected, so functions' times are too low.
        SamplesLost,
        #[default]
        #[serde(other)]
        Other,
    }
}

impl Code {
    /// The indices of a node's frame and its callers' frames, innermost first.
    pub fn frames_from(&self, node: u32) -> impl Iterator<Item = u32> {
        let caller = |&node: &u32| self.nodes.get(node as usize)?.caller.filter(|&caller| caller < node);
        std::iter::successors(Some(node), caller).filter_map(|node| Some(self.nodes.get(node as usize)?.frame))
    }

    /// The frames of a path, innermost first.
    pub fn stack(&self, path: &CallPath) -> impl Iterator<Item = &StackFrame> {
        self.frames_from(path.node).filter_map(|frame| self.frames.get(frame as usize))
    }

    /// The breakdown of a rank, if it is one of those that are kept.
    pub fn rank(&self, rank: u32) -> Option<&Breakdown> {
        self.ranks.binary_search_by_key(&rank, |row| row.rank).ok().map(|index| &self.ranks[index].breakdown)
    }

    pub fn role(&self, signature: u32) -> Option<&Role> {
        self.roles.iter().find(|role| role.signature == signature)
    }

    pub fn omission(&self, kind: OmissionKind) -> Option<&Omission> {
        self.omissions.iter().find(|omission| omission.kind == kind)
    }

    /// The native places, which the command names.
    pub fn locations_mut(&mut self) -> impl Iterator<Item = &mut Location> {
        let frames = self.frames.iter_mut().filter(|frame| !frame.python).map(|frame| &mut frame.location);
        frames.chain(self.functions.iter_mut().map(|function| &mut function.location))
    }
}

impl Breakdown {
    pub fn site(&self, index: u32) -> Option<&CallShare> {
        self.sites.iter().find(|row| row.index == index)
    }

    pub fn path(&self, index: u32) -> Option<&CallShare> {
        self.paths.iter().find(|row| row.index == index)
    }

    pub fn function(&self, index: u32) -> Option<&FunctionShare> {
        self.functions.iter().find(|row| row.index == index)
    }
}

impl CoreUse {
    /// The ranges of cores in `allowed`.
    pub fn allowed_ranges(&self) -> impl Iterator<Item = std::ops::RangeInclusive<u32>> {
        core_ranges(&self.allowed)
    }
}

/// The ranges in a list of cores in the kernel's notation, such as `0-3,8`.
pub fn core_ranges(list: &str) -> impl Iterator<Item = std::ops::RangeInclusive<u32>> {
    list.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    })
}
