//! Each thread's cache of all that a call needs, by its caller and arguments.

use super::ThreadState;
use super::estimate::Floor;
use super::site::{Counters, Site};
use crate::abi::{Mpi, Shape};
use crate::guard::catch_panic;
use crate::objects::Comm;
use crate::os::thread_word::{Holds, ThreadWord};
use crate::sync::Method;
use fpmpi_profile::ledger::layout::{self, Bin, Partner, Thread, Waiting, Word, peer};
use std::cell::{Cell, RefCell};
use std::sync::Arc;

const ENTRIES: usize = 512;

/// The arguments that an entry is for. Those that a routine lacks are 0.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Signature {
    pub caller: usize,
    /// Of the communicator, window or file.
    pub handle: usize,
    pub datatype: usize,
    pub rank: i32,
    /// Through a pointer, one instruction can call many routines.
    pub routine: u32,
}

/// A call's view of the settings and of its communicator. One that is not recorded has scratch records, and so takes
/// the same path as one that is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resolved {
    pub signature: Signature,
    /// The thread state's stamp when this was resolved; 0 matches none.
    pub stamp: u64,
    pub thread_state: &'static ThreadState,
    pub thread: &'static Thread,
    pub mpi: &'static Mpi,
    pub counters: Counters,
    /// The id of its site; 0 if the call is not recorded.
    pub site_id: u64,
    /// The signature's rank as a peer of the ledger.
    pub peer: u64,
    pub site: &'static Site,
    /// How far above the shortest a call may take before it counts as waiting; the maximum turns estimates off.
    pub slack_ticks: u64,
    /// All ones if partners' volumes are recorded, and otherwise 0.
    pub volume_mask: u64,
    pub partners: bool,
    /// Recording is on and the call is the program's own, even if its routine is excluded.
    pub live: bool,
    /// Another call may be given a request's handle before this one returns.
    pub claims: bool,
    /// How this collective joins its communicator's batches.
    pub sync: Option<Method>,
    /// The communicator's; 0 without one.
    pub comm_key: u64,
    pub shape: Shape,
    pub collectives: &'static Word,
}

pub const UNKNOWN_SIZE: u64 = u64::MAX;

/// What an entry remembers from its calls. A site mostly repeats one size, so that of the latest call is remembered.
#[derive(Clone, Copy)]
pub struct Memo {
    /// Of the signature's datatype and rank, once a call has succeeded with them.
    pub type_bytes: u64,
    pub partner: Option<&'static Partner>,
    /// A length with its bin, and one with its floor.
    pub bin: (u64, &'static Bin),
    pub floor: (u64, &'static Cell<Floor>),
    /// Of a Wait or Test: the site that `bin` belongs to, with its id.
    pub receiver: (u64, &'static layout::SiteCounters),
    /// The record of the latest wait.
    pub waiting: Option<&'static Waiting>,
}

#[repr(C, align(64))]
pub struct CacheEntry {
    pub resolved: Cell<Resolved>,
    pub memo: Cell<Memo>,
    pub comm: RefCell<Option<Arc<Comm>>>,
}

// A power of two makes finding an entry one shift.
const _: () = assert!(size_of::<CacheEntry>() == 256);

impl Memo {
    fn nothing(Resolved { counters, site, .. }: Resolved) -> Self {
        Self {
            type_bytes: UNKNOWN_SIZE,
            partner: None,
            bin: (UNKNOWN_SIZE, &counters.histograms.sizes[0]),
            floor: (0, site.floors.of(0)),
            receiver: (0, counters.site),
            waiting: None,
        }
    }
}

impl CacheEntry {
    pub fn new(resolved: Resolved) -> Self {
        Self { resolved: resolved.into(), memo: Memo::nothing(resolved).into(), comm: None.into() }
    }

    pub fn fill(&self, resolved: Resolved, comm: Option<Arc<Comm>>) {
        self.resolved.set(resolved);
        self.memo.set(Memo::nothing(resolved));
        self.comm.replace(comm);
    }

    #[inline(always)]
    pub fn remember(&self, change: impl FnOnce(&mut Memo)) -> Memo {
        let mut memo = self.memo.get();
        change(&mut memo);
        self.memo.set(memo);
        memo
    }
}

/// A thread's two-way cache. Every cache entry, bound or not, leads to the thread's thread state.
pub type CallCache = [CacheEntry; ENTRIES];

impl Holds for ThreadWord {
    type Value = CallCache;

    fn end_thread(cache: &CallCache) {
        catch_panic(|| thread_state_of(cache).end_thread());
    }
}

impl Resolved {
    /// Where every cache entry starts: unrecorded, and fit for a call inside another call.
    pub fn blank(thread_state: &'static ThreadState) -> Self {
        Self {
            signature: Signature::default(),
            stamp: 0,
            thread_state,
            thread: thread_state.nested_thread,
            mpi: thread_state.recorder.mpi,
            counters: thread_state.unrecorded,
            site_id: 0,
            peer: peer::NONE,
            site: thread_state.nowhere,
            slack_ticks: u64::MAX,
            volume_mask: 0,
            partners: false,
            live: false,
            claims: true,
            sync: None,
            comm_key: 0,
            shape: Shape::default(),
            collectives: thread_state.uncounted,
        }
    }
}

/// The cache entries of a new thread. They are too large to be put together on its stack.
pub fn new_call_cache(thread_state: ThreadState) -> &'static CallCache {
    let blank = Resolved::blank(Box::leak(Box::new(thread_state)));
    let cache: &[CacheEntry] = Vec::leak((0..ENTRIES).map(|_| CacheEntry::new(blank)).collect());
    cache.first_chunk().expect("there are that many")
}

pub fn thread_state_of(cache: &CallCache) -> &'static ThreadState {
    cache[0].resolved.get().thread_state
}

impl Signature {
    /// The two cache entries that may hold this signature.
    #[inline(always)]
    pub fn ways_in(self, cache: &CallCache) -> [&CacheEntry; 2] {
        let mixed = [self.handle as u32, self.datatype as u32, (self.rank as u32).wrapping_mul(9), self.routine << 16];
        let hash = mixed.into_iter().fold(self.caller as u32, u32::wrapping_add).wrapping_mul(0x9e37_79b1);
        cache.as_chunks().0[(hash >> (32 - (ENTRIES / 2).ilog2())) as usize].each_ref()
    }
}
