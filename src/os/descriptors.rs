//! Gives a thread of ours a table of descriptors that the program does not share.
//!
//! A program may count on getting the lowest free descriptor, close all above some number, or be at its limit. A file
//! that we opened in its table, even for a moment, could take its number, or be swapped for one of its files.

use rustix::fs::{Mode, OFlags};
use std::mem::forget;

/// Moves the calling thread to a table of its own, which is empty but for standard error if `keeps_stderr`. False if
/// the kernel refuses; the thread then still shares the program's.
pub fn take_own_table(keeps_stderr: bool) -> bool {
    let first_closed = if keeps_stderr { 3 } else { 0 };
    // SAFETY: this closes only the new table's copies, and the thread has opened nothing yet.
    let is_own = unsafe { libc::syscall(libc::SYS_close_range, first_closed, u32::MAX, libc::CLOSE_RANGE_UNSHARE) }
        == 0
        || unshare_before_linux_5_9(first_closed);
    if !is_own {
        return false;
    }
    for descriptor in 0..first_closed - 1 {
        // SAFETY: as above.
        unsafe { libc::close(descriptor) };
    }
    // What a message is written to must not be a file that the thread has opened for something else.
    while let Ok(placeholder) = rustix::fs::open(c"/", OFlags::PATH, Mode::empty()) {
        if std::os::fd::AsRawFd::as_raw_fd(&placeholder) > libc::STDERR_FILENO {
            break;
        }
        forget(placeholder);
    }
    true
}

/// Filters of system calls treat `unshare` as an attempt to escape, so it is not tried under one.
fn unshare_before_linux_5_9(first_closed: i32) -> bool {
    // SAFETY: only the calling thread is changed.
    if super::sampling::is_filtered() || unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    for descriptor in super::files::numbers_in(c"/proc/thread-self/fd") {
        if descriptor as i32 >= first_closed {
            // SAFETY: this closes the new table's copy.
            unsafe { libc::close(descriptor as i32) };
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::File;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_thread_with_its_own_table_has_none_of_the_programs_files() {
        let file = File::open("/dev/null").unwrap();
        for leave in [|| take_own_table(false), || unshare_before_linux_5_9(3)] {
            let observe = move || (leave(), File::open("/dev/zero").unwrap().as_raw_fd());
            assert_eq!(std::thread::spawn(observe).join().unwrap(), (true, 3));
            assert!(file.metadata().is_ok());
        }
    }
}
