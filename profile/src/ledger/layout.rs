//! The bytes of a ledger, shared by the library that writes them and the code that reads them.
//!
//! A ledger is a [`Header`] and then records, up to `Header::used`. It holds no pointers, and all of it is 64-bit
//! words in the byte order of the machine. Each record starts with a word made by [`record_word`]; a reader skips
//! kinds that it does not know. Records are only appended, and `used` moves past one once its identity is filled in,
//! so a record refers only to earlier ones. Counters change in place and have one writer each: every thread has its
//! own records, and a reader adds up those with the same key. A process may stop between any two stores, so two
//! counters can differ by the call in progress.
//!
//! The layout grows without a new [`VERSION`]: by words at the end of the header or of a record, where 0 must mean
//! "none"; by kinds of record and of [`Fact`]; and by fields of a fact that have a default. A feature declares its
//! records with `words!` in a file of its own.

pub use super::fact_layout::{Fact, Process};
use super::units::{Amount, Nanos, Peer, SiteId, Ticks, WordValue};
use crate::bins::{BINS, LATENCY_BUCKETS, latency_index};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

/// The first word of a ledger.
pub const MAGIC: u64 = u64::from_le_bytes(*b"fpmpiLDG");
/// The version of this layout. It changes only if readers of the one before would misread it.
pub const VERSION: u64 = 2;
/// No ledger is larger.
pub const MAX_BYTES: u64 = 1 << 30;

/// One word of the ledger, which another thread or process may read at any moment. `T` is what it holds.
#[derive(Debug, Default, FromBytes, IntoBytes, KnownLayout)]
#[repr(transparent)]
pub struct Word<T = u64>(pub AtomicU64, PhantomData<T>);

