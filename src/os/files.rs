//! Private directories and files. Nothing here allocates or locks, so a signal handler may use it.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A directory of this user's that nobody else can write to.
pub struct PrivateDirectory(File);

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn open_at(directory: libc::c_int, name: &CStr, flags: libc::c_int) -> io::Result<File> {
    // SAFETY: the name is a C string, and the new descriptor is ours alone.
    unsafe {
        let flags = flags | libc::O_NOFOLLOW | libc::O_CLOEXEC;
        checked(libc::openat(directory, name.as_ptr(), flags, 0o600)).map(|descriptor| File::from_raw_fd(descriptor))
    }
}

impl PrivateDirectory {
    /// Opens the directory, making it if need be. A link, or another user's directory, is refused.
    pub fn open(path: &CStr) -> io::Result<Self> {
        // SAFETY: the path is a C string.
        let made = checked(unsafe { libc::mkdir(path.as_ptr(), 0o700) });
        match made {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Self::open_existing(path),
        }
    }

    pub fn open_existing(path: &CStr) -> io::Result<Self> {
        let directory = open_at(libc::AT_FDCWD, path, libc::O_RDONLY | libc::O_DIRECTORY)?;
        let facts = directory.metadata()?;
        if facts.uid() != super::process::uid() || facts.mode() & 0o022 != 0 {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        Ok(Self(directory))
    }

    pub fn create(&self, name: &CStr) -> io::Result<File> {
        open_at(self.0.as_raw_fd(), name, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)
    }

    pub fn rename(&self, from: &CStr, to: &CStr) -> io::Result<()> {
        let directory = self.0.as_raw_fd();
        // SAFETY: both names are C strings.
        checked(unsafe { libc::renameat(directory, from.as_ptr(), directory, to.as_ptr()) }).map(drop)
    }

    pub fn remove(&self, name: &CStr) {
        // SAFETY: the name is a C string.
        unsafe { libc::unlinkat(self.0.as_raw_fd(), name.as_ptr(), 0) };
    }
}

/// Makes a directory if it can, with the permissions that the umask leaves.
pub fn make_directory(path: &CStr) {
    // SAFETY: the path is a C string.
    unsafe { libc::mkdir(path.as_ptr(), 0o777) };
}

/// Removes a directory if it is empty.
pub fn remove_empty_directory(path: &CStr) {
    // SAFETY: the path is a C string.
    unsafe { libc::rmdir(path.as_ptr()) };
}

/// Refuses a file size past the process's limit, where the kernel would kill the job with SIGXFSZ.
pub fn check_size_limit(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to an rlimit.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    if bytes > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

/// Gives the file blocks for these bytes, so that a full disk cannot turn a store to its mapping into SIGBUS.
pub fn reserve(file: &File, offset: u64, bytes: u64) -> io::Result<()> {
    check_size_limit(offset + bytes)?;
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), offset as i64, bytes as i64) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// The names in a directory of /proc that are numbers. Unlike `read_dir`, this takes nothing from the C library's heap;
/// it does use ours.
pub fn numbers_in(directory: &CStr) -> Vec<u32> {
    let Ok(directory) = open_at(libc::AT_FDCWD, directory, libc::O_RDONLY | libc::O_DIRECTORY) else {
        return Vec::new();
    };
    let entries = rustix::fs::Dir::new(directory).into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
}

/// Sets the length of the file with this device and inode, by its name and so without a descriptor.
pub fn set_length(path: &Path, identity: (u64, u64), bytes: u64) -> io::Result<()> {
    check_size_limit(bytes)?;
    let found = rustix::fs::lstat(path)?;
    if (found.st_dev, found.st_ino) != identity {
        return Err(io::ErrorKind::NotFound.into());
    }
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    checked(unsafe { libc::truncate(path.as_ptr(), bytes as i64) }).map(drop)
}
