//! How the rows of two sets of ranks are joined.

use crate::ledger::units::Nanos;
use crate::model::Spread;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The lowest rank of each of two sets.
#[derive(Clone, Copy)]
pub struct Sides {
    pub ours: u32,
    pub theirs: u32,
}

impl Sides {
    /// For adding up within one rank, where nothing is padded.
    pub const NONE: Self = Self { ours: u32::MAX, theirs: u32::MAX };
}

/// Figures of a set of ranks.
pub trait Row {
    /// Takes in the same row of other ranks.
    fn absorb(&mut self, other: Self, sides: Sides);

    /// Takes in ranks that lack the row, of which this is the lowest.
    fn pad(&mut self, _rank: u32) {}
}

impl Row for u64 {
    fn absorb(&mut self, other: Self, _: Sides) {
        *self = self.saturating_add(other);
    }
}

impl Row for Nanos {
    fn absorb(&mut self, other: Self, _: Sides) {
        *self = self.saturating_add(other);
    }
}

impl<T: Row, const N: usize> Row for [T; N] {
    fn absorb(&mut self, other: Self, sides: Sides) {
        for (ours, theirs) in self.iter_mut().zip(other) {
            ours.absorb(theirs, sides);
        }
    }
}

impl<K: Ord, T: Row> Row for BTreeMap<K, T> {
    fn absorb(&mut self, other: Self, sides: Sides) {
        let mut theirs = other.into_iter().peekable();
        let mut new = Vec::new();
        for (key, ours) in self.iter_mut() {
            new.extend(std::iter::from_fn(|| theirs.next_if(|(next, _)| next < key)));
            match theirs.next_if(|(next, _)| next == key) {
                Some((_, row)) => ours.absorb(row, sides),
                None => ours.pad(sides.theirs),
            }
        }
        for (key, mut row) in new.into_iter().chain(theirs) {
            row.pad(sides.ours);
            self.insert(key, row);
        }
    }

    fn pad(&mut self, rank: u32) {
        for row in self.values_mut() {
            row.pad(rank);
        }
    }
}

/// Adds to a row within one rank.
pub fn add<K: Ord, T: Row + Default>(rows: &mut BTreeMap<K, T>, key: K, amount: T) {
    rows.entry(key).or_default().absorb(amount, Sides::NONE);
}

/// Implements [`Row`] field by field; fields that are not listed are the same on every rank.
macro_rules! row {
    ($name:ty { $($field:ident),* }) => {
        impl $crate::merge::rows::Row for $name {
            fn absorb(&mut self, other: Self, sides: $crate::merge::rows::Sides) {
                $($crate::merge::rows::Row::absorb(&mut self.$field, other.$field, sides);)*
            }

            fn pad(&mut self, rank: u32) {
                $($crate::merge::rows::Row::pad(&mut self.$field, rank);)*
            }
        }
    };
}
pub(super) use row;

pub fn seconds(ns: impl Into<u128>) -> f64 {
    ns.into() as f64 / 1e9
}

/// A sum of nanoseconds over ranks. A million ranks pass 64 bits in five hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TotalNanos(pub u128);

impl From<Nanos> for TotalNanos {
    fn from(ns: Nanos) -> Self {
        Self(ns.into())
    }
}

impl Row for TotalNanos {
    fn absorb(&mut self, other: Self, _: Sides) {
        self.0 = self.0.saturating_add(other.0);
    }
}

/// The least of the values that ranks give, so that the order of merging cannot choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Least<T>(pub T);

impl<T: Ord> Row for Least<T> {
    fn absorb(&mut self, other: Self, _: Sides) {
        if other.0 < self.0 {
            *self = other;
        }
    }
}

/// The value of the lowest rank that has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FromLowest<T>(pub Option<(u32, T)>);

impl<T> FromLowest<T> {
    pub fn new(rank: u32, value: Option<T>) -> Self {
        Self(value.map(|value| (rank, value)))
    }

    pub fn value(self) -> Option<T> {
        self.0.map(|(_, value)| value)
    }
}

impl<T> Row for FromLowest<T> {
    fn absorb(&mut self, other: Self, _: Sides) {
        let rank = |side: &Self| side.0.as_ref().map_or(u32::MAX, |(rank, _)| *rank);
        if rank(&other) < rank(self) {
            *self = other;
        }
    }
}

/// A [`Spread`] in the making.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    sum: u128,
    /// Each with the lowest rank that has it.
    min: (u64, u32),
    max: (u64, u32),
}

impl Tally {
    pub fn of(rank: u32, value: u64) -> Self {
        Self { sum: value.into(), min: (value, rank), max: (value, rank) }
    }

    pub fn of_time(rank: u32, ns: Nanos) -> Self {
        Self::of(rank, ns.0)
    }

    pub fn sum(self) -> u128 {
        self.sum
    }

    /// Adds another row of the same ranks. The least and the greatest then are only bounds.
    pub fn join(&mut self, other: Self) {
        self.sum = self.sum.saturating_add(other.sum);
        self.min.0 = self.min.0.saturating_add(other.min.0);
        self.max = (self.max.0.saturating_add(other.max.0), self.max.max(other.max).1);
    }

    pub fn counts(self) -> Spread<u64> {
        let sum = u64::try_from(self.sum).unwrap_or(u64::MAX);
        Spread { sum, min: self.min.0, max: self.max.0, min_rank: self.min.1, max_rank: self.max.1 }
    }

    /// Of a tally of nanoseconds.
    pub fn seconds(self) -> Spread<f64> {
        let (min, max) = (seconds(self.min.0), seconds(self.max.0));
        Spread { sum: seconds(self.sum), min, max, min_rank: self.min.1, max_rank: self.max.1 }
    }
}

impl Row for Tally {
    fn absorb(&mut self, other: Self, _: Sides) {
        self.sum = self.sum.saturating_add(other.sum);
        self.min = self.min.min(other.min);
        self.max = std::cmp::max_by_key(self.max, other.max, |&(value, rank)| (value, Reverse(rank)));
    }

    fn pad(&mut self, rank: u32) {
        self.absorb(Self::of(rank, 0), Sides::NONE);
    }
}
