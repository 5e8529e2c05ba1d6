//! Tells threads' caches when a handle may have come to stand for another object.
//!
//! Handles share a fixed number of counters, by their hash. Freeing a communicator or a datatype advances one counter,
//! and so makes stale only what was cached for that handle and for the few that share its counter.

use crate::abi::Handle;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const COUNTER_BITS: u32 = 6;

/// It has a cache line to itself.
#[repr(align(64))]
pub struct Epoch(AtomicU64);

impl Epoch {
    /// The program's own synchronization orders this before any call that depends on it.
    pub fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// The same without a locked instruction, for an epoch that no other thread advances meanwhile.
    #[inline(always)]
    pub fn advance_alone(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }

    #[inline(always)]
    pub fn seen(&'static self) -> EpochSeen {
        EpochSeen { epoch: self, value: self.0.load(Relaxed) }
    }
}

/// An epoch, and its value when something was cached.
#[derive(Clone, Copy)]
pub struct EpochSeen {
    epoch: &'static Epoch,
    value: u64,
}

impl EpochSeen {
    /// Never current.
    pub const STALE: Self = Self { epoch: &EPOCHS.0[0], value: u64::MAX };

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.epoch.0.load(Relaxed) == self.value
    }
}

pub struct Epochs([Epoch; 1 << COUNTER_BITS]);

/// Of communicators, windows and files, and so of the entries of call caches.
pub static EPOCHS: Epochs = Epochs::new();
/// Apart from those, since a program may free a datatype after every call, and its size is cheap to ask for again.
pub static DATATYPE_EPOCHS: Epochs = Epochs::new();

impl Epochs {
    const fn new() -> Self {
        Self([const { Epoch(AtomicU64::new(0)) }; 1 << COUNTER_BITS])
    }

    /// Only the lower half of a handle counts, since the MPICH family leaves the upper half of the word undefined.
    #[inline(always)]
    pub fn of(&self, handle: Handle) -> &Epoch {
        &self.0[((handle as u32).wrapping_mul(0x9e37_79b1) >> (32 - COUNTER_BITS)) as usize]
    }

    /// Makes all that threads have cached stale. This takes no lock.
    pub fn advance_all(&self) {
        for epoch in &self.0 {
            epoch.advance();
        }
    }
}
