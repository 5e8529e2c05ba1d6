//! What the calls themselves cost: many tiny messages, large ones, and making communicators.

use crate::analysis::budget::books::Books;
use crate::analysis::budget::greatest_by;
use crate::analysis::budget::network::{self, TINY_BYTES, bytes_per_call};
use crate::analysis::budget::run::{Run, SiteRow};
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::model::{Bounds, FindingKind, Kind, Part, Site, Spread};
use std::collections::BTreeSet;

/// From this size, a message's time depends on its length more than on the latency.
pub const LARGE_BYTES: u64 = 64 << 10;
/// Fewer tiny messages or new communicators for each rank are set-up, and not worth joining.
const MIN_REPEATS: f64 = 100.0;

pub fn total(sites: &[SiteRow], of: impl Fn(&Site) -> u64) -> u64 {
    sites.iter().map(|row| of(row.site)).fold(0, u64::saturating_add)
}

fn bytes(sites: &[SiteRow]) -> u64 {
    total(sites, |site| site.bytes_sent).max(total(sites, |site| site.bytes_received))
}

pub fn carries_messages(row: SiteRow) -> bool {
    row.routine.sized && !matches!(row.routine.kind, Kind::File | Kind::Other | Kind::Completion)
}

/// Whether a site starts or completes transfers that other calls describe.
pub fn serves_requests(row: SiteRow) -> bool {
    let blocks = matches!(row.routine.kind, Kind::Completion | Kind::Probe) && row.routine.successful.is_none();
    blocks || matches!(row.site.routine.as_str(), "MPI_Start" | "MPI_Startall")
}

/// Charges the transfer time of some sites, and up to `most_waiting_s` of their waiting.
fn charge(run: &Run, books: &mut Books, kind: FindingKind, sites: &[SiteRow], most_waiting_s: f64) -> f64 {
    books.charge(kind, Part::Transfer, run.transfer_s(sites))
        + books.charge(kind, Part::Waiting, run.waiting_s(sites).min(most_waiting_s))
}

/// The rank that calls far more often than the others.
fn most_calls(run: &Run, row: SiteRow) -> Vec<u32> {
    let Spread { sum, max, max_rank, .. } = row.site.calls;
    run.standing_out(&Spread { sum: sum as f64, max: max as f64, max_rank, ..Spread::default() })
}

pub fn charge_communicators(run: &Run, books: &mut Books) {
    let origins: BTreeSet<&str> = run.profile.communicators.iter().filter_map(|row| row.origin.as_deref()).collect();
    let constructs = |row: SiteRow| origins.contains(row.site.routine.as_str()) || row.routine.calls_on_world > 0;
    let made = run.sites(constructs);
    let Some(&chief) = greatest_by(&made, |row| row.site.calls.sum as f64) else { return };
    if (total(&made, |site| site.calls.max) as f64) < MIN_REPEATS {
        return;
    }
    // Agreeing on a communicator takes several rounds of messages.
    let made_by_each_rank = run.profile.mean(total(&made, |site| site.calls.sum) as f64);
    let most_waiting_s = made_by_each_rank * 10.0 * network::slowest_latency_s(run);
    let sites = run.sites(|row| constructs(row) || row.site.routine == "MPI_Comm_free");
    let lost_s = charge(run, books, FindingKind::ManyCommunicators, &sites, most_waiting_s);
    books.diagnoses.push(Diagnosis {
        ranks: most_calls(run, chief),
        call: Some(run.call_at(chief)),
        ..Diagnosis::new(FindingKind::ManyCommunicators, lost_s, Evidence::Communicators { made_by_each_rank })
    });
}

