//! The code in which some ranks differ from others: the greatest difference, and not the longest function.

use super::account::Account;
use super::greatest_by;
use super::names::{self, Place};
use super::run::Run;
use crate::model::{Breakdown, CallShare, FunctionShare, Location};
use crate::words;
use std::collections::BTreeMap;

/// Code is named if it accounts for this share of the difference.
const MIN_EXPLAINED: f64 = 0.4;
/// Counts of samples scatter by their square root. A difference must be this many times that.
const MIN_DEVIATIONS: f64 = 2.5;

/// The mean breakdown of some ranks. Its calls are by path if the profile has any, and otherwise by site.
#[derive(Default)]
pub struct Mean {
    pub calls: BTreeMap<u32, CallShare>,
    pub functions: BTreeMap<u32, FunctionShare>,
    pub final_work_s: f64,
}

/// The ranks that one breakdown stands for.
#[derive(Default)]
struct Ranks {
    count: f64,
    /// Their sum.
    stolen_shares: f64,
}

impl Mean {
    pub fn of<'a>(run: &Run, accounts: impl IntoIterator<Item = &'a Account<'a>>) -> Self {
        Self::by(run, accounts, !run.profile.code.paths.is_empty())
    }

    pub fn by<'a>(run: &Run, accounts: impl IntoIterator<Item = &'a Account<'a>>, by_path: bool) -> Self {
        let code = &run.profile.code;
        let (mut parts, mut unlisted) = (Vec::<(&Breakdown, Ranks)>::new(), BTreeMap::<u32, Ranks>::new());
        for Account { rank, stolen_share, .. } in accounts {
            match code.rank(rank.rank) {
                Some(breakdown) => parts.push((breakdown, Ranks { count: 1.0, stolen_shares: *stolen_share })),
                None => {
                    let ranks = unlisted.entry(rank.role).or_default();
                    ranks.count += 1.0;
                    ranks.stolen_shares += stolen_share;
                }
            }
        }
        parts.extend(unlisted.into_iter().filter_map(|(role, ranks)| Some((&code.role(role)?.mean, ranks))));
        let all: f64 = parts.iter().map(|(_, ranks)| ranks.count).sum();
        let mut mean = Self::default();
        for (breakdown, Ranks { count, stolen_shares }) in parts {
            mean.add(breakdown, count / all, stolen_shares / count, by_path);
        }
        mean
    }

    fn add(&mut self, breakdown: &Breakdown, weight: f64, stolen_share: f64, by_path: bool) {
        for row in if by_path { &breakdown.paths } else { &breakdown.sites } {
            let sum = self.calls.entry(row.index).or_insert(CallShare { index: row.index, ..CallShare::default() });
            sum.time_s += weight * row.time_s;
            sum.wait_s += weight * row.wait_s;
            sum.work_s += weight * row.work_s;
            let queued_s = row.queued_s + stolen_share * (row.work_s - row.queued_s - row.blocked_s).max(0.0);
            sum.queued_s += weight * queued_s;
            sum.blocked_s += weight * row.blocked_s;
            // A stretch that was long for want of a core says nothing about the program.
            sum.uneven_s += weight * (row.uneven_s - queued_s).max(0.0);
            sum.long_stretches += weight * row.long_stretches;
        }
        for row in &breakdown.functions {
            let empty = FunctionShare { index: row.index, before: row.before, ..FunctionShare::default() };
            let sum = self.functions.entry(row.index).or_insert(empty);
            sum.time_s += weight * row.time_s;
            sum.samples += weight * row.samples;
            sum.before_s += if row.before == sum.before { weight * row.before_s.min(row.time_s) } else { 0.0 };
            sum.uneven_s += weight * row.uneven_s;
        }
        self.final_work_s += weight * breakdown.final_work_s;
    }

    /// The functions of so many such ranks together.
    pub fn times(&self, ranks: f64) -> Self {
        let scaled = |row: &FunctionShare| FunctionShare {
            time_s: ranks * row.time_s,
            samples: ranks * row.samples,
            uneven_s: ranks * row.uneven_s,
            ..*row
        };
        Self { functions: self.functions.iter().map(|(&index, row)| (index, scaled(row))).collect(), ..Self::default() }
    }

    /// Just the function that runs longest in the stretch before a path.
    pub fn chiefly_before(&self, path: u32) -> Self {
        let there_s = |row: &&FunctionShare| match row.before {
            Some(before) if before == path => row.before_s,
            Some(_) => (row.time_s - row.before_s).min(row.before_s),
            None => row.time_s,
        };
        let chief = greatest_by(self.functions.values(), there_s);
        Self { functions: chief.map(|row| (row.index, *row)).into_iter().collect(), ..Self::default() }
    }

    pub fn call(&self, index: u32) -> CallShare {
        self.calls.get(&index).copied().unwrap_or_default()
    }

    pub fn function(&self, index: u32) -> FunctionShare {
        self.functions.get(&index).copied().unwrap_or_default()
    }
}

