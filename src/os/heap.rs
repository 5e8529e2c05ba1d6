//! The library's own heap.
//!
//! Rust ends the process when an allocation fails, and a program may use all the memory that it can get. So this heap
//! has a reserve, and tells the library to stop recording when it has to draw on it. It also spares our thread an arena
//! of the C library's, which takes 64 MiB of address space.

use super::fork;
use super::lock::Mutex;
use dlmalloc::{Allocator, Dlmalloc};
use once_cell::race::OnceRef;
use rustix::mm::{MapFlags, ProtFlags};
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// It takes no memory until it is used.
const RESERVE_BYTES: usize = 2 << 20;

#[repr(align(4096))]
struct Reserve {
    _bytes: [u8; RESERVE_BYTES],
}

static mut RESERVE: Reserve = Reserve { _bytes: [0; RESERVE_BYTES] };
static RESERVE_IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_SHORT: AtomicBool = AtomicBool::new(false);
static WHEN_SHORT: OnceRef<'static, fn()> = OnceRef::new();

/// Whether the system has refused us memory.
pub fn has_run_short() -> bool {
    IS_SHORT.load(Relaxed)
}

/// `action` runs inside the allocation that is refused, so it must not allocate.
pub fn when_short(action: &'static fn()) {
    let _ = WHEN_SHORT.set(action);
}

/// A bare system call: MPI libraries hook the C library's function, and may lock and allocate there.
fn map(bytes: usize) -> Option<*mut u8> {
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let start =
        unsafe { rustix::mm::mmap_anonymous(null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE) };
    start.ok().map(<*mut _>::cast)
}

/// Whether this many more bytes could be had now.
pub fn has_room(bytes: usize) -> bool {
    map(bytes).is_some_and(|start| Pages.free(start, bytes))
}

/// Whether the process is near a limit on its memory; the library then stops as if it had been refused some. Our
/// messages make MPI allocate, and MPI does not survive a refusal.
pub fn is_near_limit() -> bool {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to an rlimit.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    if limit.rlim_cur != libc::RLIM_INFINITY && !has_room(RESERVE_BYTES) {
        run_short();
    }
    has_run_short()
}

fn run_short() {
    if !IS_SHORT.swap(true, Relaxed)
        && let Some(action) = WHEN_SHORT.get()
    {
        action();
    }
}

struct Pages;

// SAFETY: each answer of `alloc` is new, zeroed memory of the size given with it, which only `free` takes back.
unsafe impl Allocator for Pages {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        /// The flag of a segment that is not the allocator's to give back.
        const EXTERNAL: u32 = 1;
        match map(bytes) {
            Some(start) => (start, bytes, 0),
            None if RESERVE_IS_TAKEN.swap(true, Relaxed) => (null_mut(), 0, 0),
            None => {
                run_short();
                ((&raw mut RESERVE).cast(), RESERVE_BYTES, EXTERNAL)
            }
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, bytes: usize, kept: usize) -> bool {
        self.free(start.wrapping_add(kept), bytes - kept)
    }

    fn free(&self, start: *mut u8, bytes: usize) -> bool {
        // SAFETY: these pages came from `map`, and are unused.
        unsafe { rustix::mm::munmap(start.cast(), bytes).is_ok() }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        super::mapping::page_bytes()
    }
}

struct Heap(Mutex<Dlmalloc<Pages>>);

#[global_allocator]
static HEAP: Heap = Heap(Mutex::new(Dlmalloc::new_with_allocator(Pages)));

fn locked<T>(action: impl FnOnce(&mut Dlmalloc<Pages>) -> T) -> T {
    let _no_fork = fork::hold_off();
    action(&mut HEAP.0.lock())
}

// SAFETY: each function is the allocator's own, with the same contract.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        locked(|heap| unsafe { heap.malloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        locked(|heap| unsafe { heap.free(start, layout.size(), layout.align()) });
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        locked(|heap| unsafe { heap.realloc(start, layout.size(), layout.align(), bytes) })
    }
}
