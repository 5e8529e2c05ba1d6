//! A few words that the processes of one node share for a while, in a file that lasts only as long as they use it.

use super::files::{self, PrivateDirectory};
use super::mapping::{Segments, page_bytes};
use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

/// Every user holds a shared lock. So whoever can get an exclusive one is alone: it may clear what a killed job has
/// left, or remove the file.
pub struct SharedPage<T: 'static> {
    value: &'static T,
    file: File,
    path: PathBuf,
}

/// The lock belongs to the open file, and changes its kind in one step, which `flock` does not.
fn lock(file: &File, kind: libc::c_int, command: libc::c_int) -> bool {
    // SAFETY: a lock is valid as zeros, which cover the whole file, and the descriptor is open.
    unsafe {
        let lock = libc::flock { l_type: kind as _, ..std::mem::zeroed() };
        libc::fcntl(file.as_raw_fd(), command, &raw const lock) == 0
    }
}

impl<T: FromBytes + IntoBytes + KnownLayout + Sync> SharedPage<T> {
    /// The value starts as zeros, and must consist of atomics.
    pub fn join(directory: &Path, name: &str) -> Option<Self> {
        PrivateDirectory::open(&CString::new(directory.as_os_str().as_bytes()).ok()?).ok()?;
        let path = directory.join(name);
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path).ok()?;
        if lock(&file, libc::F_WRLCK, libc::F_OFD_SETLK) {
            file.set_len(0).ok()?;
        }
        // An exclusive lock is held for a moment only.
        let is_joined =
            lock(&file, libc::F_RDLCK, libc::F_OFD_SETLKW) && files::reserve(&file, 0, page_bytes() as u64).is_ok();
        let page = is_joined.then(|| Segments::new().add(page_bytes(), Some((&file, 0))).ok()).flatten();
        let Some((value, _)) = page.and_then(|page| T::mut_from_prefix(page).ok()) else {
            leave(&file, &path);
            return None;
        };
        Some(Self { value, file, path })
    }

    /// Those who have joined keep the page, and later ones get a new one.
    pub fn remove_name(&self) {
        let _ = fs::remove_file(&self.path);
    }

    /// The page stays mapped for good.
    pub fn get(&self) -> &'static T {
        self.value
    }
}

/// The lock goes first, so that of two that leave together, at least one finds itself alone.
fn leave(file: &File, path: &Path) {
    lock(file, libc::F_UNLCK, libc::F_OFD_SETLK);
    if lock(file, libc::F_WRLCK, libc::F_OFD_SETLK) {
        let _ = fs::remove_file(path);
        lock(file, libc::F_UNLCK, libc::F_OFD_SETLK);
    }
}

impl<T> Drop for SharedPage<T> {
    fn drop(&mut self) {
        leave(&self.file, &self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    #[test]
    fn a_page_is_shared_starts_clear_and_goes_with_its_last_user() {
        let directory = tempfile::tempdir().unwrap();
        let (path, join) =
            (directory.path().join("page"), || SharedPage::<AtomicU64>::join(directory.path(), "page").unwrap());
        fs::write(&path, [9; 64]).unwrap();
        let first = join();
        first.get().fetch_add(5, SeqCst);
        let second = join();
        drop(first);
        assert_eq!((second.get().load(SeqCst), path.exists()), (5, true));
        drop(second);
        assert!(!path.exists());
    }
}
