//! From what the user typed to the JSON file that they mean.

use super::{HEAD_BYTES, decode, shown};
use anyhow::{Context, Result, bail};
use fpmpi_profile::ledger::places::SAVED_PREFIX;
use fpmpi_profile::store::json_path;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The names that the library gives a profile by default, and under `MPI_PROFILE_DIR`.
const USUAL_NAMES: [&str; 2] = ["fpmpi_profile.json", "fpmpi_output.json"];

/// How many candidates an error lists.
const LISTED: usize = 5;

/// The JSON profile meant by `given`: the file itself, the one beside a text report, or the one in a directory.
/// With nothing given, it is the one in the current directory.
pub fn find(given: Option<&Path>) -> Result<PathBuf> {
    let Some(path) = given else { return in_directory(Path::new("")) };
    if path.is_dir() {
        return in_directory(path);
    }
    if is_json(path) {
        return Ok(path.to_owned());
    }
    refuse_fpmpi2(path)?;
    let json = json_path(path);
    refuse_fpmpi2(&json.with_extension("txt"))?;
    if json.is_file() {
        return Ok(json);
    }
    if path.extension().is_some_and(|extension| extension == "txt") && !path.exists() {
        bail!("cannot find {} or {}", shown(path), shown(&json));
    }
    Ok(path.to_owned())
}

/// FPMPI-2 gives its report the same names and writes no JSON, so a JSON file beside one is of another job.
fn refuse_fpmpi2(text: &Path) -> Result<()> {
    let mut head = Vec::new();
    // What is read from a pipe would be lost to the reader.
    let read = text.is_file() && File::open(text).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok();
    if !read || !decode::is_of_fpmpi2(&head) {
        return Ok(());
    }
    let json = Some(json_path(text)).filter(|json| json.is_file());
    let other = json.map(|json| format!(". {} is of another job; name that file to read it", shown(&json)));
    bail!("cannot read {}: {}{}", shown(text), decode::OF_FPMPI2, other.unwrap_or_default())
}

fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// The empty path is the current directory, so that messages show plain file names.
fn in_directory(directory: &Path) -> Result<PathBuf> {
    let usual = USUAL_NAMES.map(|name| directory.join(name));
    if let Some(json) = usual.iter().find(|path| path.is_file()) {
        return refuse_fpmpi2(&json.with_extension("txt")).map(|()| json.clone());
    }
    usual.iter().try_for_each(|json| refuse_fpmpi2(&json.with_extension("txt")))?;
    let place = if directory.as_os_str().is_empty() { "this directory".to_owned() } else { shown(directory) };
    let mut candidates = Vec::new();
    let mut has_ledgers = false;
    for entry in fs::read_dir(Path::new(".").join(directory)).with_context(|| format!("cannot list {place}"))? {
        let name = entry.with_context(|| format!("cannot list {place}"))?.file_name();
        has_ledgers |= name.to_string_lossy().starts_with(SAVED_PREFIX);
        let path = directory.join(name);
        if is_json(&path) && path.is_file() {
            candidates.push(path);
        }
    }
    // A job writes its files in pairs, which tells them from the program's own JSON.
    if candidates.iter().any(|path| path.with_extension("txt").is_file()) {
        candidates.retain(|path| path.with_extension("txt").is_file());
    }
    candidates.sort();
    match candidates.len() {
        0 if has_ledgers => bail!("{place} has no {}, but it has ledgers: run `fpmpi recover`", USUAL_NAMES[0]),
        0 => bail!("{place} has no {}; make one with `fpmpi run -- mpirun -n 4 ./app`", USUAL_NAMES[0]),
        1 => refuse_fpmpi2(&candidates[0].with_extension("txt")).map(|()| candidates.remove(0)),
        count => {
            let names: Vec<_> = candidates.iter().take(LISTED).map(|path| shown(path)).collect();
            let more = if count > LISTED { ", ..." } else { "" };
            bail!("{place} has no {}; name one of its {count} JSON files: {}{more}", USUAL_NAMES[0], names.join(", "))
        }
    }
}
