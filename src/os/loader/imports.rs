//! The global offset table: the words through which a loaded module reaches the symbols that it imports.

use super::Module;
use crate::os::mapping::page_bytes;
use crate::os::memory::is_writable;
use object::elf::{self, DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELACOUNT, DT_RELASZ};
use rustix::mm::{MprotectFlags, mprotect};
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How a module uses a symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// The loader may leave the slot unbound until the first call.
    Call,
    Address,
    /// An executable has its own copy of a library's variable, which the slot is the start of.
    Copy,
}

/// The relocation types of a call's slot, of an address in the table, of one among the data, and of a copy.
const RELOCATIONS: Option<[u32; 4]> = if cfg!(target_arch = "x86_64") {
    Some([7, 6, 1, 5])
} else if cfg!(target_arch = "aarch64") {
    Some([1026, 1025, 257, 1024])
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    Some([21, 20, 38, 19])
} else if cfg!(target_arch = "s390x") {
    Some([11, 10, 22, 9])
} else if cfg!(any(target_arch = "riscv64", target_arch = "loongarch64")) {
    Some([5, 2, 2, 4])
} else {
    None
};

#[derive(Clone, Copy)]
pub struct Import {
    pub slot: Slot,
    pub used_as: Use,
    pub is_weak: bool,
    pub is_variable: bool,
    /// The module has a definition itself, which one in an earlier module overrides.
    pub is_defined: bool,
    pub bytes: usize,
}

/// A word of a module that the loader fills in.
#[derive(Clone, Copy)]
pub struct Slot {
    pub address: usize,
    /// The loader makes its page read-only once the module is relocated.
    pub is_protected: bool,
}

impl Module {
    /// Gives `visit` each import whose name has "MPI" or "mpi" at its start, or "PMPI". Calls are left out on request.
    pub fn mpi_imports(&self, with_calls: bool, mut visit: impl FnMut(&CStr, Import)) {
        let (Some(types), Some(symbols)) = (RELOCATIONS, self.symbols()) else { return };
        // The first relocations name no symbol, and in a large library they are nearly all.
        let nameless = self.dynamic_values(DT_RELACOUNT).next().unwrap_or(0);
        let of_data = self.relocations(DT_RELA, DT_RELASZ).iter().skip(nameless);
        let of_calls = if with_calls { self.relocations(DT_JMPREL, DT_PLTRELSZ) } else { &[] };
        for relocation in of_data.chain(of_calls).filter(|relocation| relocation.r_addend == 0) {
            let Some(kind) = types.iter().position(|kind| *kind == relocation.r_info as u32) else { continue };
            // SAFETY: the index is from the module's table of relocations.
            let symbol = unsafe { symbols.get((relocation.r_info >> 32) as usize) };
            if !b"MmP".contains(&symbols.initial(symbol)) {
                continue;
            }
            let name = symbols.name(symbol);
            if ![&b"MPI"[..], b"mpi", b"PMPI"].iter().any(|prefix| name.to_bytes().starts_with(prefix)) {
                continue;
            }
            let used_as = [Use::Call, Use::Address, Use::Address, Use::Copy][kind];
            let address = self.base.wrapping_add(relocation.r_offset as usize);
            let is_word = used_as == Use::Copy || address.is_multiple_of(align_of::<usize>());
            if is_word && self.segment_around(address, libc::PF_W).is_some() {
                let import = Import {
                    slot: Slot { address, is_protected: self.protected_pages().contains(&address) },
                    used_as,
                    is_weak: symbol.st_info >> 4 == elf::STB_WEAK.0,
                    is_variable: symbol.st_info & 15 == elf::STT_OBJECT.0,
                    is_defined: symbol.st_shndx != 0,
                    bytes: symbol.st_size as usize,
                };
                visit(name, import);
            }
        }
    }

    fn relocations(&self, table: elf::DynamicTag, bytes: elf::DynamicTag) -> &[libc::Elf64_Rela] {
        let (Some(table), Some(bytes)) = (self.table(table), self.dynamic_values(bytes).next()) else { return &[] };
        // SAFETY: the loader has mapped the table.
        unsafe { std::slice::from_raw_parts(table as *const _, bytes / size_of::<libc::Elf64_Rela>()) }
    }

    /// What the loader makes read-only after relocating: the RELRO segment, with both ends rounded down to pages.
    fn protected_pages(&self) -> Range<usize> {
        let down = |address: usize| address / page_bytes() * page_bytes();
        self.segments(libc::PT_GNU_RELRO).next().map_or(0..0, |segment| down(segment.start)..down(segment.end))
    }

    /// Whether the loader has made some page read-only, which is the last step of relocating a module.
    pub(super) fn is_sealed(&self) -> bool {
        let pages = self.protected_pages();
        !pages.is_empty() && !is_writable(pages.start)
    }
}

impl Slot {
    /// # Safety
    /// Its module is still loaded.
    pub unsafe fn get(self) -> usize {
        // SAFETY: the caller's promise; the slot is an aligned word.
        unsafe { AtomicUsize::from_ptr(self.address as *mut usize).load(Ordering::Acquire) }
    }

    /// # Safety
    /// Its module is still loaded, the loader has finished relocating it, and no other thread is setting a slot.
    pub unsafe fn set(self, value: usize) {
        let page = (self.address / page_bytes() * page_bytes()) as *mut c_void;
        // Another tool may have opened the page, and count on its staying so.
        let is_closed = self.is_protected && !is_writable(self.address);
        // SAFETY: the caller's promise; the page is writable while it is stored to.
        unsafe {
            if is_closed && mprotect(page, page_bytes(), MprotectFlags::READ | MprotectFlags::WRITE).is_err() {
                return;
            }
            AtomicUsize::from_ptr(self.address as *mut usize).store(value, Ordering::Release);
            if is_closed {
                let _ = mprotect(page, page_bytes(), MprotectFlags::READ);
            }
        }
    }
}
