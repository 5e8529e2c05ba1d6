//! The time that a hypervisor takes from the cores of a virtual machine, which the kernel calls steal time.

use fpmpi_profile::ledger::units::Nanos;
use std::fs::read_to_string;

/// The unit of `/proc/stat`.
const TICK_NS: Nanos = Nanos(10_000_000);

/// Sums over some cores since the machine started, in the kernel's clock ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steal {
    busy: u64,
    stolen: u64,
}

impl Steal {
    /// Of the cores whose bits are set; `None` if nothing was ever taken from them, as on real processors.
    pub fn of(cores: &[u64]) -> Option<Self> {
        Self::parse(&read_to_string("/proc/stat").ok()?, cores)
    }

    fn parse(stat: &str, cores: &[u64]) -> Option<Self> {
        let of_core = |line: &str| {
            let (core, times) = line.strip_prefix("cpu")?.split_once(' ')?;
            let core: usize = core.parse().ok()?;
            let times: Vec<u64> = times.split(' ').map_while(|time| time.parse().ok()).collect();
            let &[user, nice, system, _idle, _iowait, irq, softirq, stolen] = times.first_chunk()?;
            (cores.get(core / 64)? >> (core % 64) & 1 == 1).then_some((user + nice + system + irq + softirq, stolen))
        };
        let (busy, stolen) =
            stat.lines().filter_map(of_core).fold((0, 0), |sum, core| (sum.0 + core.0, sum.1 + core.1));
        (stolen > 0).then_some(Self { busy, stolen })
    }

    /// What a thread has lost that ran on these cores for so long since `first`: its share of their steal time.
    pub fn lost_ns(self, first: Self, running_ns: Nanos) -> Nanos {
        let (busy, stolen) = (self.busy.saturating_sub(first.busy), self.stolen.saturating_sub(first.stolen));
        let lost_ns = (u128::from(running_ns) * u128::from(stolen)).checked_div(busy.into()).unwrap_or(0) as u64;
        // A core loses time as it wakes too, so the share means little for cores that mostly slept.
        Nanos(lost_ns).min(TICK_NS * stolen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAT: &str = "cpu  111 0 33 900 7 0 3 45 0 0\n\
                        cpu0 1 0 1 300 0 0 0 0 0 0\n\
                        cpu1 10 0 2 300 7 0 1 5 0 0\n\
                        cpu65 100 0 30 300 0 0 2 40 0 0\n\
                        intr 1 2 3 4 5 6 7 8 9\n";

    #[test]
    fn only_the_given_cores_count() {
        assert_eq!(Steal::parse(STAT, &[0b10, 0b10]), Some(Steal { busy: 145, stolen: 45 }));
        assert_eq!(Steal::parse(STAT, &[0b11]), Some(Steal { busy: 15, stolen: 5 }));
        assert_eq!(Steal::parse(STAT, &[0b01]), None);
    }

    #[test]
    fn a_thread_loses_in_proportion_to_its_running() {
        let (first, now) = (Steal { busy: 50, stolen: 5 }, Steal { busy: 250, stolen: 55 });
        assert_eq!((now.lost_ns(first, Nanos(1000)), first.lost_ns(first, Nanos(1000))), (Nanos(250), Nanos::ZERO));
        assert_eq!(now.lost_ns(first, Nanos(100_000_000_000)), Nanos(500_000_000), "no more than was stolen");
    }
}
