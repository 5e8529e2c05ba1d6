//! Looks symbols up with the loader.

use super::modules;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

/// A set of modules to search: those after ours in the global scope, or one library with its dependencies.
pub struct Scope(usize);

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

impl Scope {
    pub fn after_ours() -> Self {
        Self(libc::RTLD_NEXT as usize)
    }

    fn of_library(name: &CStr) -> Option<Self> {
        // SAFETY: with RTLD_NOLOAD this only takes a reference to a library that is already loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    fn close(self) {
        // SAFETY: the reference is ours.
        unsafe { libc::dlclose(self.0 as *mut c_void) };
    }

    /// A definition other than our own.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        lookup(self.0 as *mut c_void, name).filter(|address| !modules::own_span().contains(address))
    }
}

/// The libraries that define one of `names` themselves. The caller closes each, or keeps it loaded for good.
fn definers(names: &[&CStr]) -> impl Iterator<Item = (Scope, Range<usize>)> {
    modules::libraries().into_iter().filter_map(move |(library, span)| {
        let scope = Scope::of_library(&library)?;
        if names.iter().any(|name| scope.find(name).is_some_and(|address| span.contains(&address))) {
            return Some((scope, span));
        }
        scope.close();
        None
    })
}

/// The scope in which the definition of `name` that follows ours is found. It stays loaded.
pub fn scope_with(name: &CStr) -> Option<Scope> {
    let next = Scope::after_ours();
    let Some(address) = next.find(name) else { return definers(&[name]).next().map(|(scope, _)| scope) };
    let holder = modules::find_map(|module| module.span().contains(&address).then(|| module.name.to_owned()));
    holder.as_deref().and_then(Scope::of_library);
    Some(next)
}

/// The spans of the libraries that define one of `names`.
pub fn spans_defining_any(names: &[&CStr]) -> Vec<Range<usize>> {
    let close = |(scope, span): (Scope, _)| {
        scope.close();
        span
    };
    definers(names).map(close).collect()
}

/// The definition of `name` that the program uses.
pub fn first_definition(name: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The path of the module whose definition of `name` comes before ours, if there is one.
pub fn preceded_by(name: &CStr) -> Option<String> {
    const RTLD_DL_SYMENT: c_int = 1;
    let address = first_definition(name).filter(|address| !modules::own_span().contains(address))?;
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
