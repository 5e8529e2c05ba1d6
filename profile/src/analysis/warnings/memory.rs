//! The warning of memory that grows steadily.

use crate::model::{MemoryUse, Profile, Rank, Warning, WarningKind};
use crate::words::{self, kilobytes, seconds};

/// With fewer MPI calls for each rank, the whole run may be the setting up of its data.
const LEAST_CALLS: u64 = 8;

fn growth(rank: &Rank) -> Option<(f64, MemoryUse)> {
    let memory = rank.memory.as_deref()?;
    Some((memory.growth_kb_per_s.filter(|rate| *rate > 0.0)?, *memory))
}

pub fn of(profile: &Profile) -> Option<Warning> {
    let calls = profile.called_routines().map(|(_, row)| row.calls.sum).fold(0, u64::saturating_add);
    let growing = || profile.ranks.iter().filter_map(|rank| Some((rank, growth(rank)?)));
    let (fastest, (rate, memory)) = growing().max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0))?;
    if calls < LEAST_CALLS * profile.ranks.len() as u64 {
        return None;
    }
    let on_node = || profile.ranks.iter().filter(|rank| rank.host == fastest.host);
    let node_kb: f64 = on_node().filter_map(|rank| Some(rank.memory.as_ref()?.resident_kb as f64)).sum();
    let node_rate: f64 = on_node().filter_map(growth).map(|(rate, _)| rate).sum();
    let limit = match memory.limit_kb.filter(|limit| *limit <= memory.node_kb) {
        Some(limit) => format!("the limit of {}", kilobytes(limit)),
        None => format!("the node's {}", kilobytes(memory.node_kb)),
    };
    let left_s = (memory.available_kb() as f64 - node_kb) / node_rate;
    let outlook = if left_s > 0.0 {
        format!(" At that rate, a run of {} would reach {limit}.", seconds(fastest.wall_s + left_s))
    } else {
        String::new()
    };
    let ranks = words::ranges_of(growing().map(|(rank, _)| rank.rank));
    let others = match words::rank_count(&ranks) - 1 {
        0 => "No other rank grows steadily".into(),
        1 => "One other rank grows too".into(),
        others => format!("{} other ranks grow too", words::count(others)),
    };
    Some(Warning {
        kind: WarningKind::MemoryGrowth,
        summary: format!(
            "Rank {}'s memory grows steadily, by {} a second, to {}.{outlook}",
            fastest.rank,
            kilobytes(rate as u64),
            kilobytes(memory.resident_kb)
        ),
        evidence: format!(
            "It grew through the last three quarters of the run. {others}, and the ranks on its node hold {} in all.",
            kilobytes(node_kb as u64)
        ),
        advice:
            "If the data is not meant to grow, look for what each step allocates and keeps; heaptrack shows the line."
                .into(),
        ranks,
        code: None,
    })
}
