//! The efficiencies of the POP centre of excellence, over the time that was recorded.

use super::{share, useful_s};
use crate::model::{Bounds, Efficiency, Profile};

/// Two times count as the same if they differ by less than this share of the recorded run.
const TOLERANCE: f64 = 0.1;

/// Whether the ranks recorded the same part of the run. What a rank did during a pause is unknown, so ranks that
/// paused for different times cannot be compared.
pub fn ranks_paused_alike(profile: &Profile) -> bool {
    let pauses = || profile.ranks.iter().map(|rank| rank.paused_s);
    let difference_s = pauses().fold(0.0, f64::max) - pauses().fold(f64::INFINITY, f64::min);
    let is_untimed = || profile.ranks.iter().map(|rank| rank.paused && rank.paused_s == 0.0);
    difference_s <= TOLERANCE * recorded_s(profile) && (is_untimed().all(|is| is) || !is_untimed().any(|is| is))
}

fn recorded_s(profile: &Profile) -> f64 {
    profile.ranks.iter().map(|rank| rank.wall_s - rank.paused_s).fold(0.0, f64::max)
}

pub fn of(profile: &Profile, perfect_network: Option<Bounds>) -> Option<Efficiency> {
    let run_s = recorded_s(profile);
    // A pause of unknown length would count as useful time.
    let has_untimed_pause = profile.ranks.iter().any(|rank| rank.paused && rank.paused_s == 0.0);
    if run_s <= 0.0 || has_untimed_pause || !ranks_paused_alike(profile) {
        return None;
    }
    let most_useful_s = profile.ranks.iter().map(useful_s).fold(0.0, f64::max);
    let mean_useful_s = profile.mean(profile.ranks.iter().map(useful_s).sum());
    let load_balance = if most_useful_s > 0.0 { share(mean_useful_s, most_useful_s) } else { 1.0 };
    let communication = share(most_useful_s, run_s);

    let known =
        perfect_network.filter(|saving| profile.complete && saving.most_s - saving.least_s <= TOLERANCE * run_s);
    let ideal_s = known.map(|saving| (run_s - (saving.least_s + saving.most_s) / 2.0).max(most_useful_s));
    Some(Efficiency {
        load_balance,
        communication,
        parallel: load_balance * communication,
        serialisation: ideal_s.map(|ideal_s| if ideal_s > 0.0 { share(most_useful_s, ideal_s) } else { 1.0 }),
        transfer: ideal_s.map(|ideal_s| share(ideal_s, run_s)),
    })
}
