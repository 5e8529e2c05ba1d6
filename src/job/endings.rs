//! Saves the ledger beside the output when a rank ends early, or asks for that.

use super::Job;
use crate::ledger::Ledger;
use crate::messages::say;
use crate::os::{heap, process, signals};
use crate::record;
use fpmpi_profile::ledger::layout::ending;
use std::ffi::c_int;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) fn watch() {
    process::in_forked_children(detach);
    heap::when_short(&(super::stop_for_memory as fn()));
    signals::watch(&(on_signal as signals::Notice));
}

extern "C" fn detach() {
    let recorder = record::even_if_closed();
    super::stop();
    recorder.iter().for_each(|recorder| recorder.ledger.disown());
}

/// A child made by `vfork` or `clone` runs no fork handler, and must not save its parent's ledger.
fn own_job() -> Option<(&'static Job, &'static Ledger)> {
    Some((super::job().filter(|job| job.pid == std::process::id())?, &record::recorder()?.ledger))
}

fn on_signal(signal: c_int, is_fatal: bool) {
    let Some((job, ledger)) = own_job() else { return };
    let _ = if is_fatal || ledger.header.ending.get() != ending::NONE {
        job.saved_copy.write_last(ledger, ending::SIGNAL, signal as u64)
    } else {
        job.saved_copy.write(ledger, ending::SIGNAL, signal as u64)
    };
}

/// The directory that has the saved ledger; or else, the first time, a line that says why it has not.
fn outcome(job: &'static Job, ledger: &Ledger, written: io::Result<()>) -> Option<&'static Path> {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let directory = job.saved_copy.place.directory();
    if let Err(error) = &written
        && !HAS_SPOKEN.swap(true, Relaxed)
    {
        let kept = ledger.file.as_ref().map(|file| format!("; it stays in {}", file.directory().display()));
        let (rank, directory) = (ledger.header.rank.get(), directory.display());
        say(&format!("rank {rank} cannot save its ledger in {directory}: {error}{}", kept.unwrap_or_default()));
    }
    written.ok().map(|()| directory)
}

/// Saves a copy while the rank runs on. The answer is the directory that has it.
pub fn save_copy(ending: u64) -> Option<&'static Path> {
    let (job, ledger) = own_job()?;
    outcome(job, ledger, job.saved_copy.write(ledger, ending, 0))
}

/// Saves the ledger of a rank that is ending. The answer is the directory that has it.
pub fn save_last(ending: u64, code: i32) -> Option<&'static Path> {
    let (job, ledger) = own_job()?;
    outcome(job, ledger, job.saved_copy.write_last(ledger, ending, code as u64))
}

/// Removes this rank's ledgers, once the profile is written.
pub(super) fn discard(job: &Job, ledger: &Ledger) {
    ledger.file.iter().filter(|_| !super::trace::is_unsaved()).for_each(|file| file.remove());
    job.saved_copy.remove();
}
