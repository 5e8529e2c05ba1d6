//! Looks symbols up with the loader.

use super::got::Dynamic;
use super::modules;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

/// The modules after ours in the global scope.
pub struct Scope;

/// A library that is kept loaded, and searched together with the libraries that it needs.
pub struct Opened(*mut c_void);

fn lookup(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is a pseudo-handle or an open library. A failure must not show in the program's `dlerror`.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
        }
        Some(address as usize).filter(|address| *address != 0)
    }
}

fn other_than_ours(address: Option<usize>) -> Option<usize> {
    address.filter(|address| !modules::own_span().contains(address))
}

impl Scope {
    pub fn after_ours() -> Self {
        Self
    }

    /// A definition other than our own.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        other_than_ours(lookup(libc::RTLD_NEXT, name))
    }
}

impl Opened {
    /// A library that is loaded already, by the loader's name for it, which is empty for the program.
    pub fn library(name: &CStr) -> Option<Self> {
        let name = if name.is_empty() { ptr::null() } else { name.as_ptr() };
        // SAFETY: with RTLD_NOLOAD this only takes a reference. A failure must not show in the program's `dlerror`.
        unsafe {
            let handle = libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
            (!handle.is_null()).then(|| Self(handle))
        }
    }

    fn around(address: usize) -> Option<Self> {
        Self::library(&modules::find_map(|module| module.span().contains(&address).then(|| module.name.to_owned()))?)
    }

    /// What the loader added to the addresses in its file.
    pub fn base(&self) -> usize {
        let mut map = ptr::null::<usize>();
        // SAFETY: the library is open, and the base is the first field of its `link_map`.
        unsafe {
            libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref().copied().unwrap_or(usize::MAX)
        }
    }

    /// A definition other than our own.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        other_than_ours(lookup(self.0, name))
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Keeps the module that holds `address` loaded for good, if there is one.
pub fn keep_loaded(address: usize) -> bool {
    Opened::around(address).map(std::mem::forget).is_some()
}

/// The first library that defines `name` itself, in whatever scope.
pub(super) fn first_definer(name: &CStr) -> Option<Opened> {
    let mut candidates = Vec::new();
    modules::for_each(|module| {
        let may_define = !module.name.is_empty() && Dynamic::of(module).is_some_and(|dynamic| dynamic.may_define(name));
        candidates.extend(may_define.then(|| (module.name.to_owned(), module.span())));
    });
    candidates.into_iter().find_map(|(path, span)| {
        Opened::library(&path).filter(|library| library.find(name).is_some_and(|address| span.contains(&address)))
    })
}

/// The first definition of `name` in any module. It opens none, and so is safe while the process exits.
pub fn any_definition(name: &CStr) -> Option<usize> {
    modules::find_map(|module| Dynamic::of(module)?.definition(name))
}

/// What this library exports under `name`, unless it is linked into the program.
pub fn own_definition(name: &CStr) -> Option<usize> {
    let own = Some(modules::own_span()).filter(|_| !modules::is_in_program())?;
    lookup(Opened::around(own.start)?.0, name).filter(|address| own.contains(address))
}

/// The definition of `name` that the program uses.
pub fn first_definition(name: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The path of the module whose definition of `name` comes before ours, if there is one.
pub fn preceded_by(name: &CStr) -> Option<String> {
    // Nothing comes before the program, but it need not export the name, and then a later definition is found first.
    definer(other_than_ours(first_definition(name).filter(|_| !modules::is_in_program()))?)
}

/// The path of the module that defines the symbol at `address`.
pub(super) fn definer(address: usize) -> Option<String> {
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = (MaybeUninit::<libc::Dl_info>::uninit(), ptr::null_mut::<c_void>());
    // SAFETY: both outputs have room, and are read only after success.
    unsafe {
        if libc::dladdr1(address as *const c_void, info.as_mut_ptr(), &raw mut symbol, RTLD_DL_SYMENT) == 0 {
            return None;
        }
        // An executable that takes a function's address gives it a stub, which is no definition.
        symbol.cast::<libc::Elf64_Sym>().as_ref().filter(|symbol| symbol.st_shndx != 0)?;
        Some(CStr::from_ptr(info.assume_init().dli_fname).to_string_lossy().into_owned())
    }
}

/// The exported function that holds `address`, demangled if the process has the C++ runtime.
pub fn function_at(address: usize) -> Option<String> {
    type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `info` is read only after success, and `__cxa_demangle` has this signature and returns malloc's memory.
    unsafe {
        if libc::dladdr(address as *const c_void, info.as_mut_ptr()) == 0 || info.assume_init().dli_sname.is_null() {
            return None;
        }
        let name = CStr::from_ptr(info.assume_init().dli_sname);
        let demangle = first_definition(c"__cxa_demangle").filter(|_| name.to_bytes().starts_with(b"_Z"));
        let readable = demangle.map_or(ptr::null_mut(), |demangle| {
            std::mem::transmute::<usize, Demangle>(demangle)(name.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut 0)
        });
        let text = if readable.is_null() { name } else { CStr::from_ptr(readable) }.to_string_lossy().into_owned();
        libc::free(readable.cast());
        Some(text)
    }
}
