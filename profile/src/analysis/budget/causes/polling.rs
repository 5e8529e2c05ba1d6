//! Failed polls that no late rank explains.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::greatest_by;
use crate::analysis::budget::run::{Run, SiteRow};
use crate::analysis::evidence::{CallSite, Diagnosis, Evidence};
use crate::model::{FindingKind, Kind, Part};

/// Fewer failed polls on any rank are no busy loop.
const MIN_FAILED_POLLS: u64 = 100;

pub fn charge(run: &Run, books: &mut Books) {
    let sites = run.sites(|row| row.routine.successful.is_some());
    let Some(&chief) = greatest_by(&sites, |row| row.site.wait_s.sum) else { return };
    let (polls, successes) = (chief.routine.calls, chief.routine.successful.unwrap_or_default());
    if polls.max.saturating_sub(successes.max) < MIN_FAILED_POLLS {
        return;
    }
    let polling_s = run.waiting_s(&sites) + run.mean(|worker| worker.states.poll_loops_s);
    let lost_s = books.charge(FindingKind::HeavyPolling, Part::Waiting, polling_s);
    let call = run.call_at(chief);
    let evidence = Evidence::Polling { polls: polls.sum, successes: successes.sum, awaited: nearest_send(run, call) };
    books.diagnoses.push(Diagnosis {
        ranks: run.standing_out(&chief.site.wait_s),
        call: Some(call),
        ..Diagnosis::new(FindingKind::HeavyPolling, lost_s, evidence).at_most()
    });
}

/// The send that shares most callers with a poll, and of those the most frequent.
fn nearest_send(run: &Run, poll: CallSite) -> Option<CallSite> {
    let nearness = |row: &SiteRow| (run.shared_callers(poll, run.call_at(*row)), row.site.calls.sum);
    run.sites(|row| row.routine.kind == Kind::Send).into_iter().max_by_key(nearness).map(|row| run.call_at(row))
}
