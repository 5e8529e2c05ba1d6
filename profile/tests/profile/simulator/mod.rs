//! An event simulator, with which the analysis is held against the truth at thousands of ranks.
//!
//! It runs a seeded program with jitter and writes ledgers for the real merge. Running the program again with the
//! advice followed gives the true saving, and running it with messages that take no time that of a perfect network.

mod engine;
pub mod program;
mod recorder;

pub use engine::Network;

use fastrand::Rng;
use fpmpi_profile::model::Profile;
use fpmpi_profile::synthetic::{name_lines, profile};
use program::{Cause, PLANTED, Pattern, Planted, Program, RELAX, grid};
use recorder::Recorder;

const RANKS_PER_NODE: u32 = 16;
/// A planted cause costs at least this share of the run, so that it has to be reported.
const MIN_SAVING: f64 = 0.15;

impl Program {
    /// A program of 2 to `most_ranks` ranks. Every fourth seed gives a healthy one.
    pub fn random(seed: u64, most_ranks: u32) -> Self {
        let mut random = Rng::with_seed(seed);
        loop {
            let mut program = Self::healthy(seed, most_ranks, &mut random);
            if !seed.is_multiple_of(4) {
                program.plant(&mut random);
            }
            if program.planted.is_empty() || program.saving_s(0) >= MIN_SAVING * program.wall_s(program.network) {
                return program;
            }
        }
    }

    /// A program without a planted cause.
    pub fn unplanted(seed: u64, most_ranks: u32) -> Self {
        Self::healthy(seed, most_ranks, &mut Rng::with_seed(seed))
    }

    fn healthy(seed: u64, most_ranks: u32, random: &mut Rng) -> Self {
        use Pattern::*;
        let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
        let is_slow = between(1.0, 10.0) > 8.0;
        let network = Network {
            overhead_s: between(0.2e-6, 0.6e-6),
            latency_s: if is_slow { between(20e-6, 60e-6) } else { between(1e-6, 5e-6) },
            seconds_per_byte: 1.0 / if is_slow { between(0.2e9, 1e9) } else { between(2e9, 20e9) },
        };
        let (compute_s, jitter, message_bytes) = (between(0.02, 0.2), between(0.003, 0.03), between(8.0, 32e3) as u64);
        let pattern = [Halo, Pipeline, Wavefront, Reduction, Farm, TwoRoles][random.usize(..6)];
        let mut ranks = 1 << random.u32(1..=most_ranks.ilog2());
        if ranks > 2 && random.bool() {
            ranks = ranks / 4 * 3;
        }
        let mut steps = random.u32(16..=32);
        match pattern {
            Farm => ranks = ranks.max(3),
            TwoRoles => ranks += ranks % 2,
            // A wavefront is healthy only if it runs far longer than it takes to fill.
            Wavefront if ranks <= 128 || seed.is_multiple_of(4) => {
                ranks = ranks.min(256);
                steps = 40 * (grid(ranks).0 + grid(ranks).1);
            }
            _ => {}
        }
        let reduces = matches!(pattern, Halo | Pipeline) && random.bool();
        Self { seed, pattern, ranks, steps, compute_s, jitter, reduces, message_bytes, network, planted: Vec::new() }
    }

