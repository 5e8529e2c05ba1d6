//! Runs the exchange among simulated ranks that are late, far ahead, out of step, absent or killed.

use super::attribution::NAMED_NS;
use super::batch::{Batch, Instance, LENGTH};
use super::exchange::{Exchange, MAX_ROUNDS, Outcome, Transport};
use super::tree::Membership;
use crate::os::clock::Rate;
use fastrand::Rng;
use fpmpi_profile::ledger::units::{Nanos, SiteId, Ticks};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

type Queue = VecDeque<(u32, Vec<u8>)>;

struct Wire {
    rank: u32,
    queues: Rc<RefCell<Vec<Queue>>>,
}

impl Transport for Wire {
    fn send(&mut self, to: u32, message: Vec<u8>) {
        self.queues.borrow_mut()[to as usize].push_back((self.rank, message));
    }

    fn receive(&mut self) -> Option<(u32, Vec<u8>)> {
        self.queues.borrow_mut()[self.rank as usize].pop_front()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Finishes,
    /// It misses this many calls, as one that makes them by their `PMPI_` names.
    Miscounts(usize),
    /// It does nothing more after this many batches.
    Killed(usize),
}

/// Calls, nanoseconds of waiting and ticks of estimates, by batch and late rank.
type Waits = BTreeMap<(usize, Option<u32>), [u64; 3]>;

#[derive(Default)]
struct Books {
    waits: Waits,
    caused_ns: Nanos,
    is_out_of_step: bool,
}

impl Books {
    fn book(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Waited(wait) => {
                let sums = self.waits.entry((wait.site_id.0 as usize - 1, wait.late)).or_default();
                *sums = [sums[0] + u64::from(wait.calls), sums[1] + wait.wait_ns.0, sums[2] + wait.estimate_ticks.0];
            }
            Outcome::CausedNs(ns) => self.caused_ns += ns,
            Outcome::OutOfStep { caused_ns, .. } => {
                *self = Self { caused_ns: self.caused_ns - caused_ns, is_out_of_step: true, ..Self::default() };
            }
        }
    }

    fn measured_batches(&self) -> Vec<usize> {
        let mut batches: Vec<_> = self.waits.keys().map(|key| key.0).collect();
        batches.dedup();
        batches
    }
}

/// A job in which each batch has a site of its own. The last batch is the remainder.
struct Job {
    seed: u64,
    ranks: u32,
    batches: usize,
    batch_length: usize,
}

impl Job {
    /// A call's nanoseconds on a rank; `None` where that rank need not have waited.
    fn duration(&self, rank: u32, batch: usize, call: usize) -> Option<u64> {
        let mut random = Rng::with_seed(self.seed << 48 ^ u64::from(rank) << 32 ^ (batch * LENGTH + call) as u64);
        (random.u32(..8 * self.ranks) != 0).then(|| random.u64(..40) * 100)
    }

    /// Ranks run in a random order and at very different speeds, each with a clock of its own. Every step returns
    /// whatever the others do, and none ever holds more than a bounded number of messages.
    fn run(&self, fate: impl Fn(u32) -> Fate, in_lockstep: bool) -> Vec<Books> {
        let queues = Rc::new(RefCell::new(vec![Queue::new(); self.ranks as usize]));
        let new =
            |rank| (Exchange::new(Wire { rank, queues: queues.clone() }, rank), Batch::default(), Books::default(), 0);
        let (mut members, mut random): (Vec<_>, _) = ((0..self.ranks).map(new).collect(), Rng::with_seed(self.seed));
        let is_alive = |rank, done| !matches!(fate(rank), Fate::Killed(after) if done >= after);
        let settle = |members: &mut Vec<(Exchange<Wire>, Batch, Books, usize)>| {
            while let Some(rank) = (0..self.ranks)
                .find(|rank| is_alive(*rank, members[*rank as usize].3) && !queues.borrow()[*rank as usize].is_empty())
            {
                for (rank, (exchange, _, books, done)) in (0..).zip(members.iter_mut()).skip(rank as usize) {
                    if is_alive(rank, *done) {
                        exchange.progress(&mut |outcome| books.book(outcome));
                    }
                }
            }
        };
        let (mut running, mut turn): (Vec<_>, _) = ((0..self.ranks).filter(|rank| is_alive(*rank, 0)).collect(), 0);
        while !running.is_empty() {
            turn = if in_lockstep { turn % running.len() } else { random.usize(..running.len()) };
            let rank = running[turn];
            let (exchange, batch, books, done) = &mut members[rank as usize];
            let membership = Membership { key: 9, id: 1, member: rank, size: self.ranks, world_rank_of: &|at| at };
            let speed = u64::from(1 + rank % 2);
            let rate = Rate::of_ticks_per_ns(speed);
            let burst = if in_lockstep || random.u8(..8) != 0 { 1 } else { random.usize(1..3 * MAX_ROUNDS) };
            for _ in 0..burst.min(self.batches - *done) {
                let is_last = *done + 1 == self.batches;
                let missed = if let (Fate::Miscounts(calls), true) = (fate(rank), is_last) { calls } else { 0 };
                for call in missed..self.batch_length {
                    let ns = self.duration(rank, *done, call);
                    let (ticks, site_id) = (Ticks(ns.unwrap_or(0) * speed), SiteId(*done as u64 + 1));
                    let estimate_ticks = Ticks(call as u64 % 3);
                    batch.push(Instance { ticks, estimate_ticks, site_id, routine: 5, synchronizes: ns.is_some() });
                }
                if is_alive(rank, *done) {
                    exchange.post(&membership, batch.take(is_last), rate, &mut |outcome| books.book(outcome));
                    *done += 1;
                }
            }
            if *done == self.batches || !is_alive(rank, *done) {
                running.remove(turn);
            } else {
                turn += 1;
            }
            if in_lockstep && turn == running.len() {
                settle(&mut members);
            }
            let bound = 12 * (MAX_ROUNDS + 1);
            assert!(queues.borrow().iter().all(|queue| queue.len() <= bound), "messages pile up");
        }
        settle(&mut members);
        let all_finish = (0..self.ranks).all(|rank| is_alive(rank, self.batches));
        assert!(!all_finish || members.iter().all(|member| !member.0.is_busy()), "a batch was never answered");
        members.into_iter().map(|member| member.2).collect()
    }

