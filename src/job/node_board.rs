//! The page of memory that a launch's ranks on one node share.

use super::launch_id::LaunchId;
use super::merge_files::NodeTally;
use super::output::user_path;
use super::roll_call::Board;
use crate::config::Settings;
use crate::os::shared_page::SharedPage;
use crate::os::{process, scheduler};
use fpmpi_profile::ledger::code_layout::CORE_WORDS;
use fpmpi_profile::ledger::places;
use fpmpi_profile::ledger::submission::NodeShare;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use zerocopy::{FromBytes, FromZeros, IntoBytes, KnownLayout};

#[derive(FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct NodeBoard {
    pub roll_call: Board,
    /// For a job that gathers by files.
    pub running: NodeTally,
    /// A bit for each core that some rank may run on.
    cores: [AtomicU64; CORE_WORDS],
}

impl NodeBoard {
    /// The cores that the node's ranks have between them. It is complete once `MPI_Init` has returned.
    pub fn share(&self) -> NodeShare {
        let cores = self.cores.iter().map(|word| word.load(SeqCst).count_ones()).sum();
        NodeShare { cores, ranks: self.roll_call.entered() as u32 }
    }
}

/// A rank's hold on the page's file, which it has for the length of `MPI_Init`. The page itself stays mapped.
pub struct Membership {
    pub board: &'static NodeBoard,
    page: Option<SharedPage<NodeBoard>>,
}

impl Membership {
    /// This belongs before `MPI_Init`. Nearly every MPI lets no rank out of that before all have entered, so by then a
    /// node knows its ranks. A rank that cannot reach the page is a node by itself.
    pub fn join(launch: LaunchId, settings: &Settings, answers_roll_call: bool) -> Self {
        let chosen = settings.ledger_directory.as_deref().map(user_path);
        let choices = [chosen.as_deref().map(Path::as_os_str), None];
        let mut directories = choices.into_iter().flat_map(|chosen| places::live_directories(chosen, process::uid()));
        let name = launch.on_node.map(|id| format!("{id:016x}.{}", places::NODE_BOARD_EXTENSION));
        let page = name.and_then(|name| directories.find_map(|directory| SharedPage::join(&directory, &name)));
        let board: &NodeBoard =
            page.as_ref().map_or_else(|| &*Box::leak(Box::new(NodeBoard::new_zeroed())), SharedPage::get);
        let mut allowed_cores = [0; CORE_WORDS];
        scheduler::add_allowed_cores(scheduler::this_thread(), &mut allowed_cores);
        for (word, allowed) in board.cores.iter().zip(allowed_cores) {
            word.fetch_or(allowed, SeqCst);
        }
        board.roll_call.enter(answers_roll_call);
        Self { board, page }
    }

    /// For when `MPI_Init` has returned. A rank that never comes back from it would leave the file behind.
    pub fn leave(self) {
        if let Some(page) = &self.page {
            page.remove_name();
        }
    }
}
