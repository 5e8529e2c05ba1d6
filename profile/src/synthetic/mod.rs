//! Made-up ledgers and profiles, for tests and benchmarks.
//!
//! The ledgers are real bytes in the library's layout, so whatever is made from them passes through the real reader.

mod builder;
mod code;
mod jobs;

pub use builder::{Awaited, Builder, Calls, PROGRAM, START_TICKS, WORLD, nanos, ticks};
pub use code::SampledPath;
pub use jobs::{all_to_all, host_of, stencil, stencil_with_paths};

use crate::merge::Partial;
use crate::model::Profile;

/// The profile of these ranks. Panics if there are none, or if they are not of one job.
pub fn profile(ranks: impl IntoIterator<Item = Builder>) -> Profile {
    let (whole, errors) = Partial::merge_all(ranks.into_iter().map(|rank| rank.partial()));
    assert_eq!(errors, []);
    whole.expect("a profile needs a rank").finish()
}

/// Names every place that has a module as if its offset were a line of `file`, and repeats the analysis.
pub fn name_lines(profile: &mut Profile, file: &str) {
    for location in profile.locations_mut().filter(|location| location.module.is_some()) {
        (location.file, location.line) = (Some(file.into()), Some(location.offset as u32));
    }
    crate::analyze(profile);
}
