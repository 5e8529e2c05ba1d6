//! The tick counter. Ticks are kept raw; their length follows from readings of the monotonic clock along the run.

use fpmpi_profile::ledger::units::{Nanos, Ticks};
use once_cell::race::OnceBool;

/// Reads the processor's counter, which is the tick counter if [`has_counter`].
#[inline(always)]
pub fn counter() -> Ticks {
    #[cfg(assembly = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { Ticks(std::arch::x86_64::_rdtsc()) };
    #[cfg(assembly = "aarch64")]
    // SAFETY: Linux lets programs read the virtual counter.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        Ticks(ticks)
    };
    #[cfg(not(assembly))]
    return Ticks(monotonic_ns().0);
}

/// Whether the counter runs at one rate and agrees between cores. The kernel withdraws it as a clock source if not.
pub fn has_counter() -> bool {
    // A signal handler reads the clock, and must not wait for the code that it interrupted.
    static TRUSTED: OnceBool = OnceBool::new();
    TRUSTED.get_or_init(|| {
        let sources = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
        cfg!(not(assembly = "x86_64"))
            || std::fs::read_to_string(sources).is_ok_and(|names| names.split_whitespace().any(|name| name == "tsc"))
    })
}

pub fn ticks() -> Ticks {
    if has_counter() { counter() } else { Ticks(monotonic_ns().0) }
}

pub fn monotonic_ns() -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Both clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub ticks: Ticks,
    pub monotonic_ns: Nanos,
}

impl Reading {
    /// The tightest of three tries, since the process may be descheduled between the two clocks.
    pub fn now() -> Self {
        let try_once = |_| {
            let (before, monotonic_ns, after) = (ticks(), monotonic_ns(), ticks());
            (after.wrapping_sub(before), Self { ticks: before.midpoint(after), monotonic_ns })
        };
        let [first, second, third] = [(); 3].map(try_once);
        [second, third].into_iter().fold(first, |best, next| if next.0 < best.0 { next } else { best }).1
    }
}

/// The length of a tick and its inverse, in 32.32 fixed point, so that converting takes no division.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    ns_per_tick: u64,
    ticks_per_ns: u64,
}

impl Rate {
    pub fn between(earlier: Reading, later: Reading) -> Self {
        let ns = u128::from(later.monotonic_ns.saturating_sub(earlier.monotonic_ns).at_least_one());
        let ticks = u128::from(later.ticks.saturating_sub(earlier.ticks).at_least_one());
        Self { ns_per_tick: ((ns << 32) / ticks) as u64, ticks_per_ns: ((ticks << 32) / ns) as u64 }
    }

    #[inline(always)]
    pub fn ns(self, ticks: Ticks) -> Nanos {
        Nanos(((u128::from(ticks) * u128::from(self.ns_per_tick)) >> 32) as u64)
    }

    pub fn ticks(self, ns: Nanos) -> Ticks {
        Ticks(((u128::from(ns) * u128::from(self.ticks_per_ns)) >> 32) as u64)
    }

    #[cfg(test)]
    pub fn of_ticks_per_ns(ticks: u64) -> Self {
        let origin = Reading { ticks: Ticks::ZERO, monotonic_ns: Nanos::ZERO };
        Self::between(origin, Reading { ticks: Ticks(ticks), monotonic_ns: Nanos(1) })
    }
}
