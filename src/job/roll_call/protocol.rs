//! The rules of the roll call, apart from files and clocks.
//!
//! Ranks count themselves on their node's [`Board`]. If the whole world is there, that is all. Otherwise one rank, the
//! node's leader, publishes the count in directories that other nodes may see, and the leader on the node of rank 0
//! adds the counts up. Every verdict is written once, by whoever comes first: *all* by one who has counted every
//! rank, *some* by one who has run out of time. A directory in which every rank was counted is one that every rank
//! sees, so the ranks cannot disagree, whichever directories turn out to be shared.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes, KnownLayout};

/// The second directory is used only if the first has given no verdict for this long.
const SECOND_DIRECTORY_AFTER: Duration = Duration::from_millis(100);
const FIRST_LOOK: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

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
    /// The ranks that have entered `MPI_Init`, and those that have come back from it.
    pub expected: AtomicU64,
    present: AtomicU64,
    has_rank_zero: AtomicU64,
    state: AtomicU64,
    /// The ranks that have the library and will not answer, being disabled or skipped.
    pub declined: AtomicU64,
}

const OPEN: u64 = 0;
/// A leader has gone to the directories, so only they can decide.
const REFERRED: u64 = 1;
const ALL: u64 = 2;
const SOME: u64 = 3;

/// A place where the nodes' leaders may meet.
pub trait Directory {
    /// Says that the node of `leader` has this many ranks present. A later count replaces it.
    fn publish(&mut self, leader: u32, present: u64);
    /// The sum of the counts.
    fn count(&mut self) -> u64;
    fn verdict(&mut self) -> Option<Verdict>;
    /// Sets the verdict unless there is one, and gives the one that stands.
    fn decide(&mut self, verdict: Verdict) -> Verdict;
}

/// How long a rank waits.
#[derive(Clone, Copy)]
pub struct Patience {
    /// For ranks of its node that have entered `MPI_Init`.
    pub node: Duration,
    /// For other nodes, after that.
    pub cluster: Duration,
}

struct Leader {
    since: Duration,
    next_look: Duration,
    /// In each directory.
    published: [u64; 2],
}

/// One rank's part.
pub struct RollCall<'a, D> {
    board: &'a Board,
    pub directories: [D; 2],
    rank: u32,
    ranks: u64,
    patience: Patience,
    leader: Option<Leader>,
}

impl<'a, D: Directory> RollCall<'a, D> {
    pub fn answer(board: &'a Board, directories: [D; 2], rank: u32, ranks: u32, patience: Patience) -> Self {
        board.has_rank_zero.fetch_or((rank == 0).into(), SeqCst);
        board.present.fetch_add(1, SeqCst);
        Self { board, directories, rank, ranks: ranks.into(), patience, leader: None }
    }

    /// Does what is due, `waited` after the rank has answered. It never blocks, and has a verdict within twice the
    /// sum of its patience.
    pub fn step(&mut self, waited: Duration) -> Option<Verdict> {
        let Self { board, patience, .. } = *self;
        let present = board.present.load(SeqCst);
        let leaves_open = |state| board.state.compare_exchange(OPEN, state, SeqCst, SeqCst).is_ok();
        if present == self.ranks {
            leaves_open(ALL);
        } else if (present >= board.expected.load(SeqCst) || waited >= patience.node) && leaves_open(REFERRED) {
            self.leader = Some(Leader { since: waited, next_look: Duration::ZERO, published: [0; 2] });
        }
        let verdict = match board.state.load(SeqCst) {
            OPEN => return None,
            ALL => return Some(Verdict::All),
            SOME => return Some(Verdict::Some),
            _ if self.leader.is_some() => self.lead(waited, present)?,
            // The leader has died.
            _ if waited >= 2 * (patience.node + patience.cluster) => self.close(),
            _ => return None,
        };
        board.state.store(if verdict == Verdict::All { ALL } else { SOME }, SeqCst);
        Some(verdict)
    }

    fn lead(&mut self, waited: Duration, present: u64) -> Option<Verdict> {
        let leader = self.leader.as_mut()?;
        let led = waited - leader.since;
        if led < leader.next_look {
            return None;
        }
        leader.next_look = (led + led.clamp(FIRST_LOOK, LONGEST_PAUSE)).min(self.patience.cluster);
        let in_use = if led < SECOND_DIRECTORY_AFTER { 1 } else { 2 };
        let counts = self.board.has_rank_zero.load(SeqCst) != 0;
        let mut is_closed = false;
        for (directory, published) in self.directories.iter_mut().zip(&mut leader.published).take(in_use) {
            if std::mem::replace(published, present) != present {
                directory.publish(self.rank, present);
            }
            let has_all = counts && directory.count() == self.ranks;
            match if has_all { Some(directory.decide(Verdict::All)) } else { directory.verdict() } {
                Some(Verdict::All) => return Some(Verdict::All),
                verdict => is_closed |= verdict.is_some(),
            }
        }
        (is_closed || led >= self.patience.cluster).then(|| self.close())
    }

    /// Ends the roll call everywhere, unless all ranks have been counted somewhere.
    fn close(&mut self) -> Verdict {
        let has_all = self.directories.iter_mut().any(|directory| directory.decide(Verdict::Some) == Verdict::All);
        if has_all { Verdict::All } else { Verdict::Some }
    }
}
