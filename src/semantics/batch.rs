//! Sync time without barriers.
//!
//! The last rank to arrive at a synchronizing collective spends the least time in it. So a rank's wait is its
//! duration less the shortest, and the rank with the shortest is the one that all waited for. Members keep their
//! durations and compare a batch of them at a time; no clocks need agree.

use crate::os::clock::Rate;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::Word;
use std::sync::OnceLock;
use zerocopy::little_endian::{F32, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// As many as fit, at four bytes each, in a message that MPIs send without a handshake.
const LENGTH: usize = 960;
const CHUNK: usize = 64;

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

    #[inline(always)]
    fn ns(self, ns_per_tick: f32) -> f32 {
        self.ticks as i64 as f32 * ns_per_tick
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
    /// Whether the batch is now full, and must be settled and cleared.
    #[inline(always)]
    pub fn push(&self, instance: Instance) -> bool {
        let index = (self.length.get() as usize).min(LENGTH - 1);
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

    pub fn clear(&self) {
        self.length.set(0);
        self.number.add(1);
    }

    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize, Instance)) {
        let length = self.len();
        for (chunk, start) in self.chunks.iter().map_while(OnceLock::get).zip((0..length).step_by(CHUNK)) {
            for ([ticks, estimate, rest], index) in chunk.iter().zip(start..length) {
                visit(index, Instance { ticks: ticks.get(), estimate_ticks: estimate.get(), rest: rest.get() });
            }
        }
    }

    /// This member's summary of the communicator with this key.
    pub fn summary(&self, key: u64, member: u32, rate: Rate) -> Summary {
        let mut summary = Summary(vec![0; size_of::<Label>() + 3 * 4 * self.len()]);
        let (parts, ns_per_tick) = (summary.parts(), rate.ns_per_tick());
        let mut check = self.number.get() << 32 | self.len() as u64;
        self.for_each(|index, instance| {
            let ns = if instance.synchronizes() { instance.ns(ns_per_tick) } else { UNSYNCHRONIZED };
            parts.shortest_ns[index] = ns.into();
            check = check.wrapping_mul(5).wrapping_add(instance.routine().into());
        });
        *parts.label = Label { key: key.into(), check: check.into(), lone_member: member.into() };
        summary
    }

    /// Visits the instances that can be judged by the summary of all `members`. `rate` is that of [`Batch::summary`].
    #[inline(always)]
    pub fn judge(&self, all: &mut Summary, members: u32, rate: Rate, mut visit: impl FnMut(Instance, Verdict)) {
        let (parts, ns_per_tick) = (all.parts(), rate.ns_per_tick());
        self.for_each(|index, instance| {
            let shortest_ns = parts.shortest_ns[index].get();
            if shortest_ns >= 0.0 {
                let wait_ns = instance.ns(ns_per_tick) - shortest_ns;
                let total_wait_ns = parts.total_ns[index].get() - shortest_ns * members as f32;
                visit(instance, Verdict { wait_ns, late: parts.late[index].get(), total_wait_ns });
            }
        });
    }
}

/// The duration of an instance in which some member need not have waited for the others.
const UNSYNCHRONIZED: f32 = -1.0;
const SEVERAL: u32 = u32::MAX;

/// Shows which calls a summary is about, so that members that are out of step do not combine theirs.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Label {
    key: U64,
    check: U64,
    /// The only member that it covers, or [`SEVERAL`]. A lone member's durations imply the other two columns.
    lone_member: U32,
}

/// What some members know of a batch: a label and three columns. Floats keep a duration to one part in ten million.
pub struct Summary(Vec<u8>);

struct Parts<'a> {
    label: &'a mut Label,
    shortest_ns: &'a mut [F32],
    /// The member that had the shortest.
    late: &'a mut [U32],
    total_ns: &'a mut [F32],
}

/// The result of one instance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub wait_ns: f32,
    /// The member that came last.
    pub late: u32,
    /// The waits of all members together.
    pub total_wait_ns: f32,
}

