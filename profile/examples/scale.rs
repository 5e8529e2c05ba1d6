//! Simulates the end of a very large job: the real reader, merge, serialization and writers on synthetic ledgers.
//!
//!     cargo run --release -p fpmpi-profile --example scale [-- [--keep DIRECTORY] [CASE]]
//!
//! A case is `stencil:RANKS`, `paths:RANKS` or `all-to-all:RANKS`, with a power of two. With none, those with targets are run.
//!
//! In a binomial tree, the root's partner at each step holds as many ranks as the root and is ready at the same moment.
//! So the critical path is the sum, over the steps, of one serialization, one reading and one merge, and then the
//! writing. Up to 64 ranks, the partner's figures come from its own ledgers; beyond, they are the root's, moved to the
//! partner's ranks. Either way, the process holds what the root would hold. The network is not simulated: the table
//! gives the bytes that would cross it one after another.

use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use fpmpi_profile::store;
use fpmpi_profile::synthetic::{Builder, all_to_all, host_of, stencil, stencil_with_paths};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Each case with its limits in seconds and MiB.
const TARGETS: [(&str, f64, u64); 4] = [
    ("stencil:65536", 2.0, 256),
    ("stencil:1048576", 30.0, 2048),
    ("paths:1048576", 10.0, 2048),
    ("all-to-all:16384", 2.0, 256),
];
const BUILT_RANKS: u32 = 64;

fn timed<T>(total_s: &mut f64, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    *total_s += began.elapsed().as_secs_f64();
    result
}

fn peak_mib() -> Outcome<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("the kernel gives no VmHWM")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<u64>()?.div_ceil(1024))
}

/// The root's figures, the seconds along the critical path, and the bytes along it.
fn gather(rank_of: fn(u32, u32) -> Builder, ranks: u32) -> Outcome<(Partial, f64, usize)> {
    let (mut path_s, mut path_bytes) = (0.0, 0);
    let own = rank_of(0, ranks).bytes();
    let mut root = timed(&mut path_s, || Ledger::parse(&own).map(|ledger| Partial::from_ledger(&ledger)))?;
    for half in (0..ranks.ilog2()).map(|step| 1 << step) {
        let built = (half..2 * half).take_while(|_| half < BUILT_RANKS).map(|rank| rank_of(rank, ranks).partial());
        let built = Partial::merge_all(built).0;
        let shifted = built.is_none();
        let bytes = timed(&mut path_s, || built.as_ref().unwrap_or(&root).to_bytes());
        drop(built);
        path_bytes += bytes.len();
        let mut partner = timed(&mut path_s, || Partial::from_bytes(&bytes))?;
        if shifted {
            partner.shift(half, host_of);
        }
        timed(&mut path_s, || root.merge(partner))?;
    }
    Ok((root, path_s, path_bytes))
}

/// Coarse or not, the edges and the locality must hold every byte that the ranks sent.
fn check_totals(profile: &Profile, bytes_per_rank: u64) -> Outcome<()> {
    let expected = bytes_per_rank * u64::from(profile.job.ranks);
    let locality = &profile.locality;
    let totals = [
        profile.routines["MPI_Isend"].bytes_sent.sum,
        profile.edges.iter().map(|edge| edge.bytes).sum(),
        locality.within_nodes.bytes + locality.between_nodes.bytes + locality.unknown.bytes,
    ];
    if profile.complete && totals == [expected; 3] {
        Ok(())
    } else {
        Err(format!("{totals:?} is not {expected}").into())
    }
}

/// Prints the case's row, and tells whether it met its target.
fn simulate(case: &str, keep: Option<&Path>) -> Outcome<bool> {
    let (rank_of, ranks): (fn(u32, u32) -> Builder, u32) = match case.split_once(':') {
        Some(("stencil", ranks)) => (stencil, ranks.parse()?),
        Some(("paths", ranks)) => (stencil_with_paths, ranks.parse()?),
        Some(("all-to-all", ranks)) => (all_to_all, ranks.parse()?),
        _ => return Err(format!("{case} is not stencil:RANKS, paths:RANKS or all-to-all:RANKS").into()),
    };
    if !ranks.is_power_of_two() || ranks > 1 << 24 {
        return Err(format!("{ranks} is not a power of two up to 16777216").into());
    }
    let scratch = tempfile::tempdir()?;
    let directory = keep.unwrap_or(scratch.path());
    fs::create_dir_all(directory)?;

    let (root, merge_s, path_bytes) = gather(rank_of, ranks)?;
    let (mut finish_s, mut write_s) = (0.0, 0.0);
    let profile = timed(&mut finish_s, || root.finish());
    let name = directory.join(format!("{}.txt", case.replace(':', "-")));
    let saved = timed(&mut write_s, || store::save_in(&profile, &name, false, &[]))?;
    let (total_s, peak_mib) = (merge_s + finish_s + write_s, peak_mib()?);
    check_totals(&profile, rank_of(0, ranks).ledger().totals().message_bytes)?;

    let target = TARGETS.iter().find(|target| target.0 == case);
    let met = target.is_none_or(|&(_, limit_s, limit_mib)| total_s <= limit_s && peak_mib <= limit_mib);
    let verdict = target.map(|(_, s, mib)| format!("{s} s, {mib} MiB: {}", if met { "met" } else { "MISSED" }));
    println!(
        "{case:<17} {merge_s:>7.2} {finish_s:>8.2} {write_s:>7.2} {total_s:>7.2} {peak_mib:>8} {:>8} {:>8} {:>5}  {}",
        path_bytes >> 20,
        fs::metadata(saved.json)?.len() >> 20,
        profile.edge_block,
        verdict.unwrap_or_default()
    );
    Ok(met)
}

fn run() -> Outcome<bool> {
    let (mut keep, mut case, mut heading) = (None, None, true);
    let mut arguments = env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--keep" => keep = Some(PathBuf::from(arguments.next().ok_or("--keep needs a directory")?)),
            "--no-heading" => heading = false,
            _ => case = Some(argument),
        }
    }
    if heading {
        println!("case              merge s finish s write s total s peak MiB sent MiB JSON MiB block  target");
    }
    if let Some(case) = case {
        return simulate(&case, keep.as_deref());
    }
    // Each case has a process, and so a peak of memory, of its own.
    let mut all_met = true;
    for (case, _, _) in TARGETS {
        let mut command = Command::new(env::current_exe()?);
        all_met &= command.args(env::args_os().skip(1)).args(["--no-heading", case]).status()?.success();
    }
    Ok(all_met)
}

fn main() -> ExitCode {
    match run() {
        Ok(met) => ExitCode::from(u8::from(!met)),
        Err(error) => {
            eprintln!("scale: {error}");
            ExitCode::from(2)
        }
    }
}
