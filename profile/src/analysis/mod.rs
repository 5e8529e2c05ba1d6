//! Conclusions from a profile's figures.

mod blame;
mod budget;
mod efficiency;
pub mod evidence;
mod hang;
mod warnings;

pub use budget::MIN_RUN_S;

use crate::model::{Analysis, Profile, Rank};
use budget::Accounts;

/// Recomputes `profile.analysis`, but for its findings. Gives the diagnoses for those, unless they must stay as they are.
pub(crate) fn assess(profile: &mut Profile) -> Option<Vec<evidence::Diagnosis>> {
    if profile.abridged {
        // The stored findings were made from tables that the log leaves out, so they stay.
        if profile.analysis.budget.is_empty() {
            let Accounts { budget, perfect_network, .. } = budget::of(profile);
            (profile.analysis.budget, profile.analysis.perfect_network) = (budget, perfect_network);
        }
        return None;
    }
    let total = |of: fn(&Rank) -> f64| profile.ranks.iter().map(of).sum::<f64>();
    let wall_s = total(|rank| rank.wall_s);
    // A profile with only the format's fixed fields has waits by routine, and none by rank.
    let wait_s = total(|rank| rank.wait_s).max(profile.called_routines().map(|(_, row)| row.wait_s.sum).sum());
    let Accounts { budget, perfect_network, cores, diagnoses } = budget::of(profile);
    profile.analysis = Analysis {
        mpi_share: share(total(|rank| rank.wall_s * rank.mpi_share), wall_s),
        wait_share: share(wait_s, total(|rank| rank.mpi_s)),
        profiler_share: profiler_share(profile),
        budget,
        perfect_network,
        efficiency: efficiency::of(profile, perfect_network),
        cores,
        warnings: warnings::of(profile),
        findings: Vec::new(),
        late_ranks: blame::late_ranks(profile),
        hang: hang::of(profile),
    };
    Some(diagnoses)
}

fn profiler_share(profile: &Profile) -> f64 {
    let total = |of: fn(&Rank) -> f64| profile.ranks.iter().map(of).sum::<f64>();
    share(total(|rank| rank.profiler_s), total(|rank| rank.wall_s))
}

/// Adds time that every rank has lost to the profiler, to a profile that is already analysed.
pub fn add_profiler_cost(profile: &mut Profile, cost_s: f64) {
    for rank in &mut profile.ranks {
        rank.profiler_s += cost_s;
    }
    profile.analysis.profiler_share = profiler_share(profile);
}

/// A part of a whole, from 0 to 1 whatever the figures.
pub fn share(part: f64, whole: f64) -> f64 {
    if part / whole > 0.0 && whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// A rank's recorded time outside MPI.
pub(crate) fn useful_s(rank: &Rank) -> f64 {
    (rank.wall_s * (1.0 - rank.mpi_share) - rank.paused_s).max(0.0)
}
