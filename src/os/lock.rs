//! The library's one type of lock. docs/architecture.md gives the order in which locks are taken.
//!
//! Waiting for it is a bare `futex` call, which is no cancellation point and needs no memory or thread-local data. A
//! panic does not poison it, since recording stops then anyway.

pub use std::sync::MutexGuard;
use std::sync::{PoisonError, TryLockError};
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(error)) => Some(error.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub fn try_lock_for(&self, patience: Duration) -> Option<MutexGuard<'_, T>> {
        let start = Instant::now();
        loop {
            match self.try_lock() {
                None if start.elapsed() < patience => std::thread::sleep(Duration::from_micros(100)),
                outcome => return outcome,
            }
        }
    }
}
