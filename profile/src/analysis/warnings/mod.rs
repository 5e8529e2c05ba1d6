//! Facts about a job that are wrong whatever they cost.

mod launch;
mod memory;
mod mistakes;

use crate::model::{Profile, Warning};

/// The gravest first.
pub fn of(profile: &Profile) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(launch::mismatch(profile));
    warnings.extend(mistakes::of(profile));
    warnings.extend(memory::of(profile));
    warnings.extend(launch::unoptimized_build(profile));
    warnings.extend(launch::shared_physical_core(profile));
    warnings
}
