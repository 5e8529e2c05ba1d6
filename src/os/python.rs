//! The CPython interpreter in this process, through those of its functions that need no GIL.

use super::loader::{Loaded, Member, ModuleId};
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;

pub struct Interpreter {
    module: ModuleId,
    /// As `sys.version` gives it.
    pub version: String,
    /// The addresses of the type of code objects, and of the function that runs them.
    pub code_type: usize,
    pub evaluator: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread_state: unsafe extern "C" fn() -> usize,
}

impl Interpreter {
    /// The interpreter that a module is, if it is CPython. The module's code must be running.
    pub fn in_module(module: &Member) -> Option<Self> {
        type Function<T> = unsafe extern "C" fn() -> T;
        // A program that embeds the interpreter may hold its own copy of the variable, which is then the one in use.
        let code_type = super::loader::first_definition(c"PyCode_Type").or(module.definition(c"PyCode_Type"))?;
        // SAFETY: the functions have these signatures in every version.
        unsafe {
            let version = transmute::<usize, Function<*const c_char>>(module.definition(c"Py_GetVersion")?)();
            Some(Self {
                module: module.id,
                version: CStr::from_ptr(version).to_string_lossy().into_owned(),
                code_type,
                evaluator: module.definition(c"_PyEval_EvalFrameDefault")?,
                is_initialized: transmute::<usize, Function<c_int>>(module.definition(c"Py_IsInitialized")?),
                this_thread_state: transmute::<usize, Function<usize>>(
                    module.definition(c"PyGILState_GetThisThreadState")?,
                ),
            })
        }
    }

    /// The address of the calling thread's `PyThreadState`, if it has one.
    pub fn thread_state(&self, loaded: &Loaded) -> Option<usize> {
        loaded.get(self.module)?;
        // SAFETY: the interpreter is loaded. Any thread may call the first at any time, and the second while it runs.
        let state = unsafe { if (self.is_initialized)() != 0 { (self.this_thread_state)() } else { 0 } };
        Some(state).filter(|&state| state != 0)
    }
}

/// Whether a module is CPython or PyPy.
pub fn is_interpreter(module: &Member) -> bool {
    [c"Py_GetVersion", c"PyPy_GetVersion"].iter().any(|name| module.definition(name).is_some())
}