/// The work between two calls.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub after: Option<Place<'a>>,
    /// None for the work that `MPI_Finalize` ends.
    pub before: Option<Place<'a>>,
}

impl<'a> Stretch<'a> {
    /// The stretch that ends with a row of a breakdown.
    pub fn ending(run: &'a Run<'a>, row: u32) -> Option<Self> {
        let before = Place::of_row(run, row)?;
        Some(Self { after: previous(run, row).and_then(|path| Place::of_path(run, path)), before: Some(before) })
    }

    /// `between MPI_Wait at a.c:10 and MPI_Allreduce at a.c:31`.
    pub fn words(self) -> String {
        match (self.after.map(Place::briefly), self.before.map(Place::briefly)) {
            (_, None) => "between its last call and MPI_Finalize".into(),
            (None, Some(before)) => format!("just before {before}"),
            (Some(after), Some(before)) if after == before => format!("between one {before} and the next"),
            (Some(after), Some(before)) => format!("between {after} and {before}"),
        }
    }
}

fn previous(run: &Run, path: u32) -> Option<u32> {
    run.profile.code.paths.get(path as usize)?.previous
}

/// Something that takes the late ranks longer, with their time in it and the others'.
#[derive(Clone, Copy)]
pub struct Excess<T> {
    pub of: T,
    pub seconds: f64,
    pub others_s: f64,
}

impl<T> Excess<T> {
    /// Whether the others as good as never go there.
    pub fn is_exclusive(&self) -> bool {
        self.others_s < 0.03 * self.seconds
    }
}

/// A stretch's work without its queueing.
pub fn own_work_s(row: &CallShare) -> f64 {
    row.work_s - row.queued_s
}

/// The stretch in which `late` is furthest ahead of `others`, by some measure of a stretch.
pub fn longer_stretch<'a>(
    run: &'a Run<'a>,
    late: &Mean,
    others: &Mean,
    measure: fn(&CallShare) -> f64,
) -> Option<Excess<Stretch<'a>>> {
    // Ranks at the edge of a grid end the same work with another call, so stretches are also matched by their starts.
    let by_start = |mean: &Mean| {
        let mut sums = BTreeMap::<u32, f64>::new();
        for row in mean.calls.values() {
            previous(run, row.index).inspect(|&start| *sums.entry(start).or_default() += measure(row));
        }
        sums
    };
    let (late_starts, other_starts) = (by_start(late), by_start(others));
    let excess = |row: &CallShare| {
        let by_end_s = measure(row) - measure(&others.call(row.index));
        let by_start_s = previous(run, row.index).map(|at| late_starts[&at] - other_starts.get(&at).unwrap_or(&0.0));
        let seconds = by_end_s.min(by_start_s.unwrap_or(by_end_s));
        Excess { of: row.index, seconds, others_s: measure(row) - seconds }
    };
    let longest = greatest_by(late.calls.values().map(excess), |excess| excess.seconds);
    let at_end_s = late.final_work_s - others.final_work_s;
    match longest.filter(|longest| longest.seconds >= at_end_s) {
        Some(Excess { of, seconds, others_s }) => Some(Excess { of: Stretch::ending(run, of)?, seconds, others_s }),
        None => {
            Some(Excess { of: Stretch { after: None, before: None }, seconds: at_end_s, others_s: others.final_work_s })
        }
    }
    .filter(|excess| excess.seconds > 0.0)
}

/// How far `late` is ahead in that stretch, if the others go through it too. The ends of a pipeline do equal work
/// between different calls, and that is no lead.
pub fn lead_in_one_stretch_s<'a>(run: &'a Run<'a>, late: &Mean, others: &Mean) -> f64 {
    let is_shared = |excess: &Excess<Stretch>| {
        let is_called = |end: Place| others.calls.contains_key(&end.path.unwrap_or(end.index));
        excess.others_s > 0.0 || excess.of.before.is_none_or(is_called)
    };
    longer_stretch(run, late, others, own_work_s).filter(is_shared).map_or(0.0, |excess| excess.seconds)
}

