//! The collectives that one member has called on a communicator since it last posted them.

use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::Word;
use fpmpi_profile::ledger::units::{SiteId, Ticks};
use once_cell::race::OnceBox;
use std::array::from_fn;

/// The calls in a batch: few enough that a thousand busy communicators take little memory.
pub const LENGTH: usize = 480;
/// A long batch is this many times that, which makes the cost of its messages small, and is still sent at once.
const PARTS_OF_LONG: usize = 4;
/// A power of two, so that an index needs no test.
const ROOM: usize = LENGTH.next_power_of_two();
/// Most communicators see fewer collectives than this, and so need no more memory.
const FIRST: usize = 8;
/// While a batch is under way, it is looked after once in this many calls.
const POLL_EVERY: u64 = 32;

/// The bits in a site's id.
pub const SITE_BITS: u32 = 18;
const TIME_BITS: u32 = 20;
const TIME: u64 = (1 << TIME_BITS) - 1;
/// In place of the duration of an instance in which this member need not have waited for the others.
const UNSYNCHRONIZED: u64 = TIME;
/// Ticks below this are kept exactly; larger ones keep this many bits, and an exponent.
const EXACT_BITS: u32 = 16;

/// One rank's part in one collective call.
#[derive(Clone, Copy)]
pub struct Instance {
    pub ticks: Ticks,
    /// The waiting that was booked when the call ended, as [`Instance::rounded`] leaves it.
    pub estimate_ticks: Ticks,
    /// `SiteId::NONE` if its waiting is not recorded.
    pub site_id: SiteId,
    pub routine: RoutineId,
    /// This rank could not leave before all had entered.
    pub synchronizes: bool,
}

#[inline(always)]
fn compress(Ticks(ticks): Ticks) -> u64 {
    #[cold]
    fn with_exponent(ticks: u64) -> u64 {
        let exponent = ticks.ilog2() + 1 - EXACT_BITS;
        ((u64::from(exponent) << (EXACT_BITS - 1)) + (ticks >> exponent)).min(UNSYNCHRONIZED - 1)
    }
    if ticks >> EXACT_BITS == 0 { ticks } else { with_exponent(ticks) }
}

fn expand(code: u64) -> Ticks {
    let exponent = (code >> (EXACT_BITS - 1)).saturating_sub(1);
    Ticks((code - (exponent << (EXACT_BITS - 1))) << exponent)
}

impl Instance {
    /// The ticks that a batch can keep exactly: less by at most one part in 32,768, up to some hours.
    pub fn rounded(ticks: Ticks) -> Ticks {
        expand(compress(ticks))
    }
}

/// An instance in one word. From the top: its site, a few bits of its routine, its estimate and its duration.
#[derive(Clone, Copy)]
pub struct Sample(u64);

impl Sample {
    #[inline(always)]
    fn of(instance: Instance) -> Self {
        let origin = instance.site_id.0 << (64 - SITE_BITS) | (instance.routine as u64 % 64) << (2 * TIME_BITS);
        let duration = if instance.synchronizes { compress(instance.ticks) } else { UNSYNCHRONIZED };
        Self(origin | compress(instance.estimate_ticks) << TIME_BITS | duration)
    }

    pub fn site_id(self) -> SiteId {
        SiteId(self.0 >> (64 - SITE_BITS))
    }

    pub fn common_site_without_estimates(samples: &[Self]) -> Option<SiteId> {
        let first = samples.first().filter(|first| !first.has_estimate())?;
        let differences = samples.iter().fold(0, |bits, sample| bits | sample.0 ^ first.0);
        (differences >> TIME_BITS == 0).then(|| first.site_id())
    }

    pub fn has_estimate(self) -> bool {
        self.0 >> TIME_BITS & TIME != 0
    }

    pub fn estimate_ticks(self) -> Ticks {
        expand(self.0 >> TIME_BITS & TIME)
    }

    /// `None` if the member need not have waited for the others.
    pub fn ticks(self) -> Option<Ticks> {
        let code = self.0 & TIME;
        if code >> EXACT_BITS == 0 { Some(Ticks(code)) } else { (code != UNSYNCHRONIZED).then(|| expand(code)) }
    }

    fn routine_bits(self) -> u32 {
        (self.0 >> (2 * TIME_BITS)) as u32 % 64
    }
}

/// MPI orders a communicator's collectives, so there is one writer at a time.
#[derive(Default)]
pub struct Batch {
    length: Word,
    /// The length at which it next asks for attention.
    due: Word,
    /// How many were taken before it.
    number: Word,
    all: OnceBox<[Word; ROOM]>,
    first: [Word; FIRST],
    /// All members agree on it.
    pub is_long: bool,
    /// The parts of a long batch that are full.
    earlier_parts: Mutex<Vec<Sample>>,
}

/// A batch that has been taken for posting.
pub struct Taken {
    /// [`Taken::LAST`] for a communicator's last.
    pub number: u64,
    /// It differs between members that have not counted the same calls.
    pub check: u64,
    pub samples: Vec<Sample>,
}

impl Taken {
    pub const LAST: u64 = u64::MAX;
}

impl Batch {
    pub fn new(is_long: bool) -> Self {
        Self { is_long, ..Self::default() }
    }

