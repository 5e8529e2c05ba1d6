//! A centre's log: a small compressed profile for each job, in `DIR/uid=N/date=YYYY-MM-DD/`.
//!
//! The user comes first in the path, so that no directory but `DIR` is shared and none has to be made beforehand.
//! Names of the form `key=value` are what DuckDB and Spark take for partitions.

mod accounting;
mod compact;
mod read;

pub use accounting::{Accounting, Stake};
pub use read::{MAX_FILE_BYTES, MAX_JSON_BYTES, read_accounting};

use crate::ledger::submission::LogRequest;
use crate::model::Profile;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// How the name of every whole file ends.
pub const SUFFIX: &str = ".json.gz";

/// How the name of a day's directory begins.
pub const DATE_PREFIX: &str = "date=";

/// A job's file, ready to be written.
pub struct Record {
    accounting: Accounting,
    name: String,
    bytes: Vec<u8>,
}

impl LogRequest {
    pub fn directory(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.directory))
    }
}

impl Record {
    /// This touches no file.
    pub fn of(profile: &Profile) -> io::Result<Self> {
        /// The sums come first, so that a reader of many files need not parse the rest.
        #[derive(Serialize)]
        struct Contents<'a> {
            accounting: &'a Accounting,
            #[serde(flatten)]
            profile: Profile,
        }
        let accounting = Accounting::of(profile);
        let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(3)));
        serde_json::to_writer(&mut out, &Contents { accounting: &accounting, profile: compact::of(profile) })?;
        out.write_all(b"\n")?;
        let bytes = out.into_inner()?.finish()?;
        // Logged twice, the same ranks get the same name.
        let first_rank = profile.ranks.first().map_or(0, |rank| rank.rank);
        let name = format!("{}{}-{first_rank}{SUFFIX}", name_prefix(&accounting), accounting.start_unix_s);
        Ok(Self { accounting, name, bytes })
    }

    pub fn ran_for(&self, min_wall_ms: u64) -> bool {
        self.accounting.wall_s * 1000.0 >= min_wall_ms as f64
    }

    /// Puts the whole file into the log of the user `uid`, who must be this process's, or else nothing. The log's own
    /// directory is never made: where it is missing, a file system may not be mounted.
    pub fn write(&self, log: &Path, uid: u32) -> io::Result<PathBuf> {
        let day = self.day_in(&make_user_directory(log, uid)?);
        make_private(&day, uid)?;
        let path = day.join(&self.name);
        write_whole(&path, &self.bytes).map(|()| path)
    }

    /// Whether the log has a file with all ranks of this job, or with more than this one, which may be among them.
    pub fn is_covered(&self, log: &Path, uid: u32) -> bool {
        let Ok(files) = fs::read_dir(self.day_in(&user_directory(log, uid))) else { return false };
        let (ours, prefix) = (&self.accounting, name_prefix(&self.accounting));
        (files.flatten().filter(|file| file.file_name().as_bytes().starts_with(prefix.as_bytes())))
            .filter_map(|file| read_accounting(&file.path()).ok())
            .filter(|logged| logged.logged_ranks == ours.ranks || logged.logged_ranks > ours.logged_ranks)
            // A job that is put back in the queue may get the same id again, but not within a minute.
            .any(|logged| logged.start_unix_s.abs_diff(ours.start_unix_s) < 60)
    }

    fn day_in(&self, user_directory: &Path) -> PathBuf {
        user_directory.join(format!("{DATE_PREFIX}{}", self.accounting.date))
    }
}

/// `BATCH_JOB.STEP-ID-`, by which people find a job's file.
fn name_prefix(job: &Accounting) -> String {
    let plain = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(40).collect::<String>();
    let batch: Vec<_> = job.batch_job.iter().chain(&job.step).map(|id| plain(id)).filter(|id| !id.is_empty()).collect();
    format!("{}{}{}-", batch.join("."), if batch.is_empty() { "" } else { "-" }, plain(&job.id))
}

pub fn user_directory(log: &Path, uid: u32) -> PathBuf {
    log.join(format!("uid={uid}"))
}

pub fn make_user_directory(log: &Path, uid: u32) -> io::Result<PathBuf> {
    let directory = user_directory(log, uid);
    make_private(&directory, uid).map(|()| directory)
}

/// Makes a directory that only `uid` can enter. Anyone can make names in the log, so one that exists is checked.
pub fn make_private(directory: &Path, uid: u32) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(directory) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        made => return made,
    }
    let found = directory.symlink_metadata()?;
    match found.is_dir() && found.uid() == uid && found.mode() & 0o002 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!("{} is not a directory of this user alone", directory.display()))),
    }
}

/// Writes a private file under a hidden name, and renames it once it is stored.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::Builder::new().suffix(".part").tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}
