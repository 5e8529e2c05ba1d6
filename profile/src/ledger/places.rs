//! Where ledgers are kept, and under which names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The extension of every whole ledger. A ledger that is being written has another.
pub const EXTENSION: &str = "ledger";

/// The extension of a node-local ledger that the command has copied. It differs from that of a copy which the rank
/// saved itself, and which may be the better one.
pub const COLLECTED_EXTENSION: &str = "node.ledger";

/// How the name of a directory of saved ledgers begins; the job's id follows.
pub const SAVED_PREFIX: &str = "fpmpi_ledgers.";

/// The directory, among the saved ledgers of a job that gathers by files, with a file for each node that runs it.
pub const RUNNING: &str = "running";

/// The extension of the file that a node's ranks share during `MPI_Init`.
pub const NODE_BOARD_EXTENSION: &str = "roll-call";

/// Such a file was left by a job that was killed inside `MPI_Init` once it is this old.
pub const NODE_BOARD_STALE_AFTER: Duration = Duration::from_secs(3600);

/// How the name of the directory of a trace begins; the job's id follows.
pub const TRACE_PREFIX: &str = "fpmpi_trace.";

/// A node-local ledger whose process has ended is removed by a later job once it is this old.
pub const STALE_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// The directories that may hold a user's node-local ledgers, best first. `chosen` is `FPMPI_LEDGER_DIR`.
pub fn live_directories(chosen: Option<&OsStr>, uid: u32) -> Vec<PathBuf> {
    let bases = match chosen.filter(|base| !base.is_empty()) {
        Some(base) => vec![Path::new(base)],
        None => vec![Path::new("/dev/shm"), Path::new("/tmp")],
    };
    bases.into_iter().map(|base| base.join(format!("fpmpi-{uid}"))).collect()
}

/// The directory, inside the one that gets the profile, where a job's ranks save their ledgers.
pub fn saved_directory(output_directory: &Path, job: u64) -> PathBuf {
    output_directory.join(format!("{SAVED_PREFIX}{job:016x}"))
}

/// The directory, beside the profile, that keeps the ledgers of a traced job.
pub fn trace_directory(output_directory: &Path, job: u64) -> PathBuf {
    output_directory.join(format!("{TRACE_PREFIX}{job:016x}"))
}

/// The name of a rank's ledger, node-local or saved.
pub fn file_name(job: u64, rank: u32, pid: u32) -> String {
    format!("{job:016x}.{rank}.{pid}.{EXTENSION}")
}

/// The rank in a name made by [`file_name`].
pub fn rank_in(name: &str) -> Option<u32> {
    name.strip_suffix(EXTENSION)?.split('.').nth(1)?.parse().ok()
}

/// The process id in a name made by [`file_name`].
pub fn pid_in(name: &str) -> Option<u32> {
    name.strip_suffix(EXTENSION)?.split('.').nth(2)?.parse().ok()
}
