//! Fills the tree of callers from whatever a profile has: call paths or only sites, and samples with their callers,
//! without them, or none.

use super::known_callers::KnownCallers;
use super::steps::{self, Step};
use super::{CallTree, Means, Node, Times};
use crate::analysis::share;
use crate::model::{
    Breakdown, CallShare, ComputingShare, CoreUse, FunctionShare, Location, Profile, Rank, RankRange, Spread,
};
use crate::names::{Line, Names};
use crate::report::figures::{self, Split, mostly_estimated};
use crate::words;
use std::collections::BTreeMap;

/// Time outside MPI is named after the call that ends it only from this share of the run.
const LEAST_NAMED: f64 = 0.001;

pub fn tree(profile: &Profile, chosen: &[RankRange]) -> CallTree {
    let wall_s = figures::wall_s(profile);
    let mut has_paths = vec![false; profile.sites.len()];
    for path in &profile.code.paths {
        if let Some(has_paths) = has_paths.get_mut(path.site as usize) {
            *has_paths = true;
        }
    }
    let (names, root, callers) = (Names::new(profile), Node::default(), KnownCallers::default());
    let mut builder = Builder { profile, names, has_paths, wall_s, root, callers, series: Series::All };
    builder.add(&mean_breakdown(profile), &profile.ranks);

    let chosen = with_own_figures(profile, chosen);
    builder.series = Series::Chosen { weight: 1.0 / chosen.len() as f64 };
    for (rank, breakdown) in &chosen {
        builder.add(breakdown, std::slice::from_ref(rank));
    }
    let chosen = words::ranges_of(chosen.iter().map(|(rank, _)| rank.rank));
    CallTree { root: builder.root, wall_s, ranks: profile.ranks.len(), chosen }
}

pub fn of_other_threads(profile: &Profile) -> CallTree {
    let (names, mut root) = (Names::new(profile), Node::default());
    for path in profile.code.computing.iter().filter(|path| path.other_threads_s.sum > 0.0) {
        let time_s = profile.mean(path.other_threads_s.sum);
        let all = Times { outside_s: time_s, sampled_s: time_s, ..Times::default() };
        root.insert(steps::of_sample(&names.stack(path.node)), Means { all, ..Means::default() });
    }
    CallTree { root, wall_s: figures::wall_s(profile), ranks: profile.ranks.len(), chosen: Vec::new() }
}

/// The ranks to set beside the others.
fn with_own_figures<'a>(profile: &'a Profile, wanted: &[RankRange]) -> Vec<(&'a Rank, &'a Breakdown)> {
    let is_wanted = |rank: u32| wanted.iter().any(|range| (range.first..=range.last).contains(&rank));
    let known = profile.code.ranks.iter().filter(|row| is_wanted(row.rank));
    let mut known: Vec<_> = known.filter_map(|row| Some((profile.rank(row.rank)?, &row.breakdown))).collect();
    if words::rank_count(wanted) >= profile.ranks.len() as u64 {
        known.clear();
    } else if (known.len() as u64) < words::rank_count(wanted) {
        known.truncate(1);
    }
    known
}

