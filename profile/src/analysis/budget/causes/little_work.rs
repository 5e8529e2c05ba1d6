//! A problem that is too small for its ranks: they compute for microseconds between messages of middling size.

use super::messages::{LARGE_BYTES, carries_messages, serves_requests, total};
use crate::analysis::budget::books::Books;
use crate::analysis::budget::network::{self, TINY_BYTES, bytes_per_call};
use crate::analysis::budget::run::{Run, SiteRow};
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::model::{Bounds, FindingKind, Kind, Part};

/// Messages must cost this much for each second of computing. Half as many ranks would then take little longer.
const MIN_COST: f64 = 0.6;
const MIN_MESSAGES_PER_RANK: f64 = 1000.0;

pub fn charge(run: &Run, books: &mut Books) {
    let is_middling =
        |row: SiteRow| carries_messages(row) && (TINY_BYTES + 1..LARGE_BYTES).contains(&bytes_per_call(row));
    let senders = run.sites(|row| is_middling(row) && row.routine.kind != Kind::Receive);
    let all_messages = total(&senders, |site| site.calls.sum);
    let messages = run.profile.mean(all_messages as f64);
    if messages < MIN_MESSAGES_PER_RANK || run.workers.len() < 2 {
        return;
    }
    let sites = run.sites(|row| is_middling(row) || serves_requests(row));
    let short_waits_s = run.waiting_s(&sites) - run.long_waits_s(&sites, network::slowest_latency_s(run));
    let transfer_s = run.transfer_s(&sites).min(books.left_s(Part::Transfer));
    let waiting_s = short_waits_s.min(books.left_s(Part::Waiting));
    let computing_s = run.mean(|worker| worker.states.own_s());
    if transfer_s + waiting_s < MIN_COST * computing_s {
        return;
    }
    let kind = FindingKind::TooLittleWork;
    let lost_s = books.charge(kind, Part::Transfer, transfer_s) + books.charge(kind, Part::Waiting, waiting_s);

    // With half the ranks each computes up to twice as long. Only a single rank has no messages at all.
    let avoided_s = if run.workers.len() == 2 { lost_s } else { lost_s / 2.0 };
    let saving_if = |growth: f64| (avoided_s - growth * computing_s).max(0.0);
    let message_bytes = total(&senders, |site| site.bytes_sent) / all_messages;
    let evidence =
        Evidence::LittleWork { messages: all_messages, message_bytes, computing_each_s: computing_s / messages };
    books.diagnoses.push(Diagnosis {
        saving_s: saving_if(0.5),
        bounds: Some(Bounds { least_s: saving_if(1.0), most_s: saving_if(0.0) }),
        ..Diagnosis::new(kind, lost_s, evidence)
    });
}
