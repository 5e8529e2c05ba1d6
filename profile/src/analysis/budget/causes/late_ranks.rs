//! What kind of cause a lead of some ranks is, in which code it lies, and what mending it would save.

use super::imbalance::Lead;
use super::stall;
use crate::analysis::budget::code::{self, MeanCode};
use crate::analysis::budget::phases::Phases;
use crate::analysis::budget::run::{Member, Run};
use crate::analysis::budget::{least, mean};
use crate::analysis::evidence::{CallSite, Code, Diagnosis, Evidence, Interval, LateRanks};
use crate::analysis::share;
use crate::model::{Bounds, FindingKind, Kind, LateRank};
use std::collections::BTreeMap;

/// The others as good as never run some code if they spend less than this share of the lead in it.
const MAX_SHARE_OF_OTHERS: f64 = 0.03;
/// A rank that had a core for less than this share of its run did more than compute.
const MIN_PROCESSOR_SHARE: f64 = 0.75;

/// `lost_s` is as much of the lead's loss as the other ranks were really idle for.
pub fn diagnose(run: &Run, phases: &Phases, lead: &Lead, lost_s: f64) -> Diagnosis {
    let (late, others) = (MeanCode::of(run, lead.late.iter().copied()), MeanCode::of(run, lead.others.iter().copied()));
    let mean_lead_s = mean(lead.late.iter().map(|rank| phases.time_s(rank, &lead.phases))) - lead.others_s;
    let in_phases =
        |row: Option<u32>| lead.phases.contains(&row.map_or(phases.of_last_interval, |row| phases.of_row(row)));
    let is_blocked = lead.blocked_share > 0.5;
    let mut code = code::difference(run, (&late, &others), mean_lead_s, in_phases);
    code.function = code.function.filter(|_| !is_blocked);
    let call = code::waiting_call(run, &others, &late, lost_s);

    // None if the others never make the call that ends that code.
    let others_in_code_s = match code {
        Code { function: None, interval: Some(Interval { before: Some(call), .. }) } => {
            others.own_compute_s.get(&call.path.unwrap_or(call.site)).copied()
        }
        Code { function: None, interval: None } => Some(lead.others_s),
        _ => Some(others.time_in_s(code)),
    };
    let is_negligible = |seconds: f64| seconds < MAX_SHARE_OF_OTHERS * lead.lead_s;
    let is_role = lead.others.iter().all(|other| other.role != lead.late[0].role);
    // The others may do the same work before another call.
    let is_serial =
        is_negligible(others_in_code_s.unwrap_or(lead.others_s)) && call.is_some_and(|call| is_root(run, lead, call));
    let is_exclusive = others_in_code_s.is_none_or(is_negligible);
    let stall_start_s = stall::start_of_the_only_long_interval(run, lead, code, is_exclusive && !is_serial);
    let kind = if has_unknown_state(lead.late[0]) {
        FindingKind::Unexplained
    } else if stall_start_s.is_some() {
        FindingKind::Stall
    } else if is_serial {
        FindingKind::SerialRoot
    } else if is_blocked {
        FindingKind::Blocked
    } else if !is_role && is_one_node(run, lead) {
        FindingKind::SlowNode
    } else if lead.late.len() == 1 && lead.stands_apart {
        FindingKind::SlowRank
    } else {
        FindingKind::LoadImbalance
    };

    // Computing can only be shared out. Sleep can be dropped, and a slow node replaced, but then the next rank sets
    // the pace. Where the time rises from rank to rank, there is no next rank to speak of.
    let scale = share(lost_s, lead.loss_s);
    let (mut shared_s, mut dropped_s) = (lost_s, lost_s);
    if lead.stands_apart {
        let idle_s = least(lead.others.iter().map(|other| run.wall_s - other.states.own_s() - other.states.transfer_s));
        shared_s = lost_s.min(idle_s - (lead.lead_s - lead.loss_s)).max(0.0);
        dropped_s = (scale * lead.over_the_next_s).min(idle_s).max(shared_s);
    }
    let dropped_share = if kind == FindingKind::SlowNode { 1.0 } else { lead.blocked_share };
    let is_either = matches!(kind, FindingKind::SlowNode | FindingKind::Unexplained);

    let own_s = |ranks: &[&Member]| mean(ranks.iter().map(|rank| rank.states.own_s()));
    let early_s = run.wall_s - mean(lead.others.iter().map(|other| other.rank.wall_s));
    let evidence = LateRanks {
        code,
        share_in_code: share(late.time_in_s(code) - others.time_in_s(code), mean_lead_s),
        lead_s: lead.lead_s,
        late_s: own_s(&lead.late),
        others_s: own_s(&lead.others),
        only_other: Some(lead.others[0].rank.rank).filter(|_| lead.others.len() == 1),
        is_blocked,
        is_dropped: lead.stands_apart && dropped_share > 0.5,
        is_role,
        waits_at_the_end: run.profile.complete && early_s > lead.lead_s / 2.0,
        stall_start_s,
    };
    Diagnosis {
        saving_s: shared_s + dropped_share * (dropped_s - shared_s),
        bounds: Some(Bounds { least_s: shared_s, most_s: dropped_s }).filter(|_| is_either),
        ranks: lead.late.iter().map(|late| late.rank.rank).collect(),
        call,
        ..Diagnosis::new(kind, lost_s, Evidence::LateRanks(evidence))
    }
}

/// Whether the late ranks are the roots of the broadcast or scatter in which the others wait, or rank 0 at a barrier.
fn is_root(run: &Run, lead: &Lead, call: CallSite) -> bool {
    let Some(waiting) = run.site(call.site) else { return false };
    // Away from the root, the wait in a broadcast or scatter is put down to the root.
    let is_blamed = |blamed: &LateRank| {
        let is_late = lead.late.iter().any(|late| late.rank.rank == blamed.rank);
        is_late && blamed.wait_s * lead.late.len() as f64 > waiting.site.wait_s.sum / 2.0
    };
    match waiting.routine.kind {
        Kind::Rooted => lead.late.len() <= lead.others.len() && waiting.site.late_ranks.first().is_some_and(is_blamed),
        _ => matches!(lead.late[..], [late] if late.rank.rank == 0) && waiting.site.routine == "MPI_Barrier",
    }
}

/// Whether the late ranks are three quarters of one node's ranks, in a job on several nodes.
fn is_one_node(run: &Run, lead: &Lead) -> bool {
    let mut ranks_by_host = BTreeMap::<&str, usize>::new();
    for worker in &run.workers {
        *ranks_by_host.entry(&worker.rank.host).or_default() += 1;
    }
    let host = &lead.late[0].rank.host;
    lead.late.len() > 1
        && lead.stands_apart
        && ranks_by_host.len() > 1
        && lead.late.iter().all(|late| late.rank.host == *host)
        && 4 * lead.late.len() >= 3 * ranks_by_host[host.as_str()]
}

/// Whether a rank used little processor time, and nothing says if it was queued or blocked.
fn has_unknown_state(Member { rank, .. }: &Member) -> bool {
    let processor_s = rank.user_s + rank.system_s;
    rank.cores.is_none() && processor_s > 0.0 && processor_s < MIN_PROCESSOR_SHARE * rank.wall_s
}
