//! Decides which routines' calls must come to the wrappers at all.

use super::Recorder;
use crate::config::CONTROL;
use crate::objects::{EPOCH, REQUESTS};
use crate::os::clock;
use crate::routes::{self, Destination};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::sync::Method;
use fpmpi_profile::ledger::layout::flag;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::Relaxed;

impl Recorder {
    /// How a routine takes part in sync time.
    pub fn sync_method(&self, id: RoutineId) -> Option<Method> {
        self.sync_time.get()?.method(&ROUTINES[id])
    }

    /// `requests_idle` says that no request of ours is active.
    fn must_see(&self, id: RoutineId, recording: bool, requests_idle: bool) -> bool {
        let routine = &ROUTINES[id];
        let keeps_tables = routine.tracked
            || match routine.class {
                Class::Watched => true,
                Class::Completion => recording || !requests_idle,
                _ => self.sync_method(id).is_some(),
            };
        // An excluded call may still hide the calls inside it, or start a request whose routine is recorded.
        let matters = !self.excluded.contains(&id) || routine.calls_out || routine.name.starts_with("MPI_Start");
        keeps_tables || (recording && matters)
    }

    /// Makes the call caches and the routes follow what is being recorded now.
    pub fn reroute(&self) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        EPOCH.advance();
        if CONTROL.is_reduced(&self.options) {
            self.ledger.set_flag(flag::PAUSED);
        }
        let (recording, has_counter) = (self.features().recording, clock::has_counter());
        crate::stacks::get().inspect(|stacks| stacks.set_recording(recording));
        // Another thread could be about to enter a request, unless none was ever recorded.
        let is_quiet = !self.threaded.load(Relaxed) || self.sites.all().next().is_none();
        let requests_idle = !recording && is_quiet && REQUESTS.is_idle();
        routes::redirect(|id| match self.must_see(id, recording, requests_idle) {
            false => Destination::Next,
            true if has_counter && self.sync_method(id) != Some(Method::Barrier) => Destination::HotWrapper,
            true => Destination::GeneralWrapper,
        });
    }
}
