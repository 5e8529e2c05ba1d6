//! Tells a thread how long it has been off its core since it last asked, and why.
//!
//! The kernel gives a thread's time queued only in a file, and a wrapper may open none. But a thread can ask for its
//! time on a core, and how often it has blocked and been preempted. That is exact where it has done only one of the two.

use crate::os::clock::monotonic_ns;
use crate::os::scheduler::{self, Switches};
use fpmpi_profile::ledger::code_layout::Cores;
use fpmpi_profile::ledger::units::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OffCpu {
    /// Ready to run, and waiting for a core.
    pub queued_ns: Nanos,
    pub blocked_ns: Nanos,
}

/// Only the thread that started it may read it.
pub struct OffCpuClock {
    first_switches: Switches,
    switches: Switches,
    /// The monotonic clock less the thread's time on a core.
    off_ns: Nanos,
}

fn off_ns() -> Nanos {
    monotonic_ns().wrapping_sub(scheduler::own_running_ns())
}

impl OffCpuClock {
    pub fn start() -> Self {
        let switches = scheduler::switches();
        Self { first_switches: switches, switches, off_ns: off_ns() }
    }

    /// `cores` has the first thread's totals. Time lost to a hypervisor alone is of neither kind.
    pub fn read(&mut self, cores: &Cores) -> OffCpu {
        let (now, off_ns) = (scheduler::switches(), off_ns());
        let recent = now.since(std::mem::replace(&mut self.switches, now));
        let off_ns = Nanos(off_ns.signed_sub(std::mem::replace(&mut self.off_ns, off_ns)).max(0) as u64);
        let queued_ns = cores.queued_ns.get();
        let blocked_ns = cores.observed_ns.get().saturating_sub(cores.running_ns.get() + queued_ns);
        split(off_ns, recent, (OffCpu { queued_ns, blocked_ns }, now.since(self.first_switches)))
    }
}

/// Shares time off a core out between the `recent` switches, by how long each kind has lasted in the run so far.
fn split(off_ns: Nanos, recent: Switches, (total, all): (OffCpu, Switches)) -> OffCpu {
    let expected_ns =
        |switches: u64, total_ns: Nanos, all: u64| u128::from(switches) * u128::from(total_ns / all.max(1) + Nanos(1));
    let queued = expected_ns(recent.preempted, total.queued_ns, all.preempted);
    let blocked = expected_ns(recent.blocked, total.blocked_ns, all.blocked);
    let Some(queued_ns) = (u128::from(off_ns) * queued).checked_div(queued + blocked) else { return OffCpu::default() };
    let queued_ns = Nanos(queued_ns as u64);
    OffCpu { queued_ns, blocked_ns: off_ns - queued_ns }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_off_a_core_goes_to_the_kinds_of_switch_that_happened() {
        // So far a preemption has cost 3 ms, and a sleep 1 ms.
        let run = (
            OffCpu { queued_ns: Nanos(29_999_990), blocked_ns: Nanos(99_999_900) },
            Switches { preempted: 10, blocked: 100 },
        );
        let of = |preempted, blocked| split(Nanos(8000), Switches { preempted, blocked }, run);
        let both = [of(0, 0), of(2, 0), of(0, 2), of(1, 1)].map(|off| (off.queued_ns.0, off.blocked_ns.0));
        assert_eq!(both, [(0, 0), (8000, 0), (0, 8000), (6000, 2000)]);
    }
}
