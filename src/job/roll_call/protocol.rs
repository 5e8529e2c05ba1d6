//! A rank's part in the roll call, apart from threads, files and clocks.
//!
//! Ranks count themselves on their node's [`Board`]. If the whole world is there, that is all. Otherwise one rank, the
//! node's leader, sends a delegate to each directory that other nodes may see; `meeting` has what they do there. A
//! directory in which every rank was counted is one that every node sees, and it has one verdict. So the ranks cannot
//! disagree, whichever directories turn out to be shared.
//!
//! A directory may stop answering after the node was counted there, and then the node does not know the verdict. For
//! that case every rank that learns *all* passes it on to the next rank by an MPI message, which is safe by then. A node
//! in doubt listens for that message for a while, and takes silence for *some*.

use super::meeting::{Delegation, Outcome};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

/// The next directory is used only if the ones before it have given no verdict for this long.
const NEXT_DIRECTORY_AFTER: Duration = Duration::from_millis(100);

/// Which ranks have the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    All,
    Some,
}

/// What the ranks of one node share.
#[derive(Default, FromBytes, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct Board {
    /// The ranks that have entered `MPI_Init` and will answer, and those of them that have come back from it.
    expected: AtomicU64,
    present: AtomicU64,
    /// The ranks that have the library and will not answer: they are disabled or skipped, or gather by files.
    declined: AtomicU64,
    has_rank_zero: AtomicU64,
    state: AtomicU64,
}

const OPEN: u64 = 0;
/// A leader has gone to the directories.
const REFERRED: u64 = 1;
/// They have not answered in time, and may have counted this node.
const IN_DOUBT: u64 = 2;
const ALL: u64 = 3;
const SOME: u64 = 4;

impl Board {
    /// Counts a rank that is on its way into `MPI_Init`.
    pub fn enter(&self, answers: bool) {
        let count = if answers { &self.expected } else { &self.declined };
        count.fetch_add(1, SeqCst);
    }

    pub fn entered(&self) -> u64 {
        self.expected.load(SeqCst) + self.declined.load(SeqCst)
    }

    pub fn present(&self) -> u64 {
        self.present.load(SeqCst)
    }

    /// The answer is whether the board was in the state `from`.
    fn change(&self, from: u64, to: u64) -> bool {
        self.state.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}

/// What lies beyond a node.
pub trait Cluster {
    /// Sends a delegate to the directory with this index, and does not wait for it.
    fn send_delegate(&mut self, directory: usize, delegation: Arc<Delegation>);
    /// Whether the rank before this one has passed on the verdict *all*.
    fn has_heard_all(&mut self) -> bool;
}

/// How long a rank waits for each stage.
#[derive(Clone, Copy)]
pub struct Patience {
    /// For ranks of its node that have entered `MPI_Init`.
    pub node: Duration,
    /// For other nodes.
    pub cluster: Duration,
    /// For a directory to settle its verdict, once the node has given up.
    pub closing: Duration,
    /// For word from another node, if a directory did not.
    pub doubt: Duration,
}

struct Leader {
    delegation: Arc<Delegation>,
    since: Duration,
    delegates: usize,
    gave_up: Option<Duration>,
}

pub struct RollCall<'a> {
    board: &'a Board,
    ranks: u64,
    directories: usize,
    patience: Patience,
    leader: Option<Leader>,
    in_doubt_since: Option<Duration>,
}

impl<'a> RollCall<'a> {
    pub fn answer(board: &'a Board, rank: u32, ranks: u32, directories: usize, patience: Patience) -> Self {
        board.has_rank_zero.fetch_or((rank == 0).into(), SeqCst);
        board.present.fetch_add(1, SeqCst);
        Self { board, ranks: ranks.into(), directories, patience, leader: None, in_doubt_since: None }
    }

    /// Does what is due, `waited` after the rank has answered. It never blocks, and has a verdict within twice the
    /// sum of its patience.
    pub fn step(&mut self, waited: Duration, cluster: &mut impl Cluster) -> Option<Verdict> {
        let (board, patience) = (self.board, self.patience);
        let (state, present) = (board.state.load(SeqCst), board.present());
        match state {
            ALL | SOME => {
                if let Some(leader) = &self.leader {
                    leader.delegation.dismiss();
                }
                return Some(if state == ALL { Verdict::All } else { Verdict::Some });
            }
            _ if present == self.ranks => _ = board.change(state, ALL),
            OPEN if board.declined.load(SeqCst) > 0 && board.entered() == self.ranks => _ = board.change(OPEN, SOME),
            OPEN => {
                let is_ready = present >= board.expected.load(SeqCst) || waited >= patience.node;
                if is_ready && board.change(OPEN, REFERRED) {
                    let delegation = Arc::new(Delegation::new(self.ranks, self.directories));
                    self.leader = Some(Leader { delegation, since: waited, delegates: 0, gave_up: None });
                }
            }
            REFERRED => {
                let has_lost_leader = waited >= 2 * (patience.node + patience.cluster + patience.closing);
                if let Some(next) = self.lead(waited, cluster).or(has_lost_leader.then_some(IN_DOUBT)) {
                    board.change(REFERRED, next);
                }
            }
            _ => {
                let since = *self.in_doubt_since.get_or_insert(waited);
                if cluster.has_heard_all() {
                    board.change(IN_DOUBT, ALL);
                } else if waited >= since + patience.doubt {
                    board.change(IN_DOUBT, SOME);
                }
            }
        }
        None
    }

    /// The board's next state, if this rank is the leader and knows it.
    fn lead(&mut self, waited: Duration, cluster: &mut impl Cluster) -> Option<u64> {
        let (leader, board) = (self.leader.as_mut()?, self.board);
        let (delegation, led) = (Arc::clone(&leader.delegation), waited - leader.since);
        delegation.report(board.present(), board.has_rank_zero.load(SeqCst) != 0);
        // Once a rank has declined, no other node can make the count whole.
        if led >= self.patience.cluster || board.declined.load(SeqCst) > 0 {
            delegation.give_up();
        }
        // This is read first: a delegate that is not yet counted anywhere then never will be.
        let has_given_up = delegation.has_given_up();
        let outcomes = delegation.outcomes();
        if outcomes.contains(&Outcome::All) {
            return Some(ALL);
        }
        while leader.delegates < self.directories {
            let have_all_failed = outcomes[..leader.delegates].iter().all(|outcome| *outcome == Outcome::Some);
            if !(have_all_failed || has_given_up || led >= NEXT_DIRECTORY_AFTER * leader.delegates as u32) {
                break;
            }
            cluster.send_delegate(leader.delegates, Arc::clone(&delegation));
            leader.delegates += 1;
        }

        let is_settled = |outcome: &Outcome| *outcome == Outcome::Some || (has_given_up && *outcome == Outcome::Absent);
        if outcomes.iter().all(is_settled) {
            return Some(SOME);
        }
        let is_overdue = has_given_up && waited >= *leader.gave_up.get_or_insert(waited) + self.patience.closing;
        is_overdue.then_some(IN_DOUBT)
    }
}
