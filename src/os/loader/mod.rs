//! The executable and the shared libraries that are loaded, read from their own tables.
//!
//! The library never calls `dlopen`, `dlsym`, `dladdr` or `dlerror`. Those run constructors that are still pending,
//! clear the program's pending error, and wait for any thread that is inside a constructor. It only asks for the list of
//! modules, which does none of that.

mod dynamic;
mod exports;
mod global_scope;
mod imports;
mod list;
mod module;
mod scopes;

pub use exports::{demangled, next_in_load_order};
pub use imports::{Import, Use};
pub use list::{Loaded, Member, ModuleId, with_loaded};
pub use module::{Module, for_each_module};
pub use scopes::{View, first_definition, has_earlier_copy, preceded_by};

use once_cell::race::OnceBox;
use std::ops::Range;

/// The addresses of the module that holds this library: the executable, if it was linked statically.
pub fn own_span() -> Range<usize> {
    static SPAN: OnceBox<Range<usize>> = OnceBox::new();
    SPAN.get_or_init(|| Box::new(with_loaded(|loaded| loaded.own().span()))).clone()
}

/// The addresses of the executable.
pub fn program_span() -> Range<usize> {
    static SPAN: OnceBox<Range<usize>> = OnceBox::new();
    SPAN.get_or_init(|| Box::new(with_loaded(|loaded| loaded.program().span()))).clone()
}

/// Whether this library was linked statically into the executable.
pub fn is_in_program() -> bool {
    own_span() == program_span()
}
