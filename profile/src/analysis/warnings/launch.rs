//! Warnings on how the job was started and built.

use crate::analysis::share;
use crate::model::{Profile, Warning, WarningKind};
use crate::names::Names;
use crate::words::{self, counted, percent, safe};
use std::collections::{BTreeMap, BTreeSet};

/// Unoptimized code is worth a warning from this share of the ranks' time, and from this time on each.
const MIN_UNOPTIMIZED_SHARE: f64 = 0.2;
const MIN_UNOPTIMIZED_S: f64 = 0.1;

/// An MPI that does not understand its launcher starts a world of one rank in each process.
pub fn mismatch(profile: &Profile) -> Option<Warning> {
    let launcher =
        profile.job.requested_size.as_ref().filter(|launcher| launcher.processes > 1 && profile.job.ranks == 1)?;
    let (processes, mpi) = (launcher.processes, safe(&profile.job.mpi));
    let advice = if launcher.variable.starts_with("SLURM") {
        "Give srun the --mpi option that this MPI needs (srun --mpi=list shows the choices), or use the MPI's own mpirun."
    } else {
        "Start the program with the mpirun of the MPI that it was built with. Compare `ldd PROGRAM` with `mpirun --version`."
    };
    Some(Warning {
        kind: WarningKind::LaunchMismatch,
        summary: format!(
            "The launcher started {processes} processes, but MPI_COMM_WORLD has one rank: each process runs the whole \
             job by itself."
        ),
        evidence: format!(
            "{} is {processes}. The program uses {mpi}, which did not connect to that launcher.",
            safe(&launcher.variable)
        ),
        advice: advice.into(),
        ..Warning::default()
    })
}

/// Ranks on the hardware threads of one core, on a node where the launcher had whole cores to spare.
pub fn shared_physical_core(profile: &Profile) -> Option<Warning> {
    let mut nodes = BTreeMap::<&str, Option<(u32, BTreeMap<u32, Vec<u32>>)>>::new();
    for rank in &profile.ranks {
        let node = nodes.entry(&rank.host).or_insert_with(|| Some((0, BTreeMap::new())));
        match (node.as_mut(), rank.physical_core) {
            (Some((available, by_core)), Some(core)) => {
                *available = core.available.max(*available);
                by_core.entry(core.id).or_default().push(rank.rank);
            }
            // A rank with a wider binding may be using the cores that seem free.
            _ => *node = None,
        }
    }
    let (mut sharing, mut first) = (BTreeSet::new(), None);
    for (host, (available, by_core)) in nodes.iter().filter_map(|(host, node)| Some((host, node.as_ref()?))) {
        let free = u64::from(*available).saturating_sub(by_core.len() as u64);
        for ranks in by_core.values().filter(|ranks| ranks.len() > 1 && free > 0) {
            sharing.extend(ranks.iter().copied());
            first.get_or_insert((*host, [ranks[0], ranks[1]], free));
        }
    }
    let (host, [one, other], free) = first?;
    Some(Warning {
        kind: WarningKind::SharedPhysicalCore,
        summary: format!(
            "Ranks {one} and {other} share one physical core, while their node has {} that no rank is bound to.",
            counted(free, "core")
        ),
        evidence: format!(
            "In all, {} are bound to a core that has another rank too, first on {}. Two hardware threads of a core are \
             much slower than two cores.",
            counted(sharing.len() as u64, "rank"),
            safe(host)
        ),
        advice:
            "Bind each rank to a core of its own: mpirun --map-by core --bind-to core, mpiexec -bind-to core, or srun \
                 --hint=nomultithread."
                .into(),
        ranks: words::ranges_of(sharing),
        code: None,
    })
}

pub fn unoptimized_build(profile: &Profile) -> Option<Warning> {
    let unoptimized = || profile.code.functions.iter().filter(|function| function.unoptimized);
    let time_s: f64 = unoptimized().map(|function| function.time_s.sum).sum();
    let part = share(time_s, profile.ranks.iter().map(|rank| rank.wall_s).sum());
    if part < MIN_UNOPTIMIZED_SHARE || profile.mean(time_s) < MIN_UNOPTIMIZED_S {
        return None;
    }
    // In C++ the longest function may be a header's small one, which the compiler would have inlined.
    let names = Names::new(profile);
    let mut places = unoptimized().map(|function| names.of_location(&function.location));
    let longest = places.clone().next()?;
    let place = places.find(|place| place.own.origin == crate::names::Origin::Own).unwrap_or(longest);
    let file = words::clipped(&safe(words::file_name(place.own.file.unwrap_or("The code"))), 60);
    Some(Warning {
        kind: WarningKind::UnoptimizedBuild,
        summary: format!(
            "{file} was compiled without optimization (-O0), and such code takes {} of the run, most of it in {}.",
            percent(part),
            words::clipped(&place.own.name(), 48)
        ),
        evidence:
            "The debug information records the compiler's options. Unoptimized code is often several times slower."
                .into(),
        advice: "Build with -O2 or -O3, which can go together with -g; with CMake, -DCMAKE_BUILD_TYPE=RelWithDebInfo."
            .into(),
        ranks: Vec::new(),
        code: Some(place.location()),
    })
}
