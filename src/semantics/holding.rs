//! The ways to keep hold of a Wait's or Test's requests while MPI may free them.

use super::requests::{self, ARMED, PLAIN_RECEIVE, Pending, look_up};
use crate::abi::Handle;
use crate::abi::arguments::Requests;
use crate::abi::status::Room;
use crate::record::Call;
use fpmpi_profile::ledger::layout::request::{ACTIVE, CLAIMED, PERSISTENT, RECEIVES};
use fpmpi_profile::ledger::layout::{AWAITED, Request};

pub trait Holder: Default {
    /// As a rule's own holder, it is given one request only.
    const IS_ALONE: bool = true;

    fn hold(call: Call<'_>, requests: Requests) -> Self;

    /// Marks request `index` as complete, and gives it if it was active. With `keeps`, MPI has left it in place.
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending>;

    /// If the only request is a plain receive and `bytes` answers, does as `retire` and gives its cell with them.
    #[inline(always)]
    fn retire_plain_receive(&mut self, _call: Call<'_>, _bytes: impl FnOnce() -> Option<u64>) -> Option<(u64, u64)> {
        None
    }

    /// Puts back the requests that did not complete.
    #[inline(always)]
    fn release(self, _call: Call<'_>) {}

    /// Room for more statuses than the stack has.
    #[inline(always)]
    fn room(&mut self, _statuses: usize) -> Option<&mut [Room]> {
        None
    }
}

#[inline(always)]
fn retire(record: &Request, pending: Pending, keeps: bool, is_claimed: bool) -> Option<Pending> {
    if keeps {
        record.state.set(pending.state & !ARMED);
    } else if pending.has(PERSISTENT) {
        record.state.set(pending.state & !(ACTIVE | ARMED));
    } else if !is_claimed {
        record.state.set(0);
    }
    pending.has(ACTIVE).then_some(pending)
}

/// A few requests, by the handles that the thread's record shows.
#[derive(Default)]
pub struct Shown;

impl Holder for Shown {
    #[inline(always)]
    fn hold(_: Call<'_>, _: Requests) -> Self {
        Self
    }

    #[inline(always)]
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending> {
        let (record, pending) = look_up(call.thread().awaited.get(index)?.get() as Handle)?;
        retire(record, pending, keeps, false)
    }

    #[inline(always)]
    fn retire_plain_receive(&mut self, call: Call<'_>, bytes: impl FnOnce() -> Option<u64>) -> Option<(u64, u64)> {
        let record = requests::find(call.thread().awaited[0].get() as Handle)?;
        let bytes = (record.state.get() == PLAIN_RECEIVE).then(bytes)??;
        record.state.set(0);
        Some((record.site_id.get(), bytes))
    }
}

/// One request, taken out of the table. Once MPI has freed it, its record may be another thread's.
#[derive(Default)]
pub struct Claim(Option<(&'static Request, Pending)>);

impl Claim {
    #[inline(always)]
    fn new(handle: Handle) -> Self {
        Self(look_up(handle).inspect(|(record, pending)| record.state.set(CLAIMED | pending.state & RECEIVES)))
    }
}

impl Holder for Claim {
    #[inline(always)]
    fn hold(call: Call<'_>, requests: Requests) -> Self {
        Self::new(requests.get(call.mpi(), 0))
    }

    #[inline(always)]
    fn retire(&mut self, _: Call<'_>, _: usize, keeps: bool) -> Option<Pending> {
        let (record, pending) = self.0.take()?;
        retire(record, pending, keeps, true)
    }

    #[inline(always)]
    fn retire_plain_receive(&mut self, _: Call<'_>, bytes: impl FnOnce() -> Option<u64>) -> Option<(u64, u64)> {
        let (_, pending) = self.0.filter(|(_, pending)| pending.state == PLAIN_RECEIVE)?;
        let bytes = bytes()?;
        self.0 = None;
        Some((pending.cell, bytes))
    }

    #[inline(always)]
    fn release(self, _: Call<'_>) {
        if let Some((record, pending)) = self.0 {
            record.state.set(pending.state);
        }
    }
}

/// A thread's buffers for any number of requests: their handles, or else their claims.
#[derive(Default)]
pub struct Spare {
    handles: Vec<Handle>,
    claims: Vec<Claim>,
    statuses: Vec<Room>,
}

/// Any requests; `None` where [`Shown`] will do.
impl Holder for Option<&'static mut Spare> {
    const IS_ALONE: bool = false;

    fn hold(call: Call<'_>, requests: Requests) -> Self {
        let bound = call.bound();
        if requests.len() <= AWAITED && !bound.claims {
            return None;
        }
        let spare = bound.shard.spare.take().unwrap_or_else(|| Box::leak(Box::default()));
        let handles = (0..requests.len()).map(|index| requests.get(bound.mpi, index));
        if bound.claims {
            spare.claims.extend(handles.map(Claim::new));
        } else {
            spare.handles.extend(handles);
        }
        Some(spare)
    }

    #[inline(always)]
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending> {
        let Some(spare) = self else { return Shown.retire(call, index, keeps) };
        match spare.claims.get_mut(index) {
            Some(claim) => claim.retire(call, 0, keeps),
            None => {
                look_up(*spare.handles.get(index)?).and_then(|(record, pending)| retire(record, pending, keeps, false))
            }
        }
    }

    #[inline(always)]
    fn release(self, call: Call<'_>) {
        if let Some(spare) = self {
            spare.handles.clear();
            spare.claims.drain(..).for_each(|claim| claim.release(call));
            call.shard().spare.set(Some(spare));
        }
    }

    fn room(&mut self, statuses: usize) -> Option<&mut [Room]> {
        let room = &mut self.as_mut()?.statuses;
        room.resize(statuses.max(room.len()), Room::uninit());
        Some(room)
    }
}
