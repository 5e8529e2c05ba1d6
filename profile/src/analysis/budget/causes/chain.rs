//! Ranks that work one after another, because each needs what the one before it computes.

use super::rest;
use crate::analysis::budget::books::Books;
use crate::analysis::budget::code::MeanCode;
use crate::analysis::budget::network;
use crate::analysis::budget::run::{Run, SiteRow};
use crate::analysis::evidence::{CallSite, Code, Diagnosis, Evidence};
use crate::analysis::share;
use crate::model::{FindingKind, Kind, Part};

/// The ranks at the head of a chain wait at its end, in some other call. So this share of the waiting is enough to
/// show one.
const MIN_ONE_WAY_SHARE: f64 = 0.25;

/// The sites at which a rank can wait for a partner without that partner also waiting for it. A Wait call is one if
/// some messages get no reply, or if `is_all_serial`.
fn one_way_sites<'a>(run: &Run<'a>, is_all_serial: bool) -> Vec<SiteRow<'a>> {
    let edges = &run.profile.edges;
    let has_reply = |from, to| edges.binary_search_by_key(&(to, from), |edge| (edge.from, edge.to)).is_ok();
    let is_exchange = edges.iter().all(|edge| has_reply(edge.from, edge.to));
    let moves_data = |row: SiteRow| {
        row.site.time_s.sum <= network::slowest_transfer_s(run, row.site.bytes_sent.max(row.site.bytes_received) as f64)
    };
    run.sites(|row| match row.routine.kind {
        Kind::Completion => !is_exchange || is_all_serial,
        Kind::SendReceive | Kind::Synchronizing | Kind::File | Kind::OneSided => false,
        _ => !moves_data(row),
    })
}

/// The mean rank's waiting at such sites, in waits that are too long for a message under way.
pub fn one_way_waits_s(run: &Run) -> f64 {
    run.waits_for_work_s(&one_way_sites(run, false), slowest_message_s(run))
}

/// The longest that the network can take for the job's mean message.
fn slowest_message_s(run: &Run) -> f64 {
    let sites = run.sites(|row| row.routine.sized && row.routine.kind != Kind::File);
    let calls: f64 = sites.iter().map(|row| row.site.calls.sum as f64).sum();
    let bytes: f64 = sites.iter().map(|&row| row.site.calls.sum as f64 * network::bytes_per_call(row) as f64).sum();
    network::slowest_latency_s(run) + network::slowest_transfer_s(run, bytes / calls.max(1.0))
}

/// How many ranks are outside MPI at once, on average.
fn working_ranks(run: &Run) -> f64 {
    run.workers.iter().map(|worker| worker.states.own_s() + worker.states.queued_s).sum::<f64>() / run.wall_s
}

pub fn charge(run: &Run, books: &mut Books) {
    // If all the computing just fits into the run end to end, then no two ranks work at once, whatever their calls.
    let sites = one_way_sites(run, (0.85..=1.05).contains(&working_ranks(run)));
    let other_polls =
        run.sites(|row| row.routine.successful.is_some() && sites.iter().all(|site| site.index != row.index));
    let blocking = run.sites(|row| row.routine.successful.is_none());
    let short_waits_s = run.waiting_s(&blocking) - run.waits_for_work_s(&blocking, slowest_message_s(run));
    let for_cores_s = run.waiting_for_queued_partners_s();
    let left_s = books.left_s(Part::Waiting) - run.waiting_s(&other_polls) - short_waits_s - for_cores_s;
    // A rank can wait for all the computing of the others, and for no more.
    let own_s = run.mean(|worker| worker.states.own_s());
    let lost_s = left_s.min(own_s * (run.workers.len() - 1) as f64);
    let one_way_s = run.waits_for_work_s(&sites, slowest_message_s(run));
    let is_shown = one_way_s >= MIN_ONE_WAY_SHARE * books.left_s(Part::Waiting) && lost_s > left_s / 2.0;
    if !is_shown || lost_s <= rest::most_jitter_s(run) || !run.ranks_compare {
        return;
    }
    books.charge(FindingKind::SerialChain, Part::Waiting, lost_s);

    let (all, call) = (MeanCode::of_workers(run), run.chief_wait(&sites));
    let link = interval_before_the_send(run, &all, call, lost_s);
    // Each link of the chain is such an interval and a message.
    let links = call.and_then(|call| run.site(call.site)).map_or(0, |row| row.site.calls.max) as f64;
    let link_s = link.map_or(own_s, |row| all.own_compute_s[&row]);
    books.maybe_network_s += lost_s * share(links * slowest_message_s(run), link_s);

    let code = link.map_or_else(Code::default, |row| all.code_before(run, row));
    let evidence = Evidence::Chain { code, working_ranks: working_ranks(run) };
    let diagnosis = Diagnosis::new(FindingKind::SerialChain, lost_s, evidence);
    books.diagnoses.push(Diagnosis { call, ..diagnosis.at_most() });
}

/// What a rank computes before it lets the next one go on: the row of a send near the call that waits.
fn interval_before_the_send(run: &Run, all: &MeanCode, waiting: Option<CallSite>, lost_s: f64) -> Option<u32> {
    let is_long_enough = |&(_, own_s): &(&u32, &f64)| own_s * run.workers.len() as f64 >= lost_s / 2.0;
    // Where a send waits for its receiver, no send has work before it.
    let order = |&(&row, own_s): &(&u32, &f64)| {
        let kind = run.site_of_row(row).map(|site| site.routine.kind);
        let nearness = waiting.zip(run.call_of_row(row)).map(|(waiting, call)| run.shared_callers(waiting, call));
        (nearness, matches!(kind, Some(Kind::Send | Kind::Rooted | Kind::Collective)), own_s.to_bits())
    };
    all.own_compute_s.iter().filter(is_long_enough).max_by_key(order).map(|(&row, _)| row)
}
