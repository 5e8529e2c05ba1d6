//! Whole files that do not have their final names yet.

use super::{json_path, sync_and_close};
use std::fs::File;
use std::io::{self, BufWriter};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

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
        self.json.0.persist(&names.json)?;
        Ok(self.text.0.persist(&names.text)?)
    }
}

/// The directory that a file's name lies in; `.` for a bare name.
pub fn directory_of(name: &Path) -> &Path {
    name.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that is known to be stored, under a temporary name. Unless it is renamed, it goes away with this value.
pub struct Draft(TempPath);

impl Draft {
    /// The umask narrows `mode`.
    pub fn beside(
        name: &Path,
        mode: u32,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<Self> {
        if name.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // With our own way to make the file, an error does not show the temporary name.
        let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let temporary = tempfile::Builder::new().prefix(".fpmpi.").suffix(".tmp").make_in(directory_of(name), create);
        let (file, path) = temporary?.into_parts();
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out)?;
        sync_and_close(out.into_inner()?)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}
