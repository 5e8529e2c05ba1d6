//! Tells the compiler which way the hot path goes.

/// Marks the branch that it is called in as unlikely.
#[cold]
#[inline(always)]
pub fn seldom() {}

/// Keeps `action`, and the copying of what it captures, off the usual path.
#[inline(never)]
pub fn out_of_line(action: impl FnOnce()) {
    action();
}
