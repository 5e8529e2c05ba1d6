//! Finds a profile and reads it. Whatever [`load`] returns is safe to render: its ranks, indices and sizes are checked.

mod check;
mod decode;
mod derive;
mod locate;
pub mod progress;
#[cfg(test)]
mod tests;

pub use locate::find;

use anyhow::{Context, Result, bail};
use flate2::read::MultiGzDecoder;
use fpmpi_profile::model::Profile;
use fpmpi_profile::words;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The largest file that is read. A profile of a million ranks takes about half of it.
const MAX_BYTES: u64 = 1 << 30;

/// How much is read to tell whether a file can be a profile at all.
const HEAD_BYTES: u64 = 4096;

/// Reads the JSON profile at `path`.
pub fn load(path: &Path) -> Result<Profile> {
    let _progress = progress::show(format!("reading {}", shown(path)));
    read(path).and_then(|bytes| parse(&bytes)).with_context(|| format!("cannot read {}", shown(path)))
}

/// A path as messages print it.
pub fn shown(path: &Path) -> String {
    words::safe(&path.to_string_lossy()).into_owned()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let too_large = || format!("it is larger than the limit of {} GiB", MAX_BYTES >> 30);
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > MAX_BYTES {
        bail!(too_large());
    }
    let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
    let mut file: Box<dyn Read> = if is_compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    decode::recognize(&bytes)?;
    bytes.reserve(length as usize);
    // A pipe has no length, so the limit applies to what arrives too.
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!(too_large());
    }
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Profile> {
    let mut profile = decode::profile(bytes)?;
    profile.ranks.sort_by_key(|rank| rank.rank);
    profile.edges.sort_by_key(|edge| (edge.from, edge.to));
    profile.one_sided_edges.sort_by_key(|edge| (edge.from, edge.to));
    check::consistent(&profile).context("it is inconsistent")?;
    derive::absent_fields(&mut profile);
    Ok(profile)
}

/// Text from the file as messages print it: safe, and with the middle left out if it is long.
fn quoted(text: &str) -> String {
    const KEPT: usize = 120;
    let (head_end, tail_start) = (text.char_indices().nth(KEPT), text.char_indices().nth_back(KEPT));
    match head_end.zip(tail_start) {
        Some(((head, _), (tail, _))) if head < tail => {
            format!("{}...{}", words::safe(&text[..head]), words::safe(&text[tail..]))
        }
        _ => words::safe(text).into_owned(),
    }
}
