//! The kinds of number in a ledger, each with a type of its own so that mixing them does not compile.
//!
//! The library's hot path uses these, and this crate is optimized for size, so their methods are always inlined.

use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub, SubAssign};

/// A value that a [`Word`](super::layout::Word) can hold.
pub trait WordValue: Copy {
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

/// A value of which sums make sense: a count or a time, but no id.
pub trait Amount: WordValue {}

macro_rules! word_value {
    ($($name:ty: |$bits:ident| $from_bits:expr, |$value:ident| $to_bits:expr;)*) => {$(
        impl WordValue for $name {
            #[inline(always)]
            fn from_bits($bits: u64) -> Self {
                $from_bits
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                let $value = self;
                $to_bits
            }
        }
    )*};
}

word_value! {
    u64: |bits| bits, |number| number;
    i64: |bits| bits as i64, |number| number as u64;
    Ticks: |bits| Self(bits), |ticks| ticks.0;
    Nanos: |bits| Self(bits), |ns| ns.0;
    SiteId: |bits| Self(bits), |id| id.0;
    Peer: |bits| Self(bits), |peer| peer.0;
}

impl Amount for u64 {}

/// Declares a unit of time. Each of its operators and methods does what that of `u64` does, also on overflow.
macro_rules! time_unit {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        impl Amount for $name {}

        impl $name {
            pub const ZERO: Self = Self(0);
            pub const MAX: Self = Self(u64::MAX);

            /// `None` for zero, which in a record often means "not yet".
            #[inline(always)]
            pub fn nonzero(self) -> Option<Self> { if self.0 == 0 { None } else { Some(self) } }
            /// For a divisor, or a length that must not be empty.
            #[inline(always)]
            pub fn at_least_one(self) -> Self { Self(self.0.max(1)) }
            #[inline(always)]
            pub fn as_f64(self) -> f64 { self.0 as f64 }
            #[inline(always)]
            pub fn saturating_add(self, other: Self) -> Self { Self(self.0.saturating_add(other.0)) }
            #[inline(always)]
            pub fn saturating_sub(self, other: Self) -> Self { Self(self.0.saturating_sub(other.0)) }
            #[inline(always)]
            pub fn saturating_mul(self, factor: u64) -> Self { Self(self.0.saturating_mul(factor)) }
            #[inline(always)]
            pub fn wrapping_sub(self, other: Self) -> Self { Self(self.0.wrapping_sub(other.0)) }
            #[inline(always)]
            pub fn wrapping_neg(self) -> Self { Self(self.0.wrapping_neg()) }
            #[inline(always)]
            pub fn checked_sub(self, other: Self) -> Option<Self> { self.0.checked_sub(other.0).map(Self) }
            #[inline(always)]
            pub fn overflowing_sub(self, other: Self) -> (Self, bool) {
                let (difference, has_wrapped) = self.0.overflowing_sub(other.0);
                (Self(difference), has_wrapped)
            }
            /// The difference from another reading, which is negative if that one is later.
            #[inline(always)]
            pub fn signed_sub(self, other: Self) -> i64 { self.0.wrapping_sub(other.0) as i64 }
            #[inline(always)]
            pub fn midpoint(self, other: Self) -> Self { Self(self.0.midpoint(other.0)) }
            #[inline(always)]
            pub fn div_ceil(self, parts: u64) -> Self { Self(self.0.div_ceil(parts)) }
            #[inline(always)]
            pub fn next_power_of_two(self) -> Self { Self(self.0.next_power_of_two()) }
        }

        impl Add for $name {
            type Output = Self;
            #[inline(always)]
            fn add(self, other: Self) -> Self { Self(self.0 + other.0) }
        }

        impl Sub for $name {
            type Output = Self;
            #[inline(always)]
            fn sub(self, other: Self) -> Self { Self(self.0 - other.0) }
        }

        impl AddAssign for $name {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) { self.0 += other.0 }
        }

        impl SubAssign for $name {
            #[inline(always)]
            fn sub_assign(&mut self, other: Self) { self.0 -= other.0 }
        }

