//! Finds the stored profiles of a given job or run, wherever later jobs have moved them in their directory.

use crate::input;
use fpmpi_profile::model::{Gather, Profile};
use fpmpi_profile::store::json_path;
use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The ids follow the command line, of which Linux allows a few MiB at most.
const HEAD_BYTES: u64 = 8 << 20;

/// Older files are not opened. It allows for a file server's clock being wrong.
const CLOCK_ERROR: Duration = Duration::from_secs(24 * 3600);

pub struct Stored {
    /// The text report.
    pub path: PathBuf,
    pub profile: Profile,
}

impl Stored {
    /// Relative, if it lies below the current directory.
    pub fn path_from_here(&self) -> PathBuf {
        env::current_dir().ok().and_then(|here| self.path.strip_prefix(here).ok()).unwrap_or(&self.path).into()
    }
}

/// The directory that gets the files when a job is told to write to `output`.
pub fn directory_of(output: &Path) -> &Path {
    output.parent().filter(|_| !output.is_dir()).unwrap_or(output)
}

/// The profiles in `directory`, written since `start`, whose job id or run id is `id`.
pub fn with_id(directory: &Path, id: &str, start: SystemTime) -> Vec<Stored> {
    let mut found = mentioning(directory, id, start);
    found.retain(|Stored { profile, .. }| profile.job.id == id || profile.job.run_id.as_deref() == Some(id));
    found
}

/// The latest profile in `directory` whose ranks have merged their ledgers themselves.
pub fn gathered_by_files(directory: &Path) -> Option<Stored> {
    let found = mentioning(directory, "files", SystemTime::UNIX_EPOCH).into_iter();
    let by_files = found.filter(|stored| stored.profile.job.options.gather == Gather::Files);
    by_files.max_by_key(|stored| stored.profile.job.start_unix_s)
}

fn mentioning(directory: &Path, id: &str, start: SystemTime) -> Vec<Stored> {
    let is_recent = |item: &fs::DirEntry| {
        let modified = item.path().metadata().ok().filter(|file| file.is_file()).and_then(|file| file.modified().ok());
        modified.is_some_and(|modified| start.duration_since(modified).unwrap_or_default() < CLOCK_ERROR)
    };
    let files: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().collect();
    let is_json = |path: &Path| path.extension().is_some_and(|extension| extension == "json");
    let candidates = files.iter().filter(|item| is_json(&item.path()) && is_recent(item)).map(|item| item.path());
    (candidates.filter(|json| mentions(json, id)))
        .filter_map(|json| {
            let profile = input::load(&json).inspect_err(|error| crate::message::say(format!("{error:#}"))).ok()?;
            let is_text = |path: &PathBuf| *path != json && json_path(path) == json && is_report(path);
            let usual = json.with_extension("txt");
            let path = [usual.clone()].into_iter().chain(files.iter().map(|item| item.path())).find(is_text);
            Some(Stored { path: path.unwrap_or(usual), profile })
        })
        .collect()
}

fn mentions(json: &Path, id: &str) -> bool {
    head(json, HEAD_BYTES).contains(&format!("\"{id}\""))
}

/// A program's own file may have the stem of the profile, and must not be taken for its text.
fn is_report(path: &Path) -> bool {
    path.is_file() && head(path, 64).starts_with("MPI Routine Statistics")
}

fn head(path: &Path, bytes: u64) -> String {
    let mut head = Vec::new();
    // What cannot be read is not a profile of ours.
    let _ = File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut head));
    String::from_utf8_lossy(&head).into()
}
