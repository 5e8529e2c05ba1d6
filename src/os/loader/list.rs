//! The list of loaded modules, and which brought which. Only the modules that are new are looked at.

use super::module::Counts;
use super::{Module, for_each_module};
use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::ops::{ControlFlow, Deref};
use std::sync::Arc;

/// Names one loading of one module. A later one has a greater id, even if it is the same file at the same address.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleId(u64);

pub struct Member {
    module: Module,
    pub id: ModuleId,
    /// The module that was started, preloaded or opened, and brought this one.
    pub(super) root: ModuleId,
    /// A hash of its address, name and build id, which can be compared after it is gone.
    fingerprint: u64,
    /// It holds this library, or another copy of it.
    pub(super) is_fpmpi: bool,
}

impl Deref for Member {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}

/// The loaded modules in load order.
#[derive(Default)]
pub struct Loaded {
    counts: Counts,
    members: Vec<Member>,
    next_id: ModuleId,
    /// The modules before this one came with the program.
    end_of_start: ModuleId,
    /// By a hash of each name that a module may be asked for by: the first that has it.
    by_alias: FxHashMap<u64, ModuleId>,
    /// By a hash of each name that is needed and not yet loaded: the root that needs it.
    awaited: FxHashMap<u64, ModuleId>,
}

/// Runs `action` on the library's own stack, with the loader's list locked: no module is unloaded meanwhile, and no
/// thread forks. This lock comes before all of ours, so the caller must hold none unless it holds this one already.
pub fn with_loaded<T>(action: impl FnOnce(&Loaded) -> T) -> T {
    let (mut action, mut result) = (Some(action), None);
    with_loaded_once(&mut |loaded| result = action.take().map(|action| action(loaded)));
    result.expect("the program itself is a module")
}

fn with_loaded_once(action: &mut dyn FnMut(&Loaded)) {
    static LATEST: Mutex<Option<Arc<Loaded>>> = Mutex::new(None);
    on_own_stack(|| {
        for_each_module(|_, counts| {
            let mut latest = LATEST.lock();
            let loaded = latest.get_or_insert_default();
            // Nothing changes while an outer call holds the list.
            if let Some(loaded) = Arc::get_mut(loaded).filter(|loaded| loaded.counts != counts) {
                loaded.update(counts);
            }
            let loaded = Arc::clone(loaded);
            drop(latest);
            action(&loaded);
            ControlFlow::Break(())
        });
    });
}

fn fingerprint(module: &Module) -> u64 {
    FxBuildHasher.hash_one((module.span(), module.headers().as_ptr(), module.name(), module.build_id_bytes()))
}

impl Loaded {
    fn update(&mut self, counts: Counts) {
        let mut earlier = FxHashMap::default();
        if counts.unloads != self.counts.unloads {
            earlier.extend(self.members.drain(..).map(|member| (member.fingerprint, (member.id, member.root))));
            self.by_alias.clear();
            self.awaited.clear();
        }
        let mut known = self.members.len();
        for_each_module(|module, _| {
            match known.checked_sub(1) {
                Some(rest) => known = rest,
                None => self.push(module, &earlier),
            }
            ControlFlow::Continue(())
        });
        self.counts = counts;
    }

    /// `earlier` has the id and the root of each module from before an unloading, by fingerprint.
    fn push(&mut self, module: &Module, earlier: &FxHashMap<u64, (ModuleId, ModuleId)>) {
        let fingerprint = fingerprint(module);
        let aliases = || module.aliases().map(|alias| FxBuildHasher.hash_one(alias));
        let needed_by = aliases().filter_map(|alias| self.awaited.remove(&alias)).min();
        let is_in_order = |(id, _): &(ModuleId, ModuleId)| self.members.last().is_none_or(|last| last.id < *id);
        let (id, root) = earlier.get(&fingerprint).copied().filter(is_in_order).unwrap_or_else(|| {
            let id = self.next_id;
            self.next_id.0 += 1;
            (id, needed_by.unwrap_or(id))
        });
        // Preloads come before the libraries that the program needs, and what they need may come after those.
        if root == ModuleId::default() || root < self.end_of_start {
            self.end_of_start = self.end_of_start.max(ModuleId(id.0 + 1));
        }
        for alias in aliases() {
            self.by_alias.entry(alias).or_insert(id);
        }
        for name in module.needed().map(|name| FxBuildHasher.hash_one(name)) {
            if !self.by_alias.contains_key(&name) {
                self.awaited.entry(name).or_insert(root);
            }
        }
        self.members.push(Member { module: module.copy(), id, root, fingerprint, is_fpmpi: module.holds_fpmpi() });
    }

    /// This differs whenever a module has come or gone.
    pub fn changes(&self) -> u64 {
        self.counts.loads + self.counts.unloads
    }

    pub fn unloads(&self) -> u64 {
        self.counts.unloads
    }

    /// The least id that a module can have which is loaded after now.
    pub fn next_id(&self) -> ModuleId {
        self.next_id
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The modules with this id or a later one.
    pub fn since(&self, id: ModuleId) -> &[Member] {
        &self.members[self.members.partition_point(|member| member.id < id)..]
    }

    /// `None` once it has been unloaded.
    pub fn get(&self, id: ModuleId) -> Option<&Member> {
        self.since(id).first().filter(|member| member.id == id)
    }

    pub fn around(&self, address: usize) -> Option<&Member> {
        self.members.iter().find(|member| member.holds(address))
    }

    /// Whether `address` has been in the same module since [`Self::next_id`] was `then`.
    pub fn is_unchanged_at(&self, address: usize, then: ModuleId) -> bool {
        self.around(address).is_some_and(|member| member.id < then)
    }

    pub fn program(&self) -> &Member {
        &self.members[0]
    }

    pub fn own(&self) -> &Member {
        self.members.iter().find(|member| member.is_own()).unwrap_or(self.program())
    }

    /// Whether a module was loaded with the program.
    pub fn came_at_start(&self, member: &Member) -> bool {
        member.id < self.end_of_start
    }

    /// Whether the loader has finished with a module's slots. The list shows a module as soon as it is mapped, while
    /// another thread may still be relocating it. `running` is an address of code that is known to run.
    pub fn is_relocated(&self, member: &Member, running: usize) -> bool {
        // One thread at a time opens a library, and it relocates all that comes with it before any of that runs.
        let is_of_same_root = |other: &Member| other.root == member.root;
        self.came_at_start(member)
            || !self.members.last().is_some_and(is_of_same_root)
            || self.around(running).is_some_and(is_of_same_root)
            || member.is_sealed()
            || self.get(member.root).is_some_and(|root| root.is_sealed())
    }

    /// A module and all that it needs, breadth first, as the loader searches them.
    pub(super) fn with_dependencies(&self, first: ModuleId) -> Vec<ModuleId> {
        let (mut found, mut next) = (vec![first], 0);
        while let Some(&id) = found.get(next) {
            for name in self.get(id).into_iter().flat_map(|member| member.needed()) {
                let library = self.by_alias.get(&FxBuildHasher.hash_one(name));
                found.extend(library.filter(|library| !found.contains(library)));
            }
            next += 1;
        }
        found
    }
}
