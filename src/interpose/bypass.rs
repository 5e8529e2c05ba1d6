//! Calls that reach MPI without passing through us. Where that can be told, the profile says so.

use super::wrappers::EXPORTS;
use super::{callers, profiled_mpi};
use crate::messages::say;
use crate::os::loader::{has_earlier_copy, preceded_by};
use crate::record::Recorder;
use crate::routines::{Class, ROUTINES};
use crate::{abi, job, record};
use fpmpi_profile::ledger::layout::flag;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_DIRECT_BINDING: AtomicBool = AtomicBool::new(false);

/// A module's calls are bound to the MPI itself.
pub fn note_direct_binding() {
    HAS_DIRECT_BINDING.store(true, Relaxed);
}

/// Says which routines the program or another tool defines before us.
pub fn at_start(recorder: &Recorder) {
    const LISTED: usize = 4;
    let counted = EXPORTS.iter().filter(|export| ROUTINES[export.routine].class != Class::Watched);
    let bypassed = preceded_by(counted.map(|export| export.name()));
    let Some((_, module)) = bypassed.first() else { return };
    recorder.ledger.set_flag(flag::PRECEDED);
    if recorder.ledger.header.rank.get() == 0 {
        let names: Vec<_> = bypassed.iter().take(LISTED).map(|(name, _)| name.to_string_lossy()).collect();
        let more =
            bypassed.len().checked_sub(LISTED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
        say(&format!(
            "{module} defines {}{more} before fpmpi; calls that bypass fpmpi are not counted",
            names.join(", ")
        ));
    }
}

pub fn at_finalize(recorder: &Recorder) {
    callers::look_for_bypasses();
    if HAS_DIRECT_BINDING.load(Relaxed) {
        recorder.ledger.set_flag(flag::BOUND_DIRECTLY);
    }
}

/// Says so if this process has run an MPI job without one call reaching us.
pub fn at_exit() {
    let is_unused = !record::is_closed() && profiled_mpi().is_none();
    if !is_unused || !abi::has_run_to_its_end() || has_earlier_copy() || !job::is_first_rank() {
        return;
    }
    job::log::decide_own_part();
    say(&match preceded_by([c"MPI_Init"]).pop() {
        Some((_, module)) => format!(
            "no profile: every MPI call bypassed fpmpi, because {module} comes before it. Put fpmpi before other tools \
             in LD_PRELOAD, or -lfpmpi before -lmpi"
        ),
        None => {
            "no profile: every MPI call bypassed fpmpi, as calls do that go through a handle from dlopen, by PMPI_ \
                 names, or from a library opened with RTLD_DEEPBIND"
                .to_owned()
        }
    });
}
