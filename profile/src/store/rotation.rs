//! Taking a name without losing the profile that has it.
//!
//! Cluster file systems may lack `flock`, but all of them create a file exclusively. That gives the lock which keeps a
//! text and its JSON together, and it also claims each numbered name, so that nothing is ever moved onto a profile.

use super::Saved;
use super::draft::{Draft, Pair};
use crate::words;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A lock is held for four renames, so one that is this old was left by a process that died.
const STALE_AFTER: Duration = Duration::from_secs(60);
/// After this wait for the lock, the new profile takes a numbered name itself.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Lock(PathBuf);

impl Lock {
    /// `fresh` is a file that was just written: its time is the file server's, like the lock's.
    pub fn acquire(name: &Path, fresh: &Path) -> io::Result<Option<Self>> {
        let path = name.with_file_name(".fpmpi.lock");
        let modified = |path: &Path| fs::symlink_metadata(path).and_then(|file| file.modified()).ok();
        let began = Instant::now();
        while began.elapsed() < LONGEST_WAIT {
            if claim(&path)? {
                return Ok(Some(Self(path)));
            }
            let age = modified(fresh).zip(modified(&path)).and_then(|(now, made)| now.duration_since(made).ok());
            if age.is_none_or(|age| age < STALE_AFTER) || fs::remove_file(&path).is_err() {
                sleep(Duration::from_millis(2));
            }
        }
        Ok(None)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Makes an empty file, unless the name is taken.
fn claim(path: &Path) -> io::Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// Claims the first of `STEM.1.txt`, `STEM.2.txt` and so on that is free, and whose JSON is free.
fn claim_number(name: &Path) -> io::Result<Pair<PathBuf>> {
    for number in 1..u32::MAX {
        let names = Pair::beside(&name.with_extension(format!("{number}.txt")));
        if !exists(&names.json) && claim(&names.text)? {
            return Ok(names);
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn fill_claim(drafts: Pair<Draft>, names: Pair<PathBuf>) -> io::Result<Pair<PathBuf>> {
    if let Err(error) = drafts.rename_to(&names) {
        let _ = (fs::remove_file(&names.text), fs::remove_file(&names.json));
        return Err(error);
    }
    Ok(names)
}

/// Gives drafts a name that nothing has: this one, or else a numbered one.
pub fn publish_new(drafts: Pair<Draft>, name: &Path) -> io::Result<Pair<PathBuf>> {
    let names = Pair::beside(name);
    let free = !exists(&names.json) && claim(&names.text)?;
    fill_claim(drafts, if free { names } else { claim_number(name)? })
}

fn move_aside(names: &Pair<PathBuf>) -> io::Result<()> {
    if !exists(&names.text) && !exists(&names.json) {
        return Ok(());
    }
    let aside = claim_number(&names.text)?;
    let text_moved = fs::rename(&names.text, &aside.text);
    if text_moved.is_err() {
        fs::remove_file(&aside.text)?;
    }
    // A user may have deleted either file of the pair.
    let unless_absent =
        |moved: io::Result<()>| moved.or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) });
    unless_absent(text_moved)?;
    unless_absent(fs::rename(&names.json, &aside.json))
}

/// Gives drafts their names, after moving an earlier profile aside if `is_kept` says so of its JSON.
pub fn publish(drafts: Pair<Draft>, names: Pair<PathBuf>, is_kept: impl Fn(&Path) -> bool) -> io::Result<Saved> {
    let Some(_lock) = Lock::acquire(&names.text, drafts.json.path())? else {
        let name = words::safe(&names.text.to_string_lossy()).into_owned();
        let reason = format!("another job holds the lock on {name}, or one was killed just now while it held it");
        let Pair { text, json } = fill_claim(drafts, claim_number(&names.text)?)?;
        return Ok(Saved { text, json, fallback_reason: Some(reason) });
    };
    if is_kept(&names.json) {
        move_aside(&names)?;
    }
    drafts.rename_to(&names)?;
    Ok(Saved { text: names.text, json: names.json, fallback_reason: None })
}
