//! What is being recorded: the start-up settings, as `MPI_Pcontrol` has changed them.

use super::{EPOCH, Recorder};
use crate::api;
use crate::routines::{Class, ROUTINES, RoutineId};
use fpmpi_profile::ledger::layout::flag;
use fpmpi_profile::model::Options;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

const NEVER_SET: i32 = -1;
const STARTUP_SIZE: u64 = u64::MAX;

static LEVEL: AtomicI32 = AtomicI32::new(NEVER_SET);
static WAIT_MIN_BYTES: AtomicU64 = AtomicU64::new(STARTUP_SIZE);
static HALTED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    pub recording: bool,
    pub sync: bool,
    pub sync_rooted: bool,
    pub partners: bool,
    pub volumes: bool,
    pub estimates: bool,
}

impl Features {
    fn at(level: i32, options: &Options) -> Self {
        let has = |bits| level & bits != 0;
        match level {
            NEVER_SET | 0 | 1 => Self {
                recording: level == 1 || (level == NEVER_SET && options.recording),
                sync: options.sync,
                sync_rooted: options.sync_rooted,
                partners: options.partners,
                volumes: options.volumes,
                estimates: options.wait_estimates,
            },
            _ => Self {
                recording: has(api::FPMPI_PROF_ON),
                sync: has(api::FPMPI_PROF_COLLSYNC),
                sync_rooted: has(api::FPMPI_PROF_COLLSYNC_ALT),
                partners: has(api::FPMPI_PROF_DESTS),
                volumes: has(api::FPMPI_PROF_DESTVOL | api::FPMPI_PROF_DESTVOL_DETAIL),
                estimates: has(api::FPMPI_PROF_WAITTIME | api::FPMPI_PROF_WAITTIME_SIZE),
            },
        }
    }
}

/// Takes level 0, level 1 or a mask, with the size that may follow it. The answer is whether anything changed.
pub fn set_level(level: i32, wait_min_bytes: Option<u64>) -> bool {
    let size = wait_min_bytes.unwrap_or(STARTUP_SIZE);
    let changed = (LEVEL.swap(level, Relaxed), WAIT_MIN_BYTES.swap(size, Relaxed)) != (level, size);
    if changed {
        EPOCH.advance();
    }
    changed
}

/// Stops recording for good. The tables are still kept, and the rank still takes its part in settling and merging.
pub fn halt() {
    HALTED.store(true, Relaxed);
    EPOCH.advance();
}

impl Recorder {
    pub fn features(&self) -> Features {
        let features = Features::at(LEVEL.load(Relaxed), &self.options);
        Features { recording: features.recording && !HALTED.load(Relaxed), ..features }
    }

    pub fn wait_min_bytes(&self) -> u64 {
        Some(WAIT_MIN_BYTES.load(Relaxed)).filter(|size| *size != STARTUP_SIZE).unwrap_or(self.options.wait_min_bytes)
    }

    /// Marks the ledger if less is being recorded than the profile's options will promise.
    pub fn note_pause(&self) {
        let parts = |of: Features| [of.recording, of.sync, of.sync_rooted, of.partners, of.volumes, of.estimates];
        let promised = parts(Features::at(1, &self.options));
        if promised.into_iter().zip(parts(self.features())).any(|(promised, now)| promised && !now) {
            self.ledger.set_flag(flag::PAUSED);
        }
    }

    /// Whether a routine's calls must come to us at all. `requests_idle` says that no request of ours is active.
    pub fn must_see(&self, id: RoutineId, features: Features, requests_idle: bool) -> bool {
        let routine = &ROUTINES[id];
        let keeps_tables = routine.tracked
            || match routine.class {
                Class::Watched => true,
                Class::Completion => features.recording || !requests_idle,
                _ => crate::job::settle::method(routine).is_some(),
            };
        // An excluded call may still hide the calls inside it, or start a request whose routine is recorded.
        let matters = !self.excluded.contains(&id) || routine.calls_out || routine.name.starts_with("MPI_Start");
        keeps_tables || (features.recording && matters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn level_one_resumes_the_startup_settings_even_if_recording_began_off() {
        let options = Options { recording: false, volumes: false, ..Options::default() };
        assert!(!Features::at(NEVER_SET, &options).recording);
        let resumed = Features::at(1, &options);
        assert!(resumed.recording && resumed.partners && !resumed.volumes);
    }

    #[test]
    fn a_mask_replaces_the_startup_settings() {
        let features = Features::at(api::FPMPI_PROF_ON | api::FPMPI_PROF_DESTS, &Options::default());
        let only_partners = Features {
            recording: true,
            sync: false,
            sync_rooted: false,
            partners: true,
            volumes: false,
            estimates: false,
        };
        assert_eq!(features, only_partners);
        assert!(!Features::at(api::FPMPI_PROF_DESTS, &Options::default()).recording);
    }
}
