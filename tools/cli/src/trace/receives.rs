//! Finds which message each receive took.
//!
//! The library numbers the receives of an envelope as they complete, but MPI matches them in the order in which they
//! were posted. So a receive is held back while an earlier one that could have taken its message is still open, and the
//! numbers of those that were held are then dealt out anew. One that stays held to the end gets no arrow.

use super::arrows::End;
use fpmpi_profile::ledger::trace_layout::{Envelope, Message};
use std::collections::{BTreeMap, BTreeSet};

/// When a receive was posted, and a count that tells those of one call apart.
pub type Order = (i64, u64);
/// That of a receive which was posted before the trace shows anything.
pub const UNKNOWN: Order = (i64::MIN, 0);

/// A receive in MPI's queue, with whatever the caller keeps until it ends.
pub struct Open<T> {
    pub envelope: Envelope,
    pub order: Order,
    pub thread: u64,
    pub kept: T,
}

/// One rank's receives.
pub struct Receives<T> {
    /// By handle and the end of the posting call, since another thread may get a handle as soon as it is free.
    open: BTreeMap<(u64, i64), Open<T>>,
    /// Those, and the ones that ended without telling which message they took.
    queue: BTreeSet<(Envelope, Order)>,
    held: BTreeMap<Envelope, Batch>,
    held_count: usize,
    /// The receives whose numbers are settled, for the caller to take.
    pub settled: Vec<(Envelope, u64, End)>,
}

#[derive(Default)]
struct Batch {
    latest: Option<Order>,
    receives: Vec<(Order, u64, End)>,
}

impl<T> Default for Receives<T> {
    fn default() -> Self {
        let (open, queue, held, held_count, settled) = Default::default();
        Self { open, queue, held, held_count, settled }
    }
}

impl<T> Receives<T> {
    /// How many entries it has in memory.
    pub fn load(&self) -> usize {
        self.open.len() + self.queue.len() + self.held_count
    }

    pub fn post(&mut self, handle: u64, end_ns: i64, open: Open<T>) {
        if open.order != UNKNOWN {
            self.queue.insert((open.envelope, open.order));
        }
        self.open.insert((handle, end_ns), open);
    }

    /// The receive that had `handle` when a call began. It stays in the queue until [`Self::complete`].
    pub fn take(&mut self, handle: u64, start_ns: i64) -> Option<Open<T>> {
        let key = *self.open.range((handle, i64::MIN)..=(handle, start_ns)).next_back()?.0;
        self.open.remove(&key)
    }

    /// Ends a receive that was `posted` with an envelope, or else was blocking or posted unseen. Without a message it
    /// was cancelled.
    pub fn complete(&mut self, posted: Option<Envelope>, order: Order, message: Option<(Message, End)>) {
        let envelope = message.map(|(message, _)| message.envelope);
        let is_uncounted = envelope.is_some_and(|envelope| !envelope.is_exact() && envelope.peer != Envelope::OUTSIDE);
        if let Some(posted) = posted.filter(|_| !is_uncounted) {
            self.queue.remove(&(posted, order));
        }
        if let Some((Message { envelope, number, .. }, end)) = message.filter(|(message, _)| message.number != 0) {
            if !self.held.contains_key(&envelope) && !self.may_have_overtaken(envelope, order) {
                self.settled.extend((order != UNKNOWN).then_some((envelope, number, end)));
            } else {
                let batch = self.held.entry(envelope).or_default();
                batch.latest = batch.latest.max(Some(order));
                batch.receives.push((order, number, end));
                self.held_count += 1;
            }
        }
        match posted.or(envelope) {
            _ if self.held.is_empty() => {}
            Some(envelope) if envelope.is_exact() => self.release(envelope),
            _ => {
                for envelope in Vec::from_iter(self.held.keys().copied()) {
                    self.release(envelope);
                }
            }
        }
    }

