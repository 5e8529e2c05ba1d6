//! Ranks that were held up once, and not in every step.

use super::account::Account;
use super::late::Case;
use super::names::{self, Place};
use super::run::Run;
use super::{Found, greatest_by};
use crate::model::{Finding, FindingKind, Moment};
use crate::words::seconds;

/// One gap or call must account for this share of the time lost, and be this many times as long as the next.
const MIN_EXPLAINED: f64 = 0.6;
const MIN_RATIO: f64 = 3.0;
/// With fewer calls from a site, nothing says what is usual there.
const MIN_CALLS: f64 = 5.0;
/// What happens once within this share of the run from either end is its set-up or its output.
const MARGIN: f64 = 0.05;

/// The longest of some moments, unless the next is nearly as long.
fn outstanding<'a>(mut longest_first: impl Iterator<Item = &'a Moment>) -> Option<&'a Moment> {
    let longest = longest_first.next()?;
    longest_first.next().is_none_or(|next| longest.seconds >= MIN_RATIO * next.seconds).then_some(longest)
}

/// The finding on a late rank whose lead comes from one gap between calls.
pub fn in_work(case: &Case) -> Option<Finding> {
    let (run, [late]) = (case.run, &case.lateness.late[..]) else { return None };
    let (rank, stretch) = (late.rank.rank, case.difference.stretch?);
    let (site, own) = (stretch.of.before?.index, run.profile.code.rank(rank)?);
    let gap = outstanding(run.profile.moments.gaps.iter().filter(|gap| gap.rank == rank && gap.site == Some(site)))?;
    let there = own.site(site)?;
    // A call that is made only then, such as a barrier after a checkpoint, may interrupt a loop too.
    let interrupts = own.sites.iter().any(|site| site.calls >= MIN_CALLS)
        && gap.start_s > MARGIN * run.wall_s
        && gap.start_s + gap.seconds < (1.0 - MARGIN) * run.wall_s
        && stretch.is_exclusive()
        && !case.is_serial();
    let usual_s = (there.work_s - gap.seconds).max(0.0) / (there.calls - 1.0).max(1.0);
    let saving_s = (gap.seconds - usual_s).min(case.lateness.saving_s());
    if saving_s < MIN_EXPLAINED * case.lateness.saving_s() || (there.calls < MIN_CALLS && !interrupts) {
        return None;
    }

    let (doing, what) = match case.is_blocked {
        true => ("blocked ", "a file, a lock, paging, or the process being stopped"),
        false => ("", "work that is done once, such as a checkpoint, a collection of garbage or a table being built"),
    };
    Some(Finding {
        kind: FindingKind::Stall,
        seconds: saving_s,
        summary: format!(
            "{} is lost in one stall, {} into the run, in which {} spends {} {doing}{}{}.",
            run.part(saving_s),
            seconds(gap.start_s),
            case.whom(),
            seconds(saving_s),
            case.difference.words(),
            case.where_they_wait()
        ),
        evidence: format!("It happens once. {}", case.evidence()),
        advice: format!("Look at what happens then: {what}. If another run has no such stall, the machine caused it."),
        code: case.difference.location(),
        ..Finding::default()
    })
}

/// All ranks were inside one long call at the same time, so none of them was late with its work.
pub fn in_a_call(run: &Run) -> Option<Found> {
    let calls = &run.profile.moments.calls;
    let longest_of = |rank: u32| outstanding(calls.iter().filter(|call| call.rank == rank));
    let call = longest_of(run.busiest().rank.rank)?;
    let saving_s = call.seconds.min(run.unexplained_s());
    let middle_s = call.start_s + call.seconds / 2.0;
    let is_then = |other: &Moment| (other.start_s..other.start_s + other.seconds).contains(&middle_s);
    let all_stood = calls.iter().all(|listed| calls.iter().any(|other| other.rank == listed.rank && is_then(other)));
    let place = call.path.map_or_else(|| Place::of_site(run, call.site?), |path| Place::of_path(run, path))?;
    let is_repeated = place.site.calls.max as f64 >= MIN_CALLS;
    if !all_stood || !is_repeated || saving_s < MIN_EXPLAINED * call.seconds || !run.profile.complete {
        return None;
    }

    let blocked_in_mpi_s =
        |account: &&Account| account.rank.cores.as_ref().map_or(0.0, |cores| cores.blocked_s - account.work_s);
    let stopped = || run.accounts.iter().filter(|account| blocked_in_mpi_s(account) > saving_s / 4.0);
    let stopped =
        greatest_by(stopped(), blocked_in_mpi_s).filter(|_| stopped().count() == 1).map(|account| account.rank);
    let cause = match stopped {
        Some(rank) => format!("{} was not running", names::ranks(run, [rank])),
        None => "its cause is not known".into(),
    };
    let finding = Finding {
        kind: FindingKind::Stall,
        seconds: saving_s,
        summary: format!(
            "{} is lost in one stall, {} into the run, inside {}; {cause}.",
            run.part(saving_s),
            seconds(call.start_s),
            place.call()
        ),
        evidence: format!("The ranks were all inside MPI then, and rank {}'s other calls are far shorter.", call.rank),
        advice: "Look in the nodes' logs for a stopped process, paging or a fault of the network at that moment."
            .into(),
        ..Finding::default()
    };
    finding.at(place, stopped)
}
