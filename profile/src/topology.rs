//! The assumed 2-d grid of ranks.

/// The most nearly square grid of a job's ranks. Rank r sits at (r div `short`, r mod `short`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub long: u32,
    pub short: u32,
}

impl Grid {
    pub fn of(ranks: u32) -> Self {
        let short = (1..=ranks.isqrt()).rev().find(|&side| ranks.is_multiple_of(side)).unwrap_or(1);
        Self { long: ranks / short, short }
    }

    /// The 1-norm distance between two ranks, without wrap-around.
    pub fn distance(self, from: u32, to: u32) -> u32 {
        (from / self.short).abs_diff(to / self.short) + (from % self.short).abs_diff(to % self.short)
    }

    /// The rank that is shown at a place of `short` lines of `long` columns. A square grid is in rank order.
    pub fn rank_shown_at(self, line: u32, column: u32) -> u32 {
        if self.long == self.short { line * self.long + column } else { column * self.short + line }
    }
}
