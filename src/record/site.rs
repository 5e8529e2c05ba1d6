//! A place that calls MPI, and the thread's cache of all that a call from there needs.

use super::Shard;
use super::estimate::{Floor, Floors};
use super::tally::{Key, Tally};
use crate::abi::{Mpi, Shape};
use crate::job::settle::Method;
use crate::semantics::communicators::Comm;
use fpmpi_profile::ledger::layout::{self, Bin, Partner, Thread, Waiting, Word, peer};
use std::cell::{Cell, RefCell};
use std::sync::Arc;

const SLOTS: usize = 512;

/// One thread's calls with one [`Key`].
pub struct Site {
    pub floors: Floors,
    pub key: Key,
    /// Made when the site is first recorded.
    pub tally: Cell<Option<Tally>>,
}

impl Site {
    pub fn new(key: Key) -> Self {
        Self { floors: Floors::new(), key, tally: None.into() }
    }
}

/// The arguments that a slot is for. Those that a routine lacks are 0.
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
pub struct Binding {
    pub signature: Signature,
    /// The shard's stamp when this was bound; 0 matches none.
    pub stamp: u64,
    pub shard: &'static Shard,
    pub thread: &'static Thread,
    pub mpi: &'static Mpi,
    pub tally: Tally,
    /// The id of the tally's cell; 0 if the call is not recorded.
    pub cell: u64,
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
    pub serial: u64,
    pub shape: Shape,
    pub collectives: &'static Word,
}

pub const UNKNOWN_SIZE: u64 = u64::MAX;

/// What the slot's calls have learnt. A site mostly repeats one size, so that of the latest call is remembered.
#[derive(Clone, Copy)]
pub struct Learnt {
    /// Of the signature's datatype and rank, once a call has succeeded with them.
    pub type_bytes: u64,
    pub partner: Option<&'static Partner>,
    /// A length with its bin, and one with its floor.
    pub bin: (u64, &'static Bin),
    pub floor: (u64, &'static Cell<Floor>),
    /// Of a Wait or Test: the cell that `bin` belongs to, with its id.
    pub receiver: (u64, &'static layout::SiteCounters),
    /// The record of the latest wait.
    pub waiting: Option<&'static Waiting>,
}

#[repr(C, align(64))]
pub struct Slot {
    pub binding: Cell<Binding>,
    pub learnt: Cell<Learnt>,
    pub comm: RefCell<Option<Arc<Comm>>>,
}

// A power of two makes finding a slot one shift.
const _: () = assert!(size_of::<Slot>() == 256);

impl Learnt {
    fn nothing(Binding { tally, site, .. }: Binding) -> Self {
        Self {
            type_bytes: UNKNOWN_SIZE,
            partner: None,
            bin: (UNKNOWN_SIZE, &tally.histograms.sizes[0]),
            floor: (0, site.floors.of(0)),
            receiver: (0, tally.cell),
            waiting: None,
        }
    }
}

impl Slot {
    pub fn new(binding: Binding) -> Self {
        Self { binding: binding.into(), learnt: Learnt::nothing(binding).into(), comm: None.into() }
    }

    pub fn bind(&self, binding: Binding, comm: Option<Arc<Comm>>) {
        self.binding.set(binding);
        self.learnt.set(Learnt::nothing(binding));
        self.comm.replace(comm);
    }

    #[inline(always)]
    pub fn learn(&self, change: impl FnOnce(&mut Learnt)) -> Learnt {
        let mut learnt = self.learnt.get();
        change(&mut learnt);
        self.learnt.set(learnt);
        learnt
    }
}

/// A thread's two-way cache. Every slot, bound or not, leads to the thread's shard.
pub type Slots = [Slot; SLOTS];

impl Binding {
    /// Where every binding starts: unrecorded, and fit for a call inside another call.
    pub fn blank(shard: &'static Shard) -> Self {
        Self {
            signature: Signature::default(),
            stamp: 0,
            shard,
            thread: shard.nested_thread,
            mpi: shard.recorder.mpi,
            tally: shard.unrecorded,
            cell: 0,
            peer: peer::NONE,
            site: shard.nowhere,
            slack_ticks: u64::MAX,
            volume_mask: 0,
            partners: false,
            live: false,
            claims: true,
            sync: None,
            serial: 0,
            shape: Shape::default(),
            collectives: shard.uncounted,
        }
    }
}

/// The slots of a new thread. They are too large to be put together on its stack.
pub fn new_slots(shard: Shard) -> &'static Slots {
    let blank = Binding::blank(Box::leak(Box::new(shard)));
    let slots: &[Slot] = Vec::leak((0..SLOTS).map(|_| Slot::new(blank)).collect());
    slots.first_chunk().expect("there are that many")
}

pub fn shard_of(slots: &Slots) -> &'static Shard {
    slots[0].binding.get().shard
}

impl Signature {
    /// The two slots that may hold this signature.
    #[inline(always)]
    pub fn slots_in(self, slots: &Slots) -> [&Slot; 2] {
        let mixed = [self.handle as u32, self.datatype as u32, (self.rank as u32).wrapping_mul(9), self.routine << 16];
        let hash = mixed.into_iter().fold(self.caller as u32, u32::wrapping_add).wrapping_mul(0x9e37_79b1);
        slots.as_chunks().0[(hash >> (32 - (SLOTS / 2).ilog2())) as usize].each_ref()
    }
}