    /// Holds the batches that each rank measured against the definition.
    fn assert_true(&self, all: &[Books]) {
        let mut expected: Vec<_> = all.iter().map(|books| (books.measured_batches(), Waits::new(), 0)).collect();
        for (batch, call) in (0..self.batches).flat_map(|batch| (0..self.batch_length).map(move |call| (batch, call))) {
            let Some(ns) = (0..self.ranks).map(|rank| self.duration(rank, batch, call)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let (shortest, late) = ns.iter().copied().zip(0..).min().unwrap();
            for (rank, (_, waits, caused_ns)) in (0..).zip(&mut expected).filter(|(_, own)| own.0.contains(&batch)) {
                let wait_ns = ns[rank as usize] - shortest;
                let sums = waits.entry((batch, (wait_ns >= NAMED_NS.0).then_some(late))).or_default();
                *sums = [sums[0] + 1, sums[1] + wait_ns, sums[2] + call as u64 % 3];
                *caused_ns += if rank == late { ns.iter().map(|ns| ns - shortest).sum() } else { 0 };
            }
        }
        for (books, (_, waits, caused_ns)) in all.iter().zip(expected) {
            assert_eq!((&books.waits, books.caused_ns), (&waits, Nanos(caused_ns)), "seed {}", self.seed);
        }
    }
}

fn jobs() -> impl Iterator<Item = Job> {
    let small = (0..60).map(|seed| Job { seed, ranks: 2 + seed as u32 % 12, batches: 80, batch_length: 6 });
    small.chain([(100, 40), (257, 20), (1000, 20)].map(|(ranks, batches)| Job {
        seed: 99,
        ranks,
        batches,
        batch_length: 6,
    }))
}

#[test]
fn ranks_that_keep_together_measure_every_batch() {
    for job in jobs().step_by(4).chain([Job { seed: 7, ranks: 5, batches: 3, batch_length: LENGTH }]) {
        let all = job.run(|_| Fate::Finishes, true);
        job.assert_true(&all);
        assert!(all.iter().all(|books| books.measured_batches().len() == job.batches), "seed {}", job.seed);
    }
}

#[test]
fn ranks_far_apart_skip_the_same_batches_and_measure_the_last() {
    let mut skipped = 0;
    for job in jobs() {
        let all = job.run(|_| Fate::Finishes, false);
        job.assert_true(&all);
        let measured = all[0].measured_batches();
        assert!(all.iter().all(|books| books.measured_batches() == measured), "seed {}", job.seed);
        assert_eq!(measured.last(), Some(&(job.batches - 1)), "seed {}", job.seed);
        skipped += job.batches - measured.len();
    }
    assert!(skipped > 0, "no rank was ever far enough ahead");
}

#[test]
fn a_rank_that_is_absent_or_killed_costs_measurements_but_makes_none_wrong() {
    for (job, after) in jobs().zip([0, 1, 7, 15].into_iter().cycle()) {
        let victim = job.seed as u32 * 7 % job.ranks;
        let all = job.run(|rank| if rank == victim { Fate::Killed(after) } else { Fate::Finishes }, false);
        job.assert_true(&all);
        assert!(all.iter().flat_map(Books::measured_batches).all(|batch| batch < after), "seed {}", job.seed);
    }
}

#[test]
fn every_rank_takes_back_its_measurements_if_one_has_miscounted() {
    for job in jobs() {
        let culprit = job.seed as u32 * 5 % job.ranks;
        let all = job.run(|rank| if rank == culprit { Fate::Miscounts(1) } else { Fate::Finishes }, job.seed % 2 == 0);
        assert!(
            all.iter().all(|books| books.is_out_of_step && books.waits.is_empty() && books.caused_ns == Nanos::ZERO)
        );
    }
}

#[test]
fn a_wait_of_hours_is_measured_beside_short_ones() {
    use super::{attribution::attribute, durations::Durations};
    let rate = Rate::of_ticks_per_ns(1);
    let member = |rank, ticks: [u64; 2]| {
        let batch = Batch::default();
        for ticks in ticks.map(Ticks) {
            _ = batch.push(Instance {
                ticks,
                estimate_ticks: Ticks::ZERO,
                site_id: SiteId(1),
                routine: 0,
                synchronizes: true,
            })
        }
        let samples = batch.take(true).samples;
        (Durations::of_one(rank, &samples, rate), samples)
    };
    let ((waiter, samples), (late, late_samples)) = (member(0, [1 << 43, 0]), member(1, [100, 1 << 20]));
    let (all, mut waits) = (waiter.clone().reduce(late.clone()), Vec::new());
    assert_eq!(
        attribute(&samples, &waiter, &all, 0, &mut |wait| waits.push((wait.wait_ns.0, wait.late))),
        Nanos(1 << 20)
    );
    assert_eq!(waits, [(1 << 43, Some(1)), (0, None)]);
    assert_eq!(attribute(&late_samples, &late, &all, 1, &mut |_| ()), Nanos(1 << 43));
}
