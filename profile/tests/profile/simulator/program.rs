//! The simulated programs: six patterns of communication, and the causes of lost time that can be planted in them.

use super::engine::{CallSite, Network, Op};
use std::ops::Range;

/// Functions, by their offsets.
pub const RELAX: u64 = 1000;
pub const MOVE_PARTICLES: u64 = 2000;
pub const PLANTED: u64 = 3000;
const BOOKKEEPING: u64 = 4000;
/// The lines of the main loop: the exchanges of a step's two phases, and the calls that only some jobs make.
pub const PHASE_LINES: [u64; 2] = [110, 120];
pub const BROADCAST_LINE: u64 = 10;
pub const TINY_LINE: u64 = 20;
pub const LARGE_LINE: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// On a grid, with nonblocking calls.
    Halo,
    /// Each rank sends to the next, and then receives.
    Pipeline,
    /// On a grid, each block needs those of the ranks to the west and north. A step is one block.
    Wavefront,
    Reduction,
    /// Rank 0 answers the others' requests.
    Farm,
    /// Two halves run different code, and exchange in pairs.
    TwoRoles,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// These ranks compute more, in a function of its own or in the one that all run.
    MoreWork {
        ranks: Vec<u32>,
        function: u64,
    },
    /// Work rises from rank to rank.
    Slope,
    /// These ranks run all their code slower.
    SlowNode(Range<u32>),
    Blocked(u32),
    Stall(u32),
    SerialRoot(u32),
    BusyMaster,
    /// One rank in `every` has extra work, and after `stay` steps it moves on.
    HotSpot {
        every: u32,
        stay: u32,
    },
    Chain,
    TinyMessages,
    LargeTransfers,
}

#[derive(Clone, Debug)]
pub struct Planted {
    pub cause: Cause,
    pub phase: usize,
    /// The time that it adds to a step, as a multiple of the step's usual work.
    pub size: f64,
    /// The advice on it has been followed.
    pub is_mended: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub seed: u64,
    pub pattern: Pattern,
    pub ranks: u32,
    pub steps: u32,
    /// Of one rank in one step.
    pub compute_s: f64,
    /// The standard deviation of a compute interval, as a share of it.
    pub jitter: f64,
    /// A step ends with a reduction over all ranks.
    pub reduces: bool,
    pub message_bytes: u64,
    pub network: Network,
    pub planted: Vec<Planted>,
}

/// The columns and rows of the most nearly square grid.
pub fn grid(ranks: u32) -> (u32, u32) {
    let rows = (1..=ranks.isqrt()).rfind(|rows| ranks.is_multiple_of(*rows)).unwrap_or(1);
    (ranks / rows, rows)
}

impl Program {
    pub fn workers(&self) -> Range<u32> {
        u32::from(self.pattern == Pattern::Farm)..self.ranks
    }

    fn has(&self, cause: &Cause) -> Option<&Planted> {
        self.planted.iter().find(|planted| planted.cause == *cause)
    }

