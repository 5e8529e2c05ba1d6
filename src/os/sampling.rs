//! Has the kernel note where a thread is running, by `perf_event_open`. No signal is involved.
//!
//! Memory is mapped by bare system calls. MPI libraries replace the C library's functions for that, and UCX's `mremap`
//! drops the argument that says where a mapping is to go.

use super::mapping::page_bytes;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// How many threads can be sampled at once. Rings count as locked memory, of which a user has 516 KiB for each core.
pub const MAX_RINGS: usize = 8;
/// Room for 2,048 samples.
const DATA_BYTES: usize = 32 << 10;

/// From `linux/perf_event.h`: the places of `data_head` and `data_tail` in a ring's first page, and kinds of record.
const HEAD_WORD: usize = 1024 / 8;
const TAIL_WORD: usize = 1032 / 8;
const RECORD_LOST: u32 = 2;
const RECORD_SAMPLE: u32 = 9;

static STARTS: [AtomicUsize; MAX_RINGS] = [const { AtomicUsize::new(0) }; MAX_RINGS];

/// The first version of `perf_event_attr`, which every kernel accepts.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 2],
}

fn ring_bytes() -> usize {
    page_bytes() + DATA_BYTES.max(page_bytes())
}

fn map(at: Option<usize>, event: Option<&OwnedFd>) -> io::Result<usize> {
    let sharing = if event.is_some() { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_ANONYMOUS };
    let (flags, access) = (sharing | at.map_or(0, |_| libc::MAP_FIXED), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the kernel chooses the address, or it is that of a ring, for which zeros mean that it is empty.
    let start = unsafe {
        libc::syscall(
            libc::SYS_mmap,
            at.unwrap_or(0),
            ring_bytes(),
            access as usize,
            flags as usize,
            event.map_or(-1, AsRawFd::as_raw_fd),
            0usize,
        )
    };
    if start == -1 { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

/// A running source of samples that no [`Ring`] shows yet. Its mapping keeps it open, so it takes no descriptor that
/// the program could close.
pub struct Source(usize);

impl Source {
    /// Samples a thread of this process once in `period_ns` of its time on a core, unless it is in the kernel then.
    /// The first call on a node can take 20 ms.
    pub fn open(thread: u32, period_ns: u64) -> io::Result<Self> {
        const SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const SAMPLE_ADDRESS: u64 = 1;
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << 5;
        const CLOSE_ON_EXEC: usize = 8;
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: CPU_CLOCK,
            sample_period: period_ns,
            sample_type: SAMPLE_ADDRESS,
            flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
            ..Attributes::default()
        };
        // SAFETY: the attributes have the size that they state, and a descriptor that is returned is new.
        let event = unsafe {
            match libc::syscall(libc::SYS_perf_event_open, &raw const attributes, thread, -1, -1, CLOSE_ON_EXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor as i32),
            }
        };
        map(None, Some(&event)).map(Self)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's alone.
        unsafe { libc::syscall(libc::SYS_munmap, self.0, ring_bytes()) };
    }
}

pub enum Event {
    /// The address at which the thread was running.
    Sample(usize),
    Lost,
}

/// A place for a thread's samples. Its addresses stay mapped for good, so the thread can watch [`Ring::head`] while
/// another thread changes the source.
pub struct Ring {
    words: &'static [AtomicU64],
}

impl Ring {
    /// An empty ring, unless there are [`MAX_RINGS`].
    pub fn new() -> Option<Self> {
        let start = Source(map(None, None).ok()?);
        STARTS.iter().find(|slot| slot.compare_exchange(0, start.0, Ordering::AcqRel, Ordering::Acquire).is_ok())?;
        // SAFETY: the mapping is from now on only replaced, in one step, by others of its size.
        let words = unsafe { std::slice::from_raw_parts(start.0 as *const AtomicU64, ring_bytes() / 8) };
        std::mem::forget(start);
        Some(Self { words })
    }

    /// Shows the samples of `source` from now on, or none. The earlier source ends.
    pub fn connect(&mut self, source: Option<Source>) {
        let Some(source) = source.or_else(|| map(None, None).ok().map(Source)) else { return };
        let (bytes, flags) = (ring_bytes(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: both ranges are ours, and the kernel makes readers of the ring wait until it has been replaced.
        if unsafe { libc::syscall(libc::SYS_mremap, source.0, bytes, bytes, flags as usize, self.words.as_ptr()) } == -1
        {
            let _ = map(Some(self.words.as_ptr() as usize), None);
        } else {
            std::mem::forget(source);
        }
    }

    /// A word that changes with every sample.
    pub fn head(&self) -> &'static AtomicU64 {
        &self.words[HEAD_WORD]
    }

    /// Hands over the events up to an earlier value of [`Self::head`], and frees their room.
    pub fn drain(&mut self, head: u64, mut take: impl FnMut(Event)) {
        let data = &self.words[page_bytes() / 8..];
        let word = |offset: u64| data[offset as usize / 8 % data.len()].load(Ordering::Relaxed);
        let mut tail = self.words[TAIL_WORD].load(Ordering::Relaxed);
        while tail < head {
            let [a, b, c, d, _, _, e, f] = word(tail).to_ne_bytes();
            match u32::from_ne_bytes([a, b, c, d]) {
                RECORD_SAMPLE => take(Event::Sample(word(tail + 8) as usize)),
                RECORD_LOST => take(Event::Lost),
                _ => {}
            }
            tail += u64::from(u16::from_ne_bytes([e, f])).max(8);
        }
        self.words[TAIL_WORD].store(tail, Ordering::Release);
    }
}

/// In a forked child, which does not inherit the kernel's rings: puts empty ones in their place.
pub fn disown() {
    for start in STARTS.iter().map(|slot| slot.load(Ordering::Relaxed)).filter(|&start| start != 0) {
        let _ = map(Some(start), None);
    }
}

/// Whether system calls pass through a filter, which may answer `perf_event_open` by killing the process.
pub fn is_filtered() -> bool {
    // SAFETY: this only asks.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP, ptr::null::<u8>()) > 0 }
}
