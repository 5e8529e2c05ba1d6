//! Sync time without barriers.
//!
//! The last rank to arrive at a synchronizing collective spends the least time in it. So a rank's wait is its
//! duration less the shortest, and the rank with the shortest is the one that all waited for. No clocks need agree.
//!
//! A communicator's members note their durations in a [`Batch`]. `exchange` passes full batches along a tree without
//! ever waiting, `durations` reduces them on the way, and `attribution` turns the result into each member's waits. All
//! of it is in integers, since floating point would set the program's flags.

mod attribution;
mod batch;
mod durations;
mod exchange;
mod messenger;
#[cfg(test)]
mod simulation;
mod tree;

pub use batch::{Batch, Instance, SITE_BITS};
pub use exchange::Outcome;
pub use tree::Membership;

use crate::abi::tool_comm::ToolComm;
use crate::os::clock::Rate;
use crate::os::heap;
use crate::os::lock::Mutex;
use crate::routines::{Class, Routine};
use exchange::Exchange;
use fpmpi_profile::model::{Options, SyncMethod};
use messenger::Messenger;

/// What a routine's wait is taken from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The call's own duration.
    Batch,
    /// The duration of a barrier before it.
    Barrier,
}

/// This rank's part in measuring sync time. Only a job whose ranks all have the library has one.
pub struct SyncTime {
    /// Those of rank 0, so that all ranks count the same calls.
    options: Options,
    exchange: Mutex<Exchange<Messenger>>,
}

impl SyncTime {
    pub fn new(tool_comm: &'static ToolComm, options: Options, world_rank: u32) -> Self {
        Self { options, exchange: Mutex::new(Exchange::new(Messenger::new(tool_comm), world_rank)) }
    }

    /// How a routine takes part. It is fixed at start-up and the same on every rank.
    pub fn method(&self, routine: &Routine) -> Option<Method> {
        let options = &self.options;
        let method = match (routine.class, options.sync_method) {
            (Class::Synchronizing, SyncMethod::Batch) if options.sync => Method::Batch,
            (Class::Synchronizing, SyncMethod::Barrier) if options.sync => Method::Barrier,
            (Class::Rooted | Class::Scan, _) if options.sync_rooted => Method::Barrier,
            _ => return None,
        };
        options.excluded.iter().all(|name| name != routine.name).then_some(method)
    }

    /// Serves a batch that has asked for attention: posts it if it is full, and moves along what is under way.
    pub fn attend(&self, batch: &Batch, membership: &Membership<'_>, rate: Rate, book: &mut dyn FnMut(Outcome)) {
        let mut exchange = self.exchange.lock();
        if batch.is_full() && heap::is_near_limit() {
            batch.take(false);
        } else if batch.is_full() {
            exchange.post(membership, batch.take(false), rate, book);
        } else {
            exchange.progress(book);
        }
        batch.ask_again(exchange.is_busy());
    }

    /// Posts the last batch of a communicator that will see no more collectives.
    pub fn close(&self, batch: &Batch, membership: &Membership<'_>, rate: Rate, book: &mut dyn FnMut(Outcome)) {
        let mut exchange = self.exchange.lock();
        exchange.post(membership, batch.take(true), rate, book);
        exchange.progress(book);
    }

    /// Lifts the limit on batches under way, for the last ones of the job.
    pub fn begin_closing(&self) {
        self.exchange.lock().lift_limits();
    }

    /// Moves batches along until no message of any rank is under way. All ranks call this, in `MPI_Finalize`.
    pub fn drain(&self, tool_comm: &ToolComm, book: &mut dyn FnMut(Outcome)) -> Option<()> {
        let (mut exchange, mut earlier) = (self.exchange.lock(), None);
        loop {
            let totals = tool_comm.allreduce_sum(exchange.transport.message_counts(), |_| {
                exchange.progress(book);
                true
            })?;
            // Equal counts can be a coincidence, but not twice over (Mattern's method of four counters).
            if earlier.replace(totals) == Some(totals) && totals[0] == totals[1] {
                exchange.transport.complete_sends();
                exchange.abandon(book);
                return Some(());
            }
            exchange.progress(book);
        }
    }
}