        impl Mul<u64> for $name {
            type Output = Self;
            #[inline(always)]
            fn mul(self, factor: u64) -> Self { Self(self.0 * factor) }
        }

        impl Div<u64> for $name {
            type Output = Self;
            #[inline(always)]
            fn div(self, parts: u64) -> Self { Self(self.0 / parts) }
        }

        /// How often one time fits into another.
        impl Div for $name {
            type Output = u64;
            #[inline(always)]
            fn div(self, other: Self) -> u64 { self.0 / other.0 }
        }

        impl Sum for $name {
            #[inline(always)]
            fn sum<I: Iterator<Item = Self>>(times: I) -> Self { times.fold(Self::ZERO, Add::add) }
        }

        /// For products and sums that need more than 64 bits.
        impl From<$name> for u128 {
            #[inline(always)]
            fn from(time: $name) -> Self { time.0.into() }
        }

        // Derived comparisons go through an `Ordering`, and are not sure to become one instruction.
        impl PartialOrd for $name {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> { Some(self.cmp(other)) }
            #[inline(always)]
            fn lt(&self, other: &Self) -> bool { self.0 < other.0 }
            #[inline(always)]
            fn le(&self, other: &Self) -> bool { self.0 <= other.0 }
            #[inline(always)]
            fn gt(&self, other: &Self) -> bool { self.0 > other.0 }
            #[inline(always)]
            fn ge(&self, other: &Self) -> bool { self.0 >= other.0 }
        }

        impl Ord for $name {
            #[inline(always)]
            fn cmp(&self, other: &Self) -> Ordering { self.0.cmp(&other.0) }
            #[inline(always)]
            fn min(self, other: Self) -> Self { Self(self.0.min(other.0)) }
            #[inline(always)]
            fn max(self, other: Self) -> Self { Self(self.0.max(other.0)) }
        }
    };
}

time_unit! {
    /// A reading of a rank's tick counter, or the time between two. The length of a tick differs between machines.
    Ticks
}

time_unit! {
    /// Nanoseconds: a duration, or a reading of one of the kernel's clocks.
    Nanos
}

impl Nanos {
    pub const SECOND: Self = Self(1_000_000_000);

    #[inline(always)]
    pub const fn from_millis(ms: u64) -> Self {
        Self(ms * 1_000_000)
    }

    #[inline(always)]
    pub fn seconds(self) -> f64 {
        self.as_f64() / 1e9
    }
}

/// The id of a [`SiteCounters`](super::layout::SiteCounters) in its rank's ledger. Ids count from 1, and fit 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct SiteId(pub u64);

impl SiteId {
    /// That of a call that is not recorded.
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn is_recorded(self) -> bool {
        self.0 != 0
    }

    /// A word with the id in its upper half.
    #[inline(always)]
    pub fn pack_with(self, lower_half: u32) -> u64 {
        self.0 << 32 | u64::from(lower_half)
    }

    /// Undoes [`Self::pack_with`].
    #[inline(always)]
    pub fn unpack(word: u64) -> (Self, u32) {
        (Self(word >> 32), word as u32)
    }
}

/// The other end of a message or a wait: a rank of `MPI_COMM_WORLD`, or one of the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Peer(pub u64);

impl Peer {
    /// There is none, or it is not known.
    pub const NONE: Self = Self(u64::MAX);
    /// `MPI_ANY_SOURCE`.
    pub const ANY: Self = Self(u64::MAX - 1);
    /// A process of another world.
    pub const OUTSIDE: Self = Self(u64::MAX - 2);

    #[inline(always)]
    pub fn of_rank(world_rank: u32) -> Self {
        Self(world_rank.into())
    }

    /// `None` for the constants.
    #[inline(always)]
    pub fn world_rank(self) -> Option<u32> {
        u32::try_from(self.0).ok()
    }
}

impl Default for Peer {
    #[inline(always)]
    fn default() -> Self {
        Self::NONE
    }
}