    /// A time with its jitter, which is the same in the mended program.
    fn jittered(&self, seconds: f64, rank: u32, step: u32, phase: usize) -> f64 {
        let key = u64::from(rank) << 32 | u64::from(step) << 1 | phase as u64;
        let mut random = fastrand::Rng::with_seed((key ^ self.seed << 48).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let deviations = 2.0 * (random.f64() + random.f64() + random.f64() - 1.5);
        seconds * (1.0 + self.jitter * deviations)
    }

    /// What a cause adds to a rank's phase. Once mended, computing is shared out and the rest is gone.
    fn extra(&self, planted: &Planted, rank: u32, step: u32) -> Option<Op> {
        let (extra_s, workers) = (planted.size * self.compute_s, self.workers().len() as f64);
        let (function, own, mean) = match planted.cause {
            Cause::MoreWork { ref ranks, function } => {
                (function, f64::from(ranks.binary_search(&rank).is_ok()), ranks.len() as f64 / workers)
            }
            Cause::Slope => (RELAX, f64::from(rank.saturating_sub(self.workers().start)) / (workers - 1.0), 0.5),
            Cause::Stall(stalled) => {
                let is_now = stalled == rank && step == self.steps / 2;
                (PLANTED, f64::from(is_now) * f64::from(self.steps), 1.0 / workers)
            }
            Cause::HotSpot { every, stay } => {
                (PLANTED, f64::from((rank + step / stay).is_multiple_of(every)), 1.0 / f64::from(every))
            }
            Cause::SerialRoot(_) if planted.is_mended => (PLANTED, 0.0, 1.0 / workers),
            Cause::Blocked(blocked) if blocked == rank && !planted.is_mended => return Some(Op::Sleep(extra_s)),
            _ => return None,
        };
        Some(Op::Compute { function, seconds: extra_s * if planted.is_mended { mean } else { own } })
    }

    fn work(&self, rank: u32, step: u32, phase: usize, share: f64) -> Vec<Op> {
        let slow = self
            .planted
            .iter()
            .find(|planted| matches!(&planted.cause, Cause::SlowNode(ranks) if ranks.contains(&rank)));
        let slowdown = slow.filter(|slow| !slow.is_mended).map_or(1.0, |slow| 1.0 + slow.size);
        let seconds = self.jittered(self.compute_s * share * slowdown, rank, step, phase);
        let function = if self.pattern == Pattern::TwoRoles && rank >= self.ranks / 2 { MOVE_PARTICLES } else { RELAX };
        let usual = [(function, 0.8), (BOOKKEEPING, 0.2)]
            .map(|(function, part)| Op::Compute { function, seconds: seconds * part });
        let in_phase = self.planted.iter().filter(|planted| planted.phase == phase);
        usual.into_iter().chain(in_phase.filter_map(|planted| self.extra(planted, rank, step))).collect()
    }

    /// The neighbours on the grid: to the west and north, and to the east and south.
    fn neighbours(&self, rank: u32) -> [Vec<u32>; 2] {
        let (columns, rows) = grid(self.ranks);
        let (column, row) = (rank % columns, rank / columns);
        let before = [(column > 0, rank.wrapping_sub(1)), (row > 0, rank.wrapping_sub(columns))];
        let after = [(column + 1 < columns, rank + 1), (row + 1 < rows, rank + columns)];
        [before, after].map(|side| side.into_iter().filter(|&(exists, _)| exists).map(|(_, rank)| rank).collect())
    }

    fn phase(&self, rank: u32, step: u32, phase: usize) -> Vec<Op> {
        let at = |routine, line| CallSite { routine, line, caller: PHASE_LINES[phase] };
        let (bytes, half) = (self.message_bytes, self.ranks / 2);
        let send = |line, to| Op::Send { at: at("MPI_Send", line), to: Some(to), bytes };
        let receive = |line, from| Op::Receive { at: at("MPI_Recv", line), from: vec![from], bytes };
        let sum = |line, members| Op::Collective { at: at("MPI_Allreduce", line), members, root: None };
        let chain = self.has(&Cause::Chain).filter(|chain| chain.phase == phase);
        let is_chained = chain.is_some_and(|chain| !chain.is_mended);
        let work = self.work(rank, step, phase, 0.5);
        match self.pattern {
            Pattern::Halo => {
                let neighbours = self.neighbours(rank).concat();
                let posts = neighbours.iter().map(|_| Op::Post { at: at("MPI_Irecv", 200), bytes });
                let sends = neighbours.iter().map(|&to| Op::Send { at: at("MPI_Isend", 201), to: Some(to), bytes });
                let wait = Op::Receive { at: at("MPI_Waitall", 202), from: neighbours.clone(), bytes: 0 };
                work.into_iter().chain(posts).chain(sends).chain([wait]).collect()
            }
            Pattern::Pipeline => {
                let sent = Vec::from_iter(Some(send(210, rank + 1)).filter(|_| rank + 1 < self.ranks));
                let received = Vec::from_iter(rank.checked_sub(1).map(|from| receive(211, from)));
                let link_s = chain.map_or(0.0, |chain| chain.size * self.compute_s / f64::from(self.ranks - 1));
                let link = vec![Op::Compute { function: PLANTED, seconds: link_s }];
                if is_chained { [work, received, link, sent].concat() } else { [work, link, sent, received].concat() }
            }
            Pattern::Wavefront if phase == 1 => Vec::new(),
            Pattern::Wavefront => {
                let [before, after] = self.neighbours(rank);
                let received: Vec<Op> = before.into_iter().map(|from| receive(220, from)).collect();
                let sent: Vec<Op> = after.into_iter().map(|to| send(221, to)).collect();
                let work = self.work(rank, step, phase, 1.0);
                if chain.is_some() && !is_chained {
                    [work, sent, received].concat()
                } else {
                    [received, work, sent].concat()
                }
            }
            Pattern::Reduction => [work, vec![sum(230, 0..self.ranks)]].concat(),
            Pattern::Farm => self.farm(rank, phase, work),
            Pattern::TwoRoles if rank < half => {
                [work, vec![sum(250, 0..half), send(251, rank + half), receive(252, rank + half)]].concat()
            }
            Pattern::TwoRoles if is_chained => {
                [vec![receive(261, rank - half)], work, vec![sum(260, half..self.ranks), send(262, rank - half)]]
                    .concat()
            }
            Pattern::TwoRoles => {
                [work, vec![sum(260, half..self.ranks), receive(261, rank - half), send(262, rank - half)]].concat()
            }
        }
    }

    fn farm(&self, rank: u32, phase: usize, mut work: Vec<Op>) -> Vec<Op> {
        let at = |routine, line| CallSite { routine, line, caller: PHASE_LINES[phase] };
        let (bytes, workers) = (self.message_bytes, f64::from(self.ranks - 1));
        // Of the master's work in a phase, what exceeds the workers' own keeps them waiting.
        let busy = self.has(&Cause::BusyMaster);
        let mut master_s = busy.map_or(0.02, |busy| 1.0 + busy.size) * self.compute_s / 2.0;
        let mut taken_over_s = 0.0;
        if busy.is_some_and(|busy| busy.is_mended) {
            taken_over_s = (master_s - self.compute_s / 2.0) / f64::from(self.ranks);
            master_s = self.compute_s / 2.0 + taken_over_s;
        }
        if rank > 0 {
            work.push(Op::Compute { function: PLANTED, seconds: taken_over_s });
            work.push(Op::Send { at: at("MPI_Send", 240), to: Some(0), bytes });
            work.push(Op::Receive { at: at("MPI_Recv", 241), from: vec![0], bytes });
            return work;
        }
        let task = [
            Op::Compute { function: PLANTED, seconds: master_s / workers },
            Op::Receive { at: at("MPI_Recv", 245), from: Vec::new(), bytes },
            Op::Send { at: at("MPI_Send", 246), to: None, bytes },
        ];
        task.iter().cycle().take(3 * (self.ranks as usize - 1)).cloned().collect()
    }

    pub fn step(&self, rank: u32, step: u32) -> Vec<Op> {
        let at = |routine, line| CallSite { routine, line, caller: 100 };
        let (to, from) = ((rank + 1) % self.ranks, (rank + self.ranks - 1) % self.ranks);
        let shift = |line, bytes, count| Op::Shift { at: at("MPI_Sendrecv", line), to, from, bytes, count };
        let mut ops = Vec::new();
        for planted in &self.planted {
            let extra_s = planted.size * self.compute_s;
            match planted.cause {
                Cause::SerialRoot(root) => {
                    if root == rank && !planted.is_mended {
                        ops.push(Op::Compute { function: PLANTED, seconds: extra_s });
                    }
                    ops.push(Op::Collective {
                        at: at("MPI_Bcast", BROADCAST_LINE),
                        members: 0..self.ranks,
                        root: Some(root),
                    });
                }
                Cause::TinyMessages => {
                    let count =
                        (extra_s / (self.network.latency_s + 2.0 * self.network.overhead_s).max(1e-6)) as u64 + 1;
                    ops.push(if planted.is_mended {
                        shift(TINY_LINE, 8 * count, 1)
                    } else {
                        shift(TINY_LINE, 8, count)
                    });
                }
                Cause::LargeTransfers => {
                    let bytes = (extra_s / self.network.seconds_per_byte) as u64;
                    ops.push(shift(LARGE_LINE, if planted.is_mended { 1024 } else { bytes }, 1));
                }
                _ => {}
            }
        }
        ops.extend((0..2).flat_map(|phase| self.phase(rank, step, phase)));
        if self.reduces {
            ops.push(Op::Collective { at: at("MPI_Allreduce", 40), members: 0..self.ranks, root: None });
        }
        ops
    }
}
