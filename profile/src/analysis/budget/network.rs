//! How much of the time in MPI the network can be to blame for.

use super::books::Books;
use super::run::{Run, SiteRow};
use super::{greatest, least};
use crate::model::{Bounds, FindingKind, Kind, Part};

/// No cluster's network takes longer for a short message, unless the job's own collectives show that it does.
const SLOW_LATENCY_S: f64 = 100e-6;
/// Gigabit Ethernet between nodes, and a copy under load within one.
const SLOW_BYTES_PER_S: f64 = 100e6;
const SLOW_BYTES_PER_S_WITHIN_A_NODE: f64 = 500e6;
/// A message up to this size costs its latency and no more.
pub const TINY_BYTES: u64 = 256;

/// The mean size of a site's messages.
pub fn bytes_per_call(row: SiteRow) -> u64 {
    row.site.bytes_sent.max(row.site.bytes_received) / row.site.calls.sum.max(1)
}

/// The longest that the network is believed to take for a short message. A longer wait has another cause.
pub fn slowest_latency_s(run: &Run) -> f64 {
    // In a synchronizing collective, the time that is not waiting is measured.
    let measured = run.sites(|row| row.routine.kind == Kind::Synchronizing && bytes_per_call(row) <= TINY_BYTES);
    let each_s = |row: &SiteRow| (row.site.time_s.sum - row.site.wait_s.sum) / row.site.calls.sum.max(1) as f64;
    SLOW_LATENCY_S.max(2.0 * least(measured.iter().filter(|row| row.site.calls.max > 2).map(each_s)))
}

/// The longest that the network is believed to take for so many bytes, beyond its latency.
pub fn slowest_transfer_s(run: &Run, bytes: f64) -> f64 {
    bytes / if run.profile.locality.nodes == 1 { SLOW_BYTES_PER_S_WITHIN_A_NODE } else { SLOW_BYTES_PER_S }
}

/// Whether waiting that has this cause would remain on a perfect network.
fn is_the_programs(cause: FindingKind) -> bool {
    use FindingKind::*;
    matches!(
        cause,
        LoadImbalance
            | SlowRank
            | SlowNode
            | SerialRoot
            | Blocked
            | Stall
            | SerialChain
            | FileIo
            | Pickling
            | SharedCores
            | Unfinished
    )
}

/// What the run would save if messages took no time.
///
/// No rank can save more than its time in MPI, and waiting for other ranks' computing remains. Whichever ranks decide
/// the length of the run, they save their transfers.
pub fn saving(run: &Run, books: &Books) -> Bounds {
    let ranks = || run.workers.iter().chain(&run.servers).map(|member| member.states);
    let limit_s = least(ranks().map(|rank| rank.transfer_s + rank.waiting_s));
    let open_s = |part| books.left_s(part) + books.charged_s(part, |cause| !is_the_programs(cause));
    let transfer_s = greatest(ranks().map(|rank| rank.transfer_s)).max(open_s(Part::Transfer));
    let most_s = (transfer_s + open_s(Part::Waiting) + books.maybe_network_s).min(limit_s);

    // Where every call of a site waits, the shortest wait passes for transfer.
    let doubtful = run.sites(|row| row.site.wait_estimated_s > row.site.time_s.sum / 2.0);
    let least_s = least(ranks().map(|rank| rank.transfer_s)) - run.transfer_s(&doubtful);
    Bounds { least_s: least_s.max(0.0).min(most_s), most_s }
}
