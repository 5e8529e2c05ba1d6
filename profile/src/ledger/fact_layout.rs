//! The records of a ledger that hold text: names, paths and settings.

use super::submission::{LogRequest, Submission};
use crate::model::{Kind, Options};
use serde::{Deserialize, Serialize};

/// Something that is written once and never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a fact exists only while it is written or read")]
pub enum Fact {
    /// The first record of every ledger.
    Process(Process),
    Routine {
        id: u32,
        name: String,
        kind: Kind,
        /// It moves data, and so has sizes.
        sized: bool,
        /// It returns at once and says whether it found something.
        polls: bool,
    },
    /// An executable or shared library; ids count from 1.
    Module {
        id: u32,
        path: String,
        build_id: Option<String>,
    },
    Communicator {
        id: u32,
        /// The same in every member's ledger, and in no other communicator of the job.
        key: u64,
        /// `MPI_COMM_WORLD` or `MPI_COMM_SELF`, or else the routine that made it; empty if that was not seen.
        origin: String,
        /// The [`SiteCounters`](super::layout::SiteCounters) of the call that made it, or 0.
        #[serde(rename = "origin_cell")]
        origin_site_id: u32,
        /// The [`Communicator`](super::layout::Communicator) that it was made from, or 0.
        parent: u32,
        /// Processes in the local group, and in the remote group of an intercommunicator.
        size: u32,
        remote_size: Option<u32>,
        /// Its Cartesian topology: the extent of each dimension, and whether it wraps around.
        cartesian: Option<Vec<(u32, bool)>>,
    },
    /// Ids count from 1; `parent` is the enclosing region or 0.
    Region {
        id: u32,
        parent: u32,
        name: String,
        phase: bool,
    },
    PythonLine(super::code_layout::PythonLine),
    Launch(super::process_layout::Launch),
}

/// The process that keeps a ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// fpmpi's version.
    pub version: String,
    /// With invalid UTF-8 replaced.
    pub command: Vec<String>,
    pub host: String,
    /// The first line of the MPI library's version string.
    pub mpi: String,
    /// Where the text report goes: an absolute path, as bytes.
    pub output: Vec<u8>,
    /// The name of `output` is the default one, so an earlier profile moves aside.
    pub keep_earlier: bool,
    /// `FPMPI_RUN_ID`, by which `fpmpi run` knows the ledgers of the job that it started.
    pub run_id: Option<String>,
    /// The world was started by `MPI_Comm_spawn`.
    pub spawned: bool,
    pub options: Options,
    #[serde(default)]
    pub submission: Submission,
    #[serde(default)]
    pub log: Option<LogRequest>,
}