/// The job's sums in the form of one rank's figures, as means over all ranks.
fn mean_breakdown(profile: &Profile) -> Breakdown {
    let code = &profile.code;
    let mean = |spread: &Spread<f64>| profile.mean(spread.sum);
    let row = |index, time_s, wait_s, compute_s| CallShare {
        index,
        time_s: mean(time_s),
        wait_s: mean(wait_s),
        compute_s: mean(compute_s),
        ..CallShare::default()
    };
    let sites = (0..).zip(&profile.sites).map(|(index, site)| row(index, &site.time_s, &site.wait_s, &site.compute_s));
    let paths = (0..).zip(&code.paths).map(|(index, path)| row(index, &path.time_s, &path.wait_s, &path.compute_s));
    let functions = (0..).zip(&code.functions).map(|(index, function)| FunctionShare {
        index,
        time_s: mean(&function.time_s),
        ..FunctionShare::default()
    });
    let computing = (0..).zip(&code.computing).map(|(index, path)| ComputingShare {
        index,
        time_s: mean(&path.time_s),
        ..ComputingShare::default()
    });
    let mut all = Breakdown {
        computing: computing.collect(),
        sites: sites.collect(),
        paths: paths.collect(),
        functions: functions.collect(),
        ..Breakdown::default()
    };
    // Only the roles say where ranks were off their cores.
    for role in &code.roles {
        let weight = profile.mean(role.count.into());
        all.final_compute_s += weight * role.mean.final_compute_s;
        for (rows, of_role) in [(&mut all.sites, &role.mean.sites), (&mut all.paths, &role.mean.paths)] {
            for theirs in of_role {
                if let Some(row) = rows.get_mut(theirs.index as usize) {
                    row.blocked_s += weight * theirs.blocked_s;
                    row.queued_s += weight * theirs.queued_s;
                }
            }
        }
    }
    all
}

/// Which of a node's means is being filled.
#[derive(Clone, Copy)]
enum Series {
    All,
    Chosen { weight: f64 },
}

/// The calls of one path, or of a site that has no paths.
#[derive(Clone, Copy)]
struct Calls<'a> {
    site: u32,
    path: Option<u32>,
    figures: &'a CallShare,
}

/// The time outside MPI, and the least of it that was spent off a core. The figures of calls lack the time after the last.
struct Outside {
    all_s: f64,
    blocked_s: f64,
    queued_s: f64,
}

/// The part of one of the scheduler's times that cannot have lain in MPI or in a pause.
fn beyond_mpi_s(rank: &Rank, time_s: fn(&CoreUse) -> f64) -> f64 {
    (rank.cores.as_deref().map_or(0.0, time_s) - rank.wall_s * rank.mpi_share - rank.paused_s).max(0.0)
}

struct Builder<'a> {
    profile: &'a Profile,
    names: Names<'a>,
    /// For each site.
    has_paths: Vec<bool>,
    wall_s: f64,
    root: Node,
    callers: KnownCallers,
    series: Series,
}

impl<'a> Builder<'a> {
    fn insert(&mut self, steps: Vec<Step>, times: Times) -> &mut Node {
        let means = match self.series {
            Series::All => Means { all: times, ..Means::default() },
            Series::Chosen { weight } => Means { chosen: Times::default().plus(weight, times), ..Means::default() },
        };
        self.root.insert(steps, means)
    }

    fn insert_outside(&mut self, remarks: &[&str], outside_s: f64) {
        let steps = remarks.iter().map(|&remark| Step::remark(remark)).collect();
        self.insert(steps, Times { outside_s: outside_s.max(0.0), ..Times::default() });
    }

    /// Adds the whole wall time of the mean of `ranks`, whose figures are in `breakdown`.
    fn add(&mut self, breakdown: &Breakdown, ranks: &'a [Rank]) {
        let mean = |of: &dyn Fn(&Rank) -> f64| figures::mean(ranks.iter().map(of)).unwrap_or(0.0);
        let of_paths = breakdown.paths.iter().filter_map(|figures| {
            let site = self.profile.code.paths.get(figures.index as usize)?.site;
            Some(Calls { site, path: Some(figures.index), figures })
        });
        let pathless = breakdown.sites.iter().filter(|row| self.has_paths.get(row.index as usize) == Some(&false));
        let of_sites = pathless.map(|figures| Calls { site: figures.index, path: None, figures });
        let calls: Vec<_> = of_paths.chain(of_sites).collect();

        for &calls in &calls {
            self.add_calls(calls);
        }
        if matches!(self.series, Series::All) {
            self.callers = KnownCallers::in_tree(&self.root);
        }
        let unlisted_s = mean(&|rank| rank.mpi_s) - calls.iter().map(|calls| calls.figures.time_s).sum::<f64>();
        let unlisted_wait_s = mean(&|rank| rank.wait_s) - calls.iter().map(|calls| calls.figures.wait_s).sum::<f64>();
        self.insert(vec![Step::remark("other MPI calls")], in_mpi(unlisted_s, unlisted_wait_s));
        self.add_unreturned(ranks);
        let outside = Outside {
            all_s: mean(&|rank| Split::of_rank(rank).outside - rank.paused_s),
            blocked_s: mean(&|rank| beyond_mpi_s(rank, |cores| cores.blocked_s - cores.stolen_s)),
            queued_s: mean(&|rank| beyond_mpi_s(rank, |cores| cores.queued_s)),
        };
        self.add_outside(breakdown, &calls, outside);
        self.insert_outside(&["recording paused"], mean(&|rank| rank.paused_s));

        let early_s = self.wall_s - mean(&|rank| rank.wall_s);
        if self.profile.complete {
            self.insert(vec![Step::remark("finished before the last rank")], in_mpi(early_s, early_s));
        } else {
            self.insert_outside(&["ended before the last rank"], early_s);
        }
    }

