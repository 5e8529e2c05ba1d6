//! Waits for our own messages, without starving ranks that share the core.

use crate::abi::mail::{Progress, Transfer};
use std::time::{Duration, Instant};

/// Polls for this long, then yields the core, and then sleeps.
const SPIN: Duration = Duration::from_micros(50);
const YIELD: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(200);

pub struct Patience {
    since: Instant,
}

impl Patience {
    pub fn new() -> Self {
        Self { since: Instant::now() }
    }

    /// Lets a moment pass, and tells how long the whole wait has been.
    pub fn pause(&self) -> Duration {
        let waited = self.since.elapsed();
        if waited > YIELD {
            std::thread::sleep(NAP);
        } else if waited > SPIN {
            std::thread::yield_now();
        }
        waited
    }
}

/// Tests the transfer while `keep_on`, told the time so far, allows. The answer is whether it succeeded.
pub fn wait_while(transfer: &mut Transfer, mut keep_on: impl FnMut(Duration) -> bool) -> bool {
    let patience = Patience::new();
    while transfer.test() == Progress::Pending && keep_on(patience.pause()) {}
    transfer.test() == Progress::Done
}

/// The buffer of a transfer whose other side is known to come.
pub fn wait(mut transfer: Transfer) -> Option<Vec<u8>> {
    wait_while(&mut transfer, |_| true);
    transfer.into_buffer()
}