    fn may_have_overtaken(&self, envelope: Envelope, order: Order) -> bool {
        let is_queued = |peer, tag| {
            let pattern = Envelope { peer, tag, ..envelope };
            self.queue.range((pattern, UNKNOWN)..(pattern, order)).next().is_some()
        };
        let from = |peer| is_queued(peer, envelope.tag) || is_queued(peer, Envelope::ANY_TAG);
        !self.queue.is_empty() && (from(envelope.peer) || from(Envelope::ANY_SOURCE))
    }

    fn release(&mut self, envelope: Envelope) {
        let latest = self.held.get(&envelope).and_then(|batch| batch.latest);
        if latest.is_none_or(|latest| self.may_have_overtaken(envelope, latest)) {
            return;
        }
        let mut receives = self.held.remove(&envelope).unwrap_or_default().receives;
        self.held_count -= receives.len();
        let mut numbers: Vec<_> = receives.iter().map(|receive| receive.1).collect();
        numbers.sort();
        receives.sort_by_key(|receive| receive.0);
        let known = receives.into_iter().zip(numbers).filter(|(receive, _)| receive.0 != UNKNOWN);
        self.settled.extend(known.map(|((.., end), number)| (envelope, number, end)));
    }

    /// Gives up the receives that these threads have posted, since their ends may be missing.
    pub fn forget(&mut self, is_of: impl Fn(u64) -> bool) -> Vec<T> {
        let (lost, kept) = std::mem::take(&mut self.open).into_iter().partition(|(_, open)| is_of(open.thread));
        (self.open, self.held, self.held_count) = (kept, BTreeMap::new(), 0);
        for open in lost.values() {
            _ = self.queue.remove(&(open.envelope, open.order));
        }
        lost.into_values().map(|open| open.kept).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays MPI: each receive takes the first message that fits it, or is cancelled. They complete in any order, and
    /// a few never do.
    #[test]
    fn a_settled_receive_has_the_number_of_the_message_that_it_took() {
        let mut settled_in_all = 0;
        for seed in 0..300 {
            let (mut random, mut receives) = (fastrand::Rng::with_seed(seed), Receives::default());
            let (mut matched, mut counted, mut open, mut truth) = (BTreeMap::new(), BTreeMap::new(), vec![], vec![]);
            let next =
                |counts: &mut BTreeMap<Envelope, u64>, key| *counts.entry(key).and_modify(|n| *n += 1).or_insert(1);
            let abandoned = if seed % 3 == 0 { 2 } else { 0 };
            for step in 0.. {
                if step < 60 && random.u8(..5) < 3 {
                    let actual = Envelope { communicator: 9, peer: random.u32(..2), tag: random.u32(..2) };
                    let peer = if random.u8(..4) == 0 { Envelope::ANY_SOURCE } else { actual.peer };
                    let tag = if random.u8(..4) == 0 { Envelope::ANY_TAG } else { actual.tag };
                    let took = (random.u8(..8) != 0).then(|| (actual, next(&mut matched, actual)));
                    let envelope = Envelope { peer, tag, ..actual };
                    receives.post(truth.len() as u64, step, Open { envelope, order: (step, 0), thread: 1, kept: () });
                    open.push(truth.len());
                    truth.push(took);
                } else if open.len() > abandoned {
                    let index = open.swap_remove(random.usize(..open.len()));
                    let posted = receives.take(index as u64, step).unwrap();
                    let (ns, is_send, is_room, is_shown) = (index as i64, false, false, true);
                    let end = End { ns, bytes: 0, thread: 1, clock: 0, is_send, is_room, is_shown };
                    let message = |(envelope, _)| Message { envelope, bytes: 0, number: next(&mut counted, envelope) };
                    receives.complete(Some(posted.envelope), posted.order, truth[index].map(message).zip(Some(end)));
                } else if step >= 60 {
                    break;
                }
            }
            for &(envelope, number, end) in &receives.settled {
                assert_eq!(Some((envelope, number)), truth[end.ns as usize], "seed {seed}");
            }
            assert!(abandoned > 0 || receives.settled.len() == truth.iter().flatten().count(), "seed {seed}");
            settled_in_all += receives.settled.len();
        }
        assert!(settled_in_all > 5000);
    }
}
