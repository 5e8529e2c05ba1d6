//! Putting a profile's two files in place.
//!
//! Each file is written under a temporary name, synced and then renamed, so no reader ever sees half of one.

mod draft;
mod durable;
mod rotation;
mod stream;

pub use durable::sync_and_close;

use crate::model::{Job, Profile};
use crate::{text, words};
use draft::{Draft, Pair};
use rotation::Lock;
use serde::Deserialize;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

/// The name of the text report, unless a setting gives another.
pub const DEFAULT_NAME: &str = "fpmpi_profile.txt";

/// The permissions of a profile, before the umask. Everyone can list the temporary directory, and a profile shows its
/// job's command line.
const USUAL_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// Where a profile went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub text: PathBuf,
    pub json: PathBuf,
    /// Why a file is not where it was wanted, such as `cannot write /a/b.txt: Permission denied (os error 13)`.
    pub fallback_reason: Option<String>,
}

/// Neither the wanted place nor the temporary directory could be written. The message names both.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The JSON beside a text report. Only an extension made of letters is replaced, so `run.4` and `run.8` stay apart.
pub fn json_path(text_path: &Path) -> PathBuf {
    let letters = |extension: &[u8]| extension.iter().all(u8::is_ascii_alphabetic);
    if text_path.extension().is_none_or(|extension| letters(extension.as_encoded_bytes())) {
        return text_path.with_extension("json");
    }
    let mut path = text_path.as_os_str().to_owned();
    path.push(".json");
    path.into()
}

/// Writes what `fpmpi_profile.json` holds.
pub fn write_json(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, profile)?;
    out.write_all(b"\n")
}

/// Saves the text report and the JSON; where that fails, in the temporary directory. With `keep_earlier`, a profile
/// that already has the name moves to a numbered one; without it, only one of the same `fpmpi run` does.
///
/// Missing directories are made. A directory gets the default name inside it. A name that ends in `.json` is the JSON's, and the text goes beside it.
/// A device or pipe gets the text, and the JSON goes to the temporary directory; `/dev/null` swallows both.
pub fn save(profile: &Profile, text_path: &Path, keep_earlier: bool) -> Result<Saved, Error> {
    let mut fallbacks = vec![env::temp_dir(), "/tmp".into()];
    fallbacks.dedup();
    save_in(profile, text_path, keep_earlier, &fallbacks)
}

/// Like [`save`], with the directories to fall back to, best first.
pub fn save_in(profile: &Profile, text_path: &Path, keep_earlier: bool, fallbacks: &[PathBuf]) -> Result<Saved, Error> {
    let shown = words::safe(&text_path.to_string_lossy()).into_owned();
    let (reason, streamed) = match follow_links(text_path) {
        target if target == Path::new("/dev/null") => {
            return Ok(Saved { text: target.clone(), json: target, fallback_reason: None });
        }
        target if stream::is_stream(&target) => match stream::write(profile, &target) {
            Ok(()) => (format!("{shown} is no ordinary file, so the JSON cannot lie beside it"), true),
            Err(error) => (format!("cannot write {shown}: {error}"), false),
        },
        _ => match save_as_files(profile, text_path, keep_earlier) {
            Ok(saved) => return Ok(saved),
            Err(error) => (format!("cannot write {shown}: {error}"), false),
        },
    };

    let mut failures = reason.clone();
    for directory in fallbacks {
        let name = directory.join(format!("fpmpi_profile.{}.txt", words::file_name(&profile.job.id)));
        match drafts(profile, &Pair::beside(&name), PRIVATE_MODE)
            .and_then(|drafts| rotation::publish_new(drafts, &name))
        {
            Ok(Pair { text, json }) => {
                let text = if streamed { fs::remove_file(&text).map_or(text, |()| text_path.into()) } else { text };
                return Ok(Saved { text, json, fallback_reason: Some(reason) });
            }
            Err(error) => {
                failures += &format!("; cannot write in {}: {error}", words::safe(&directory.to_string_lossy()))
            }
        }
    }
    Err(Error(failures))
}

/// Writes both files again, such as after names were resolved, and gives `true`; or gives `false` and changes nothing
/// if another job's profile has taken the name meanwhile.
pub fn replace(profile: &Profile, text_path: &Path) -> io::Result<bool> {
    let targets = targets_of(&Pair::beside(text_path))?;
    let drafts = drafts(profile, &targets, fs::metadata(&targets.json)?.mode() & USUAL_MODE)?;
    let _lock = Lock::acquire(&targets.text, drafts.json.path())?.ok_or(io::ErrorKind::TimedOut)?;
    if job_in(&targets.json)?.id != profile.job.id {
        return Ok(false);
    }
    drafts.rename_to(&targets).map(|()| true)
}

fn job_in(json: &Path) -> io::Result<Job> {
    #[derive(Deserialize)]
    struct Identity {
        job: Job,
    }
    let identity: Identity = serde_json::from_reader(io::BufReader::new(fs::File::open(json)?))?;
    Ok(identity.job)
}

/// The files that two names stand for. A link stays a link, as with any program that writes to it.
fn targets_of(names: &Pair<PathBuf>) -> io::Result<Pair<PathBuf>> {
    let targets = Pair { text: follow_links(&names.text), json: follow_links(&names.json) };
    if stream::is_stream(&targets.text) || stream::is_stream(&targets.json) {
        return Err(io::Error::other("one of the profile's two names is taken by a device or pipe"));
    }
    Ok(targets)
}

fn save_as_files(profile: &Profile, path: &Path, keep_earlier: bool) -> io::Result<Saved> {
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return save_as_files(profile, &path.join(DEFAULT_NAME), true);
    }
    let names = match path.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("json") => {
            Pair { text: path.with_extension("txt"), json: path.into() }
        }
        _ => Pair::beside(path),
    };
    fs::create_dir_all(draft::directory_of(&names.text))?;
    if keep_earlier {
        return rotation::publish(drafts(profile, &names, USUAL_MODE)?, names, |_| true);
    }
    let targets = targets_of(&names)?;
    let drafts = drafts(profile, &targets, USUAL_MODE)?;
    if profile.job.run_id.is_some() {
        // One `fpmpi run` may start several jobs, and gives all of them the same name.
        let is_of_same_run = |json: &Path| job_in(json).is_ok_and(|there| there.run_id == profile.job.run_id);
        let saved = rotation::publish(drafts, targets, is_of_same_run)?;
        if saved.fallback_reason.is_some() {
            return Ok(saved);
        }
    } else {
        drafts.rename_to(&targets)?;
    }
    Ok(Saved { text: names.text, json: names.json, fallback_reason: None })
}

fn drafts(profile: &Profile, names: &Pair<PathBuf>, mode: u32) -> io::Result<Pair<Draft>> {
    Ok(Pair {
        text: Draft::beside(&names.text, mode, |out| text::write(profile, out))?,
        json: Draft::beside(&names.json, mode, |out| write_json(profile, out))?,
    })
}

/// Where a chain of links ends. It stops at a stream: `/dev/stdout` may lead to a log that must not be replaced.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&path) {
            Ok(target) if !stream::names_descriptor(&path) => path = path.with_file_name("").join(target),
            _ => break,
        }
    }
    path
}
