//! The executable and the shared libraries that are loaded.

use crate::os::lock::Mutex;
use once_cell::race::OnceBox;
use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const NT_GNU_BUILD_ID: u32 = 3;

/// A loaded module. It is valid only inside [`find_map`], which keeps the loader from unloading it.
pub struct Module<'a> {
    /// What the loader added to the addresses in the ELF file.
    pub base: usize,
    /// As the loader knows it; empty for the executable.
    pub name: &'a CStr,
    pub(super) headers: &'a [libc::Elf64_Phdr],
    /// How many modules the process has loaded and unloaded so far.
    pub changes: u64,
    pub unloads: u64,
}

/// The first answer that `visit` gives, going through the modules in load order. It must not call the loader.
pub fn find_map<T>(mut visit: impl FnMut(&Module<'_>) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Module<'_>) -> bool;
    unsafe extern "C-unwind" fn step(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `visitor` is the one passed below.
        unsafe {
            let info = &*info;
            let module = Module {
                base: info.dlpi_addr as usize,
                name: if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) },
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                changes: info.dlpi_adds + info.dlpi_subs,
                unloads: info.dlpi_subs,
            };
            (*visitor.cast::<Visitor<'_>>())(&module).into()
        }
    }
    unsafe extern "C-unwind" {
        fn dl_iterate_phdr(
            step: unsafe extern "C-unwind" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
    }
    let mut answer = None;
    let mut visitor: Visitor<'_> = &mut |module| {
        answer = visit(module);
        answer.is_some()
    };
    // SAFETY: `step` gets the visitor that it expects.
    unsafe { dl_iterate_phdr(step, (&raw mut visitor).cast()) };
    answer
}

pub fn for_each(mut visit: impl FnMut(&Module<'_>)) {
    find_map(|module| {
        visit(module);
        None::<()>
    });
}

/// The addresses that the module with `address` in it spans.
pub fn span_around(address: usize) -> Range<usize> {
    find_map(|module| Some(module.span()).filter(|span| span.contains(&address))).unwrap_or_default()
}

/// The addresses of the module that holds this library: the executable, if it was linked statically.
pub fn own_span() -> Range<usize> {
    // A thread that holds the loader's lock may come here, so none may wait for another's search.
    static SPAN: OnceBox<Range<usize>> = OnceBox::new();
    SPAN.get_or_init(|| Box::new(span_around(own_span as *const () as usize))).clone()
}

/// The addresses of the executable.
pub fn program_span() -> Range<usize> {
    static SPAN: OnceBox<Range<usize>> = OnceBox::new();
    SPAN.get_or_init(|| Box::new(find_map(|program| Some(program.span())).unwrap_or_default())).clone()
}

/// Whether this library was linked statically into the executable.
pub fn is_in_program() -> bool {
    own_span() == program_span()
}

impl Module<'_> {
    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    pub fn span(&self) -> Range<usize> {
        self.segments(libc::PT_LOAD)
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
            .unwrap_or_default()
    }

    /// The absolute path of its file. The kernel knows it even after the program has changed directory.
    pub fn path(&self) -> PathBuf {
        /// The kernel's answers by base, which are slow to get, and hold until a module is loaded or unloaded.
        static ANSWERS: Mutex<(u64, BTreeMap<usize, Option<PathBuf>>)> = Mutex::new((0, BTreeMap::new()));
        let name = PathBuf::from(OsStr::from_bytes(self.name.to_bytes()));
        if name.is_absolute() {
            return name;
        }
        let (changes, answers) = &mut *ANSWERS.lock();
        if std::mem::replace(changes, self.changes) != self.changes {
            answers.clear();
        }
        answers.entry(self.base).or_insert_with(|| self.mapped_path()).clone().unwrap_or(name)
    }

    fn mapped_path(&self) -> Option<PathBuf> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let start = format!("{:08x}-", self.span().start & !(super::mapping::page_bytes() - 1));
        let line = maps.split(|byte| *byte == b'\n').find(|line| line.starts_with(start.as_bytes()))?;
        let path = &line[line.iter().position(|byte| *byte == b'/')?..];
        Some(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into())
    }

    /// Its GNU build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        self.segments(libc::PT_NOTE).find_map(|range| {
            // SAFETY: a note segment lies in a loaded, readable one.
            let mut notes = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
            loop {
                let word = |index: usize| Some(u32::from_ne_bytes(notes.get(index * 4..)?.first_chunk().copied()?));
                let (name_bytes, bytes, kind) = (word(0)? as usize, word(1)? as usize, word(2)?);
                let start = 12 + name_bytes.next_multiple_of(4);
                if kind == NT_GNU_BUILD_ID && notes.get(12..start)? == b"GNU\0" {
                    return Some(notes.get(start..start + bytes)?.iter().map(|byte| format!("{byte:02x}")).collect());
                }
                notes = notes.get(start + bytes.next_multiple_of(4)..)?;
            }
        })
    }
}
