//! Extra work that moves from rank to rank, so that the totals are equal and yet some rank is late in every step.
//!
//! Each rank then has some long compute intervals among its usual ones. So has a program in which all ranks do more in
//! the same steps, and that costs nothing. What tells them apart is waits that are as long as the extra work.

use super::imbalance::Lead;
use super::{chain, stall};
use crate::analysis::budget::books::Books;
use crate::analysis::budget::code::{self, MIN_EXPLAINED, MeanCode};
use crate::analysis::budget::phases::Phases;
use crate::analysis::budget::run::Run;
use crate::analysis::budget::{greatest, greatest_by, network};
use crate::analysis::evidence::{Code, Diagnosis, Evidence};
use crate::analysis::share;
use crate::model::{Breakdown, CallShare, FindingKind, Part};

/// Long intervals that exceed the usual ones by less than this factor are jitter.
const MIN_RATIO: f64 = 1.5;

/// The long intervals before one row of one rank, or of the mean rank.
#[derive(Clone, Copy, Default)]
struct LongIntervals {
    /// By how much they exceed as many usual ones, together.
    extra_s: f64,
    count: f64,
    usual_count: f64,
    usual_s: f64,
    /// The usual intervals are too short to be recorded: the rank has all of that work in some steps, and else none.
    is_all_or_nothing: bool,
}

impl LongIntervals {
    /// Of a row in whose loop the ranks wait `steps` times, if many of those steps have no interval before it.
    fn all_or_nothing(row: &CallShare, site: &CallShare, steps: f64) -> Option<Self> {
        let steps = steps.min(site.calls);
        if row.intervals == 0.0 || steps < MIN_RATIO * site.intervals {
            return None;
        }
        // Among many steps that are too short to be recorded, the recorded ones may be just those that lost their core.
        let extra_s = (row.intervals_s - row.queued_s).max(0.0);
        // A few of the recorded intervals may be short ones, so only the number of all steps is sure to be enough.
        let usual_count = row.intervals * steps / site.intervals;
        Some(Self { extra_s, count: row.intervals, usual_count, usual_s: 0.0, is_all_or_nothing: true })
    }

    /// `site` is the row's site, in the same breakdown. `steps` is 0 if only recorded intervals are to count.
    fn of(row: &CallShare, site: &CallShare, steps: f64) -> Self {
        if let Some(long) = Self::all_or_nothing(row, site, steps) {
            return long;
        }
        // An earlier version did not count the intervals of a path.
        let all_count = if row.intervals > 0.0 {
            row.intervals * (steps.min(site.calls) / site.intervals).max(1.0)
        } else {
            site.calls * share(row.compute_s, site.compute_s)
        };
        // An interval that was long for want of a core says nothing about the program.
        let extra_s = (row.uneven_s - row.queued_s).max(0.0);
        let usual_s = (row.compute_s - row.uneven_s).max(0.0) / all_count.max(1.0);
        let usual_count = (all_count - row.long_intervals).max(0.0);
        Self { extra_s, count: row.long_intervals, usual_count, usual_s, is_all_or_nothing: false }
    }

    fn extra_each_s(&self) -> f64 {
        if self.count > 0.0 { self.extra_s / self.count } else { 0.0 }
    }

    fn stand_out(&self) -> bool {
        self.extra_s > 0.0 && self.usual_s + self.extra_each_s() >= MIN_RATIO * self.usual_s
    }
}

/// What the variation before one row can have cost.
struct Variation {
    row: u32,
    /// On the rank that has most, and on the mean rank.
    worst: LongIntervals,
    mean: LongIntervals,
    /// The mean rank's extra time in the row's phase, since other ranks may end the same work with another call.
    extra_s: f64,
    /// The most that the worst rank can have waited for the others' long intervals.
    waiting_s: f64,
}

