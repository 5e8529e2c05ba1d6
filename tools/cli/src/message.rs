//! The command's own words, which go to standard error.

use std::fmt::Display;
use std::io::Write;

/// A closed terminal must not stop a recovery or change an exit status, so a failed write is ignored.
pub fn say(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "fpmpi: {text}");
}

/// For what must stand out from a job's own output.
pub fn warn(text: impl Display) {
    let style = clap::builder::styling::AnsiColor::Red.on_default().bold();
    say(format_args!("{style}{text}{style:#}"));
}
