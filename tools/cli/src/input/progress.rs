//! A sign of life on standard error during long work.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

/// Work that ends sooner shows nothing on a terminal.
const TERMINAL_DELAY: Duration = Duration::from_millis(500);

/// A log gets a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Shows what is being done, and for how long, until it is dropped.
pub struct Progress {
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Starts showing `task`, which must be safe for a terminal.
pub fn show(task: String) -> Progress {
    follow(task)
}

/// The same for a task that words itself anew each time.
pub fn follow(task: impl Display + Send + 'static) -> Progress {
    let (stop, stopped) = channel();
    let start = Instant::now();
    let tick = move || {
        let redraws = stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let mut drawn = false;
        let interval = if redraws { TERMINAL_DELAY } else { LOG_INTERVAL };
        // Progress that cannot be shown is no reason to stop the work, so failed writes are ignored.
        while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            let line = format!("fpmpi: {task} ({:.1} s)", start.elapsed().as_secs_f64());
            // With wrapping off, a long line stays on the one row that is erased afterwards.
            let _ =
                if redraws { write!(stderr(), "\r\x1b[?7l{line}\x1b[K\x1b[?7h") } else { writeln!(stderr(), "{line}") };
            drawn = redraws;
        }
        if drawn {
            let _ = write!(stderr(), "\r\x1b[K");
        }
    };
    Progress { ticker: Builder::new().spawn(tick).ok().map(|thread| (stop, thread)) }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
