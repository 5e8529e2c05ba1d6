//! The settings for the collectors.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathSetting {
    Off,
    Sampled,
    /// Every call's stack is inspected.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SamplingSetting {
    Off,
    /// Not under a filter of system calls, whose answer may be to kill the process.
    UnlessFiltered,
    On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectorSettings {
    pub paths: PathSetting,
    pub sampling: SamplingSetting,
    pub cores: bool,
    pub io: bool,
    pub transport: bool,
}

impl Default for CollectorSettings {
    fn default() -> Self {
        Self {
            paths: PathSetting::Sampled,
            sampling: SamplingSetting::UnlessFiltered,
            cores: true,
            io: true,
            transport: true,
        }
    }
}
