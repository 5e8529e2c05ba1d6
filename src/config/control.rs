//! What is being recorded: the start-up settings, as `MPI_Pcontrol` has changed them.

use super::masks;
use fpmpi_profile::model::Options;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const STARTUP_SIZE: u64 = u64::MAX;

/// The level that `MPI_Pcontrol` set last: 0, 1, or the bits of a mask that mean something beside [`Level::MASK`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Level(pub u32);

impl Level {
    const OFF: Self = Self(0);
    const ON: Self = Self(1);
    const NEVER_SET: Self = Self(2);
    const MASK: u32 = 0x100;

    fn of(level: i32) -> Self {
        match level {
            0 => Self::OFF,
            1 => Self::ON,
            mask => Self(Self::MASK | u32::from(mask as u8)),
        }
    }
}

/// It exists before the profile does, since a program may call `MPI_Pcontrol` before `MPI_Init`.
pub static CONTROL: Control = Control {
    level: AtomicU32::new(Level::NEVER_SET.0),
    wait_min_bytes: AtomicU64::new(STARTUP_SIZE),
    halted: AtomicBool::new(false),
};

pub struct Control {
    level: AtomicU32,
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
    fn at(level: Level, options: &Options) -> Self {
        let has = |bits| level.0 as i32 & bits != 0;
        match level {
            Level::NEVER_SET | Level::OFF | Level::ON => Self {
                recording: level == Level::ON || (level == Level::NEVER_SET && options.recording),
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
    /// Takes level 0, level 1 or a mask, with the size that may follow it.
    pub fn set_level(&self, level: i32, wait_min_bytes: Option<u64>) {
        self.wait_min_bytes.store(wait_min_bytes.unwrap_or(STARTUP_SIZE), Relaxed);
        self.level.store(Level::of(level).0, SeqCst);
    }

    /// For the hot path, which needs no order among threads.
    #[inline(always)]
    pub fn level(&self) -> Level {
        Level(self.level.load(Relaxed))
    }

    /// Stops recording for good. The tables are still kept, and the rank still takes its part in sync time and in the
    /// merge.
    pub fn halt(&self) {
        self.halted.store(true, Relaxed);
    }

    pub fn features(&self, options: &Options) -> Features {
        self.features_at(Level(self.level.load(SeqCst)), options)
    }

    pub fn features_at(&self, level: Level, options: &Options) -> Features {
        let features = Features::at(level, options);
        Features { recording: features.recording && !self.halted.load(Relaxed), ..features }
    }

    pub fn wait_min_bytes(&self, options: &Options) -> u64 {
        Some(self.wait_min_bytes.load(Relaxed)).filter(|size| *size != STARTUP_SIZE).unwrap_or(options.wait_min_bytes)
    }

    /// Whether less is being recorded than the profile's options will promise.
    pub fn is_reduced(&self, options: &Options) -> bool {
        let parts = |of: Features| [of.recording, of.sync, of.sync_rooted, of.partners, of.volumes, of.estimates];
        let promised = parts(Features::at(Level::ON, options));
        promised.into_iter().zip(parts(self.features(options))).any(|(promised, now)| promised && !now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn level_one_resumes_the_startup_settings_even_if_recording_began_off() {
        let options = Options { recording: false, volumes: false, ..Options::default() };
        assert!(!Features::at(Level::NEVER_SET, &options).recording);
        let resumed = Features::at(Level::ON, &options);
        assert!(resumed.recording && resumed.partners && !resumed.volumes);
    }

    #[test]
    fn a_mask_replaces_the_startup_settings() {
        let features = Features::at(Level::of(masks::FPMPI_PROF_ON | masks::FPMPI_PROF_DESTS), &Options::default());
        let only_partners = Features {
            recording: true,
            sync: false,
            sync_rooted: false,
            partners: true,
            volumes: false,
            estimates: false,
        };
        assert_eq!(features, only_partners);
        assert!(!Features::at(Level::of(masks::FPMPI_PROF_DESTS), &Options::default()).recording);
    }
}
