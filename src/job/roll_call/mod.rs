//! Finds out whether every rank has the library, before the library sends anything.
//!
//! No MPI call can ask that safely: ours could match one of an unprofiled rank's own, and change its result. So the
//! question is put through shared memory on each node, and through files between nodes.

mod directory;
mod protocol;
#[cfg(test)]
mod simulation;

pub use protocol::Verdict;

use super::launch_id::LaunchId;
use super::output::user_path;
use crate::config::Settings;
use crate::os::backoff::Backoff;
use crate::os::process;
use crate::os::shared_page::SharedPage;
use directory::SharedDirectory;
use fpmpi_profile::ledger::places;
use protocol::{Board, Patience, RollCall};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// A rank that is on its way into `MPI_Init`. Nearly every MPI lets no rank out before all have entered, so by then a
/// node knows whom to wait for.
pub struct Expected {
    launch: LaunchId,
    /// Without one, the rank is a node by itself.
    page: Option<SharedPage<Board>>,
}

/// What a leader has left in the directories.
pub struct Leftovers([SharedDirectory; 2]);

impl Leftovers {
    /// For when every rank is known to have its verdict.
    pub fn clear(self) {
        self.0.into_iter().for_each(SharedDirectory::clear);
    }
}

impl Expected {
    pub fn announce(launch: LaunchId, settings: &Settings, declines: bool) -> Self {
        let chosen = settings.ledger_directory.as_deref().map(user_path);
        let choices = [chosen.as_deref().map(Path::as_os_str), None];
        let mut directories = choices.into_iter().flat_map(|chosen| places::live_directories(chosen, process::uid()));
        let name = |id| format!("{id:016x}.roll-call");
        let page =
            launch.on_node.and_then(|id| directories.find_map(|directory| SharedPage::join(&directory, &name(id))));
        if let Some(board) = page.as_ref().map(SharedPage::<Board>::get) {
            (if declines { &board.declined } else { &board.expected }).fetch_add(1, SeqCst);
        }
        Self { launch, page }
    }

    /// What a rank that has declined does in place of answering.
    pub fn leave(self) {
        self.page.iter().for_each(SharedPage::remove_name);
    }

    fn patience(&self, board: &Board, ranks: u32) -> Patience {
        let expected = board.expected.load(SeqCst);
        let lacks_some = self.launch.ranks_on_node.is_some_and(|on_node| expected < on_node.into());
        let cluster_ms = if lacks_some { 400 } else { 1000 + 500 * u64::from(ranks.ilog2()) };
        Patience {
            node: Duration::from_millis(2000 + 50 * expected),
            // Once a rank has declined, no other node can make the count whole.
            cluster: Duration::from_millis(if board.declined.load(SeqCst) > 0 { 0 } else { cluster_ms }),
        }
    }

    /// Every rank that has the library gets the same verdict. `output` is the directory of the profile, which serves
    /// where the home directory is not shared.
    pub fn answer(self, rank: u32, ranks: u32, output: Option<&Path>) -> (Verdict, Leftovers) {
        let name = self.launch.everywhere.map(|id| format!(".fpmpi-roll-call.{id:016x}.{ranks}"));
        let home = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
        let parents = [home.map(|home| home.join(".cache")), output.map(Path::to_owned)];
        let directories = parents
            .map(|parent| SharedDirectory::new(parent.zip(name.as_ref()).map(|(parent, name)| parent.join(name))));
        if ranks == 1 {
            return (Verdict::All, Leftovers(directories));
        }
        let own_board = Board::default();
        let board = self.page.as_ref().map_or(&own_board, |page| page.get());
        let (mut roll_call, backoff) =
            (RollCall::answer(board, directories, rank, ranks, self.patience(board, ranks)), Backoff::new());
        loop {
            if let Some(verdict) = roll_call.step(backoff.pause()) {
                // A rank that never comes back from `MPI_Init` would leave the file behind.
                self.page.iter().for_each(SharedPage::remove_name);
                return (verdict, Leftovers(roll_call.directories));
            }
        }
    }
}
