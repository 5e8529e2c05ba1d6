//! Finds out whether every rank has the library, before the library sends anything.
//!
//! No MPI call can ask that safely: ours could match one of an unprofiled rank's own, and change its result. So the
//! question is put through shared memory on each node, and through files between nodes.

mod directory;
mod meeting;
mod protocol;
#[cfg(test)]
mod simulation;

pub use protocol::{Board, Verdict};

use super::errand::Errand;
use super::file_clock::InitEntry;
use super::launch_id::LaunchId;
use super::launcher;
use super::output::{self, user_path};
use crate::abi::Mpi;
use crate::abi::tool_comm::{Tag, ToolComm};
use crate::config::Settings;
use crate::os::backoff::Backoff;
use directory::{Parent, SharedDirectory};
use meeting::{Delegate, Delegation};
use protocol::{Cluster, Patience, RollCall};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The length of the message that passes *all* on. A rank in doubt only probes, and with the tag this tells the
/// message from one that an unprofiled rank's program may have sent.
const ALL_MESSAGE_BYTES: usize = 61;

/// How long the end of a job waits for the roll call's files to be removed.
const CLEARING: Duration = Duration::from_millis(500);

/// A rank that has returned from `MPI_Init`.
pub struct Caller<'a> {
    pub mpi: &'static Mpi,
    pub board: &'a Board,
    pub launch: LaunchId,
    pub entry: InitEntry,
    pub rank: u32,
    pub ranks: u32,
}

/// What a leader's delegates have left in the directories.
#[derive(Default)]
pub struct Leftovers {
    delegates: Vec<Errand<Delegate<SharedDirectory>>>,
    removals: Vec<Errand<()>>,
}

impl Leftovers {
    /// Begins to remove the files, for when every rank is known to have its verdict.
    pub fn clear_soon(&mut self) {
        for errand in self.delegates.drain(..) {
            self.removals.push(Errand::start(move || {
                let Some(mut delegate) = errand.result(CLEARING) else { return };
                delegate.clear();
                delegate.directory.remove_if_empty();
                if delegate.has_opened_round() {
                    delegate.directory.sweep();
                }
            }));
        }
    }

    /// For the end of the job.
    pub fn clear(mut self) {
        self.clear_soon();
        let began = Instant::now();
        for removal in self.removals {
            removal.wait(CLEARING.saturating_sub(began.elapsed()));
        }
    }
}

struct OtherNodes {
    /// Taken as delegates are sent.
    directories: Vec<Option<SharedDirectory>>,
    leftovers: Leftovers,
    world: ToolComm,
    previous_rank: u32,
}

impl Cluster for OtherNodes {
    fn send_delegate(&mut self, index: usize, delegation: Arc<Delegation>) {
        let Some(directory) = self.directories[index].take() else { return };
        let mut delegate = Delegate::new(directory, delegation, index, launcher::random_id());
        self.leftovers.delegates.push(Errand::start(move || {
            while let Some(pause) = delegate.look() {
                let began = Instant::now();
                while began.elapsed() < pause && !delegate.is_recalled() {
                    std::thread::sleep(Duration::from_micros(500));
                }
            }
            delegate
        }));
    }

    fn has_heard_all(&mut self) -> bool {
        let message = self.world.probe(Tag::RollCall);
        message.is_some_and(|message| (message.source, message.bytes) == (self.previous_rank, ALL_MESSAGE_BYTES))
    }
}

impl Caller<'_> {
    /// The places to meet in, best first. A centre's log is known to be shared, while some machines have no homes on
    /// their compute nodes.
    fn directories(&self, settings: &Settings) -> Vec<Option<SharedDirectory>> {
        let Some(launch) = self.launch.exclusive() else { return Vec::new() };
        let log = settings.log.directory.as_deref().map(user_path);
        let home = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        let output = (!settings.only_logs()).then(|| output::likely_path(settings));
        let parents = [log.map(Parent::Log), home.map(Parent::Home), output.map(Parent::Output)].into_iter().flatten();
        parents.map(|parent| Some(SharedDirectory::new(parent, launch, self.ranks, self.entry))).collect()
    }

    fn patience(&self) -> Patience {
        let entered = self.board.entered();
        // The others probably lack the library, but may only be unable to see the board, as in containers.
        let lacks_some = self.launch.ranks_on_node.is_some_and(|on_node| entered < on_node.into());
        let cluster_ms = if lacks_some { 400 } else { 1000 + 500 * u64::from(self.ranks.ilog2()) };
        Patience {
            node: Duration::from_millis(2000 + 50 * entered),
            cluster: Duration::from_millis(cluster_ms),
            closing: Duration::from_millis(500),
            doubt: Duration::from_millis(1000),
        }
    }

    /// Every rank that has the library gets the same verdict.
    pub fn answer(&self, settings: &Settings) -> (Verdict, Leftovers) {
        let Self { board, rank, ranks, .. } = *self;
        let mut others = OtherNodes {
            directories: self.directories(settings),
            leftovers: Leftovers::default(),
            world: ToolComm::of_world(self.mpi),
            previous_rank: (rank + ranks - 1) % ranks,
        };
        let mut roll_call = RollCall::answer(board, rank, ranks, others.directories.len(), self.patience());
        let backoff = Backoff::new();
        let verdict = loop {
            if let Some(verdict) = roll_call.step(backoff.pause(), &mut others) {
                break verdict;
            }
        };
        if verdict == Verdict::All && board.present() < ranks.into() {
            let passed_on = others.world.send((rank + 1) % ranks, Tag::RollCall, vec![0; ALL_MESSAGE_BYTES]);
            others.world.receive(others.previous_rank, Tag::RollCall, vec![0; ALL_MESSAGE_BYTES]).wait();
            passed_on.wait();
        }
        (verdict, others.leftovers)
    }
}
