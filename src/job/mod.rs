//! The life of a profile: its start, the ranks' agreement, and each way in which a job can end.

mod background;
mod batch;
pub mod endings;
mod errand;
mod file_clock;
mod finish;
mod launch_id;
mod launcher;
pub mod log;
mod merge_files;
mod merge_tree;
mod node_board;
mod output;
mod roll_call;
mod stalls;
mod start;
mod trace;

pub use finish::{at_exit, end_without_mpi, finalize, in_finalize, merge_now, session_finalized};
pub use launcher::is_first_rank;
pub use start::{Start, begin_wall_time, start_if_bypassed};

use crate::abi::tool_comm::ToolComm;
use crate::config::CONTROL;
use crate::ledger::SavedCopy;
use crate::objects::EPOCHS;
use crate::os::lock::Mutex;
use crate::record;
use fpmpi_profile::ledger::layout::flag;
use once_cell::race::OnceBox;
use std::sync::OnceLock;

/// This rank's part in the job's profile.
struct Job {
    /// The plan that the ledger was opened with.
    plan: start::Plan,
    /// The process that the ledger belongs to.
    pid: u32,
    saved_copy: SavedCopy,
    /// A job that gathers by files has none.
    tool_comm: OnceLock<ToolComm>,
    /// What the roll call has left in directories.
    leftovers: Mutex<roll_call::Leftovers>,
    /// Set in a job that gathers by files.
    signed_in: Mutex<Option<merge_files::SignedIn>>,
    /// A rank that did not start in `MPI_Init` has none.
    init_entry: Option<file_clock::InitEntry>,
    background: background::Background,
    finish: finish::State,
}

static JOB: OnceBox<Job> = OnceBox::new();

/// This is safe in a signal handler.
fn job() -> Option<&'static Job> {
    JOB.get()
}

/// Applies `MPI_Pcontrol` with level 0, level 1 or a mask.
pub fn set_level(level: i32, wait_min_bytes: Option<u64>) {
    CONTROL.set_level(level, wait_min_bytes);
    if let Some(recorder) = record::recorder() {
        recorder.follow_level();
    }
}

/// Stops recording after a failure of ours.
pub fn halt() {
    CONTROL.halt();
    EPOCHS.advance_all();
    if let Some(recorder) = record::recorder() {
        recorder.ledger.set_flag(flag::FAILED);
    }
}

/// Stops recording when the heap has to draw on its reserve.
fn stop_for_memory() {
    halt();
    if let Some(recorder) = record::recorder() {
        recorder.route_past();
    }
}

/// From now on every call goes straight to MPI.
pub fn stop() {
    record::close();
}
