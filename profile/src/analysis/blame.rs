//! Follows chains of waiting to the ranks where they begin.
//!
//! A call knows only whom it waited for. But a rank that waits as long as those who wait for it has merely passed a
//! delay on, so its blame moves to the ranks that are waited for and hardly wait themselves.

use super::{share, useful_s};
use crate::model::{LateRank, Profile, Rank};

const LISTED_RANKS: usize = 16;

/// The others' waiting for this very rank.
pub fn direct_s(rank: &Rank) -> f64 {
    rank.caused_wait_s + rank.caused_wait_estimated_s
}

/// The ranks that caused the most waiting, most first.
pub fn late_ranks(profile: &Profile) -> Vec<LateRank> {
    let total = |of: &dyn Fn(&Rank) -> f64| profile.ranks.iter().map(of).sum::<f64>();
    // Failed polls and the loops around them can make up for waiting that was not estimated.
    let waited_s = |rank: &Rank| rank.wait_s.min(rank.wall_s - useful_s(rank));
    let blamed = || profile.ranks.iter().filter(|rank| direct_s(rank) > 0.0);
    let least_s = blamed().map(waited_s).fold(f64::INFINITY, f64::min);
    // Each second of waiting counts alike, so the ranks that wait most decide what is typical.
    let typical_s = total(&|rank| waited_s(rank).powi(2)) / total(&waited_s);
    let lead_s = typical_s - least_s;

    // 0 for the rank that waits least, and 1 for one that waits as the others do.
    let victimhood = |rank: &Rank| share(waited_s(rank) - least_s, lead_s);
    let passed_on = |rank: &Rank| victimhood(rank) * share(lead_s, typical_s);
    let pull = |rank: &Rank| direct_s(rank) * (1.0 - 2.0 * victimhood(rank)).max(0.0);
    let passed_s = total(&|rank| direct_s(rank) * passed_on(rank));
    let passed_estimates_s = total(&|rank| rank.caused_wait_estimated_s * passed_on(rank));
    let all_pull = total(&pull);

    let mut ranks: Vec<LateRank> = blamed()
        .map(|rank| {
            let (kept, drawn) = (1.0 - passed_on(rank), share(pull(rank), all_pull));
            let wait_s = direct_s(rank) * kept + passed_s * drawn;
            let estimated_s = rank.caused_wait_estimated_s * kept + passed_estimates_s * drawn;
            LateRank { rank: rank.rank, wait_s, estimated: estimated_s > wait_s / 2.0 }
        })
        .filter(|late| late.wait_s > 0.0)
        .collect();
    ranks.sort_by(|a, b| b.wait_s.total_cmp(&a.wait_s));
    ranks.truncate(LISTED_RANKS);
    ranks
}
