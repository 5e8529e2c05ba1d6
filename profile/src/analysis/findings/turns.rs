//! Waiting that the ranks' totals of work do not explain.

use super::code::{self, Difference, Excess, Mean, Stretch};
use super::run::Run;
use super::{Found, greatest_by, mean};
use crate::model::{Finding, FindingKind, Kind};
use crate::words::{percent, seconds};

/// Waiting without a known cause is a finding from this share of the run.
const MIN_UNEXPLAINED: f64 = 0.3;

/// The waiting that is left, which even the rank with the most work has.
fn common_wait_s(run: &Run) -> f64 {
    let workers = || run.workers().map(|account| account.rank.wait_s.min(run.idle_s(account)));
    workers().fold(run.unexplained_s(), f64::min)
}

/// By how much the mean rank's long stretches exceed its others.
pub fn uneven_s(run: &Run) -> f64 {
    Mean::of(run, run.workers()).calls.values().map(|row| row.uneven_s).sum()
}

/// Ranks that take turns at being late have equal totals, but each has some long stretches among its usual ones.
pub fn in_turns(run: &Run) -> Option<Found> {
    // A stall is a long stretch too, and has its own finding.
    let stalled = run.found(FindingKind::Stall).and_then(|stall| stall.rank);
    let all = Mean::of(run, run.workers().filter(|account| Some(account.rank.rank) != stalled));
    let workers = run.workers().count() as f64;
    let wait_s = common_wait_s(run).min(run.others_work_s());
    if workers < 2.0 || !run.matters(wait_s) {
        return None;
    }
    // The rank whose turn it is does not wait, so the delays are longer than each rank's waiting.
    let delays_s = wait_s * workers / (workers - 1.0);
    // One long stretch of one rank is a stall, and no turn.
    let repeated = all.calls.values().filter(|row| row.long_stretches * workers > 1.5);
    let uneven_s: f64 = repeated.clone().map(|row| row.uneven_s).sum();
    let measured_s = run.wait_s(&run.sites(|site| run.kind(site) == Kind::Synchronizing));
    let has_breakdowns = !all.calls.is_empty();
    let is_shown = if has_breakdowns { uneven_s * workers >= delays_s / 2.0 } else { measured_s >= wait_s / 2.0 };
    // Ranks that lack cores are late in turn anyway, so then only a large unevenness counts.
    let is_noise = run.found(FindingKind::SharedCores).is_some() && uneven_s < run.busiest().own_s / 2.0;
    if !is_shown || is_noise {
        return None;
    }

    let row = greatest_by(repeated, |row| row.uneven_s);
    let is_blocked = row.is_some_and(|row| row.work_s - row.queued_s - row.blocked_s < 0.3 * row.uneven_s);
    let stretch =
        row.and_then(|row| Some(Excess { of: Stretch::ending(run, row.index)?, seconds: row.uneven_s, others_s: 0.0 }));
    let function = code::longer_function(run, &all.times(workers), |row| row.time_s - row.uneven_s);
    let function = function.map(|function| Excess { seconds: function.seconds / workers, ..function });
    let difference =
        Difference { function: function.filter(|_| !is_blocked), stretch }.explaining(uneven_s.min(delays_s));
    let waiting = code::waiting_place(run, &all, &Mean::default(), wait_s);

    let saving_s = if has_breakdowns { delays_s.min(uneven_s * workers) } else { wait_s };
    let (kind, doing, advice) = match is_blocked {
        true => (FindingKind::Blocked, "being blocked", "Look there for files, sleep or a lock that the ranks share."),
        false => (
            FindingKind::LoadImbalance,
            "spending longer",
            "Balance each step by itself, let all ranks do such work in the same step, or synchronize less often.",
        ),
    };
    let shown = format!(" Each has {} of work in steps that are longer than its others.", seconds(uneven_s));
    let finding = Finding {
        kind,
        seconds: saving_s,
        summary: format!(
            "{} is lost waiting for ranks that take turns at {doing} {}{}.",
            run.part(saving_s),
            difference.words(),
            waiting.map(|place| format!("; the others wait in {}", place.call())).unwrap_or_default()
        ),
        evidence: format!(
            "Every rank waited at least {} that the ranks' totals of work do not explain.{}{}",
            seconds(wait_s),
            if has_breakdowns { &shown } else { "" },
            difference.evidence()
        ),
        advice: advice.into(),
        site: waiting.map(|place| place.index),
        code: difference.location(),
        ..Finding::default()
    };
    Some(Found { finding, explains_s: wait_s })
}

pub fn unexplained(run: &Run) -> Option<Found> {
    let wait_s = common_wait_s(run);
    // Ranks that lack cores wait in ways that cannot be followed.
    if wait_s < MIN_UNEXPLAINED * run.wall_s || run.found(FindingKind::SharedCores).is_some() {
        return None;
    }
    let waiting = code::waiting_place(run, &Mean::of(run, run.workers()), &Mean::default(), wait_s);
    let has_cores = run.accounts.iter().all(|account| account.rank.cores.is_some());
    let queued = percent(mean(run.workers().map(|account| account.queued_s)) / run.wall_s);
    let (cores, check) = match has_cores {
        true => (format!("They queued for cores for {queued} of the run."), ""),
        false => ("Whether they had cores was not recorded.".into(), "Check that every rank has a core of its own. "),
    };
    let place = waiting.map(|place| format!(", chiefly in {}", place.call())).unwrap_or_default();
    Finding {
        kind: FindingKind::Unexplained,
        seconds: wait_s,
        summary: format!("{} is waiting whose cause is not known{place}.", run.part(wait_s)),
        evidence: format!("Every rank waited at least {}, and no difference in work explains it. {cores}", seconds(wait_s)),
        advice: format!(
            "{check}The ranks may depend on each other in a chain, so that few work at once, or the network may be slow. \
             A trace (FPMPI_TRACE=yes) shows one step in order."
        ),
        site: waiting.map(|place| place.index),
        ..Finding::default()
    }
    .of_every_rank()
}
