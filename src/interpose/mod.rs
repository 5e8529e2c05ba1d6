//! The exported symbols, and where each call goes from there.
#![allow(unsafe_code)]

#[macro_use]
mod thunks;

mod at_load;
mod bypass;
mod callbacks;
mod callers;
mod fortran;
mod lifecycle;
mod missing;
mod next;
mod pcontrol;
mod signals;
mod survey;
mod unloading;
mod wrappers;

use callers::adapt_loaded_modules;

use crate::messages::say;
use crate::os::fork;
use crate::os::loader::{self, ModuleId, View, with_loaded};
use crate::os::lock::Mutex;
use crate::routes::{self, Code, Table};
use crate::{abi, guard, job};
use once_cell::race::OnceBox;
use wrappers::{EXPORTS, ROUTES};

/// The address of `PMPI_Init` in the MPI that the routes lead to, and its module.
static PROFILED_MPI: OnceBox<(usize, ModuleId)> = OnceBox::new();

/// The address of `PMPI_Init` in the MPI that the routes lead to, once they lead to one.
fn profiled_mpi() -> Option<usize> {
    PROFILED_MPI.get().map(|(address, _)| *address)
}

/// Whether the routes lead to an MPI, and the plug-in that brought it has not been closed since.
fn is_mpi_loaded() -> bool {
    PROFILED_MPI.get().is_some_and(|&(_, module)| with_loaded(|loaded| loaded.get(module).is_some()))
}

/// Points the routes at the MPI library that `caller` sees. The first MPI to be called is the one that is profiled.
fn link_for(caller: usize) {
    static LINKING: Mutex<()> = Mutex::new(());
    // Another library's constructor may call MPI before ours has run.
    fork::watch();
    let Some(library) = abi::find_library(View::from(caller)) else { return };
    let Some(mpi) = library.function(c"PMPI_Init") else { return };
    let Some(module) = with_loaded(|loaded| loaded.around(mpi).map(|module| module.id)) else { return };
    let _no_fork = fork::hold_off();
    let _one_at_a_time = LINKING.lock();
    if profiled_mpi().is_some() {
        return;
    }
    static TABLE: Table = Table { exports: &EXPORTS, routes: &ROUTES };
    routes::install(&TABLE);
    guard::install(&(job::halt as fn()));
    job::log::decide_own_part();
    for (export, route) in EXPORTS.iter().zip(&ROUTES) {
        let next = library.function(export.name()).or_else(|| library.function(export.profiling_name));
        // SAFETY: it is a definition of the same routine.
        route.set_next(next.map_or(export.missing, |next| unsafe { Code::new(next as *mut ()) }));
    }
    pcontrol::link(&library);
    if loader::has_earlier_copy() {
        job::stop();
    } else if let Err(name) = library.identify() {
        if job::is_first_rank() {
            say(&format!("unknown MPI library \"{name}\": its calls are forwarded untouched, and there is no profile"));
        }
        job::stop();
    }
    PROFILED_MPI.get_or_init(|| Box::new((mpi, module)));
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = lifecycle::at_exit;

/// A relinked program refers to this, so that the linker keeps the library however it is ordered.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_anchor() {}