/// The function with the greatest of these differences, if sampling could not have made that up.
pub fn longer_function<'a>(
    run: &Run<'a>,
    late: &Mean,
    others_s: impl Fn(&FunctionShare) -> f64,
) -> Option<Excess<&'a Location>> {
    let row = greatest_by(late.functions.values(), |row| row.time_s - others_s(row))?;
    let (others_s, sample_s) = (others_s(row), row.time_s / row.samples.max(f64::MIN_POSITIVE));
    let is_sure = row.time_s - others_s > MIN_DEVIATIONS * ((row.time_s + others_s) * sample_s).sqrt();
    let function = &run.profile.code.functions.get(row.index as usize)?.location;
    // Any Python code runs in the same few functions of the interpreter.
    let module = words::file_name(function.module.as_deref()?);
    let is_interpreter = module.starts_with("python") || module.starts_with("libpython");
    (is_sure && !is_interpreter).then_some(Excess { of: function, seconds: row.time_s - others_s, others_s })
}

/// What is known of where a difference in time lies.
#[derive(Clone, Copy, Default)]
pub struct Difference<'a> {
    pub function: Option<Excess<&'a Location>>,
    pub stretch: Option<Excess<Stretch<'a>>>,
}

impl Difference<'_> {
    /// Drops what accounts for too little of `whole_s`.
    pub fn explaining(self, whole_s: f64) -> Self {
        let enough_s = MIN_EXPLAINED * whole_s;
        Self {
            function: self.function.filter(|function| function.seconds >= enough_s),
            stretch: self.stretch.filter(|stretch| stretch.seconds >= enough_s),
        }
    }

    /// The time in the code that [`Self::words`] names, which is at most `whole_s`.
    pub fn seconds(self, whole_s: f64) -> f64 {
        let named_s = self.function.map(|function| function.seconds).or(self.stretch.map(|stretch| stretch.seconds));
        named_s.unwrap_or(whole_s).min(whole_s)
    }

    /// `in refine_patches (amr.f90:212)`, the stretch, or `outside MPI`.
    pub fn words(self) -> String {
        match (self.function.map(|function| function.of), self.stretch.map(|stretch| stretch.of.words())) {
            // A function of a library, such as memcpy, says little without the place that it is called in.
            (Some(function), Some(stretch)) if !is_the_programs(function, self) => {
                format!("in {} {stretch}", names::function(function))
            }
            (Some(function), _) => format!("in {}", names::function(function)),
            (None, Some(stretch)) => stretch,
            (None, None) => "outside MPI".into(),
        }
    }

    /// A sentence with the stretch, where [`Self::words`] leaves that out.
    pub fn evidence(self) -> String {
        match (self.function, self.stretch) {
            (Some(function), Some(stretch)) if is_the_programs(function.of, self) => {
                format!(" The difference arises {}.", stretch.of.words())
            }
            _ => String::new(),
        }
    }

    pub fn location(self) -> Option<Location> {
        self.function.map(|function| function.of).or_else(|| Some(self.stretch?.of.before?.lead())).cloned()
    }
}

/// Whether a function has a name and lies in the module that ends the stretch.
fn is_the_programs(function: &Location, difference: Difference) -> bool {
    let end = difference.stretch.and_then(|stretch| stretch.of.before);
    function.function.is_some() && end.is_none_or(|end| end.lead().module == function.module)
}

/// Where `waiting` ranks wait more than the `late` ones do.
pub fn waiting_place<'a>(run: &'a Run<'a>, waiting: &Mean, late: &Mean, whole_s: f64) -> Option<Place<'a>> {
    let more_s = |row: &CallShare| row.time_s - late.call(row.index).time_s;
    if let Some(row) = greatest_by(waiting.calls.values(), |row| more_s(row)) {
        return Place::of_row(run, row.index).filter(|_| more_s(row) >= whole_s / 10.0);
    }
    // Without breakdowns, it is where all ranks together wait most.
    let sites = run.sites(|_| true);
    let waited = greatest_by(sites.iter(), |(_, site)| site.wait_s.sum).filter(|(_, site)| site.wait_s.sum > 0.0);
    let (index, site) = waited.or_else(|| greatest_by(sites.iter(), |(_, site)| site.time_s.sum))?;
    Place::of_site(run, *index).filter(|_| run.scale * site.time_s.sum >= whole_s / 10.0)
}
