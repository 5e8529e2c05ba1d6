//! The memory of the ledger: segments that are mapped once and never unmapped.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const MAX_SEGMENTS: usize = 256;

pub fn page_bytes() -> usize {
    // SAFETY: this has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The segments, in the order of their place in the ledger. One thread adds to them; any, or a handler, reads them.
pub struct Segments {
    spans: [(AtomicUsize, AtomicUsize); MAX_SEGMENTS],
    count: AtomicUsize,
}

impl Segments {
    pub const fn new() -> Self {
        Self { spans: [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; MAX_SEGMENTS], count: AtomicUsize::new(0) }
    }

    /// Adds zeroed memory: the reserved bytes of `file` at an offset, or else anonymous pages.
    pub fn add(&self, bytes: usize, file: Option<(&File, u64)>) -> io::Result<&'static mut [u8]> {
        let count = self.count.load(Ordering::Relaxed);
        let span = self.spans.get(count).ok_or(io::ErrorKind::OutOfMemory)?;
        let (flags, descriptor, offset) = match file {
            Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset as i64),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
        };
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, descriptor, offset)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        span.0.store(start as usize, Ordering::Relaxed);
        span.1.store(bytes, Ordering::Relaxed);
        self.count.store(count + 1, Ordering::Release);
        // SAFETY: the mapping is new, and stays for good.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), bytes) })
    }

    fn spans(&self) -> impl Iterator<Item = (usize, usize)> {
        let spans = self.spans.iter().take(self.count.load(Ordering::Acquire));
        spans.map(|(start, bytes)| (start.load(Ordering::Relaxed), bytes.load(Ordering::Relaxed)))
    }

    /// Every word, each read whole, although its writer may be running.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        // SAFETY: a segment is aligned and stays mapped.
        let words = |(start, bytes)| unsafe { std::slice::from_raw_parts(start as *const AtomicU64, bytes / 8) };
        self.spans().flat_map(words).map(|word| word.load(Ordering::Relaxed))
    }

    /// In a forked child: replaces the segments with blank memory, so that nothing can reach the parent's ledger.
    pub fn disown(&self) {
        for (start, bytes) in self.spans() {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            // SAFETY: the range is ours, and every record in it is valid as zeros.
            unsafe { libc::mmap(start as *mut _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        }
    }
}
