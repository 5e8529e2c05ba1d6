//! The exported symbols, and where each call goes from there.
//!
//! An export is two instructions: note the return address, and jump through the routine's route. The route is one of
//! our wrappers, or, for a call that we need not see, the next definition of the routine itself.
#![allow(unsafe_code)]

#[macro_use]
mod thunks;

mod callbacks;
mod fortran;
mod lifecycle;
mod missing;
mod pcontrol;
mod wrappers;

pub use fortran::adapt_loaded_modules;

use crate::abi;
use crate::failure::{self, say};
use crate::job::settle::{self, Method};
use crate::os::{clock, symbols};
use crate::record;
use crate::routines::{Class, ROUTINES, RoutineId};
use crate::semantics::requests;
use parking_lot::Mutex;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use wrappers::{ENTRIES, EXPORTS};

/// The address of a function.
#[derive(Clone, Copy)]
struct Code(*mut ());

// SAFETY: code is never written.
unsafe impl Sync for Code {}

/// One exported C function.
struct Export {
    /// Its name with a `P` in front.
    profiling_name: &'static CStr,
    routine: RoutineId,
    /// The wrapper for any call, and the one that needs the processor's counter and inlines the routine's rule.
    general: Code,
    hot: Code,
    /// What a Fortran binding calls in its place.
    from_fortran: Code,
    /// What stands in for the next definition if this MPI lacks the routine.
    missing: Code,
}

impl Export {
    fn name(&self) -> &'static CStr {
        &self.profiling_name[1..]
    }
}

/// What the thunks jump through.
#[repr(C)]
struct Entry {
    route: AtomicPtr<()>,
    /// The next definition: another tool's, or MPI's own.
    next: AtomicPtr<()>,
}

impl Entry {
    const fn new(general: Code) -> Self {
        Self { route: AtomicPtr::new(general.0), next: AtomicPtr::new(missing::without_mpi as *mut ()) }
    }

    #[inline(always)]
    fn next(&self) -> *mut () {
        self.next.load(Ordering::Relaxed)
    }

    fn is_missing(&self, export: &Export) -> bool {
        self.next() == export.missing.0
    }
}

static IS_LINKED: AtomicBool = AtomicBool::new(false);

/// Finds the MPI library at the first call. Nothing is done at load time: a preload also reaches shells and launchers.
pub fn link() {
    static LINKING: Mutex<()> = Mutex::new(());
    if IS_LINKED.load(Ordering::Acquire) {
        return;
    }
    let _one_at_a_time = LINKING.lock();
    let Some(library) = (!IS_LINKED.load(Ordering::Acquire)).then(abi::find_library).flatten() else { return };
    failure::quieten_panics();
    for (export, entry) in EXPORTS.iter().zip(&ENTRIES) {
        let next = library.function(export.name()).or_else(|| library.function(export.profiling_name));
        entry.next.store(next.map_or(export.missing.0, |next| next as *mut ()), Ordering::Relaxed);
    }
    pcontrol::link(&library);
    if let Err(name) = library.identify() {
        if crate::job::is_first_rank() {
            say(&format!("unknown MPI library \"{name}\": its calls are forwarded untouched, and there is no profile"));
        }
        record::close();
        forward_everything();
    }
    IS_LINKED.store(true, Ordering::Release);
    adapt_loaded_modules();
}

/// Routes each routine by what is being recorded now.
pub fn reroute() {
    static REROUTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = REROUTING.lock();
    let Some(recorder) = record::recorder() else { return };
    let (features, has_counter) = (recorder.features(), clock::has_counter());
    // Another thread could be about to enter a request, unless none was ever recorded.
    let is_quiet = !recorder.threaded.load(Ordering::Relaxed) || record::tally::all().next().is_none();
    let requests_idle = !features.recording && is_quiet && requests::are_idle();
    for (export, entry) in EXPORTS.iter().zip(&ENTRIES) {
        let adds_barrier = settle::method(&ROUTINES[export.routine]) == Some(Method::Barrier);
        let wrapper = if has_counter && !adds_barrier { export.hot } else { export.general };
        let is_seen = recorder.must_see(export.routine, features, requests_idle);
        entry.route.store(if is_seen { wrapper.0 } else { entry.next() }, Ordering::Relaxed);
    }
}

/// This takes no lock, since a forked child calls it.
pub fn forward_everything() {
    ENTRIES.iter().for_each(|entry| entry.route.store(entry.next(), Ordering::Relaxed));
}

/// Says which routines the program or another tool defines before us.
pub fn report_bypassed() {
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
pub fn was_bypassed_throughout() -> bool {
    !IS_LINKED.load(Ordering::Acquire) && abi::has_run_to_its_end()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = crate::job::endings::at_exit;

/// A relinked program refers to this, so that the linker keeps the library however it is ordered.
#[unsafe(no_mangle)]
pub extern "C" fn fpmpi_anchor() {}
