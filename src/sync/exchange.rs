//! Passes batches up and down a communicator's tree. Nothing here ever waits: a batch is posted and left, and later
//! calls move it along.
//!
//! The messages travel point to point on the tool's own communicator. A reduction on the program's could match one of
//! the program's own if a member had miscounted, and change its result.
//!
//! - A member sends a batch up once it has that batch from each child, and every message up gets one answer down.
//! - A member with too many batches under way skips the next ones. It sends nothing for them: messages arrive in
//!   order, so its next one tells. A skipped batch keeps its estimates on every member.
//! - The last batch is never skipped, and its check covers the number of all calls. So members that were out of step
//!   learn of it by then, and take back what they had measured.

use super::attribution::{MeasuredWait, attribute};
use super::batch::{LENGTH, Sample, Taken};
use super::durations::Durations;
use super::tree::{Membership, Neighbours};
use crate::os::clock::Rate;
use fpmpi_profile::ledger::units::Nanos;
use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How many batches of one communicator may be under way.
pub const MAX_ROUNDS: usize = 16;
/// How many instances of all communicators may be under way, beyond one batch for each that is still in use.
const MAX_INSTANCES: usize = 128 * LENGTH;

/// Carries messages between world ranks, in order for each pair. Neither function waits.
pub trait Transport {
    fn send(&mut self, to: u32, message: Vec<u8>);
    fn receive(&mut self) -> Option<(u32, Vec<u8>)>;
}

/// What a member learns from a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Waited(MeasuredWait),
    /// The other members waited this long for this one.
    CausedNs(Nanos),
    /// The members of the communicator with this id did not count the same calls, so all that was measured on it is
    /// void, with this sum of its `CausedNs`.
    OutOfStep {
        id: u32,
        caused_ns: Nanos,
    },
}

#[derive(Clone)]
enum Body {
    Measured(Durations),
    Skipped,
    OutOfStep,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Label {
    key: u64,
    number: u64,
    check: u64,
    /// Which [`Body`] follows.
    kind: u64,
}

struct Message {
    from: u32,
    label: Label,
    body: Body,
}

impl Body {
    fn message(&self, label: Label) -> Vec<u8> {
        let kind = match self {
            Self::Measured(_) => 0,
            Self::Skipped => 1,
            Self::OutOfStep => 2,
        };
        let mut message = Label { kind, ..label }.as_bytes().to_vec();
        if let Self::Measured(durations) = self {
            durations.write(&mut message);
        }
        message
    }

    /// Adds a neighbour's part of the batch that has this `check`.
    fn reduce(self, check: u64, other: Message) -> Self {
        match (self, other.body) {
            _ if other.label.check != check => Self::OutOfStep,
            (Self::OutOfStep, _) | (_, Self::OutOfStep) => Self::OutOfStep,
            (Self::Measured(own), Self::Measured(others)) => Self::Measured(own.reduce(others)),
            _ => Self::Skipped,
        }
    }
}

impl Message {
    fn read(from: u32, bytes: &[u8]) -> Option<Self> {
        let (label, rest) = Label::read_from_prefix(bytes).ok()?;
        let body = match label.kind {
            0 => Body::Measured(Durations::read(rest)?),
            1 => Body::Skipped,
            _ => Body::OutOfStep,
        };
        Some(Self { from, label, body })
    }
}

/// One of this member's batches, from its posting to its answer.
struct Round {
    label: Label,
    samples: Vec<Sample>,
    own: Option<Durations>,
    /// What went up, once it has. Only a top keeps the durations, to join them with the other top's.
    sent: Option<Body>,
}

/// This member's side of one communicator.
struct Channel {
    id: u32,
    tree: Neighbours,
    /// In the order of their numbers.
    rounds: Vec<Round>,
    /// The latest batch that was posted or skipped.
    latest: u64,
    caused_ns: Nanos,
    is_out_of_step: bool,
}

pub struct Exchange<T> {
    pub transport: T,
    world_rank: u32,
    channels: FxHashMap<u64, Channel>,
    /// Messages that cannot be used yet, by key and in the order of their arrival.
    inboxes: FxHashMap<u64, Vec<Message>>,
    rounds: usize,
    instances: usize,
    max_instances: usize,
}

impl<T: Transport> Exchange<T> {
    pub fn new(transport: T, world_rank: u32) -> Self {
        Self {
            transport,
            world_rank,
            channels: FxHashMap::default(),
            inboxes: FxHashMap::default(),
            rounds: 0,
            instances: 0,
            max_instances: MAX_INSTANCES,
        }
    }

    /// Whether a batch of this member's has yet to be answered.
    pub fn is_busy(&self) -> bool {
        self.rounds > 0
    }

    pub fn lift_limits(&mut self) {
        self.max_instances = usize::MAX;
    }

    pub fn post(&mut self, membership: &Membership<'_>, batch: Taken, rate: Rate, book: &mut dyn FnMut(Outcome)) {
        if self.is_busy() {
            self.progress(book);
        }
        let (Taken { number, check, mut samples }, key) = (batch, membership.key);
        let channel = self.channels.entry(key).or_insert_with(|| Channel {
            id: membership.id,
            tree: membership.neighbours(),
            rounds: Vec::with_capacity(1),
            latest: number,
            caused_ns: Nanos::ZERO,
            is_out_of_step: false,
        });
        channel.latest = channel.latest.max(number);
        let (is_last, has_memory) = (number == Taken::LAST, self.instances + samples.len() <= self.max_instances);
        let fits = channel.rounds.is_empty() || (has_memory && channel.rounds.len() < MAX_ROUNDS);
        if is_last || (fits && !channel.is_out_of_step && number == channel.latest) {
            let is_measured = !is_last || has_memory;
            if !is_measured {
                samples = Vec::new();
            }
            let own = is_measured.then(|| Durations::of_one(self.world_rank, &samples, rate));
            (self.rounds, self.instances) = (self.rounds + 1, self.instances + samples.len());
            channel.rounds.push(Round { label: Label { key, number, check, kind: 0 }, samples, own, sent: None });
        }
        self.advance(key, book);
    }

