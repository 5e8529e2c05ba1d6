//! Runs the roll call among simulated ranks that are late, absent or killed, on directories that may not be shared.

use super::protocol::{Board, Directory, Patience, RollCall, Verdict};
use fastrand::Rng;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const PATIENCE: Patience = Patience { node: Duration::from_millis(200), cluster: Duration::from_millis(300) };
const TICK_MS: u64 = 4;

#[derive(Default)]
struct Disk {
    counts: RefCell<BTreeMap<u32, u64>>,
    verdict: Cell<Option<Verdict>>,
    operations: Cell<usize>,
}

/// A directory as one rank sees it. A rank can be descheduled between counting and deciding, and `meanwhile` is a
/// leader that runs out of time just then.
struct Mount<'a> {
    disk: &'a Disk,
    meanwhile: bool,
}

impl Mount<'_> {
    fn disk(&self) -> &Disk {
        self.disk.operations.set(self.disk.operations.get() + 1);
        self.disk
    }
}

impl Directory for Mount<'_> {
    fn publish(&mut self, leader: u32, present: u64) {
        self.disk().counts.borrow_mut().insert(leader, present);
    }

    fn count(&mut self) -> u64 {
        self.meanwhile.then(|| self.decide(Verdict::Some));
        self.disk().counts.borrow().values().sum()
    }

    fn verdict(&mut self) -> Option<Verdict> {
        self.disk().verdict.get()
    }

    fn decide(&mut self, verdict: Verdict) -> Verdict {
        let standing = self.disk().verdict.get().unwrap_or(verdict);
        self.disk.verdict.set(Some(standing));
        standing
    }
}

/// Moments in milliseconds; `None` is never.
#[derive(Clone, Copy)]
struct Life {
    enters: Option<u64>,
    returns: Option<u64>,
    dies: Option<u64>,
}

struct Job {
    ranks: u32,
    ranks_per_node: u32,
    is_shared: [bool; 2],
    is_interrupted: bool,
}

impl Job {
    fn random(random: &mut Rng, seed: u64) -> Self {
        let ranks = if seed.is_multiple_of(40) { 1000 } else { random.u32(2..24) };
        let ranks_per_node = random.choice([1, 2, 7, 64, ranks]).unwrap();
        Self { ranks, ranks_per_node, is_shared: [random.bool(), random.bool()], is_interrupted: false }
    }

    fn nodes(&self) -> usize {
        self.ranks.div_ceil(self.ranks_per_node) as usize
    }

    /// The verdicts of the ranks that lived to have one, and the operations on directories.
    fn run(&self, random: &mut Rng, lives: &[Life]) -> (Vec<Verdict>, usize) {
        let boards: Vec<_> = (0..self.nodes()).map(|_| Board::default()).collect();
        let disks = [(); 2].map(|()| Vec::from_iter((0..self.nodes()).map(|_| Disk::default())));
        let mut calls: Vec<_> = lives.iter().map(|_| None).collect();
        let (mut running, mut verdicts) =
            (Vec::from_iter((0..self.ranks).filter(|rank| lives[*rank as usize].enters.is_some())), Vec::new());
        let mut has_entered = vec![false; lives.len()];
        for now in (0..).step_by(TICK_MS as usize) {
            random.shuffle(&mut running);
            running.retain(|&rank| {
                let (life, node) = (lives[rank as usize], (rank / self.ranks_per_node) as usize);
                let has_come = |moment: Option<u64>| moment.is_some_and(|moment| moment <= now);
                if has_come(life.enters) && !std::mem::replace(&mut has_entered[rank as usize], true) {
                    boards[node].expected.fetch_add(1, SeqCst);
                }
                if has_come(life.dies) || !has_come(life.returns) {
                    return !has_come(life.dies) && (life.returns.is_some() || !has_come(life.enters));
                }
                let mount = |at: usize| Mount {
                    disk: &disks[at][if self.is_shared[at] { 0 } else { node }],
                    meanwhile: self.is_interrupted && at == 0,
                };
                let answer = || (now, RollCall::answer(&boards[node], [0, 1].map(mount), rank, self.ranks, PATIENCE));
                let (since, call) = calls[rank as usize].get_or_insert_with(answer);
                let waited = Duration::from_millis(now - *since);
                assert!(waited <= 2 * (PATIENCE.node + PATIENCE.cluster), "rank {rank} waits without bound");
                call.step(waited).map(|verdict| verdicts.push(verdict)).is_none()
            });
            if running.is_empty() {
                break;
            }
        }
        (verdicts, disks.iter().flatten().map(|disk| disk.operations.get()).sum())
    }
}

fn punctual(random: &mut Rng) -> Life {
    Life { enters: Some(0), returns: Some(TICK_MS + random.u64(..12)), dies: None }
}

#[test]
fn punctual_ranks_find_each_other_if_any_directory_is_shared_with_few_operations() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let job = Job::random(&mut random, seed);
        let lives: Vec<_> = (0..job.ranks).map(|_| punctual(&mut random)).collect();
        let (verdicts, operations) = job.run(&mut random, &lives);
        let expected = if job.nodes() == 1 || job.is_shared != [false; 2] { Verdict::All } else { Verdict::Some };
        assert_eq!(verdicts, vec![expected; job.ranks as usize], "seed {seed}");
        let most = if job.nodes() == 1 {
            0
        } else if job.is_shared[0] {
            10
        } else {
            32
        };
        assert!(operations <= most * job.nodes(), "seed {seed}: {operations} on {} nodes", job.nodes());
    }
}

#[test]
fn ranks_that_are_late_absent_or_killed_never_make_two_disagree() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..1200 {
        let mut random = Rng::with_seed(seed);
        let job = Job { is_interrupted: seed % 9 == 1, ..Job::random(&mut random, seed) };
        let mut lives: Vec<_> = (0..job.ranks).map(|_| punctual(&mut random)).collect();
        for _ in 0..random.u32(1..4) {
            let (moment, life) = (Some(random.u64(..700)), &mut lives[random.usize(..job.ranks as usize)]);
            match random.u8(..8) {
                0 => (life.enters, life.returns) = (None, None),
                1 => life.returns = None,
                2 | 3 => life.dies = Some(random.u64(..40)),
                4 => (life.enters, life.returns) = (moment, moment),
                _ => life.returns = life.enters.and(moment).max(life.enters),
            }
        }
        let (mut verdicts, _) = job.run(&mut random, &lives);
        verdicts.dedup();
        assert!(verdicts.len() <= 1, "seed {seed}");
        let is_whole = lives.iter().all(|life| life.returns.is_some());
        assert!(is_whole || verdicts != [Verdict::All], "seed {seed}");
        *seen.entry((is_whole, verdicts == [Verdict::All])).or_default() += 1;
    }
    assert!(seen.len() == 3 && seen.values().all(|jobs| *jobs > 100), "{seen:?}");
}
