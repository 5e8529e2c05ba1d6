//! What must hold in every profile, beyond its types.
//!
//! Figures of different tables are not held against each other: a rank that is killed between two updates of its
//! ledger leaves them one call apart, and its profile must still open.

use super::quoted;
use anyhow::{Context, Result, bail, ensure};
use fpmpi_profile::model::*;

/// The largest job whose profile is read.
pub const MAX_RANKS: u32 = 1 << 24;

/// Far more frames than a rank records for one path.
const MAX_PATH_FRAMES: usize = 512;

/// Above any sum of times, and far below where products of times overflow.
const MAX_SECONDS: f64 = 1e18;

/// The relative error allowed in sums of floats, which other tools may also have rounded.
const ROUNDING: f64 = 1e-6;

pub fn consistent(profile: &Profile) -> Result<()> {
    let size = profile.job.ranks;
    ensure!(size > 0, "job.ranks is 0");
    ensure!(size <= MAX_RANKS, "job.ranks is {size}, above the limit of {MAX_RANKS}");
    let world = World { size };
    world.ranks(profile)?;
    world.edges(profile)?;
    for (name, routine) in &profile.routines {
        world.routine(routine).with_context(|| format!("routines.{}", quoted(name)))?;
    }
    each("sites", &profile.sites, |site| world.site(site))?;
    each("regions", &profile.regions, |region| world.region(region))?;
    each("communicators", &profile.communicators, |communicator| seconds("time_s", communicator.time_s))?;
    each("missing_ranks", &profile.missing_ranks, |range| world.range(range))?;
    if let Some(timeline) = &profile.timeline {
        world.timeline(timeline).context("timeline")?;
    }
    world.code(profile).context("code")?;
    world.analysis(&profile.analysis, profile.sites.len()).context("analysis")?;
    totals(profile)
}

fn each<T>(field: &str, items: &[T], check: impl Fn(&T) -> Result<()>) -> Result<()> {
    items.iter().enumerate().try_for_each(|(index, item)| check(item).with_context(|| format!("{field}[{index}]")))
}

fn seconds(field: &str, value: f64) -> Result<()> {
    ensure!((0.0..=MAX_SECONDS).contains(&value), "{field} is {value:?}, which is not a possible time");
    Ok(())
}

fn index(field: &str, index: u32, length: usize) -> Result<()> {
    ensure!((index as usize) < length, "{field} is {index}, past the end of a list of {length}");
    Ok(())
}

fn share(field: &str, value: f64) -> Result<()> {
    ensure!((0.0..=1.0 + ROUNDING).contains(&value), "{field} is {value:?}, which is not between 0 and 1");
    Ok(())
}

/// Reports add these figures up in 64 bits.
fn totals(profile: &Profile) -> Result<()> {
    fn fit(field: &str, mut counts: impl Iterator<Item = u64>) -> Result<()> {
        let sum = counts.try_fold(0_u64, u64::checked_add);
        sum.map(drop).with_context(|| format!("the counts in {field} add up to more than 64 bits hold"))
    }
    let routines = || profile.routines.values();
    fit("routines", routines().flat_map(|row| [row.calls.sum, row.bytes_sent.sum, row.bytes_received.sum]))?;
    fit("messages_by_bin", routines().flat_map(|row| row.messages_by_bin))?;
    fit("bytes_by_bin", routines().flat_map(|row| row.bytes_by_bin))?;
    fit("latency", routines().flat_map(|row| &row.latency).flat_map(|all| &all.buckets).map(|bucket| bucket.calls))?;
    fit("sites", profile.sites.iter().flat_map(|site| [site.calls.sum, site.bytes_sent, site.bytes_received]))?;
    fit("edges", profile.edges.iter().flat_map(|edge| [edge.messages, edge.bytes]))?;
    fit("neighbour_edges", profile.neighbour_edges.iter().flat_map(|edge| [edge.messages, edge.bytes]))?;
    fit("one_sided_edges", profile.one_sided_edges.iter().flat_map(|e| [e.calls, e.bytes_sent, e.bytes_received]))?;
    let Locality { within_nodes, between_nodes, outside_world, unknown, .. } = profile.locality;
    fit("locality", [within_nodes, between_nodes, outside_world, unknown].iter().flat_map(|t| [t.messages, t.bytes]))
}

struct World {
    size: u32,
}

impl World {
    fn member(&self, field: &str, rank: u32) -> Result<()> {
        ensure!(rank < self.size, "{field} is {rank}, but job.ranks is {}", self.size);
        Ok(())
    }

    fn range(&self, range: &RankRange) -> Result<()> {
        ensure!(range.first <= range.last, "first is {}, after last, which is {}", range.first, range.last);
        self.member("last", range.last)
    }

