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
    /// Bounds the cores of a job to which no batch system gave any.
    pub node_share: Option<NodeShare>,
    pub batch: Option<Batch>,
}

/// The ranks on one node, and the cores that they may run on between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeShare {
    pub cores: u32,
    pub ranks: u32,
}

impl Submission {
    /// The cores of a job of this many ranks, if its other nodes are like this one.
    pub fn cores(&self, ranks: u32) -> u64 {
        let wanted = u64::from(ranks) * u64::from(self.cores_per_rank);
        match self.node_share {
            Some(node) if node.cores > 0 && node.ranks > 0 => {
                wanted.min(u64::from(ranks.div_ceil(node.ranks)) * u64::from(node.cores))
            }
            _ => wanted,
        }
    }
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
