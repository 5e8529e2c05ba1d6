//! Writes files that other processes may be using, and checks directories that other users may have made.

use anyhow::{Result, ensure};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Puts a whole new file at `path`. A job that has mapped the old one keeps it.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
    file.write_all(bytes)?;
    let (file, temporary) = file.into_parts();
    fpmpi_profile::store::sync_and_close(file)?;
    Ok(temporary.persist(path)?)
}

/// Fails unless `path` is a real directory in which only this user can change anything.
pub fn check_own_directory(path: &Path) -> Result<()> {
    let metadata = path.symlink_metadata()?;
    ensure!(metadata.is_dir(), "it is a link or a file, not a directory");
    ensure!(metadata.uid() == nix::unistd::geteuid().as_raw(), "it belongs to another user");
    ensure!(metadata.mode() & 0o022 == 0, "other users can write to it");
    Ok(())
}

/// Shells leave the tilde of `--prefix=~/opt` alone, and any in quotes.
pub fn with_home(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}
