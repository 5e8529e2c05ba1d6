//! The code in which some ranks differ from others: the greatest difference, and not the longest function.

use super::greatest_by;
use super::run::{Member, Run};
use super::states::poll_loops_s;
use crate::analysis::evidence::{CallSite, Code, Interval};
use crate::analysis::share;
use crate::model::{Breakdown, CallShare, FunctionShare};
use crate::words;
use std::collections::BTreeMap;

/// Code is named if it accounts for this share of a difference.
pub const MIN_EXPLAINED: f64 = 0.4;
/// Counts of samples scatter by their square root. A difference must be this many times that.
const MIN_DEVIATIONS: f64 = 2.5;

/// The mean breakdown of some ranks.
#[derive(Default)]
pub struct MeanCode {
    sites: BTreeMap<u32, CallShare>,
    paths: BTreeMap<u32, CallShare>,
    pub functions: BTreeMap<u32, FunctionShare>,
    /// By function and path: the time that the function is known to have run before that path.
    before_s: BTreeMap<(u32, u32), f64>,
    /// Of each function's time, from the scatter of its samples.
    variances: BTreeMap<u32, f64>,
    /// The time outside MPI before each of `Run::rows`, without queueing and the loops around polls.
    pub own_compute_s: BTreeMap<u32, f64>,
    final_compute_s: f64,
}

/// A row's time outside MPI, without queueing and the loop around a poll.
pub fn own_compute_s(run: &Run, breakdown: &Breakdown, row: &CallShare) -> f64 {
    let poll = run.site_of_row(row.index).filter(|site| site.routine.successful.is_some());
    let polling =
        poll.and_then(|poll| breakdown.site(poll.index)).map_or(0.0, |site| share(poll_loops_s(site), site.compute_s));
    (row.compute_s - row.queued_s).max(0.0) * (1.0 - polling)
}

