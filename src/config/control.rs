//! What is being recorded: the start-up settings, as `MPI_Pcontrol` has changed them.

use super::masks;
use fpmpi_profile::model::Options;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

const NEVER_SET: i32 = -1;
const STARTUP_SIZE: u64 = u64::MAX;

/// It exists before the profile does, since a program may call `MPI_Pcontrol` before `MPI_Init`.
pub static CONTROL: Control = Control {
    level: AtomicI32::new(NEVER_SET),
    wait_min_bytes: AtomicU64::new(STARTUP_SIZE),
    halted: AtomicBool::new(false),
};

pub struct Control {
    level: AtomicI32,
    wait_min_bytes: AtomicU64,
    halted: AtomicBool,
}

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
                recording: has(masks::FPMPI_PROF_ON),
                sync: has(masks::FPMPI_PROF_COLLSYNC),
                sync_rooted: has(masks::FPMPI_PROF_COLLSYNC_ALT),
                partners: has(masks::FPMPI_PROF_DESTS),
                volumes: has(masks::FPMPI_PROF_DESTVOL | masks::FPMPI_PROF_DESTVOL_DETAIL),
                estimates: has(masks::FPMPI_PROF_WAITTIME | masks::FPMPI_PROF_WAITTIME_SIZE),
            },
        }
    }
}

impl Control {
    /// Takes level 0, level 1 or a mask, with the size that may follow it. The answer is whether anything changed.
    pub fn set_level(&self, level: i32, wait_min_bytes: Option<u64>) -> bool {
        let size = wait_min_bytes.unwrap_or(STARTUP_SIZE);
        (self.level.swap(level, Relaxed), self.wait_min_bytes.swap(size, Relaxed)) != (level, size)
    }

    /// Stops recording for good. The tables are still kept, and the rank still takes its part in sync time and in the
    /// merge.
    pub fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    pub fn features(&self, options: &Options) -> Features {
        let features = Features::at(self.level.load(Relaxed), options);
        Features { recording: features.recording && !self.halted.load(Relaxed), ..features }
    }

    pub fn wait_min_bytes(&self, options: &Options) -> u64 {
        Some(self.wait_min_bytes.load(Relaxed)).filter(|size| *size != STARTUP_SIZE).unwrap_or(options.wait_min_bytes)
    }

    /// Whether less is being recorded than the profile's options will promise.
    pub fn is_reduced(&self, options: &Options) -> bool {
        let parts = |of: Features| [of.recording, of.sync, of.sync_rooted, of.partners, of.volumes, of.estimates];
        let promised = parts(Features::at(1, options));
        promised.into_iter().zip(parts(self.features(options))).any(|(promised, now)| promised && !now)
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
        let features = Features::at(masks::FPMPI_PROF_ON | masks::FPMPI_PROF_DESTS, &Options::default());
        let only_partners = Features {
            recording: true,
            sync: false,
            sync_rooted: false,
            partners: true,
            volumes: false,
            estimates: false,
        };
        assert_eq!(features, only_partners);
        assert!(!Features::at(masks::FPMPI_PROF_DESTS, &Options::default()).recording);
    }
}
