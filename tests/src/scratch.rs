//! The directories of a job, and what lies in them.

use crate::{Profile, assert_consistent};
use fpmpi_profile::ledger::{Ledger, places};
use fpmpi_profile::merge::Partial;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A job's temporary directories, removed when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Scratch(Arc<tempfile::TempDir>);

impl Default for Scratch {
    fn default() -> Self {
        let scratch = Self(Arc::new(tempfile::tempdir().expect("a temporary directory")));
        for directory in [scratch.work(), scratch.ledgers(), scratch.temporary()] {
            fs::create_dir(directory).expect("a directory in the temporary one");
        }
        scratch
    }
}

impl Scratch {
    /// Where the job starts; empty at first.
    pub fn work(&self) -> PathBuf {
        self.0.path().join("work")
    }

    /// The job's `FPMPI_LEDGER_DIR`.
    pub fn ledgers(&self) -> PathBuf {
        self.0.path().join("ledgers")
    }

    /// The job's `TMPDIR`.
    pub fn temporary(&self) -> PathBuf {
        self.0.path().join("tmp")
    }

    /// The sorted names of the files in and below the directory where the job starts, and of its empty directories.
    pub fn files(&self) -> Vec<String> {
        names_below(&self.work())
    }

    /// Whether some process still works in the directory where the job starts.
    pub fn has_running_ranks(&self) -> bool {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.flat_map(|process| fs::read_link(process.path().join("cwd"))).any(|cwd| cwd == self.work())
    }

    pub(crate) fn ledger_files(&self) -> Vec<String> {
        names_below(&self.ledgers()).into_iter().filter(|name| name.contains('/')).collect()
    }

    /// The profile that the ledgers saved beside the output add up to.
    #[track_caller]
    pub fn merged_ledgers(&self) -> Profile {
        let saved = self.files().into_iter().filter(|name| name.ends_with(places::EXTENSION));
        let ledgers = saved.map(|name| Ledger::open(&self.work().join(name)).expect("a whole ledger"));
        let (merged, errors) = Partial::merge_all(ledgers.map(|ledger| Partial::from_ledger(&ledger)));
        assert!(errors.is_empty(), "{errors:?}");
        let Some(merged) = merged else { panic!("no ledger among {:?}", self.files()) };
        let profile = merged.finish();
        assert_consistent(&profile);
        profile
    }
}

fn names_below(directory: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        match names_below(&entry.path()).as_slice() {
            [] => names.push(name),
            inner => names.extend(inner.iter().map(|inner| format!("{name}/{inner}"))),
        }
    }
    names.sort();
    names
}
