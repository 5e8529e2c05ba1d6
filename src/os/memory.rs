//! Reads of this process's memory that fail, where a plain read would crash it.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// No page is smaller, so one readable byte vouches for this many around it.
const PAGE_BYTES: usize = 4096;

/// Memory that may be asked for any address.
pub trait Memory {
    /// Fills `bytes` from `address`, if all of them are there.
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()>;

    #[inline(always)]
    fn array<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    #[inline(always)]
    fn word(&self, address: usize) -> Option<usize> {
        self.array(address).map(usize::from_ne_bytes)
    }
}

/// The addresses of a thread's own stack.
#[derive(Clone, Debug, Default)]
pub struct StackBounds(Range<usize>);

impl StackBounds {
    /// Those of the calling thread, or none. The value must be dropped before the thread ends.
    pub fn of_this_thread() -> Self {
        // The kernel maps nothing else this near the top of the first thread's stack, where the program's name lies.
        // Asking the C library about that thread would make it open a file.
        const FIRST_THREAD_BYTES: usize = 120 << 20;
        if super::thread::is_main() {
            // SAFETY: this has no preconditions.
            let end = unsafe { libc::getauxval(libc::AT_EXECFN) } as usize;
            return Self(end.saturating_sub(FIRST_THREAD_BYTES)..end);
        }
        let (mut attributes, mut start, mut bytes) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: the attributes are used only once they are filled in.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
                return Self::default();
            }
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut start, &raw mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
        Self(start as usize..start as usize + bytes)
    }
}

/// This process's memory, for the moment of one walk up a stack. The kernel is asked about each page before it is
/// read, except for the part of the thread's own stack that is in use.
pub struct CheckedMemory {
    in_use: Range<usize>,
    readable_pages: [Cell<usize>; 8],
}

impl CheckedMemory {
    /// For a thread with this stack pointer. A fiber's lies outside `bounds`, and then every page is checked.
    pub fn new(bounds: &StackBounds, stack_pointer: usize) -> Self {
        let in_use = if bounds.0.contains(&stack_pointer) { stack_pointer..bounds.0.end } else { 0..0 };
        Self { in_use, readable_pages: [const { Cell::new(usize::MAX) }; 8] }
    }

    /// For memory that is on no stack.
    pub fn anywhere() -> Self {
        Self::new(&StackBounds::default(), 0)
    }

    fn are_pages_readable(&self, addresses: Range<usize>) -> bool {
        (addresses.start / PAGE_BYTES..addresses.end.div_ceil(PAGE_BYTES)).all(|page| {
            let known = &self.readable_pages[page % self.readable_pages.len()];
            let is_readable = known.get() == page || (page != 0 && can_check() && is_readable(page * PAGE_BYTES));
            if is_readable {
                known.set(page);
            }
            is_readable
        })
    }
}

impl Memory for CheckedMemory {
    #[inline(always)]
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        let end = address.checked_add(bytes.len()).filter(|&end| end <= isize::MAX as usize)?;
        let is_in_use = self.in_use.start <= address && end <= self.in_use.end;
        if !bytes.is_empty() && (is_in_use || self.are_pages_readable(address..end)) {
            // SAFETY: the range is readable. It belongs to a thread that is inside our wrapper, so it stays.
            unsafe { ptr::copy(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
            return Some(());
        }
        bytes.is_empty().then_some(())
    }
}

/// Has the kernel read eight bytes as a set of signals. It does that before it finds the operation to be invalid.
fn is_readable(address: usize) -> bool {
    // SAFETY: the call changes nothing, whatever the address.
    let failed = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8usize) } == -1;
    failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

/// Has the kernel add 0 to the word at `address`. That fails where a store would crash: in a page that is read-only,
/// or of a file whose disk is full. Where it succeeds, the page has its room from then on.
pub fn is_writable(address: usize) -> bool {
    let (add_zero, nobody) = (libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_LT, -2048), 0u32);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the addition is atomic and changes nothing. At worst it wakes a thread, which must allow for that.
    unsafe { libc::syscall(libc::SYS_futex, &raw const nobody, operation, 0, 0usize, address & !3, add_zero) >= 0 }
}

/// An emulator may test the operation first, and so call every address readable.
fn can_check() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        ANSWER.store((!is_readable(usize::MAX - PAGE_BYTES)).into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

/// Runs `action`, and leaves the thread's `errno` as the program had it.
pub fn keeping_errno<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's own.
    unsafe {
        let (errno, saved) = (libc::__errno_location(), *libc::__errno_location());
        let result = action();
        *errno = saved;
        result
    }
}

/// A copy of the bytes that lay at an address.
impl<Bytes: AsRef<[u8]>> Memory for (usize, Bytes) {
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        bytes.copy_from_slice(self.1.as_ref().get(address.checked_sub(self.0)?..)?.get(..bytes.len())?);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_succeeds_up_to_a_guard_page_and_no_further() {
        let page = super::super::mapping::page_bytes();
        // SAFETY: the mapping is new, and only its second page is closed.
        let start = unsafe {
            let start =
                libc::mmap(ptr::null_mut(), 2 * page, libc::PROT_READ, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
            assert_eq!(libc::mprotect(start.add(page), page, libc::PROT_NONE), 0);
            start as usize
        };
        let memory = CheckedMemory::new(&StackBounds::of_this_thread(), start);
        assert_eq!(memory.word(start + page - 8), Some(0));
        assert_eq!([start, start + page, &raw const memory as usize].map(is_writable), [false, false, true]);
        for address in [start + page - 7, start + page, 0, 8, 1 << 62, usize::MAX - 3] {
            assert_eq!(memory.word(address), None, "{address:#x}");
        }
    }
}
