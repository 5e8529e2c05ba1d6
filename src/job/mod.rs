//! The life of a profile: its settings, its start, the ranks' agreement, and each way in which a job can end.

pub mod endings;
mod finish;
mod launcher;
mod output;
mod patience;
mod settings;
pub mod settle;
mod start;
mod watcher;

pub use finish::{finalize, in_finalize, merge_now, session_finalized};
pub use launcher::is_first_rank;
pub use start::{Start, start_if_bypassed};

use crate::abi::mail::Mail;
use crate::record::{self, control};
use fpmpi_profile::ledger::layout::flag;
use fpmpi_profile::model::Options;
use std::sync::OnceLock;

/// The private communicator, with the options that rank 0 sent over it. A job that gathers by files has none.
struct Channel {
    mail: Mail,
    options: Options,
}

static CHANNEL: OnceLock<Channel> = OnceLock::new();

/// Applies `MPI_Pcontrol` with level 0, level 1 or a mask.
pub fn set_level(level: i32, wait_min_bytes: Option<u64>) {
    if control::set_level(level, wait_min_bytes) {
        apply_level();
    }
}

fn apply_level() {
    if let Some(recorder) = record::recorder() {
        recorder.note_pause();
        crate::interpose::reroute();
    }
}

/// Stops recording after a failure of ours.
pub fn halt() {
    control::halt();
    if let Some(recorder) = record::recorder() {
        recorder.ledger.set_flag(flag::FAILED);
    }
}

/// From now on every call goes straight to MPI.
fn stop() {
    record::close();
    crate::interpose::forward_everything();
}
