//! Settles batches of sync times among a communicator's members.
//!
//! This is done by point-to-point messages on the private communicator, in a binomial tree. A reduction on the
//! program's communicator could match one of the program's own if a rank miscounted, and change its result. Here a
//! miscount runs into a deadline, after which that communicator keeps its estimates.

use super::CHANNEL;
use super::patience::{self, Patience};
use crate::abi::mail::{Mail, Progress, Transfer};
use crate::failure::debug;
use crate::os::clock;
use crate::record::Shard;
use crate::record::ledger::add_shared;
use crate::routines::{Class, Routine};
use crate::semantics::batch::Columns;
use crate::semantics::communicators::{self, Comm};
use crate::semantics::summary::Summary;
use fpmpi_profile::ledger::layout::peer;
use fpmpi_profile::model::SyncMethod;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(2);
/// After this many missed deadlines a rank stops settling altogether.
const MAX_MISSES: u32 = 3;
/// How long a wait lasts before it looks for word that a neighbour has given up.
const SUSPICION: Duration = Duration::from_millis(1);
/// Every MPI has the tags below this. A batch uses an even one, and the next to give up; the merge uses the last.
pub const TAGS: i32 = 1 << 15;

/// The room, in instances, of the pool in which freed communicators wait for Finalize.
const POOL_INSTANCES: usize = 64 << 10;
const VETO_BITS: u64 = 1 << 16;

/// What a routine's wait is taken from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The call's own duration.
    Batch,
    /// The duration of a barrier before it.
    Barrier,
}

pub fn is_open() -> bool {
    CHANNEL.get().is_some()
}

/// How a routine takes part. It is fixed at start-up and the same on every rank.
pub fn method(routine: &Routine) -> Option<Method> {
    let options = &CHANNEL.get()?.options;
    let method = match (routine.class, options.sync_method) {
        (Class::Synchronizing, SyncMethod::Batch) if options.sync => Method::Batch,
        (Class::Synchronizing, SyncMethod::Barrier) if options.sync => Method::Barrier,
        (Class::Rooted | Class::Scan, _) if options.sync_rooted => Method::Barrier,
        _ => return None,
    };
    options.excluded.iter().all(|name| name != routine.name).then_some(method)
}

static MISSES: AtomicU32 = AtomicU32::new(0);
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
/// Operations that a batch left behind when it was given up.
static LEFTOVERS: Mutex<Vec<Transfer>> = Mutex::new(Vec::new());

/// A member's neighbours in the tree. The two halves of the tree have no common root: their tops swap results.
#[derive(Debug, PartialEq, Eq)]
struct Neighbours {
    children: Vec<u32>,
    above: u32,
    is_top: bool,
}

fn neighbours(member: u32, size: u32) -> Neighbours {
    let half = size.next_power_of_two() / 2;
    let is_top = member.is_multiple_of(half);
    let span = if is_top { half } else { 1 << member.trailing_zeros() };
    let children = (0..span.ilog2()).map(|level| member + (1 << level)).filter(|child| *child < size).collect();
    Neighbours { children, above: member ^ span, is_top }
}

/// One batch on its way through the tree.
struct Round<'a> {
    mail: &'a Mail,
    comm: &'a Comm,
    tag: i32,
    deadline: Duration,
    sends: Vec<Transfer>,
}