pub fn charge_tiny(run: &Run, books: &mut Books) {
    let is_barrier = |row: SiteRow| row.site.routine == "MPI_Barrier";
    let is_tiny = |row: SiteRow| is_barrier(row) || (carries_messages(row) && bytes_per_call(row) <= TINY_BYTES);
    // The place to change is where the messages are made.
    let makers = run.sites(|row| is_tiny(row) && row.routine.kind != Kind::Receive);
    let messages = total(&makers, |site| site.calls.sum);
    let Some(&chief) = greatest_by(&makers, |row| row.site.calls.sum as f64) else { return };
    if run.profile.mean(messages as f64) < MIN_REPEATS {
        return;
    }
    // The Wait calls count only where nearly all that they can be waiting for is tiny.
    let sends = run.sites(|row| row.routine.kind == Kind::Send && row.routine.sized);
    let are_all_tiny =
        !sends.is_empty() && bytes(&sends) <= total(&sends, |site| site.calls.sum).saturating_mul(TINY_BYTES);
    let sites = run.sites(|row| is_tiny(row) || (are_all_tiny && serves_requests(row)));
    let latency_s = network::slowest_latency_s(run);
    let short_waits_s = run.waiting_s(&sites) - run.long_waits_s(&sites, latency_s);
    // A Wait for many messages is long, and yet each of them is quick.
    let in_batches_s = (run.profile.mean(messages as f64) * latency_s / 20.0).min(run.waiting_s(&sites));
    let transfer_s = run.transfer_s(&sites).min(books.left_s(Part::Transfer));
    let lost_s = charge(run, books, FindingKind::TinyMessages, &sites, short_waits_s.max(in_batches_s));

    let is_collective = !matches!(chief.routine.kind, Kind::Send | Kind::SendReceive);
    let evidence = if is_barrier(chief) {
        Evidence::Barriers { calls: chief.site.calls.max }
    } else {
        Evidence::TinyMessages { messages, most_bytes: TINY_BYTES, is_collective }
    };
    books.diagnoses.push(Diagnosis {
        ranks: most_calls(run, chief),
        call: Some(run.call_at(chief)),
        // Some of the short waits may be for ranks that are a little late, and would remain.
        bounds: Some(Bounds { least_s: transfer_s, most_s: lost_s }),
        ..Diagnosis::new(FindingKind::TinyMessages, lost_s, evidence)
    });
}

pub fn charge_large(run: &Run, books: &mut Books) {
    let is_large = |row: SiteRow| carries_messages(row) && bytes_per_call(row) >= LARGE_BYTES;
    let large = run.sites(is_large);
    let moved = |row: &&SiteRow| row.site.bytes_sent as f64 + row.site.bytes_sent.max(row.site.bytes_received) as f64;
    let Some(&chief) = greatest_by(&large, moved) else { return };

    // A nonblocking or one-sided transfer takes its time in the call that completes it.
    let are_most = bytes(&large) > bytes(&run.sites(carries_messages)) / 2;
    let is_one_sided = large.iter().any(|row| row.routine.kind == Kind::OneSided);
    let completes = |row: SiteRow| serves_requests(row) || (is_one_sided && row.site.routine.starts_with("MPI_Win_"));
    let sites = run.sites(|row| is_large(row) || (are_most && completes(row)));
    // All ranks wait for the one that moves most.
    let most_bytes = |row: &SiteRow| row.site.calls.max as f64 * bytes_per_call(*row) as f64;
    let slowest_s = network::slowest_transfer_s(run, large.iter().map(most_bytes).sum());
    let lost_s = charge(run, books, FindingKind::LargeTransfers, &sites, slowest_s);

    let bytes_per_s = run.profile.mean(bytes(&large) as f64) / lost_s.max(f64::MIN_POSITIVE);
    let evidence = Evidence::LargeTransfers { bytes: bytes(&large), bytes_per_s };
    books.diagnoses.push(Diagnosis {
        ranks: if run.workers.len() > 2 { run.standing_out(&chief.site.time_s) } else { Vec::new() },
        call: Some(run.call_at(chief)),
        ..Diagnosis::new(FindingKind::LargeTransfers, lost_s, evidence).at_most()
    });
}