    /// The answer is whether the batch asks for attention, which it must then get.
    #[inline(always)]
    pub fn push(&self, instance: Instance) -> bool {
        let (index, sample) = (self.length.get(), Sample::of(instance));
        self.length.set(index + 1);
        match self.all.get() {
            Some(all) => all[index as usize % ROOM].set(sample.0),
            None => return self.push_early(index as usize, sample),
        }
        index + 1 >= self.due.get()
    }

    #[cold]
    #[inline(never)]
    fn push_early(&self, index: usize, sample: Sample) -> bool {
        match self.first.get(index) {
            Some(word) => word.set(sample.0),
            None => on_own_stack(|| self.grow())[index].set(sample.0),
        }
        false
    }

    /// Never inlined, since its frame is too large for the program's stack.
    #[inline(never)]
    fn grow(&self) -> &[Word; ROOM] {
        self.all.get_or_init(|| Box::new(from_fn(|at| Word::new(self.first.get(at).map_or(0, Word::get)))))
    }

    /// Whether it must be taken now. If only a part of a long one is full, that is put aside.
    pub(super) fn is_full(&self) -> bool {
        if self.length.get() < LENGTH as u64 {
            return false;
        }
        let mut samples = self.earlier_parts.lock();
        let is_last_part = !self.is_long || samples.len() == (PARTS_OF_LONG - 1) * LENGTH;
        if !is_last_part {
            let rest = PARTS_OF_LONG * LENGTH - samples.len();
            samples.reserve_exact(rest);
            self.move_to(&mut samples);
        }
        is_last_part
    }

    fn move_to(&self, samples: &mut Vec<Sample>) {
        let words = self.all.get().map_or(&self.first[..], |all| all);
        samples.extend(words[..words.len().min(self.length.get() as usize)].iter().map(|word| Sample(word.get())));
        self.length.set(0);
    }

    /// Whether it has seen any collective at all.
    pub fn is_used(&self) -> bool {
        self.length.get() > 0 || self.all.get().is_some()
    }

    pub(super) fn ask_again(&self, soon: bool) {
        self.due.set((LENGTH as u64).min(if soon { self.length.get() + POLL_EVERY } else { u64::MAX }));
    }

    pub(super) fn take(&self, is_last: bool) -> Taken {
        let (mut samples, number) = (std::mem::take(&mut *self.earlier_parts.lock()), self.number.get());
        self.move_to(&mut samples);
        let weighted = samples.iter().zip(1u32..).map(|(sample, place)| sample.routine_bits() * place);
        let check = (number << 12 | samples.len() as u64) << 28 ^ u64::from(weighted.fold(0, u32::wrapping_add));
        self.number.set(number + 1);
        Taken { number: if is_last { Taken::LAST } else { number }, check, samples }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instance(routine: RoutineId) -> Instance {
        Instance { ticks: Ticks(5), estimate_ticks: Ticks::ZERO, site_id: SiteId(7), routine, synchronizes: true }
    }

    #[test]
    fn ticks_are_rounded_down_by_little_and_only_once() {
        for ticks in
            std::iter::successors(Some(0u64), |ticks| Some(ticks + ticks / 300 + 1)).take_while(|at| *at < 1 << 45)
        {
            let Ticks(rounded) = Instance::rounded(Ticks(ticks));
            assert!(rounded <= ticks && ticks - rounded <= ticks >> 15, "{ticks}");
            assert_eq!(Instance::rounded(Ticks(rounded)), Ticks(rounded));
        }
        assert!(Sample::of(Instance { ticks: Ticks::MAX, ..instance(0) }).ticks() > Some(Ticks(1 << 45)));
    }

    #[test]
    fn a_batch_keeps_its_instances_in_order_and_asks_for_attention_when_full() {
        let batch = Batch::default();
        batch.ask_again(false);
        for _ in 0..2 {
            let asked = (0..)
                .map(Ticks)
                .position(|ticks| batch.push(Instance { ticks, estimate_ticks: ticks / 2, ..instance(3) }));
            assert_eq!((asked, batch.is_full()), (Some(LENGTH - 1), true));
            for (ticks, sample) in (0..).map(Ticks).zip(batch.take(false).samples) {
                assert_eq!(
                    (sample.ticks(), sample.estimate_ticks(), sample.site_id()),
                    (Some(ticks), ticks / 2, SiteId(7))
                );
            }
        }
    }

    #[test]
    fn a_long_batch_is_full_after_all_of_its_parts() {
        let batch = Batch::new(true);
        batch.ask_again(false);
        let full = (0..).map(Ticks).position(|ticks| batch.push(Instance { ticks, ..instance(3) }) && batch.is_full());
        assert_eq!(full, Some(PARTS_OF_LONG * LENGTH - 1));
        assert!(batch.take(false).samples.iter().map(|sample| sample.ticks()).eq((0..1920).map(Ticks).map(Some)));
    }

    #[test]
    fn the_check_tells_other_calls_apart_but_not_other_times() {
        let check = |instances: &[Instance]| {
            let batch = Batch::default();
            for instance in instances.iter() {
                _ = batch.push(*instance);
            }
            batch.take(true).check
        };
        let (first, second) = (instance(300), instance(2));
        assert_eq!(
            check(&[first, second]),
            check(&[Instance { ticks: Ticks(9), site_id: SiteId::NONE, ..first }, second])
        );
        for other in [&[first][..], &[first, first], &[second, first]] {
            assert_ne!(check(&[first, second]), check(other));
        }
    }
}
