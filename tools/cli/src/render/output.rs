//! Where a finished report goes: standard output, or the file of `-o`.

use crate::input::shown;
use anyhow::{Context, Result, ensure};
use fpmpi_profile::words;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(clap::Args, Default)]
pub struct Destination {
    /// Write to this file in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// The format that the file's extension names. Any format for a terminal can go in a `.txt` file.
    pub fn implied_format<F: clap::ValueEnum>(&self) -> Option<F> {
        let extension =
            self.file()?.extension()?.to_str().filter(|extension| !extension.eq_ignore_ascii_case("txt"))?;
        F::from_str(extension, true).ok()
    }

    /// The format that was `given`, or else the one that the file's extension names, or else the `usual` one. An
    /// extension that names a format which this command lacks is an error.
    pub fn format<F: clap::ValueEnum>(&self, given: Option<F>, usual: F) -> Result<F> {
        if let Some(format) = given.or_else(|| self.implied_format()) {
            return Ok(format);
        }
        let extension =
            self.file().and_then(Path::extension).unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_a_format = ["csv", "folded", "htm", "html", "json", "pdf", "png", "svg"].contains(&extension.as_str());
        let formats =
            F::value_variants().iter().filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
        ensure!(
            !is_a_format,
            "this command makes no {extension}; its formats are {}",
            words::list(&formats.collect::<Vec<_>>())
        );
        Ok(usual)
    }

    /// Fails if the report would take the place of `kept`, under whatever name.
    pub fn spare(&self, kept: &Path) -> Result<()> {
        let identity =
            |path: &Path| path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
        let same = identity(kept).is_some_and(|kept| self.file().and_then(identity) == Some(kept));
        ensure!(!same, "--output would overwrite the profile {}; choose another name", shown(kept));
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match self.file() {
            Some(path) => finish(replace(path, bytes), &shown(path)),
            None => finish(write_flushed(io::stdout().lock(), bytes), "standard output"),
        }
    }

    /// Like [`Self::write`], but colour codes reach only a terminal that wants them.
    pub fn write_styled(&self, bytes: &[u8]) -> Result<()> {
        match self.file() {
            Some(_) => self.write(&anstream::adapter::strip_bytes(bytes).into_vec()),
            None => finish(write_flushed(anstream::stdout().lock(), bytes), "standard output"),
        }
    }
}

fn write_flushed(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)?;
    stream.flush()
}

/// A reader that has seen enough, such as `head`, is no failure.
fn finish(result: io::Result<()>, place: &str) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.with_context(|| format!("cannot write {place}")),
    }
}

/// A plain file is replaced whole, so that a full disk cannot cost the earlier one. Links, pipes and devices are
/// written through, as are files in a directory that takes no new ones.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let earlier = path.symlink_metadata().ok();
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file() || earlier.permissions().readonly()) {
        return fs::write(path, bytes);
    }
    let permissions = earlier.map_or(Permissions::from_mode(0o666), |earlier| earlier.permissions());
    let directory = path.parent().unwrap_or(Path::new("."));
    let Ok(mut draft) = tempfile::Builder::new().prefix(".fpmpi").permissions(permissions).tempfile_in(directory)
    else {
        return fs::write(path, bytes);
    };
    draft.as_file_mut().write_all(bytes)?;
    let (file, temporary) = draft.into_parts();
    fpmpi_profile::store::sync_and_close(file)?;
    Ok(temporary.persist(path)?)
}
