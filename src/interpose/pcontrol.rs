//! `MPI_Pcontrol`, and the Fortran names of fpmpi's own functions.
#![allow(non_snake_case)]

use crate::abi::Library;
use crate::api;
use crate::config::masks;
use crate::guard::catch_panic;
use crate::job::{self, endings};
use crate::record::regions;
use fpmpi_profile::ledger::layout::ending;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

const SAVE: c_int = 2;

static NEXT: OnceLock<usize> = OnceLock::new();

/// MPI's own does nothing, and may refuse a call before `MPI_Init`; only another tool's is worth calling.
pub fn link(library: &Library) {
    if let Some(next) =
        library.function(c"MPI_Pcontrol").filter(|next| Some(*next) != library.function(c"PMPI_Pcontrol"))
    {
        NEXT.get_or_init(|| next);
    }
}

/// `extra` is the register of the second argument, if the caller's language can pass one.
///
/// # Safety
/// `extra` is what the level says follows it.
unsafe fn control(level: c_int, extra: Option<usize>) -> c_int {
    catch_panic(|| match level {
        ..0 => {}
        SAVE => drop(endings::save_copy(ending::REQUEST)),
        // SAFETY: the caller's promise.
        masks::FPMPI_PROF_END_PHASE => unsafe { api::fpmpi_EndPhase(extra.unwrap_or(0) as *const c_char) },
        _ => {
            let size = extra.filter(|_| level & masks::FPMPI_PROF_WAITTIME_SIZE != 0);
            job::set_level(level, size.map(|size| (size as c_int).max(0) as u64));
        }
    });
    // SAFETY: this is the routine's signature.
    let next = NEXT
        .get()
        .map(|next| unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn(c_int, ...) -> c_int>(*next) });
    // SAFETY: the tool gets the arguments that we got.
    next.map_or(0, |next| unsafe { next(level, extra.unwrap_or(0)) })
}

/// The routine is variadic. On Linux an integer or a pointer goes in the same register either way, and it is used only
/// if the level says that one was passed.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPI_Pcontrol(level: c_int, extra: usize) -> c_int {
    // SAFETY: fpmpi.h says what follows each level.
    unsafe { control(level, Some(extra)) }
}

/// Exports a Fortran subroutine under each compiler's name for it.
macro_rules! subroutine {
    ([$($name:ident)*] $parameters:tt $body:block) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name $parameters $body
    )*};
}

subroutine!([mpi_pcontrol mpi_pcontrol_ mpi_pcontrol__ MPI_PCONTROL mpi_pcontrol_f08_] (level: &c_int) {
    // SAFETY: nothing follows the level.
    unsafe { control(*level, None) };
});

/// # Safety
/// These are the address and the hidden length of a Fortran string. Older compilers pass the length as an int.
unsafe fn string<'a>(start: *const u8, length: c_int) -> &'a [u8] {
    // SAFETY: the caller's promise.
    let padded = if length > 0 { unsafe { std::slice::from_raw_parts(start, length as usize) } } else { &[] };
    padded.split(|byte| *byte == 0).next().unwrap_or(padded)
}

subroutine!([fpmpi_region_begin_ fpmpi_region_begin__ FPMPI_REGION_BEGIN] (name: *const u8, length: c_int) {
    // SAFETY: the argument is a string.
    catch_panic(|| regions::begin(unsafe { string(name, length) }));
});

subroutine!([fpmpi_region_end_ fpmpi_region_end__ FPMPI_REGION_END] () {
    api::fpmpi_region_end();
});

subroutine!([fpmpi_endphase_ fpmpi_endphase__ FPMPI_ENDPHASE] (name: *const u8, length: c_int) {
    // SAFETY: the argument is a string.
    catch_panic(|| regions::end_phase(unsafe { string(name, length) }));
});
