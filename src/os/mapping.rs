//! The memory of the ledger: segments that are mapped once and never unmapped.

use super::memory::is_writable;
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const MAX_SEGMENTS: usize = 256;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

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
        self.push(bytes, || {
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            let start = unsafe {
                match file {
                    Some((file, offset)) => mm::mmap(null_mut(), bytes, READ_WRITE, MapFlags::SHARED, file, offset),
                    None => mm::mmap_anonymous(null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE),
                }
            };
            Ok(start? as usize)
        })
    }

    /// Adds the bytes that follow the latest segment in its file, which must have them. This needs no descriptor: the
    /// kernel maps a file anew from any page of a shared mapping of it.
    pub fn add_from_same_file(&self, bytes: usize) -> io::Result<&'static mut [u8]> {
        let (latest, latest_bytes) = self.spans().last().ok_or(io::ErrorKind::NotFound)?;
        let page = page_bytes();
        self.push(bytes, || {
            // SAFETY: with an old size of 0 the old mapping stays, and the kernel chooses the address of the new one.
            unsafe {
                let last_page = (latest + latest_bytes - page) as *mut _;
                let again = mm::mremap(last_page, 0, page + bytes, MremapFlags::MAYMOVE)?;
                let start = again.add(page);
                let _ = mm::munmap(again, page);
                // Each page gets its room on the disk now, so that a full one cannot turn a later store into SIGBUS.
                if !(0..bytes).step_by(page).all(|offset| is_writable(start as usize + offset)) {
                    let _ = mm::munmap(start, bytes);
                    return Err(io::ErrorKind::StorageFull.into());
                }
                // The file keeps the pages, and they count as the process's memory only once they are used.
                let _ = mm::madvise(start, bytes, Advice::LinuxDontNeed);
                Ok(start as usize)
            }
        })
    }

    fn push(&self, bytes: usize, map: impl FnOnce() -> io::Result<usize>) -> io::Result<&'static mut [u8]> {
        let count = self.count.load(Ordering::Relaxed);
        let span = self.spans.get(count).ok_or(io::ErrorKind::OutOfMemory)?;
        let start = map()?;
        span.0.store(start, Ordering::Relaxed);
        span.1.store(bytes, Ordering::Relaxed);
        self.count.store(count + 1, Ordering::Release);
        // SAFETY: the mapping is new, and stays for good.
        Ok(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) })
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
            // SAFETY: the range is ours, and every record in it is valid as zeros.
            let _ =
                unsafe { mm::mmap_anonymous(start as *mut _, bytes, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED) };
        }
    }
}
