//! Turns the durations of all members into one member's waits.

use super::batch::Sample;
use super::durations::Durations;
use fpmpi_profile::ledger::units::{Nanos, SiteId, Ticks};

/// A shorter wait is noise, and names nobody.
pub const NAMED_NS: Nanos = Nanos(1000);
/// How many instances are tried as one run of short waits.
const RUN: usize = 32;

/// The measured waiting of one or more instances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MeasuredWait {
    pub site_id: SiteId,
    pub calls: u32,
    pub wait_ns: Nanos,
    /// The world rank that came last, if the wait is long enough to tell.
    pub late: Option<u32>,
    /// The estimate that it replaces.
    pub estimate_ticks: Ticks,
}

/// Books the waits of the recorded `samples`, whose durations are `own`. The answer is the nanoseconds that the other
/// members waited for `world_rank`.
pub fn attribute(
    samples: &[Sample],
    own: &Durations,
    all: &Durations,
    world_rank: u32,
    book: &mut dyn FnMut(MeasuredWait),
) -> Nanos {
    let Some(sums) = all.sums() else { return Nanos::ZERO };
    let mut short_waits = ShortWaits::default();
    let (coarsening, shift) = ((all.shift - own.shift).min(31), all.shift);
    let own = samples.chunks(RUN).zip(own.shortest.chunks(RUN));
    let others = all.shortest.chunks(RUN).zip(sums.late.chunks(RUN)).zip(sums.waited.chunks(RUN));
    let mut caused = 0u64;
    for ((samples, units), ((shortest, late), waited)) in own.zip(others) {
        let caused_by = |late: &u32, waited: &u64| waited & u64::from(*late == world_rank).wrapping_neg();
        if let Some(run) = short_run(samples, units, shortest).filter(|_| shift == 0) {
            caused =
                late.iter().zip(waited).fold(caused, |sum, (late, waited)| sum.wrapping_add(caused_by(late, waited)));
            short_waits.add(run, book);
            continue;
        }
        for ((sample, units), ((shortest, late), waited)) in
            samples.iter().zip(units).zip(shortest.iter().zip(late).zip(waited))
        {
            let site_id = sample.site_id();
            if *shortest < 0 || !site_id.is_recorded() {
                continue;
            }
            caused = caused.wrapping_add(caused_by(late, waited));
            let wait_ns = Nanos((((units >> coarsening) - shortest) as u64) << shift);
            let wait = MeasuredWait { site_id, calls: 1, wait_ns, ..MeasuredWait::default() };
            if wait_ns >= NAMED_NS || sample.has_estimate() {
                let late = (wait_ns >= NAMED_NS).then_some(*late);
                book(MeasuredWait { late, estimate_ticks: sample.estimate_ticks(), ..wait });
            } else {
                short_waits.add(wait, book);
            }
        }
    }
    for total in short_waits.0.into_iter().filter(|total| total.calls > 0) {
        book(total);
    }
    Nanos(caused << shift)
}

/// The total of instances in nanoseconds, if all are short waits of one recorded site. That is what a tight loop gives,
/// where the cost matters most, and this test of it becomes vector code.
fn short_run(samples: &[Sample], own_ns: &[i32], shortest_ns: &[i32]) -> Option<MeasuredWait> {
    let site_id = Sample::common_site_without_estimates(samples).filter(|id| id.is_recorded())?;
    let (total_ns, signs) = own_ns.iter().zip(shortest_ns).fold((0i32, 0), |(total, signs), (own, shortest)| {
        let wait_ns = own.wrapping_sub(*shortest);
        (total.wrapping_add(wait_ns), signs | shortest | (NAMED_NS.0 as i32 - 1).wrapping_sub(wait_ns))
    });
    let (calls, wait_ns) = (samples.len() as u32, Nanos(total_ns as u64));
    (signs >= 0).then_some(MeasuredWait { site_id, calls, wait_ns, ..MeasuredWait::default() })
}

/// Adds up the short waits of a few sites at a time.
#[derive(Default)]
struct ShortWaits([MeasuredWait; 16]);

impl ShortWaits {
    #[inline(always)]
    fn add(&mut self, wait: MeasuredWait, book: &mut dyn FnMut(MeasuredWait)) {
        let total = &mut self.0[wait.site_id.0 as usize % self.0.len()];
        if total.site_id == wait.site_id {
            total.calls += wait.calls;
            total.wait_ns += wait.wait_ns;
        } else {
            let earlier = std::mem::replace(total, wait);
            if earlier.calls > 0 {
                book(earlier);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Batch, Instance};
    use super::*;
    use crate::os::clock::Rate;

    #[test]
    fn runs_of_short_waits_add_up_like_single_ones() {
        let rate = Rate::of_ticks_per_ns(1);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (batches, mut expected, mut expected_caused) = ([Batch::default(), Batch::default()], [[0; 3]; 3], 0);
            for _ in 0..300 {
                let mut rarely = || random.u8(..150) == 0;
                let site_id = if rarely() { SiteId::NONE } else { SiteId(1 + u64::from(rarely())) };
                let (synchronizes, estimate_ticks, more) =
                    (!rarely(), Ticks(7 * u64::from(rarely())), u64::from(rarely()));
                let ticks = [random.u64(..1000) + 1000 * more, random.u64(..1000)];
                for (batch, ticks) in batches.iter().zip(ticks.map(Ticks)) {
                    batch.push(Instance { ticks, estimate_ticks, site_id, routine: 0, synchronizes });
                }
                if synchronizes && site_id.is_recorded() {
                    let ([calls, short, named], wait) =
                        (&mut expected[site_id.0 as usize], ticks[0].saturating_sub(ticks[1]));
                    *calls += 1;
                    *(if wait < NAMED_NS.0 { short } else { named }) += wait;
                    expected_caused += ticks[1].saturating_sub(ticks[0]);
                }
            }
            let [own, other] = batches.map(|batch| batch.take(true).samples);
            let durations = Durations::of_one(0, &own, rate);
            let (all, mut found) = (durations.clone().reduce(Durations::of_one(1, &other, rate)), [[0; 3]; 3]);
            let caused = attribute(&own, &durations, &all, 0, &mut |wait| {
                found[wait.site_id.0 as usize][0] += u64::from(wait.calls);
                found[wait.site_id.0 as usize][1 + usize::from(wait.late.is_some())] += wait.wait_ns.0;
            });
            assert_eq!((found, caused), (expected, Nanos(expected_caused)));
        }
    }
}
