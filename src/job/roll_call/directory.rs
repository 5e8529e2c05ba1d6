//! The directories in which nodes may meet, on a real file system.

use super::meeting::Directory;
use crate::job::file_clock::{InitEntry, modified};
use crate::os::process;
use fpmpi_profile::log;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

/// How the name of a launch's directory begins.
const PREFIX: &str = ".fpmpi-roll-call.";

/// A roll call lasts for seconds, so an older directory was left by a job that was killed, or will not be read again.
const STALE_AFTER: Duration = Duration::from_secs(3600);
/// How many names a sweep looks at, so that a crowded directory costs little.
const MAX_SWEPT: usize = 1024;

/// A place that all nodes may see.
#[derive(Clone)]
pub enum Parent {
    /// A centre's log, in which each user has a directory.
    Log(PathBuf),
    Home(PathBuf),
    /// The name of the profile, which may also be that of a directory.
    Output(PathBuf),
}

impl Parent {
    /// Neither a log nor a home is ever made: where one is missing, a file system may not be mounted.
    fn prepare(&self) -> io::Result<PathBuf> {
        match self {
            Self::Log(log) => log::make_user_directory(log, process::uid()),
            Self::Home(home) => {
                let cache = home.join(".cache");
                let _ = fs::create_dir(&cache);
                Ok(cache)
            }
            Self::Output(path) => {
                let directory = if path.is_dir() { path.clone() } else { crate::job::output::directory_of(path) };
                fs::create_dir_all(&directory)?;
                Ok(directory)
            }
        }
    }
}

pub struct SharedDirectory {
    parent: Parent,
    name: String,
    entry: InitEntry,
    /// Set once it is known to be a directory of this user's.
    path: Option<PathBuf>,
}

impl SharedDirectory {
    /// Nothing is touched until it is opened.
    pub fn new(parent: Parent, launch: u64, ranks: u32, entry: InitEntry) -> Self {
        Self { parent, name: format!("{PREFIX}{launch:016x}.{ranks}"), entry, path: None }
    }

    fn file(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self.path.as_ref().ok_or(io::ErrorKind::NotFound)?.join(name))
    }

    /// Removes the directory if it is empty, which the last node to clear its files finds it to be.
    pub fn remove_if_empty(&self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_dir(path);
        }
    }

    /// Removes the directories of earlier launches that lie beside this one.
    pub fn sweep(&self) {
        let Some(parent) = self.path.as_ref().and_then(|path| path.parent()) else { return };
        for entry in fs::read_dir(parent).into_iter().flatten().flatten().take(MAX_SWEPT) {
            if !entry.file_name().to_string_lossy().starts_with(PREFIX) {
                continue;
            }
            let is_ours = entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == process::uid());
            let age = modified(&entry.path()).and_then(|time| time.elapsed().ok());
            if is_ours && age.is_some_and(|age| age > STALE_AFTER) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

impl Directory for SharedDirectory {
    fn open(&mut self) -> io::Result<()> {
        let path = self.parent.prepare()?.join(&self.name);
        log::make_private(&path, process::uid())?;
        self.path = Some(path);
        Ok(())
    }

    fn revalidate(&mut self) {
        // NFS asks the server whenever a directory is opened.
        let _ = self.file("").and_then(File::open);
    }

    fn list(&mut self) -> Vec<String> {
        let entries = self.file("").and_then(fs::read_dir).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    fn link(&mut self, name: &str, content: &str) -> io::Result<()> {
        symlink(content, self.file(name)?)
    }

    fn read_link(&mut self, name: &str) -> Option<String> {
        self.file(name).and_then(fs::read_link).ok()?.into_os_string().into_string().ok()
    }

    fn write(&mut self, name: &str, content: &str) -> io::Result<()> {
        fs::write(self.file(name)?, content)
    }

    fn read(&mut self, name: &str) -> Option<String> {
        self.file(name).and_then(fs::read_to_string).ok()
    }

    fn remove(&mut self, name: &str) {
        let _ = self.file(name).and_then(fs::remove_file);
    }

    fn is_of_this_launch(&mut self, name: &str, fresh: &str) -> bool {
        let (Ok(path), Ok(fresh)) = (self.file(name), self.file(fresh)) else { return false };
        self.entry.on_clock_of(&fresh).zip(modified(&path)).is_some_and(|(entered, made)| made >= entered)
    }
}
