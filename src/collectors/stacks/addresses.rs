//! Turns addresses into modules and offsets, which mean the same on every rank, and remembers what the unwind tables
//! say of them.

use super::purpose::{ModulePurpose, Purpose};
use super::unwind::{Function, Registers, Scratch, Step};
use crate::ledger::Ledger;
use crate::os::loader::{self, Loaded, Member, ModuleId};
use crate::os::memory::Memory;
use fpmpi_profile::words::file_name;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// A cache that reaches this many addresses starts afresh. It is what a hash table of 2,048 slots holds.
const MAX_CACHED: usize = 1792;

/// A module of the ledger and an offset in it, or a line of Python.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq)]
pub struct ModuleOffset {
    pub module: u64,
    pub offset: u64,
}

/// What is known of a return address.
#[derive(Clone, Copy)]
pub struct ReturnAddress {
    step: Step,
    pub frame: ModuleOffset,
    /// The first byte of its function, or 0.
    pub function: usize,
    /// Its module has the name of a Python interpreter.
    pub is_in_python: bool,
    pub purpose: Purpose,
}

/// What is known of an instruction that a sample fell on.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub step: Step,
    /// Its function, as the ledger's samples give one.
    pub function: ModuleOffset,
    pub is_in_python: bool,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
struct KnownModule {
    id_in_ledger: u64,
    is_python: bool,
    purpose: ModulePurpose,
}

pub struct Addresses {
    ledger: &'static Ledger,
    /// The loader's count of unloaded modules, for which the caches hold.
    unloads: u64,
    modules: FxHashMap<ModuleId, KnownModule>,
    returns: FxHashMap<usize, ReturnAddress>,
    /// Runs of instructions that have one step, by their first bytes and with their ends.
    instructions: BTreeMap<usize, (usize, Instruction)>,
    /// Of the functions of the languages' runtimes, by their first bytes.
    purposes: FxHashMap<usize, Purpose>,
    scratch: Box<Scratch>,
    /// Empty if the library is linked into the program.
    own_code: Range<usize>,
}

/// `python3.12` or `libpython3.12.so.1.0`, and not an extension such as `MPI.cpython-312.so`.
fn is_python(path: &str) -> bool {
    file_name(path).trim_start_matches("lib").starts_with("python")
}

impl Addresses {
    pub fn new(ledger: &'static Ledger) -> Self {
        Self {
            ledger,
            unloads: 0,
            modules: FxHashMap::default(),
            returns: FxHashMap::default(),
            instructions: BTreeMap::new(),
            purposes: FxHashMap::default(),
            scratch: Box::new(Scratch::new_in()),
            own_code: if loader::is_in_program() { 0..0 } else { loader::own_span() },
        }
    }

    /// Whether this is fpmpi's own code, which is no function and no caller of the program's.
    pub fn is_own(&self, address: usize) -> bool {
        self.own_code.contains(&address)
    }

    /// Forgets every address if a module that had some has gone, since another may now have them.
    pub fn forget_unloaded(&mut self, loaded: &Loaded) {
        if std::mem::replace(&mut self.unloads, loaded.unloads()) == loaded.unloads() {
            return;
        }
        let known = self.modules.len();
        self.modules.retain(|&id, _| loaded.get(id).is_some());
        if self.modules.len() < known {
            self.returns.clear();
            self.instructions.clear();
            self.purposes.clear();
        }
    }

    fn module(&mut self, module: &Member) -> KnownModule {
        *self.modules.entry(module.id).or_insert_with(|| {
            let path = module.path().to_string_lossy().into_owned();
            let (is_python, purpose) = (is_python(&path), ModulePurpose::of(&path));
            KnownModule { id_in_ledger: self.ledger.module_id(module), is_python, purpose }
        })
    }

    /// That of the function which starts at this address.
    fn purpose(&mut self, module: &Member, function: usize) -> Purpose {
        let of_module = self.module(module).purpose;
        if let Some(purpose) = of_module.of_all_functions() {
            return purpose;
        }
        *self.purposes.entry(function).or_insert_with(|| of_module.of_function(module.function_at(function)))
    }

    /// The frames from `first` outwards, each with its return address. The walk ends at code that is in no module, such
    /// as a JIT compiler's, and wherever the tables or the memory give out.
    pub fn walk(
        &mut self,
        loaded: &Loaded,
        first: Option<Registers>,
        memory: &impl Memory,
    ) -> impl Iterator<Item = (usize, ReturnAddress)> {
        let mut next = first;
        std::iter::from_fn(move || {
            let frame = next?;
            let known = self.returns.get(&frame.address).copied();
            let known = known.or_else(|| self.learn_return_address(loaded, frame.address))?;
            next = known.step.take(frame, memory);
            Some((frame.address, known))
        })
    }

    pub fn own_code(&self) -> Range<usize> {
        self.own_code.clone()
    }

    #[cold]
    fn learn_return_address(&mut self, loaded: &Loaded, address: usize) -> Option<ReturnAddress> {
        // The call is the instruction before it, and may be its function's last.
        let call = address.checked_sub(1)?;
        let module = loaded.around(call)?;
        let (known, function) = (self.module(module), Function::around(module, call));
        let step = function.as_ref().and_then(|function| function.step(call, &mut self.scratch));
        let function = function.map_or(0, |function| function.addresses().start);
        let found = ReturnAddress {
            step: step.map_or(Step::NONE, |(step, _)| step),
            frame: ModuleOffset { module: known.id_in_ledger, offset: address.wrapping_sub(module.base) as u64 },
            function,
            is_in_python: known.is_python,
            purpose: self.purpose(module, function),
        };
        if self.returns.len() == MAX_CACHED {
            self.returns.clear();
        }
        self.returns.insert(address, found);
        Some(found)
    }

    /// `None` for an address in no module.
    pub fn instruction(&mut self, loaded: &Loaded, address: usize) -> Option<Instruction> {
        if let Some((_, &(end, known))) = self.instructions.range(..=address).next_back()
            && address < end
        {
            return Some(known);
        }
        let module = loaded.around(address)?;
        let (known, function) = (self.module(module), Function::around(module, address));
        let start = function.as_ref().map(|function| function.addresses().start);
        let offset = start.map_or(0, |start| start.wrapping_sub(module.base) + 1);
        let step = function.and_then(|function| function.step(address, &mut self.scratch));
        let (step, addresses) = step.unwrap_or((Step::NONE, address..address + 1));
        let function = ModuleOffset { module: known.id_in_ledger, offset: offset as u64 };
        let purpose = self.purpose(module, start.unwrap_or(0));
        let found = Instruction { step, function, is_in_python: known.is_python, purpose };
        if self.instructions.len() == MAX_CACHED {
            self.instructions.clear();
        }
        self.instructions.insert(addresses.start, (addresses.end, found));
        Some(found)
    }
}
