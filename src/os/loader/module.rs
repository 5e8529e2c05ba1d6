//! One loaded module: its segments, its file and its notes.

use crate::os::mapping::page_bytes;
use libc::{Elf64_Phdr, PT_LOAD};
use object::elf::NT_GNU_BUILD_ID;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Marks the module that holds this library, even a program that it was linked into and that exports nothing of it.
#[used]
#[unsafe(link_section = ".note.fpmpi")]
static OWN_NOTE: Note = Note { lengths_and_kind: [6, 0, 1], name: *b"fpmpi\0\0\0" };

#[repr(C)]
struct Note {
    lengths_and_kind: [u32; 3],
    name: [u8; 8],
}

/// A loaded module. A reference to one exists only while the loader's list is locked, which keeps it from being
/// unloaded; so nothing that a method returns outlives that reference.
pub struct Module {
    /// What the loader added to the addresses in the ELF file.
    pub base: usize,
    span: Range<usize>,
    pub(super) name_address: usize,
    headers: (usize, usize),
}

/// How many modules the process has loaded and unloaded so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub loads: u64,
    pub unloads: u64,
}

/// Gives `visit` the modules in load order, with the loader's list locked. This allocates nothing and makes no system
/// call, so it suits a process without MPI; all else goes through [`super::with_loaded`].
pub fn for_each_module(mut visit: impl FnMut(&Module, Counts) -> ControlFlow<()>) {
    type Visitor<'a> = &'a mut dyn FnMut(&Module, Counts) -> ControlFlow<()>;
    type Step = unsafe extern "C-unwind" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;
    unsafe extern "C-unwind" {
        fn dl_iterate_phdr(step: Step, data: *mut c_void) -> c_int;
    }
    unsafe extern "C-unwind" fn step(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and `visitor` is the one passed below.
        let (info, visit) = unsafe { (&*info, &mut *visitor.cast::<Visitor<'_>>()) };
        let headers = (info.dlpi_phdr as usize, info.dlpi_phnum.into());
        let module = Module::new(info.dlpi_addr as usize, info.dlpi_name as usize, headers);
        visit(&module, Counts { loads: info.dlpi_adds, unloads: info.dlpi_subs }).is_break().into()
    }
    let _no_fork = crate::os::fork::hold_off();
    let mut visitor: Visitor<'_> = &mut visit;
    // SAFETY: `step` gets the visitor that it expects.
    unsafe { dl_iterate_phdr(step, (&raw mut visitor).cast()) };
}

impl Module {
    fn new(base: usize, name_address: usize, headers: (usize, usize)) -> Self {
        let mut module = Self { base, span: 0..0, name_address, headers };
        // ELF lists the segments in the order of their addresses.
        let (first, last) = (module.segments(PT_LOAD).next(), module.segments(PT_LOAD).next_back());
        module.span = first.zip(last).map_or(0..0, |(first, last)| first.start..last.end);
        module
    }

    /// `libfpmpi.so` itself, without its name, and without the loader's lock. It is never unloaded.
    pub(in crate::os) fn own_shared_library() -> Self {
        unsafe extern "C" {
            /// The linker sets this to the ELF header, which in a shared library is at address 0.
            static __ehdr_start: libc::Elf64_Ehdr;
        }
        // SAFETY: the header is mapped, and never changes.
        let (base, header) = unsafe { (&raw const __ehdr_start as usize, &__ehdr_start) };
        Self::new(base, c"".as_ptr() as usize, (base + header.e_phoff as usize, header.e_phnum.into()))
    }

    /// A copy for the list of modules, which shows it only while the module is still loaded.
    pub(super) fn copy(&self) -> Self {
        Self { span: self.span(), ..*self }
    }

    /// As the loader knows it; empty for the executable.
    pub fn name(&self) -> &CStr {
        // SAFETY: the loader keeps the name while the module is loaded.
        if self.name_address == 0 { c"" } else { unsafe { CStr::from_ptr(self.name_address as *const _) } }
    }

    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    pub fn holds(&self, address: usize) -> bool {
        self.span.contains(&address)
    }

    pub(super) fn headers(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader keeps the headers while the module is loaded.
        unsafe { std::slice::from_raw_parts(self.headers.0 as *const Elf64_Phdr, self.headers.1) }
    }

    fn addresses(&self, header: &Elf64_Phdr) -> Range<usize> {
        let start = self.base.wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    pub fn segments(&self, kind: u32) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.headers().iter().filter(move |header| header.p_type == kind).map(|header| self.addresses(header))
    }

    /// The loaded segment that holds `address`, if it has this one of `PF_R`, `PF_W` and `PF_X`.
    pub(super) fn segment_around(&self, address: usize, access: u32) -> Option<Range<usize>> {
        let segments = self.headers().iter().filter(|header| header.p_type == PT_LOAD && header.p_flags & access != 0);
        segments.map(|header| self.addresses(header)).find(|segment| segment.contains(&address))
    }

    /// The bytes from `address` to the end of the readable segment that holds it.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let segment = self.segment_around(address, libc::PF_R)?;
        // SAFETY: the segment is mapped while the module is loaded.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    fn bytes_of(&self, range: Range<usize>) -> Option<&[u8]> {
        self.bytes_from(range.start)?.get(..range.len())
    }

    /// Its `.eh_frame_hdr`, which is an index of `.eh_frame` by address.
    pub fn unwind_index(&self) -> Option<&[u8]> {
        self.bytes_of(self.segments(libc::PT_GNU_EH_FRAME).next()?)
    }

    /// The absolute path of its file. The kernel knows it even after the program has changed directory.
    pub fn path(&self) -> PathBuf {
        let name = PathBuf::from(OsStr::from_bytes(self.name().to_bytes()));
        if name.is_absolute() {
            return name;
        }
        // Reading a link takes no descriptor. There is one for each mapping, and a segment is mapped by whole pages.
        let page = page_bytes();
        let links = self.headers().iter().filter(|header| header.p_type == PT_LOAD).map(|header| {
            let start = self.addresses(header).start;
            let end = (start + header.p_filesz as usize).next_multiple_of(page);
            format!("/proc/self/map_files/{:x}-{end:x}", start / page * page)
        });
        let is_program = name.as_os_str().is_empty();
        let mut links = links.chain(is_program.then(|| "/proc/self/exe".to_owned()));
        let Some(path) = links.find_map(|link| std::fs::read_link(link).ok()) else { return name };
        let path = path.as_os_str().as_bytes();
        OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
    }

    /// The contents of its ELF note of this name and kind.
    fn note(&self, name: &[u8], kind: u32) -> Option<&[u8]> {
        self.segments(libc::PT_NOTE).find_map(|range| {
            let mut notes = self.bytes_of(range)?;
            loop {
                let word = |index: usize| Some(u32::from_ne_bytes(notes.get(index * 4..)?.first_chunk().copied()?));
                let (name_bytes, bytes) = (word(0)? as usize, word(1)? as usize);
                let start = 12 + name_bytes.next_multiple_of(4);
                if word(2)? == kind && notes.get(12..12 + name_bytes)? == name {
                    return notes.get(start..start + bytes);
                }
                notes = notes.get(start + bytes.next_multiple_of(4)..)?;
            }
        })
    }

    pub(super) fn build_id_bytes(&self) -> Option<&[u8]> {
        self.note(b"GNU\0", NT_GNU_BUILD_ID.0)
    }

    /// Its GNU build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        Some(self.build_id_bytes()?.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Whether it holds the code that is running.
    pub fn is_own(&self) -> bool {
        self.holds(&raw const OWN_NOTE as usize)
    }

    /// Whether it holds this library, or another copy of it.
    pub(super) fn holds_fpmpi(&self) -> bool {
        self.is_own() || self.note(b"fpmpi\0", OWN_NOTE.lengths_and_kind[2]).is_some()
    }
}
