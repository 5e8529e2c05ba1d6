//! The Wait and Test forms.
//!
//! MPI clears the handles that it completes, so they are copied first. With one thread in MPI they are looked up
//! afterwards, and a failed poll looks up nothing. With several, a completed handle may at once be another thread's,
//! so each request is claimed beforehand and put back if it did not complete.

use super::request_snapshot::{FewRequests, RequestSnapshot};
use super::trace;
use crate::abi::arguments::{Ints, Requests};
use crate::abi::status::{Room, StatusArgument};
use crate::objects::requests::{Claim, SnapshotBuffers, State};
use crate::record::{Call, Done, Rule, out_of_line, run, run_untimed};
use fpmpi_profile::ledger::layout::{AWAITED, cost};
use fpmpi_profile::ledger::units::{Peer, Ticks};
use std::ffi::c_int;
use std::marker::PhantomData;

/// Which requests a call completes.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    One,
    All,
    /// The one at this index.
    Any(Ints<'a>),
    /// This many, at these indices.
    Several(Ints<'a>, Ints<'a>),
}

/// `H` is how the requests are held while the call runs.
pub struct Completion<'a, H> {
    requests: Requests<'a>,
    form: Form<'a>,
    statuses: StatusArgument<'a>,
    /// Of a poll: the output that is not 0 when it found something.
    found: Option<Ints<'a>>,
    /// The call only looks, and leaves the requests in place.
    keeps: bool,
    snapshot: PhantomData<H>,
}

impl<H> Clone for Completion<'_, H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H> Copy for Completion<'_, H> {}

#[inline(always)]
pub fn complete<'a>(
    requests: Requests<'a>,
    form: Form<'a>,
    statuses: StatusArgument<'a>,
) -> Completion<'a, Option<&'static mut SnapshotBuffers>> {
    Completion { requests, form, statuses, found: None, keeps: false, snapshot: PhantomData }
}

/// The peers that a long call is taken to have waited for: those of its receives, or else of its other requests.
#[derive(Default)]
struct Suspects {
    peers: [Peer; AWAITED],
    count: usize,
    are_senders: bool,
}

impl Suspects {
    #[cold]
    fn add(&mut self, peer: Peer, is_sender: bool) {
        if is_sender && !self.are_senders {
            *self = Self { are_senders: true, ..Self::default() };
        }
        let is_new = !self.peers[..self.count.min(AWAITED)].contains(&peer);
        if is_sender == self.are_senders && peer != Peer::NONE && is_new {
            self.peers[self.count % AWAITED] = peer;
            self.count += 1;
        }
    }

    /// Which of them came last is unknown, so they share the wait.
    #[cold]
    fn blame(&self, call: Call<'_>, ticks: Ticks) {
        match self.peers.get(..self.count) {
            Some(peers @ [_, ..]) => {
                for peer in peers {
                    call.blame(ticks / peers.len() as u64, *peer);
                }
            }
            _ => call.blame(ticks, Peer::NONE),
        }
    }
}

impl<'a, H: RequestSnapshot> Completion<'a, H> {
    #[inline(always)]
    pub fn when(self, flag: Ints<'a>) -> Self {
        Self { found: Some(flag), ..self }
    }

    /// A poll that says how many it found.
    #[inline(always)]
    pub fn polling(self) -> Self {
        match self.form {
            Form::Several(count, _) => self.when(count),
            _ => self,
        }
    }

    #[inline(always)]
    pub fn keeping(self) -> Self {
        Self { keeps: true, ..self }
    }

