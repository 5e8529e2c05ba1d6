//! Runs the roll call among simulated ranks that are late, absent or killed, on directories that may be unshared,
//! unwritable or hanging, that hold the files of an earlier launch, and whose clients remember what they saw.

use super::meeting::{Delegate, Delegation, Directory};
use super::protocol::{Board, Cluster, Patience, RollCall, Verdict};
use fastrand::Rng;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

const PATIENCE: Patience = Patience { node: ms(200), cluster: ms(400), closing: ms(100), doubt: ms(1500) };
const TICK_MS: u64 = 4;

/// A directory on a server. Its stamp is the tick of its latest change.
#[derive(Default)]
struct Server {
    /// The content of each name, and when it was made.
    files: RefCell<BTreeMap<String, (String, u64)>>,
    stamp: Cell<u64>,
    operations: Cell<usize>,
}

/// What one node remembers of a directory, misses included. As on NFS, it trusts that while the stamp stands.
#[derive(Default)]
struct Cache {
    stamp: u64,
    names: BTreeMap<String, Option<String>>,
    listing: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Unwritable,
    /// It never answers again after this many operations.
    HangsAfter(usize),
}

/// A directory as one node sees it.
#[derive(Clone)]
struct Mount {
    server: Rc<Server>,
    cache: Rc<RefCell<Cache>>,
    now: Rc<Cell<u64>>,
    launched: u64,
    fault: Fault,
    operations: usize,
}

/// Unwinds out of an operation that would never return.
struct Hung;

impl Mount {
    fn operate(&mut self) -> &Server {
        if self.fault == Fault::HangsAfter(self.operations) {
            std::panic::resume_unwind(Box::new(Hung));
        }
        self.operations += 1;
        self.server.operations.set(self.server.operations.get() + 1);
        &self.server
    }

    /// The reply to a change shows the client that its view is out of date.
    fn changed(&self) {
        self.server.stamp.set(self.now.get());
        *self.cache.borrow_mut() = Cache { stamp: self.now.get(), ..Cache::default() };
    }
}

impl Directory for Mount {
    fn open(&mut self) -> io::Result<()> {
        self.operate();
        if self.fault == Fault::Unwritable { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    fn revalidate(&mut self) {
        let stamp = self.operate().stamp.get();
        if self.cache.borrow().stamp != stamp {
            *self.cache.borrow_mut() = Cache { stamp, ..Cache::default() };
        }
    }

    fn list(&mut self) -> Vec<String> {
        let names = self.operate().files.borrow().keys().cloned().collect();
        self.cache.borrow_mut().listing.get_or_insert(names).clone()
    }

    fn link(&mut self, name: &str, content: &str) -> io::Result<()> {
        if self.operate().files.borrow().contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.server.files.borrow_mut().insert(name.into(), (content.into(), self.now.get()));
        self.changed();
        // The server may have done it, and the reply never come.
        self.operate();
        Ok(())
    }

    fn read_link(&mut self, name: &str) -> Option<String> {
        let content = self.operate().files.borrow().get(name).map(|(content, _)| content.clone());
        self.cache.borrow_mut().names.entry(name.into()).or_insert(content).clone()
    }

    fn write(&mut self, name: &str, content: &str) -> io::Result<()> {
        self.server.files.borrow_mut().remove(name);
        self.link(name, content)
    }

    fn read(&mut self, name: &str) -> Option<String> {
        self.read_link(name)
    }

    fn remove(&mut self, name: &str) {
        if self.operate().files.borrow_mut().remove(name).is_some() {
            self.changed();
        }
    }

    fn is_of_this_launch(&mut self, name: &str, _: &str) -> bool {
        let launched = self.launched;
        self.operate().files.borrow().get(name).is_some_and(|(_, made)| *made >= launched)
    }
}

/// Times in milliseconds since the launch; `None` is never.
#[derive(Clone, Copy)]
struct Life {
    enters: Option<u64>,
    declines: bool,
    returns: Option<u64>,
    dies: Option<u64>,
}

/// Nodes, and the two directories that each may see. They outlive a launch, and so do their caches.
struct Machine {
    ranks: u32,
    ranks_per_node: u32,
    is_shared: [bool; 2],
    mounts: Vec<[Mount; 2]>,
    now: Rc<Cell<u64>>,
}

/// One rank's view of the others.
struct Link<'a> {
    rank: u32,
    mounts: &'a [Mount; 2],
    /// Each delegate, with its rank and the time of its next look.
    delegates: &'a mut Vec<(u32, u64, Delegate<Mount>)>,
    previous_has_all: bool,
    random: &'a mut Rng,
}

impl Cluster for Link<'_> {
    fn send_delegate(&mut self, index: usize, delegation: Arc<Delegation>) {
        let delegate = Delegate::new(self.mounts[index].clone(), delegation, index, self.random.u64(..));
        self.delegates.push((self.rank, 0, delegate));
    }