    fn steps_at(&self, location: &'a Location, steps: impl Fn(&[&Line]) -> Vec<Step>) -> Vec<Step> {
        steps(&self.names.lines_at(location).iter().collect::<Vec<_>>())
    }

    fn add_calls(&mut self, calls: Calls) {
        let profile = self.profile;
        let Some(site) = profile.sites.get(calls.site as usize) else { return };
        let path = calls.path.map(|path| &profile.code.paths[path as usize]);
        let steps = match path {
            Some(path) => steps::of_call(&self.names.stack(path.node), &site.routine),
            None => self.steps_at(&site.location, |stack| steps::of_call(stack, &site.routine)),
        };
        let mut times = in_mpi(calls.figures.time_s, calls.figures.wait_s);
        times.sampled_s = times.total_s() * path.map_or(0.0, |path| share(path.time_sampled_s, path.time_s.sum));
        // A path's waiting is its share of the site's, so it is no surer than that or than the path's own time.
        if mostly_estimated(site.wait_s.sum, site.wait_estimated_s) || times.is_sampled() {
            times.waiting_estimated_s = times.waiting_s;
        }
        let is_of_all = matches!(self.series, Series::All);
        let leaf = self.insert(steps, times);
        if is_of_all {
            let counted = path.and_then(|path| path.calls).map_or(0, |calls| calls.sum);
            leaf.path_calls = leaf.path_calls.saturating_add(counted);
            *leaf.sites.entry(calls.site).or_default() += path.map_or(site.time_s.sum, |path| path.time_s.sum);
        }
    }

    fn add_unreturned(&mut self, ranks: &'a [Rank]) {
        // Most ranks of a large job are stuck at the same few places.
        let mut places = BTreeMap::new();
        for rank in ranks {
            let Some(call) = &rank.in_call else { continue };
            let stack = rank.unfinished.as_ref().and_then(|state| state.stack);
            let site = call.location.as_ref().map(|site| (&site.module, site.offset));
            places.entry((stack, site, &call.routine)).or_insert((call, 0.0)).1 += call.seconds / ranks.len() as f64;
        }
        for ((stack, ..), (call, unreturned_s)) in places {
            let steps = match (stack, &call.location) {
                (Some(node), _) => steps::of_call(&self.names.stack(node), &call.routine),
                (None, Some(site)) => self.steps_at(site, |stack| steps::of_call(stack, &call.routine)),
                (None, None) => steps::of_call(&[], &call.routine),
            };
            self.insert(steps, Times { unreturned_s, ..Times::default() });
        }
    }

