//! Sync time without barriers.
//!
//! The last rank to arrive at a synchronizing collective spends the least time in it. So a rank's wait is its
//! duration less the shortest, and the rank with the shortest is the one that all waited for. Members keep their
//! durations and compare a batch of them at a time; no clocks need agree.

use crate::os::clock::Rate;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::Word;
use std::sync::OnceLock;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

const LENGTH: usize = 1024;
const CHUNK: usize = 64;

const RANK_BITS: u32 = 23;
/// The largest communicator that can settle.
pub const MAX_MEMBERS: u32 = 1 << RANK_BITS;
/// A shortest duration of 36 minutes or more does not fit beside its rank, and stays an estimate.
const TOO_LONG_NS: u64 = u64::MAX >> RANK_BITS;

/// One rank's part in one collective call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance {
    pub ticks: u64,
    /// The waiting that was booked when the call ended.
    pub estimate_ticks: u64,
    /// The other fields, in one word.
    rest: u64,
}

impl Instance {
    /// `cell` is 0 if its waiting is not recorded. `synchronizes` if this rank could not leave before all had entered.
    #[inline(always)]
    pub fn new(ticks: u64, estimate_ticks: u64, cell: u32, routine: RoutineId, synchronizes: bool) -> Self {
        Self { ticks, estimate_ticks, rest: u64::from(cell) | (routine as u64) << 32 | u64::from(synchronizes) << 63 }
    }

    pub fn cell(self) -> u32 {
        self.rest as u32
    }

    fn routine(self) -> u16 {
        (self.rest >> 32) as u16
    }

    fn synchronizes(self) -> bool {
        self.rest >> 63 != 0
    }
}

/// A communicator's instances since it last settled. MPI orders a communicator's collectives, so there is one writer.
#[derive(Default)]
pub struct Batch {
    length: Word,
    number: Word,
    /// Memory is taken as it is needed, since most communicators see few collectives.
    chunks: [OnceLock<Box<[[Word; 3]; CHUNK]>>; LENGTH / CHUNK],
}

impl Batch {
    /// Whether the batch is now full, and must be taken.
    #[inline(always)]
    pub fn push(&self, instance: Instance) -> bool {
        let index = self.length.get() as usize % LENGTH;
        let chunk = self.chunks[index / CHUNK].get_or_init(|| Box::new([(); CHUNK].map(|()| Default::default())));
        let [ticks, estimate, rest] = &chunk[index % CHUNK];
        ticks.set(instance.ticks);
        estimate.set(instance.estimate_ticks);
        rest.set(instance.rest);
        self.length.set(index as u64 + 1);
        index + 1 == LENGTH
    }

    pub fn len(&self) -> usize {
        self.length.get() as usize
    }

    /// How many instances it has memory for.
    pub fn capacity(&self) -> usize {
        self.chunks.iter().map_while(OnceLock::get).count() * CHUNK
    }

    /// Empties the batch, and gives its number and its instances.
    pub fn take(&self) -> (u64, Vec<Instance>) {
        let mut instances = Vec::with_capacity(self.len());
        for chunk in self.chunks.iter().map_while(OnceLock::get) {
            let wanted = (self.len() - instances.len()).min(CHUNK);
            instances.extend(chunk[..wanted].iter().map(|[ticks, estimate, rest]| Instance {
                ticks: ticks.get(),
                estimate_ticks: estimate.get(),
                rest: rest.get(),
            }));
        }
        self.length.set(0);
        self.number.add(1);
        (self.number.get(), instances)
    }
}

/// What some members know of one instance. The first of a message is its label instead.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Summary {
    /// The shortest duration plus one, above the member that had it; 0 if some member did not synchronize.
    shortest: U64,
    total_ns: U64,
}

/// The result of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub wait_ns: u64,
    /// The member that came last.
    pub late: u32,
    /// The waits of all members together.
    pub total_wait_ns: u64,
}

fn summaries(message: &[u8]) -> &[Summary] {
    <[Summary]>::ref_from_bytes(message).unwrap_or_default()
}