    fn has_heard_all(&mut self) -> bool {
        self.previous_has_all
    }
}

struct Launch {
    /// Of the ranks that lived to have one.
    verdicts: Vec<Verdict>,
    longest_wait_ms: u64,
}

impl Machine {
    fn random(random: &mut Rng, seed: u64) -> Self {
        let ranks = if seed.is_multiple_of(100) { 400 } else { random.u32(2..16) };
        let ranks_per_node = random.choice([1, 2, 7, 64, ranks]).unwrap();
        let (is_shared, now) = ([random.bool(), random.bool()], Rc::new(Cell::new(0)));
        let shared: [Rc<Server>; 2] = Default::default();
        let mount = |index: usize| Mount {
            server: if is_shared[index] { Rc::clone(&shared[index]) } else { Rc::default() },
            cache: Rc::default(),
            now: Rc::clone(&now),
            launched: 0,
            fault: Fault::None,
            operations: 0,
        };
        let mounts = (0..ranks.div_ceil(ranks_per_node)).map(|_| [0, 1].map(mount)).collect();
        Self { ranks, ranks_per_node, is_shared, mounts, now }
    }

    fn punctual_lives(&self, random: &mut Rng) -> Vec<Life> {
        let life = |_| Life { enters: Some(0), declines: false, returns: Some(TICK_MS + random.u64(..12)), dies: None };
        (0..self.ranks).map(life).collect()
    }

    fn troubled_lives(&self, random: &mut Rng) -> Vec<Life> {
        let mut lives = self.punctual_lives(random);
        for _ in 0..random.u32(..3) {
            let (moment, life) = (Some(random.u64(..700)), &mut lives[random.usize(..self.ranks as usize)]);
            match random.u8(..9) {
                0 => (life.enters, life.returns) = (None, None),
                1 => life.returns = None,
                2 => (life.declines, life.returns) = (true, None),
                3 | 4 => life.dies = Some(random.u64(..40)),
                5 if life.returns.is_some() => (life.enters, life.returns) = (moment, moment),
                _ => life.returns = life.returns.and(moment).max(life.returns),
            }
        }
        lives
    }

    fn operations(&self) -> usize {
        let on_server = |node: usize, index: usize| self.mounts[node][index].server.operations.take();
        (0..self.mounts.len()).map(|node| on_server(node, 0) + on_server(node, 1)).sum()
    }

    /// Nothing is cleared away afterwards, as when the job is killed.
    fn launch(&mut self, random: &mut Rng, lives: &[Life]) -> Launch {
        let launched = self.now.get() + TICK_MS;
        for mount in self.mounts.iter_mut().flatten() {
            mount.launched = launched;
        }
        let boards: Vec<_> = self.mounts.iter().map(|_| Board::default()).collect();
        let node_of = |rank: u32| (rank / self.ranks_per_node) as usize;
        let mut calls: Vec<Option<(u64, RollCall<'_>)>> = lives.iter().map(|_| None).collect();
        let mut verdicts = vec![None; lives.len()];
        let mut has_entered = vec![false; lives.len()];
        let mut running = Vec::from_iter((0..self.ranks).filter(|rank| lives[*rank as usize].enters.is_some()));
        let (mut delegates, mut longest_wait_ms, mut now) = (Vec::new(), 0, 0);
        while !running.is_empty() {
            self.now.set(launched + now);
            let has_come = |moment: Option<u64>| moment.is_some_and(|moment| moment <= now);
            random.shuffle(&mut running);
            running.retain(|&rank| {
                let (index, life, board) = (rank as usize, lives[rank as usize], &boards[node_of(rank)]);
                if has_come(life.enters) && !std::mem::replace(&mut has_entered[index], true) {
                    board.enter(!life.declines);
                }
                if has_come(life.dies) || !has_come(life.returns) {
                    return !has_come(life.dies) && (life.returns.is_some() || !has_come(life.enters));
                }
                let answer = || (now, RollCall::answer(board, rank, self.ranks, 2, PATIENCE));
                let (since, call) = calls[index].get_or_insert_with(answer);
                longest_wait_ms = longest_wait_ms.max(now - *since);
                assert!(longest_wait_ms < 3000, "rank {rank} waits without bound");
                let previous_has_all = verdicts[(index + lives.len() - 1) % lives.len()] == Some(Verdict::All);
                let mounts = &self.mounts[node_of(rank)];
                let mut link = Link { rank, mounts, delegates: &mut delegates, previous_has_all, random };
                verdicts[index] = call.step(ms(now - *since), &mut link);
                verdicts[index].is_none()
            });
            random.shuffle(&mut delegates);
            delegates.retain_mut(|(rank, next_look, delegate)| {
                if has_come(lives[*rank as usize].dies) {
                    return false;
                }
                if *next_look > now && !delegate.is_recalled() {
                    return true;
                }
                let look = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| delegate.look()));
                let pause = look.unwrap_or_else(|cause| {
                    assert!(cause.is::<Hung>());
                    None
                });
                *next_look = now + pause.unwrap_or_default().as_millis() as u64;
                pause.is_some()
            });
            now += TICK_MS;
        }
        Launch { verdicts: verdicts.into_iter().flatten().collect(), longest_wait_ms }
    }
}

