//! Turns addresses into places that mean the same on every rank, and remembers what the unwind tables say of them.

use super::unwind::{Function, Scratch, Step};
use crate::ledger::Ledger;
use crate::os::modules::{self, Module};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// A cache that reaches this many addresses starts afresh. It is what a hash table of 2,048 slots holds.
const MAX_CACHED: usize = 1792;

/// A module of the ledger and an offset in it, or a line of Python.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq)]
pub struct Place {
    pub module: u64,
    pub offset: u64,
}

/// What is known of a return address.
#[derive(Clone, Copy)]
pub struct ReturnAddress {
    pub step: Step,
    pub place: Place,
    /// The first byte of its function, or 0.
    pub function: usize,
    /// Its module has the name of a Python interpreter.
    pub is_in_python: bool,
}

pub struct Places {
    ledger: &'static Ledger,
    /// The loader's count of changes, for which the caches hold.
    changes: u64,
    /// Ids in the ledger, by the modules' bases.
    modules: FxHashMap<usize, u64>,
    returns: FxHashMap<usize, ReturnAddress>,
    /// By their first bytes, with their ends.
    functions: BTreeMap<usize, (usize, Place)>,
    scratch: Box<Scratch>,
    /// Empty if the library is linked into the program.
    own_code: Range<usize>,
}

/// `python3.12` or `libpython3.12.so.1.0`, and not an extension such as `MPI.cpython-312.so`.
fn is_python(module: &Module<'_>) -> bool {
    let path = module.path();
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.trim_start_matches("lib").starts_with("python")
}

fn with_module<T>(address: usize, visit: impl FnOnce(&Module<'_>) -> T) -> Option<T> {
    let mut visit = Some(visit);
    modules::find_map(|module| visit.take_if(|_| module.span().contains(&address)).map(|visit| visit(module)))
}

impl Places {
    pub fn new(ledger: &'static Ledger) -> Self {
        let program = modules::find_map(|program| Some(program.span()));
        let own_code = Some(modules::own_span()).filter(|own| Some(own) != program.as_ref()).unwrap_or_default();
        let (modules, returns, functions) = Default::default();
        Self { ledger, changes: 0, modules, returns, functions, scratch: Box::new(Scratch::new_in()), own_code }
    }

    /// Whether this is fpmpi's own code, which is no function and no caller of the program's.
    pub fn is_own(&self, address: usize) -> bool {
        self.own_code.contains(&address)
    }

    /// Forgets every address if a module has come or gone, since another may now have it.
    pub fn refresh(&mut self) {
        let changes = modules::find_map(|module| Some(module.changes)).unwrap_or(0);
        if std::mem::replace(&mut self.changes, changes) != changes {
            self.modules.clear();
            self.returns.clear();
            self.functions.clear();
        }
    }

    fn place(&mut self, base: usize, address: usize) -> Place {
        let module = *self.modules.entry(base).or_insert_with(|| self.ledger.locate(address).0);
        Place { module, offset: address.wrapping_sub(base) as u64 }
    }

    /// `None` for an address in no module, such as one of code that a JIT compiler made.
    #[inline]
    pub fn return_address(&mut self, address: usize) -> Option<ReturnAddress> {
        self.returns.get(&address).copied().or_else(|| self.learn_return_address(address))
    }

    #[cold]
    fn learn_return_address(&mut self, address: usize) -> Option<ReturnAddress> {
        // The call is the instruction before it, and may be its function's last.
        let call = address.checked_sub(1)?;
        let (base, step, function, is_in_python) = with_module(call, |module| {
            let function = Function::around(module, call);
            let step = function.as_ref().and_then(|function| function.step(call, &mut self.scratch));
            let start = function.map_or(0, |function| function.addresses().start);
            (module.base, step.unwrap_or(Step::NONE), start, is_python(module))
        })?;
        let place = self.place(base, call);
        let found = ReturnAddress { step, place: Place { offset: place.offset + 1, ..place }, function, is_in_python };
        if self.returns.len() == MAX_CACHED {
            self.returns.clear();
        }
        self.returns.insert(address, found);
        Some(found)
    }

    /// The function around an instruction, as the ledger's samples give it.
    pub fn function(&mut self, address: usize) -> Place {
        if let Some((_, &(end, place))) = self.functions.range(..=address).next_back()
            && address < end
        {
            return place;
        }
        let find =
            |module: &Module<'_>| (module.base, Function::around(module, address).map(|found| found.addresses()));
        let Some((base, addresses)) = with_module(address, find) else { return Place::default() };
        let Some(addresses) = addresses else { return Place { offset: 0, ..self.place(base, address) } };
        let place = self.place(base, addresses.start + 1);
        if self.functions.len() == MAX_CACHED {
            self.functions.clear();
        }
        self.functions.insert(addresses.start, (addresses.end, place));
        place
    }
}
