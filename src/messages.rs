//! What the library prints.

use crate::os::process;
use fpmpi_profile::words;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static DEBUG: AtomicBool = AtomicBool::new(false);
static SILENT: AtomicBool = AtomicBool::new(false);

/// For a process whose user has not asked for fpmpi, and may not know of it.
pub fn silence() {
    SILENT.store(true, Relaxed);
}

/// Prints one line on standard error.
pub fn say(message: &str) {
    if SILENT.load(Relaxed) {
        return;
    }
    process::write_error(format!("fpmpi: {}\n", words::safe(message)).as_bytes());
}

pub fn enable_debug() {
    DEBUG.store(true, Relaxed);
}

/// Prints a line under `FPMPI_PROF_DEBUG`.
pub fn debug(message: impl FnOnce() -> String) {
    if DEBUG.load(Relaxed) {
        say(&message());
    }
}