fn variations(run: &Run, phases: &Phases, all: &MeanCode, steps: f64) -> Vec<Variation> {
    let worst_and_mean = |row: &CallShare| {
        let site = run.site_of_row(row.index).filter(|site| site.routine.successful.is_none())?.index;
        let of_rank = |breakdown: &&Breakdown| {
            let own = run.rows(breakdown).iter().find(|own| own.index == row.index)?;
            Some(LongIntervals::of(own, breakdown.site(site)?, steps))
        };
        let worst = greatest_by(run.breakdowns.iter().filter_map(of_rank), |long| long.extra_s)?;
        Some((
            row.index,
            worst,
            LongIntervals::of(row, &all.site(site), if worst.is_all_or_nothing { steps } else { 0.0 }),
        ))
    };
    let rows: Vec<_> =
        all.rows().values().filter_map(worst_and_mean).filter(|(_, worst, _)| worst.extra_s > 0.0).collect();
    let variation = |&(row, worst, mean): &(u32, LongIntervals, LongIntervals)| {
        let alike = rows.iter().filter(|(other, its_worst, _)| {
            phases.of_row(*other) == phases.of_row(row) && its_worst.stand_out() == worst.stand_out()
        });
        let extra_s: f64 = alike.map(|(_, _, mean)| mean.extra_s).sum();
        let of_others_s = extra_s * run.workers.len() as f64 - worst.extra_s;
        Variation {
            row,
            worst,
            mean,
            extra_s,
            waiting_s: (worst.extra_each_s() * worst.usual_count).min(of_others_s).max(0.0),
        }
    };
    rows.iter().map(variation).collect()
}

/// The most that a rank can have waited because the intervals of the others vary, by however little.
pub fn most_waiting_for_variation_s(run: &Run) -> f64 {
    variations(run, &Phases::of(run), &MeanCode::of_workers(run), 0.0).iter().map(|found| found.waiting_s).sum()
}

/// Whether the late ranks of a lead are just those that the moving work has reached most often.
pub fn moves_on(run: &Run, phases: &Phases, lead: &Lead) -> bool {
    let explains_it = |found: &Variation| {
        lead.phases.contains(&phases.of_row(found.row))
            && found.worst.stand_out()
            && found.worst.extra_s.min(2.0 * found.waiting_s) >= (1.0 - MIN_EXPLAINED) * lead.lead_s
    };
    run.least_waiting_s() >= lead.loss_s / 2.0
        && !stall::holds_all_late_ranks_at_once(run, lead)
        && variations(run, phases, &MeanCode::of_workers(run), 0.0).iter().any(explains_it)
}

