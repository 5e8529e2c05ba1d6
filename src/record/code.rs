//! Where a call meets its thread's [`Sampler`](crate::collectors::Sampler): the rare ways off the hot path.

use super::{Call, Recorder};
use crate::collectors::{self, Site};
use crate::config::CodeSettings;
use crate::guard::catch_panic;

impl Recorder {
    /// Starts to record call paths, functions and cores, as soon as the wall time begins.
    pub fn record_code(&'static self, settings: CodeSettings) {
        collectors::start(&self.ledger, settings, |id| {
            let site = super::even_if_closed()?.sites.by_id(id)?;
            Some(Site { counters: site.counters.site, address: site.key.caller })
        });
    }

    /// Has every call looked up afresh if a library that made some has been closed, since another may take its place.
    pub fn forget_unloaded_sites(&self) {
        if self.ledger.note_unloaded_modules() {
            crate::objects::EPOCH.advance();
        }
    }
}

impl Call<'_> {
    /// Ends the stretch before this call, and gives the moment at which the call is to begin.
    #[cold]
    #[inline(never)]
    pub(super) fn look_before(self, now: u64) -> u64 {
        if self.is_nested() {
            return now;
        }
        let (resolved, state) = (self.resolved(), self.thread_state());
        let look = || state.sampler.before_call(resolved.site_id, now, state.rate.get());
        let (start, work_ticks) = catch_panic(look).unwrap_or((now, 0));
        resolved.counters.site.work_ticks.add(work_ticks);
        catch_panic(|| self.note_gap(now, work_ticks, start));
        start
    }

    #[cold]
    #[inline(never)]
    pub(super) fn look_after(self, start: u64, end: u64) {
        if !self.is_nested() {
            let state = self.thread_state();
            state.sampler.after_call(self.resolved().site_id, start, end, state.rate.get());
            self.note_call(start, end);
        }
    }

    /// The number of this call's path in the ledger, or 0. The call began at `start`, and is still in its wrapper.
    pub fn path(self, start: u64) -> u64 {
        let state = self.thread_state();
        if self.is_nested() {
            0
        } else {
            state.sampler.path_of_call(self.resolved().site_id, start, state.rate.get()).into()
        }
    }
}