impl<T: WordValue> Word<T> {
    #[inline(always)]
    pub fn new(value: T) -> Self {
        Self(AtomicU64::new(value.to_bits()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        T::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

impl<T: Amount> Word<T> {
    /// Adds, wrapping around on overflow. It uses no locked instruction, so only the word's one writer may call it.
    #[inline(always)]
    pub fn add(&self, amount: T) {
        self.set(T::from_bits(self.get().to_bits().wrapping_add(amount.to_bits())));
    }

    /// Adds to a word that any thread may write, and gives its value before.
    #[inline(always)]
    pub fn add_shared(&self, amount: T) -> T {
        T::from_bits(self.0.fetch_add(amount.to_bits(), Relaxed))
    }

    /// Sets the word to zero, and gives its value before. Any thread may call it.
    #[inline(always)]
    pub fn take(&self) -> T {
        T::from_bits(self.0.swap(0, Relaxed))
    }
}

/// A tag in a word, sign-extended. A negative one is a wildcard, or none.
pub mod tag {
    pub const NONE: u64 = u64::MAX;
}

/// Values of `Header::ending`: the last thing that made the rank save or close its ledger.
pub mod ending {
    /// Nothing did: the rank is running, or was killed.
    pub const NONE: u64 = 0;
    /// It reached `MPI_Finalize`, or finalized its last session.
    pub const FINALIZE: u64 = 1;
    /// `Header::ending_code` is the signal.
    pub const SIGNAL: u64 = 2;
    /// `Header::ending_code` is the error code given to `MPI_Abort`.
    pub const ABORT: u64 = 3;
    /// The process exited without `MPI_Finalize`.
    pub const EXIT: u64 = 4;
    /// `MPI_Pcontrol(2)`. Only the saved copy says so; the rank ran on.
    pub const REQUEST: u64 = 5;
    /// `FPMPI_STALL_SECONDS` passed. Only the saved copy says so; the rank ran on.
    pub const STALL: u64 = 6;
}

/// Values of `Partner::route`: how data went to the peer.
pub mod route {
    pub const SEND: u64 = 0;
    /// One-sided calls with the peer as their target.
    pub const ONE_SIDED: u64 = 1;
    /// Blocks of neighbourhood collectives.
    pub const NEIGHBOUR: u64 = 2;
}

/// Bits of `Header::flags`.
pub mod flag {
    /// The ranks agreed on `Header::job`. Without it, the id comes from the launcher's variables and may differ
    /// between nodes.
    pub const JOB_AGREED: u64 = 1;
    /// The ledger reached its greatest size; some calls are not in it.
    pub const FULL: u64 = 1 << 1;
    /// The node-local file could not grow, so it ends before `Header::used`. A saved copy is whole.
    pub const FILE_SHORT: u64 = 1 << 2;
    /// Recording, or part of it, was switched off for some of the run.
    pub const PAUSED: u64 = 1 << 3;
    /// The table of regions or phases filled; later names share the one called `(other)`.
    pub const REGIONS_FULL: u64 = 1 << 4;
    /// The profiler failed, and the counts stop there.
    pub const FAILED: u64 = 1 << 5;
    /// The rank holds a lock on its node-local file for as long as it runs.
    pub const LOCKED: u64 = 1 << 6;
    /// The program or another tool defines some MPI routines before fpmpi.
    pub const PRECEDED: u64 = 1 << 16;
    /// The loader bound a library's calls to the MPI itself.
    pub const BOUND_DIRECTLY: u64 = 1 << 17;
    /// The ledger has the ring of a trace.
    pub const TRACED: u64 = 1 << 24;
    /// The library keeps the records of [`checks`](crate::ledger::checks).
    pub const CHECKED: u64 = 1 << 25;
}

/// Declares structures of [`Word`]s. One that is given a kind, as in `Thread = 3 { … }`, is a [`Record`].
macro_rules! words {
    ($($(#[$doc:meta])* $name:ident $(= $kind:literal)? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::KnownLayout)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }
        $(impl $crate::ledger::layout::Record for $name {
            const KIND: u32 = $kind;
        })?
    )*};
}

/// A record of fixed size.
pub trait Record: FromBytes + IntoBytes + KnownLayout + Sync + 'static {
    const KIND: u32;
}

/// The kind of a record that only fills space.
pub const PADDING: u32 = 1;
/// The kind of a record that holds a [`Fact`] as JSON, padded with spaces.
pub const FACT: u32 = 2;

/// The word before a record's `payload_bytes`, which are a multiple of eight.
pub const fn record_word(kind: u32, payload_bytes: u32) -> u64 {
    (kind as u64) << 32 | payload_bytes as u64
}

/// The number of request handles that a [`Thread`] shows of a Wait or Test call.
pub const AWAITED: usize = 8;
/// The number of slices in a [`Thread`]'s timeline.
pub const SLICES: usize = 128;
/// `SiteCounters::communicator` of the communicators that were made after the table filled.
pub const OTHER_COMMUNICATORS: u64 = u32::MAX as u64;

words! {
    /// The tick counter and the monotonic clock, read together.
    Instant {
        ticks: Word<Ticks>,
        monotonic_ns: Word<Nanos>,
    }

    /// The start of a ledger. Durations everywhere are in ticks, whose length follows from `start` and `seen`.
    Header {
        magic: Word,
        version: Word,
        /// Bytes in use, this header included.
        used: Word,
        job: Word,
        rank: Word,
        ranks: Word,
        pid: Word,
        /// Field 22 of `/proc/PID/stat`, which tells the process from a later one with its id.
        process_start: Word,
        flags: Word,
        ending: Word,
        ending_code: Word,
        /// The entry of `MPI_Init`: the earliest reading, and so the base for the length of a tick.
        origin: Instant,
        /// The return of `MPI_Init`, where wall time and timelines begin.
        start: Instant,
        /// The time of day at `start`.
        start_unix_ns: Word<Nanos>,
        /// The last moment at which the rank was known to be alive is `seen[seen_count % 2]`. It is renewed four
        /// times a second, and whenever the ledger is saved.
        seen: [Instant; 2],
        seen_count: Word,
        /// The entry of `MPI_Finalize`, where wall time ends; 0 before.
        finalize_ticks: Word<Ticks>,
        /// Processor time and peak memory, as of `seen`.
        user_ns: Word<Nanos>,
        system_ns: Word<Nanos>,
        max_rss_kb: Word,
        /// What timing one call costs, in thousandths of a tick.
        call_cost_milliticks: Word,
        /// Time that the library has measured in its own work: its start, new sites, and comparing sync times.
        own_work_ticks: Word<Ticks>,
        /// Waiting of other ranks in the synchronizing calls that this rank reached last.
        caused_wait_ns: Word<Nanos>,
        /// Receives that the program freed before they completed; their bytes are unknown.
        unseen_receives: Word,
        /// Calls of `fpmpi_region_end` with no region open.
        unmatched_region_ends: Word,
        /// The length of this header, and so the offset of the first record.
        header_bytes: Word,
        /// The inode of the PID namespace in which `pid` holds.
        pid_namespace: Word,
        /// Where the ring of a trace lies, so that a reader can pass over it; 0 without one.
        trace_offset: Word,
        trace_bytes: Word,
        /// The length of the pauses of recording that have ended, and when the last of them did.
        paused_ticks: Word<Ticks>,
        resumed_ticks: Word<Ticks>,
        /// When recording was switched off; 0 while it is on.
        paused_since_ticks: Word<Ticks>,
        /// The latest SIGTERM, SIGINT or SIGXCPU before the ending, and when it came; 0 if none has.
        signal: Word,
        signal_ticks: Word<Ticks>,
    }

    /// The state of one thread. When the thread ends, a later one takes over its records.
    Thread = 3 {
        id: Word,
        /// When the call in progress began; 0 outside MPI.
        entered_ticks: Word<Ticks>,
        /// When the latest call returned.
        left_ticks: Word<Ticks>,
        /// The [`SiteCounters`] of the call in progress, or else of the latest call; 0 if that is not recorded.
        site_id: Word<SiteId>,
        /// The call's source if it has one, or else its destination or root. Set only by routines of the kinds
        /// `Send`, `Receive`, `SendReceive`, `Probe`, `Rooted` and `OneSided`, and stale in others.
        peer: Word<Peer>,
        tag: Word,
        /// How many requests the call was given, and the first handles, each the key of a [`Request`] unless it is
        /// null or unknown. Set only by routines of the kind `Completion`.
        awaited_count: Word,
        awaited: [Word; AWAITED],
        /// The timeline: `marks[k]` is the thread's time in finished calls between `Header::start` and `k + 1`
        /// slices later. Time in calls beyond the last of the `mark_count` marks lies in the slice after it.
        slice_ticks: Word<Ticks>,
        mark_count: Word,
        marks: [Word<Ticks>; SLICES],
        /// For the library alone: the registers from which the stack of the call in progress can be walked.
        registers: [Word; 3],
        /// What calls have cost beyond the usual, in the units of [`cost`].
        extra_cost: Word,
        /// When its run of [polls](crate::polling) began; 0 if it is in none.
        polling_since_ticks: Word<Ticks>,
        /// For the library alone: how many more polls may go without a reading of the counter.
        untimed_polls_left: Word,
        /// The rank's paused time when the latest call began.
        paused_ticks_before_call: Word<Ticks>,
        /// The latest rank argument that its communicator does not have, with the id of its site in the upper half.
        invalid_rank: Word,
    }

    /// The messages of one size bin.
    Bin {
        messages: Word,
        bytes: Word,
    }

    /// One thread's histograms of one routine, which a [`Fact::Routine`] names.
    Histograms = 4 {
        routine: Word,
        /// Calls of `MPI_Comm_dup` or `MPI_Comm_split` on the world or a duplicate of it, and on `MPI_COMM_SELF`.
        on_world: Word,
        on_self: Word,
        sizes: [Bin; BINS],
        /// The sizes that `MPI_Irecv` posted.
        posted: [Bin; BINS],
        /// The ticks of the latest call with the lowest bit set, or 0. It enters `latency` at the next, since work that
        /// depends on the duration just measured would stall the processor. Read both through
        /// [`Histograms::latencies`].
        latest_ticks: Word<Ticks>,
        /// Calls by 1 plus the `latency_bucket` of their ticks. The first word is spare, and the last takes all that
        /// are too long for the others.
        latency: [Word; LATENCY_BUCKETS + 1],
    }

    /// One thread's calls of one routine from one site, in one region, on one communicator.
    SiteCounters = 5 {
        id: Word<SiteId>,
        thread: Word,
        routine: Word,
        /// A [`Fact::Module`]; 0 where the site is unknown or the table of sites was full.
        module: Word,
        /// The return address, as an address of the module's ELF file. The call is the instruction before it.
        offset: Word,
        /// The innermost open [`Region`], or 0.
        region: Word,
        /// A [`Communicator`], [`OTHER_COMMUNICATORS`], or 0 for none.
        communicator: Word,
        calls: Word,
        ticks: Word<Ticks>,
        bytes_sent: Word,
        bytes_received: Word,
        /// Of a polling routine: the calls that found something, and their time. The rest is waiting.
        successes: Word,
        success_ticks: Word<Ticks>,
        /// Time of the Wait and Test calls that completed requests made here. It is already in those calls' sites,
        /// and serves only to give that time to a communicator.
        completion_ticks: Word<Ticks>,
        /// The time outside MPI between each call and the thread's call before it.
        compute_ticks: Word<Ticks>,
        /// Polls whose time is an estimate, because the counter was not read at both of their ends.
        untimed_polls: Word,
    }

    /// Part of a site's time that was waiting for one peer.
    Waiting = 6 {
        site_id: Word<SiteId>,
        /// `Peer::NONE` where nobody can be named.
        peer: Word<Peer>,
        /// Booked as each call ends.
        estimated_ticks: Word<Ticks>,
        /// Estimates that a measurement has replaced. Subtract their sum from the site's sum of estimates.
        withdrawn_ticks: Word<Ticks>,
        measured_ns: Word<Nanos>,
        /// The calls that `measured_ns` covers.
        measured_calls: Word,
    }

    /// One thread's traffic with one peer.
    Partner = 7 {
        /// A world rank or `Peer::OUTSIDE`.
        peer: Word<Peer>,
        /// One of [`route`].
        route: Word,
        messages: Word,
        bytes_sent: Word,
        /// Fetched by one-sided calls.
        bytes_received: Word,
        /// The latest point-to-point send: its [`SiteCounters`] in the upper half, and its tag in the lower.
        last_send: Word,
    }

    /// The latest request that had one handle.
    Request = 8 {
        handle: Word,
        /// Bits of [`request`].
        state: Word,
        /// The [`SiteCounters`] of the call that made it; 0 if that was not recorded.
        site_id: Word<SiteId>,
        peer: Word<Peer>,
        tag: Word,
        /// For the library alone: what to book when the request starts or completes.
        booking: [Word; 3],
    }

    /// One communicator, which a [`Fact::Communicator`] describes.
    Communicator = 9 {
        /// From 1, in this ledger.
        id: Word,
        /// The blocking collective calls that this rank has entered on it, recorded or not.
        collectives: Word,
        /// 1 plus the greatest distance that this rank sent over on its Cartesian topology; 0 if it sent nothing.
        distance: Word,
        /// The name from `MPI_Comm_set_name`: UTF-8 in little-endian words, padded with zeros.
        name: [Word; 16],
    }

    /// One thread's visits to a region, or the rank's to a phase; a [`Fact::Region`] names it.
    Region = 10 {
        id: Word,
        visits: Word,
        /// Wall time of the visits that have ended.
        ticks: Word<Ticks>,
        /// When the open visit began; 0 if there is none.
        entered_ticks: Word<Ticks>,
    }

    /// The calls of one routine during one phase. They are in sites too.
    PhaseRow = 11 {
        region: Word,
        routine: Word,
        calls: Word,
        ticks: Word<Ticks>,
        bytes_sent: Word,
        bytes_received: Word,
    }
}

impl Header {
    /// Makes zeros the header of a ledger without records. The writer sets `magic` once the rest is filled in.
    pub fn begin(&self) {
        self.version.set(VERSION);
        self.header_bytes.set(size_of::<Self>() as u64);
        self.used.set(size_of::<Self>() as u64);
    }
}

impl Thread {
    #[inline(always)]
    pub fn is_in_call(&self) -> bool {
        self.entered_ticks.get() != Ticks::ZERO
    }

    #[inline(always)]
    pub fn is_in_run_of_polls(&self) -> bool {
        self.polling_since_ticks.get() != Ticks::ZERO
    }
}

impl Histograms {
    #[inline(always)]
    pub fn count_latency(&self, ticks: Ticks) {
        self.latency[self.latest_index()].add(1);
        self.latest_ticks.set(Ticks(ticks.0 | 1));
    }

    /// The count of calls that take this long, for those that are added without being timed.
    pub fn latency_word(&self, ticks: Ticks) -> &Word {
        &self.latency[latency_index(ticks.0 | 1)]
    }

    #[inline(always)]
    fn latest_index(&self) -> usize {
        latency_index(self.latest_ticks.get().0)
    }

    /// The calls in each bucket.
    pub fn latencies(&self) -> impl Iterator<Item = u64> {
        let buckets = self.latency.iter().enumerate().skip(1);
        buckets.map(|(index, calls)| calls.get().saturating_add((index == self.latest_index()).into()))
    }
}

/// What things cost beside a usual call, which is `Header::call_cost_milliticks`.
pub mod cost {
    pub const CALL: u64 = 256;
    pub const UNTIMED_POLL: u64 = 64;
    /// What a failed poll that is timed costs beyond a call.
    pub const TIMED_POLL: u64 = 256;
    /// For each request of a Wait or Test: copying its handle, claiming it, and booking it.
    pub const COPY: u64 = 2;
    pub const CLAIM: u64 = 48;
    pub const COMPLETION: u64 = 96;
}

/// Bits of `Request::state`; 0 once the request is gone.
pub mod request {
    /// Started and not yet completed.
    pub const ACTIVE: u64 = 1;
    /// It stays after completion.
    pub const PERSISTENT: u64 = 1 << 1;
    /// It receives from `peer`; otherwise `peer` is a destination or a root.
    pub const RECEIVES: u64 = 1 << 2;
    /// A Wait or Test call of a threaded program holds it, and may have completed it. Only the bit `RECEIVES`
    /// remains beside this one, and the request is not counted as pending.
    pub const CLAIMED: u64 = 1 << 3;
    /// Bits from this one up are the library's own.
    pub const PRIVATE: u64 = 1 << 8;
}
