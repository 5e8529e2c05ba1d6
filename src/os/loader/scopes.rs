//! What the loader would have bound a name to, had this library not been there.
//!
//! It searches the global scope. For a module that `dlopen` brought it then searches the library that was opened, with
//! all that it needs.

use super::{Loaded, Member, ModuleId, with_loaded};
use std::ffi::{CStr, CString};

/// The definitions that one module sees.
#[derive(Clone, Default)]
pub struct View {
    /// In the order of the search. Copies of this library are left out, so that no call reaches a second one and a
    /// process has one profile.
    modules: Vec<ModuleId>,
    /// The MPI is in the same file as this library, both having been linked statically.
    is_linked_in: bool,
}

impl Loaded {
    /// The global scope, followed by that of the library which brought this one, if `dlopen` did.
    fn own_scope(&self) -> Vec<ModuleId> {
        let mut scope = self.global_scope();
        if !scope.contains(&self.own().id) {
            scope.extend(self.with_dependencies(self.own().root));
        }
        scope
    }

    fn first_definer(&self, scope: &[ModuleId], name: &CStr) -> Option<(&Member, usize)> {
        scope.iter().filter_map(|&id| self.get(id)).find_map(|member| Some((member, member.definition(name)?)))
    }

    pub fn view_of(&self, member: &Member) -> View {
        let own = self.own();
        let after_ours = self.own_scope().into_iter().skip_while(|&id| id != own.id);
        let mut modules: Vec<_> = after_ours.collect();
        if !self.came_at_start(member) {
            // What was loaded after the module was not there when its names were bound, unless it came with it.
            let was_there = modules.iter().position(|&id| id > member.id).unwrap_or(modules.len());
            let root = if self.get(member.root).is_some() { member.root } else { member.id };
            modules.splice(was_there..was_there, self.with_dependencies(root));
        }
        modules.retain(|&id| self.get(id).is_some_and(|member| !member.is_fpmpi));
        View { modules, is_linked_in: own.definition(c"PMPI_Init").is_some() }
    }

    /// The definition of `name` in a view.
    pub fn find(&self, view: &View, name: &CStr) -> Option<usize> {
        if view.is_linked_in {
            return self.linked_in(name);
        }
        self.first_definer(&view.modules, name).map(|(_, address)| address)
    }

    /// The linker has given the plain names to us, which leaves the profiling names. MPICH's `mpi_f08` has `pmpir_` ones.
    fn linked_in(&self, name: &CStr) -> Option<usize> {
        let twins: &[&[&[u8]]] = match name.to_bytes() {
            name @ [b'M', ..] => &[&[b"P", name]],
            [b'm', b'p', b'i', rest @ ..] => &[&[b"pmpi", rest], &[b"pmpir", rest]],
            name => &[&[name]],
        };
        twins.iter().find_map(|parts| self.own().definition(&CString::new(parts.concat()).ok()?))
    }
}

impl View {
    /// That of the module which holds `address`, or else of the program.
    pub fn from(address: usize) -> Self {
        with_loaded(|loaded| loaded.view_of(loaded.around(address).unwrap_or(loaded.program())))
    }

    /// That of the program if it has `name`, or else that of the first library that defines it, in whatever scope.
    pub fn with(name: &CStr) -> Option<Self> {
        with_loaded(|loaded| {
            let definers =
                loaded.members().iter().filter(|member| !member.is_fpmpi && member.definition(name).is_some());
            let mut views = [loaded.program()].into_iter().chain(definers).map(|member| loaded.view_of(member));
            views.find(|view| loaded.find(view, name).is_some())
        })
    }

    pub fn find(&self, name: &CStr) -> Option<usize> {
        with_loaded(|loaded| loaded.find(self, name))
    }
}

/// The definition of `name` that the program uses.
pub fn first_definition(name: &CStr) -> Option<usize> {
    with_loaded(|loaded| loaded.first_definer(&loaded.own_scope(), name).map(|(_, address)| address))
}

/// Those of `names` that another module defines before this library does, each with that module's path.
pub fn preceded_by<'a>(names: impl IntoIterator<Item = &'a CStr>) -> Vec<(&'a CStr, String)> {
    with_loaded(|loaded| {
        let earlier: Vec<_> = loaded.own_scope().into_iter().take_while(|&id| id != loaded.own().id).collect();
        let definer =
            |name| Some((name, loaded.first_definer(&earlier, name)?.0.path().to_string_lossy().into_owned()));
        names.into_iter().filter_map(definer).collect()
    })
}

/// Whether another copy of this library comes first. That one makes the profile.
pub fn has_earlier_copy() -> bool {
    with_loaded(|loaded| {
        let first = loaded.own_scope().into_iter().filter_map(|id| loaded.get(id)).find(|member| member.is_fpmpi);
        first.is_some_and(|first| !first.is_own())
    })
}
