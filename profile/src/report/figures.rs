//! Figures that more than one table or chart shows.

use crate::analysis::share;
use crate::bins::BINS;
use crate::model::{Kind, Profile, Rank, RankRange, Routine, Timeline};

/// The mean of a figure over the ranks in the profile.
pub fn rank_mean(profile: &Profile, figure: impl Fn(&Rank) -> f64) -> f64 {
    profile.mean(profile.ranks.iter().map(figure).sum())
}

/// The job's wall time, which is that of its longest rank.
pub fn wall_s(profile: &Profile) -> f64 {
    profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max)
}

/// The sum of a figure over the routines.
pub fn routine_sum(profile: &Profile, figure: impl Fn(&Routine) -> f64) -> f64 {
    profile.called_routines().map(|(_, routine)| figure(routine)).fold(0.0, |sum, figure| sum + figure)
}

/// Sorts by a figure, and keeps the order of equals. Every rank maps this code, so all types share one sort.
pub fn greatest_first<T>(items: Vec<T>, figure: impl Fn(&T) -> f64) -> Vec<T> {
    fn order(figures: &[f64]) -> Vec<usize> {
        let mut order: Vec<_> = (0..figures.len()).collect();
        order.sort_by(|&a, &b| figures[b].total_cmp(&figures[a]));
        order
    }
    let order = order(&items.iter().map(figure).collect::<Vec<_>>());
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    order.into_iter().filter_map(|index| items[index].take()).collect()
}

pub fn routines_by_time(profile: &Profile) -> Vec<(&str, &Routine)> {
    greatest_first(profile.called_routines().collect(), |(_, routine)| routine.time_s.sum)
}

/// How long the other ranks, added together, waited for this one: measured and estimated.
pub fn caused_wait_s(rank: &Rank) -> f64 {
    rank.caused_wait_s + rank.caused_wait_estimated_s
}

/// The rule for `~`: a time is marked as an estimate if most of it is one.
pub fn mostly_estimated(time_s: f64, estimated_s: f64) -> bool {
    estimated_s > time_s / 2.0
}

/// The ranks with the greatest figure, and those so near it that it would mislead to single one out.
pub fn leaders(figures: impl Iterator<Item = (u32, f64)> + Clone) -> Vec<(u32, f64)> {
    const TIED_FROM: f64 = 0.8;
    let most = figures.clone().map(|(_, figure)| figure).fold(0.0, f64::max);
    let leaders = figures.filter(|&(_, figure)| figure > 0.0 && figure >= TIED_FROM * most).collect();
    greatest_first(leaders, |&(rank, _)| -f64::from(rank))
}

/// Where one rank's wall time went. The parts do not overlap.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub outside: f64,
    /// In completed MPI calls, and not known to be waiting.
    pub transfer: f64,
    pub waiting: f64,
    /// In the calls that were in progress when an unfinished job ended.
    pub unreturned: f64,
}

impl Split {
    pub const NAMES: [&str; 4] =
        ["outside MPI", "transfer in MPI", "waiting in MPI", "in a call that had not returned"];

    /// In seconds.
    pub fn of_rank(rank: &Rank) -> Self {
        let in_mpi = rank.wall_s * rank.mpi_share.min(1.0);
        let unreturned = unreturned_s(rank).min(in_mpi);
        let waiting = (in_mpi - unreturned) * share(rank.wait_s, rank.mpi_s);
        Self { outside: rank.wall_s - in_mpi, transfer: in_mpi - unreturned - waiting, waiting, unreturned }
    }

    /// In the order of [`Self::NAMES`].
    pub fn parts(self) -> [f64; 4] {
        [self.outside, self.transfer, self.waiting, self.unreturned]
    }
}

/// The time in the call that a rank of an unfinished job was in.
pub fn unreturned_s(rank: &Rank) -> f64 {
    rank.in_call.as_ref().map_or(0.0, |call| call.seconds)
}

/// Messages and bytes by size bin.
#[derive(Default)]
pub struct Sizes {
    pub messages: [u64; BINS],
    pub bytes: [u64; BINS],
}

impl Sizes {
    pub fn of_routine(routine: &Routine) -> Self {
        Self { messages: routine.messages_by_bin, bytes: routine.bytes_by_bin }
    }

    /// Of all that ranks gave each other. A receive would count its message again, and files and packing are no messages.
    pub fn of_job(profile: &Profile) -> Self {
        let mut sizes = Self::default();
        let sends =
            |routine: &&Routine| !matches!(routine.kind, Kind::Receive | Kind::Probe | Kind::File | Kind::Other);
        for routine in profile.called_routines().map(|(_, routine)| routine).filter(sends) {
            for bin in 0..BINS {
                sizes.messages[bin] += routine.messages_by_bin[bin];
                sizes.bytes[bin] += routine.bytes_by_bin[bin];
            }
        }
        sizes
    }
}

/// Consecutive items, such as ranks, in few enough equal blocks to draw.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub items: usize,
    pub size: usize,
}

impl Blocks {
    /// At most `most` blocks, each a power of two of `unit` items so that blocks tend to follow nodes.
    pub fn new(items: usize, unit: usize, most: usize) -> Self {
        Self { items, size: unit * items.div_ceil(unit).div_ceil(most).next_power_of_two() }
    }

    pub fn of_ranks(profile: &Profile, unit: u32, most: usize) -> Self {
        Self::new(profile.job.ranks as usize, unit as usize, most)
    }

    pub fn count(self) -> usize {
        self.items.div_ceil(self.size)
    }

    pub fn index_of(self, item: u32) -> usize {
        item as usize / self.size
    }

    pub fn range(self, block: usize) -> RankRange {
        RankRange { first: (block * self.size) as u32, last: (((block + 1) * self.size).min(self.items) - 1) as u32 }
    }

    /// The ranks of the profile that lie in each block.
    pub fn members(self, profile: &Profile) -> impl Iterator<Item = &[Rank]> {
        let start = move |block| profile.ranks.partition_point(|rank| self.index_of(rank.rank) < block);
        (0..self.count()).map(move |block| &profile.ranks[start(block)..start(block + 1)])
    }
}

/// The mean of some figures, unless there are none.
pub fn mean(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = figures.fold((0.0, 0_usize), |(sum, count), figure| (sum + figure, count + 1));
    if count > 0 { Some(sum / count as f64) } else { None }
}

/// The slices of a timeline in at most `most` blocks.
pub fn timeline_columns(timeline: &Timeline, most: usize) -> Blocks {
    Blocks::new(timeline.percent.iter().map(Vec::len).max().unwrap_or(0), 1, most)
}

/// The share of time in MPI of some rows of a timeline in one of its columns; none after their ranks had ended.
pub fn timeline_share(rows: &[Vec<u8>], columns: Blocks, column: usize) -> Option<f64> {
    let slices = rows.iter().flat_map(|row| row.iter().skip(column * columns.size).take(columns.size));
    mean(slices.map(|&percent| f64::from(percent))).map(|percent| percent / 100.0)
}