pub fn charge(run: &Run, books: &mut Books) {
    if !run.ranks_compare {
        return;
    }
    let (all, sites, left_s) = (MeanCode::of_workers(run), run.sites(|_| true), books.left_s(Part::Waiting));
    // Long waits that are in no call, and those that other causes have been charged with.
    let at_the_end_s = run.mean(|worker| run.wall_s - worker.rank.wall_s);
    let charged_s = books.charged_s(Part::Waiting, |cause| cause != FindingKind::Unfinished);
    let shortest_s = network::slowest_latency_s(run);
    let long_waits_s = |found: &Variation| {
        // Polls may lie between compute intervals, so only those just before the varying interval count as one wait.
        let before = code::interval_before(run, found.row).and_then(|interval| interval.after).map(|call| call.site);
        let waits: Vec<_> =
            sites.iter().copied().filter(|row| row.routine.successful.is_none() || Some(row.index) == before).collect();
        run.waits_for_work_s(&waits, (found.worst.extra_each_s() / 4.0).max(shortest_s)) + at_the_end_s - charged_s
    };
    // In a chain too, some calls of a site come after computing and others do not.
    let may_be_a_chain = chain::one_way_waits_s(run) >= left_s / 4.0;
    let waiting_site = run.chief_wait(&sites).and_then(|call| run.site(call.site)).filter(|_| !may_be_a_chain);
    let steps = waiting_site.map_or(0, |row| row.routine.successful.unwrap_or(row.site.calls).max);
    let mut variations = variations(run, &Phases::of(run), &all, steps as f64);
    variations.retain(|found| found.worst.stand_out() && found.waiting_s > 0.0);
    // Any program with several exchanges in a row has calls with nothing before them. If ranks really have that work
    // in turn, each waits for about as long as it works.
    let for_cores_s = run.waiting_for_queued_partners_s();
    variations
        .retain(|found| !found.worst.is_all_or_nothing || long_waits_s(found) - for_cores_s >= found.extra_s / 2.0);
    for found in &mut variations {
        found.waiting_s = found.waiting_s.min(long_waits_s(found)).max(0.0);
    }
    let Some(chief) = greatest_by(&variations, |found| found.waiting_s) else { return };

    // Ranks that lack cores are late in turn anyway, so then only a large variation counts.
    let queued_s = greatest(run.workers.iter().map(|worker| worker.states.all_queued_s));
    let is_drowned = queued_s > left_s / 2.0 && chief.extra_s < run.mean(|worker| worker.states.own_s()) / 3.0;
    // The other ranks also wait for the surplus of the rank that had most turns.
    let surplus_s = (run.mean(|worker| worker.states.waiting_s) - run.least_waiting_s() - charged_s).max(0.0);
    let explained_s =
        (variations.iter().map(|found| found.waiting_s).sum::<f64>() + surplus_s).min(long_waits_s(chief));
    let of_all_others_s =
        variations.iter().map(|found| found.mean.extra_s).sum::<f64>() * (run.workers.len() - 1) as f64;
    let explained_s = explained_s.min(of_all_others_s);
    if is_drowned || explained_s.min(left_s) <= 0.0 {
        return;
    }

    // The extra time lies in the state whose whole time is nearer to it.
    let row = all.rows()[&chief.row];
    let extra_s = chief.mean.extra_s;
    let fit = |state_s: f64| if state_s >= (1.0 - MIN_EXPLAINED) * extra_s { code::fit(state_s, extra_s) } else { 0.0 };
    let is_blocked = fit(row.blocked_s) > fit(row.compute_s - row.queued_s - row.blocked_s);
    let Some(code) = code_that_varies(run, &all, chief, is_blocked) else { return };
    let kind = if is_blocked { FindingKind::Blocked } else { FindingKind::LoadImbalance };
    let lost_s = books.charge(kind, Part::Waiting, explained_s);
    let dropped_s = if is_blocked { chief.extra_s * share(lost_s, chief.waiting_s) } else { 0.0 };
    let (usual_s, long_s) = (chief.worst.usual_s, chief.worst.usual_s + chief.worst.extra_each_s());
    books.diagnoses.push(Diagnosis {
        saving_s: lost_s + dropped_s,
        call: code::waiting_call(run, &all, &MeanCode::default(), lost_s),
        ..Diagnosis::new(kind, lost_s, Evidence::HotSpot { code, is_blocked, usual_s, long_s })
    });
}

/// None if the samples show that all functions vary alike, which is the machine's doing and not the program's.
fn code_that_varies(run: &Run, all: &MeanCode, chief: &Variation, is_blocked: bool) -> Option<Code> {
    let interval = Code { function: None, interval: code::interval_before(run, chief.row) };
    if is_blocked {
        return Some(interval);
    }
    if chief.worst.is_all_or_nothing {
        return Some(all.code_before(run, chief.row));
    }
    let varying = greatest_by(all.functions.values(), |function| function.uneven_s);
    let Some(function) = varying.filter(|row| all.shows(run, row.index, row.uneven_s, &MeanCode::default())) else {
        return Some(interval);
    };
    let others = || all.functions.values().filter(|other| other.index != function.index);
    let (others_s, others_uneven_s) = (others().map(|row| row.time_s).sum(), others().map(|row| row.uneven_s).sum());
    let others_vary_too = share(others_uneven_s, others_s) > share(function.uneven_s, function.time_s) / 2.0;
    if others_vary_too && others_uneven_s > function.uneven_s / 5.0 {
        return None;
    }
    Some(Code {
        function: Some(function.index).filter(|_| function.uneven_s >= MIN_EXPLAINED * chief.extra_s),
        ..interval
    })
}
