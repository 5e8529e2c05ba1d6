//! Time that goes to moving large messages.

use super::costs::{most_of_all, total};
use super::names::Place;
use super::run::Run;
use super::{Found, greatest_by, turns};
use crate::model::{Finding, FindingKind, Kind, Site};
use crate::words::{bytes, counted, seconds};

/// From this size, a message's time depends on its length more than on the latency.
const LARGE_BYTES: u64 = 64 << 10;
/// Every program must move its data, so only this share of the run is worth a finding.
const MIN_SHARE: f64 = 0.25;
/// Time that might be waiting for other ranks' work counts as transfer only as far as this rate needs it.
const SLOW_BYTES_PER_S: f64 = 500e6;

fn moved(site: &Site) -> u64 {
    site.bytes_sent.max(site.bytes_received)
}

pub fn large(run: &Run) -> Option<Found> {
    let carries = |site: &Site| !matches!(run.kind(site), Kind::File | Kind::Other | Kind::Completion);
    let is_large = |site: &Site| carries(site) && moved(site) >= site.calls.sum.max(1).saturating_mul(LARGE_BYTES);
    let large = run.sites(is_large);
    let (index, site) = greatest_by(large.iter().copied(), |(_, site)| site.bytes_sent as f64 + moved(site) as f64)?;

    // A nonblocking or one-sided transfer takes its time in the call that completes it.
    let is_deferred = |site: &Site| {
        run.kind(site) == Kind::OneSided || site.routine.starts_with("MPI_I") || site.routine.ends_with("_init")
    };
    let deferred = total(&run.sites(|site| carries(site) && is_deferred(site)), moved);
    let deferred_large = total(&run.sites(|site| is_large(site) && is_deferred(site)), moved);
    let completes = |site: &Site| {
        let closes_epoch = ["fence", "flush", "unlock", "complete"].iter().any(|end| site.routine.contains(end));
        run.kind(site) == Kind::Completion || site.routine.starts_with("MPI_Start") || closes_epoch
    };
    let sites = run.sites(|site| is_large(site) || (deferred_large > deferred / 2 && completes(site)));

    let (time_s, wait_s) = (run.time_s(&sites), run.wait_s(&sites));
    let all_bytes = total(&large, |site| site.bytes_sent).max(total(&large, |site| site.bytes_received));
    let bytes_each = run.profile.mean(all_bytes as f64);
    let for_late_ranks_s = run.wait_of_other_cause_s() + run.of_the_others(turns::uneven_s(run));
    let surely_s = time_s - wait_s.min(run.others_work_s());
    let plausibly_s = (time_s - wait_s.min(for_late_ranks_s)).min(2.0 * bytes_each / SLOW_BYTES_PER_S);
    let saving_s = surely_s.max(plausibly_s).min(run.unexplained_s());
    if saving_s < MIN_SHARE * run.wall_with_cores_s() {
        return None;
    }

    let (place, rank) =
        (Place::of_site(run, index)?, run.standing_out(&site.time_s).filter(|_| run.accounts.len() > 2));
    let finding = Finding {
        kind: FindingKind::LargeTransfers,
        seconds: saving_s,
        summary: format!(
            "{} goes to moving {} in large messages at {}/s for each rank, chiefly by {}{}.",
            run.part(saving_s),
            bytes(all_bytes),
            bytes((bytes_each / saving_s) as u64),
            place.call(),
            most_of_all(run, rank)
        ),
        evidence: format!(
            "That site made {} of {} on average. Each rank spent {} in the calls that move such messages, of which {} \
             is left out as waiting for other ranks.",
            counted(site.calls.sum, "call"),
            bytes(moved(site) / site.calls.sum.max(1)),
            seconds(time_s),
            seconds((time_s - saving_s).max(0.0))
        ),
        advice: "Send less: only what has changed, in a narrower type, or less often. Or overlap the transfer with \
                 work. If the rate is far below the network's, check the ranks' placement and for derived datatypes."
            .into(),
        ..Finding::default()
    };
    finding.at(place, rank)
}
