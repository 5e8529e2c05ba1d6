//! Tells the files of this launch from those that an earlier launch with the same id left, by their times.
//!
//! No rank returns from `MPI_Init` before all have entered it. So whatever the ranks of this launch write after it is
//! newer than any rank's entry, and whatever an earlier launch wrote is older.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The kernel stamps files by a clock that moves in steps of up to this length.
const CLOCK_STEP: Duration = Duration::from_millis(10);

/// The moment at which this rank entered `MPI_Init`.
#[derive(Clone, Copy)]
pub struct InitEntry(Instant);

pub fn modified(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).ok()?.modified().ok()
}

impl InitEntry {
    pub fn now() -> Self {
        Self(Instant::now())
    }

    /// That moment by the file server's clock, which may differ from this node's. `fresh` is a file that this rank has
    /// just written there.
    pub fn on_clock_of(self, fresh: &Path) -> Option<SystemTime> {
        let written = modified(fresh)?.duration_since(UNIX_EPOCH).ok()?;
        let entered = written.saturating_sub(self.0.elapsed() + CLOCK_STEP);
        let keeps_whole_seconds = written.subsec_nanos() == 0;
        Some(UNIX_EPOCH + if keeps_whole_seconds { Duration::from_secs(entered.as_secs()) } else { entered })
    }
}
