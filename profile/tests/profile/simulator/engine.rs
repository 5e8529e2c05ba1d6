//! Runs a program of computing, messages and collectives on any number of ranks, event by event.

use super::recorder::{Call, Recorder};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::ops::Range;

/// A routine, the line that calls it, and the line of the main loop that leads there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallSite {
    pub routine: &'static str,
    pub line: u64,
    pub caller: u64,
}

#[derive(Clone, Debug)]
pub enum Op {
    Compute {
        function: u64,
        seconds: f64,
    },
    Sleep(f64),
    /// A call that returns at once, such as MPI_Irecv.
    Post {
        at: CallSite,
        bytes: u64,
    },
    /// It never waits for the receiver. Without `to`, it answers the latest message.
    Send {
        at: CallSite,
        to: Option<u32>,
        bytes: u64,
    },
    /// Waits for a message from each of these ranks, or from any one rank if there are none.
    Receive {
        at: CallSite,
        from: Vec<u32>,
        bytes: u64,
    },
    /// So many calls of MPI_Sendrecv, of which only the first can find its partner late.
    Shift {
        at: CallSite,
        to: u32,
        from: u32,
        bytes: u64,
        count: u64,
    },
    /// No member leaves before all have come, or with a root, before that has.
    Collective {
        at: CallSite,
        members: Range<u32>,
        root: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// What a call costs its own rank.
    pub overhead_s: f64,
    pub latency_s: f64,
    pub seconds_per_byte: f64,
}

impl Network {
    pub const PERFECT: Self = Self { overhead_s: 0.0, latency_s: 0.0, seconds_per_byte: 0.0 };

    fn message_s(self, bytes: u64) -> f64 {
        self.latency_s + bytes as f64 * self.seconds_per_byte
    }
}

#[derive(Default)]
struct Rank {
    clock_s: f64,
    step: u32,
    ops: VecDeque<Op>,
    /// The sender and the time of arrival of each message that has not been received.
    inbox: VecDeque<(u32, f64)>,
    latest_sender: u32,
    /// It has sent its part of the Shift, or entered the collective, that is its next op.
    has_entered: bool,
    /// It is in no queue, and waits for another rank to move.
    is_stuck: bool,
    collectives: u32,
    recorder: Option<Recorder>,
}

/// One call of a collective.
#[derive(Default)]
struct Meeting {
    arrivals: Vec<(u32, f64)>,
    /// The rank that was waited for, and when it came.
    release: Option<(u32, f64)>,
}

struct Engine {
    network: Network,
    ranks: Vec<Rank>,
    /// By the first member, and the number of collectives that each has been through.
    meetings: HashMap<(u32, u32), Meeting>,
    /// The ranks that can move, by their clocks in nanoseconds.
    ready: BinaryHeap<Reverse<(u64, u32)>>,
}

/// Runs the steps that `program` gives for a rank and a step. Returns each rank's wall time, and its recorder.
pub fn run(
    network: Network,
    recorders: Vec<Option<Recorder>>,
    steps: u32,
    program: impl Fn(u32, u32) -> Vec<Op>,
) -> Vec<(f64, Option<Recorder>)> {
    let ready = (0..recorders.len() as u32).map(|rank| Reverse((0, rank))).collect();
    let ranks = recorders.into_iter().map(|recorder| Rank { recorder, ..Rank::default() }).collect();
    let mut engine = Engine { network, ranks, meetings: HashMap::new(), ready };
    while let Some(Reverse((_, rank))) = engine.ready.pop() {
        loop {
            let state = &mut engine.ranks[rank as usize];
            let Some(op) = state.ops.pop_front() else {
                if state.step == steps {
                    break;
                }
                state.ops = program(rank, state.step).into();
                state.step += 1;
                continue;
            };
            if !engine.try_op(rank, &op) {
                let state = &mut engine.ranks[rank as usize];
                state.ops.push_front(op);
                state.is_stuck = true;
                break;
            }
            // Only a receive from any rank needs the others to have caught up with this one's clock.
            if matches!(engine.ranks[rank as usize].ops.front(), Some(Op::Receive { from, .. }) if from.is_empty()) {
                engine.queue(rank, 0.0);
                break;
            }
        }
    }
    assert!(engine.ranks.iter().all(|rank| !rank.is_stuck), "the simulated program hangs");
    engine.ranks.into_iter().map(|rank| (rank.clock_s, rank.recorder)).collect()
}

impl Engine {
    fn queue(&mut self, rank: u32, not_before_s: f64) {
        self.ready.push(Reverse(((self.ranks[rank as usize].clock_s.max(not_before_s) * 1e9) as u64, rank)));
    }

    fn wake(&mut self, rank: u32, at_s: f64) {
        if std::mem::take(&mut self.ranks[rank as usize].is_stuck) {
            self.queue(rank, at_s);
        }
    }

    fn send(&mut self, from: u32, to: u32, bytes: u64) {
        let arrival_s = self.ranks[from as usize].clock_s + self.network.overhead_s + self.network.message_s(bytes);
        let inbox = &mut self.ranks[to as usize].inbox;
        inbox.insert(inbox.partition_point(|&(_, earlier_s)| earlier_s <= arrival_s), (from, arrival_s));
        self.wake(to, arrival_s);
    }

