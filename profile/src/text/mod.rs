//! `fpmpi_profile.txt`. It depends on the profile alone, so it can be made again from the JSON, byte for byte.
//!
//! Up to the volumes, the order and the labels are FPMPI-2's, and existing parsers rely on them.

mod figures;
mod heading;
mod partners;
mod routines;
mod story;
mod table;
mod timeline;

pub use figures::digit_string;

use crate::model::Profile;
use std::io::{self, Write};

/// Writes the report. It makes many small writes, so give it a buffered writer.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let out: &mut dyn Write = out;
    heading::write(profile, out)?;
    story::write_summary(profile, out)?;
    routines::write_tables(profile, out)?;
    routines::write_details(profile, out)?;
    partners::write(profile, out)?;
    story::write(profile, out)
}