    fn counts(&self, field: &str, spread: &Spread<u64>) -> Result<()> {
        let Spread { sum, min, max, .. } = *spread;
        // Tools that hold numbers as floats round large counts.
        let reachable = sum as f64 <= max as f64 * f64::from(self.size) * (1.0 + ROUNDING);
        ensure!(min <= max && max <= sum && reachable, "{field} cannot have sum {sum} with min {min} and max {max}");
        self.extremes(field, spread)
    }

    fn times(&self, field: &str, spread: &Spread<f64>) -> Result<()> {
        let Spread { sum, min, max, .. } = *spread;
        [sum, min, max].into_iter().try_for_each(|value| seconds(field, value))?;
        let at_most = |low: f64, high: f64| low <= high * (1.0 + ROUNDING) + ROUNDING;
        let possible = at_most(min, max) && at_most(max, sum) && at_most(sum / f64::from(self.size), max);
        ensure!(possible, "{field} cannot have sum {sum:?} with min {min:?} and max {max:?}");
        self.extremes(field, spread)
    }

    fn extremes<T>(&self, field: &str, spread: &Spread<T>) -> Result<()> {
        self.member("min_rank", spread.min_rank)
            .and_then(|()| self.member("max_rank", spread.max_rank))
            .with_context(|| field.to_owned())
    }

