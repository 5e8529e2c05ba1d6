//! What the delegates of the nodes do in one directory.
//!
//! The directory may hold what a killed launch with the same id left, and a file system may remember for a while that a
//! name was missing. So each delegate has a random number, its nonce, and believes only files that quote it:
//!
//! 1. The delegate of rank 0's node opens a round, by pointing the link `round` at its nonce.
//! 2. Each delegate publishes its node's count as the name `ROUND.NONCE.COUNT`.
//! 3. When the counts of its round add up to the job, the first delegate lists their nonces in `ROUND.counted`.
//! 4. `ROUND.verdict` is a link, which only one can make: *all* by that delegate, or *some* by one that gives up.
//!    A delegate believes *all* only if its own nonce was counted.
//!
//! A delegate that gives up also makes the link `closed`, so that the others need not wait, even where no round is open.

use super::protocol::Verdict;
use crate::os::lock::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const ROUND: &str = "round";
const CLOSED: &str = "closed";

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// On NFS, two changes of a directory within one tick of the server's clock look like one, and a client then keeps a
/// stale view until the next. A delegate makes such a change before one in this many of its looks.
const LOOKS_BETWEEN_CHANGES: u32 = 4;

/// The operations on a directory. Any of them may block for good.
pub trait Directory {
    /// Makes the directory if need be.
    fn open(&mut self) -> io::Result<()>;
    /// Has the file system check what it remembers of the directory against the server.
    fn revalidate(&mut self);
    fn list(&mut self) -> Vec<String>;
    /// Makes a symbolic link, which gets its name and its content in one exclusive step, also on NFS.
    fn link(&mut self, name: &str, content: &str) -> io::Result<()>;
    fn read_link(&mut self, name: &str) -> Option<String>;
    fn write(&mut self, name: &str, content: &str) -> io::Result<()>;
    fn read(&mut self, name: &str) -> Option<String>;
    fn remove(&mut self, name: &str);
    /// Whether `name` was made since this rank entered `MPI_Init`. `fresh` is a name that was made just now.
    fn is_of_this_launch(&mut self, name: &str, fresh: &str) -> bool;
}

/// How far a delegate has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has published nothing, so its directory cannot count every rank.
    Absent,
    /// It has published its count, and does not know the verdict.
    Counted,
    All,
    /// Its directory will never count every rank.
    Some,
}

/// What a leader shares with its delegates, each of which has a thread of its own.
pub struct Delegation {
    ranks: u64,
    state: Mutex<State>,
}

#[derive(Clone, Default)]
struct State {
    present: u64,
    has_rank_zero: bool,
    has_given_up: bool,
    is_dismissed: bool,
    /// By directory.
    outcomes: Vec<Outcome>,
}

impl Delegation {
    pub fn new(ranks: u64, directories: usize) -> Self {
        Self { ranks, state: Mutex::new(State { outcomes: vec![Outcome::Absent; directories], ..State::default() }) }
    }

    pub fn report(&self, present: u64, has_rank_zero: bool) {
        let mut state = self.state.lock();
        state.present = present;
        state.has_rank_zero = has_rank_zero;
    }

    pub fn give_up(&self) {
        self.state.lock().has_given_up = true;
    }

    pub fn has_given_up(&self) -> bool {
        self.state.lock().has_given_up
    }

    /// The node has its verdict.
    pub fn dismiss(&self) {
        self.state.lock().is_dismissed = true;
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.state.lock().outcomes.clone()
    }

    /// Notes that a delegate is about to publish a count. It may not once the node has given up.
    fn may_publish(&self, index: usize) -> bool {
        let mut state = self.state.lock();
        if !state.has_given_up {
            state.outcomes[index] = Outcome::Counted;
        }
        !state.has_given_up
    }
}

pub struct Delegate<D> {
    pub directory: D,
    delegation: Arc<Delegation>,
    index: usize,
    nonce: String,
    has_opened_round: bool,
    /// The latest count that it published in each round. Past rounds of other launches may be among them.
    published: BTreeMap<String, u64>,
    /// The names of all its counts.
    counts: Vec<String>,
    looks: u32,
    pause: Duration,
}

impl<D: Directory> Delegate<D> {
    pub fn new(directory: D, delegation: Arc<Delegation>, index: usize, nonce: u64) -> Self {
        Self {
            directory,
            delegation,
            index,
            nonce: format!("{nonce:016x}"),
            has_opened_round: false,
            published: BTreeMap::new(),
            counts: Vec::new(),
            looks: 0,
            pause: SHORTEST_PAUSE,
        }
    }

    /// Does what is due. The answer is the time until the next look, or `None` if the delegate's work is done.
    pub fn look(&mut self) -> Option<Duration> {
        self.looks += 1;
        let State { present, has_rank_zero, has_given_up, is_dismissed, .. } = self.delegation.state.lock().clone();
        let outcome = if self.looks == 1 && self.directory.open().is_err() {
            Outcome::Some
        } else if has_given_up {
            self.close_everything()
        } else if is_dismissed {
            return None;
        } else {
            match self.attend(present, has_rank_zero) {
                Ok(true) => Outcome::All,
                Ok(false) => {
                    self.pause = LONGEST_PAUSE.min(self.pause * 3 / 2);
                    return Some(self.pause);
                }
                Err(_) => self.close_rounds(),
            }
        };
        self.delegation.state.lock().outcomes[self.index] = outcome;
        None
    }

