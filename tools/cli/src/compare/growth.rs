//! How a program's times move with its rank count.

use super::best_count::WORTHWHILE;
use fpmpi_profile::analysis::share;
use fpmpi_profile::model::{FindingKind, Job, Part, Profile};
use fpmpi_profile::report::figures::{self, mean};
use fpmpi_profile::report::hot_spots;
use fpmpi_profile::words;
use std::collections::{BTreeMap, BTreeSet};

/// A routine's trend is fitted only to times of this share of the run. Shorter ones are mostly chance.
pub const LEAST_FITTED: f64 = 0.01;

/// From this share of a run, time queued for a core distorts the study even where it makes no finding.
const MUCH_QUEUING: f64 = 0.1;

/// How many of a run's longest functions and calls are kept.
const HOT_SPOTS: usize = 200;

/// Seconds for each rank, by the part of the budget and the name of the code.
type CodeTimes = BTreeMap<(Part, String), f64>;

/// All that a study needs of one profile, so that large ones need not be in memory together.
#[derive(Debug, serde::Serialize)]
pub struct Run {
    /// The file that it was read from.
    pub profile: String,
    pub program: String,
    pub command: Vec<String>,
    pub ranks: u32,
    pub wall_s: f64,
    /// The run's own warnings, and its lack of cores: reasons why its time may not show how the program scales.
    pub warnings: Vec<String>,
    #[serde(skip)]
    budget_s: BTreeMap<Part, f64>,
    #[serde(skip)]
    code_s: CodeTimes,
    #[serde(skip)]
    mpi_share: f64,
    #[serde(skip)]
    wait_share: f64,
    #[serde(skip)]
    load_balance: Option<f64>,
    /// Means over the ranks.
    #[serde(skip)]
    routine_s: BTreeMap<String, f64>,
}

/// A profile that does not name its program has only its command.
fn program(job: &Job) -> String {
    let executable = || job.command.first().map_or("", |path| words::file_name(path));
    if job.program.is_empty() { executable().into() } else { job.program.clone() }
}

/// Why the runs may not be comparable. A weak study is expected to change its arguments with its problem.
fn warning(runs: &[Run], weak: bool) -> Option<String> {
    let programs: BTreeSet<_> = runs.iter().map(|run| words::safe(&run.program)).collect();
    if programs.len() > 1 {
        let programs = programs.into_iter().collect::<Vec<_>>().join(", ");
        return Some(format!("These runs are of different programs ({programs}), so their speed-up may mean nothing."));
    }
    let differ = runs.windows(2).any(|pair| pair[0].command.get(1..) != pair[1].command.get(1..));
    if differ && !weak {
        Some("These runs have different arguments; check that they solve the same problem.".into())
    } else {
        None
    }
}

fn own_warnings(profile: &Profile) -> Vec<String> {
    let analysis = &profile.analysis;
    let mut warnings: Vec<String> =
        analysis.warnings.iter().map(|warning| words::safe(&warning.summary).into()).collect();
    let queued_s = analysis.budget.iter().find(|entry| entry.part == Part::Queued).map_or(0.0, |entry| entry.seconds);
    let queued = share(queued_s, figures::wall_s(profile));
    if let Some(finding) = analysis.findings.iter().find(|finding| finding.kind == FindingKind::SharedCores) {
        warnings.push(words::safe(&finding.summary).into());
    } else if queued >= MUCH_QUEUING {
        warnings.push(format!("Its ranks were queued for a core for {} of the run.", words::percent(queued)));
    }
    warnings
}

fn code_times(profile: &Profile) -> CodeTimes {
    let mut times = CodeTimes::new();
    for spot in hot_spots::of(profile).into_iter().take(HOT_SPOTS) {
        if spot.in_mpi {
            times.insert((Part::Waiting, spot.name.clone()), spot.wait_s);
            times.insert((Part::Transfer, spot.name), spot.seconds - spot.wait_s);
        } else {
            times.insert((Part::Computing, spot.name), spot.seconds);
        }
    }
    times
}

/// The mean of some runs' tables of times. A run without a row counts as 0.
fn mean_times<K: Ord + Clone>(runs: &[Run], table: fn(&Run) -> &BTreeMap<K, f64>) -> BTreeMap<K, f64> {
    let mut means = BTreeMap::new();
    for (key, time_s) in runs.iter().flat_map(table) {
        *means.entry(key.clone()).or_default() += time_s / runs.len() as f64;
    }
    means
}

impl Run {
    pub fn of(name: &str, profile: &Profile) -> Self {
        let routines = profile.called_routines().map(|(name, routine)| (name.into(), profile.mean(routine.time_s.sum)));
        Self {
            profile: name.into(),
            program: program(&profile.job),
            command: profile.job.command.clone(),
            ranks: profile.job.ranks,
            wall_s: figures::wall_s(profile),
            warnings: own_warnings(profile),
            budget_s: profile.analysis.budget.iter().map(|entry| (entry.part, entry.seconds)).collect(),
            code_s: code_times(profile),
            mpi_share: profile.analysis.mpi_share,
            wait_share: profile.analysis.mpi_share * profile.analysis.wait_share,
            load_balance: profile.analysis.efficiency.map(|efficiency| efficiency.load_balance),
            routine_s: routines.collect(),
        }
    }
}

