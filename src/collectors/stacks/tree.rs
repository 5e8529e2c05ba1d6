//! The rank's tree of callers in the ledger, which holds the paths of MPI calls and of samples alike.

use super::addresses::ModuleOffset;
use crate::ledger::Ledger;
use fpmpi_profile::ledger::code_layout::Caller;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// The number of a [`Caller`] in the ledger; 0 for none.
pub type CallerId = u32;

pub struct CallerTree {
    ledger: &'static Ledger,
    /// By a hash of the caller's number and the frame.
    ids: FxHashMap<u64, CallerId>,
}

impl CallerTree {
    pub fn new(ledger: &'static Ledger) -> Self {
        Self { ledger, ids: FxHashMap::default() }
    }

    /// The node of the first of these frames, which are innermost first. `added` counts the nodes that are new.
    pub fn intern(&mut self, frames: &[ModuleOffset], added: &mut usize) -> CallerId {
        let (mut caller, known) = (0, self.ids.len());
        for &frame in frames.iter().rev() {
            let next = self.ids.len() as CallerId + 1;
            caller = *self.ids.entry(FxBuildHasher.hash_one((caller, frame))).or_insert_with(|| {
                self.ledger.append(|record: &Caller| {
                    record.caller.set(caller.into());
                    record.module.set(frame.module);
                    record.offset.set(frame.offset);
                });
                next
            });
        }
        *added += self.ids.len() - known;
        caller
    }
}