impl Summary {
    fn parts(&mut self) -> Parts<'_> {
        fn column<T: FromBytes + IntoBytes + KnownLayout>(bytes: &mut [u8]) -> &mut [T] {
            <[T]>::mut_from_bytes(bytes).unwrap_or_default()
        }
        let (label, columns) = Label::mut_from_prefix(&mut self.0).map_err(drop).expect("a summary has a label");
        let (shortest_ns, rest) = columns.split_at_mut(columns.len() / 3);
        let (late, total_ns) = rest.split_at_mut(shortest_ns.len());
        Parts { label, shortest_ns: column(shortest_ns), late: column(late), total_ns: column(total_ns) }
    }

    fn all_parts(&mut self) -> Parts<'_> {
        let parts = self.parts();
        let member = std::mem::replace(&mut parts.label.lone_member, SEVERAL.into());
        if member != SEVERAL {
            parts.late.fill(member);
            parts.total_ns.copy_from_slice(parts.shortest_ns);
        }
        parts
    }

    pub fn message(&mut self) -> &[u8] {
        let parts = self.parts();
        let columns = if parts.label.lone_member == SEVERAL { 3 } else { 1 };
        let bytes = size_of::<Label>() + columns * size_of_val(parts.shortest_ns);
        &self.0[..bytes]
    }

    /// Room for another member's message.
    pub fn room(&self) -> Vec<u8> {
        vec![0; self.0.len()]
    }

    /// The summary that has arrived in `room`, if it is about the same calls.
    pub fn accept(&self, room: Vec<u8>) -> Option<Self> {
        let subject = ..std::mem::offset_of!(Label, lone_member);
        (room.len() == self.0.len() && room[subject] == self.0[subject]).then_some(Self(room))
    }

    /// Adds other members' summary. Either order gives the same result.
    pub fn combine(&mut self, mut other: Self) {
        let (own, other) = (self.all_parts(), other.all_parts());
        let others = other.shortest_ns.iter().zip(&*other.late);
        for ((ns, late), (other_ns, other_late)) in own.shortest_ns.iter_mut().zip(own.late).zip(others) {
            let is_shorter =
                (other_ns.get() < ns.get()) | ((other_ns.get() == ns.get()) & (other_late.get() < late.get()));
            *late = if is_shorter { other_late.get() } else { late.get() }.into();
            *ns = if is_shorter { other_ns.get() } else { ns.get() }.into();
        }
        own.total_ns.iter_mut().zip(other.total_ns).for_each(|(ns, other_ns)| *ns = (ns.get() + other_ns.get()).into());
    }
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

    fn batch_of(instances: &[Instance]) -> Batch {
        let batch = Batch::default();
        instances.iter().for_each(|instance| _ = batch.push(*instance));
        batch
    }

    /// What `to` makes of the message from `from`.
    fn delivered(mut from: Summary, to: &Summary) -> Option<Summary> {
        let (mut room, message) = (to.room(), from.message());
        room.get_mut(..message.len())?.copy_from_slice(message);
        to.accept(room)
    }

    #[test]
    fn a_batch_gives_back_what_it_was_given_and_starts_again() {
        let (batch, instances) = (Batch::default(), (0..LENGTH as u64).map(instance).collect::<Vec<_>>());
        let contents = || {
            let mut contents = Vec::new();
            batch.for_each(|_, instance| contents.push(instance));
            contents
        };
        let full: Vec<_> = instances.iter().map(|instance| batch.push(*instance)).collect();
        assert_eq!(full.iter().position(|full| *full), Some(LENGTH - 1));
        assert_eq!(contents(), instances);
        batch.clear();
        batch.push(instance(5));
        assert_eq!(contents(), [instance(5)]);
    }

    #[test]
    fn the_shortest_duration_names_the_late_member_whatever_the_clocks() {
        let own = batch_of(&[instance(500), instance(900)]);
        let mut pair = batch_of(&[instance(1200), instance(1200)]).summary(1, 2, rate(4));
        let idle = batch_of(&[instance(200), Instance::new(2, 3, 7, 300, false)]).summary(1, 1, rate(2));
        pair.combine(delivered(idle, &pair).unwrap());
        let mut all = own.summary(1, 0, rate(1));
        all.combine(delivered(pair, &all).unwrap());
        let mut verdicts = Vec::new();
        own.judge(&mut all, 3, rate(1), |_, verdict| verdicts.push(verdict));
        assert_eq!(verdicts, [Verdict { wait_ns: 400.0, late: 1, total_wait_ns: 600.0 }]);
    }

    #[test]
    fn members_that_are_out_of_step_do_not_agree() {
        let own = batch_of(&[instance(5)]).summary(1, 0, rate(1));
        let agrees = |key, batch: Batch| delivered(batch.summary(key, 1, rate(1)), &own).is_some();
        assert!(agrees(1, batch_of(&[instance(9)])));
        assert!(!agrees(2, batch_of(&[instance(5)])));
        assert!(!agrees(1, batch_of(&[instance(5), instance(5)])));
        assert!(!agrees(1, batch_of(&[Instance::new(5, 3, 7, 2, true)])));
        let later = batch_of(&[]);
        later.clear();
        later.push(instance(5));
        assert!(!agrees(1, later));
    }
}