/// One member's message. Its label shows which calls it is about, so members that are out of step do not combine.
pub fn encode(key: u64, number: u64, instances: &[Instance], member: u32, rate: Rate) -> Vec<u8> {
    let mut message = vec![0; (instances.len() + 1) * size_of::<Summary>()];
    let Ok([label, summaries @ ..]) = <[Summary]>::mut_from_bytes(&mut message) else { return Vec::new() };
    let mut check = number << 32 | instances.len() as u64;
    for (summary, instance) in summaries.iter_mut().zip(instances) {
        let ns = rate.ns(instance.ticks);
        let shortest =
            if instance.synchronizes() { (ns + 1).min(TOO_LONG_NS) << RANK_BITS | u64::from(member) } else { 0 };
        *summary = Summary { shortest: shortest.into(), total_ns: ns.into() };
        check = check.wrapping_mul(5).wrapping_add(instance.routine().into());
    }
    *label = Summary { shortest: key.into(), total_ns: check.into() };
    message
}

pub fn is_about_the_same(message: &[u8], other: &[u8]) -> bool {
    message.len() == other.len() && summaries(message).first() == summaries(other).first()
}

/// Adds another member's message about the same calls.
pub fn combine(message: &mut [u8], other: &[u8]) {
    let own = <[Summary]>::mut_from_bytes(message).unwrap_or_default();
    for (own, other) in own.iter_mut().zip(summaries(other)).skip(1) {
        own.shortest = own.shortest.get().min(other.shortest.get()).into();
        own.total_ns = own.total_ns.get().wrapping_add(other.total_ns.get()).into();
    }
}

/// This member's instances that can be judged by the message of all `members`. `rate` is the one given to `encode`.
pub fn verdicts<'a>(
    message: &'a [u8],
    instances: &'a [Instance],
    members: u32,
    rate: Rate,
) -> impl Iterator<Item = (&'a Instance, Verdict)> {
    instances.iter().zip(summaries(message).iter().skip(1)).filter_map(move |(instance, summary)| {
        let shortest_ns = Some(summary.shortest.get() >> RANK_BITS).filter(|ns| *ns != TOO_LONG_NS)?.checked_sub(1)?;
        let verdict = Verdict {
            wait_ns: rate.ns(instance.ticks).saturating_sub(shortest_ns),
            late: summary.shortest.get() as u32 % MAX_MEMBERS,
            total_wait_ns: summary.total_ns.get().wrapping_sub(shortest_ns.wrapping_mul(members.into())),
        };
        Some((instance, verdict))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::Reading;

    fn rate(ticks_per_ns: u64) -> Rate {
        Rate::between(Reading { ticks: 0, monotonic_ns: 0 }, Reading { ticks: ticks_per_ns, monotonic_ns: 1 })
    }

    fn instance(ticks: u64) -> Instance {
        Instance::new(ticks, 3, 7, 300, true)
    }

    #[test]
    fn a_batch_gives_back_what_it_was_given_and_starts_again() {
        let (batch, instances) = (Batch::default(), (0..LENGTH as u64).map(instance).collect::<Vec<_>>());
        let full: Vec<_> = instances.iter().map(|instance| batch.push(*instance)).collect();
        assert_eq!(full.iter().position(|full| *full), Some(LENGTH - 1));
        assert_eq!(batch.take(), (1, instances));
        batch.push(instance(5));
        assert_eq!(batch.take(), (2, vec![instance(5)]));
    }

    #[test]
    fn the_shortest_duration_names_the_late_member_whatever_the_clocks() {
        let idle = Instance::new(2, 3, 7, 300, false);
        let own = [instance(500), instance(900)];
        let mut message = encode(1, 1, &own, 0, rate(1));
        combine(&mut message, &encode(1, 1, &[instance(200), idle], 1, rate(2)));
        combine(&mut message, &encode(1, 1, &[instance(1200), instance(1200)], 2, rate(4)));
        let judged: Vec<_> = verdicts(&message, &own, 3, rate(1)).map(|(_, verdict)| verdict).collect();
        assert_eq!(judged, [Verdict { wait_ns: 400, late: 1, total_wait_ns: 600 }]);
    }

    #[test]
    fn members_that_are_out_of_step_do_not_agree() {
        let message = |key, number, instances: &[Instance]| encode(key, number, instances, 0, rate(1));
        let own = message(1, 1, &[instance(5)]);
        assert!(is_about_the_same(&own, &message(1, 1, &[instance(9)])));
        let other_routine = Instance::new(5, 3, 7, 2, true);
        for other in [message(2, 1, &[instance(5)]), message(1, 2, &[instance(5)]), message(1, 1, &[other_routine])] {
            assert!(!is_about_the_same(&own, &other));
        }
    }
}
