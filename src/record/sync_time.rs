//! Enters collectives in their communicators' batches, and books what the members' comparison gives.

use super::ThreadState;
use crate::messages::debug;
use crate::objects::Comm;
use crate::os::clock;
use crate::os::stack::on_own_stack;
use crate::sync::{Instance, Outcome};
use fpmpi_profile::ledger::units::{Nanos, Peer, Ticks};

impl ThreadState {
    #[inline(always)]
    pub fn enter_collective(&self, comm: &Comm, instance: Instance) {
        if comm.batch.push(instance) {
            self.attend_to_batch(comm);
        }
    }

    #[cold]
    #[inline(never)]
    fn attend_to_batch(&self, comm: &Comm) {
        let (Some(sync_time), start) = (self.recorder.sync_time.get(), clock::ticks()) else { return };
        let book = &mut |outcome| self.book_sync(outcome);
        on_own_stack(|| comm.with_membership(|own| sync_time.attend(&comm.batch, own, self.rate.get(), book)));
        self.recorder.ledger.header.own_work_ticks.add_shared(clock::ticks().saturating_sub(start));
    }

    /// For a communicator that has been freed, or is left at the end. This needs the library's own stack.
    pub fn close_batch(&self, comm: &Comm) {
        if let Some(sync_time) = self.recorder.sync_time.get().filter(|_| comm.batch.is_used()) {
            let rate = self.recorder.rate();
            comm.with_membership(|own| sync_time.close(&comm.batch, own, rate, &mut |outcome| self.book_sync(outcome)));
        }
    }

    /// Replaces estimates with measurements, or goes back to the estimates.
    pub fn book_sync(&self, outcome: Outcome) {
        let (recorder, header) = (self.recorder, self.recorder.ledger.header);
        match outcome {
            Outcome::Waited(wait) => {
                let waiting = self.waiting(wait.site_id, wait.late.map_or(Peer::NONE, Peer::of_rank), wait.wait_ns);
                if waiting.measured_calls.get() == 0 {
                    recorder.sites.note_measured(waiting);
                }
                waiting.withdrawn_ticks.add(wait.estimate_ticks);
                waiting.measured_ns.add(wait.wait_ns);
                waiting.measured_calls.add(wait.calls.into());
            }
            Outcome::CausedNs(ns) => _ = header.caused_wait_ns.add_shared(ns),
            Outcome::OutOfStep { id, caused_ns } => {
                debug(|| "the ranks of a communicator are out of step; its sync times stay estimates".to_owned());
                header.caused_wait_ns.add_shared(caused_ns.wrapping_neg());
                for waiting in recorder.sites.take_measured(id) {
                    waiting.withdrawn_ticks.set(Ticks::ZERO);
                    waiting.measured_ns.set(Nanos::ZERO);
                    waiting.measured_calls.set(0);
                }
            }
        }
    }
}
