//! Sleeps until a word changes. These are bare system calls, so a signal handler may make them.

use rustix::thread::futex::{self, Flags, Timespec};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Returns when `word` is not `expected`, when the time is over, or for no reason.
pub fn wait(word: &AtomicU32, expected: u32, longest: Duration) {
    let longest = Timespec { tv_sec: longest.as_secs() as i64, tv_nsec: longest.subsec_nanos().into() };
    let _ = futex::wait(word, Flags::PRIVATE, expected, Some(&longest));
}

pub fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::PRIVATE, i32::MAX as u32);
}
