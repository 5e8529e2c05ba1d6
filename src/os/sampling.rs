//! Has the kernel note where a thread is running, with a copy of the top of its stack, by `perf_event_open`. No signal
//! is involved.
//!
//! Memory is mapped by bare system calls. MPI libraries replace the C library's functions for that, and UCX's `mremap`
//! drops the argument that says where a mapping is to go.

use super::mapping::page_bytes;
use super::memory::Memory;
use fpmpi_profile::ledger::units::Nanos;
use perf_event_open_sys::bindings as perf;
use rustix::mm::{self, MapFlags, MremapFlags, ProtFlags};
use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// How many threads can have a [`Ring`].
const MAX_RINGS: usize = 256;
static RING_STARTS: [AtomicUsize; MAX_RINGS] = [const { AtomicUsize::new(0) }; MAX_RINGS];
/// How many [`Source`]s are open and lie in no ring.
static SOURCES_OUTSIDE_RINGS: AtomicUsize = AtomicUsize::new(0);

const HEAD_WORD: usize = offset_of!(perf::perf_event_mmap_page, data_head) / 8;
const TAIL_WORD: usize = offset_of!(perf::perf_event_mmap_page, data_tail) / 8;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// The kernel's numbers for the registers that a walk up the stack needs, in the order in which a sample has them: the
/// second and the first of [`super::registers::FRAME_REGISTERS`], the link register if there is one, the stack pointer.
const REGISTERS: &[u32] = if cfg!(assembly = "x86_64") {
    &[1, 6, 7]
} else if cfg!(assembly = "aarch64") {
    &[19, 29, 30, 31]
} else {
    &[]
};
/// A sample's words beside its copy of the stack, at most.
const SAMPLE_OVERHEAD_BYTES: usize = 9 * 8;

/// How a thread is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup {
    /// Of the thread's time on a core.
    pub period_ns: Nanos,
    /// The room for samples: a power of two. It counts as locked memory, of which a user has 516 KiB for each core.
    pub ring_bytes: usize,
    /// The size of one sample, nearly all of which is stack; 0 for samples without one.
    pub sample_bytes: usize,
}

fn mapped_bytes(ring_bytes: usize) -> usize {
    page_bytes() + ring_bytes.max(page_bytes())
}

/// Replaces memory of ours by zeros, which are an empty ring.
fn blank(start: usize, bytes: usize) {
    // SAFETY: the range is a ring's, and the kernel makes its readers wait until it has been replaced.
    let _ = unsafe { mm::mmap_anonymous(start as *mut _, bytes, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED) };
}

/// A thread's samples. Its mapping keeps it open, so it holds no descriptor.
pub struct Source {
    start: usize,
    bytes: usize,
    pub setup: Setup,
    /// The mapping lies in a [`Ring`], whose addresses must stay mapped.
    is_in_ring: bool,
}

impl Source {
    /// Samples a thread of this process, unless it is in the kernel then. This opens a descriptor for a moment, and
    /// the first call on a node can take 20 ms.
    pub fn open(thread: u32, setup: Setup) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_SOFTWARE,
            size: perf::PERF_ATTR_SIZE_VER3,
            config: perf::PERF_COUNT_SW_CPU_CLOCK.into(),
            sample_type: perf::PERF_SAMPLE_IP.into(),
            ..Default::default()
        };
        attributes.sample_period = setup.period_ns.0;
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let setup = Setup { sample_bytes: if REGISTERS.is_empty() { 0 } else { setup.sample_bytes }, ..setup };
        if setup.sample_bytes != 0 {
            attributes.sample_type |= u64::from(perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER);
            attributes.sample_regs_user = REGISTERS.iter().map(|number| 1 << number).sum();
            attributes.sample_stack_user = (setup.sample_bytes - SAMPLE_OVERHEAD_BYTES) as u32;
        }
        let (flags, bytes) = (perf::PERF_FLAG_FD_CLOEXEC.into(), mapped_bytes(setup.ring_bytes));
        // SAFETY: the attributes have the size that they state, a descriptor that is returned is new, and the kernel
        // chooses the address.
        let start = unsafe {
            let event = match perf_event_open_sys::perf_event_open(&raw mut attributes, thread as i32, -1, -1, flags) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            };
            mm::mmap(null_mut(), bytes, READ_WRITE, MapFlags::SHARED, &event, 0)?
        };
        SOURCES_OUTSIDE_RINGS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { start: start as usize, bytes, setup, is_in_ring: false })
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is this value's.
        unsafe { std::slice::from_raw_parts(self.start as *const AtomicU64, self.bytes / 8) }
    }

    /// A number that grows with every sample.
    pub fn head(&self) -> u64 {
        self.words()[HEAD_WORD].load(Ordering::Acquire)
    }

    /// Hands over the events up to an earlier [`Self::head`], and frees their room.
    pub fn drain(&mut self, head: u64, mut take: impl FnMut(Event<'_>)) {
        let tail = &self.words()[TAIL_WORD];
        let mut record = Words { ring: &self.words()[page_bytes() / 8..], first: tail.load(Ordering::Relaxed) / 8 };
        while record.first < head / 8 {
            let [a, b, c, d, _, _, e, f] = record.get(0).to_ne_bytes();
            match u32::from_ne_bytes([a, b, c, d]) {
                perf::PERF_RECORD_SAMPLE => take(Event::Sample(Sample::parse(record, self.setup.sample_bytes != 0))),
                perf::PERF_RECORD_LOST => take(Event::Lost(record.get(2) as u64)),
                _ => {}
            }
            record.first += u64::from(u16::from_ne_bytes([e, f]) / 8).max(1);
        }
        tail.store(record.first * 8, Ordering::Release);
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if self.is_in_ring {
            blank(self.start, self.bytes);
        } else {
            SOURCES_OUTSIDE_RINGS.fetch_sub(1, Ordering::Relaxed);
            // SAFETY: the mapping is this value's alone.
            let _ = unsafe { mm::munmap(self.start as *mut _, self.bytes) };
        }
    }
}

