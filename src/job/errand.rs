//! Work on a shared file system. A call there may never return, so the work has a thread that can be left behind.

use crate::guard::catch_panic;
use crate::os::backoff::Backoff;
use crate::os::lock::Mutex;
use crate::os::thread;
use std::sync::Arc;
use std::time::Duration;

pub struct Errand<T> {
    /// The thread holds the only other reference, until it ends.
    result: Arc<Mutex<Option<T>>>,
}

impl<T: Send + 'static> Errand<T> {
    /// If no thread can be started, the errand ends at once without a result.
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let result = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&result);
        let _ = thread::spawn_detached(move || {
            let outcome = catch_panic(work);
            *slot.lock() = outcome;
        });
        Self { result }
    }

    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.result) == 1
    }

    /// Waits for the errand to end, but no longer than `patience`.
    pub fn wait(&self, patience: Duration) {
        let backoff = Backoff::new();
        while !self.has_ended() && backoff.pause() < patience {}
    }

    /// The result, unless it takes longer than `patience`.
    pub fn result(self, patience: Duration) -> Option<T> {
        self.wait(patience);
        self.result.lock().take()
    }
}