/// The means of the runs of one rank count.
#[derive(Debug, Default, serde::Serialize)]
pub struct Point {
    pub ranks: u32,
    pub runs: usize,
    pub wall_s: f64,
    /// The work done in a second, over that of the fewest ranks.
    pub speedup: f64,
    pub ideal_speedup: f64,
    pub efficiency: f64,
    /// Shares of the wall time.
    pub mpi_share: f64,
    pub wait_share: f64,
    pub load_balance: Option<f64>,
    /// The seconds of each part of the budget.
    pub budget_s: BTreeMap<Part, f64>,
    #[serde(skip)]
    pub code_s: CodeTimes,
}

#[derive(Debug, serde::Serialize)]
pub struct RoutineGrowth {
    pub routine: String,
    /// The mean over the ranks, at each point.
    pub time_s: Vec<f64>,
    /// The k for which the time best fits ranks^k; none unless the routine took 1% of the run at two points.
    pub exponent: Option<f64>,
}

impl RoutineGrowth {
    /// From the fewest ranks to the most.
    pub fn gain_s(&self) -> f64 {
        self.time_s.last().zip(self.time_s.first()).map_or(0.0, |(last, first)| last - first)
    }
}

#[derive(Debug, serde::Serialize)]
pub struct Study {
    /// The problem grew in proportion to the ranks.
    pub weak: bool,
    /// The count with the shortest wall time.
    pub fastest_ranks: u32,
    /// The largest count that keeps 70% efficiency. In a strong study it is no larger than the fastest.
    pub efficient_ranks: u32,
    /// Fewest ranks first.
    pub points: Vec<Point>,
    /// The greatest gain first.
    pub routines: Vec<RoutineGrowth>,
    /// Fewest ranks first.
    pub runs: Vec<Run>,
    pub warning: Option<String>,
}

impl Study {
    /// Every run's wall time must be above 0.
    pub fn of(mut runs: Vec<Run>, weak: bool) -> Self {
        runs.sort_by_key(|run| run.ranks);
        let groups: Vec<_> = runs.chunk_by(|a, b| a.ranks == b.ranks).collect();
        let average = |group: &[Run], figure: &dyn Fn(&Run) -> f64| mean(group.iter().map(figure)).unwrap_or(0.0);
        let point = |group: &&[Run]| {
            let wall_s = average(group, &|run| run.wall_s);
            let ideal_speedup = f64::from(group[0].ranks) / f64::from(runs[0].ranks);
            let speedup = average(groups[0], &|run| run.wall_s) / wall_s * if weak { ideal_speedup } else { 1.0 };
            Point {
                ranks: group[0].ranks,
                runs: group.len(),
                wall_s,
                speedup,
                ideal_speedup,
                efficiency: speedup / ideal_speedup,
                mpi_share: average(group, &|run| run.mpi_share),
                wait_share: average(group, &|run| run.wait_share),
                load_balance: mean(group.iter().filter_map(|run| run.load_balance)),
                budget_s: mean_times(group, |run| &run.budget_s),
                code_s: mean_times(group, |run| &run.code_s),
            }
        };
        let points: Vec<_> = groups.iter().map(point).collect();
        let growth = |name: &String| {
            let time_of = |run: &Run| run.routine_s.get(name).copied().unwrap_or(0.0);
            let time_s: Vec<_> = groups.iter().map(|group| average(group, &time_of)).collect();
            RoutineGrowth { routine: name.clone(), exponent: exponent(&points, &time_s), time_s }
        };
        let names: BTreeSet<_> = runs.iter().flat_map(|run| run.routine_s.keys()).collect();
        let mut routines: Vec<_> = names.into_iter().map(growth).collect();
        routines.sort_by(|a, b| b.gain_s().total_cmp(&a.gain_s()));
        let fastest_ranks = points.iter().min_by(|a, b| a.wall_s.total_cmp(&b.wall_s)).map_or(0, |point| point.ranks);
        let is_worthwhile = |point: &&Point| point.efficiency >= WORTHWHILE && (weak || point.ranks <= fastest_ranks);
        let efficient_ranks = points.iter().rfind(is_worthwhile).map_or(0, |point| point.ranks);
        Self { weak, fastest_ranks, efficient_ranks, points, routines, warning: warning(&runs, weak), runs }
    }
}

/// The slope of the least-squares line through the logarithms.
fn exponent(points: &[Point], time_s: &[f64]) -> Option<f64> {
    let timed = points.iter().zip(time_s).filter(|&(point, &time_s)| time_s >= LEAST_FITTED * point.wall_s);
    let logs: Vec<_> = timed.map(|(point, time_s)| (f64::from(point.ranks).ln(), time_s.ln())).collect();
    let (mean_x, mean_y) = (mean(logs.iter().map(|log| log.0))?, mean(logs.iter().map(|log| log.1))?);
    let covariance: f64 = logs.iter().map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
    if logs.len() > 1 { Some(covariance / logs.iter().map(|(x, _)| (x - mean_x).powi(2)).sum::<f64>()) } else { None }
}
