//! Ranks that were held up once, and not in every step.

use super::imbalance::Lead;
use crate::analysis::budget::books::Books;
use crate::analysis::budget::greatest;
use crate::analysis::budget::run::{Run, TIME_SLICE_S};
use crate::analysis::evidence::{CallSite, Code, Diagnosis, Evidence};
use crate::model::{FindingKind, Outlier, Outliers, Part};

/// One interval or call must account for this share of the time lost, and be this many times as long as the next.
const MIN_EXPLAINED: f64 = 0.6;
const MIN_RATIO: f64 = 3.0;
/// With fewer calls from a site, nothing says what is usual there.
const MIN_CALLS: f64 = 5.0;
/// What happens once within this share of the run from either end is its set-up or its output.
const MARGIN: f64 = 0.05;
/// A first call that takes longer is a stall like any other.
const LONGEST_SET_UP_S: f64 = 0.5;
/// The profile keeps the longest intervals of no more ranks.
const MOST_RANKS_CHECKED: usize = 256;

/// How long it would have taken with a core.
fn own_s(outlier: &Outlier) -> f64 {
    outlier.seconds - outlier.queued_s
}

/// The longest of some outliers, unless the next is nearly as long.
fn clear_longest<'a>(outliers: impl Iterator<Item = &'a Outlier>) -> Option<&'a Outlier> {
    let mut outliers = Vec::from_iter(outliers);
    outliers.sort_by(|one, other| own_s(other).total_cmp(&own_s(one)));
    let longest = *outliers.first()?;
    outliers.get(1).is_none_or(|next| own_s(longest) >= MIN_RATIO * own_s(next)).then_some(longest)
}

/// Whether each late rank has one interval that stands out, and those overlap.
pub fn holds_all_late_ranks_at_once(run: &Run, lead: &Lead) -> bool {
    let intervals_of = |rank: u32| run.profile.outliers.intervals.iter().filter(move |interval| interval.rank == rank);
    let Some(first) = clear_longest(intervals_of(lead.late[0].rank.rank)) else { return false };
    let listed = lead.late.iter().take(MOST_RANKS_CHECKED).filter(|late| intervals_of(late.rank.rank).next().is_some());
    listed
        .map(|late| clear_longest(intervals_of(late.rank.rank)))
        .all(|interval| interval.is_some_and(|interval| is_during(first, interval)))
}

/// Whether the middle of one outlier lies within another.
fn is_during(outlier: &Outlier, other: &Outlier) -> bool {
    (other.start_s..other.start_s + other.seconds).contains(&(outlier.start_s + outlier.seconds / 2.0))
}

/// When the latest rank's lead began, if it comes from one compute interval. `is_exclusive` says that the other ranks
/// do not run that code.
pub fn start_of_the_only_long_interval(run: &Run, lead: &Lead, code: Code, is_exclusive: bool) -> Option<f64> {
    let (rank, site) = (lead.late[0].rank.rank, code.interval?.before?.site);
    let interval = clear_longest(
        run.profile.outliers.intervals.iter().filter(|interval| interval.rank == rank && interval.site == Some(site)),
    )?;
    let own = run.breakdowns[lead.late[0].breakdown?];
    // A call that is made only then, such as a barrier after a checkpoint, may interrupt a loop too.
    let interrupts_a_loop = is_exclusive
        && own.sites.iter().any(|site| site.calls >= MIN_CALLS)
        && interval.start_s > MARGIN * run.wall_s
        && interval.start_s + interval.seconds < (1.0 - MARGIN) * run.wall_s;
    let is_in_a_loop = own.site(site)?.calls >= MIN_CALLS || interrupts_a_loop;
    (is_in_a_loop && own_s(interval) >= MIN_EXPLAINED * lead.lead_s).then_some(interval.start_s)
}

/// One long call that all ranks were inside at the same time, so that none of them was late with its work.
fn call_in_which_all_stood<'a>(run: &Run<'a>) -> Option<&'a Outlier> {
    let Outliers { calls, intervals, .. } = &run.profile.outliers;
    let first = calls.first()?;
    let call = clear_longest(calls.iter().filter(|call| call.rank == first.rank))?;
    let is_then = |other: &Outlier| is_during(call, other);
    let all_stood = calls.iter().all(|listed| calls.iter().any(|other| other.rank == listed.rank && is_then(other)));
    (all_stood && !intervals.iter().any(is_then) && run.profile.complete).then_some(call)
}

/// The ranks that were blocked inside MPI for much of the call's length.
fn stopped_ranks(run: &Run, call: &Outlier) -> Vec<u32> {
    let stopped = run.workers.iter().filter(|worker| {
        let blocked_s = worker.rank.cores.as_ref().map_or(0.0, |cores| cores.blocked_s - cores.stolen_s);
        blocked_s - worker.states.blocked_s > call.seconds / 4.0
    });
    stopped.map(|worker| worker.rank.rank).collect()
}

fn is_for_want_of_a_core(run: &Run, call: &Outlier) -> bool {
    let queued_s = greatest(run.workers.iter().map(|worker| worker.states.all_queued_s - worker.states.queued_s));
    queued_s >= MIN_EXPLAINED * call.seconds && stopped_ranks(run, call).is_empty()
}

/// How long all ranks stood in one call because one of them had lost its core there.
pub fn without_a_core_s(run: &Run) -> f64 {
    call_in_which_all_stood(run).filter(|call| is_for_want_of_a_core(run, call)).map_or(0.0, |call| call.seconds)
}

pub fn charge(run: &Run, books: &mut Books) {
    let Some(call) = call_in_which_all_stood(run).filter(|call| !is_for_want_of_a_core(run, call)) else { return };
    let Some(site) = call.site.and_then(|site| run.site(site)) else { return };
    let left_s = books.left_s(Part::Waiting) + books.left_s(Part::Transfer);
    let is_in_a_loop = site.site.calls.max as f64 >= MIN_CALLS;
    // In a job's first call, MPI makes its connections and the buffers get their pages. No change avoids that.
    let is_first = run.profile.outliers.intervals.iter().any(|before| {
        before.rank == call.rank
            && before.start_s == 0.0
            && call.start_s - before.seconds < TIME_SLICE_S
            && call.seconds < LONGEST_SET_UP_S
    });
    if is_first || !is_in_a_loop || left_s < MIN_EXPLAINED * call.seconds {
        return;
    }

    let mut lost_s = books.charge(FindingKind::Stall, Part::Waiting, call.seconds.min(run.waiting_s(&[site])));
    lost_s += books.charge(FindingKind::Stall, Part::Transfer, call.seconds - lost_s);
    books.maybe_network_s += lost_s;
    let stopped = stopped_ranks(run, call);
    let evidence = Evidence::StalledCall { start_s: call.start_s, length_s: call.seconds };
    books.diagnoses.push(Diagnosis {
        ranks: if stopped.len() == 1 { stopped } else { Vec::new() },
        call: Some(call.path.map_or(run.call_at(site), |path| CallSite { site: site.index, path: Some(path) })),
        ..Diagnosis::new(FindingKind::Stall, lost_s, evidence)
    });
}
