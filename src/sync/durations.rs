//! What some members of a communicator know of each instance of a batch, and its form in a message.
//!
//! Whether one member or another was last is often a toss-up, so the loops here have no branch on it, and the compiler
//! turns them into vector code.

use super::batch::Sample;
use crate::os::clock::Rate;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Durations in units of 2 to the `shift` nanoseconds. The shift is 0 unless one of them is over two seconds.
#[derive(Clone)]
pub struct Durations {
    pub shift: u32,
    /// Negative where some member need not have waited for the others.
    pub shortest: Vec<i32>,
    members: Members,
}

#[derive(Clone)]
enum Members {
    /// The world rank of the only one.
    One(u32),
    Several(Sums),
}

#[derive(Clone)]
pub struct Sums {
    /// The world rank that had the shortest; the lowest, if several had.
    pub late: Vec<u32>,
    /// The sum over the members of their durations beyond the shortest.
    pub waited: Vec<u64>,
    members: u32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Heading {
    shift: u32,
    instances: u32,
    members: u32,
    /// If there is one member.
    world_rank: u32,
    /// Usually the durations fit in 16 bits, and then 1 is added to each.
    is_narrow: u32,
}

fn column<T: FromBytes + IntoBytes + Default + Clone>(bytes: &mut &[u8], length: usize) -> Option<Vec<T>> {
    let own = bytes.split_off(..length.checked_mul(size_of::<T>())?)?;
    let mut column = vec![T::default(); length];
    column.as_mut_bytes().copy_from_slice(own);
    Some(column)
}

impl Durations {
    pub fn of_one(world_rank: u32, samples: &[Sample], rate: Rate) -> Self {
        let mut any_bits = 0;
        let mut in_units = |shift: u32| -> Vec<i32> {
            let mut convert = |ticks| {
                any_bits |= rate.ns(ticks).0;
                (rate.ns(ticks).0 >> shift) as i32
            };
            samples.iter().map(|sample| sample.ticks().map_or(-1, &mut convert)).collect()
        };
        let shortest = in_units(0);
        let shift = (64 - any_bits.leading_zeros()).saturating_sub(31);
        let coarse = |sample: &Sample| sample.ticks().map_or(-1, |ticks| (rate.ns(ticks).0 >> shift) as i32);
        let shortest = if shift == 0 { shortest } else { samples.iter().map(coarse).collect() };
        Self { shift, shortest, members: Members::One(world_rank) }
    }

    pub fn sums(&self) -> Option<&Sums> {
        match &self.members {
            Members::One(_) => None,
            Members::Several(sums) => Some(sums),
        }
    }

    fn coarsen(&mut self, shift: u32) {
        let by = shift - std::mem::replace(&mut self.shift, shift);
        if by > 0 {
            for units in self.shortest.iter_mut() {
                *units >>= by.min(31);
            }
            if let Members::Several(sums) = &mut self.members {
                for units in sums.waited.iter_mut() {
                    *units >>= by;
                }
            }
        }
    }

    fn into_columns(self) -> (Vec<i32>, Sums) {
        let length = self.shortest.len();
        let sums = match self.members {
            Members::One(rank) => Sums { late: vec![rank; length], waited: vec![0; length], members: 1 },
            Members::Several(sums) => sums,
        };
        (self.shortest, sums)
    }

    /// Joins what two sets of members know of the same instances. The order of the two makes no difference.
    pub fn reduce(mut self, mut other: Self) -> Self {
        let shift = self.shift.max(other.shift);
        self.coarsen(shift);
        other.coarsen(shift);
        if let (Members::One(rank), Members::One(other_rank)) = (&self.members, &other.members) {
            // Two lone members are the commonest case, and need no sums.
            let (low, high) = if rank < other_rank { (&self, &other) } else { (&other, &self) };
            let (pairs, ranks) =
                (|| low.shortest.iter().zip(&high.shortest), [*rank.min(other_rank), *rank.max(other_rank)]);
            let late = pairs().map(|(low, high)| if low > high { ranks[1] } else { ranks[0] });
            let waited = pairs().map(|(own, other)| u64::from(own.abs_diff(*other)));
            let members = Members::Several(Sums { late: late.collect(), waited: waited.collect(), members: 2 });
            return Self { shift, shortest: pairs().map(|(own, other)| *own.min(other)).collect(), members };
        }
        let ((mut shortest, mut sums), (other_shortest, others)) = (self.into_columns(), other.into_columns());
        let (members, other_members) = (u64::from(sums.members), u64::from(others.members));
        let own = shortest.iter_mut().zip(&mut sums.late).zip(&mut sums.waited);
        for (((units, late), waited), ((other_units, other_late), other_waited)) in
            own.zip(other_shortest.iter().zip(&others.late).zip(&others.waited))
        {
            let is_later = (other_units < units) | (other_units == units) & (other_late < late);
            let least = (*units).min(*other_units);
            let beyond = |units: i32| u64::from(units.wrapping_sub(least) as u32);
            *waited = (beyond(*units) * members + beyond(*other_units) * other_members)
                .wrapping_add(*waited)
                .wrapping_add(*other_waited);
            *late ^= (*late ^ other_late) & u32::from(is_later).wrapping_neg();
            *units = least;
        }
        sums.members += others.members;
        Self { shift, shortest, members: Members::Several(sums) }
    }

    /// Appends it in this machine's byte order. A member of another order has other keys, and so is never heard.
    pub fn write(&self, message: &mut Vec<u8>) {
        let (members, world_rank, late, waited) = match &self.members {
            Members::One(rank) => (1, *rank, &[][..], &[][..]),
            Members::Several(sums) => (sums.members, 0, sums.late.as_bytes(), sums.waited.as_bytes()),
        };
        let is_narrow = self.shortest.iter().fold(0, |any_bits, units| any_bits | units.wrapping_add(1)) >> 16 == 0;
        let narrow: Vec<_> =
            if is_narrow { self.shortest.iter().map(|units| (units + 1) as u16).collect() } else { Vec::new() };
        let (shift, instances) = (self.shift, self.shortest.len() as u32);
        let heading = Heading { shift, instances, members, world_rank, is_narrow: is_narrow.into() };
        let parts =
            [heading.as_bytes(), if is_narrow { narrow.as_bytes() } else { self.shortest.as_bytes() }, late, waited];
        message.reserve_exact(parts.iter().map(|part| part.len()).sum());
        for part in parts.iter() {
            message.extend_from_slice(part);
        }
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (Heading { shift, instances, members, world_rank, is_narrow }, mut rest) =
            Heading::read_from_prefix(bytes).ok()?;
        let length = instances as usize;
        let widen = |narrow: Vec<u16>| narrow.iter().map(|units| i32::from(*units) - 1).collect();
        let shortest = if is_narrow == 0 { column(&mut rest, length)? } else { widen(column(&mut rest, length)?) };
        let members = match members {
            1 => Members::One(world_rank),
            _ => {
                Members::Several(Sums { late: column(&mut rest, length)?, waited: column(&mut rest, length)?, members })
            }
        };
        Some(Self { shift, shortest, members })
    }
}
