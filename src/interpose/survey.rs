//! Lists the loaded modules that import a name of ours, with what each would have been bound to without us.

use super::fortran::{self, BINDING_MARKS, shim_names};
use super::wrappers::EXPORTS;
use crate::os::loader::{self, Import, Loaded, Member, ModuleId, Use};
use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use std::ops::Range;

/// An export or a shim, by its index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    C(usize),
    Fortran(usize),
    /// The `PMPI_` twin of an export.
    Profiling(usize),
}

pub struct Reference {
    pub name: Name,
    pub import: Import,
    /// The definition that the module would have had without us.
    pub native: Option<usize>,
    /// Of a Fortran name: the definition is an MPI's binding, or the one for the whole process.
    pub is_to_binding: bool,
    /// In a binding: another tool defines the name before us.
    pub is_preceded: bool,
}

/// A module that imports names of ours, and that the loader has finished relocating.
pub struct Importer {
    id: ModuleId,
    pub span: Range<usize>,
    /// The `PMPI_Init` that it sees, which tells one MPI from another. A stand-in for MPI has none.
    pub mpi: Option<usize>,
    pub is_binding: bool,
    /// In the order of their names.
    pub references: Vec<Reference>,
}

#[derive(Default)]
pub struct Survey {
    pub importers: Vec<Importer>,
    /// Importers that another thread may still be relocating.
    pending: Vec<ModuleId>,
    /// What the list of modules said at the latest update.
    next_id: ModuleId,
    unloads: u64,
}

/// A module's imports of our names.
fn imports_of(module: &Member) -> Vec<(&'static CStr, Name, Import)> {
    static NAMES: OnceBox<FxHashMap<&'static CStr, Name>> = OnceBox::new();
    let names = || {
        let exports = EXPORTS.iter().enumerate();
        let c = exports.flat_map(|(at, it)| [(it.name(), Name::C(at)), (it.profiling_name, Name::Profiling(at))]);
        Box::new(c.chain(shim_names().enumerate().map(|(at, name)| (name, Name::Fortran(at)))).collect())
    };
    let mut imports = Vec::new();
    module.mpi_imports(true, |text, import| {
        let known = NAMES.get_or_init(names).get_key_value(text).filter(|_| import.used_as != Use::Copy);
        imports.extend(known.map(|(text, name)| (*text, *name, import)));
    });
    imports
}

fn is_binding(module: &Member) -> bool {
    BINDING_MARKS.iter().any(|name| module.definition(name).is_some())
}

impl Importer {
    fn new(loaded: &Loaded, module: &Member, imports: Vec<(&CStr, Name, Import)>) -> Self {
        let (view, is_own_binding) = (loaded.view_of(module), is_binding(module));
        let preceded = if is_own_binding { loader::preceded_by(imports.iter().map(|it| it.0)) } else { Vec::new() };
        let reference = |&(text, name, import): &(&CStr, Name, Import)| {
            let native = if matches!(name, Name::Profiling(_)) { None } else { loaded.find(&view, text) };
            let definer = native.filter(|_| matches!(name, Name::Fortran(_))).and_then(|native| loaded.around(native));
            let is_to_binding = definer.is_some_and(|definer| loaded.came_at_start(definer) || is_binding(definer));
            let is_preceded = matches!(name, Name::C(_)) && preceded.iter().any(|(other, _)| *other == text);
            Reference { name, import, native, is_to_binding, is_preceded }
        };
        let mut references: Vec<_> = imports.iter().map(reference).collect();
        references.sort_by_key(|reference| reference.name);
        let mpi = loaded.find(&view, c"PMPI_Init");
        Self { id: module.id, span: module.span(), mpi, is_binding: is_own_binding, references }
    }

    pub fn references_to(&self, name: Name) -> impl Iterator<Item = &Reference> {
        let first = self.references.partition_point(|reference| reference.name < name);
        self.references[first..].iter().take_while(move |reference| reference.name == name)
    }
}

impl Survey {
    /// Takes in the modules that have come and gone, and tells whether any of them matters. `running` is an address of
    /// code that is known to run, or 0.
    pub fn update(&mut self, loaded: &Loaded, running: usize) -> bool {
        let has_lost = self.unloads != loaded.unloads();
        if has_lost {
            self.forget_unloaded(loaded);
        }
        // The library's own references, to its own exports, are not calls of the program's.
        let new = loaded.since(self.next_id).iter().filter(|module| !module.is_own() || loader::is_in_program());
        self.pending.extend(new.map(|module| module.id));
        (self.next_id, self.unloads) = (loaded.next_id(), loaded.unloads());

        let known = self.importers.len();
        for module in std::mem::take(&mut self.pending).into_iter().filter_map(|id| loaded.get(id)) {
            let imports = imports_of(module);
            if imports.is_empty() {
                continue;
            }
            if loaded.is_relocated(module, running) {
                self.importers.push(Importer::new(loaded, module, imports));
            } else {
                self.pending.push(module.id);
            }
        }
        has_lost || self.importers.len() > known
    }

    /// An importer that would have been bound to a module that is gone is looked at anew.
    fn forget_unloaded(&mut self, loaded: &Loaded) {
        let is_gone = |address: usize| !loaded.is_unchanged_at(address, self.next_id);
        fortran::unbind(is_gone);
        for importer in std::mem::take(&mut self.importers) {
            let mut definitions =
                importer.references.iter().filter_map(|reference| reference.native).chain(importer.mpi);
            if loaded.get(importer.id).is_none() || definitions.any(is_gone) {
                self.pending.push(importer.id);
            } else {
                drop(definitions);
                self.importers.push(importer);
            }
        }
    }
}
