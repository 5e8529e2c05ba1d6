//! A module's dynamic section, which says where its tables of symbols and relocations are.

use super::Module;
use object::elf::{DT_NEEDED, DT_SONAME, DT_STRTAB, DT_SYMTAB, DynamicTag};
use std::ffi::{CStr, c_char};

#[repr(C)]
struct Entry {
    tag: i64,
    value: usize,
}

impl Module {
    /// The values of the section's entries that have this tag.
    pub(super) fn dynamic_values(&self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        let entries = self.segments(libc::PT_DYNAMIC).next().map_or(&[][..], |section| {
            // SAFETY: the loader has mapped the dynamic section.
            unsafe { std::slice::from_raw_parts(section.start as *const Entry, section.len() / size_of::<Entry>()) }
        });
        let entries = entries.iter().take_while(|entry| entry.tag != 0);
        entries.filter(move |entry| entry.tag == tag.0).map(|entry| entry.value)
    }

    /// The address of a table. The loader relocates these entries in most modules, but not all of them in every one.
    pub(super) fn table(&self, tag: DynamicTag) -> Option<usize> {
        let value = self.dynamic_values(tag).next()?;
        Some(if self.holds(value) { value } else { self.base.wrapping_add(value) })
    }

    fn dynamic_strings(&self, tag: DynamicTag) -> impl Iterator<Item = &CStr> {
        let table = self.table(DT_STRTAB);
        // SAFETY: the value is an offset into the string table, which the loader has mapped.
        let string = move |offset: usize| Some(unsafe { CStr::from_ptr((table? + offset) as *const c_char) });
        self.dynamic_values(tag).filter_map(string)
    }

    /// The names by which another module may ask for this one.
    pub(super) fn aliases(&self) -> impl Iterator<Item = &[u8]> {
        let path = self.name().to_bytes();
        let file = path.rsplit(|byte| *byte == b'/').next();
        self.dynamic_strings(DT_SONAME).map(CStr::to_bytes).chain(file).chain([path])
    }

    /// The libraries that the module was linked with.
    pub(super) fn needed(&self) -> impl Iterator<Item = &[u8]> {
        self.dynamic_strings(DT_NEEDED).map(CStr::to_bytes)
    }

    pub(super) fn symbols(&self) -> Option<Symbols<'_>> {
        Some(Symbols { _module: self, table: self.table(DT_SYMTAB)?, names: self.table(DT_STRTAB)? })
    }
}

/// A module's table of dynamic symbols.
pub(super) struct Symbols<'a> {
    _module: &'a Module,
    table: usize,
    names: usize,
}

impl<'a> Symbols<'a> {
    /// # Safety
    /// The index is from one of the module's own tables.
    pub unsafe fn get(&self, index: usize) -> &'a libc::Elf64_Sym {
        // SAFETY: the caller's promise.
        unsafe { &*(self.table as *const libc::Elf64_Sym).add(index) }
    }

    /// The first letter of a symbol's name. It rules out most names, which in C++ are long to measure.
    pub fn initial(&self, symbol: &'a libc::Elf64_Sym) -> u8 {
        // SAFETY: a symbol's name lies in the string table.
        unsafe { *((self.names + symbol.st_name as usize) as *const u8) }
    }

    pub fn name(&self, symbol: &'a libc::Elf64_Sym) -> &'a CStr {
        // SAFETY: a symbol's name lies in the string table.
        unsafe { CStr::from_ptr((self.names + symbol.st_name as usize) as *const c_char) }
    }
}
