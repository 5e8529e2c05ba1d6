//! The Wait and Test forms.
//!
//! MPI clears the handles that it completes, so they are copied first. With one thread in MPI they are looked up
//! afterwards, and a failed poll looks up nothing. With several, a completed handle may at once be another thread's,
//! so each request is claimed beforehand and put back if it did not complete.

use super::requests::{self, ARMED, Pending};
use crate::abi::Handle;
use crate::abi::arguments::{Ints, Requests, Scope};
use crate::abi::status::{Room, Statuses};
use crate::record::{Call, Done, Rule, Shard};
use fpmpi_profile::ledger::layout::request::{ACTIVE, PERSISTENT, RECEIVES};
use fpmpi_profile::ledger::layout::{AWAITED, Request, peer};

/// Which requests a call completes.
#[derive(Clone, Copy)]
pub enum Form {
    One,
    All,
    /// The one at this index.
    Any(Ints),
    /// This many, at these indices.
    Several(Ints, Ints),
}

#[derive(Clone, Copy)]
pub struct Completion {
    requests: Requests,
    form: Form,
    statuses: Statuses,
    /// Of a poll: the output that is not 0 when it found something.
    found: Option<Ints>,
    /// The call only looks, and leaves the requests in place.
    keeps: bool,
}

#[inline(always)]
pub fn complete(requests: Requests, form: Form, statuses: Statuses) -> Completion {
    Completion { requests, form, statuses, found: None, keeps: false }
}

