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
mod pcontrol;
mod signals;
mod survey;
mod wrappers;

use callers::adapt_loaded_modules;

use crate::messages::say;
use crate::os::lock::Mutex;
use crate::os::scopes::{LoadOrder, View};
use crate::os::{modules, symbols};
use crate::routes::{self, Code, Table};
use crate::{abi, guard, job};
use std::sync::atomic::{AtomicUsize, Ordering};
use wrappers::{EXPORTS, ROUTES};

static PROFILED_MPI: AtomicUsize = AtomicUsize::new(0);

/// The address of `PMPI_Init` in the MPI that the routes lead to, once they lead to one.
fn profiled_mpi() -> Option<usize> {
    Some(PROFILED_MPI.load(Ordering::Acquire)).filter(|address| *address != 0)
}

/// Points the routes at the MPI library that `caller` sees. The first MPI to be called is the one that is profiled.
fn link_for(caller: usize) {
    static LINKING: Mutex<()> = Mutex::new(());
    let mut order = LoadOrder::default();
    modules::for_each(|module| order.push(module));
    let view = order.holder(caller).map_or_else(View::default, |index| order.view(index));
    let _one_at_a_time = LINKING.lock();
    let Some(library) = profiled_mpi().is_none().then(|| abi::find_library(view)).flatten() else { return };
    let Some(mpi) = library.function(c"PMPI_Init") else { return };
    static TABLE: Table = Table { exports: &EXPORTS, routes: &ROUTES };
    routes::install(&TABLE);
    guard::install(&(job::halt as fn()));
    job::log::decide_own_part();
    symbols::keep_loaded(mpi);
    let mut kept = vec![modules::span_around(mpi)];
    for (export, route) in EXPORTS.iter().zip(&ROUTES) {
        let next = library.function(export.name()).or_else(|| library.function(export.profiling_name));
        if let Some(next) = next.filter(|next| !kept.iter().any(|span| span.contains(next))) {
            symbols::keep_loaded(next);
            kept.push(modules::span_around(next));
        }
        // SAFETY: it is a definition of the same routine.
        route.set_next(next.map_or(export.missing, |next| unsafe { Code::new(next as *mut ()) }));
    }
    pcontrol::link(&library);
    if bypass::has_earlier_copy() {
        job::stop();
    } else if let Err(name) = library.identify() {
        if job::is_first_rank() {
            say(&format!("unknown MPI library \"{name}\": its calls are forwarded untouched, and there is no profile"));
        }
        job::stop();
    }
    PROFILED_MPI.store(mpi, Ordering::Release);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = lifecycle::at_exit;

/// A relinked program refers to this, so that the linker keeps the library however it is ordered.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_anchor() {}
