//! A ledger's files: the node-local one that is mapped, and the copy that is saved beside the output.

use super::Ledger;
use crate::os::files::{self, PrivateDirectory};
use crate::os::{process, signals};
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::ledger::places;
use std::ffi::{CStr, CString, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// How many files a start looks at for stale ones, so that a crowded directory does not delay the job.
const MAX_SWEPT: usize = 1024;

/// A file in a private directory.
pub struct Place {
    pub(super) directory: CString,
    pub(super) name: CString,
}

impl Place {
    pub fn new(directory: &Path, job: u64, rank: u32) -> Option<Self> {
        let name = places::file_name(job, rank, std::process::id());
        Some(Self { directory: CString::new(directory.as_os_str().as_bytes()).ok()?, name: CString::new(name).ok()? })
    }

    pub fn directory(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.directory.to_bytes()))
    }

    /// Removes the file. This is safe in a signal handler.
    pub fn remove(&self) {
        if let Ok(directory) = PrivateDirectory::open_existing(&self.directory) {
            directory.remove(&self.name);
        }
    }
}

/// Removes old ledgers whose processes have ended.
fn sweep(directory: &CStr) -> Option<()> {
    PrivateDirectory::open_existing(directory).ok()?;
    for entry in std::fs::read_dir(OsStr::from_bytes(directory.to_bytes())).ok()?.flatten().take(MAX_SWEPT) {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let pid = entry.file_name().to_str().and_then(places::pid_in);
        if pid
            .is_some_and(|pid| age().is_some_and(|age| age > places::STALE_AFTER) && process::start_time(pid).is_none())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Some(())
}

/// Where a rank may keep its ledger, best first, each cleared of stale ones. `chosen` is `FPMPI_LEDGER_DIR`.
pub fn node_local_places(chosen: Option<&Path>, job: u64, rank: u32) -> Vec<Place> {
    let directories = places::live_directories(chosen.map(Path::as_os_str), process::uid());
    let places = directories.iter().filter_map(|directory| Place::new(directory, job, rank));
    places.inspect(|place| _ = sweep(&place.directory)).collect()
}

/// All that saving needs, made ready beforehand because a signal handler may not allocate.
pub struct SavedCopy {
    pub place: Place,
    drafts: AtomicU32,
    has_saved: AtomicBool,
}

impl SavedCopy {
    pub fn new(place: Place) -> Self {
        Self { place, drafts: 0.into(), has_saved: false.into() }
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
        let directory = PrivateDirectory::open(&self.place.directory)?;
        let written = signals::without_write_signals(|| ledger.copy_to(&mut directory.create(draft)?, ending, code));
        written.and_then(|()| directory.rename(draft, &self.place.name)).inspect_err(|_| {
            directory.remove(draft);
            files::remove_empty_directory(&self.place.directory);
        })
    }

    /// Saves a ledger that will not change again, and then drops the node-local one. The first ending stands.
    pub fn write_last(&self, ledger: &Ledger, ending: u64, code: u64) -> io::Result<()> {
        let header = ledger.header;
        if header.ending.get() == ending::NONE {
            header.ending_code.set(code);
            header.ending.set(ending);
        }
        self.write(ledger, header.ending.get(), header.ending_code.get())?;
        ledger.file.iter().for_each(Place::remove);
        Ok(())
    }

    pub fn remove(&self) {
        if self.has_saved.load(Relaxed) {
            self.place.remove();
            files::remove_empty_directory(&self.place.directory);
        }
    }
}
