//! Messages that `MPI_Mprobe` has matched and that are not yet received.

use crate::abi::Handle;
use crate::abi::arguments::Scope;
use std::cell::Cell;

/// A message that a probe of this thread has matched, which tells its receive the communicator and the sender.
#[derive(Clone, Copy)]
pub struct Match {
    pub message: Handle,
    pub comm: Scope,
    pub source: i32,
}

/// The latest few matches.
#[derive(Default)]
pub struct Matched([Cell<Option<Match>>; 8]);

impl Matched {
    pub fn find(&self, message: Handle) -> Option<&Cell<Option<Match>>> {
        self.0.iter().find(|cell| cell.get().is_some_and(|known| known.message == message))
    }

    pub fn note(&self, new: Match) {
        let free = || self.0.iter().find(|cell| cell.get().is_none());
        self.find(new.message).or_else(free).unwrap_or(&self.0[0]).set(Some(new));
    }
}
