//! Numbers a rank's messages, so that a send and its receive can be joined however much of a trace is left.
//!
//! Messages with one envelope do not overtake each other, so the n-th that is sent is the n-th that is matched.

use fpmpi_profile::ledger::trace_layout::Envelope;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const ENTRIES: usize = 1 << 18;
/// An envelope that finds no free entry in this many tries never has numbers.
const TRIES: usize = 32;

#[derive(Clone, Copy)]
pub enum Direction {
    Out,
    In,
}

/// The hash of an envelope and a direction, which is 0 in a free entry, and the count of its messages.
pub struct Numbers(Box<[[AtomicU64; 2]; ENTRIES]>);

impl Numbers {
    pub fn new() -> Option<Self> {
        (0..ENTRIES).map(|_| Default::default()).collect::<Box<[_]>>().try_into().ok().map(Self)
    }

    /// The number of the next message, or 0. `is_shared` says that another thread may be asking too.
    #[inline(always)]
    pub fn next(&self, envelope: Envelope, direction: Direction, is_shared: bool) -> u64 {
        if !envelope.is_exact() {
            return 0;
        }
        let ends = u64::from(envelope.peer) << 32 | u64::from(envelope.tag) << 1 | direction as u64;
        let hash = (envelope.communicator ^ ends).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (hash >> (64 - ENTRIES.ilog2())) as usize;
        let [known, count] = &self.0[index];
        let Some(count) = (if known.load(Relaxed) == hash { Some(count) } else { self.search(index, hash) }) else {
            return 0;
        };
        if is_shared {
            return count.fetch_add(1, Relaxed) + 1;
        }
        let number = count.load(Relaxed) + 1;
        count.store(number, Relaxed);
        number
    }

    #[cold]
    #[inline(never)]
    fn search(&self, first: usize, hash: u64) -> Option<&AtomicU64> {
        let is_ours = |known: &AtomicU64| match known.load(Relaxed) {
            0 => known.compare_exchange(0, hash, Relaxed, Relaxed).err().is_none_or(|other| other == hash),
            other => other == hash,
        };
        (first..first + TRIES).map(|index| &self.0[index % ENTRIES]).find(|[known, _]| is_ours(known)).map(|at| &at[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fpmpi_profile::ledger::units::Peer;

    #[test]
    fn an_envelope_is_numbered_from_1_or_never() {
        let numbers = Numbers::new().unwrap();
        let round = |direction, tags| {
            let next = |tag| numbers.next(Envelope::new(77, Peer(tag as u64 % 5), tag), direction, false);
            (0..tags).map(next).collect::<Vec<_>>()
        };
        assert!(round(Direction::Out, 65_000).iter().all(|&number| number == 1));
        let (first, second) = (round(Direction::In, 300_000), round(Direction::In, 300_000));
        assert!(first.contains(&0) && first.contains(&1), "the table is to fill up");
        assert!(first.iter().zip(second).all(|(&first, second)| [(0, 0), (1, 2)].contains(&(first, second))));
        assert_eq!(numbers.next(Envelope::new(77, Peer(1), -7), Direction::Out, false), 0);
    }
}
