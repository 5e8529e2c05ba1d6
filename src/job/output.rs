//! Where the profile goes.

use super::errand::Errand;
use crate::config::Settings;
use fpmpi_profile::ledger::submission::Submission;
use fpmpi_profile::{store, words};
use std::ffi::{OsStr, OsString};
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long the start of a job waits for the file system to answer one question.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a name may be made from.
pub struct Facts<'a> {
    pub program: &'a str,
    pub submission: &'a Submission,
    pub job: u64,
    pub pid: u32,
    pub ranks: u32,
    pub unix_s: u64,
    pub spawned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Output {
    /// Of the text report; absolute, so that the program may change directory.
    pub path: Vec<u8>,
    pub keep_earlier: bool,
}

/// A path as a user gave it. A shell leaves `~` alone inside quotes, and so does a batch system.
pub fn user_path(bytes: &[u8]) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(bytes));
    let path = match (path.strip_prefix("~"), std::env::var_os("HOME")) {
        (Ok(rest), Some(home)) => Path::new(&home).join(rest),
        _ => path.to_owned(),
    };
    std::path::absolute(&path).unwrap_or(path)
}

fn expand(pattern: &[u8], facts: &Facts<'_>) -> Vec<u8> {
    let (mut name, mut rest) = (Vec::new(), pattern);
    let batch = facts.submission.batch.as_ref();
    while let Some((byte, after)) = rest.split_first() {
        let value = match (byte, after.first()) {
            (b'%', Some(b'E')) => words::file_name(facts.program).to_owned(),
            (b'%', Some(b'j')) => batch.map_or_else(|| format!("{:016x}", facts.job), |batch| batch.job.clone()),
            (b'%', Some(b's')) => batch.and_then(|batch| batch.step.as_deref()).unwrap_or("none").to_owned(),
            (b'%', Some(b'u')) => facts.submission.user.clone(),
            (b'%', Some(b'p')) => facts.pid.to_string(),
            (b'%', Some(b'n')) => facts.ranks.to_string(),
            (b'%', Some(b't')) => {
                words::date(facts.unix_s).replace(" UTC", "").replace(['-', ':'], "").replace(' ', "-")
            }
            (b'%', Some(b'%')) => "%".to_owned(),
            _ => {
                name.push(*byte);
                rest = after;
                continue;
            }
        };
        name.extend(value.replace('/', "_").bytes());
        rest = &after[1..];
    }
    name
}

/// The name that the settings give the profile. `expand` fills in a pattern.
fn named(settings: &Settings, expand: impl Fn(&[u8]) -> Vec<u8>) -> Option<PathBuf> {
    let name = settings.filename.clone().or_else(|| settings.mpi_filename.clone());
    let name = name.or_else(|| settings.pattern.as_deref().map(expand)).map(|name| user_path(&name));
    name.or_else(|| Some(user_path(settings.directory.as_ref()?).join("fpmpi_output.txt")))
}

/// The profile's name as far as every rank can tell it alone: that of a pattern ends at its first field.
pub fn likely_path(settings: &Settings) -> PathBuf {
    let fixed_part = |pattern: &[u8]| pattern.split(|byte| *byte == b'%').next().unwrap_or_default().to_vec();
    let path = named(settings, |pattern| [&fixed_part(pattern), store::DEFAULT_NAME.as_bytes()].concat());
    path.unwrap_or_else(|| user_path(store::DEFAULT_NAME.as_bytes()))
}

/// The directory for the files that go beside a profile: its own, unless the profile goes to a device.
pub fn directory_of(profile: &Path) -> PathBuf {
    let is_device = profile.parent() == Some(Path::new("/dev")) || profile.starts_with("/proc");
    profile.parent().filter(|_| !is_device).map_or_else(|| user_path(b"."), Path::to_owned)
}

fn is_directory(path: &Path) -> bool {
    let path = path.to_owned();
    Errand::start(move || path.is_dir()).result(PATIENCE) == Some(true)
}

impl Output {
    pub fn choose(settings: &Settings, facts: &Facts<'_>) -> Self {
        let (mut path, keep_earlier) = match named(settings, |pattern| expand(pattern, facts)) {
            Some(directory) if is_directory(&directory) => (directory.join(store::DEFAULT_NAME), true),
            Some(path) => (path, false),
            None => (user_path(store::DEFAULT_NAME.as_bytes()), true),
        };
        // A spawned world inherits its parent's settings, and must not take its name.
        if facts.spawned && !path.starts_with("/dev") {
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(format!(".spawn-{:016x}.txt", facts.job));
            path.set_file_name(name);
        }
        Self { path: OsString::from(path).into_vec(), keep_earlier }
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub fn directory(&self) -> PathBuf {
        directory_of(self.path())
    }
}

/// Tells `fpmpi run`, through the file that it made for this, where a report is.
pub fn log_for_run(settings: &Settings, report: &Path) {
    let Some(log) = settings.run_log.clone() else { return };
    let entry = [report.as_os_str().as_bytes(), b"\0"].concat();
    let append = move || {
        OpenOptions::new().append(true).custom_flags(libc::O_NOFOLLOW).open(OsStr::from_bytes(&log))?.write_all(&entry)
    };
    Errand::start(append).wait(PATIENCE);
}

#[cfg(test)]
mod tests {
    use super::*;
    use fpmpi_profile::model::Batch;

    fn facts() -> Facts<'static> {
        let batch = Some(Batch { job: "77/1".into(), ..Batch::default() });
        let submission = Box::leak(Box::new(Submission { user: "ann".into(), batch, ..Submission::default() }));
        Facts { program: "/opt/bin/solver", submission, job: 0xab, pid: 42, ranks: 8, unix_s: 86_461, spawned: false }
    }

    #[test]
    fn a_pattern_expands_its_fields_and_keeps_the_rest() {
        assert_eq!(
            expand(b"out/%E.%j.%s.%u.%p.%n.%t.%%.%x%", &facts()),
            b"out/solver.77_1.none.ann.42.8.19700102-000101.%.%x%"
        );
    }

    #[test]
    fn the_first_name_that_is_set_wins() {
        let mut settings = Settings::default();
        let chosen = |settings: &Settings| {
            let output = Output::choose(settings, &facts());
            (output.path().to_owned(), output.keep_earlier)
        };
        assert_eq!(chosen(&settings), (std::env::current_dir().unwrap().join("fpmpi_profile.txt"), true));
        settings.directory = Some(b"/d".to_vec());
        assert_eq!(chosen(&settings), ("/d/fpmpi_output.txt".into(), false));
        settings.pattern = Some(b"/p/%n.txt".to_vec());
        assert_eq!(chosen(&settings), ("/p/8.txt".into(), false));
        settings.mpi_filename = Some(b"/m.txt".to_vec());
        assert_eq!(chosen(&settings), ("/m.txt".into(), false));
        settings.filename = Some(b"/f.txt".to_vec());
        assert_eq!(chosen(&settings), ("/f.txt".into(), false));
        let spawned = Output::choose(&settings, &Facts { spawned: true, ..facts() });
        assert_eq!(spawned.path(), Path::new("/f.spawn-00000000000000ab.txt"));
    }
}
