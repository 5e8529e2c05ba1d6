//! The top of the report: options, legend, command and resources.

use super::figures::significant;
use crate::model::{Gather, Options, Profile, Rank, SyncMethod};
use crate::report::verdict;
use crate::words;
use std::io::{self, Write};

const LEGEND: &str = "\
Explanation of data:
  Times are in seconds and lengths in bytes. Calls is the sum over all ranks. For ave, min and max, each
  rank first adds up its own calls; the columns give the mean, the least and the greatest of those totals.
  time  is all the time inside the calls, waiting included.
  sync  is the part of that time spent waiting for other ranks to arrive.
  len   is the data sent, or the data received for a routine that only receives. A broadcast or scatter
        counts at its root. The row that ends in (posted) has the sizes of the buffers that were offered.
  A string by message size has one character for each of 29 bins. With K = 1024, the bins end at
    0 4 8 16 32 64 128 256 512 1K 4K 8K 16K 32K 64K 128K 256K 512K 1M 4M 8M 16M 32M 64M 128M 256M 512M 1G
  and the last takes the rest. A character is the bin's share in tenths, with 0 for nothing at all, a dot
  for less than a tenth, and * for everything.
  Where the time went, what to change, and the code, ranks and messages behind it follow the partner data.
";

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let job = &profile.job;
    writeln!(out, "MPI Routine Statistics (FPMPI {})", words::safe(&job.fpmpi))?;
    writeln!(out, "Options: {}", options(&job.options))?;
    if !profile.complete {
        writeln!(out, "INCOMPLETE PROFILE: {}.", verdict::endings(profile))?;
    }
    if job.options.legend {
        out.write_all(LEGEND.as_bytes())?;
    }
    writeln!(out, "\nCommand: {}", words::command(&job.command))?;
    writeln!(out, "Date:\t{}", words::date(job.start_unix_s))?;
    writeln!(out, "Processes:\t{}", job.ranks)?;

    let mean = |of: fn(&Rank) -> f64| significant(profile.mean(profile.ranks.iter().map(of).sum()), 4);
    writeln!(out, "Execute time:\t{}", mean(|rank| rank.wall_s))?;
    writeln!(out, "Timing Stats: [seconds]\t[min/max]\t[min rank/max rank]")?;
    let mut timing = |label: &str, of: fn(&Rank) -> f64| {
        let ((min, min_rank), (max, max_rank)) = extremes(profile, of);
        writeln!(out, "{label:>12}: {} sec\t{min:.6} / {max:.6}\t{min_rank} / {max_rank}", mean(of))
    };
    timing("wall-clock", |rank| rank.wall_s)?;
    timing("user", |rank| rank.user_s)?;
    timing("sys", |rank| rank.system_s)?;
    let ((min, _), (max, _)) = extremes(profile, |rank| rank.max_rss_kb);
    writeln!(out, "Memory Usage Stats (RSS) [min/max KB]:\t{min}/{max}")
}

/// The least and the greatest of the ranks' figures, each with the lowest rank that has it.
pub fn extremes<T: Copy + Default + PartialOrd>(profile: &Profile, of: fn(&Rank) -> T) -> ((T, u32), (T, u32)) {
    let figures = || profile.ranks.iter().map(|rank| (of(rank), rank.rank));
    let min = figures().reduce(|best, next| if next.0 < best.0 { next } else { best });
    let max = figures().reduce(|best, next| if next.0 > best.0 { next } else { best });
    (min.unwrap_or_default(), max.unwrap_or_default())
}

fn options(options: &Options) -> String {
    let mut list = vec![if options.recording { "FPMPI enabled" } else { "FPMPI off at the start" }.to_string()];
    let mut add = |on: bool, text: &str| {
        if on {
            list.push(text.into());
        }
    };
    let by_barrier = options.sync_method == SyncMethod::Barrier;
    add(options.sync, if by_barrier { "Collective sync by barrier" } else { "Collective sync" });
    add(options.sync_rooted, "Rooted sync by barrier");
    add(options.partners, "Collect destinations");
    add(options.volumes, "Collect volumes");
    add(options.wait_estimates && options.wait_min_bytes == 0, "Wait estimates");
    add(
        options.wait_estimates && options.wait_min_bytes > 0,
        &format!("Wait estimates from {} B", options.wait_min_bytes),
    );
    add(options.gather == Gather::Files, "Gathered by files");
    add(options.stack_depth > 0, &format!("Stack depth {}", options.stack_depth));
    add(!options.excluded.is_empty(), &format!("Excluded: {}", words::safe(&options.excluded.join(" "))));
    list.join(", ")
}
