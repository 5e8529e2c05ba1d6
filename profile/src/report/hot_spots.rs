//! The functions and calls that take the time, as a flat list whose names stay the same when a program is edited.

use super::figures::{self, greatest_first};
use crate::analysis::{share, useful_s};
use crate::model::{Profile, Rank};
use crate::names::{Line, Names, SourceLocation};
use crate::words;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct HotSpot {
    /// Such as `relax`, `fprintf under dump` or `MPI_Send in exchange`. It is [`words::safe`].
    pub name: String,
    pub in_mpi: bool,
    /// Means over all ranks.
    pub seconds: f64,
    pub wait_s: f64,
    /// How many samples `seconds` rests on; 0 for a time that was measured.
    pub samples: u64,
}

/// A function without its line. The top level of a script has only lines.
fn name(line: &Line) -> String {
    if line.function.as_deref() == Some("<module>") { line.label() } else { line.name() }
}

fn call(routine: &str, place: Option<SourceLocation>) -> String {
    let routine = words::safe(routine);
    match place {
        Some(SourceLocation { own, library: Some(library), .. }) => {
            format!("{routine} in {library} under {}", name(&own))
        }
        Some(SourceLocation { own, caller: Some(caller), .. }) if caller.name() != own.name() => {
            format!("{routine} in {} under {}", name(&own), name(&caller))
        }
        Some(SourceLocation { own, .. }) if own.location.module.is_some() || own.is_named() => {
            let is_in_a_function = own.function.as_deref().is_some_and(|function| function != "<module>");
            format!("{routine} {} {}", if is_in_a_function { "in" } else { "at" }, name(&own))
        }
        _ => routine.into(),
    }
}

/// The kernel's time outside MPI, which no sample shows: what the samples leave of the rank's running there.
fn time_in_the_kernel_s(rank: &Rank) -> Option<f64> {
    let (cores, sampled, io) = (rank.cores.as_ref()?, rank.sampled.as_ref()?, rank.io.as_ref()?);
    let running_s = useful_s(rank) - cores.compute_queued_s - cores.compute_blocked_s;
    Some((running_s - sampled.time_s).min(io.system_s).max(0.0))
}

/// Longest first. Without samples, the time outside MPI is named after the call that ends it.
pub fn of(profile: &Profile) -> Vec<HotSpot> {
    let (code, names) = (&profile.code, Names::new(profile));
    let mut spots = BTreeMap::<String, HotSpot>::new();
    let mut add = |name: String, in_mpi: bool, [time_s, wait_s]: [f64; 2], samples: u64| {
        let empty = HotSpot { name: name.clone(), in_mpi, seconds: 0.0, wait_s: 0.0, samples: 0 };
        let spot = spots.entry(name).or_insert(empty);
        spot.seconds += profile.mean(time_s);
        spot.wait_s += profile.mean(wait_s);
        spot.samples = spot.samples.saturating_add(samples);
    };

    let mut pathless: BTreeMap<_, _> = (0..).zip(&profile.sites).collect();
    let mut calls = Vec::new();
    for (index, path) in (0..).zip(&code.paths) {
        let Some(site) = profile.sites.get(path.site as usize) else { continue };
        pathless.remove(&path.site);
        calls.push((call(&site.routine, names.of_path(index)), [path.time_s.sum, path.wait_s.sum], path.compute_s.sum));
    }
    for site in pathless.into_values() {
        let place = names.of_location(&site.location);
        calls.push((call(&site.routine, Some(place)), [site.time_s.sum, site.wait_s.sum], site.compute_s.sum));
    }
    for (name, times_s, compute_s) in calls {
        if code.functions.is_empty() && compute_s > 0.0 {
            add(format!("the code before {name}"), false, [compute_s, 0.0], 0);
        }
        add(name, true, times_s, 0);
    }
    for path in code.computing.iter().filter(|path| path.time_s.sum > 0.0) {
        let Some(SourceLocation { own, library, .. }) = names.of_sample(path.node) else { continue };
        let name = library.map_or_else(|| name(&own), |library| format!("{library} under {}", name(&own)));
        let of_these_threads = share(path.time_s.sum, path.time_s.sum + path.other_threads_s.sum);
        add(name, false, [path.time_s.sum, 0.0], (path.samples as f64 * of_these_threads).ceil() as u64);
    }
    for function in code.functions.iter().filter(|_| code.computing.is_empty()) {
        add(name(&names.of_location(&function.location).own), false, [function.time_s.sum, 0.0], function.samples);
    }
    let kernel_s: f64 = profile.ranks.iter().filter_map(time_in_the_kernel_s).sum();
    if kernel_s > 0.0 {
        add("system calls and page faults".into(), false, [kernel_s, 0.0], 0);
    }
    greatest_first(spots.into_values().collect(), |spot| spot.seconds)
}

/// Such as `relax (55% of the run), residual (20%) and MPI_Allreduce in norm (5.1%)`.
pub fn briefly(profile: &Profile) -> Option<String> {
    const NAMED: usize = 3;
    const LEAST: f64 = 0.03;
    let wall_s = figures::wall_s(profile);
    let large = of(profile).into_iter().take(NAMED).filter(|spot| wall_s > 0.0 && spot.seconds >= LEAST * wall_s);
    let clause = |(index, spot): (usize, HotSpot)| {
        let part = words::percent(share(spot.seconds, wall_s));
        format!("{} ({part}{})", spot.name, if index == 0 { " of the run" } else { "" })
    };
    Some(words::list(&large.enumerate().map(clause).collect::<Vec<_>>())).filter(|list| !list.is_empty())
}
