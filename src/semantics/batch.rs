//! Sync time without barriers.
//!
//! The last rank to arrive at a synchronizing collective spends the least time in it. So a rank's wait is its
//! duration less the shortest, and the rank with the shortest is the one that all waited for. Members keep their
//! durations and compare a batch of them at a time; no clocks need agree.
//!
//! Whether one member or another was last is often a toss-up, so the loops here use masks where a branch would be
//! mispredicted, and the compiler turns them into vector code.

use super::summary::{Label, Summary, mask};
use crate::os::clock::Rate;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::Word;
use std::array::from_fn;
use std::sync::OnceLock;

/// As many as fit, at two bytes each, in a message that MPIs send without a handshake.
const LENGTH: usize = 1920;
const _: () = assert!(LENGTH < 2000, "the tests that fill a batch make 2,000 calls");
const CHUNK: usize = 64;
/// The short waits of a site are added up over this many instances at a time, which bounds the cost of many sites.
const SPAN: usize = 128;
/// A shorter wait is noise, and names nobody.
const NAMED_NS: f32 = 1000.0;
/// The duration of an instance in which this member need not have waited for the others.
const UNSYNCHRONIZED: f32 = -1.0;

// An instance's tag is its cell, its routine, and whether it has an estimate.
const CELL_BITS: u32 = crate::record::tally::MAX_CELLS.ilog2();
const CELL: u32 = (1 << CELL_BITS) - 1;
const ESTIMATED: u32 = 1 << 31;

/// One rank's part in one collective call.
#[derive(Clone, Copy)]
pub struct Instance {
    pub ticks: u64,
    /// The waiting that was booked when the call ended.
    pub estimate_ticks: u64,
    /// 0 if its waiting is not recorded.
    pub cell: u32,
    pub routine: RoutineId,
    /// This rank could not leave before all had entered.
    pub synchronizes: bool,
}

/// The measured waiting of one or more instances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub cell: u32,
    pub calls: u32,
    pub wait_ns: f32,
    /// The member that came last, if the wait is long enough to tell.
    pub late: Option<u32>,
    /// The estimate that it replaces.
    pub estimate_ticks: u64,
}

struct Chunk {
    /// Each is a tag above the bits of a duration in ticks, so that a usual call writes one word.
    samples: [Word; CHUNK],
    estimates: [Word; CHUNK],
}

impl Chunk {
    fn new() -> Box<Self> {
        Box::new(Self { samples: from_fn(|_| Word::default()), estimates: from_fn(|_| Word::default()) })
    }
}

/// A communicator's instances since it last settled. MPI orders a communicator's collectives, so there is one writer.
#[derive(Default)]
pub struct Batch {
    length: Word,
    number: Word,
    /// Memory is taken as it is needed, since most communicators see few collectives.
    chunks: [OnceLock<Box<Chunk>>; LENGTH / CHUNK],
}

impl Batch {
    /// Whether the batch is now full, and must be settled and cleared.
    #[inline(always)]
    pub fn push(&self, instance: Instance) -> bool {
        let index = (self.length.get() as usize).min(LENGTH - 1);
        let chunk = self.chunks[index / CHUNK].get_or_init(Chunk::new);
        let mut tag = instance.cell | (instance.routine as u32) << CELL_BITS;
        if instance.estimate_ticks != 0 {
            chunk.estimates[index % CHUNK].set(instance.estimate_ticks);
            tag |= ESTIMATED;
        }
        let ticks = if instance.synchronizes { instance.ticks as i64 as f32 } else { UNSYNCHRONIZED };
        chunk.samples[index % CHUNK].set(u64::from(tag) << 32 | u64::from(ticks.to_bits()));
        self.length.set(index as u64 + 1);
        index + 1 == LENGTH
    }

    pub fn len(&self) -> usize {
        self.length.get() as usize
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.chunks.iter().map_while(OnceLock::get).map(Box::as_ref)
    }

    /// How many instances it has memory for.
    pub fn capacity(&self) -> usize {
        self.chunks().count() * CHUNK
    }

    pub fn clear(&self) {
        self.length.set(0);
        self.number.add(1);
    }

    /// A copy to work on.
    pub fn columns(&self, rate: Rate) -> Columns<'_> {
        let (length, ns_per_tick) = (self.len(), rate.ns_per_tick());
        let (mut ns, mut tags) = (Vec::with_capacity(length), Vec::with_capacity(length));
        let mut samples = [0; CHUNK];
        for chunk in self.chunks() {
            let samples = &mut samples[..CHUNK.min(length - ns.len())];
            samples.iter_mut().zip(&chunk.samples).for_each(|(sample, word)| *sample = word.get());
            ns.extend(samples.iter().map(|sample| f32::from_bits(*sample as u32) * ns_per_tick));
            tags.extend(samples.iter().map(|sample| (sample >> 32) as u32));
        }
        Columns { batch: self, ns, tags }
    }

    fn estimate_ticks(&self, index: usize) -> u64 {
        self.chunks[index / CHUNK].get().map_or(0, |chunk| chunk.estimates[index % CHUNK].get())
    }
}

