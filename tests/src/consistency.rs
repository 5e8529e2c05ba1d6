//! What must hold of every profile, whatever the program did.

use crate::model::{Kind, Routine, Spread};
use crate::{Profile, Report};
use fpmpi_profile::bins::upper_edge;

/// Checks that a profile's tables agree with each other.
///
/// A rank that is stopped while it books a call has updated some tables and not others, so the tables of an unfinished
/// job are held only to their own shape. Bounds that the merge enforces, such as waiting within time, are checked by
/// [`assert_ledger_consistent`](crate::assert_ledger_consistent).
pub fn assert_consistent(profile: &Profile) {
    check_ranks(profile);
    check_edges(profile);
    for (name, routine) in &profile.routines {
        check_spread(profile, &format!("{name}: calls"), &as_floats(&routine.calls));
        check_spread(profile, &format!("{name}: bytes sent"), &as_floats(&routine.bytes_sent));
        check_spread(profile, &format!("{name}: bytes received"), &as_floats(&routine.bytes_received));
        check_spread(profile, &format!("{name}: time"), &routine.time_s);
        if profile.complete {
            check_routine(name, routine);
            check_sites(profile, name, routine);
        }
    }
    if profile.complete {
        check_totals(profile);
    }
}

/// Seconds are sums of floats, and some were rounded to nanoseconds on their way.
fn at_most(part: f64, whole: f64) -> bool {
    part <= whole * (1.0 + 1e-3) + 1e-6
}

fn about(left: f64, right: f64) -> bool {
    at_most(left, right) && at_most(right, left)
}

fn as_floats(spread: &Spread<u64>) -> Spread<f64> {
    let &Spread { sum, min, max, min_rank, max_rank } = spread;
    Spread { sum: sum as f64, min: min as f64, max: max as f64, min_rank, max_rank }
}

fn check_spread(profile: &Profile, what: &str, spread: &Spread<f64>) {
    let others = profile.ranks.len() as f64 - 1.0;
    assert!(
        0.0 <= spread.min
            && spread.min <= spread.max
            && at_most(spread.max + others * spread.min, spread.sum)
            && at_most(spread.sum, spread.min + others * spread.max)
            && spread.min_rank.max(spread.max_rank) < profile.job.ranks,
        "{what}: {spread:?} over {} ranks",
        profile.ranks.len()
    );
}

fn check_ranks(profile: &Profile) {
    assert_eq!(profile.format, 1);
    let missing: u32 = profile.missing_ranks.iter().map(|range| range.last - range.first + 1).sum();
    assert_eq!(profile.ranks.len() as u32 + missing, profile.job.ranks, "present and missing ranks");
    assert!(profile.ranks.is_sorted_by(|left, right| left.rank < right.rank), "ranks out of order");
    assert_eq!(
        profile.complete,
        missing == 0 && profile.ranks.iter().all(|rank| rank.unfinished.is_none()),
        "complete"
    );
    for rank in &profile.ranks {
        let seconds = [rank.wall_s, rank.mpi_s, rank.wait_s, rank.caused_wait_s, rank.caused_wait_estimated_s];
        assert!(seconds.iter().all(|&seconds| seconds >= 0.0), "negative time: {rank:?}");
    }
}

fn check_edges(profile: &Profile) {
    assert!(
        profile.edges.is_sorted_by(|left, right| (left.from, left.to) < (right.from, right.to)),
        "edges out of order"
    );
    for edge in &profile.edges {
        assert!(edge.from.max(edge.to) < profile.job.ranks, "{edge:?}");
    }
    let locality = &profile.locality;
    let parts = [locality.within_nodes, locality.between_nodes, locality.unknown];
    assert_eq!(
        parts.iter().fold((0, 0), |sum, part| (sum.0 + part.messages, sum.1 + part.bytes)),
        profile.edges.iter().fold((0, 0), |sum, edge| (sum.0 + edge.messages, sum.1 + edge.bytes)),
        "messages and bytes by locality, and by edge"
    );
}

fn check_routine(name: &str, routine: &Routine) {
    for (bin, (&messages, &bytes)) in routine.messages_by_bin.iter().zip(&routine.bytes_by_bin).enumerate() {
        let shortest = bin.checked_sub(1).and_then(upper_edge).map_or(0, |edge| edge + 1);
        let longest = upper_edge(bin).unwrap_or(u64::MAX);
        let possible = messages * shortest..=messages.saturating_mul(longest);
        assert!(possible.contains(&bytes), "{name}: {messages} messages of {bytes} bytes in bin {bin}");
    }
    let binned: u64 = routine.bytes_by_bin.iter().sum();
    let (sent, received) = (routine.bytes_sent.sum, routine.bytes_received.sum);
    assert!(
        binned == sent || (sent == 0 && binned == received),
        "{name}: {binned} bytes in bins, {sent} sent, {received} received"
    );

    if let Some(latency) = &routine.latency {
        let timed: u64 = latency.buckets.iter().map(|bucket| bucket.calls).sum();
        assert_eq!(timed, routine.calls.sum, "{name}: calls in latency buckets");
        assert!([0.0, latency.p50_s, latency.p90_s, latency.p99_s, latency.max_s].is_sorted(), "{name}: {latency:?}");
    }
}