impl MeanCode {
    pub fn of<'a>(run: &Run, members: impl IntoIterator<Item = &'a Member<'a>>) -> Self {
        let mut counts = BTreeMap::<usize, f64>::new();
        for index in members.into_iter().filter_map(|member| member.breakdown) {
            *counts.entry(index).or_default() += 1.0;
        }
        Self::weighted(run, counts.into_iter().map(|(index, count)| (run.breakdowns[index], count)).collect())
    }

    /// Of all workers. The means of the profile's groups cover every rank, also where few have their own breakdown.
    pub fn of_workers(run: &Run) -> Self {
        let code = &run.profile.code;
        if code.ranks.len() == run.profile.ranks.len() {
            return Self::of(run, &run.workers);
        }
        let mut counts = BTreeMap::<u32, f64>::new();
        for worker in &run.workers {
            *counts.entry(worker.rank.role).or_default() += 1.0;
        }
        Self::weighted(
            run,
            counts.into_iter().filter_map(|(role, count)| Some((&code.role(role)?.mean, count))).collect(),
        )
    }

    /// Each breakdown stands for so many ranks.
    fn weighted(run: &Run, breakdowns: Vec<(&Breakdown, f64)>) -> Self {
        let ranks: f64 = breakdowns.iter().map(|(_, count)| count).sum();
        let mut mean = Self::default();
        for (breakdown, count) in breakdowns {
            let weight = count / ranks;
            add_calls(&mut mean.sites, &breakdown.sites, weight);
            add_calls(&mut mean.paths, &breakdown.paths, weight);
            for row in run.rows(breakdown) {
                *mean.own_compute_s.entry(row.index).or_default() += weight * own_compute_s(run, breakdown, row);
            }
            // The mean of a group has the samples of all its ranks behind it.
            let group = run.profile.code.roles.iter().find(|role| std::ptr::eq(&role.mean, breakdown));
            let sampled_ranks = group.map_or(1.0, |role| f64::from(role.count));
            for row in &breakdown.functions {
                let empty = FunctionShare { index: row.index, before: row.before, ..FunctionShare::default() };
                let sum = mean.functions.entry(row.index).or_insert(empty);
                sum.time_s += weight * row.time_s;
                sum.samples += weight * row.samples;
                sum.uneven_s += weight * row.uneven_s;
                if let Some(path) = row.before {
                    *mean.before_s.entry((row.index, path)).or_default() += weight * row.before_s.min(row.time_s);
                }
                if row.before == sum.before {
                    sum.before_s += weight * row.before_s.min(row.time_s);
                }
                let variance = (weight * row.time_s).powi(2) / (row.samples * sampled_ranks).max(1.0);
                *mean.variances.entry(row.index).or_default() += variance;
            }
            mean.final_compute_s += weight * breakdown.final_compute_s;
        }
        mean
    }

    /// By call path if the profile has any, and otherwise by site.
    pub fn rows(&self) -> &BTreeMap<u32, CallShare> {
        if self.paths.is_empty() { &self.sites } else { &self.paths }
    }

    pub fn site(&self, index: u32) -> CallShare {
        self.sites.get(&index).copied().unwrap_or_default()
    }

    /// The time in the function, or else in the interval.
    pub fn time_in_s(&self, code: Code) -> f64 {
        match (code.function, code.interval.and_then(|interval| interval.before)) {
            (Some(function), _) => self.function_s(function),
            (None, Some(call)) => self.own_compute_s.get(&call.path.unwrap_or(call.site)).copied().unwrap_or(0.0),
            (None, None) => self.final_compute_s,
        }
    }

    pub fn function_s(&self, index: u32) -> f64 {
        self.functions.get(&index).map_or(0.0, |row| row.time_s)
    }

    /// Whether a function's `excess_s` over `others` is more than sampling could make up, and the function is worth
    /// naming: any Python code runs in the same few functions of the interpreter.
    pub fn shows(&self, run: &Run, function: u32, excess_s: f64, others: &Self) -> bool {
        let variance = |mean: &Self| mean.variances.get(&function).copied().unwrap_or(0.0);
        let module = run.profile.code.functions.get(function as usize).and_then(|row| row.location.module.as_deref());
        let is_interpreter = |name: &str| name.starts_with("python") || name.starts_with("libpython");
        excess_s > MIN_DEVIATIONS * (variance(self) + variance(others)).sqrt()
            && module.is_some_and(|module| !is_interpreter(words::file_name(module)))
    }

    /// The interval before a row, with the function that takes most of it.
    pub fn code_before(&self, run: &Run, row: u32) -> Code {
        let compute_s = self.own_compute_s.get(&row).copied().unwrap_or(0.0);
        let functions = self.functions.values().map(|function| (function, self.likely_before_s(function, row)));
        let functions = functions.filter(|&(function, there_s)| {
            there_s >= MIN_EXPLAINED * compute_s && self.shows(run, function.index, function.time_s, &Self::default())
        });
        let is_known = |function: &FunctionShare| self.before_s.contains_key(&(function.index, row));
        let chief =
            greatest_by(functions, |&(function, there_s)| fit(there_s, compute_s) + f64::from(is_known(function)));
        Code { function: chief.map(|(function, _)| function.index), interval: interval_before(run, row) }
    }

    /// A function's time before a path. Only the path that most of it comes before is recorded, so of another path
    /// it is the most that can lie there.
    fn likely_before_s(&self, function: &FunctionShare, path: u32) -> f64 {
        let known =
            || self.before_s.range((function.index, 0)..=(function.index, u32::MAX)).map(|(_, &seconds)| seconds);
        let elsewhere_s: f64 = known().sum();
        let most_s = if elsewhere_s > 0.0 { (function.time_s - elsewhere_s).min(elsewhere_s) } else { function.time_s };
        self.before_s.get(&(function.index, path)).copied().unwrap_or(most_s)
    }
}

/// How nearly two times agree, from 0 to 1.
pub fn fit(one_s: f64, other_s: f64) -> f64 {
    share(one_s, other_s).min(share(other_s, one_s))
}

