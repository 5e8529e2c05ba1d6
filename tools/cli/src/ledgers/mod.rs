//! Finds ledgers, and tells which job each belongs to and whether its rank still runs.

mod jobs;
mod merge;
mod search;

pub use jobs::{Job, into_jobs};
pub use search::{Search, holds_ledgers};

use fpmpi_profile::ledger::layout::Process;
use fpmpi_profile::ledger::liveness::Liveness;
use fpmpi_profile::ledger::{self, Facts, Ledger};
use fpmpi_profile::model::Ending;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What a ledger's file says of its rank. The counts stay on disk until they are merged.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    /// It lies in one of this node's own directories, so its rank ran here.
    pub node_local: bool,
    pub facts: Facts,
    pub process: Process,
}

impl Entry {
    fn read(path: &Path, node_local: bool) -> Result<Self, ledger::Error> {
        let Ledger { facts, process, .. } = Ledger::open(path)?;
        Ok(Self { path: path.into(), node_local, facts, process })
    }

    /// Where the job's text report belongs.
    pub fn output(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.process.output))
    }

    /// Where the rank may have saved its ledger: the output may itself be a directory.
    pub fn output_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.output().ancestors().take(2).map(Path::to_owned)
    }

    fn liveness(&self) -> Liveness {
        Liveness::of(&self.facts, self.node_local.then_some(&self.path))
    }

    /// The process is on this machine. Host names are not compared, as a container may have its own.
    pub fn is_running(&self) -> bool {
        self.liveness() == Liveness::Running
    }

    /// A rank on another node, or in a container, may have saved its ledger and run on, even after a signal.
    pub fn is_known_to_have_ended(&self) -> bool {
        let is_here = self.node_local || nix::unistd::gethostname().is_ok_and(|host| *host == *self.process.host);
        let is_final = matches!(self.facts.ending, None | Some(Ending::Abort | Ending::Exit));
        match self.liveness() {
            Liveness::Running => false,
            Liveness::Ended => is_here || is_final,
            Liveness::Unknown => is_final,
        }
    }
}