fn check_sites(profile: &Profile, name: &str, routine: &Routine) {
    if routine.kind == Kind::Extra {
        return;
    }
    let sites = || profile.sites.iter().filter(|site| site.routine == name);
    assert_eq!(sites().map(|site| site.calls.sum).sum::<u64>(), routine.calls.sum, "{name}: calls by site");
    assert_eq!(sites().map(|site| site.bytes_sent).sum::<u64>(), routine.bytes_sent.sum, "{name}: bytes sent by site");
    let received: u64 = sites().map(|site| site.bytes_received).sum();
    assert_eq!(received, routine.bytes_received.sum, "{name}: bytes received by site");
    let seconds: f64 = sites().map(|site| site.time_s.sum).sum();
    assert!(about(seconds, routine.time_s.sum), "{name}: {seconds} s by site, {} s in all", routine.time_s.sum);
}

fn check_totals(profile: &Profile) {
    let routines = || profile.routines.values().filter(|routine| routine.kind != Kind::Extra);
    let by_routine: f64 = routines().map(|routine| routine.time_s.sum).sum();
    let by_rank: f64 = profile.ranks.iter().map(|rank| rank.mpi_s).sum();
    assert!(about(by_routine, by_rank), "{by_routine} s in MPI by routine, {by_rank} s by rank");

    let senders = routines().filter(|routine| matches!(routine.kind, Kind::Send | Kind::SendReceive));
    let sent: u64 = senders.map(|routine| routine.bytes_sent.sum).sum();
    let on_edges = profile.edges.iter().map(|edge| edge.bytes).sum::<u64>() + profile.locality.outside_world.bytes;
    // A setting or MPI_Pcontrol can keep a send out of the edges.
    assert!(on_edges <= sent, "{on_edges} bytes on edges, {sent} sent");

    let calls: u64 = routines().map(|routine| routine.calls.sum).sum();
    let on_communicators: u64 = profile.communicators.iter().map(|communicator| communicator.calls).sum();
    assert!(on_communicators <= calls, "{on_communicators} calls on communicators, {calls} in all");
    for site in &profile.sites {
        assert!(profile.routines.contains_key(&site.routine), "a site of {}, which has no row", site.routine);
    }
}

/// Checks that the text report shows the figures of the JSON.
pub fn assert_same_figures(report: &Report, profile: &Profile) {
    assert_eq!(report.field("Processes:\t"), profile.job.ranks.to_string());
    let routines = report.rows.keys().filter(|name| !name.contains("(MPI_COMM_"));
    assert!(routines.eq(profile.routines.keys()), "rows {:?} of {:?}", report.rows.keys(), profile.routines.keys());
    assert!(report.details.keys().eq(profile.routines.keys()), "blocks {:?}", report.details.keys());

    for (name, routine) in &profile.routines {
        let row = report.row(name);
        let assert_shows = |shown: Option<[f64; 3]>, spread: &Spread<f64>| {
            let exact = [spread.sum / profile.ranks.len() as f64, spread.min, spread.max];
            let near = |(shown, exact): (f64, f64)| (shown - exact).abs() <= 1e-6 + exact * 1e-15;
            assert!(shown.is_none_or(|shown| shown.into_iter().zip(exact).all(near)), "{name}: {row:?}, not {exact:?}");
        };
        let length = if routine.bytes_sent.sum > 0 { &routine.bytes_sent } else { &routine.bytes_received };
        assert_eq!(row.calls, routine.calls.sum, "{name}");
        assert_shows(row.time_s, &routine.time_s);
        assert_shows(row.length_bytes, &as_floats(length));
        assert_shows(row.sync_s, &routine.sync_s.unwrap_or_default());
        let (_, most_calls, rank) = report.detail(name, "Calls");
        assert_eq!((most_calls, rank), (routine.calls.max.to_string().as_str(), routine.calls.max_rank), "{name}");
    }
    if let Some(volumes) = &report.volumes {
        let edges: Vec<_> = profile.edges.iter().map(|edge| (edge.from, edge.to, edge.bytes)).collect();
        assert_eq!(*volumes, edges, "volumes and edges");
    }
}
