//! Routines that we export and this MPI lacks.
//!
//! A library that probes for a routine finds ours. Probes are undone in the modules that are loaded (see
//! `adapt_loaded_modules`), so only the first call from one that is loaded later comes here.

use super::{Export, adapt_loaded_modules};
use crate::abi::{self, arguments::Scope};
use crate::failure::{say, shield};
use crate::os::process;
use crate::routines::{Class, ROUTINES};
use crate::semantics::communicators;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `MPI_ERR_OTHER` in most ABIs.
const UNKNOWN_ERROR: c_int = 16;

pub extern "C" fn without_mpi() -> c_int {
    say(
        "the program called MPI, but no MPI library is loaded. Link with the compiler wrapper, and -lfpmpi before -lmpi",
    );
    process::exit_unlinked()
}

pub extern "C" fn unsupported() -> c_int {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    shield(adapt_loaded_modules);
    if !HAS_SPOKEN.swap(true, Relaxed) {
        say("the program called a routine that this MPI library lacks, and gets MPI_ERR_UNSUPPORTED_OPERATION");
    }
    abi::mpi().map_or(UNKNOWN_ERROR, |mpi| mpi.constants.err_unsupported_operation)
}

/// How an argument of a large-count form becomes that of the int form, or what it says about the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Narrowing {
    Same,
    Count,
    /// Arrays with an element for each destination, and for each source.
    Outgoing,
    Incoming,
    /// A count that is read and written through a pointer.
    Position,
    Comm,
    Root,
    SendBuffer,
}

/// The significant lengths of a collective's outgoing and incoming arrays.
fn lengths(export: &Export, argument: impl Fn(Narrowing) -> Option<usize>) -> Option<[usize; 2]> {
    let (mpi, comm, name) = (abi::mpi()?, argument(Narrowing::Comm)?, ROUTINES[export.routine].name);
    let shape = mpi.shape(comm)?;
    let is_root = |root: usize| root as i32 == if shape.inter { mpi.constants.root } else { shape.rank as i32 };
    let neighbours = |outgoing| {
        let known = communicators::known(Scope::Comm(comm).tidy(mpi));
        (0..).map_while(|index| known.as_ref()?.has_neighbour(index, outgoing, mpi, comm)).count() as u32
    };
    let [outgoing, incoming] = match name {
        _ if name.contains("eighbor") => [true, false].map(neighbours),
        _ if name.contains("educe_scatter") => [shape.size; 2],
        _ if argument(Narrowing::Root).is_none_or(is_root) => [shape.peers; 2],
        _ => [0; 2],
    };
    let is_in_place = argument(Narrowing::SendBuffer) == Some(mpi.constants.in_place);
    Some([if is_in_place { 0 } else { outgoing as usize }, incoming as usize])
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
    shield(adapt_loaded_modules);
    let wide = arguments.to_vec();
    let argument = |kind| kinds.iter().position(|own| *own == kind).map(|index| wide[index]);
    let mut arrays = Vec::new();
    for (word, kind) in arguments.iter_mut().zip(kinds) {
        let length = match kind {
            Narrowing::Count if c_int::try_from(*word as i64).is_err() => return unsupported(),
            Narrowing::Outgoing => lengths(export, argument).map_or(0, |[outgoing, _]| outgoing),
            Narrowing::Incoming => lengths(export, argument).map_or(0, |[_, incoming]| incoming),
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
    if let Some((position, narrow)) = argument(Narrowing::Position).zip(arrays.first()) {
        // SAFETY: the caller's promise; it was read above.
        unsafe { (position as *mut i64).write(narrow[0].into()) };
    }
    // MPI may read the arrays until the operation ends, which we do not follow.
    if ROUTINES[export.routine].class == Class::DeferredCollective {
        std::mem::forget(arrays);
    }
    code
}
