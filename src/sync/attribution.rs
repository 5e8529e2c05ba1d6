//! Turns the durations of all members into one member's waits.

use super::batch::Sample;
use super::durations::Durations;

/// A shorter wait is noise, and names nobody.
pub const NAMED_NS: u64 = 1000;
/// How many sites' short waits are added up at a time.
const TOTALS: usize = 16;

/// The measured waiting of one or more instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeasuredWait {
    pub site_id: u32,
    pub calls: u32,
    pub wait_ns: u64,
    /// The world rank that came last, if the wait is long enough to tell.
    pub late: Option<u32>,
    /// The estimate that it replaces.
    pub estimate_ticks: u64,
}

/// Books the waits of the recorded `samples`, whose durations are `own`. The answer is the nanoseconds that the other
/// members waited for `world_rank`.
pub fn attribute(
    samples: &[Sample],
    own: &Durations,
    all: &Durations,
    world_rank: u32,
    book: &mut dyn FnMut(MeasuredWait),
) -> u64 {
    let Some(sums) = all.sums() else { return 0 };
    let (mut caused, mut short_waits) = (0u64, [MeasuredWait::default(); TOTALS]);
    let (coarsening, shift) = ((all.shift - own.shift).min(31), all.shift);
    let columns = all.shortest.iter().zip(&sums.late).zip(&sums.waited);
    for ((sample, units), ((shortest, late), waited)) in samples.iter().zip(&own.shortest).zip(columns) {
        let site_id = sample.site_id();
        if *shortest < 0 || site_id == 0 {
            continue;
        }
        caused = caused.wrapping_add(waited & u64::from(*late == world_rank).wrapping_neg());
        let wait_ns = (((units >> coarsening) - shortest) as u64) << shift;
        if wait_ns >= NAMED_NS || sample.has_estimate() {
            let late = (wait_ns >= NAMED_NS).then_some(*late);
            book(MeasuredWait { site_id, calls: 1, wait_ns, late, estimate_ticks: sample.estimate_ticks() });
            continue;
        }
        let total = &mut short_waits[site_id as usize % TOTALS];
        if total.site_id != site_id {
            let earlier = std::mem::replace(total, MeasuredWait { site_id, ..MeasuredWait::default() });
            (earlier.calls > 0).then(|| book(earlier));
        }
        total.calls += 1;
        total.wait_ns += wait_ns;
    }
    short_waits.into_iter().filter(|total| total.calls > 0).for_each(book);
    caused << shift
}
