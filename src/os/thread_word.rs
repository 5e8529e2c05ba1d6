//! What each thread keeps to itself: its call cache, and the caller that a Fortran shim noted.
//!
//! The two words are initial-exec thread-local storage, which costs two loads where `thread_local!` costs a call. They
//! have no destructor, so they can be used from exit handlers and from other threads' destructors.

use crate::os::lock::Mutex;
use once_cell::race::OnceBox;
use std::ffi::c_void;
use std::ptr;

#[cfg(assembly)]
std::arch::global_asm!(
    ".pushsection .tbss.fpmpi_local,\"awT\",%nobits",
    ".globl fpmpi_local",
    ".hidden fpmpi_local",
    ".type fpmpi_local, %object",
    ".p2align 4",
    "fpmpi_local: .zero 16",
    ".size fpmpi_local, 16",
    ".popsection",
);

#[cfg(assembly = "x86_64")]
mod word {
    use std::arch::asm;

    #[inline(always)]
    pub fn get() -> usize {
        let value;
        // SAFETY: this reads the thread's own first word.
        unsafe {
            asm!("mov {0}, [rip + fpmpi_local@GOTTPOFF]", "mov {0}, fs:[{0}]", out(reg) value, options(nostack, readonly, pure, preserves_flags));
        }
        value
    }

    pub fn set(value: usize) {
        // SAFETY: this writes the thread's own first word.
        unsafe {
            asm!("mov {0}, [rip + fpmpi_local@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) value, options(nostack, preserves_flags));
        }
    }
}

#[cfg(assembly = "aarch64")]
mod word {
    #[inline(always)]
    fn address() -> *mut usize {
        let address;
        // SAFETY: this only computes the address of the thread's own first word.
        unsafe {
            std::arch::asm!(
                "mrs {0}, tpidr_el0",
                "adrp {1}, :gottprel:fpmpi_local",
                "ldr {1}, [{1}, :gottprel_lo12:fpmpi_local]",
                "add {0}, {0}, {1}",
                out(reg) address, out(reg) _, options(nostack, readonly, pure, preserves_flags),
            );
        }
        address
    }

    #[inline(always)]
    pub fn get() -> usize {
        // SAFETY: the word is the thread's own.
        unsafe { address().read() }
    }

    pub fn set(value: usize) {
        // SAFETY: the word is the thread's own.
        unsafe { address().write(value) }
    }
}

#[cfg(not(assembly))]
mod word {
    use std::cell::Cell;

    thread_local! {
        static WORD: Cell<usize> = const { Cell::new(0) };
    }

    pub fn get() -> usize {
        WORD.get()
    }

    pub fn set(value: usize) {
        WORD.set(value);
    }
}

/// The first word. A layer above says what it points to by implementing [`Holds`], which can be done only once.
pub struct ThreadWord;

pub trait Holds {
    type Value: 'static;

    /// Runs as a thread ends, before a later one takes its value over. It must not panic.
    fn end_thread(value: &Self::Value);
}

type Value = <ThreadWord as Holds>::Value;

/// Runs `action` on the addresses of the values whose threads have ended. A thread may end in a forked child too.
fn with_idle<T>(action: impl FnOnce(&mut Vec<usize>) -> T) -> T {
    static IDLE: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let _no_fork = super::fork::hold_off();
    action(&mut IDLE.lock())
}

/// This thread's value, if it has one. The reference must not be kept past the thread's end.
#[inline(always)]
pub fn get() -> Option<&'static Value> {
    // SAFETY: the word is null or a leaked value, which no other thread uses until this one ends.
    unsafe { (word::get() as *const Value).as_ref() }
}

/// This thread's value: the one that it has, one that an ended thread left, or a new one.
pub fn get_or(new: impl FnOnce() -> &'static Value) -> &'static Value {
    static KEY: OnceBox<Option<libc::pthread_key_t>> = OnceBox::new();
    if let Some(value) = get() {
        return value;
    }
    let idle = with_idle(Vec::pop);
    let address = idle.unwrap_or_else(|| ptr::from_ref(new()) as usize);
    word::set(address);
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the key has room, and the destructor takes the value set below.
        Box::new((unsafe { libc::pthread_key_create(&raw mut key, Some(hand_back)) } == 0).then_some(key))
    });
    // SAFETY: the key exists, and the address is that of a leaked value that is now this thread's.
    unsafe {
        key.map(|key| libc::pthread_setspecific(key, address as *const c_void));
        &*(address as *const Value)
    }
}

extern "C" fn hand_back(_: *mut c_void) {
    if let Some(value) = get() {
        super::stack::on_own_stack(|| ThreadWord::end_thread(value));
        word::set(0);
        with_idle(|idle| idle.push(ptr::from_ref(value) as usize));
    }
}