type Entry = (&'static Request, Pending);

/// A thread's buffers for calls with many requests, and for claims.
#[derive(Default)]
pub struct Spare {
    handles: Vec<Handle>,
    claims: Vec<Option<Entry>>,
    statuses: Vec<Room>,
}

impl Spare {
    #[inline(always)]
    pub fn statuses(&mut self) -> &mut [Room] {
        &mut self.statuses
    }
}

#[inline(always)]
fn look_up(handle: Handle) -> Option<Entry> {
    let record = requests::find(handle)?;
    Some((record, Pending::read(record)?))
}

/// The peers that a long call is taken to have waited for: those of its receives, or else of its other requests.
#[derive(Default)]
struct Suspects {
    peers: [u64; AWAITED],
    count: usize,
    are_senders: bool,
}

impl Suspects {
    fn add(&mut self, peer: u64, is_sender: bool) {
        if is_sender && !self.are_senders {
            *self = Self { are_senders: true, ..Self::default() };
        }
        if is_sender == self.are_senders && peer != peer::NONE && !self.peers[..self.count.min(AWAITED)].contains(&peer)
        {
            self.peers[self.count % AWAITED] = peer;
            self.count += 1;
        }
    }

    /// Which of them came last is unknown, so they share the wait.
    #[cold]
    fn blame(&self, call: Call<'_>, ticks: u64) {
        match self.peers.get(..self.count) {
            Some(peers @ [_, ..]) => peers.iter().for_each(|peer| call.blame(ticks / peers.len() as u64, *peer)),
            _ => call.blame(ticks, peer::NONE),
        }
    }
}

impl Completion {
    #[inline(always)]
    pub fn when(self, flag: Ints) -> Self {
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

    #[inline(always)]
    fn hold(self, call: Call<'_>) -> &'static mut Spare {
        let spare = call.shard.spare.take().unwrap_or_else(|| Box::leak(Box::default()));
        let (count, mpi) = (self.requests.len(), call.mpi());
        let handles = (0..count).map(|index| self.requests.get(mpi, index));
        if call.bound().claims {
            let claim = |handle| look_up(handle).inspect(|(record, pending)| pending.claim(record));
            spare.claims.extend(handles.map(claim));
        } else {
            spare.handles.clear();
            spare.handles.extend(handles);
        }
        let statuses = if matches!(self.form, Form::All | Form::Several(..)) { count.max(1) } else { 1 };
        if spare.statuses.len() < statuses {
            spare.statuses.resize(statuses, Room::uninit());
        }
        spare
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

    /// The index of the request that has this status. `MPI_UNDEFINED` is out of range.
    #[inline(always)]
    fn index_of(self, status: usize) -> usize {
        match self.form {
            Form::One | Form::All => status,
            Form::Any(indices) | Form::Several(_, indices) => indices.get(status) as usize,
        }
    }

    /// Takes request `index` out of the table, or leaves it there as it is after completion.
    #[inline(always)]
    fn retire(self, call: Call<'_>, spare: &mut Option<&'static mut Spare>, index: usize) -> Option<Pending> {
        if index >= self.requests.len() {
            return None;
        }
        let is_claimed = spare.is_some() && call.bound().claims;
        let (record, pending) = match spare {
            Some(spare) if is_claimed => spare.claims.get_mut(index)?.take(),
            Some(spare) => look_up(*spare.handles.get(index)?),
            None => look_up(call.thread.awaited.get(index)?.get() as Handle),
        }?;
        if self.keeps {
            record.state.set(pending.state & !ARMED);
        } else if !is_claimed || pending.has(PERSISTENT) {
            record.state.set(pending.retired());
        }
        pending.has(ACTIVE).then_some(pending)
    }

    /// Books what completed. With `checked`, each status says whether its request did.
    #[inline(always)]
    fn book(self, done: Done<'_>, spare: &mut Option<&'static mut Spare>, checked: bool) {
        let (call, mpi, completed) = (done.call, done.call.mpi(), self.completed());
        let is_long = done.ticks > call.bound().slack_ticks;
        let share = if completed > 1 { done.ticks / completed as u64 } else { done.ticks };
        let (mut bytes, mut suspects, mut unshared, mut last) = (0u64, None::<Suspects>, done.ticks, None);
        for position in 0..completed {
            let status = done.statuses.get(mpi, position);
            if checked && status.error() == mpi.constants.err_pending {
                continue;
            }
            let Some(pending) = self.retire(call, spare, self.index_of(position)) else { continue };
            let Some(tally) = call.shard.own_tally(pending.cell) else { continue };
            let arrival = if checked && status.error() != 0 { None } else { pending.arrival(status) };
            if let Some(volume) = arrival {
                tally.book(volume);
            }
            bytes = bytes.wrapping_add(arrival.map_or(pending.bytes, |volume| volume.received));
            if call.bound().cell != 0 {
                tally.cell.completion_ticks.add(share);
                (unshared, last) = (unshared - share, Some(tally.cell));
            }
            if is_long {
                suspects.get_or_insert_default().add(pending.partner(call.shard, status), pending.has(RECEIVES));
            }
        }
        if let Some(cell) = last.filter(|_| completed > 1) {
            cell.completion_ticks.add(unshared);
        }
        if self.found.is_none() {
            let waited = done.waited(bytes);
            if waited != 0 {
                suspects.unwrap_or_default().blame(call, waited);
            }
        }
    }

    #[cold]
    fn fail(self, done: Done<'_>, spare: &mut Option<&'static mut Spare>) {
        let mpi = done.call.mpi();
        let has_many = matches!(self.form, Form::All | Form::Several(..));
        if has_many && mpi.error_class(done.code) == Some(mpi.constants.err_in_status) {
            return self.book(done, spare, true);
        }
        for index in 0..self.requests.len() {
            if self.requests.is_null(mpi, index) || matches!(self.form, Form::One) {
                self.retire(done.call, spare, index);
            }
        }
    }
}

impl Rule for Completion {
    const HAS_SCOPE: bool = false;

    #[inline(always)]
    fn scope(&self, _: &Shard) -> Scope {
        Scope::None
    }

    #[inline(always)]
    fn statuses(&self) -> Statuses {
        self.statuses
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) -> Option<&'static mut Spare> {
        let count = self.requests.len();
        call.thread.awaited_count.set(count as u64);
        for (index, word) in call.thread.awaited.iter().enumerate().take(count) {
            word.set(self.requests.get(call.mpi(), index) as u64);
        }
        (count > AWAITED || call.bound().claims).then(|| self.hold(call))
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, mut spare: Option<&'static mut Spare>) {
        if !done.succeeded() {
            self.fail(done, &mut spare);
        } else if self.found.is_none_or(Ints::is_set) {
            if self.found.is_some() {
                done.book_success();
            }
            self.book(done, &mut spare, false);
        }
        if let Some(spare) = spare {
            spare.claims.drain(..).flatten().for_each(|(record, pending)| record.state.set(pending.state));
            done.call.shard.spare.set(Some(spare));
        }
    }
}
