//! Reads every file of a log, on several threads and in a fixed order.

use super::dates::Dates;
use crate::input::shown;
use crate::message::say;
use anyhow::{Context, Result};
use fpmpi_profile::log::{self, Accounting};
use fpmpi_profile::words;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// How many files are read before their jobs are handed on, which bounds the memory.
const BATCH_FILES: usize = 2048;

/// Reading mostly waits for a file server, so this many help even on few cores.
const THREADS: usize = 8;

/// A log has three levels. More allow for a directory that holds the logs of several clusters.
const MAX_DEPTH: usize = 8;

/// What was left out of the sums.
#[derive(Clone, Copy, Default)]
pub struct Skipped {
    pub files: u64,
    /// Directories that this user may not read.
    pub private_directories: u64,
}

impl Skipped {
    fn name(&mut self, path: &Path, reason: impl Display) {
        self.files += 1;
        say(format!("skipped {}: {}", shown(path), words::safe(&reason.to_string())));
    }
}

pub fn each_job(
    directory: &Path,
    dates: &Dates,
    mut take: impl FnMut(&Path, Accounting) -> Result<()>,
) -> Result<Skipped> {
    fs::read_dir(directory).with_context(|| format!("cannot list {}", shown(directory)))?;
    let walk = WalkDir::new(directory).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut entries = walk.into_iter().filter_entry(|entry| entry.depth() == 0 || is_wanted(entry, dates)).peekable();
    let readers =
        ThreadPoolBuilder::new().num_threads(THREADS).build().context("cannot start threads to read the log")?;
    let mut skipped = Skipped::default();
    while entries.peek().is_some() {
        let batch = entries.by_ref().take(BATCH_FILES);
        let paths: Vec<_> = batch.filter_map(|entry| file_to_read(entry, &mut skipped)).collect();
        let jobs: Vec<_> = readers.install(|| paths.par_iter().map(|path| log::read_accounting(path)).collect());
        for (path, job) in paths.iter().zip(jobs) {
            match job {
                Ok(job) if dates.holds(&job.date) => take(path, job)?,
                Ok(_) => {}
                Err(reason) => skipped.name(path, reason),
            }
        }
    }
    Ok(skipped)
}

/// Hidden names are those of files that are not yet whole.
fn is_wanted(entry: &DirEntry, dates: &Dates) -> bool {
    let name = entry.file_name().to_string_lossy();
    !name.starts_with('.') && name.strip_prefix(log::DATE_PREFIX).is_none_or(|day| dates.holds(day))
}

fn file_to_read(entry: walkdir::Result<DirEntry>, skipped: &mut Skipped) -> Option<PathBuf> {
    match entry {
        Ok(entry) if entry.depth() == 0 => {}
        Ok(entry) if entry.file_type().is_symlink() => skipped.name(entry.path(), "it is a link"),
        Ok(entry) if entry.file_type().is_dir() && entry.depth() < MAX_DEPTH => {}
        Ok(entry) if entry.file_type().is_dir() => skipped.name(entry.path(), "it lies too deep"),
        Ok(entry) if entry.file_name().to_string_lossy().ends_with(log::SUFFIX) => return Some(entry.into_path()),
        Ok(entry) => skipped.name(entry.path(), format_args!("its name does not end in {}", log::SUFFIX)),
        Err(error) => match (error.path(), error.io_error()) {
            (_, Some(cause)) if cause.kind() == ErrorKind::PermissionDenied => skipped.private_directories += 1,
            (Some(path), Some(cause)) => skipped.name(path, cause),
            (path, _) => skipped.name(path.unwrap_or(Path::new("a file")), &error),
        },
    }
    None
}
