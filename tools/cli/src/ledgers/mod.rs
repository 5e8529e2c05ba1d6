//! Finds ledgers, and tells which job each belongs to and whether its rank still runs.

mod jobs;
mod merge;
mod search;

pub use jobs::{Job, into_jobs};
pub use search::{Search, holds_ledgers};

use fpmpi_profile::ledger::layout::Process;
use fpmpi_profile::ledger::{self, Facts, Ledger};
use fpmpi_profile::model::Ending;
use std::ffi::OsStr;
use std::fs;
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

    /// The process is on this machine. Host names are not compared, as a container may have its own.
    pub fn is_running(&self) -> bool {
        let Ok(stat) = fs::read(format!("/proc/{}/stat", self.facts.pid)) else { return false };
        let stat = String::from_utf8_lossy(&stat);
        // proc(5): the name, which may hold anything, ends at the last bracket. Fields 3 and 22 are the state and start.
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap_or("").split(' ').collect();
        !matches!(fields[0], "Z" | "X")
            && fields.get(19).and_then(|start| start.parse().ok()) == Some(self.facts.process_start)
    }

    /// A rank on another node may have saved its ledger and run on, even after a signal.
    pub fn is_known_to_have_ended(&self) -> bool {
        let is_here = self.node_local || nix::unistd::gethostname().is_ok_and(|host| *host == *self.process.host);
        let is_final = matches!(self.facts.ending, None | Some(Ending::Abort | Ending::Exit));
        (is_here || is_final) && !self.is_running()
    }
}
