//! Ranks that are stuck on point-to-point messages.

use super::{RankState, call_with_callers, capitalized, groups, stack_of, state_of, stuck_call};
use crate::ledger::layout::AWAITED;
use crate::model::{Call, Kind, Profile, Rank};
use crate::names::Names;
use crate::words;
use std::collections::{BTreeMap, BTreeSet};

/// A cycle is spelled out for this many of its ranks.
const MAX_CYCLE_STEPS: usize = 6;

/// One message that a stuck call needs.
#[derive(Clone, Copy)]
struct Need {
    receives: bool,
    /// `None` for any source.
    peer: Option<u32>,
    tag: Option<u32>,
}

impl Need {
    /// Whether this receive of `receiver` names the sender of a send, whatever their tags.
    fn addresses(&self, receiver: u32, send: &Self, sender: u32) -> bool {
        self.receives && !send.receives && send.peer == Some(receiver) && self.peer.is_none_or(|peer| peer == sender)
    }

    fn takes_tag_of(&self, send: &Self) -> bool {
        self.tag.is_none() || send.tag.is_none() || self.tag == send.tag
    }
}

struct Waiter<'a> {
    rank: &'a Rank,
    call: &'a Call,
    needs: Vec<Need>,
}

impl<'a> Waiter<'a> {
    fn new(rank: &'a Rank, call: &'a Call) -> Option<Self> {
        let need =
            |receives, peer: Option<u32>, any, tag| (any || peer.is_some()).then_some(Need { receives, peer, tag });
        let needs: Vec<Need> = match call.kind {
            Kind::Send | Kind::Receive | Kind::SendReceive | Kind::Probe => {
                need(call.kind != Kind::Send, call.peer, call.any_source, call.tag).into_iter().collect()
            }
            // The request of a nonblocking collective has a root for a peer, and no tag.
            _ => (call.requests.iter().filter(|request| request.receives || request.tag.is_some()))
                .filter_map(|request| need(request.receives, request.peer, request.any_source, request.tag))
                .collect(),
        };
        (!needs.is_empty()).then_some(Self { rank, call, needs })
    }

    /// The rank that it is certainly waiting for. Of several requests, any may have completed unseen; and an exchange
    /// shows only its source.
    fn sole_peer(&self) -> Option<u32> {
        let all_known = self.call.kind != Kind::SendReceive && self.call.request_count <= self.needs.len() as u64;
        self.needs[0].peer.filter(|&peer| all_known && self.needs.iter().all(|need| need.peer == Some(peer)))
    }

    fn waits_in(&self, names: &Names) -> String {
        format!("rank {} waits in {}", self.rank.rank, call_with_callers(names, self.call, stack_of(self.rank)))
    }
}

pub struct Waits<'a> {
    profile: &'a Profile,
    names: &'a Names<'a>,
    waiters: BTreeMap<u32, Waiter<'a>>,
}

impl<'a> Waits<'a> {
    pub fn of(names: &'a Names<'a>) -> Self {
        let profile = names.profile;
        let waiter = |rank: &'a Rank| Some((rank.rank, Waiter::new(rank, stuck_call(profile, rank)?)?));
        Self { profile, names, waiters: profile.ranks.iter().filter_map(waiter).collect() }
    }

    /// Whether the peer is waiting for the other end of the same message, which then cannot be what holds them.
    fn is_met(&self, rank: u32, need: &Need) -> bool {
        let Some((&peer, other)) = need.peer.and_then(|peer| self.waiters.get_key_value(&peer)) else { return false };
        other.needs.iter().any(|theirs| {
            (need.addresses(rank, theirs, peer) && need.takes_tag_of(theirs))
                || (theirs.addresses(peer, need, rank) && theirs.takes_tag_of(need))
        })
    }

