//! Turns what sampling saw of one site into figures for its paths, which add up to the site's exact ones.

use crate::ledger::units::Nanos;

/// Divides `total` in proportion to `weights`, or else evenly. The parts add up to it.
fn apportion<W: Copy + Into<u128>>(total: Nanos, weights: &[W]) -> Vec<Nanos> {
    let sum: u128 = weights.iter().map(|&weight| weight.into()).sum();
    let (mut total, mut left) = (u128::from(total), if sum == 0 { weights.len() as u128 } else { sum });
    let part = |&weight: &W| {
        let weight = if sum == 0 { 1 } else { weight.into() };
        let part = (total * weight).checked_div(left).unwrap_or(0);
        (total, left) = (total - part, left - weight);
        Nanos(part as u64)
    };
    weights.iter().map(part).collect()
}

/// Gives each path what is `known` to be its own, and divides the rest of `total` by `weights`. The answer has those
/// two parts for each.
pub fn share_out<W: Copy + Into<u128>>(total: Nanos, known: &[Nanos], weights: &[W]) -> Vec<(Nanos, Nanos)> {
    let known_sum = known.iter().copied().fold(Nanos::ZERO, Nanos::saturating_add);
    let known = if known_sum > total { apportion(total, known) } else { known.to_vec() };
    known.into_iter().zip(apportion(total.saturating_sub(known_sum), weights)).collect()
}

/// The time without a core in the compute intervals before one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffCpu {
    pub queued_ns: Nanos,
    pub blocked_ns: Nanos,
}

/// Turns queueing into blocking where the paths together have more than `most_ns` of it. The two can only have been
/// confused in a path that has both.
pub fn limit_queueing(paths: &mut [OffCpu], most_ns: Nanos) {
    let all_ns = paths.iter().map(|path| path.queued_ns).fold(Nanos::ZERO, Nanos::saturating_add);
    let doubts = Vec::from_iter(paths.iter().map(|path| path.queued_ns.min(path.blocked_ns)));
    for (path, excess_ns) in paths.iter_mut().zip(apportion(all_ns.saturating_sub(most_ns), &doubts)) {
        if path.blocked_ns != Nanos::ZERO {
            let moved_ns = excess_ns.min(path.queued_ns);
            *path =
                OffCpu { queued_ns: path.queued_ns - moved_ns, blocked_ns: path.blocked_ns.saturating_add(moved_ns) };
        }
    }
}

/// The compute intervals of about one length.
#[derive(Clone, Copy)]
pub struct Group {
    pub bucket: u64,
    pub ns: f64,
    pub count: f64,
}

/// A path's compute intervals, parted at their mean length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unevenness {
    /// The long ones are in this bucket and those above it.
    pub first_long_bucket: u64,
    pub long_count: f64,
    pub other_count: f64,
    /// By how much the long ones together exceed as many of the others.
    pub extra_ns: f64,
}

impl Unevenness {
    /// Lengths that differ by less are taken to be one length and its noise.
    const LEAST_RATIO: f64 = 1.15;

    /// `None` if the compute intervals are all of much the same length.
    pub fn of(groups: &[Group]) -> Option<Self> {
        let total = |keep: &dyn Fn(&Group) -> bool| {
            let kept = groups.iter().filter(|group| keep(group));
            kept.fold((0.0, 0.0), |(ns, count), group| (ns + group.ns, count + group.count))
        };
        let (ns, count) = total(&|_| true);
        let long = groups.iter().filter(|group| group.ns * count > ns * group.count);
        let first_long_bucket = long.map(|group| group.bucket).min()?;
        let (long_ns, long_count) = total(&|group| group.bucket >= first_long_bucket);
        let (other_ns, other_count) = total(&|group| group.bucket < first_long_bucket);
        let usual_ns = Some(other_count).filter(|&count| count > 0.0).map(|count| other_ns / count * long_count)?;
        let extra_ns = long_ns - usual_ns;
        (long_ns > Self::LEAST_RATIO * usual_ns).then_some(Self {
            first_long_bucket,
            long_count,
            other_count,
            extra_ns,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share_out(total: u64, known: &[u64], weights: &[u64]) -> Vec<(u64, u64)> {
        let known: Vec<_> = known.iter().copied().map(Nanos).collect();
        super::share_out(Nanos(total), &known, weights).into_iter().map(|(own, rest)| (own.0, rest.0)).collect()
    }

    #[test]
    fn what_was_seen_stays_and_samples_divide_the_rest() {
        assert_eq!(share_out(1000, &[600, 0, 0], &[0, 30, 10]), [(600, 0), (0, 300), (0, 100)]);
        assert_eq!(share_out(10, &[0; 3], &[0; 3]), [(0, 3), (0, 3), (0, 4)]);
    }

    #[test]
    fn paths_never_exceed_their_site() {
        assert_eq!(share_out(90, &[100, 200], &[5, 5]), [(30, 0), (60, 0)]);
        assert_eq!(share_out(u64::MAX, &[0, 0], &[u64::MAX, 0]), [(0, u64::MAX), (0, 0)]);
    }

    #[test]
    fn one_long_step_in_four_is_uneven_and_noise_is_not() {
        let group = |bucket, each_ns: f64, count| Group { bucket, ns: each_ns * count, count };
        assert_eq!(
            Unevenness::of(&[group(80, 1e6, 30.0), group(86, 3e6, 10.0)]),
            Some(Unevenness { first_long_bucket: 86, long_count: 10.0, other_count: 30.0, extra_ns: 2e7 })
        );
        assert_eq!(Unevenness::of(&[group(80, 1e6, 30.0), group(81, 1.05e6, 10.0)]), None);
        assert_eq!(Unevenness::of(&[group(80, 1e6, 30.0)]), None);
    }
}
