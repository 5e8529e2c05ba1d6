//! The global offset table: the words through which a loaded module reaches the symbols that it imports.

use super::mapping::page_bytes;
use super::modules::Module;
use std::ffi::{CStr, c_char, c_void};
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

const DT_NEEDED: i64 = 1;
const DT_PLTRELSZ: i64 = 2;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_SONAME: i64 = 14;
const DT_JMPREL: i64 = 23;
const DT_GNU_HASH: i64 = 0x6fff_fef5;
const DT_RELACOUNT: i64 = 0x6fff_fff9;
const STB_WEAK: u8 = 2;
const STT_OBJECT: u8 = 1;

#[repr(C)]
struct Entry {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    addend: i64,
}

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

/// A module's dynamic section.
pub struct Dynamic<'a> {
    module: &'a Module<'a>,
    entries: &'a [Entry],
}

impl<'a> Dynamic<'a> {
    pub fn of(module: &'a Module<'a>) -> Option<Self> {
        let section = module.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the loader has mapped the dynamic section.
        let all =
            unsafe { std::slice::from_raw_parts(section.start as *const Entry, section.len() / size_of::<Entry>()) };
        Some(Self { module, entries: all.split(|entry| entry.tag == 0).next()? })
    }

    fn values(&self, tag: i64) -> impl Iterator<Item = usize> {
        self.entries.iter().filter(move |entry| entry.tag == tag).map(|entry| entry.value)
    }

    /// The loader relocates these entries in most modules, but not in one whose section is read-only.
    fn address(&self, tag: i64) -> Option<usize> {
        let at = self.values(tag).next()?;
        Some(if self.module.span().contains(&at) { at } else { self.module.base.wrapping_add(at) })
    }

    fn strings(&self, tag: i64) -> impl Iterator<Item = &'a CStr> {
        let table = self.address(DT_STRTAB);
        // SAFETY: the value is an offset into the string table, which the loader has mapped.
        self.values(tag).filter_map(move |offset| Some(unsafe { CStr::from_ptr((table? + offset) as *const c_char) }))
    }

    pub fn soname(&self) -> Option<&'a CStr> {
        self.strings(DT_SONAME).next()
    }

    /// The libraries that the module was linked with.
    pub fn needed(&self) -> impl Iterator<Item = &'a CStr> {
        self.strings(DT_NEEDED)
    }

    /// The address of what the module itself exports as `name`, from its GNU hash table. Asking the loader would mean
    /// opening the module, and while the process exits, that runs the constructors of a finalized one again.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        let hash =
            name.to_bytes().iter().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()));
        let (table, names) = (self.address(DT_GNU_HASH)? as *const u32, self.address(DT_STRTAB)?);
        let symbols = self.address(DT_SYMTAB)? as *const libc::Elf64_Sym;
        // SAFETY: the loader has mapped these tables, and itself follows them in this way.
        unsafe {
            let [bucket_count, first_hashed, filter_words] = table.cast::<[u32; 3]>().read().map(|word| word as usize);
            let buckets = table.add(4 + 2 * filter_words);
            let mut index = *buckets.add((hash as usize).checked_rem(bucket_count)?) as usize;
            loop {
                let chained = *buckets.add(bucket_count + index.checked_sub(first_hashed).filter(|_| index != 0)?);
                let symbol = &*symbols.add(index);
                let is_named = || CStr::from_ptr((names + symbol.st_name as usize) as *const c_char) == name;
                if chained | 1 == hash | 1 && symbol.st_shndx != 0 && is_named() {
                    return Some(self.module.base.wrapping_add(symbol.st_value as usize));
                }
                index = Some(index + 1).filter(|_| chained & 1 == 0)?;
            }
        }
    }

    /// False if the module is known not to export `name`.
    pub fn may_define(&self, name: &CStr) -> bool {
        self.address(DT_GNU_HASH).is_none() || self.definition(name).is_some()
    }

    /// Gives `visit` each import whose name has "MPI" or "mpi" at its start, or "PMPI". Calls are left out on request.
    pub fn mpi_imports(&self, with_calls: bool, mut visit: impl FnMut(&CStr, Import)) -> Option<()> {
        let types = RELOCATIONS?;
        let (symbols, names) = (self.address(DT_SYMTAB)? as *const libc::Elf64_Sym, self.address(DT_STRTAB)?);
        // The first relocations name no symbol, and in a large library they are nearly all.
        let tables = [(DT_RELA, DT_RELASZ, self.values(DT_RELACOUNT).next()), (DT_JMPREL, DT_PLTRELSZ, None)];
        for &(table, bytes, nameless) in &tables[..1 + usize::from(with_calls)] {
            let (Some(table), Some(bytes)) = (self.address(table), self.values(bytes).next()) else { continue };
            // SAFETY: the loader has mapped the table, and itself follows it to these symbols and names.
            let all =
                unsafe { std::slice::from_raw_parts(table as *const Relocation, bytes / size_of::<Relocation>()) };
            for relocation in all.iter().skip(nameless.unwrap_or(0)).filter(|relocation| relocation.addend == 0) {
                let Some(kind) = types.iter().position(|kind| *kind == relocation.info as u32) else { continue };
                // SAFETY: as above.
                let symbol = unsafe { &*symbols.add((relocation.info >> 32) as usize) };
                let name = (names + symbol.st_name as usize) as *const c_char;
                // SAFETY: as above. One letter rules out most names, which in C++ are long to measure.
                let name = unsafe { if b"MmP".contains(&*name.cast()) { CStr::from_ptr(name) } else { continue } };
                if !matches!(
                    name.to_bytes(),
                    [b'M', b'P', b'I', ..] | [b'm', b'p', b'i', ..] | [b'P', b'M', b'P', b'I', ..]
                ) {
                    continue;
                }
                let used_as = [Use::Call, Use::Address, Use::Address, Use::Copy][kind];
                let address = self.module.base.wrapping_add(relocation.offset);
                let is_word = used_as == Use::Copy || address.is_multiple_of(align_of::<usize>());
                if let Some(slot) = self.slot(address).filter(|_| is_word) {
                    let (is_weak, is_variable) = (symbol.st_info >> 4 == STB_WEAK, symbol.st_info & 15 == STT_OBJECT);
                    let (is_defined, bytes) = (symbol.st_shndx != 0, symbol.st_size as usize);
                    visit(name, Import { slot, used_as, is_weak, is_variable, is_defined, bytes });
                }
            }
        }
        Some(())
    }

    fn slot(&self, address: usize) -> Option<Slot> {
        let (module, page_end) = (self.module, (address | (page_bytes() - 1)) + 1);
        // The loader protects the whole pages of the RELRO segment, rounding both ends down.
        let is_protected =
            module.segments(libc::PT_GNU_RELRO).any(|range| range.start < page_end && page_end <= range.end);
        let holds_it = |header: &libc::Elf64_Phdr| {
            let offset = address.wrapping_sub(module.base.wrapping_add(header.p_vaddr as usize));
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0 && offset < header.p_memsz as usize
        };
        module.headers.iter().any(holds_it).then_some(Slot { address, is_protected })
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
        let page = (self.address & !(page_bytes() - 1)) as *mut c_void;
        // SAFETY: the caller's promise; the page is writable while it is stored to.
        unsafe {
            let protect = |access| !self.is_protected || libc::mprotect(page, page_bytes(), access) == 0;
            if protect(libc::PROT_READ | libc::PROT_WRITE) {
                AtomicUsize::from_ptr(self.address as *mut usize).store(value, Ordering::Release);
                protect(libc::PROT_READ);
            }
        }
    }
}