#[test]
fn punctual_ranks_find_each_other_among_stale_files_with_operations_in_proportion_to_nodes() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let mut machine = Machine::random(&mut random, seed);
        if seed % 2 == 1 {
            let lives = machine.troubled_lives(&mut random);
            machine.launch(&mut random, &lives);
            machine.operations();
        }
        let lives = machine.punctual_lives(&mut random);
        let (launch, nodes) = (machine.launch(&mut random, &lives), machine.mounts.len());
        let expected = if nodes == 1 || machine.is_shared != [false; 2] { Verdict::All } else { Verdict::Some };
        assert_eq!(launch.verdicts, vec![expected; machine.ranks as usize], "seed {seed}");
        let most = match machine.is_shared {
            _ if nodes == 1 => 0,
            [true, _] => 100,
            _ => 300,
        };
        let operations = machine.operations();
        assert!(operations <= most * nodes, "seed {seed}: {operations} on {nodes} nodes");
    }
}

#[test]
fn no_trouble_makes_two_ranks_disagree_or_count_an_absent_one() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut machine = Machine::random(&mut random, seed + 1);
        for launch in 0..3 {
            for mount in machine.mounts.iter_mut().flatten() {
                mount.fault = match random.u8(..16) {
                    0 => Fault::Unwritable,
                    1 | 2 => Fault::HangsAfter(random.usize(..30)),
                    _ => Fault::None,
                };
            }
            let lives = machine.troubled_lives(&mut random);
            let mut verdicts = machine.launch(&mut random, &lives).verdicts;
            verdicts.dedup();
            let is_whole = lives.iter().all(|life| life.returns.is_some());
            assert!(is_whole || !verdicts.contains(&Verdict::All), "seed {seed}, launch {launch}");
            // A job with a dead rank is over whatever the others think.
            let has_death = lives.iter().any(|life| life.dies.is_some());
            assert!(verdicts.len() <= 1 || has_death, "seed {seed}, launch {launch}");
            *seen.entry((is_whole, verdicts == [Verdict::All])).or_default() += 1;
        }
    }
    assert!(seen.len() == 3 && seen.values().all(|launches| *launches > 100), "{seen:?}");
}

#[test]
fn ranks_give_up_at_once_when_one_has_declined_or_no_directory_can_be_written() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let mut machine = Machine::random(&mut random, seed);
        let mut lives = machine.punctual_lives(&mut random);
        if machine.is_shared[0] && machine.ranks_per_node > 1 {
            (lives[0].declines, lives[0].returns) = (true, None);
        } else if machine.mounts.len() > 1 {
            for mount in machine.mounts.iter_mut().flatten() {
                mount.fault = Fault::Unwritable;
            }
        } else {
            continue;
        }
        let launch = machine.launch(&mut random, &lives);
        assert!(!launch.verdicts.contains(&Verdict::All) && launch.longest_wait_ms <= 80, "seed {seed}");
    }
}
