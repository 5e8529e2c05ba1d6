//! `fpmpi diff` and `fpmpi scaling`: several profiles side by side.

mod best_count;
mod causes;
mod changes;
mod diff;
mod gate;
mod growth;
mod paths;
mod plot;
mod scaling;
mod sites;
#[cfg(test)]
pub mod tests;

pub use diff::{DiffArgs, diff};
pub use scaling::{ScalingArgs, scaling};

use crate::input;
use crate::render::output::Destination;
use anyhow::Result;
use fpmpi_profile::model::Profile;
use std::path::Path;

/// Reads the profile that `given` means, and gives its file's name for messages.
fn open(given: &Path, output: &Destination) -> Result<(String, Profile)> {
    let path = input::find(Some(given))?;
    output.spare(&path)?;
    output.spare(&path.with_extension("txt"))?;
    Ok((input::shown(&path), input::load(&path)?))
}
