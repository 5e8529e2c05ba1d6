//! The library's one type of lock. docs/architecture.md gives the order in which locks are taken.
//!
//! Waiting for it is a bare `futex` call, which is no cancellation point and needs no memory or thread-local data. A
//! panic does not poison it, since recording stops then anyway.

pub use std::sync::MutexGuard;
use std::sync::{PoisonError, TryLockError};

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
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> MutexGuard<'_, T> {
        super::memory::keeping_errno(|| self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(error)) => Some(error.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}
