//! Routines that we export and this MPI lacks.
//!
//! A library that probes for a routine finds ours. Probes are undone in the modules that are loaded (see
//! `adapt_loaded_modules`), so only the first call from one that is loaded later comes here.

use super::{adapt_loaded_modules, callers};
use crate::abi::{self, blocks::Extent};
use crate::guard::unnoticed;
use crate::messages::say;
use crate::os::process;
use crate::routes::Export;
use crate::routines::{Class, ROUTINES};
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `MPI_ERR_OTHER` in most ABIs.
const UNKNOWN_ERROR: c_int = 16;

/// A program that needs MPI ends as the loader would have ended it. One that has only looked for a routine, with
/// `dlsym` or from a plug-in's weak reference, and found ours, gets an error and can go on without.
pub extern "C" fn without_mpi() -> c_int {
    if unnoticed(callers::is_mpi_needed).unwrap_or(true) {
        say(
            "the program called MPI, but no MPI library is loaded. Link with the compiler wrapper, and -lfpmpi before -lmpi",
        );
        process::exit_unlinked()
    }
    say("the program looked for MPI and found fpmpi's routine. No MPI library is loaded, so the call returns an error");
    UNKNOWN_ERROR
}

pub extern "C" fn unsupported() -> c_int {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    unnoticed(adapt_loaded_modules);
    if !HAS_SPOKEN.swap(true, Relaxed) {
        say("the program called a routine that this MPI library lacks, and gets MPI_ERR_UNSUPPORTED_OPERATION");
    }
    abi::mpi().map_or(UNKNOWN_ERROR, |mpi| mpi.constants.err_unsupported_operation)
}

/// How an argument of a large-count form becomes that of the int form.
#[derive(Clone, Copy)]
pub enum Narrowing {
    Same,
    Count,
    /// An array with an element for each block.
    Array(Extent),
    /// A count that is read and written through a pointer.
    Position,
}

/// Calls the int form, if every count fits.
///
/// # Safety
/// `arguments` are those of a call of the large-count form, and `kinds` describes them.
pub(super) unsafe fn narrow(
    export: &Export,
    arguments: &mut [usize],
    kinds: &[Narrowing],
    forward: &dyn Fn(&[usize]) -> c_int,
) -> c_int {
    unnoticed(adapt_loaded_modules);
    let position = kinds.iter().position(|kind| matches!(kind, Narrowing::Position)).map(|index| arguments[index]);
    let mut arrays = Vec::new();
    for (word, kind) in arguments.iter_mut().zip(kinds) {
        let length = match kind {
            Narrowing::Count if c_int::try_from(*word as i64).is_err() => return unsupported(),
            Narrowing::Array(extent) => abi::mpi().and_then(|mpi| extent.length(mpi)).unwrap_or(0),
            Narrowing::Position => 1,
            _ => 0,
        };
        if length > 0 && *word != 0 {
            // SAFETY: the caller's promise; the standard makes that many elements significant.
            let counts = unsafe { std::slice::from_raw_parts(*word as *const i64, length) };
            let Ok(mut narrow) = counts.iter().map(|count| c_int::try_from(*count)).collect::<Result<Vec<_>, _>>()
            else {
                return unsupported();
            };
            *word = narrow.as_mut_ptr() as usize;
            arrays.push(narrow);
        }
    }
    let code = forward(arguments);
    if let Some((position, narrow)) = position.zip(arrays.first()) {
        // SAFETY: the caller's promise; it was read above.
        unsafe { (position as *mut i64).write(narrow[0].into()) };
    }
    // MPI may read the arrays until the operation ends, which we do not follow.
    if ROUTINES[export.routine].class == Class::DeferredCollective {
        std::mem::forget(arrays);
    }
    code
}
