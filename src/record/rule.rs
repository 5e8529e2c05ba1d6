//! What a routine's call means, as the hot path asks for it.

use super::{Call, Done, ThreadState, Tracer, run, run_untimed};
use crate::abi::arguments::{Datatype, Ints, Scope};
use crate::abi::status::{Room, StatusArgument};
use fpmpi_profile::ledger::units::Ticks;
use std::ffi::c_int;

/// What a routine's call means, made from its arguments by its row of the table. `Held` is what the rule keeps while
/// the call runs; it must need no dropping, since an error handler may leave by `longjmp`.
///
/// A rule runs on the program's stack. Whatever allocates, or takes a lock, goes through `on_own_stack`.
pub trait Rule<Held: Default = ()>: Copy {
    /// The call may be a blocking collective.
    const COLLECTIVE: bool = false;

    /// The communicator, window or file, which is part of the call cache's key.
    #[inline(always)]
    fn scope(&self, _thread_state: &ThreadState) -> Option<Scope> {
        None
    }

    /// The rank and the datatype, whose peer and size the cache entry remembers.
    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        None
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        None
    }

    /// The program's status argument, if the wrapper passes it through us.
    #[inline(always)]
    fn statuses(&self) -> StatusArgument<'_> {
        StatusArgument::NONE
    }

    /// The room for statuses that the program ignores; `None` if `after` does not read them.
    #[inline(always)]
    fn room<'a>(&self, _held: &mut Held, on_stack: &'a [Room]) -> Option<&'a [Room]> {
        Some(on_stack)
    }

    /// Runs before the call is forwarded, and so before MPI has checked the arguments.
    #[inline(always)]
    fn before(&self, _call: Call<'_>) -> Held {
        Held::default()
    }

    /// Of a poll: the output that is not 0 when it has found something.
    #[inline(always)]
    fn found(&self) -> Option<Ints<'_>> {
        None
    }

    /// Takes the place of [`Rule::after`] for a poll that has found nothing and is not timed.
    #[inline(always)]
    fn after_untimed(&self, _call: Call<'_>, _held: Held) {}

    /// Runs once the call is counted and timed, also if it failed.
    fn after(&self, done: Done<'_>, held: Held);

    /// Runs after [`Rule::after`] in a rank that is traced, and tells of the call's messages.
    #[inline(always)]
    fn trace(&self, _done: Done<'_>, _tracer: &Tracer) {}

    /// Whether [`Rule::run_hot`] and [`Rule::run_hot_untimed`] can serve this call.
    #[inline(always)]
    fn is_simple(&self) -> bool {
        true
    }

    #[inline(always)]
    fn run_hot<const TRACED: bool>(self, call: Call<'_>, start: Ticks, forward: impl Fn(usize) -> c_int) -> c_int {
        run::<true, TRACED, _, _>(call, start, self, forward)
    }

    #[inline(always)]
    fn run_hot_untimed(self, call: Call<'_>, forward: impl Fn(usize) -> c_int) -> c_int {
        run_untimed(call, self, forward)
    }
}
