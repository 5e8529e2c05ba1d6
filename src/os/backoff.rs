//! Waits for other ranks, without starving ranks that share the core.

use std::time::{Duration, Instant};

/// Polls for this long, then yields the core, and then sleeps.
const SPIN: Duration = Duration::from_micros(50);
const YIELD: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(200);

pub struct Backoff {
    since: Instant,
}

impl Backoff {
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