impl Round<'_> {
    fn world_rank(&self, member: u32) -> u32 {
        self.comm.members.world_rank(member) as u32
    }

    fn send(&mut self, member: u32, tag: i32, message: Vec<u8>) {
        self.sends.push(self.mail.send(self.world_rank(member), tag, message));
    }

    fn has_word_of_giving_up(&self) -> bool {
        self.mail.probe(None, Some(self.tag + 1)).is_some()
    }

    fn wait(&self, transfer: &mut Transfer) -> bool {
        patience::wait_while(transfer, |waited| {
            MISSES.fetch_add((waited >= self.deadline).into(), Relaxed);
            waited < SUSPICION || (waited < self.deadline && !self.has_word_of_giving_up())
        })
    }

    /// A member's message, if it comes in time.
    fn receive(&self, member: u32, room: Vec<u8>) -> Option<Vec<u8>> {
        let mut transfer = self.mail.receive(self.world_rank(member), self.tag, room);
        if !self.wait(&mut transfer) {
            transfer.cancel();
            LEFTOVERS.lock().push(transfer);
            return None;
        }
        transfer.into_buffer()
    }

    /// Adds the summary of a member and of those below it.
    fn add_from(&self, member: u32, summary: &mut Summary) -> Option<()> {
        let is_alone = neighbours(member, self.comm.shape.size).children.is_empty();
        summary.add(&self.receive(member, summary.room(is_alone))?, is_alone.then_some(member))
    }

    fn reduce(&mut self, tree: &Neighbours, mut summary: Summary) -> Option<Summary> {
        tree.children.iter().try_for_each(|child| self.add_from(*child, &mut summary))?;
        // A member that was a call ahead has given up before it let us get here, and its message is about other calls.
        if !tree.children.is_empty() && self.has_word_of_giving_up() {
            return None;
        }
        self.send(tree.above, self.tag, summary.message());
        if tree.is_top {
            self.add_from(tree.above, &mut summary)?;
        } else {
            summary.replace(&self.receive(tree.above, summary.room(false))?)?;
        }
        if self.has_word_of_giving_up() {
            return None;
        }
        tree.children.iter().rev().for_each(|child| self.send(*child, self.tag, summary.message()));
        // A large message moves only while its sender is in MPI.
        let mut sends = std::mem::take(&mut self.sends);
        sends.retain_mut(|send| !self.wait(send));
        self.sends = sends;
        self.sends.is_empty().then_some(summary)
    }
}

fn settle(shard: &Shard, comm: &Comm, deadline: Duration) {
    let Some(channel) = CHANNEL.get().filter(|_| !comm.has_stopped_settling.load(Relaxed)) else { return };
    let (tree, rate) = (neighbours(comm.shape.rank, comm.shape.size), shard.recorder.rate());
    let tag = (comm.key % (TAGS as u64 / 2 - 1)) as i32 * 2;
    let mut round = Round { mail: &channel.mail, comm, tag, deadline, sends: Vec::new() };
    let columns = comm.batch.columns(rate);
    if MISSES.load(Relaxed) < MAX_MISSES
        && let Some(all) = round.reduce(&tree, columns.summary(comm.key, comm.shape.rank))
    {
        return book(shard, comm, columns, all);
    }
    debug(|| {
        format!("the ranks of a communicator of {} are out of step; its sync times stay estimates", comm.shape.size)
    });
    comm.has_stopped_settling.store(true, Relaxed);
    HAS_GIVEN_UP.store(true, Relaxed);
    tree.children.iter().chain([&tree.above]).for_each(|member| round.send(*member, tag + 1, Vec::new()));
    LEFTOVERS.lock().append(&mut round.sends);
}

/// Replaces estimates with measurements.
fn book(shard: &Shard, comm: &Comm, own: Columns<'_>, all: Summary) {
    let caused_ns = own.judge(all, comm.shape.rank, comm.shape.size, &mut |verdict| {
        let late = verdict.late.map_or(peer::NONE, |member| shard.world_rank(Some(comm), member as i32));
        let ns = (verdict.wait_ns + 0.5) as u64;
        let waiting = shard.waiting(verdict.cell.into(), late, ns);
        waiting.withdrawn_ticks.add(verdict.estimate_ticks);
        waiting.measured_ns.add(ns);
        waiting.measured_calls.add(verdict.calls.into());
    });
    add_shared(&shard.recorder.ledger.header.caused_wait_ns, caused_ns.round() as u64);
}

/// Settles a batch that a call of `call_ticks` has filled. Members may leave a long call far apart.
#[cold]
pub fn full_batch(shard: &Shard, comm: &Comm, call_ticks: u64) {
    let start = clock::ticks();
    settle(shard, comm, DEADLINE + Duration::from_nanos(shard.rate.get().ns(call_ticks)));
    comm.batch.clear();
    add_shared(&shard.recorder.ledger.header.settling_ticks, clock::ticks().saturating_sub(start));
}

/// The remainders of freed communicators.
struct Pool {
    comms: Vec<Arc<Comm>>,
    instances: usize,
    /// A bit for each hash of a communicator that this rank will not settle, so that no other waits for it.
    vetoes: Vec<u8>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { comms: Vec::new(), instances: 0, vetoes: Vec::new() });

