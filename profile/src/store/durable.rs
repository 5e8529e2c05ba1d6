//! Learning whether a file was really stored.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;

/// Waits until the file's data is stored, and closes it. This is safe in a signal handler.
///
/// NFS and other cluster file systems accept every `write`, and report a full disk or quota only at `fsync` or `close`.
/// Dropping a `File` would ignore both.
pub fn sync_and_close(file: File) -> io::Result<()> {
    match file.sync_data() {
        // The file system has no fsync.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
        outcome => outcome?,
    }
    // SAFETY: the descriptor is ours alone, and is not used again.
    let error = (unsafe { libc::close(file.into_raw_fd()) } != 0).then(io::Error::last_os_error);
    // Linux closes the file also when a signal interrupts the call.
    error.filter(|error| error.kind() != ErrorKind::Interrupted).map_or(Ok(()), Err)
}
