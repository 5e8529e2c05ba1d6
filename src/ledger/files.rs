//! A ledger's files: the node-local one that is mapped, and the copy that is saved beside the output.

use super::Ledger;
use crate::os::files::{self, PrivateDirectory};
use crate::os::{process, signals};
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::ledger::liveness::Liveness;
use fpmpi_profile::ledger::places;
use fpmpi_profile::store::sync_and_close;
use std::ffi::{CStr, CString, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// How many files a start looks at for stale ones, so that a crowded directory does not delay the job.
const MAX_SWEPT: usize = 1024;

/// A file in a private directory.
pub struct LedgerPath {
    pub(super) directory: CString,
    pub(super) name: CString,
}

impl LedgerPath {
    pub fn new(directory: &Path, job: u64, rank: u32) -> Option<Self> {
        let name = places::file_name(job, rank, std::process::id());
        Some(Self { directory: CString::new(directory.as_os_str().as_bytes()).ok()?, name: CString::new(name).ok()? })
    }

    pub fn directory(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.directory.to_bytes()))
    }

    pub fn path(&self) -> PathBuf {
        self.directory().join(OsStr::from_bytes(self.name.to_bytes()))
    }

    /// Removes the file. This is safe in a signal handler.
    pub fn remove(&self) {
        if let Ok(directory) = PrivateDirectory::open_existing(&self.directory) {
            directory.remove(&self.name);
        }
    }
}

fn has_ledger_of(directory: &CStr, job: &str) -> bool {
    let mut entries = std::fs::read_dir(OsStr::from_bytes(directory.to_bytes())).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().as_bytes().starts_with(job.as_bytes()))
}

/// Removes old ledgers whose processes have ended.
fn sweep(directory: &CStr) -> Option<()> {
    PrivateDirectory::open_existing(directory).ok()?;
    for entry in std::fs::read_dir(OsStr::from_bytes(directory.to_bytes())).ok()?.flatten().take(MAX_SWEPT) {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let (path, is_ledger) = (entry.path(), entry.file_name().to_str().and_then(places::pid_in).is_some());
        let is_running = || {
            let ledger = fpmpi_profile::ledger::Ledger::open(&path);
            ledger.is_ok_and(|ledger| Liveness::of(&ledger.facts, Some(&path)) == Liveness::Running)
        };
        if is_ledger && age().is_some_and(|age| age > places::STALE_AFTER) && !is_running() {
            let _ = std::fs::remove_file(&path);
        }
        let is_board = path.extension().is_some_and(|extension| extension == places::NODE_BOARD_EXTENSION);
        if is_board && age().is_some_and(|age| age > places::NODE_BOARD_STALE_AFTER) {
            let _ = std::fs::remove_file(&path);
        }
        // A job that only logs saves its ledgers here, and where no epilog runs they would stay for good. While it
        // runs, it has a node-local ledger that is named after it too.
        let job = entry.file_name().to_str().and_then(|name| Some(name.strip_prefix(places::SAVED_PREFIX)?.to_owned()));
        if job.is_some_and(|job| age().is_some_and(|age| age > places::STALE_AFTER) && !has_ledger_of(directory, &job))
        {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    Some(())
}

/// Where a rank may keep its ledger, best first, each cleared of stale ones. `chosen` is `FPMPI_LEDGER_DIR`.
pub fn node_local_places(chosen: Option<&Path>, job: u64, rank: u32) -> Vec<LedgerPath> {
    let directories = places::live_directories(chosen.map(Path::as_os_str), process::uid());
    let paths: Vec<_> = directories.iter().filter_map(|directory| LedgerPath::new(directory, job, rank)).collect();
    for path in &paths {
        sweep(&path.directory);
    }
    paths
}

/// All that saving needs, made ready beforehand because a signal handler may not allocate.
pub struct SavedCopy {
    pub place: LedgerPath,
    /// The directories that the place lies in, innermost first.
    ancestors: Vec<CString>,
    /// A centre's epilog looks for the ledgers of unfinished ranks on the node, and would not find this copy.
    leaves_one_for_epilog: bool,
    drafts: AtomicU32,
    has_saved: AtomicBool,
}

impl SavedCopy {
    pub fn new(place: LedgerPath, leaves_one_for_epilog: bool) -> Self {
        let ancestors = place.directory().ancestors().skip(1);
        let ancestors = ancestors.filter_map(|directory| CString::new(directory.as_os_str().as_bytes()).ok()).collect();
        Self { place, ancestors, leaves_one_for_epilog, drafts: 0.into(), has_saved: false.into() }
    }

    fn open_directory(&self) -> io::Result<PrivateDirectory> {
        match PrivateDirectory::open(&self.place.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                for directory in self.ancestors.iter().rev() {
                    files::make_directory(directory);
                }
                PrivateDirectory::open(&self.place.directory)
            }
            opened => opened,
        }
    }

    /// This is safe in a signal handler, also one that interrupts another save.
    pub fn write(&self, ledger: &Ledger, ending: u64, code: u64) -> io::Result<()> {
        ledger.stamp();
        self.has_saved.store(true, Relaxed);
        let mut name = [0; 128];
        let mut rest = &mut name[..];
        rest.write_all(self.place.name.to_bytes())?;
        write!(rest, ".{}.part", self.drafts.fetch_add(1, Relaxed))?;
        let draft = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let directory = self.open_directory()?;
        let store = || {
            let mut file = directory.create(draft)?;
            ledger.copy_to(&mut file, ending, code)?;
            // The name comes first, because SIGKILL may follow a signal sooner than a disk answers.
            directory.rename(draft, &self.place.name)?;
            sync_and_close(file).inspect_err(|_| directory.remove(&self.place.name))
        };
        signals::without_write_signals(store).inspect_err(|_| {
            directory.remove(draft);
            files::remove_empty_directory(&self.place.directory);
        })
    }

    /// Saves a ledger that will not change again, and then drops the node-local one.
    pub fn write_last(&self, ledger: &Ledger) -> io::Result<()> {
        let header = ledger.header;
        self.write(ledger, header.ending.get(), header.ending_code.get())?;
        if let Some(file) = &ledger.file
            && (!self.leaves_one_for_epilog || header.ending.get() == ending::FINALIZE)
        {
            file.remove();
        }
        Ok(())
    }

    pub fn remove(&self) {
        if self.has_saved.load(Relaxed) {
            self.place.remove();
            files::remove_empty_directory(&self.place.directory);
        }
    }
}
