//! Snapshots of a Wait's or Test's requests, taken because MPI clears the handles of those that it completes.

use crate::abi::Handle;
use crate::abi::arguments::Requests;
use crate::abi::status::Room;
use crate::objects::REQUESTS;
use crate::objects::requests::{Claim, Pending, SnapshotBuffers, State};
use crate::record::Call;
use fpmpi_profile::ledger::layout::{AWAITED, Request, cost};
use fpmpi_profile::ledger::units::SiteId;

pub trait RequestSnapshot: Default {
    /// As a rule's own snapshot, it is given one request only.
    const IS_ALONE: bool = true;

    fn take(call: Call<'_>, requests: Requests<'_>, is_poll: bool) -> Self;

    /// Marks request `index` as complete, and gives it if it was active. With `keeps`, MPI has left it in place.
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending>;

    /// If the only request is a plain receive and `bytes` answers, does as `retire` and gives its site with them.
    #[inline(always)]
    fn retire_plain_receive(&mut self, _call: Call<'_>, _bytes: impl FnOnce() -> Option<u64>) -> Option<(SiteId, u64)> {
        None
    }

    /// The handle that request `index` had. Only a snapshot that is not alone knows it, and only before `retire`.
    #[inline(always)]
    fn handle(&self, _call: Call<'_>, _index: usize) -> Option<Handle> {
        None
    }

    /// Puts back the requests that did not complete.
    #[inline(always)]
    fn release(self, _call: Call<'_>) {}

    /// Room for more statuses than the stack has.
    #[inline(always)]
    fn room(&mut self, _statuses: usize) -> Option<&'static [Room]> {
        None
    }
}

#[inline(always)]
fn retire(record: &Request, pending: Pending, keeps: bool, is_claimed: bool) -> Option<Pending> {
    if keeps {
        (pending.state - State::UNBOOKED).write_to(record);
    } else if pending.has(State::PERSISTENT) {
        (pending.state - State::ACTIVE - State::UNBOOKED).write_to(record);
    } else if !is_claimed {
        State::empty().write_to(record);
    }
    pending.has(State::ACTIVE).then_some(pending)
}

/// A few requests, by the handles that the thread's record shows.
#[derive(Default)]
pub struct FewRequests;

impl RequestSnapshot for FewRequests {
    #[inline(always)]
    fn take(_: Call<'_>, _: Requests<'_>, _: bool) -> Self {
        Self
    }

    #[inline(always)]
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending> {
        let (record, pending) = REQUESTS.look_up(call.thread().awaited.get(index)?.get() as Handle)?;
        retire(record, pending, keeps, false)
    }

    #[inline(always)]
    fn retire_plain_receive(&mut self, call: Call<'_>, bytes: impl FnOnce() -> Option<u64>) -> Option<(SiteId, u64)> {
        let record = REQUESTS.find(call.thread().awaited[0].get() as Handle)?;
        if State::of(record) != State::PLAIN_RECEIVE {
            return None;
        }
        let bytes = bytes()?;
        State::empty().write_to(record);
        Some((record.site_id.get(), bytes))
    }
}

impl RequestSnapshot for Claim {
    #[inline(always)]
    fn take(call: Call<'_>, requests: Requests<'_>, _: bool) -> Self {
        REQUESTS.claim(requests.get(call.mpi(), 0))
    }

    #[inline(always)]
    fn retire(&mut self, _: Call<'_>, _: usize, keeps: bool) -> Option<Pending> {
        let (record, pending) = self.0.take()?;
        retire(record, pending, keeps, true)
    }

    #[inline(always)]
    fn retire_plain_receive(&mut self, _: Call<'_>, bytes: impl FnOnce() -> Option<u64>) -> Option<(SiteId, u64)> {
        let (_, pending) = self.0.filter(|(_, pending)| pending.state == State::PLAIN_RECEIVE)?;
        let bytes = bytes()?;
        self.0 = None;
        Some((pending.site_id, bytes))
    }

    #[inline(always)]
    fn release(self, _: Call<'_>) {
        if let Some((record, pending)) = self.0 {
            pending.state.write_to(record);
        }
    }
}

/// Any requests; `None` where [`FewRequests`] will do.
impl RequestSnapshot for Option<&'static mut SnapshotBuffers> {
    const IS_ALONE: bool = false;

    #[inline]
    fn take(call: Call<'_>, requests: Requests<'_>, is_poll: bool) -> Self {
        let resolved = call.resolved();
        if requests.len() <= AWAITED && !resolved.claims_requests {
            return None;
        }
        let spare = resolved.thread_state.snapshot_buffers.take();
        let snapshot_buffers = SnapshotBuffers::with_capacity(spare, requests.len(), resolved.claims_requests);
        let count = requests.len() as u64;
        // Most polls complete nothing, so they claim nothing, and have the table keep what it would lose meanwhile.
        if resolved.claims_requests && (!is_poll || requests.len() <= AWAITED) {
            let handles = (0..requests.len()).map(|index| requests.get(resolved.mpi, index));
            snapshot_buffers.claims.extend(handles.map(|handle| REQUESTS.claim(handle)));
            resolved.thread.extra_cost.add(cost::CALL + cost::CLAIM * count);
        } else {
            requests.copy_to(resolved.mpi, &mut snapshot_buffers.handles);
            snapshot_buffers.watch = resolved.claims_requests.then(|| REQUESTS.watch());
            resolved.thread.extra_cost.add(cost::CALL + cost::COPY * count);
        }
        Some(snapshot_buffers)
    }

    #[inline(always)]
    fn retire(&mut self, call: Call<'_>, index: usize, keeps: bool) -> Option<Pending> {
        let Some(snapshot_buffers) = self else { return FewRequests.retire(call, index, keeps) };
        if let Some(claim) = snapshot_buffers.claims.get_mut(index) {
            return claim.retire(call, 0, keeps);
        }
        let handle = snapshot_buffers.handles.get(index)?;
        let in_table = || REQUESTS.look_up(handle).and_then(|(record, pending)| retire(record, pending, keeps, false));
        match &snapshot_buffers.watch {
            Some(watch) => REQUESTS.displaced_or(watch, handle, in_table),
            None => in_table(),
        }
    }

    #[inline(always)]
    fn release(self, call: Call<'_>) {
        if let Some(snapshot_buffers) = self {
            if let Some(watch) = snapshot_buffers.watch.take() {
                REQUESTS.end_watch(watch);
            }
            for claim in snapshot_buffers.claims.drain(..) {
                claim.release(call);
            }
            call.thread_state().snapshot_buffers.set(Some(snapshot_buffers));
        }
    }

    #[inline(always)]
    fn handle(&self, call: Call<'_>, index: usize) -> Option<Handle> {
        let Some(buffers) = self else { return Some(call.thread().awaited.get(index)?.get() as Handle) };
        let claimed = || Some(buffers.claims.get(index)?.0?.0.handle.get() as Handle);
        if buffers.claims.is_empty() { buffers.handles.get(index) } else { claimed() }
    }

    fn room(&mut self, statuses: usize) -> Option<&'static [Room]> {
        Some(self.as_mut()?.room(statuses))
    }
}
