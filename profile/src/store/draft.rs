//! Whole files that do not have their final names yet.

use super::json_path;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process;

/// Something about the text report, and the same about its JSON.
pub struct Pair<T> {
    pub text: T,
    pub json: T,
}

impl Pair<PathBuf> {
    pub fn beside(text: &Path) -> Self {
        Self { text: text.into(), json: json_path(text) }
    }
}

impl Pair<Draft> {
    /// The JSON goes first, so whoever waits for the text finds both.
    pub fn rename_to(self, names: &Pair<PathBuf>) -> io::Result<()> {
        fs::rename(self.json.path(), &names.json)?;
        fs::rename(self.text.path(), &names.text)
    }
}

/// Differs between processes, also those of different nodes that share a directory.
pub fn unique_suffix() -> String {
    format!("{}-{:08x}", process::id(), RandomState::new().hash_one(0) as u32)
}

/// A file under a temporary name, which goes away with this value.
pub struct Draft(PathBuf);

impl Draft {
    pub fn beside(name: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Self> {
        if name.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let path = name.with_file_name(format!(".fpmpi.{}.tmp", unique_suffix()));
        let mut out = BufWriter::with_capacity(1 << 16, File::create_new(&path)?);
        let draft = Self(path);
        write(&mut out)?;
        out.flush()?;
        Ok(draft)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a rename there is nothing to remove.
        let _ = fs::remove_file(&self.0);
    }
}