    /// Under `heading`, adds a part of the time before each call, and gives the sum.
    fn add_before_calls(&mut self, heading: &str, calls: &[Calls], part_s: fn(&CallShare) -> f64) -> f64 {
        let mut sum_s = 0.0;
        for calls in calls.iter().filter(|calls| part_s(calls.figures) > 0.0) {
            let (time_s, site) = (part_s(calls.figures), self.profile.sites.get(calls.site as usize));
            let place = || calls.path.map_or_else(|| self.names.of_site(calls.site), |path| self.names.of_path(path));
            let named = site.filter(|_| time_s >= LEAST_NAMED * self.wall_s).and_then(|site| Some((site, place()?)));
            match named {
                Some((site, place)) => {
                    self.insert_outside(&[heading, &format!("before {}", place.brief(&site.routine))], time_s)
                }
                None => self.insert_outside(&[heading], time_s),
            }
            sum_s += time_s;
        }
        sum_s
    }

    fn add_outside(&mut self, breakdown: &Breakdown, calls: &[Calls], outside: Outside) {
        const OUTSIDE: &str = "outside MPI";
        let outside_s = outside.all_s;
        if self.profile.code.functions.is_empty() {
            let named_s = self.add_before_calls(OUTSIDE, calls, |figures| figures.compute_s);
            let final_s = breakdown.final_compute_s.min(outside_s - named_s).max(0.0);
            self.insert_outside(&[OUTSIDE, "after the last call"], final_s);
            self.insert_outside(&[OUTSIDE], outside_s - named_s - final_s);
            return;
        }
        let has_team =
            self.profile.ranks.iter().filter_map(|rank| rank.cores.as_ref()).any(|cores| cores.busy_threads > 1);
        let blocked = if has_team { "blocked, or waiting for other threads" } else { "blocked" };
        let before_calls_s = self.add_before_calls(blocked, calls, |figures| figures.blocked_s);
        let blocked_s = before_calls_s.max(outside.blocked_s);
        self.insert_outside(&[blocked], blocked_s - before_calls_s);
        let queued_s = calls.iter().map(|calls| calls.figures.queued_s).sum::<f64>().max(outside.queued_s);
        self.insert_outside(&["queued for a core"], queued_s);
        let running_s = (outside_s - blocked_s - queued_s).max(0.0);

        let samples = self.samples(breakdown);
        let sampled_s: f64 = samples.iter().map(|(_, time_s)| time_s).sum();
        // By chance, samples can stand for more time than there was. Several threads in MPI really have more.
        let is_threaded = self.profile.ranks.iter().any(|rank| rank.threads > 1);
        let scale = if is_threaded { 1.0 } else { share(running_s, sampled_s) };
        for (steps, time_s) in samples {
            self.insert(steps, Times { outside_s: scale * time_s, sampled_s: scale * time_s, ..Times::default() });
        }
        self.insert_outside(&["not sampled, such as system calls and page faults"], running_s - sampled_s);
    }

    /// The path to each sampled function, with its time.
    fn samples(&self, breakdown: &Breakdown) -> Vec<(Vec<Step>, f64)> {
        let code = &self.profile.code;
        let mut samples = Vec::new();
        if code.computing.is_empty() {
            for row in &breakdown.functions {
                let Some(function) = code.functions.get(row.index as usize) else { continue };
                let steps = self.steps_at(&function.location, steps::of_sample);
                samples.push(([vec![Step::remark("sampled functions")], steps].concat(), row.time_s));
            }
            return samples;
        }
        for row in breakdown.computing.iter().filter(|row| row.time_s > 0.0) {
            let Some(path) = code.computing.get(row.index as usize) else { continue };
            samples.push((self.callers.complete(steps::of_sample(&self.names.stack(path.node))), row.time_s));
        }
        // A rank's own list has only its longest paths.
        let listed_s: f64 = samples.iter().map(|(_, time_s)| time_s).sum();
        let unlisted_s = breakdown.functions.iter().map(|row| row.time_s).sum::<f64>() - listed_s;
        samples.push((vec![Step::remark("other sampled functions")], unlisted_s.max(0.0)));
        samples
    }
}

fn in_mpi(time_s: f64, wait_s: f64) -> Times {
    let time_s = time_s.max(0.0);
    let waiting_s = wait_s.max(0.0).min(time_s);
    Times { transfer_s: time_s - waiting_s, waiting_s, ..Times::default() }
}
