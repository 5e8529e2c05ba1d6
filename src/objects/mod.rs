//! What the library knows of the program's MPI objects: communicators, datatypes, requests and matched messages.

mod comm;
mod communicators;
mod datatypes;
mod members;
mod messages;
mod neighbours;
pub mod requests;

pub use comm::Comm;
pub use communicators::{COMMUNICATORS, Origin};
pub use datatypes::TypeSizes;
pub use messages::{Match, Matched};
pub use neighbours::PERSISTENT_BLOCKS;
pub use requests::REQUESTS;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that makes threads' caches stale when it advances. It has a cache line to itself.
#[repr(align(64))]
pub struct Epoch(AtomicU64);

impl Epoch {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// The program's own synchronization orders this before any call that depends on it.
    pub fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Advances when a setting changes, or any handle may have changed its meaning.
pub static EPOCH: Epoch = Epoch(AtomicU64::new(1));
/// Advances, with the other, when that is a handle of a communicator, window or file.
pub static COMM_EPOCH: Epoch = Epoch(AtomicU64::new(1));