    /// Senders and receivers that are stuck on each other, with what differs between them.
    fn mismatches(&self) -> impl Iterator<Item = (&Waiter<'a>, &Waiter<'a>, String)> {
        self.waiters.iter().filter_map(|(&rank, sender)| {
            sender.needs.iter().find_map(|send| {
                let receiver = self.waiters.get(&send.peer?)?;
                let at = receiver.rank.rank;
                let open = |need: &&Need| need.addresses(at, send, rank) && !self.is_met(at, need);
                let difference = if self.is_met(rank, send) {
                    let (ours, theirs) = sender.call.communicator.as_ref().zip(receiver.call.communicator.as_ref())?;
                    (ours != theirs && !send.receives).then(|| "The communicators differ".into())?
                } else {
                    let wanted = receiver.needs.iter().find(open)?.tag?;
                    format!("The tags differ, {} sent and {wanted} expected", send.tag?)
                };
                Some((sender, receiver, difference))
            })
        })
    }

    pub fn wrong_tags(&self) -> Vec<String> {
        let (mut causes, mut explained) = (Vec::new(), BTreeSet::new());
        for (sender, receiver, difference) in self.mismatches() {
            causes.push(format!(
                "{difference}: {}, but {}.",
                sender.waits_in(self.names),
                receiver.waits_in(self.names)
            ));
            explained.insert(receiver.rank.rank);
        }
        // A small send completes at once, and its rank moves on. The counts still show that nobody took the message.
        let mut senders = BTreeMap::<u32, Vec<(u32, u64)>>::new();
        for edge in self.profile.edges.iter().filter(|edge| self.waiters.contains_key(&edge.to)) {
            senders.entry(edge.to).or_default().push((edge.from, edge.messages));
        }
        senders.retain(|rank, _| self.profile.edge_block == 1 && !explained.contains(rank));
        causes.extend(senders.iter().filter_map(|(rank, senders)| self.unclaimed(&self.waiters[rank], senders)));
        causes
    }

    fn unclaimed(&self, receiver: &Waiter, senders: &[(u32, u64)]) -> Option<String> {
        let (rank, [need]) = (receiver.rank, &receiver.needs[..]) else { return None };
        let wanted = need.tag.filter(|_| need.receives && receiver.call.kind != Kind::SendReceive)?;
        // Receives that were not recorded, or that are still pending elsewhere, may have taken any number.
        let all_recorded = !rank.paused && self.profile.job.options.excluded.is_empty();
        let pending = rank.pending_requests.saturating_sub(receiver.call.requests.len() as u64);
        let taken = rank.unfinished.as_ref().filter(|_| all_recorded)?.receives.saturating_add(pending);
        let sent = senders.iter().map(|&(_, messages)| messages).fold(0, u64::saturating_add);
        let left = sent.checked_sub(taken).filter(|&left| left > 0)?;

        let mut awaited = senders.iter().filter(|&&(from, _)| need.peer.is_none_or(|peer| peer == from)).peekable();
        awaited.peek()?;
        let last_send = awaited.find_map(|&(from, _)| {
            let sent = &self.profile.last_sends[self.profile.last_sends.partition_point(|sent| sent.rank < from)..];
            let sent =
                sent.iter().take_while(|sent| sent.rank == from).find(|sent| sent.call.peer == Some(rank.rank))?;
            (sent.call.tag != Some(wanted)).then_some(sent)
        });
        let untaken = format!("has not received {} sent to it", words::counted(left, "message"));
        Some(match last_send {
            Some(sent) => format!(
                "The tags {}differ: {}, and {untaken}; the last from rank {} was {}.",
                if senders.len() > 1 { "probably " } else { "" },
                receiver.waits_in(self.names),
                sent.rank,
                words::call(&sent.call),
            ),
            None if senders.len() > 1 && need.peer.is_some() => return None,
            None => {
                format!("A tag or communicator is probably wrong: {}, and {untaken}.", receiver.waits_in(self.names))
            }
        })
    }

