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

/// The words of a set of cores, with a bit for each of up to 1,024.
pub const CORE_WORDS: usize = 16;

/// The cores that this thread may run on; none if the machine has more than a set can hold.
pub fn allowed_cores() -> [u64; CORE_WORDS] {
    let mut words = [0; CORE_WORDS];
    // SAFETY: the buffer has that length.
    unsafe { libc::sched_getaffinity(0, size_of_val(&words), words.as_mut_ptr().cast()) };
    words
}
