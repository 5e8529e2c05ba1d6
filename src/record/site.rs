//! All that a warm call needs, looked up once for its caller and kept until an epoch passes.

use super::estimate::Floors;
use super::tally::{Key, Tally};
use crate::abi::Shape;
use crate::abi::arguments::Scope;
use crate::job::settle::Method;
use crate::routines::RoutineId;
use crate::semantics::communicators::Comm;
use fpmpi_profile::ledger::layout::Word;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// A site's view of the settings and of its communicator. A call that is not recorded has scratch records, and so
/// takes the same path as one that is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Binding {
    /// What the binding holds for: [`signature`], the scope's handle and the thread's stamp.
    pub signature: usize,
    pub handle: usize,
    pub stamp: u64,
    pub tally: Tally,
    /// The id of the tally's cell; 0 if the call is not recorded.
    pub cell: u64,
    /// Added to a rank, it gives a key of the thread's cache of peers.
    pub peer_base: u64,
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
    pub shape: Shape,
    pub collectives: &'static Word,
    pub scope: Scope,
}

/// Caller and routine in one word: through a pointer, one instruction can call many routines.
#[inline(always)]
pub fn signature(caller: usize, routine: RoutineId) -> usize {
    caller ^ routine << 54
}

#[repr(C)]
pub struct Site {
    pub binding: Cell<Binding>,
    pub comm: RefCell<Option<Arc<Comm>>>,
    pub floors: Floors,
    pub key: Key,
    /// Made when the site is first recorded.
    pub tally: Cell<Option<Tally>>,
}

impl Site {
    pub fn new(key: Key, binding: Binding) -> Self {
        Self { binding: binding.into(), comm: None.into(), floors: Floors::new(), key, tally: None.into() }
    }
}
