//! Hands calls and compute intervals to the thread's [`Sampler`](crate::collectors::Sampler), which inspects a few.

use super::{Call, Recorder};
use crate::collectors::{self, Site};
use crate::config::CollectorSettings;
use crate::objects::EPOCHS;
use fpmpi_profile::ledger::units::Ticks;

impl Recorder {
    /// Starts to record call paths, functions and cores, as soon as the wall time begins.
    pub fn record_code(&'static self, settings: CollectorSettings) {
        collectors::start(&self.ledger, settings, self.rate(), |id| {
            let site = super::even_if_closed()?.sites.by_id(id)?;
            Some(Site { counters: site.counters.site, address: site.key.caller })
        });
    }

    /// Has every call looked up afresh if a library that made some has been closed, since another may take its place.
    pub fn forget_unloaded_sites(&self) {
        if self.ledger.note_unloaded_modules() {
            EPOCHS.advance_all();
        }
    }
}

impl Call<'_> {
    /// Whether the kernel has taken a sample that must be placed inside or outside MPI.
    #[inline(always)]
    pub(super) fn has_samples(self) -> bool {
        self.thread_state().sampler.has_samples()
    }

    /// Has the collectors sample the compute interval that ends `now`. Gives the time at which the call is to begin,
    /// and the interval's ticks.
    #[cold]
    #[inline(never)]
    pub(super) fn sample_compute_interval(self, now: Ticks) -> (Ticks, Ticks) {
        let state = self.thread_state();
        let (start, interval) = state.sampler.before_call(self.resolved().site_id, now, state.rate.get());
        self.note_compute_interval(now, &interval, start);
        (start, interval.ticks)
    }

    pub(super) fn sample_call(self, start: Ticks, end: Ticks) {
        let state = self.thread_state();
        state.sampler.after_call(self.resolved().site_id, start, end, state.rate.get());
        self.note_call(start, end);
    }

    /// The number of this call's path in the ledger, or 0. The call began at `start`, and is still in its wrapper.
    pub fn path(self, start: Ticks) -> u64 {
        let state = self.thread_state();
        if self.is_nested() {
            0
        } else {
            state.sampler.path_of_call(self.resolved().site_id, start, state.rate.get()).into()
        }
    }
}