/// The instances of a batch.
pub struct Columns<'a> {
    batch: &'a Batch,
    ns: Vec<f32>,
    tags: Vec<u32>,
}

impl Columns<'_> {
    /// This member's summary of the communicator with this key.
    pub fn summary(&self, key: u64, member: u32) -> Summary {
        let weighted = |(index, tag): (usize, &u32)| ((tag & !ESTIMATED) >> CELL_BITS) * (index as u32 + 1);
        let routines = self.tags.iter().enumerate().map(weighted).fold(0, u32::wrapping_add);
        let check = (self.batch.number.get() * (LENGTH as u64 + 1) + self.ns.len() as u64) << 32 | u64::from(routines);
        Summary::of_one(Label { key, check }, member, &self.ns)
    }

    /// Gives the verdicts on recorded instances by the summary of all `members`, and returns the nanoseconds that they
    /// waited for this `member`.
    pub fn judge(self, mut all: Summary, member: u32, members: u32, book: &mut dyn FnMut(Verdict)) -> f64 {
        // From here on, a tag is cleared when its instance needs no verdict.
        let Self { batch, ns: mut waits_ns, mut tags } = self;
        let (own, columns) = (waits_ns.iter_mut().zip(&mut tags), all.shortest_ns.iter().zip(&all.late));
        for (((ns, tag), (shortest_ns, late)), total_ns) in own.zip(columns).zip(&mut all.total_ns) {
            let (is_open, is_late) = (mask((*shortest_ns >= 0.0) & (*tag & CELL != 0)), mask(*late == member));
            *ns = f32::from_bits((*ns - shortest_ns).to_bits() & !is_late);
            *total_ns = f32::from_bits((*total_ns - shortest_ns * members as f32).to_bits() & is_late & is_open);
            *tag &= is_open;
        }
        for (number, (tags, waits_ns)) in tags.chunks_mut(SPAN).zip(waits_ns.chunks(SPAN)).enumerate() {
            let (mut left, mut at) = (tags.iter().map(|tag| u32::from(*tag != 0)).sum::<u32>(), 0);
            while left > 0 {
                at += tags[at..].iter().take_while(|tag| **tag == 0).count();
                let (tag, wait_ns, index) = (tags[at], waits_ns[at], number * SPAN + at);
                let mut verdict = Verdict { cell: tag & CELL, calls: 1, wait_ns, late: None, estimate_ticks: 0 };
                if wait_ns < NAMED_NS && tag & ESTIMATED == 0 {
                    (verdict.calls, verdict.wait_ns) = take_noise(tag, tags, waits_ns);
                } else {
                    verdict.late = (wait_ns >= NAMED_NS).then_some(all.late[index]);
                    verdict.estimate_ticks = if tag & ESTIMATED == 0 { 0 } else { batch.estimate_ticks(index) };
                    tags[at] = 0;
                }
                left -= verdict.calls;
                book(verdict);
            }
        }
        sum(&all.total_ns)
    }
}

/// Clears the instances with this `wanted` tag whose waits name nobody, and gives their number and their sum.
#[inline(never)]
fn take_noise(wanted: u32, tags: &mut [u32], waits_ns: &[f32]) -> (u32, f32) {
    /// A float of this size has whole units in its lowest bits, and only a sum of integers may be reordered.
    const ROUNDER: f32 = (3 << 22) as f32;
    let (mut calls, mut ns) = (0u32, 0u32);
    for (tag, wait_ns) in tags.iter_mut().zip(waits_ns) {
        let is_taken = mask((*tag == wanted) & (*wait_ns < NAMED_NS));
        calls += is_taken & 1;
        ns = ns.wrapping_add(is_taken & (wait_ns + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()));
        *tag ^= wanted & is_taken;
    }
    (calls, ns as i32 as f32)
}