    /// For each rank, one rank that it waits for, where that can be told.
    fn successors(&self) -> BTreeMap<u32, (u32, bool)> {
        let open = |(&rank, waiter): (&u32, &Waiter)| {
            (rank, waiter.needs.iter().filter(|need| !self.is_met(rank, need)).copied().collect::<Vec<_>>())
        };
        let open: BTreeMap<u32, Vec<Need>> = self.waiters.iter().map(open).collect();

        // Whoever may be waiting for a rank that is not stuck on a message need not be in a deadlock.
        let (mut awaited_by, mut pending) = (BTreeMap::<u32, Vec<u32>>::new(), Vec::new());
        for (&rank, needs) in &open {
            for need in needs {
                match need.peer.filter(|peer| open.get(peer).is_some_and(|needs| !needs.is_empty())) {
                    Some(peer) => awaited_by.entry(peer).or_default().push(rank),
                    None => pending.push(rank),
                }
            }
        }
        let mut hopeful = BTreeSet::new();
        while let Some(rank) = pending.pop() {
            hopeful.insert(rank);
            pending.extend(awaited_by.remove(&rank).into_iter().flatten());
        }
        // An exchange may be held by its destination, which the ledger does not show.
        let all_wait = open.len() == self.profile.job.ranks as usize;
        let trusted = |rank: &u32| {
            let waiter = &self.waiters[rank];
            let hidden = waiter.call.kind == Kind::SendReceive || waiter.call.request_count > AWAITED as u64;
            waiter.sole_peer().is_some() || (!hopeful.contains(rank) && (all_wait || !hidden))
        };
        let successor = |(&rank, needs): (&u32, &Vec<Need>)| {
            let need = needs.iter().find(|need| need.receives).or(needs.first())?;
            Some((rank, (need.peer?, need.receives)))
        };
        open.iter().filter(|(rank, _)| trusted(rank)).filter_map(successor).collect()
    }

    pub fn cycles(&self) -> Vec<String> {
        let mut successors = self.successors();
        for (sender, _, _) in self.mismatches() {
            successors.remove(&sender.rank.rank);
        }
        let mut causes = Vec::new();
        while let Some(mut rank) = successors.keys().next().copied() {
            let mut path = Vec::new();
            while let Some((next, receives)) = successors.remove(&rank) {
                path.push((rank, receives));
                rank = next;
            }
            if let Some(start) = path.iter().position(|&(earlier, _)| earlier == rank) {
                causes.push(self.describe_cycle(&path[start..]));
            }
        }
        causes
    }

    fn describe_cycle(&self, cycle: &[(u32, bool)]) -> String {
        let of = match cycle.iter().filter(|&&(_, receives)| receives).count() {
            0 => "sends, which MPI need not buffer",
            receives if receives == cycle.len() => "receives",
            _ => "sends and receives",
        };
        let ranks = words::ranges_of(cycle.iter().map(|&(rank, _)| rank).collect::<BTreeSet<_>>());
        let steps: Vec<_> =
            cycle.iter().take(MAX_CYCLE_STEPS).map(|(rank, _)| self.waiters[rank].waits_in(self.names)).collect();
        let more = if cycle.len() > MAX_CYCLE_STEPS { "; and so on" } else { "" };
        format!("Deadlock of {} in a cycle of {of}: {}{more}.", words::ranks(&ranks), steps.join("; "))
    }

    /// Ranks that are awaited, and are not in a blocking call themselves.
    pub fn idle_peers(&self) -> Vec<String> {
        let mut awaited_by = BTreeMap::<u32, BTreeSet<u32>>::new();
        for (&rank, waiter) in &self.waiters {
            for peer in waiter.needs.iter().filter_map(|need| need.peer) {
                awaited_by.entry(peer).or_default().insert(rank);
            }
        }
        let cause = |(peer, waiters): (u32, BTreeSet<u32>)| {
            let there = match self.profile.rank(peer).map(|rank| (rank, state_of(self.profile, rank))) {
                None => "left no ledger".into(),
                Some((_, RankState::Finalized)) => "had gone on to MPI_Finalize".into(),
                Some((_, RankState::Inside(_))) => return None,
                Some((rank, _)) => {
                    format!("did not answer ({})", groups(self.names, [rank].into_iter()).first()?.state)
                }
            };
            let first = &self.waiters[waiters.first()?];
            let who = match waiters.len() {
                1 => format!("{}, for", first.waits_in(self.names)),
                _ => format!("{} wait for", words::ranks(&words::ranges_of(waiters))),
            };
            Some(capitalized(&format!("{who} rank {peer}, which {there}.")))
        };
        awaited_by.into_iter().filter_map(cause).collect()
    }
}
