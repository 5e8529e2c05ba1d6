//! What a ledger says of who ran the job, and of the log that it belongs in.

use crate::model::Batch;
use serde::{Deserialize, Serialize};

/// Who ran the job, and on what. Ledgers that do not say have the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    pub user: String,
    pub uid: Option<u32>,
    pub cores_per_rank: u32,
    pub batch: Option<Batch>,
}

/// A job's wish to be logged, which whoever merges its ledgers carries out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogRequest {
    /// `FPMPI_LOG_DIR`: an absolute path, as bytes.
    pub directory: Vec<u8>,
    /// A job that ran for less is not logged.
    pub min_wall_ms: u64,
    /// The user asked for no output, so the log's file is all that the job may leave.
    pub is_only_output: bool,
}