/// Consecutive words of a ring, which may wrap round its end.
#[derive(Clone, Copy)]
struct Words<'a> {
    ring: &'a [AtomicU64],
    first: u64,
}

impl Words<'_> {
    fn get(self, index: usize) -> usize {
        self.ring[(self.first as usize + index) & (self.ring.len() - 1)].load(Ordering::Relaxed) as usize
    }
}

pub enum Event<'a> {
    Sample(Sample<'a>),
    /// This many samples found the ring full.
    Lost(u64),
}

pub struct Sample<'a> {
    /// The instruction that the thread was about to run.
    pub address: usize,
    pub stack: Option<StackCopy<'a>>,
}

/// A sampled thread's registers, and the top of its stack.
pub struct StackCopy<'a> {
    pub stack_pointer: usize,
    /// The values of [`super::registers::FRAME_REGISTERS`].
    pub frame_registers: [usize; 2],
    pub link_register: Option<usize>,
    words: Words<'a>,
    bytes: usize,
}

impl<'a> Sample<'a> {
    /// After its header a record has the address, the registers' ABI, the registers, the room for the stack, the stack,
    /// and how much of that room was filled.
    fn parse(record: Words<'a>, has_stack: bool) -> Self {
        let after_registers = 3 + REGISTERS.len();
        let room = if has_stack && record.get(2) != 0 { record.get(after_registers) } else { 0 };
        let stack = (room != 0).then(|| StackCopy {
            stack_pointer: record.get(after_registers - 1),
            frame_registers: [record.get(4), record.get(3)],
            link_register: (REGISTERS.len() == 4).then(|| record.get(5)),
            words: Words { first: record.first + after_registers as u64 + 1, ..record },
            bytes: record.get(after_registers + 1 + room / 8).min(room),
        });
        Self { address: record.get(1), stack }
    }
}

impl Memory for StackCopy<'_> {
    /// Only whole words can be read, which is all that unwinding needs.
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        let offset = address.checked_sub(self.stack_pointer).filter(|offset| offset % 8 == 0)?;
        let word: &mut [u8; 8] = bytes.try_into().ok().filter(|_| offset < self.bytes.saturating_sub(7))?;
        *word = self.words.get(offset / 8).to_ne_bytes();
        Some(())
    }
}

/// Addresses for the sources of a thread that calls MPI. They stay mapped for good, so the thread can watch
/// [`Ring::head`] while another thread changes the source.
#[derive(Clone, Copy)]
pub struct Ring {
    start: usize,
    bytes: usize,
}

impl Ring {
    /// An empty ring for sources of up to `ring_bytes`, unless there are too many.
    pub fn new(ring_bytes: usize) -> Option<Self> {
        let slot = RING_STARTS.iter().find(|slot| slot.load(Ordering::Relaxed) == 0)?;
        let bytes = mapped_bytes(ring_bytes);
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mm::mmap_anonymous(null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE) }.ok()? as usize;
        slot.store(start, Ordering::Relaxed);
        Some(Self { start, bytes })
    }

    /// Moves a source here. The one that was here before must have been dropped.
    pub fn adopt(self, mut source: Source) -> Option<Source> {
        if source.bytes > self.bytes {
            return None;
        }
        let (from, to) = (source.start as *mut _, self.start as *mut _);
        // SAFETY: both ranges are ours, and the kernel makes readers of the ring wait until it has been replaced.
        if unsafe { mm::mremap_fixed(from, source.bytes, source.bytes, MremapFlags::MAYMOVE, to) }.is_err() {
            blank(self.start, self.bytes);
            return None;
        }
        (source.start, source.is_in_ring) = (self.start, true);
        SOURCES_OUTSIDE_RINGS.fetch_sub(1, Ordering::Relaxed);
        Some(source)
    }

    /// A word that changes with every sample.
    pub fn head(self) -> &'static AtomicU64 {
        // SAFETY: the ring's first page is only ever replaced, in one step, by another.
        unsafe { &*(self.start as *const AtomicU64).add(HEAD_WORD) }
    }
}

fn ring_starts() -> impl Iterator<Item = usize> {
    RING_STARTS.iter().map(|slot| slot.load(Ordering::Relaxed)).take_while(|&start| start != 0)
}

/// False if every sample has been read, and that can be told without a lock.
pub fn may_have_unread_samples() -> bool {
    // SAFETY: a ring's first page is only ever replaced, in one step, by another.
    let word = |start: usize, index| unsafe { &*(start as *const AtomicU64).add(index) }.load(Ordering::Relaxed);
    SOURCES_OUTSIDE_RINGS.load(Ordering::Relaxed) != 0
        || ring_starts().any(|start| word(start, HEAD_WORD) != word(start, TAIL_WORD))
}

/// In a forked child, which does not inherit the kernel's rings: puts empty ones in their place.
pub fn disown() {
    for start in ring_starts() {
        blank(start, page_bytes());
    }
}

/// Whether this thread's system calls pass through a filter, which may answer a rare one by killing the process.
pub fn is_filtered() -> bool {
    // SAFETY: this only asks.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP, std::ptr::null::<u8>()) > 0 }
}
