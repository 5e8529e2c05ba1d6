//! Switches recording off and on, cheaply enough for a program that does so in every step.

use super::{Recorder, ThreadState};
use crate::collectors;
use crate::config::CONTROL;
use crate::os::clock;
use fpmpi_profile::ledger::layout::flag;
use fpmpi_profile::ledger::units::Ticks;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A call in a pause costs some 20 ns in its wrapper, and changing all routes and back costs some 4 µs. So the routes
/// change once a thread has spent about as much on calls in one pause.
const CALLS_BEFORE_REROUTING: u32 = 200;

/// When the latest pause ended; the maximum during one.
static PAUSE_END: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub(super) fn has_paused_since(ticks: Ticks) -> bool {
    Ticks(PAUSE_END.load(Relaxed)) > ticks
}

impl Recorder {
    /// Follows a change of `MPI_Pcontrol`'s level. Call caches keep their entries, whose keys include the level.
    pub fn follow_level(&self) {
        let header = self.ledger.header;
        if header.flags.get() & flag::PAUSED == 0 && CONTROL.is_reduced(&self.options) {
            self.ledger.set_flag(flag::PAUSED);
        }
        // There is no lock, since a signal handler may call this. If two threads do at once, the last level wins.
        loop {
            let is_recording = self.features().recording;
            if is_recording {
                self.end_pause();
            } else {
                self.begin_pause();
            }
            if self.features().recording == is_recording {
                break;
            }
        }
        if self.bypasses_wrappers.load(SeqCst) && self.features().recording {
            self.set_routes();
        }
    }

    fn begin_pause(&self) {
        let header = self.ledger.header;
        if header.paused_since_ticks.get() != Ticks::ZERO {
            return;
        }
        let now = clock::ticks();
        header.paused_since_ticks.set(now);
        PAUSE_END.store(u64::MAX, Relaxed);
        if let Some(collectors) = collectors::get() {
            collectors.set_recording(false, now.saturating_sub(header.resumed_ticks.get()));
        }
    }

    fn end_pause(&self) {
        let header = self.ledger.header;
        let since = header.paused_since_ticks.take();
        if since != Ticks::ZERO {
            let now = clock::ticks();
            header.paused_ticks.add_shared(now.saturating_sub(since.max(header.start.ticks.get())));
            header.resumed_ticks.set(now);
            if let Some(collectors) = collectors::get() {
                collectors.set_recording(true, now.saturating_sub(since));
            }
        }
        PAUSE_END.store(header.resumed_ticks.get().0, Relaxed);
    }
}

impl ThreadState {
    /// Moves the thread's `left_ticks` on by the paused time since its latest call, which is no computing.
    #[inline(always)]
    pub(super) fn skip_pauses(&self, now: Ticks) {
        if has_paused_since(self.thread.left_ticks.get()) {
            self.skip_pauses_that_happened(now);
        }
    }

    #[inline(never)]
    fn skip_pauses_that_happened(&self, now: Ticks) {
        let (header, thread) = (self.recorder.ledger.header, self.thread);
        let previous_call_was_in_this_pause =
            header.paused_since_ticks.get().wrapping_sub(Ticks(1)) < thread.left_ticks.get();
        thread.left_ticks.set(now - header.unpaused_ticks_since_call(thread, now));
        thread.paused_ticks_before_call.set(header.paused_ticks_until(now));

        let calls = if previous_call_was_in_this_pause { self.calls_in_pause.get().saturating_add(1) } else { 0 };
        self.calls_in_pause.set(calls);
        if calls == CALLS_BEFORE_REROUTING {
            self.recorder.set_routes();
        }
    }
}
