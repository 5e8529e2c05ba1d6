//! Conclusions from a profile's figures.

mod blame;
mod findings;
mod hang;

pub use findings::peers;

use crate::model::{Analysis, Efficiency, Profile, Rank};

/// Recomputes `profile.analysis`. Its sentences name places, so call it again after resolving names.
pub fn analyze(profile: &mut Profile) {
    if profile.abridged {
        return;
    }
    let total = |of: fn(&Rank) -> f64| profile.ranks.iter().map(of).sum::<f64>();
    let wall_s = total(|rank| rank.wall_s);
    // A profile with only the format's fixed fields has waits by routine, and none by rank.
    let wait_s = total(|rank| rank.wait_s).max(profile.called_routines().map(|(_, row)| row.wait_s.sum).sum());
    profile.analysis = Analysis {
        mpi_share: share(total(|rank| rank.wall_s * rank.mpi_share), wall_s),
        wait_share: share(wait_s, total(|rank| rank.mpi_s)),
        profiler_share: share(total(|rank| rank.profiler_s), wall_s),
        efficiency: efficiency(profile),
        findings: findings::of(profile),
        late_ranks: blame::late_ranks(profile),
        hang: hang::of(profile),
    };
}

/// A part of a whole, from 0 to 1 whatever the figures.
pub fn share(part: f64, whole: f64) -> f64 {
    if part / whole > 0.0 && whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// A rank's time outside MPI.
fn useful_s(rank: &Rank) -> f64 {
    rank.wall_s * (1.0 - rank.mpi_share)
}

fn efficiency(profile: &Profile) -> Option<Efficiency> {
    let longest_wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);
    let most_useful_s = profile.ranks.iter().map(useful_s).fold(0.0, f64::max);
    let mean_useful_s = profile.mean(profile.ranks.iter().map(useful_s).sum());
    let load_balance = if most_useful_s > 0.0 { share(mean_useful_s, most_useful_s) } else { 1.0 };
    let communication = share(most_useful_s, longest_wall_s);
    (longest_wall_s > 0.0).then_some(Efficiency { load_balance, communication, parallel: load_balance * communication })
}
