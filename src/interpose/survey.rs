//! Lists the loaded modules that import a name of ours, with what each would have been bound to without us.

use super::fortran::{BINDING_MARKS, shim_names};
use super::wrappers::EXPORTS;
use crate::os::got::{Dynamic, Import, Use};
use crate::os::modules;
use crate::os::scopes::LoadOrder;
use crate::os::symbols::{self, Opened};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Arc;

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
    /// Of a Fortran name: the definition is an MPI's binding, or the one for the whole process, and stays loaded.
    pub is_to_binding: bool,
    /// In a binding: another tool defines the name before us.
    pub is_preceded: bool,
}

/// A module that imports names of ours.
pub struct Importer {
    path: CString,
    base: usize,
    pub span: Range<usize>,
    /// The `PMPI_Init` that it sees, which tells one MPI from another. A stand-in for MPI has none.
    pub mpi: Option<usize>,
    pub is_binding: bool,
    /// In the order of their names.
    pub references: Vec<Reference>,
}

pub struct Survey {
    /// The loader's counts when this was taken.
    pub changes: u64,
    unloads: u64,
    pub importers: Vec<Arc<Importer>>,
    /// The bases of the modules that have been looked at.
    seen: Vec<usize>,
}

fn names() -> FxHashMap<&'static CStr, Name> {
    let exports = EXPORTS.iter().enumerate();
    let c =
        exports.flat_map(|(at, export)| [(export.name(), Name::C(at)), (export.profiling_name, Name::Profiling(at))]);
    c.chain(shim_names().enumerate().map(|(at, name)| (name, Name::Fortran(at)))).collect()
}

impl Importer {
    pub fn references_to(&self, name: Name) -> impl Iterator<Item = &Reference> {
        let first = self.references.partition_point(|reference| reference.name < name);
        self.references[first..].iter().take_while(move |reference| reference.name == name)
    }

    /// Keeps the module loaded. Opening it waits for a thread that is still loading it, and so still writing its slots.
    fn hold(&self, held: &mut Vec<Opened>) -> bool {
        let library = Opened::library(&self.path).filter(|library| library.base() == self.base);
        library.map(|library| held.push(library)).is_some()
    }

    fn look_up(&mut self, order: &LoadOrder, index: usize, imports: Vec<(&CStr, Name, Import)>) {
        let view = order.view(index);
        (self.mpi, self.is_binding) = (view.find(c"PMPI_Init"), order.defines_any(index, &BINDING_MARKS));
        let mut bindings = FxHashMap::default();
        let mut is_binding = |address| {
            let Some(holder) = order.holder(address) else { return false };
            *bindings.entry(holder).or_insert_with(|| {
                order.came_at_start(holder)
                    || order.defines_any(holder, &BINDING_MARKS) && symbols::keep_loaded(address)
            })
        };
        for (text, name, import) in imports {
            let native = if matches!(name, Name::Profiling(_)) { None } else { view.find(text) };
            let is_to_binding = matches!(name, Name::Fortran(_)) && native.is_some_and(&mut is_binding);
            let is_preceded = self.is_binding && matches!(name, Name::C(_)) && symbols::preceded_by(text).is_some();
            self.references.push(Reference { name, import, native, is_to_binding, is_preceded });
        }
        self.references.sort_by_key(|reference| reference.name);
    }
}

impl Survey {
    /// The importers stay loaded, and wholly relocated, for as long as the second answer is kept. What an `earlier`
    /// survey found still holds if no module has been unloaded since.
    pub fn take(earlier: Option<&Survey>) -> (Self, Vec<Opened>) {
        let mut survey = Self { changes: 0, unloads: 0, importers: Vec::new(), seen: Vec::new() };
        let (names, mut order, mut new) = (LazyCell::new(names), LoadOrder::default(), Vec::new());
        modules::for_each(|module| {
            (survey.changes, survey.unloads) = (module.changes, module.unloads);
            order.push(module);
            survey.seen.push(module.base);
            if let Some(earlier) = earlier.filter(|it| it.unloads == module.unloads && it.seen.contains(&module.base)) {
                survey.importers.extend(earlier.importers.iter().find(|known| known.base == module.base).cloned());
                return;
            }
            let mut imports = Vec::new();
            // The library's own references, to its own exports, are not calls of the program's.
            let is_ours = !module.name.is_empty() && module.span() == modules::own_span();
            if let Some(dynamic) = Dynamic::of(module).filter(|_| !is_ours) {
                dynamic.mpi_imports(true, |text, import| {
                    let known = names.get_key_value(text).filter(|_| import.used_as != Use::Copy);
                    imports.extend(known.map(|(text, name)| (*text, *name, import)));
                });
            }
            if !imports.is_empty() {
                let (path, base, span) = (module.name.to_owned(), module.base, module.span());
                let importer = Importer { path, base, span, mpi: None, is_binding: false, references: Vec::new() };
                new.push((survey.seen.len() - 1, importer, imports));
            }
        });
        let mut held = Vec::new();
        survey.importers.retain(|importer| importer.hold(&mut held));
        for (index, mut importer, imports) in new {
            if importer.hold(&mut held) {
                importer.look_up(&order, index, imports);
                survey.importers.push(Arc::new(importer));
            }
        }
        (survey, held)
    }
}