/// It adds in lanes, which the compiler may not do by itself.
fn sum(values: &[f32]) -> f64 {
    let (rows, rest) = values.as_chunks::<16>();
    let lanes = rows.iter().fold([0.0; 16], |lanes, row| from_fn(|lane| lanes[lane] + row[lane]));
    lanes.iter().chain(rest).copied().map(f64::from).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::Reading;
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    fn rate(ticks_per_ns: u64) -> Rate {
        Rate::between(Reading { ticks: 0, monotonic_ns: 0 }, Reading { ticks: ticks_per_ns, monotonic_ns: 1 })
    }

    fn instance(ticks: u64) -> Instance {
        Instance { ticks, estimate_ticks: 0, cell: 7, routine: 300, synchronizes: true }
    }

    fn batch_of(instances: &[Instance]) -> Batch {
        let batch = Batch::default();
        instances.iter().for_each(|instance| _ = batch.push(*instance));
        batch
    }

    fn summary(batch: &Batch, key: u64, member: u32) -> Summary {
        batch.columns(rate(1)).summary(key, member)
    }

    #[test]
    fn a_batch_is_full_at_its_length_and_keeps_nothing_of_the_one_before() {
        let batch = Batch::default();
        let full: Vec<_> = (0..LENGTH).map(|_| batch.push(Instance { estimate_ticks: 9, ..instance(1) })).collect();
        assert_eq!(full.iter().position(|full| *full), Some(LENGTH - 1));
        batch.clear();
        batch.push(instance(5000));
        let other = batch_of(&[]);
        other.clear();
        other.push(instance(2000));
        let (mut all, mut verdicts) = (summary(&batch, 1, 0), Vec::new());
        all.add(&summary(&other, 1, 1).message(), Some(1)).unwrap();
        batch.columns(rate(1)).judge(all, 0, 2, &mut |verdict| verdicts.push(verdict));
        assert_eq!(verdicts, [Verdict { cell: 7, calls: 1, wait_ns: 3000.0, late: Some(1), estimate_ticks: 0 }]);
    }

    #[test]
    fn members_that_are_out_of_step_do_not_agree() {
        let other_routine = Instance { routine: 2, ..instance(5) };
        let own = || summary(&batch_of(&[instance(5), other_routine]), 1, 0);
        let agrees = |key, batch: Batch| own().add(&summary(&batch, key, 1).message(), Some(1)).is_some();
        assert!(agrees(1, batch_of(&[Instance { cell: 0, estimate_ticks: 1, ..instance(9) }, other_routine])));
        assert!(!agrees(2, batch_of(&[instance(5), other_routine])));
        assert!(!agrees(1, batch_of(&[instance(5)])));
        assert!(!agrees(1, batch_of(&[instance(5), instance(5)])));
        assert!(!agrees(1, batch_of(&[other_routine, instance(5)])));
        let later = batch_of(&[]);
        later.clear();
        later.push(instance(5));
        later.push(other_routine);
        assert!(!agrees(1, later));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

        /// Member `m` has a clock of 2 to the `m` ticks a nanosecond. Durations are small and lose nothing in a
        /// message, so every sum is exact.
        #[test]
        fn verdicts_are_those_of_the_definition_whatever_the_clocks(
            calls in prop::collection::vec(prop::array::uniform3((0..30u64, 0..4u32, 0..3u64, 0..20u8)), 1..450),
        ) {
            let ns = |call: &[(u64, u32, u64, u8); 3], member: usize| call[member].0 * 100 + 2;
            let batches = [0, 1, 2].map(|member| {
                let instances = calls.iter().map(|call| {
                    let (_, cell, estimate_ticks, chance) = call[member];
                    Instance { cell, estimate_ticks, synchronizes: chance != 0, ..instance(ns(call, member) << member) }
                });
                batch_of(&instances.collect::<Vec<_>>())
            });
            let [mut all, second, mut pair] = [0, 1, 2].map(|at| batches[at].columns(rate(1 << at)).summary(1, at as u32));
            pair.add(&second.message(), Some(1)).unwrap();
            all.add(&pair.message(), None).unwrap();

            for (member, batch) in batches.iter().enumerate() {
                let (mut expected, mut expected_caused_ns) = (BTreeMap::<_, [u64; 3]>::new(), 0);
                let add = |sums: &mut [u64; 3], more: [u64; 3]| *sums = from_fn(|at| sums[at] + more[at]);
                for call in calls.iter().filter(|call| call[member].1 != 0 && call.iter().all(|part| part.3 != 0)) {
                    let late = (0..3).min_by_key(|other| ns(call, *other)).unwrap();
                    let wait_ns = |member| ns(call, member) - ns(call, late);
                    let key = (call[member].1, (wait_ns(member) >= 1000).then_some(late as u32));
                    add(expected.entry(key).or_default(), [1, wait_ns(member), call[member].2]);
                    expected_caused_ns += if late == member { (0..3).map(wait_ns).sum() } else { 0 };
                }
                let mut found = BTreeMap::new();
                let own = batch.columns(rate(1 << member));
                let mut result = own.summary(1, member as u32);
                result.replace(&all.message()).unwrap();
                let caused_ns = own.judge(result, member as u32, 3, &mut |verdict| {
                    let figures = [verdict.calls.into(), verdict.wait_ns as u64, verdict.estimate_ticks];
                    add(found.entry((verdict.cell, verdict.late)).or_default(), figures);
                });
                prop_assert_eq!((found, caused_ns), (expected, expected_caused_ns as f64));
            }
        }
    }
}