    /// Takes a message from each sender if all have been sent, and gives the time at which the last arrives.
    fn receive(&mut self, rank: u32, senders: &[u32]) -> Option<f64> {
        let state = &mut self.ranks[rank as usize];
        let any = [state.inbox.front()?.0];
        let senders = if senders.is_empty() { &any } else { senders };
        let place = |inbox: &VecDeque<(u32, f64)>, sender: u32| inbox.iter().position(|&(from, _)| from == sender);
        if senders.iter().any(|&sender| place(&state.inbox, sender).is_none()) {
            return None;
        }
        state.latest_sender = senders[0];
        let arrivals = senders.iter().filter_map(|&sender| state.inbox.remove(place(&state.inbox, sender)?));
        Some(arrivals.map(|(_, arrival_s)| arrival_s).fold(0.0, f64::max))
    }

    /// Enters a collective. Gives the rank that it waits for and when that comes, once this is known.
    fn meet(&mut self, rank: u32, members: &Range<u32>, root: Option<u32>) -> Option<(u32, f64)> {
        let state = &mut self.ranks[rank as usize];
        let meeting = self.meetings.entry((members.start, state.collectives)).or_default();
        if !std::mem::replace(&mut state.has_entered, true) && meeting.release.is_none() {
            meeting.arrivals.push((rank, state.clock_s));
            if root == Some(rank) {
                meeting.release = Some((rank, state.clock_s));
            } else if meeting.arrivals.len() == members.len() {
                meeting.release = meeting.arrivals.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
            }
            let release = meeting.release?;
            for (member, _) in std::mem::take(&mut meeting.arrivals) {
                self.wake(member, release.1);
            }
            return Some(release);
        }
        meeting.release
    }

    /// False if the op has to wait for another rank to move first.
    fn try_op(&mut self, rank: u32, op: &Op) -> bool {
        let (network, start_s) = (self.network, self.ranks[rank as usize].clock_s);
        let call =
            |at, end_s: f64| Call { seconds: end_s.max(start_s) - start_s + network.overhead_s, ..Call::new(at) };
        let calls = match *op {
            Op::Compute { function, seconds } => return self.pass(rank, Some(function), seconds),
            Op::Sleep(seconds) => return self.pass(rank, None, seconds),
            Op::Post { at, bytes } => [Some(Call { received: bytes, ..call(at, 0.0) }), None],
            Op::Send { at, to, bytes } => {
                let to = to.unwrap_or(self.ranks[rank as usize].latest_sender);
                self.send(rank, to, bytes);
                [Some(Call { sent: bytes, to: Some(to), ..call(at, 0.0) }), None]
            }
            Op::Receive { at, ref from, bytes } => {
                let Some(end_s) = self.receive(rank, from) else { return false };
                let awaited = Some(self.ranks[rank as usize].latest_sender);
                [Some(Call { received: bytes, awaited, ..call(at, end_s) }), None]
            }
            Op::Shift { at, to, from, bytes, count } => {
                if !std::mem::replace(&mut self.ranks[rank as usize].has_entered, true) {
                    self.send(rank, to, bytes);
                }
                let Some(end_s) = self.receive(rank, &[from]) else { return false };
                let first = Call { sent: bytes, received: bytes, to: Some(to), awaited: Some(from), ..call(at, end_s) };
                let seconds = 2.0 * network.overhead_s + network.message_s(bytes);
                [Some(first), Some(Call { count: count - 1, seconds, ..first }).filter(|_| count > 1)]
            }
            Op::Collective { at, ref members, root } => {
                let Some((latest, came_s)) = self.meet(rank, members, root) else { return false };
                self.ranks[rank as usize].collectives += 1;
                let rounds = if root == Some(rank) { 0 } else { members.len().next_power_of_two().ilog2() };
                let end_s = came_s + f64::from(rounds) * (network.latency_s + network.overhead_s);
                let measured_wait_s = Some(came_s - start_s).filter(|_| root.is_none());
                if let Some(recorder) = &mut self.ranks[latest as usize].recorder {
                    recorder.caused_wait_s += measured_wait_s.unwrap_or(0.0);
                }
                [Some(Call { sent: 8, received: 8, awaited: Some(latest), measured_wait_s, ..call(at, end_s) }), None]
            }
        };
        let state = &mut self.ranks[rank as usize];
        state.has_entered = false;
        for call in calls.into_iter().flatten() {
            if let Some(recorder) = &mut state.recorder {
                recorder.call(state.clock_s, call);
            }
            state.clock_s += call.seconds * call.count as f64;
        }
        true
    }

    /// Spends time outside MPI, in a function or asleep.
    fn pass(&mut self, rank: u32, function: Option<u64>, seconds: f64) -> bool {
        let state = &mut self.ranks[rank as usize];
        state.clock_s += seconds;
        if let Some(recorder) = &mut state.recorder {
            recorder.outside(function, seconds);
        }
        true
    }
}
