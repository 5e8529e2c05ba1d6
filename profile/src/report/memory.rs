//! The ranks' memory in a line, and the curves that a plot of it shows.

use super::facts::Fact;
use super::figures;
use crate::model::{MemoryCurve, Profile};
use crate::words::{self, kilobytes};
use std::cmp::Reverse;

/// The most readings in the chart of the line.
const CHART_WIDTH: usize = 16;

/// The curves, with the one that rose highest first.
pub fn curves(profile: &Profile) -> Vec<&MemoryCurve> {
    let mut curves = Vec::from_iter(profile.memory.iter().filter(|curve| curve.slice_s > 0.0));
    curves.sort_by_key(|curve| Reverse(peak_kb(curve)));
    curves
}

pub fn peak_kb(curve: &MemoryCurve) -> u64 {
    curve.resident_kb.iter().copied().max().unwrap_or(0)
}

/// Such as `up to 1.20 GiB on rank 1, and 130 MiB on average; the limit is 2.00 GiB`, after the largest rank's curve.
pub fn fact(profile: &Profile) -> Option<Fact> {
    let peak_of =
        |rank: &crate::model::Rank| rank.max_rss_kb.max(rank.memory.as_ref().map_or(0, |now| now.resident_kb));
    let largest = profile.ranks.iter().rev().max_by_key(|rank| peak_of(rank))?;
    let memory = largest.memory.as_deref()?;
    let (most_kb, mean_kb) = (peak_of(largest), figures::mean(profile.ranks.iter().map(|rank| peak_of(rank) as f64))?);
    let mut text = format!("up to {}", kilobytes(most_kb));
    if mean_kb < 0.9 * most_kb as f64 {
        text += &format!(" on rank {}, {} on average", largest.rank, kilobytes(mean_kb as u64));
    } else if profile.ranks.len() > 1 {
        text += " on each rank";
    }
    if let Some(limit) = memory.limit_kb {
        text += &format!("; the cgroup's limit is {}", kilobytes(limit));
    }
    let kills = profile.ranks.iter().filter_map(|rank| Some(rank.memory.as_ref()?.oom_kills)).max().unwrap_or(0);
    if kills > 0 {
        text += &format!("; {}", words::counted(kills, "OOM kill"));
    }

    let curve = profile.memory.iter().find(|curve| curve.rank == largest.rank && curve.resident_kb.len() >= 4);
    let chart = curve.map(|curve| {
        let parts = curve.resident_kb.chunks(curve.resident_kb.len().div_ceil(CHART_WIDTH));
        parts.map(|part| Some(crate::analysis::share(*part.iter().max()? as f64, most_kb as f64))).collect()
    });
    Some(Fact { name: "Memory", chart: chart.unwrap_or_default(), text })
}