/// Freed communicators have bits of their own, so that a crowd of them cannot veto the world.
fn veto_bit(comm: &Comm, is_freed: bool) -> (usize, u8) {
    let bit = (comm.key >> 20) % (VETO_BITS / 2) * 2 + u64::from(is_freed);
    (bit as usize / 8, 1 << (bit % 8))
}

impl Pool {
    fn veto(&mut self, comm: &Comm, is_freed: bool) {
        let (byte, bit) = veto_bit(comm, is_freed);
        self.vetoes.resize(VETO_BITS as usize / 8, 0);
        self.vetoes[byte] |= bit;
    }
}

/// Keeps a freed communicator's last instances for Finalize. Sending anything inside `MPI_Comm_free` is not safe.
pub fn keep_remainder(comm: &Arc<Comm>) {
    let (mut pool, instances) = (POOL.lock(), comm.batch.capacity());
    let is_full = pool.instances + instances > POOL_INSTANCES;
    if comm.has_stopped_settling.load(Relaxed) || (is_full && comm.batch.len() > 0) {
        pool.veto(comm, true);
    } else if comm.batch.len() > 0 {
        pool.instances += instances;
        pool.comms.push(comm.clone());
    }
}

/// This rank's vetoes, for the ranks to unite before [`remainders`].
pub fn vetoes() -> Vec<u8> {
    let mut pool = POOL.lock();
    pool.vetoes.resize(VETO_BITS as usize / 8, 0);
    let has_stopped = |comm: &&Arc<Comm>| comm.has_stopped_settling.load(Relaxed);
    communicators::all().iter().filter(has_stopped).for_each(|comm| pool.veto(comm, false));
    std::mem::take(&mut pool.vetoes)
}

/// Settles what is left at Finalize. All ranks go in the order of the keys, so none waits in a cycle.
pub fn remainders(shard: &Shard, vetoes: &[u8]) {
    let freed = std::mem::take(&mut POOL.lock().comms).into_iter().map(|comm| (comm, true));
    let mut comms: Vec<_> = freed.chain(communicators::all().into_iter().map(|comm| (comm, false))).collect();
    comms.retain(|(comm, is_freed)| {
        let (byte, bit) = veto_bit(comm, *is_freed);
        comm.batch.len() > 0 && vetoes[byte] & bit == 0
    });
    comms.sort_by_key(|(comm, _)| comm.key);
    comms.iter().for_each(|(comm, _)| settle(shard, comm, DEADLINE));
}

/// Receives what batches that were given up left in flight, which some MPIs would complain of. All ranks call this.
pub fn clear_leftovers(mail: &Mail) -> Option<()> {
    if patience::wait(mail.unite(vec![HAS_GIVEN_UP.load(Relaxed).into()]))? == [0] {
        return Some(());
    }
    let drain = || {
        while let Some(envelope) = mail.probe(None, None).filter(|envelope| envelope.tag != TAGS - 1) {
            patience::wait(mail.receive(envelope.source, envelope.tag, vec![0; envelope.bytes]));
        }
    };
    let (mut leftovers, patience) = (std::mem::take(&mut *LEFTOVERS.lock()), Patience::new());
    while !leftovers.is_empty() {
        drain();
        leftovers.retain_mut(|transfer| transfer.test() == Progress::Pending);
        patience.pause();
    }
    patience::wait_while(&mut mail.barrier(), |_| {
        drain();
        true
    });
    drain();
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_joins_every_member_once() {
        for size in 2..70 {
            let trees: Vec<_> = (0..size).map(|member| neighbours(member, size)).collect();
            assert_eq!(trees.iter().filter(|tree| tree.is_top).count(), 2, "{size}");
            assert_eq!(trees.iter().map(|tree| tree.children.len()).sum::<usize>(), size as usize - 2, "{size}");
            for (member, tree) in (0..size).zip(&trees) {
                let above = &trees[tree.above as usize];
                let is_joined =
                    if tree.is_top { above.is_top && above.above == member } else { above.children.contains(&member) };
                assert!(is_joined, "member {member} of {size}");
            }
        }
    }
}