    /// The answer is whether every rank has been counted.
    fn attend(&mut self, present: u64, has_rank_zero: bool) -> io::Result<bool> {
        if self.looks.is_multiple_of(LOOKS_BETWEEN_CHANGES) {
            self.with_fresh_name(|_, _| ());
        }
        self.directory.revalidate();
        if has_rank_zero && !self.has_opened_round {
            self.directory.remove(ROUND);
            self.directory.link(ROUND, &self.nonce)?;
            self.has_opened_round = true;
        }
        let round = if has_rank_zero { Some(self.nonce.clone()) } else { self.directory.read_link(ROUND) };
        if let Some(round) = round.filter(|round| u64::from_str_radix(round, 16).is_ok()) {
            self.publish(&round, present)?;
            let verdict = if has_rank_zero { self.count(&round)? } else { self.verdict(&round) };
            if verdict == Some(Verdict::All) && self.was_counted(&round) == Some(true) {
                return Ok(true);
            }
        }
        if self.is_closed() {
            self.delegation.give_up();
        }
        Ok(false)
    }

    fn publish(&mut self, round: &str, present: u64) -> io::Result<()> {
        if self.published.get(round) != Some(&present) && self.delegation.may_publish(self.index) {
            let name = format!("{round}.{}.{present}", self.nonce);
            self.directory.link(&name, "count")?;
            self.published.insert(round.to_owned(), present);
            self.counts.push(name);
            // The verdict may follow soon.
            self.pause = SHORTEST_PAUSE.max(self.pause / 2);
        }
        Ok(())
    }

    /// Adds up the counts of the round that this delegate opened, and decides *all* if they are whole.
    fn count(&mut self, round: &str) -> io::Result<Option<Verdict>> {
        let names = self.directory.list();
        let mut counts = BTreeMap::<&str, u64>::new();
        for name in &names {
            let parts = name.strip_prefix(round).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
            if let Some((nonce, Ok(present))) = parts.map(|(nonce, present)| (nonce, present.parse())) {
                let count = counts.entry(nonce).or_default();
                *count = u64::max(*count, present);
            }
        }
        if counts.values().sum::<u64>() != self.delegation.ranks {
            return Ok(None);
        }
        self.directory.write(&format!("{round}.counted"), &Vec::from_iter(counts.into_keys()).join("\n"))?;
        Ok(self.decide(round, Verdict::All))
    }

    fn verdict(&mut self, round: &str) -> Option<Verdict> {
        let word = self.directory.read_link(&format!("{round}.verdict"))?;
        Some(if word == "all" { Verdict::All } else { Verdict::Some })
    }

    /// Sets the verdict unless there is one, and gives the one that stands.
    fn decide(&mut self, round: &str, verdict: Verdict) -> Option<Verdict> {
        let word = if verdict == Verdict::All { "all" } else { "some" };
        if self.directory.link(&format!("{round}.verdict"), word).is_ok() {
            return Some(verdict);
        }
        self.with_fresh_name(|_, _| ());
        self.directory.revalidate();
        self.verdict(round)
    }

    /// Of a round whose verdict is *all*. Without this delegate, it is a round of an earlier launch.
    fn was_counted(&mut self, round: &str) -> Option<bool> {
        if round == self.nonce {
            return Some(true);
        }
        Some(self.directory.read(&format!("{round}.counted"))?.lines().any(|nonce| nonce == self.nonce))
    }

    /// Makes a name for the length of `action`.
    fn with_fresh_name<T>(&mut self, action: impl FnOnce(&mut D, &str) -> T) -> T {
        let name = format!("{}.look", self.nonce);
        let _ = self.directory.link(&name, "look");
        let result = action(&mut self.directory, &name);
        self.directory.remove(&name);
        result
    }

    /// Whether a node of this launch has given up.
    fn is_closed(&mut self) -> bool {
        self.directory.read_link(CLOSED).is_some()
            && self.with_fresh_name(|directory, fresh| directory.is_of_this_launch(CLOSED, fresh))
    }

    /// Decides *some* in every round that may count this node, unless one has counted all already.
    fn close_rounds(&mut self) -> Outcome {
        let mut outcome = Outcome::Some;
        for round in std::mem::take(&mut self.published).into_keys() {
            let has_all = match self.decide(&round, Verdict::Some) {
                Some(Verdict::All) => self.was_counted(&round),
                Some(Verdict::Some) => Some(false),
                None => None,
            };
            match has_all {
                Some(true) => return Outcome::All,
                Some(false) => {}
                None => outcome = Outcome::Counted,
            }
        }
        if outcome == Outcome::Counted {
            // Without this node's count, nobody can find later that all are there.
            self.remove_counts();
        }
        outcome
    }

    fn close_everything(&mut self) -> Outcome {
        let outcome = self.close_rounds();
        if outcome != Outcome::All && !self.is_closed() {
            self.directory.remove(CLOSED);
            let _ = self.directory.link(CLOSED, "closed");
        }
        outcome
    }

    fn remove_counts(&mut self) {
        for name in std::mem::take(&mut self.counts) {
            self.directory.remove(&name);
        }
    }

    /// Removes its files, once no rank will look again. The delegate that opened the round removes all others too.
    pub fn clear(&mut self) {
        self.remove_counts();
        let names = if self.has_opened_round { self.directory.list() } else { vec![CLOSED.to_owned()] };
        for name in names {
            self.directory.remove(&name);
        }
    }

    /// Whether it should look at once, because its node has given up or has a verdict.
    pub fn is_recalled(&self) -> bool {
        let state = self.delegation.state.lock();
        state.has_given_up || state.is_dismissed
    }

    pub fn has_opened_round(&self) -> bool {
        self.has_opened_round
    }
}
