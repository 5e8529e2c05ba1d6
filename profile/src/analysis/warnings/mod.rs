//! Facts about a job that are wrong whatever they cost.

mod memory;
mod mistakes;

use crate::model::{Profile, Warning};

/// The gravest first.
pub fn of(profile: &Profile) -> Vec<Warning> {
    let mut warnings = mistakes::of(profile);
    warnings.extend(memory::of(profile));
    warnings
}
