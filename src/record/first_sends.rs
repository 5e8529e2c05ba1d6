//! Notes the first blocking send of each site, from which the merge finds ranks that send to each other before they
//! receive. All of it happens on misses of the call cache, so a cached call pays nothing.

use super::{Call, ThreadState};
use crate::objects::REQUESTS;
use crate::os::clock::Reading;
use crate::routines::{Class, ROUTINES};
use fpmpi_profile::ledger::checks::FirstSend;
use fpmpi_profile::ledger::units::Nanos;
use std::cell::Cell;

/// Each first call adds up the counts of all sites, so only this many sites are followed.
const MAX_SITES: u64 = 512;
const MAX_SENDS: u32 = 64;

#[derive(Default)]
pub struct FirstSends {
    /// The calls so far that may have completed a receive, and a time by which all of those had returned.
    receiving_calls: Cell<u64>,
    quiet_since_ns: Cell<Nanos>,
    noted: Cell<u32>,
}

/// A bound on the receives that the rank has begun, and the number of its calls that may have completed one.
fn receives(state: &ThreadState) -> (u64, u64) {
    let (mut begun, mut receiving_calls) = (0_u64, 0);
    for site in state.recorder.sites.all() {
        let (routine, calls) = (&ROUTINES[site.key.routine], site.counters.site.calls.get());
        if matches!(routine.class, Class::Receive | Class::SendReceive) {
            // A persistent request may be started any number of times.
            begun = if routine.tracked { u64::MAX } else { begun.saturating_add(calls) };
        }
        if matches!(routine.class, Class::Receive | Class::SendReceive | Class::Completion) || routine.tracked {
            receiving_calls += calls;
        }
    }
    (begun, receiving_calls)
}

/// Runs before a call that missed the cache is forwarded. `rank` is its rule's.
pub(super) fn before_uncached_call(call: Call<'_>, rank: Option<i32>) {
    let (state, resolved) = (call.thread_state(), call.resolved());
    if !(1..=MAX_SITES).contains(&resolved.site_id.0) || resolved.counters.site.calls.get() != 0 {
        return;
    }
    let (sends, now) = (&state.first_sends, Reading::now());
    let (begun, receiving_calls) = receives(state);
    if sends.receiving_calls.replace(receiving_calls) != receiving_calls {
        // The length of a tick is known only roughly, so the time since the last call is taken a little short.
        let outside_ns = state.recorder.rate().ns(now.ticks.saturating_sub(state.thread.left_ticks.get()));
        sends.quiet_since_ns.set(now.monotonic_ns.saturating_sub(outside_ns - outside_ns / 100));
    }

    let is_wanted = ROUTINES[call.routine()].name == "MPI_Send" && sends.noted.get() < MAX_SENDS;
    let Some(peer) = rank.filter(|_| is_wanted).map(|rank| call.peer_of(rank)) else { return };
    if peer.world_rank().is_some() && REQUESTS.is_idle() {
        sends.noted.set(sends.noted.get() + 1);
        state.recorder.ledger.append(|record: &FirstSend| {
            record.site_id.set(resolved.site_id);
            record.peer.set(peer);
            record.number.set(state.messages_to(peer) + 1);
            record.receives.set(begun);
            record.start_ns.set(now.monotonic_ns);
            record.quiet_since_ns.set(sends.quiet_since_ns.get());
        });
    }
}