    fn plant(&mut self, random: &mut Rng) {
        use Pattern::*;
        let (workers, ranks) = (self.workers(), self.ranks);
        let (rank, node) = (random.u32(workers.clone()), random.u32(..ranks) / RANKS_PER_NODE * RANKS_PER_NODE);
        let function = if self.pattern == TwoRoles || random.bool() { PLANTED } else { RELAX };
        let mut causes =
            vec![Cause::MoreWork { ranks: vec![rank], function }, Cause::Blocked(rank), Cause::Stall(rank)];
        if workers.len() >= 6 {
            let some = workers.clone().filter(|other| (other + rank).is_multiple_of(3)).collect();
            causes.push(Cause::MoreWork { ranks: some, function });
        }
        if workers.len() >= 6 && self.pattern != TwoRoles {
            causes.push(Cause::Slope);
        }
        if ranks >= 4 * RANKS_PER_NODE {
            causes.push(Cause::SlowNode(node.max(workers.start)..node + RANKS_PER_NODE));
        }
        match self.pattern {
            Halo | Reduction => {
                let every = if random.bool() { ranks } else { ranks.min(8) };
                let hot_spot = Cause::HotSpot { every, stay: if every == ranks { random.u32(1..=4) } else { 1 } };
                causes.extend([
                    Cause::SerialRoot(rank),
                    hot_spot.clone(),
                    hot_spot,
                    Cause::TinyMessages,
                    Cause::LargeTransfers,
                ]);
            }
            Pipeline => causes.extend([Cause::Chain, Cause::Chain]),
            Wavefront if self.steps <= 32 => causes = vec![Cause::Chain],
            Wavefront => causes.push(Cause::Chain),
            Farm => causes.extend([Cause::BusyMaster, Cause::BusyMaster]),
            TwoRoles => causes.extend([Cause::Chain, Cause::MoreWork { ranks: (0..ranks / 2).collect(), function }]),
        }
        let cause = causes.swap_remove(random.usize(..causes.len()));
        let (phase, size) = (if self.pattern == Wavefront { 0 } else { random.usize(..2) }, 0.5 + 1.5 * random.f64());
        if cause == Cause::Chain && self.pattern == Wavefront {
            self.steps = (f64::from(grid(ranks).0 + grid(ranks).1 - 2) / size).ceil().min(48.0) as u32;
            self.compute_s = self.compute_s.max(0.2 / f64::from(self.steps));
        }
        self.reduces |= cause == Cause::Chain && self.pattern == Pipeline;
        let may_have_two =
            matches!(self.pattern, Halo | Reduction) && !matches!(cause, Cause::Blocked(_) | Cause::SlowNode(_));
        let is_late = |other| matches!(&cause, Cause::MoreWork { ranks, .. } if ranks.contains(&other));
        let other = (rank + 1) % ranks;
        let second = if random.bool() && !is_late(other) || cause == Cause::TinyMessages {
            Cause::Blocked(other)
        } else {
            Cause::TinyMessages
        };
        self.planted.push(Planted { cause, phase, size, is_mended: false });
        if may_have_two && random.bool() {
            self.planted.push(Planted { cause: second, phase: 1 - phase, size: size / 3.0, is_mended: false });
        }
    }

    pub fn wall_s(&self, network: Network) -> f64 {
        let recorders = (0..self.ranks).map(|_| None).collect();
        let ranks = engine::run(network, recorders, self.steps, |rank, step| self.step(rank, step));
        ranks.into_iter().map(|(wall_s, _)| wall_s).fold(0.0, f64::max)
    }

    /// What following the advice on one of the planted causes saves.
    pub fn saving_s(&self, planted: usize) -> f64 {
        let mut mended = self.clone();
        mended.planted[planted].is_mended = true;
        self.wall_s(self.network) - mended.wall_s(self.network)
    }

    /// The profile of as many copies of the job, side by side, as `numberings` has. Each gives the numbers that the
    /// ranks of one copy have in the whole.
    pub fn profile_of_copies(&self, is_sampled: bool, numberings: &[Vec<u32>]) -> Profile {
        let mut random = Rng::with_seed(self.seed);
        let recorders =
            (0..self.ranks).map(|_| Some(Recorder::new(Some(random.f64()).filter(|_| is_sampled)))).collect();
        let ranks = engine::run(self.network, recorders, self.steps, |rank, step| self.step(rank, step));
        let all_ranks = self.ranks * numberings.len() as u32;
        let ledgers = numberings.iter().enumerate().flat_map(|(copy, numbers)| {
            (0..).zip(&ranks).map(move |(rank, (wall_s, recorder))| {
                let mut ledger = recorder.as_ref().unwrap().ledger(rank, numbers, all_ranks, *wall_s);
                ledger.process.host = format!("node{copy}-{}", rank / RANKS_PER_NODE);
                ledger
            })
        });
        let mut profile = profile(ledgers);
        name_lines(&mut profile, "solver.c");
        profile
    }

    pub fn profile(&self, is_sampled: bool) -> Profile {
        self.profile_of_copies(is_sampled, &[(0..self.ranks).collect()])
    }
}
