//! Brings the ranks' figures together through files: each saves its ledger, and the last to leave merges them.
//!
//! A running rank keeps an empty file in a directory beside the ledgers. Only an empty directory can be removed, and
//! only once, so exactly one rank learns that it was the last.

use crate::ledger::Place;
use crate::messages::say;
use fpmpi_profile::ledger::{Ledger, places};
use fpmpi_profile::merge::Partial;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// One rank reads them all while its job waits, so more are left to the command.
pub const MAX_LEDGERS: usize = 4096;

pub fn sign_in(saved: &Place, rank: u32) -> Option<()> {
    let running = saved.directory().join(places::RUNNING);
    DirBuilder::new().recursive(true).mode(0o700).create(&running).ok()?;
    File::create(running.join(rank.to_string())).ok().map(drop)
}

/// The answer is whether this rank was the last.
pub fn sign_out(saved: &Place, rank: u32) -> bool {
    let running = saved.directory().join(places::RUNNING);
    fs::remove_file(running.join(rank.to_string())).and_then(|()| fs::remove_dir(running)).is_ok()
}

/// For a rank that turns out to gather by messages after all.
pub fn withdraw(saved: &Place, rank: u32) {
    sign_out(saved, rank).then(|| fs::remove_dir(saved.directory()));
}

/// Those that the ranks saved. A copy that the command collected while they ran is older.
pub fn ledgers_in(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let saved = paths.filter(|path| !path.to_string_lossy().ends_with(places::COLLECTED_EXTENSION));
    saved.filter(|path| path.extension().is_some_and(|end| end == places::EXTENSION)).collect()
}

/// For ranks that have not signed in, and are known to be leaving at this moment.
pub fn wait_for_ledgers(directory: &Path, ranks: usize) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while ledgers_in(directory).len() < ranks && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn merge(ledgers: &[PathBuf]) -> Option<Partial> {
    let read = |path: &PathBuf| Ledger::open(path).map_err(|error| say(&format!("{}: {error}", path.display()))).ok();
    let (merged, errors) =
        Partial::merge_all(ledgers.iter().filter_map(read).map(|ledger| Partial::from_ledger(&ledger)));
    errors.iter().for_each(|error| say(&error.to_string()));
    merged
}
