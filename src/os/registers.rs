//! The registers from which a walk up the stack starts.

use std::sync::atomic::AtomicU64;

/// DWARF's numbers for the stack pointer, and for the two registers in which compilers keep a frame's address.
pub const STACK_POINTER: u16 = if cfg!(target_arch = "aarch64") { 31 } else { 7 };
pub const FRAME_REGISTERS: [u16; 2] = if cfg!(target_arch = "aarch64") { [29, 19] } else { [6, 3] };

/// The bits of a return address that are not a signature.
pub const ADDRESS_BITS: usize = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { usize::MAX };

/// Stores an address in the calling function, the stack pointer there, and the first of [`FRAME_REGISTERS`]. They
/// describe that function's frame until it returns. Without assembly, nothing is stored.
#[inline(always)]
pub fn save(words: [&AtomicU64; 3]) {
    #[cfg(assembly)]
    {
        let (address, stack, frame): (u64, u64, u64);
        // SAFETY: these only copy registers. The frame register comes first, since an output may take its place.
        unsafe {
            #[cfg(assembly = "x86_64")]
            std::arch::asm!(
                "mov {0}, rbp", "mov {1}, rsp", "lea {2}, [rip]",
                out(reg) frame, out(reg) stack, out(reg) address, options(nomem, preserves_flags),
            );
            #[cfg(assembly = "aarch64")]
            std::arch::asm!(
                "mov {0}, x29", "mov {1}, sp", "adr {2}, . + 4",
                out(reg) frame, out(reg) stack, out(reg) address, options(nomem, preserves_flags),
            );
        }
        for (word, value) in words.into_iter().zip([address, stack, frame]) {
            word.store(value, std::sync::atomic::Ordering::Relaxed);
        }
    }
    #[cfg(not(assembly))]
    let _ = words;
}
