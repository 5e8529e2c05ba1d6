//! The exported symbols, and where each call goes from there.
#![allow(unsafe_code)]

#[macro_use]
mod thunks;

mod callbacks;
mod fortran;
mod lifecycle;
mod missing;
mod pcontrol;
mod signals;
mod wrappers;

use fortran::adapt_loaded_modules;

use crate::messages::say;
use crate::os::symbols;
use crate::routes::{self, Code, Table};
use crate::routines::{Class, ROUTINES};
use crate::{abi, guard, job};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use wrappers::{EXPORTS, ROUTES};

static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// Finds the MPI library at the first call. Nothing is done at load time: a preload also reaches shells and launchers.
fn link() {
    static LINKING: Mutex<()> = Mutex::new(());
    if IS_LINKED.load(Ordering::Acquire) {
        return;
    }
    let _one_at_a_time = LINKING.lock();
    let Some(library) = (!IS_LINKED.load(Ordering::Acquire)).then(abi::find_library).flatten() else { return };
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
    if let Err(name) = library.identify() {
        if job::is_first_rank() {
            say(&format!("unknown MPI library \"{name}\": its calls are forwarded untouched, and there is no profile"));
        }
        job::stop();
    }
    IS_LINKED.store(true, Ordering::Release);
    adapt_loaded_modules();
}

/// Says which routines the program or another tool defines before us.
fn report_bypassed() {
    const LISTED: usize = 4;
    let counted = EXPORTS.iter().filter(|export| ROUTINES[export.routine].class != Class::Watched);
    let bypassed: Vec<_> =
        counted.filter_map(|export| Some((export.name(), symbols::preceded_by(export.name())?))).collect();
    if let Some((_, module)) = bypassed.first() {
        let names: Vec<_> = bypassed.iter().take(LISTED).map(|(name, _)| name.to_string_lossy()).collect();
        let more =
            bypassed.len().checked_sub(LISTED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
        say(&format!(
            "{module} defines {}{more} before fpmpi; calls that bypass fpmpi are not counted",
            names.join(", ")
        ));
    }
}

/// Whether this process has run an MPI job without one call reaching us.
fn was_bypassed_throughout() -> bool {
    !IS_LINKED.load(Ordering::Acquire) && abi::has_run_to_its_end()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = lifecycle::at_exit;

/// A relinked program refers to this, so that the linker keeps the library however it is ordered.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_anchor() {}
