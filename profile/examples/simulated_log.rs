//! `simulated_log DIR JOBS` fills a log for bench/log.py, and prints the core-hours that it holds.
//!
//! There are 1,000 different jobs, of 4 to 512 ranks with 30 routines, and the rest are copies of their files.

use fpmpi_profile::log::Record;
use fpmpi_profile::model::{Batch, Finding, FindingKind, Profile};
use fpmpi_profile::synthetic;
use std::error::Error;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fs};

const DIFFERENT_JOBS: usize = 1000;
const SIZES: [u32; 10] = [4, 4, 8, 8, 16, 32, 64, 64, 128, 512];
const MARCH_2026_UNIX_S: u64 = 1_772_323_200;

/// Ranks of a real job differ in every figure, and so compress worse than made-up ones.
fn roughen(profile: &mut Profile, job: usize) {
    let mut state = job as u64;
    let mut near = |figure: f64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (figure * 1e9 + (state >> 40) as f64).round() / 1e9
    };
    for rank in &mut profile.ranks {
        (rank.wall_s, rank.user_s, rank.system_s) = (near(rank.wall_s), near(58.0), near(1.0));
        (rank.init_s, rank.profiler_s) = (near(0.3), near(0.01));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, log, jobs] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: simulated_log DIR JOBS".into());
    };
    let (log, jobs) = (PathBuf::from(log), jobs.parse::<usize>()?);
    let uid = log.metadata()?.uid();
    let profiles = SIZES.map(|ranks| synthetic::profile((0..ranks).map(|rank| synthetic::stencil(rank, ranks))));
    let mut core_hours = 0.0;
    for job in 0..jobs.min(DIFFERENT_JOBS) {
        let mut profile = profiles[job % SIZES.len()].clone();
        roughen(&mut profile, job);
        profile.job.program = format!("program{}", job % 97);
        profile.job.user = format!("user{}", job % 211);
        profile.job.cores = u64::from(profile.job.ranks) << (job % 3);
        profile.job.start_unix_s = MARCH_2026_UNIX_S + 2600 * job as u64;
        let account = Some(format!("account{}", job % 23));
        profile.job.batch = Some(Batch { job: job.to_string(), account, ..Batch::default() });
        let kind = [FindingKind::LoadImbalance, FindingKind::TinyMessages, FindingKind::FileIo].get(job % 7);
        profile.analysis.findings.extend(kind.map(|&kind| Finding { kind, seconds: 2.0, ..Finding::default() }));

        let path = Record::of(&profile)?.write(&log, uid)?;
        let copies = (job..jobs).step_by(DIFFERENT_JOBS).count();
        for copy in 1..copies {
            fs::copy(&path, path.with_file_name(format!("{job}-{copy}.json.gz")))?;
        }
        let wall_s = profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max);
        core_hours += copies as f64 * profile.job.cores as f64 * wall_s / 3600.0;
    }
    println!("{core_hours}");
    Ok(())
}
