//! Decides which routines' calls must come to the wrappers at all.

use super::Recorder;
use crate::objects::{EPOCHS, REQUESTS};
use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use crate::os::{clock, heap};
use crate::routes::{self, Destination};
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::sync::Method;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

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

    /// Sends all calls straight to MPI, but for those that other ranks count on us for. It takes no lock or memory.
    pub fn route_past(&self) {
        let is_needed = |id: RoutineId| ROUTINES[id].class == Class::Watched || self.has_added_barriers(id);
        routes::redirect(|id| if is_needed(id) { Destination::GeneralWrapper } else { Destination::Next });
    }

    /// Whether a routine has one, or makes communicators that may.
    fn has_added_barriers(&self, id: RoutineId) -> bool {
        let has_barrier = |id| self.sync_method(id) == Some(Method::Barrier);
        has_barrier(id) || (ROUTINES[id].tracked && (0..ROUTINES.len()).any(has_barrier))
    }

    /// Makes the call caches and the routes follow a start of MPI, which may have changed any setting.
    pub fn reroute(&self) {
        EPOCHS.advance_all();
        self.follow_level();
        self.set_routes();
    }

    /// Points each route at a wrapper, or past it if there is nothing to record or to keep track of.
    #[cold]
    pub(super) fn set_routes(&self) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        on_own_stack(|| {
            let _turn = ONE_AT_A_TIME.lock();
            if heap::has_run_short() {
                self.route_past();
                return;
            }
            // First, so that a thread which switches recording on meanwhile sees that it must come here too.
            self.bypasses_wrappers.store(true, SeqCst);
            let (recording, has_counter) = (self.features().recording, clock::has_counter());
            // Another thread could be about to enter a request, unless none was ever recorded.
            let is_quiet = !self.threaded.load(Relaxed) || self.sites.all().next().is_none();
            let requests_idle = !recording && is_quiet && REQUESTS.is_idle();
            let inlined = if self.trace.get().is_some() { Destination::TracedWrapper } else { Destination::HotWrapper };
            routes::redirect(|id| match self.must_see(id, recording, requests_idle) {
                false => Destination::Next,
                true if has_counter && self.sync_method(id) != Some(Method::Barrier) => inlined,
                true => Destination::GeneralWrapper,
            });
            self.bypasses_wrappers.store(!recording, SeqCst);
        });
    }
}
