//! Reads the ledgers in a set of directories.

use super::Entry;
use crate::files;
use crate::input::shown;
use fpmpi_profile::ledger::places::{EXTENSION, SAVED_PREFIX, live_directories};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[derive(Default)]
pub struct Search {
    pub entries: Vec<Entry>,
    /// Files and directories that could not be used, and why.
    pub skipped: Vec<(PathBuf, String)>,
    visited: HashSet<PathBuf>,
}

impl Search {
    /// Begins with this user's ledgers on this node.
    pub fn of_this_node() -> Self {
        let mut search = Self::default();
        let uid = nix::unistd::geteuid().as_raw();
        let chosen = env::var_os("FPMPI_LEDGER_DIR").map(|base| files::with_home(base.into()).into_os_string());
        for directory in live_directories(chosen.as_deref(), uid) {
            // Anyone can make a directory of that name.
            match files::check_own_directory(&directory) {
                Ok(()) => search.visit(&directory, true),
                Err(_) if directory.symlink_metadata().is_err() => {}
                Err(error) => search.skipped.push((directory, error.to_string())),
            }
        }
        search
    }

    /// Adds the ledgers in `directory` and in the directories of ledgers inside it.
    pub fn add(&mut self, directory: &Path) {
        self.visit(directory, false);
    }

    /// A message for each skipped path that `matters`.
    pub fn complaints(&self, matters: impl Fn(&Path) -> bool) -> Vec<String> {
        let skipped = self.skipped.iter().filter(|(path, _)| matters(path));
        skipped.map(|(path, reason)| format!("skipped {}: {reason}", shown(path))).collect()
    }

    fn visit(&mut self, directory: &Path, node_local: bool) {
        let Ok(directory) = directory.canonicalize() else { return };
        if !directory.is_dir() || !self.visited.insert(directory.clone()) {
            return;
        }
        let listing = match fs::read_dir(&directory) {
            Ok(listing) => listing,
            Err(error) => return self.skipped.push((directory, error.to_string())),
        };
        for item in listing.flatten() {
            let (path, Ok(kind)) = (item.path(), item.file_type()) else { continue };
            if kind.is_dir() && (holds_ledgers(&path) || holds_ledgers(&directory)) {
                self.visit(&path, node_local);
            } else if path.extension().is_some_and(|extension| extension == EXTENSION) {
                self.read(path, kind.is_file(), node_local);
            }
        }
    }

    fn read(&mut self, path: PathBuf, is_file: bool, node_local: bool) {
        if !is_file {
            return self.skipped.push((path, "it is not a plain file".into()));
        }
        match Entry::read(&path, node_local) {
            Ok(entry) => self.entries.push(entry),
            // Its rank has just finished.
            Err(_) if !path.exists() => {}
            Err(error) => self.skipped.push((path, error.to_string())),
        }
    }
}

/// Whether it is named like a directory of saved ledgers, or like a node-local one.
pub fn holds_ledgers(directory: &Path) -> bool {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(SAVED_PREFIX) || name.strip_prefix("fpmpi-").is_some_and(|uid| uid.parse::<u32>().is_ok())
}
