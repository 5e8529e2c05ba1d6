//! Finds the loaded MPI library and tells which ABI it has.

use super::constants::{self, Constants, Predefined};
use super::status::Shortcut;
use super::{Functions, MPI, Mpi};
use crate::os::loader::{self, View, with_loaded};
use std::ffi::{CStr, c_char, c_int};

/// The largest `MPI_MAX_LIBRARY_VERSION_STRING` of any MPI.
const VERSION_BYTES: usize = 8192;

/// What the first line of the version string holds, in a library that has MPICH's ABI. A layer with an ABI of its own,
/// such as MPItrampoline, names itself there and the MPI under it only later.
const MPICH_MAKERS: [&str; 5] = ["MPICH", "MVAPICH", "Intel(R) MPI", "HPE HMPT", "ParaStation"];

/// Where the functions of the MPI library, and of any tool between it and us, are looked up.
pub struct Library(View);

/// The MPI library that a module sees; failing that, any that is loaded, even by a plug-in with local scope.
pub fn find_library(view: View) -> Option<Library> {
    Some(view).filter(|view| view.find(c"PMPI_Init").is_some()).or_else(|| View::with(c"PMPI_Init")).map(Library)
}

/// Whether some MPI library has been finalized. Every process asks this as it exits, so nothing is allocated.
pub fn has_run_to_its_end() -> bool {
    let Some(address) = loader::next_in_load_order(c"PMPI_Finalized") else { return false };
    let mut flag = 0;
    // SAFETY: this is the function's signature, and it may be called at any time.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_int) -> c_int>(address)(&raw mut flag) };
    flag != 0
}

impl Library {
    pub fn function(&self, name: &CStr) -> Option<usize> {
        self.0.find(name)
    }

    /// An executable may hold its own copy of a variable of the library, and then that copy is the one in use.
    fn variable(&self, name: &CStr) -> Option<usize> {
        loader::first_definition(name).or_else(|| self.function(name))
    }

    fn version(&self) -> String {
        let Some(address) = self.function(c"PMPI_Get_library_version") else { return String::new() };
        let (mut text, mut length) = (vec![0u8; VERSION_BYTES + 1], 0);
        // SAFETY: this is the function's signature, it may be called before MPI_Init, and the buffer is large enough.
        unsafe {
            let function =
                std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int>(address);
            function(text.as_mut_ptr().cast(), &raw mut length);
        }
        CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Native builds of MPICH 5 and Intel MPI have the query too, and answer -1.
    fn has_standard_abi(&self) -> bool {
        let Some(address) = self.function(c"PMPI_Abi_get_version") else { return false };
        let (mut major, mut minor) = (-1, -1);
        // SAFETY: this is the function's signature, and it may be called before MPI_Init.
        unsafe {
            let function = std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>(address);
            function(&raw mut major, &raw mut minor);
        }
        major >= 1
    }

    /// A layer over Open MPI lets its variables be seen too, but has its own functions and handles.
    fn is_open_mpi(&self) -> bool {
        let both = self.function(c"ompi_mpi_comm_world").zip(self.function(c"PMPI_Init"));
        both.is_some_and(|(world, init)| {
            with_loaded(|loaded| loaded.around(world).is_some_and(|module| module.holds(init)))
        })
    }

    /// Makes [`super::mpi`] answer. The error is what an unknown MPI calls itself.
    pub fn identify(&self) -> Result<&'static Mpi, String> {
        let version = self.version();
        let name =
            version.trim_start().lines().next().unwrap_or_default().split(", package").next().unwrap_or_default();
        let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
        let constants = if self.has_standard_abi() {
            constants::STANDARD
        } else if self.is_open_mpi() {
            constants::OPEN_MPI
        } else if MPICH_MAKERS.iter().any(|maker| name.contains(maker)) {
            constants::MPICH
        } else {
            return Err(name);
        };
        let mpi = self.describe(constants, name.clone()).ok_or(name)?;
        Ok(MPI.get_or_init(|| mpi))
    }

    fn describe(&self, constants: Constants, name: String) -> Option<Mpi> {
        let handle = |predefined| match predefined {
            Predefined::Value(value) => Some(value),
            Predefined::Symbol(symbol) => self.variable(symbol),
        };
        Some(Mpi {
            constants,
            comm_world: handle(constants.comm_world)?,
            comm_self: handle(constants.comm_self)?,
            comm_null: handle(constants.comm_null)?,
            message_no_proc: handle(constants.message_no_proc)?,
            request_null: handle(constants.request_null)?,
            byte: handle(constants.byte)?,
            uint64_t: handle(constants.uint64_t)?,
            sum: handle(constants.sum)?,
            no_op: handle(constants.no_op)?,
            errors_return: handle(constants.errors_return)?,
            name,
            shortcut: Shortcut::of(constants.family),
            functions: Functions::load(self),
        })
    }
}

#[cfg(test)]
impl Mpi {
    /// An MPI with MPICH's constants and no functions, for tests that run no job.
    pub fn without_functions() -> &'static Self {
        Box::leak(Box::new(Library(View::default()).describe(constants::MPICH, String::new()).unwrap()))
    }
}
