//! The CPython interpreter in this process, through those of its functions that need no GIL.

use super::{modules, symbols};
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;

pub struct Interpreter {
    /// As `sys.version` gives it.
    pub version: String,
    /// The addresses of the type of code objects, and of the function that runs them.
    pub code_type: usize,
    pub evaluator: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread_state: unsafe extern "C" fn() -> usize,
}

impl Interpreter {
    /// The interpreter in the program or its global libraries. It stays loaded from then on.
    pub fn find() -> Option<Self> {
        let get_version = symbols::first_definition(c"Py_GetVersion")?;
        let holder = modules::find_map(|module| module.span().contains(&get_version).then(|| module.name.to_owned()))?;
        // SAFETY: with RTLD_NOLOAD this only takes a reference. The functions have these signatures in every version.
        unsafe {
            if !holder.is_empty() {
                libc::dlopen(holder.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            }
            let version = CStr::from_ptr(transmute::<usize, unsafe extern "C" fn() -> *const c_char>(get_version)());
            Some(Self {
                version: version.to_string_lossy().into_owned(),
                code_type: symbols::first_definition(c"PyCode_Type")?,
                evaluator: symbols::first_definition(c"_PyEval_EvalFrameDefault")?,
                is_initialized: transmute::<usize, unsafe extern "C" fn() -> c_int>(symbols::first_definition(
                    c"Py_IsInitialized",
                )?),
                this_thread_state: transmute::<usize, unsafe extern "C" fn() -> usize>(symbols::first_definition(
                    c"PyGILState_GetThisThreadState",
                )?),
            })
        }
    }

    /// Whether the process is PyPy, which has none of CPython's structures.
    pub fn is_pypy() -> bool {
        symbols::first_definition(c"PyPy_GetVersion").is_some()
    }

    /// The address of the calling thread's `PyThreadState`; 0 if it has none.
    pub fn thread_state(&self) -> usize {
        // SAFETY: any thread may call the first at any time, and the second while the interpreter is there.
        unsafe { if (self.is_initialized)() != 0 { (self.this_thread_state)() } else { 0 } }
    }
}
