//! What polling is. The library's check for stalls, the budget and the hang report all take it from here.
//!
//! - A *poll* is a call that returns at once and says whether it found something: a Test form, `MPI_Iprobe` or
//!   `MPI_Improbe`. It *fails* when it finds nothing.
//! - A *run of polls* is a thread's failed polls, from the first until any other call or a compute interval of
//!   [`LONGEST_INTERVAL_S`].
//! - A rank *is polling* while the thread that called MPI last is in such a run.
//! - *Time in polling* is the time in failed polls, and it is waiting. The library adds the compute intervals between
//!   them where the loop does next to nothing else. Longer intervals are computing.

use crate::ledger::layout::{SiteCounters, Thread};
use crate::ledger::units::Ticks;

/// A run of polls ends when its thread has not polled for this long.
pub const LONGEST_INTERVAL_S: f64 = 0.5;

/// Whether a rank is polling, if its latest call is a poll that began or returned this long ago.
pub fn is_recent(seconds: f64) -> bool {
    seconds < LONGEST_INTERVAL_S
}

/// The time in polling at a site whose routine is a poll.
pub fn failed_ticks(site: &SiteCounters) -> Ticks {
    site.ticks.get().saturating_sub(site.success_ticks.get())
}

/// If the rank is polling: the thread that polled last, and the ticks since which no thread has done anything else.
/// `seconds_since` gives the age of a reading of the counter.
pub fn polling_thread<'a>(threads: &[&'a Thread], seconds_since: impl Fn(Ticks) -> f64) -> Option<(&'a Thread, Ticks)> {
    let latest = threads.iter().max_by_key(|thread| thread.left_ticks.get())?;
    if !latest.is_in_run_of_polls() || !is_recent(seconds_since(latest.left_ticks.get())) {
        return None;
    }
    let last_progress =
        |thread: &&Thread| thread.polling_since_ticks.get().nonzero().unwrap_or_else(|| thread.left_ticks.get());
    Some((latest, threads.iter().map(last_progress).max()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::FromZeros;

    /// Takes each thread's `polling_since_ticks` and `left_ticks`. It is tick 1000, and a tick is a millisecond.
    fn polling_since(states: &[(u64, u64)]) -> Option<u64> {
        let threads: Vec<Thread> = states.iter().map(|_| Thread::new_zeroed()).collect();
        for (thread, (since, left)) in threads.iter().zip(states) {
            thread.polling_since_ticks.set(Ticks(*since));
            thread.left_ticks.set(Ticks(*left));
        }
        polling_thread(&Vec::from_iter(&threads), |ticks| (1000 - ticks.0) as f64 / 1000.0).map(|(_, since)| since.0)
    }

    #[test]
    fn a_rank_polls_from_the_last_progress_of_any_thread_until_a_long_interval() {
        assert_eq!(polling_since(&[(100, 990)]), Some(100));
        assert_eq!(polling_since(&[(100, 990), (0, 700), (300, 980)]), Some(700));
        assert_eq!(polling_since(&[(100, 990), (0, 995)]), None);
        assert_eq!(polling_since(&[(100, 400)]), None);
    }
}