    /// The same call, for the compiler to specialize: it has one request, held by `Other`.
    #[inline(always)]
    fn alone<Other>(self) -> Completion<'a, Other> {
        let Self { requests, form, statuses, found, keeps, .. } = self;
        Completion {
            requests: requests.only_one(),
            form,
            statuses: statuses.only_first(),
            found,
            keeps,
            snapshot: PhantomData,
        }
    }

    #[inline(always)]
    fn has_many_statuses(self) -> bool {
        matches!(self.form, Form::All | Form::Several(..))
    }

    /// How many requests completed.
    #[inline(always)]
    fn completed(self) -> usize {
        match self.form {
            Form::One | Form::Any(_) => 1,
            Form::All => self.requests.len(),
            Form::Several(count, _) => (count.get(0).max(0) as usize).min(self.requests.len()),
        }
    }

    /// The index of the request that has this status. `MPI_UNDEFINED` has none.
    #[inline(always)]
    fn index_of(self, status: usize) -> Option<usize> {
        let index = match self.form {
            Form::One | Form::All => status,
            Form::Any(indices) | Form::Several(_, indices) => indices.get(status) as usize,
        };
        (index < self.requests.len()).then_some(index)
    }

    /// Books what completed. After an error, each status says whether its request did.
    #[inline(always)]
    fn book(self, done: Done<'_>, held: &mut H) {
        let (call, mpi, completed) = (done.call, done.call.mpi(), self.completed());
        call.thread().extra_cost.add(cost::COMPLETION * completed as u64);
        let is_checked = self.has_many_statuses() && !done.succeeded();
        let is_long = self.found.is_none() && done.ticks > call.resolved().slack_ticks;
        let share = if completed > 1 { done.ticks / completed as u64 } else { done.ticks };
        let (mut bytes, mut suspects, mut unshared, mut last) = (0u64, None::<Suspects>, done.ticks, None);
        let tracer = if H::IS_ALONE { None } else { call.tracer() };
        for position in 0..completed {
            let status = done.statuses.get(mpi, position);
            let Some(index) = self.index_of(position) else { continue };
            if is_checked && status.error() == mpi.constants.err_pending {
                continue;
            }
            let traced = tracer.and_then(|tracer| Some((tracer, held.handle(call, index)?)));
            let Some(pending) = held.retire(call, index, self.keeps) else { continue };
            let Some(counters) = call.thread_state().own_counters(pending.site_id) else { continue };
            let has_failed = is_checked && status.error() != 0;
            let arrived = if has_failed { None } else { pending.book_arrival(counters, status) };
            if let Some((tracer, handle)) = traced.filter(|_| !has_failed) {
                trace::arrival(call, tracer, handle, pending, status, arrived);
            }
            bytes = bytes.wrapping_add(arrived.unwrap_or(pending.bytes));
            if call.is_recorded() {
                counters.site.completion_ticks.add(share);
                (unshared, last) = (unshared - share, Some(counters.site));
            }
            if is_long {
                suspects
                    .get_or_insert_default()
                    .add(pending.partner(call.thread_state(), status), pending.has(State::RECEIVES));
            }
        }
        if let Some(site) = last.filter(|_| completed > 1) {
            site.completion_ticks.add(unshared);
        }
        let waited = if self.found.is_none() { done.waited(bytes) } else { Ticks::ZERO };
        if waited != Ticks::ZERO {
            suspects.get_or_insert_default().blame(call, waited);
        }
    }

    /// The short way for the commonest call: one that completes a single receive, and did not wait.
    #[inline(always)]
    fn book_usual(self, done: Done<'_>, held: &mut H) -> Option<()> {
        if !H::IS_ALONE || !done.succeeded() || self.keeps || self.completed() != 1 {
            return None;
        }
        self.index_of(0)?;
        let bytes = || done.statuses.get(done.call.mpi(), 0).plain_message_bytes();
        let usual_bytes = || bytes().filter(|bytes| self.found.is_some() || done.is_usual(*bytes));
        let (site_id, bytes) = held.retire_plain_receive(done.call, usual_bytes)?;
        done.call.book_arrival(site_id, bytes, done.ticks);
        if self.found.is_some() {
            done.book_success();
        }
        Some(())
    }

    /// Any call but a poll that found nothing.
    #[inline(always)]
    fn finish(self, done: Done<'_>, mut held: H) {
        let (Done { call, code, .. }, mpi) = (done, done.call.mpi());
        if done.succeeded() && self.found.is_some() {
            done.book_success();
        }
        if done.succeeded() || (self.has_many_statuses() && mpi.error_class(code) == Some(mpi.constants.err_in_status))
        {
            self.book(done, &mut held);
        } else {
            self.drop_failed(call, &mut held);
        }
        held.release(call);
    }

    /// Drops the requests that a call has ended in failing.
    #[inline(always)]
    fn drop_failed(self, call: Call<'_>, held: &mut H) {
        for index in 0..self.requests.len() {
            if matches!(self.form, Form::One) || self.requests.is_null(call.mpi(), index) {
                held.retire(call, index, self.keeps);
            }
        }
    }
}

impl<H: RequestSnapshot> Rule<H> for Completion<'_, H> {
    #[inline(always)]
    fn statuses(&self) -> StatusArgument<'_> {
        self.statuses
    }

    #[inline(always)]
    fn room<'a>(&self, held: &mut H, on_stack: &'a [Room]) -> Option<&'a [Room]> {
        let statuses = if self.has_many_statuses() { self.requests.len() } else { 1 };
        Some(if statuses <= on_stack.len() { on_stack } else { held.room(statuses)? })
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) -> H {
        let (count, thread, mpi) = (self.requests.len(), call.thread(), call.mpi());
        thread.awaited_count.set(count as u64);
        for (index, word) in thread.awaited.iter().enumerate().take(count) {
            word.set(self.requests.get(mpi, index) as u64);
        }
        H::take(call, self.requests, self.found.is_some())
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, mut held: H) {
        let is_vain = done.succeeded() && !self.found.is_none_or(Ints::is_set);
        if !is_vain && self.book_usual(done, &mut held).is_none() {
            let rule = *self;
            return out_of_line(move || if H::IS_ALONE { rule.alone() } else { rule }.finish(done, held));
        }
        held.release(done.call);
    }

    #[inline(always)]
    fn found(&self) -> Option<Ints<'_>> {
        self.found
    }

    #[inline(always)]
    fn after_untimed(&self, call: Call<'_>, held: H) {
        held.release(call);
    }

    #[inline(always)]
    fn is_simple(&self) -> bool {
        self.requests.len() == 1
    }

    #[inline(always)]
    fn run_hot<const TRACED: bool>(self, call: Call<'_>, start: Ticks, forward: impl Fn(usize) -> c_int) -> c_int {
        if TRACED {
            run::<true, true, _, _>(call, start, self, forward)
        } else if call.resolved().claims_requests {
            run::<true, false, _, _>(call, start, self.alone::<Claim>(), forward)
        } else {
            run::<true, false, _, _>(call, start, self.alone::<FewRequests>(), forward)
        }
    }

    #[inline(always)]
    fn run_hot_untimed(self, call: Call<'_>, forward: impl Fn(usize) -> c_int) -> c_int {
        if call.resolved().claims_requests {
            run_untimed(call, self.alone::<Claim>(), forward)
        } else {
            run_untimed(call, self.alone::<FewRequests>(), forward)
        }
    }
}
