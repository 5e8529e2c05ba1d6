//! Brings the ranks' figures together through files: each saves its ledger, and the last to leave merges them.
//!
//! While a node has running ranks, it keeps a marker in a directory beside the ledgers. Only an empty directory can be
//! removed, and only once, so exactly one rank learns that it was the last.

use super::errand::Errand;
use super::file_clock::modified;
use crate::messages::say;
use fpmpi_profile::ledger::{Ledger, places};
use fpmpi_profile::merge::Partial;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

/// One rank reads them all while its job waits, so more are left to the command.
pub const MAX_LEDGERS: usize = 4096;

/// How long a rank waits for its node's marker to be made: at its start, and again at its end.
const MARKER_AT_START: Duration = Duration::from_millis(500);
const MARKER_AT_END: Duration = Duration::from_secs(10);

/// The running ranks of a node: their number in the upper half, and in the lower the rank that made the marker.
#[derive(Default, FromBytes, IntoBytes, KnownLayout)]
#[repr(transparent)]
pub struct NodeTally(AtomicU64);

const ONE_RANK: u64 = 1 << 32;

/// A running rank of a job that gathers by files.
pub struct SignedIn {
    running: PathBuf,
    tally: &'static NodeTally,
    /// Only the node's first rank makes the marker.
    marking: Option<Errand<()>>,
}

impl SignedIn {
    /// `directory` is where the job's ledgers will be saved.
    pub fn new(directory: &Path, tally: &'static NodeTally, rank: u32) -> Self {
        let running = directory.join(places::RUNNING);
        let counted = |word| Some(if word < ONE_RANK { ONE_RANK | u64::from(rank) } else { word + ONE_RANK });
        let mut marking = None;
        if tally.0.fetch_update(SeqCst, SeqCst, counted).is_ok_and(|earlier| earlier < ONE_RANK) {
            let running = running.clone();
            let errand = Errand::start(move || {
                let _ = DirBuilder::new().recursive(true).mode(0o700).create(&running);
                let _ = File::create(running.join(rank.to_string()));
            });
            errand.wait(MARKER_AT_START);
            marking = Some(errand);
        }
        Self { running, tally, marking }
    }

    /// The answer is whether this rank was the last. Markers older than `launched` are of a job that was killed.
    pub fn sign_out(self, launched: Option<SystemTime>) -> bool {
        if let Some(marking) = &self.marking {
            marking.wait(MARKER_AT_END);
        }
        let word = self.tally.0.fetch_sub(ONE_RANK, SeqCst);
        if word >= 2 * ONE_RANK || fs::remove_file(self.running.join((word as u32).to_string())).is_err() {
            return false;
        }
        loop {
            match fs::remove_dir(&self.running) {
                Ok(()) => return true,
                Err(error) if error.kind() == ErrorKind::NotFound => return false,
                Err(_) => {}
            }
            // One marker of this launch is proof enough that another node will come here later.
            let Some(Ok(marker)) = fs::read_dir(&self.running).ok().and_then(|mut markers| markers.next()) else {
                return false;
            };
            let is_stale = launched.zip(modified(&marker.path())).is_some_and(|(launched, made)| made < launched);
            if !is_stale || fs::remove_file(marker.path()).is_err() {
                return false;
            }
        }
    }

    /// For a rank that turns out to gather by messages after all.
    pub fn withdraw(self) {
        let directory = self.running.with_file_name("");
        let errand = Errand::start(move || self.sign_out(None) && fs::remove_dir(directory).is_ok());
        errand.wait(MARKER_AT_START);
    }
}

/// The latest ledger that each rank has saved, unless it is older than `launched`. A copy that the command collected
/// while the rank ran is older than the rank's own.
pub fn ledgers_in(directory: &Path, launched: Option<SystemTime>) -> Vec<PathBuf> {
    let mut by_rank = BTreeMap::<u32, (SystemTime, PathBuf)>::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let rank = places::rank_in(&name).filter(|_| !name.ends_with(places::COLLECTED_EXTENSION));
        let (Some(rank), Some(saved)) = (rank, modified(&entry.path())) else { continue };
        let earliest = by_rank.get(&rank).map(|(other, _)| *other).or(launched);
        if earliest.is_none_or(|earliest| saved >= earliest) {
            by_rank.insert(rank, (saved, entry.path()));
        }
    }
    by_rank.into_values().map(|(_, path)| path).collect()
}

/// For ranks that have not signed in, and are known to be leaving at this moment.
pub fn wait_for_ledgers(directory: &Path, ranks: usize) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while ledgers_in(directory, None).len() < ranks && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn merge(ledgers: &[PathBuf]) -> Option<Partial> {
    let read = |path: &PathBuf| Ledger::open(path).map_err(|error| say(&format!("{}: {error}", path.display()))).ok();
    let (merged, errors) =
        Partial::merge_all(ledgers.iter().filter_map(read).map(|ledger| Partial::from_ledger(&ledger)));
    for error in errors {
        say(&error.to_string());
    }
    merged
}
