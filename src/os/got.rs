//! The global offset table: the words through which a loaded module reaches the functions that it imports.

use super::mapping::page_bytes;
use super::modules::Module;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

/// The relocation types of a function's address and of its call slot.
const RELOCATIONS: Option<(u32, u32)> = if cfg!(target_arch = "x86_64") {
    Some((6, 7))
} else if cfg!(target_arch = "aarch64") {
    Some((1025, 1026))
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    Some((20, 21))
} else if cfg!(target_arch = "s390x") {
    Some((10, 11))
} else if cfg!(any(target_arch = "riscv64", target_arch = "loongarch64")) {
    Some((2, 5))
} else {
    None
};

const DT_PLTRELSZ: i64 = 2;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_JMPREL: i64 = 23;
const STB_WEAK: u8 = 2;

#[repr(C)]
struct Dynamic {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: i64,
}

pub struct Import<'a> {
    pub name: &'a CStr,
    /// The module takes the address of a weak symbol, most likely to see whether it exists.
    pub probed: bool,
}

/// Stores what `target` answers in each slot for a function that the module imports.
pub fn rebind(module: &Module<'_>, mut target: impl FnMut(&Import<'_>) -> Option<usize>) -> Option<()> {
    let (address_type, call_type) = RELOCATIONS?;
    let section = module.segments(libc::PT_DYNAMIC).next()?;
    // SAFETY: the loader has mapped the dynamic section.
    let entries =
        unsafe { std::slice::from_raw_parts(section.start as *const Dynamic, section.len() / size_of::<Dynamic>()) };
    let value =
        |tag| entries.iter().take_while(|entry| entry.tag != 0).find(|entry| entry.tag == tag).map(|entry| entry.value);
    // The loader relocates these entries in most modules, but not in one whose section is read-only.
    let address =
        |tag| value(tag).map(|at| if module.span().contains(&at) { at } else { module.base.wrapping_add(at) });
    let (symbols, names) = (address(DT_SYMTAB)? as *const libc::Elf64_Sym, address(DT_STRTAB)? as *const c_char);
    for (table, bytes) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
        let (Some(table), Some(bytes)) = (address(table), value(bytes)) else { continue };
        let count = bytes / size_of::<Relocation>();
        // SAFETY: the loader has mapped the table, and has itself followed it to these symbols and names.
        for relocation in unsafe { std::slice::from_raw_parts(table as *const Relocation, count) } {
            let kind = relocation.info as u32;
            if (kind != address_type && kind != call_type) || relocation.addend != 0 {
                continue;
            }
            // SAFETY: as above.
            let symbol = unsafe { &*symbols.add((relocation.info >> 32) as usize) };
            // SAFETY: as above.
            let name = unsafe { CStr::from_ptr(names.add(symbol.st_name as usize)) };
            let import = Import { name, probed: kind == address_type && symbol.st_info >> 4 == STB_WEAK };
            if let Some(target) = (symbol.st_shndx == 0).then(|| target(&import)).flatten() {
                store(module, module.base.wrapping_add(relocation.offset), target);
            }
        }
    }
    Some(())
}

fn store(module: &Module<'_>, slot: usize, value: usize) {
    let page = slot & !(page_bytes() - 1);
    // The loader protects the whole pages of the RELRO segment, rounding both ends down.
    let protected = module
        .segments(libc::PT_GNU_RELRO)
        .any(|range| range.start < page + page_bytes() && page + page_bytes() <= range.end);
    let writable = module.headers.iter().any(|header| {
        let within = slot.wrapping_sub(module.base.wrapping_add(header.p_vaddr as usize)) < header.p_memsz as usize;
        header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0 && within
    });
    // SAFETY: the slot is an aligned word of the module, and its page is writable while it is stored to.
    unsafe {
        let protect = |access| libc::mprotect(page as *mut c_void, page_bytes(), access) == 0;
        if writable && (!protected || protect(libc::PROT_READ | libc::PROT_WRITE)) {
            AtomicUsize::from_ptr(slot as *mut usize).store(value, Ordering::Release);
            if protected {
                protect(libc::PROT_READ);
            }
        }
    }
}