    /// Takes in the messages that have arrived, and passes on what they complete.
    pub fn progress(&mut self, book: &mut dyn FnMut(Outcome)) {
        while let Some((from, bytes)) = self.transport.receive() {
            if let Some(message) = Message::read(from, &bytes) {
                let key = message.label.key;
                self.inboxes.entry(key).or_default().push(message);
                self.advance(key, book);
            }
        }
    }

    /// Ends the job's exchange. A last batch that is still unanswered has a member that counted no call at all, or
    /// one that stopped; whether the members were in step is then unknown.
    pub fn abandon(&mut self, book: &mut dyn FnMut(Outcome)) {
        for (_, mut channel) in self.channels.drain() {
            channel.take_back(book);
        }
    }

    fn advance(&mut self, key: u64, book: &mut dyn FnMut(Outcome)) {
        let Some(channel) = self.channels.get_mut(&key) else { return };
        let mut inbox = self.inboxes.remove(&key).unwrap_or_default();
        let mut index = 0;
        while index < channel.rounds.len() {
            let Some(result) = channel.step(index, &mut inbox, &mut self.transport) else {
                index += 1;
                continue;
            };
            let round = channel.rounds.remove(index);
            (self.rounds, self.instances) = (self.rounds - 1, self.instances - round.samples.len());
            channel.conclude(round, result, self.world_rank, book);
        }
        channel.turn_down_skipped(&mut inbox, &mut self.transport);
        if channel.latest == Taken::LAST && channel.rounds.is_empty() {
            self.channels.remove(&key);
        }
        if !inbox.is_empty() {
            self.inboxes.insert(key, inbox);
        }
    }
}

/// Takes out a neighbour's message about one batch.
fn take(inbox: &mut Vec<Message>, from: u32, number: u64) -> Option<Message> {
    let index = inbox.iter().position(|message| message.from == from && message.label.number == number)?;
    Some(inbox.remove(index))
}

/// Whether a neighbour, which sends in order, has sent this batch. `None` while it has not got that far.
fn has_sent(inbox: &[Message], from: u32, number: u64) -> Option<bool> {
    let next = inbox.iter().find(|message| message.from == from && message.label.number >= number)?;
    Some(next.label.number == number)
}

impl Channel {
    /// Answers the children's messages about batches that this member has skipped, or has found skipped.
    fn turn_down_skipped(&self, inbox: &mut Vec<Message>, transport: &mut impl Transport) {
        inbox.retain(|Message { from, label, .. }| {
            let is_wanted =
                label.number > self.latest || self.rounds.iter().any(|round| round.label.number == label.number);
            if !is_wanted && *from != self.tree.above {
                transport.send(*from, Body::Skipped.message(*label));
            }
            is_wanted
        });
    }

    /// Takes a round as far as it can go. The answer is its result, once it has one and the children have been told.
    fn step(&mut self, index: usize, inbox: &mut Vec<Message>, transport: &mut impl Transport) -> Option<Body> {
        let (Neighbours { children, above, is_top }, round) = (&self.tree, &mut self.rounds[index]);
        let (label, number) = (round.label, round.label.number);
        if round.sent.is_none() {
            let is_skipped_by = |neighbour: &u32| has_sent(inbox, *neighbour, number) == Some(false);
            if children.iter().any(is_skipped_by) || (*is_top && is_skipped_by(above)) {
                return Some(Body::Skipped);
            }
            children.iter().try_for_each(|child| has_sent(inbox, *child, number).map(drop))?;
            let own = if self.is_out_of_step {
                Body::OutOfStep
            } else {
                round.own.clone().map_or(Body::Skipped, Body::Measured)
            };
            let parts = children.iter().filter_map(|child| take(inbox, *child, number));
            let subtree = parts.fold(own, |body, part| body.reduce(label.check, part));
            transport.send(*above, subtree.message(label));
            round.sent = Some(if *is_top { subtree } else { Body::Skipped });
        }
        let result = match take(inbox, *above, number) {
            Some(other_half) if *is_top => round.sent.take()?.reduce(label.check, other_half),
            Some(answer) => answer.body,
            None if *is_top && has_sent(inbox, *above, number).is_some() => Body::Skipped,
            None => return None,
        };
        for child in children.iter().rev() {
            transport.send(*child, result.message(label));
        }
        Some(result)
    }

    fn conclude(&mut self, round: Round, result: Body, world_rank: u32, book: &mut dyn FnMut(Outcome)) {
        match (result, round.own) {
            (Body::OutOfStep, _) => self.take_back(book),
            (Body::Measured(all), Some(own)) if !self.is_out_of_step => {
                let caused_ns =
                    attribute(&round.samples, &own, &all, world_rank, &mut |wait| book(Outcome::Waited(wait)));
                self.caused_ns += caused_ns;
                book(Outcome::CausedNs(caused_ns));
            }
            _ => {}
        }
    }

    fn take_back(&mut self, book: &mut dyn FnMut(Outcome)) {
        if !std::mem::replace(&mut self.is_out_of_step, true) {
            book(Outcome::OutOfStep { id: self.id, caused_ns: self.caused_ns });
        }
    }
}
