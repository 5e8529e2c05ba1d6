//! Joins the parts of a job that the epilogs of its nodes bring, in any order and at any time.
//!
//! A job has a hidden directory `ID-RANKS-MIN_WALL_MS` in its user's part of the log, and each node puts one file
//! `FIRST_RANK-COUNT` there. So a listing tells whether all ranks are in, and whoever first renames the directory
//! merges it.

use crate::input::shown;
use crate::message::say;
use fpmpi_profile::ledger::Facts;
use fpmpi_profile::log::{self, Record};
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, process};

const DIRECTORY: &str = ".parts";

/// A node that has brought nothing this long after the others has crashed, or ran no profiled rank.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct Parts<'a> {
    log: &'a Path,
    uid: u32,
}

/// The field of a name above, which may have an extension from being claimed.
fn field(path: &Path, index: usize) -> Option<u64> {
    path.file_name()?.to_str()?.split(['-', '.']).nth(index)?.parse().ok()
}

/// Without the hidden ones, which are still being written.
fn listing(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    Ok(entries
        .iter()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        .map(|it| it.path())
        .collect())
}

impl<'a> Parts<'a> {
    pub fn of(log: &'a Path) -> Self {
        Self { log, uid: nix::unistd::geteuid().as_raw() }
    }

    /// Logs a job, unless it was too short or is there already.
    pub fn log(&self, profile: &Profile, min_wall_ms: u64) -> io::Result<()> {
        let record = Record::of(profile)?;
        if record.ran_for(min_wall_ms) && !record.is_covered(self.log, self.uid) {
            record.write(self.log, self.uid)?;
        }
        Ok(())
    }

    /// Keeps one node's ranks, and logs the job if they were the last.
    pub fn add(&self, job: &Facts, min_wall_ms: u64, first_rank: u32, ranks: &Partial) -> io::Result<()> {
        let all_jobs = log::make_user_directory(self.log, self.uid)?.join(DIRECTORY);
        let directory = all_jobs.join(format!("{:016x}-{}-{min_wall_ms}", job.job, job.ranks));
        [&all_jobs, &directory].into_iter().try_for_each(|directory| log::make_private(directory, self.uid))?;
        log::write_whole(&directory.join(format!("{first_rank}-{}", ranks.rank_count())), &ranks.to_bytes())?;
        let present: u64 = listing(&directory)?.iter().filter_map(|part| field(part, 1)).sum();
        if present >= job.ranks.into() { self.merge(&directory) } else { Ok(()) }
    }

    /// Logs what there is of the jobs that will get no more parts.
    pub fn log_abandoned(&self) -> io::Result<()> {
        let age = |directory: &Path| directory.metadata().ok()?.modified().ok()?.elapsed().ok();
        let jobs = listing(&log::user_directory(self.log, self.uid).join(DIRECTORY))?;
        jobs.iter().filter(|job| age(job).is_some_and(|age| age > ABANDONED_AFTER)).try_for_each(|job| self.merge(job))
    }

    /// If this fails halfway, the claimed directory is found again as an abandoned one.
    fn merge(&self, directory: &Path) -> io::Result<()> {
        let claimed = directory.with_extension(process::id().to_string());
        match fs::rename(directory, &claimed) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            renamed => renamed?,
        }
        let mut parts = Vec::new();
        for path in listing(&claimed)? {
            match Partial::from_bytes(&fs::read(&path)?) {
                Ok(part) => parts.push(part),
                Err(error) => say(format!("skipped {}: {error}", shown(&path))),
            }
        }
        let (merged, errors) = Partial::merge_all(parts);
        for error in errors {
            say(error);
        }
        if let Some(merged) = merged {
            self.log(&merged.finish(), field(directory, 2).unwrap_or(0))?;
        }
        fs::remove_dir_all(claimed)
    }
}
