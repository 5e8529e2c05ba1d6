//! What the ranks of one node share: its clocks, and the room in its file systems.

use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::MaybeUninit;

/// The same in processes that read the same monotonic clock: those of one boot, with the same offsets to it.
pub fn clock_id() -> u64 {
    let [boot, offsets] = ["/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"].map(std::fs::read);
    let mut hasher = DefaultHasher::new();
    (boot.unwrap_or_else(|_| super::process::host().into_bytes()), offsets.unwrap_or_default()).hash(&mut hasher);
    hasher.finish()
}

/// The bytes that can still be written below a directory.
pub fn free_bytes(directory: &CStr) -> Option<u64> {
    let mut facts = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path is a C string, and a call that succeeds has filled in the structure.
    let facts = unsafe { (libc::statvfs(directory.as_ptr(), facts.as_mut_ptr()) == 0).then(|| facts.assume_init()) }?;
    // A tmpfs without a limit has no blocks at all.
    (facts.f_blocks > 0).then(|| facts.f_bavail.saturating_mul(facts.f_frsize))
}
