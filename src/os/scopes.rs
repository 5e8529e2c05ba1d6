//! What the loader would have bound a name to, had this library not been there.
//!
//! It searches the global scope: the program, the preloads, the libraries that they need, and those opened with
//! `RTLD_GLOBAL`. For a module that `dlopen` brought it then searches the library that was opened, with all that it needs.

use super::got::Dynamic;
use super::modules::{self, Module};
use super::symbols::{self, Opened, Scope};
use once_cell::race::OnceBox;
use std::ffi::{CStr, CString, c_char};
use std::ops::Range;

/// The export by which a copy of this library answers for the modules that follow it.
const PAST_COPY: &CStr = c"fpmpi_next_definition";

/// Another copy of this library that follows ours in the global scope.
struct LaterCopy {
    span: Range<usize>,
    next_definition: unsafe extern "C" fn(*const c_char) -> usize,
}

fn later_copy() -> Option<&'static LaterCopy> {
    static COPY: OnceBox<Option<LaterCopy>> = OnceBox::new();
    let find = || {
        let address = Scope::after_ours().find(PAST_COPY)?;
        symbols::keep_loaded(address);
        // SAFETY: this is the export's signature.
        let next_definition =
            unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*const c_char) -> usize>(address) };
        // SAFETY: it takes any name. Being asked tells it that there is a copy before it.
        unsafe { next_definition(PAST_COPY.as_ptr()) };
        Some(LaterCopy { span: modules::span_around(address), next_definition })
    };
    COPY.get_or_init(|| Box::new(find())).as_ref()
}

/// The definition that follows ours in the global scope. Other copies of this library are passed over, so that no call
/// reaches them and a process has one profile.
pub fn next_definition(name: &CStr) -> Option<usize> {
    let (copy, address) = (later_copy(), Scope::after_ours().find(name)?);
    match copy.filter(|copy| copy.span.contains(&address)) {
        // SAFETY: it takes any name.
        Some(copy) => Some(unsafe { (copy.next_definition)(name.as_ptr()) }).filter(|address| *address != 0),
        None => Some(address),
    }
}

/// Whether the MPI is in the same file as this library, both having been linked statically.
fn is_linked_in() -> bool {
    static ANSWER: OnceBox<bool> = OnceBox::new();
    let is_ours = |address| modules::own_span().contains(&address) && symbols::definer(address).is_some();
    *ANSWER.get_or_init(|| Box::new(symbols::first_definition(c"PMPI_Init").is_some_and(is_ours)))
}

/// The linker has given the plain names to us, which leaves the profiling names. MPICH's `mpi_f08` has `pmpir_` ones.
fn linked_in(name: &CStr) -> Option<usize> {
    let twins: &[&[&[u8]]] = match name.to_bytes() {
        name @ [b'M', ..] => &[&[b"P", name]],
        [b'm', b'p', b'i', rest @ ..] => &[&[b"pmpi", rest], &[b"pmpir", rest]],
        name => &[&[name]],
    };
    let find = |parts: &&[&[u8]]| symbols::first_definition(&CString::new(parts.concat()).ok()?);
    twins.iter().filter_map(find).find(|address| modules::own_span().contains(address))
}

/// The definitions that one module sees. The default is that of the program.
#[derive(Default)]
pub struct View {
    local: Option<Opened>,
    /// The modules that were loaded after it, and so were not there when its names were bound.
    later: Vec<Range<usize>>,
}

impl View {
    /// That of the program if it has `name`, or else that of the first library that defines it.
    pub fn with(name: &CStr) -> Option<Self> {
        let global = Some(Self::default()).filter(|view| view.find(name).is_some());
        global.or_else(|| Some(Self { local: Some(symbols::first_definer(name)?), later: Vec::new() }))
    }

    pub fn find(&self, name: &CStr) -> Option<usize> {
        let global = if is_linked_in() { linked_in(name) } else { next_definition(name) };
        let was_there = |address: &usize| !self.later.iter().any(|span| span.contains(address));
        global.filter(was_there).or_else(|| self.local.as_ref()?.find(name)).or(global)
    }
}

struct Member {
    path: CString,
    span: Range<usize>,
    needed: Vec<CString>,
    /// The index of the module that was started or opened, and brought this one.
    root: usize,
}

/// The loaded modules in load order, and which brought which.
#[derive(Default)]
pub struct LoadOrder(Vec<Member>);

impl LoadOrder {
    pub fn push(&mut self, module: &Module<'_>) {
        let dynamic = Dynamic::of(module);
        let file = module.name.to_bytes().rsplit(|byte| *byte == b'/').next();
        let soname = dynamic.as_ref().and_then(Dynamic::soname).map(CStr::to_bytes);
        let is_meant =
            |needed: &CString| [soname, file, Some(module.name.to_bytes())].contains(&Some(needed.to_bytes()));
        let root = self.0.iter().find(|member| member.needed.iter().any(is_meant)).map_or(self.0.len(), |by| by.root);
        let needed = dynamic.iter().flat_map(Dynamic::needed).map(CStr::to_owned).collect();
        self.0.push(Member { path: module.name.to_owned(), span: module.span(), needed, root });
    }

    /// The index of the module that holds `address`.
    pub fn holder(&self, address: usize) -> Option<usize> {
        self.0.iter().position(|member| member.span.contains(&address))
    }

    /// Whether a module was loaded with the program. Preloads come before the libraries that the program needs.
    pub fn came_at_start(&self, index: usize) -> bool {
        self.0[self.0[index].root..].iter().any(|member| member.root == 0)
    }

    pub fn view(&self, index: usize) -> View {
        if self.came_at_start(index) {
            return View::default();
        }
        let later = self.0[index + 1..].iter().map(|member| member.span.clone()).collect();
        View { local: Opened::library(&self.0[self.0[index].root].path), later }
    }

    /// Whether a module itself defines one of `names`.
    pub fn defines_any(&self, index: usize, names: &[&CStr]) -> bool {
        let Member { path, span, .. } = &self.0[index];
        let may_define =
            |module: &Module<'_>| Dynamic::of(module).is_some_and(|own| names.iter().any(|name| own.may_define(name)));
        let is_candidate = modules::find_map(|module| (module.span() == *span).then(|| may_define(module)));
        let Some(library) = is_candidate.filter(|is| *is).and_then(|_| Opened::library(path)) else { return false };
        names.iter().any(|name| library.find(name).is_some_and(|address| span.contains(&address)))
    }
}