    fn ranks(&self, profile: &Profile) -> Result<()> {
        let ranks = &profile.ranks;
        ensure!(!ranks.is_empty(), "ranks is empty");
        if let Some(pair) = ranks.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
            bail!("rank {} is listed twice", pair[0].rank);
        }
        ranks.iter().try_for_each(|rank| self.rank(rank).with_context(|| format!("rank {}", rank.rank)))?;
        let whole = ranks.len() == self.size as usize && profile.missing_ranks.is_empty();
        ensure!(whole || !profile.complete, "it is marked complete, but has {} of {} ranks", ranks.len(), self.size);
        Ok(())
    }

    fn rank(&self, rank: &Rank) -> Result<()> {
        self.member("rank", rank.rank)?;
        share("mpi_share", rank.mpi_share)?;
        ensure!(rank.distance < self.size, "distance is {}, but job.ranks is {}", rank.distance, self.size);
        let times = [
            ("wall_s", rank.wall_s),
            ("mpi_s", rank.mpi_s),
            ("wait_s", rank.wait_s),
            ("caused_wait_s", rank.caused_wait_s),
            ("caused_wait_estimated_s", rank.caused_wait_estimated_s),
            ("init_s", rank.init_s),
            ("user_s", rank.user_s),
            ("system_s", rank.system_s),
            ("profiler_s", rank.profiler_s),
            ("in_call.seconds", rank.in_call.as_ref().map_or(0.0, |call| call.seconds)),
        ];
        let of_cores = rank.cores.iter().flat_map(|cores| {
            let first =
                [cores.running_s, cores.queued_s, cores.blocked_s, cores.compute_queued_s, cores.compute_blocked_s];
            first
                .into_iter()
                .chain([cores.stolen_s, cores.others_running_s, cores.others_queued_s])
                .chain(cores.throttled_s)
        });
        let mut times = times.into_iter().chain(of_cores.map(|value| ("a time in cores", value)));
        times.try_for_each(|(field, value)| seconds(field, value))
    }

    fn edges(&self, profile: &Profile) -> Result<()> {
        ensure!(profile.edge_block > 0, "edge_block is 0");
        let one_sided = profile.one_sided_edges.iter().map(|edge| (edge.from, edge.to));
        for (from, to) in
            profile.edges.iter().chain(&profile.neighbour_edges).map(|edge| (edge.from, edge.to)).chain(one_sided)
        {
            ensure!(from.max(to) < self.size, "there is an edge from {from} to {to}, but job.ranks is {}", self.size);
        }
        if let Some(pair) =
            profile.edges.windows(2).find(|pair| (pair[0].from, pair[0].to) == (pair[1].from, pair[1].to))
        {
            bail!("the edge from {} to {} is listed twice", pair[0].from, pair[0].to);
        }
        Ok(())
    }

    fn routine(&self, routine: &Routine) -> Result<()> {
        self.counts("calls", &routine.calls)?;
        self.counts("bytes_sent", &routine.bytes_sent)?;
        self.counts("bytes_received", &routine.bytes_received)?;
        routine.successful.iter().try_for_each(|successful| self.counts("successful", successful))?;
        self.times("time_s", &routine.time_s)?;
        self.times("wait_s", &routine.wait_s)?;
        routine.sync_s.iter().try_for_each(|sync| self.times("sync_s", sync))?;
        seconds("wait_estimated_s", routine.wait_estimated_s)?;
        let Some(latency) = &routine.latency else { return Ok(()) };
        let edges = latency.buckets.iter().flat_map(|bucket| [bucket.from_s, bucket.to_s]);
        let percentiles = [latency.p50_s, latency.p90_s, latency.p99_s, latency.max_s];
        edges.chain(percentiles).try_for_each(|value| seconds("a latency", value))
    }

    fn site(&self, site: &Site) -> Result<()> {
        self.counts("calls", &site.calls)?;
        self.times("time_s", &site.time_s)?;
        self.times("wait_s", &site.wait_s)?;
        self.times("work_s", &site.compute_s)?;
        seconds("wait_estimated_s", site.wait_estimated_s)?;
        each("late_ranks", &site.late_ranks, |late| self.member("rank", late.rank).and(seconds("wait_s", late.wait_s)))
    }

    fn code(&self, profile: &Profile) -> Result<()> {
        let code = &profile.code;
        each("nodes", &code.nodes, |node| index("frame", node.frame, code.frames.len()))?;
        let stack = |node: u32| {
            index("node", node, code.nodes.len())?;
            let frames = code.frames_from(node).take(MAX_PATH_FRAMES + 1);
            let lines: usize = frames.map(|frame| 1 + code.frames[frame as usize].location.inlined_in.len()).sum();
            ensure!(lines <= MAX_PATH_FRAMES, "it has more than the limit of {MAX_PATH_FRAMES} frames");
            Ok(())
        };
        each("computing", &code.computing, |path| {
            stack(path.node)?;
            self.times("time_s", &path.time_s).and(self.times("other_threads_s", &path.other_threads_s))
        })?;
        each("paths", &code.paths, |path| {
            index("site", path.site, profile.sites.len())?;
            stack(path.node)?;
            self.times("time_s", &path.time_s)?;
            self.times("wait_s", &path.wait_s)?;
            self.times("work_s", &path.compute_s)?;
            seconds("time_sampled_s", path.time_sampled_s).and(seconds("work_sampled_s", path.compute_sampled_s))
        })?;
        each("functions", &code.functions, |function| self.times("time_s", &function.time_s))?;
        let functions = |breakdown: &Breakdown| {
            each("functions", &breakdown.functions, |row| seconds("time_s", row.time_s))?;
            each("computing", &breakdown.computing, |row| seconds("time_s", row.time_s))
        };
        each("roles", &code.roles, |role| functions(&role.mean))?;
        each("ranks", &code.ranks, |row| self.member("rank", row.rank).and(functions(&row.breakdown)))
    }

    fn region(&self, region: &Region) -> Result<()> {
        self.counts("visits", &region.visits)?;
        self.times("wall_s", &region.wall_s)?;
        self.times("mpi_s", &region.mpi_s)?;
        region.routines.iter().try_for_each(|(name, routine)| {
            self.counts("calls", &routine.calls)
                .and_then(|()| self.times("time_s", &routine.time_s))
                .and_then(|()| seconds("wait_s", routine.wait_s.unwrap_or_default()))
                .with_context(|| quoted(name))
        })
    }

    fn timeline(&self, timeline: &Timeline) -> Result<()> {
        seconds("slice_s", timeline.slice_s)?;
        ensure!(timeline.ranks_per_row > 0, "ranks_per_row is 0");
        let (rows, most) = (timeline.percent.len(), self.size.div_ceil(timeline.ranks_per_row));
        ensure!(rows <= most as usize, "it has {rows} rows, where the job's ranks fill {most}");
        match timeline.percent.iter().flatten().find(|&&percent| percent > 100) {
            Some(percent) => bail!("a slice is {percent}% in MPI"),
            None => Ok(()),
        }
    }

    fn analysis(&self, analysis: &Analysis, sites: usize) -> Result<()> {
        share("mpi_share", analysis.mpi_share)?;
        share("wait_share", analysis.wait_share)?;
        if let Some(efficiency) = analysis.efficiency {
            share("load_balance", efficiency.load_balance)?;
            share("communication", efficiency.communication)?;
            share("parallel", efficiency.parallel)?;
        }
        each("findings", &analysis.findings, |finding| {
            seconds("seconds", finding.seconds)?;
            finding.rank.map_or(Ok(()), |rank| self.member("rank", rank))?;
            match finding.site {
                Some(site) if site as usize >= sites => bail!("site is {site}, but there are {sites} sites"),
                _ => Ok(()),
            }
        })?;
        let groups = analysis.hang.as_ref().map_or(&[][..], |hang| &hang.groups);
        each("hang.groups", groups, |group| each("ranks", &group.ranks, |range| self.range(range)))
    }
}
