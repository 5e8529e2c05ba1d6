//! Moves and removes the ledgers of a job. A file goes only when what it holds is safe elsewhere.

use crate::files;
use crate::input::shown;
use crate::ledgers::Job;
use anyhow::{Context, Result};
use fpmpi_profile::ledger::places::{COLLECTED_EXTENSION, EXTENSION, RUNNING, SAVED_PREFIX, saved_directory};
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Copies the job's node-local ledgers below `directory`, which outlives the node, and removes those whose ranks have
/// ended. Returns where the ledgers are.
pub fn bring_to(job: &Job, directory: &Path) -> Result<PathBuf> {
    let mut kept = job.first().path.parent().unwrap_or(directory).to_owned();
    for entry in job.ranks.iter().filter(|entry| entry.node_local) {
        kept = saved_directory(directory, entry.facts.job);
        let copy = kept.join(entry.path.file_name().unwrap_or_default()).with_extension(COLLECTED_EXTENSION);
        let has_ended = entry.is_known_to_have_ended();
        let bring = || -> Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&kept)?;
            files::check_own_directory(&kept)?;
            Ok(files::replace(&copy, &fs::read(&entry.path)?, 0o600)?)
        };
        bring().with_context(|| format!("cannot copy {} to {}", shown(&entry.path), shown(&kept)))?;
        if has_ended {
            let _ = fs::remove_file(&entry.path);
        }
    }
    Ok(kept)
}

/// Failures are ignored: the directory may be a colleague's, and a ledger that stays does no harm.
pub fn remove(job: &Job) {
    for path in job.paths() {
        let _ = fs::remove_file(path);
    }
    let is_saved =
        |directory: &&Path| directory.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SAVED_PREFIX));
    let used = job.paths().filter_map(Path::parent).filter(is_saved).map(Path::to_owned);
    // A rank that was killed while it saved has left an empty directory, or half a file under another extension.
    let begun = job.first().output_directories().map(|output| saved_directory(&output, job.first().facts.job));
    let begun = begun.filter(|directory| files::check_own_directory(directory).is_ok());
    for directory in used.chain(begun).collect::<BTreeSet<_>>() {
        let listing = fs::read_dir(&directory).into_iter().flatten().flatten().map(|item| item.path());
        for torn in listing.filter(|path| job.could_own(path) && path.extension().is_none_or(|end| end != EXTENSION)) {
            let _ = fs::remove_file(torn);
        }
        let _ = fs::remove_dir_all(directory.join(RUNNING));
        let _ = fs::remove_dir(directory);
    }
}
