//! Saves the ledger beside the output when a rank ends early, or asks for that.

use super::Job;
use crate::ledger::Ledger;
use crate::messages::say;
use crate::os::{fork, heap, process, signals};
use crate::{collectors, record};
use fpmpi_profile::ledger::layout::ending;
use std::ffi::c_int;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// How long a rank waits for its ledger to be saved. Past that, the one on its node still has all the figures.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_BEFORE_DYING: Duration = Duration::from_secs(3);
const PATIENCE_BEFORE_HANDLER: Duration = Duration::from_secs(1);
/// The program's signal handler does not wait for a larger ledger, such as one with a long trace.
const QUICKLY_SAVED_BYTES: u64 = 8 << 20;

/// A wish for a saved copy of the ledger, which says that it was made for this `ending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveRequest {
    ending: u64,
    code: i32,
    /// The ledger will not change again.
    is_last: bool,
}

impl SaveRequest {
    /// Never 0, and greater for a last save than for any other.
    pub fn to_word(self) -> u64 {
        u64::from(self.is_last) << 63 | self.ending << 32 | u64::from(self.code as u32)
    }

    pub fn from_word(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { ending: word << 1 >> 33, code: word as i32, is_last: word >> 63 == 1 })
    }
}

pub(super) fn watch() {
    fork::in_children(&(detach as fn()));
    heap::when_short(&(super::stop_for_memory as fn()));
    signals::watch(&(on_signal as signals::Notice));
}

fn detach() {
    collectors::disown();
    super::stop();
    if let Some(recorder) = record::even_if_closed() {
        recorder.ledger.disown();
    }
}

/// A child made by `vfork` or `clone` runs no fork handler, and must not save its parent's ledger.
fn own_job() -> Option<(&'static Job, &'static Ledger)> {
    Some((super::job().filter(|job| job.pid == std::process::id())?, &record::recorder()?.ledger))
}

/// Saves the ledger on the calling thread.
pub(super) fn write(SaveRequest { ending, code, is_last }: SaveRequest) -> io::Result<()> {
    let Some((job, ledger)) = own_job() else { return Ok(()) };
    if is_last { job.saved_copy.write_last(ledger) } else { job.saved_copy.write(ledger, ending, code as u64) }
}

fn save(job: &Job, ledger: &Ledger, request: SaveRequest, patience: Duration) -> io::Result<()> {
    // The first ending stands. It is in the node's ledger too, in case no copy gets saved.
    if request.is_last && ledger.header.ending.get() == ending::NONE {
        ledger.header.ending_code.set(request.code as u64);
        ledger.header.ending.set(request.ending);
    }
    ledger.stamp();
    job.background.save(request, patience)
}

fn on_signal(signal: c_int, is_fatal: bool) {
    let Some((job, ledger)) = own_job() else { return };
    // A signal that follows the rank's own `MPI_Abort` or exit is the launcher's answer to that.
    if ledger.header.ending.get() == ending::NONE {
        ledger.header.signal_ticks.set(crate::os::clock::ticks());
        ledger.header.signal.set(signal as u64);
    }
    let patience = match ledger.header.used.get() {
        _ if is_fatal => PATIENCE_BEFORE_DYING,
        ..QUICKLY_SAVED_BYTES => PATIENCE_BEFORE_HANDLER,
        _ => Duration::ZERO,
    };
    let is_last = is_fatal || ledger.header.ending.get() != ending::NONE;
    let _ = save(job, ledger, SaveRequest { ending: ending::SIGNAL, code: signal, is_last }, patience);
}

/// The directory that has the saved ledger; or else, the first time, a line that says why it has not.
fn save_or_say(request: SaveRequest) -> Option<&'static Path> {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let (job, ledger) = own_job()?;
    let (directory, written) = (job.saved_copy.place.directory(), save(job, ledger, request, PATIENCE));
    if let Err(error) = &written
        && !HAS_SPOKEN.swap(true, Relaxed)
    {
        let kept = ledger.file.as_ref().map(|file| format!("; it stays in {}", file.directory().display()));
        let (rank, directory) = (ledger.header.rank.get(), directory.display());
        say(&format!("rank {rank} cannot save its ledger in {directory}: {error}{}", kept.unwrap_or_default()));
        if request.ending == ending::ABORT {
            process::wait_until_errors_are_read();
        }
    }
    written.ok().map(|()| directory)
}

/// Saves a copy while the rank runs on. The answer is the directory that has it.
pub fn save_copy(ending: u64) -> Option<&'static Path> {
    crate::os::stack::on_own_stack_with_signals(|| save_or_say(SaveRequest { ending, code: 0, is_last: false }))
}

/// Saves the ledger of a rank that is ending. The answer is the directory that has it.
pub fn save_last(ending: u64, code: i32) -> Option<&'static Path> {
    save_or_say(SaveRequest { ending, code, is_last: true })
}

/// Removes this rank's ledgers, once the profile is written.
pub(super) fn discard(job: &Job, ledger: &Ledger) {
    if let Some(file) = ledger.file.as_ref().filter(|_| !super::trace::is_unsaved()) {
        file.remove();
    }
    job.saved_copy.remove();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_survives_as_a_word_and_a_last_one_wins() {
        let last = SaveRequest { ending: ending::ABORT, code: -1, is_last: true };
        let copy = SaveRequest { ending: ending::STALL, code: 0, is_last: false };
        assert_eq!([last, copy].map(|request| SaveRequest::from_word(request.to_word())), [Some(last), Some(copy)]);
        assert!(last.to_word() > copy.to_word());
    }
}