fn add_calls(sums: &mut BTreeMap<u32, CallShare>, rows: &[CallShare], weight: f64) {
    for row in rows {
        let sum = sums.entry(row.index).or_insert(CallShare { index: row.index, ..CallShare::default() });
        sum.calls += weight * row.calls;
        sum.time_s += weight * row.time_s;
        sum.wait_s += weight * row.wait_s;
        sum.compute_s += weight * row.compute_s;
        sum.queued_s += weight * row.queued_s;
        sum.blocked_s += weight * row.blocked_s;
        sum.uneven_s += weight * row.uneven_s;
        sum.long_intervals += weight * row.long_intervals;
        sum.intervals += weight * row.intervals;
        sum.intervals_s += weight * row.intervals_s;
    }
}

pub fn interval_before(run: &Run, row: u32) -> Option<Interval> {
    let before = run.call_of_row(row)?;
    let previous = before.path.and_then(|path| run.profile.code.paths[path as usize].previous);
    Some(Interval { after: previous.and_then(|path| run.call_of_row(path)), before: Some(before) })
}

/// Where `late` takes `lead_s` longer than `others`. `is_searched` chooses among the rows; None is the last interval.
pub fn difference(
    run: &Run,
    (late, others): (&MeanCode, &MeanCode),
    lead_s: f64,
    is_searched: impl Fn(Option<u32>) -> bool,
) -> Code {
    // Code that is far longer than the lead is work that the others do too, under another name.
    let fit = |excess_s: f64| fit(excess_s, lead_s);
    let rows = late
        .own_compute_s
        .iter()
        .map(|(&row, own_s)| (Some(row), own_s - others.own_compute_s.get(&row).unwrap_or(&0.0)));
    let intervals = rows.chain([(None, late.final_compute_s - others.final_compute_s)]);
    let intervals = intervals.filter(|&(row, excess_s)| is_searched(row) && excess_s >= MIN_EXPLAINED * lead_s);
    let interval = greatest_by(intervals, |&(_, excess_s)| fit(excess_s)).and_then(|(row, _)| match row {
        Some(row) => interval_before(run, row),
        None => Some(Interval { after: None, before: None }),
    });

    let functions = late.functions.values().filter_map(|row| {
        let excess_s = row.time_s - others.function_s(row.index);
        // A function that the others do not run may be their work under another name, spread over the whole step.
        let known = late.before_s.range((row.index, 0)..=(row.index, u32::MAX));
        let (inside, outside): (Vec<_>, Vec<_>) = known.partition(|((_, path), _)| is_searched(Some(*path)));
        let sum = |parts: &[(_, &f64)]| parts.iter().map(|(_, seconds)| **seconds).sum::<f64>();
        let there_s = if excess_s < 0.9 * row.time_s {
            excess_s
        } else if inside.is_empty() {
            row.time_s - sum(&outside)
        } else {
            sum(&inside)
        };
        Some((row.index, excess_s.min(there_s))).filter(|_| late.shows(run, row.index, excess_s, others))
    });
    let functions = functions.filter(|&(_, excess_s)| excess_s >= MIN_EXPLAINED * lead_s);
    Code { function: greatest_by(functions, |&(_, excess_s)| fit(excess_s)).map(|(index, _)| index), interval }
}

/// The call in which `waiting` ranks spend most beyond what `late` ones do, if that is a tenth of `waited_s`.
pub fn waiting_call(run: &Run, waiting: &MeanCode, late: &MeanCode, waited_s: f64) -> Option<CallSite> {
    let more_s = |row: &&CallShare| row.time_s - late.rows().get(&row.index).map_or(0.0, |row| row.time_s);
    match greatest_by(waiting.rows().values(), more_s) {
        Some(row) if more_s(&row) >= waited_s / 10.0 => run.call_of_row(row.index),
        Some(_) => None,
        None => run.chief_wait(&run.sites(|row| run.per_rank_s(row.site.wait_s.sum) >= waited_s / 10.0)),
    }
}
