//! One-sided transfers, whose bytes are booked at the origin when they are posted.

use super::Data;
use super::completion::Spare;
use super::requests::{self, Pending};
use crate::abi::arguments::{Handles, Operation, Scope};
use crate::record::{Call, Done, Rule, Shard, Volume};

#[derive(Clone, Copy)]
pub struct Access {
    window: Scope,
    target: i32,
    put: Option<Data>,
    operation: Option<Operation>,
    got: Option<Data>,
    request: Option<Handles>,
}

#[inline(always)]
pub fn access(window: Scope, target: i32) -> Access {
    Access { window, target, put: None, operation: None, got: None, request: None }
}

impl Access {
    #[inline(always)]
    pub fn putting(self, data: Data) -> Self {
        Self { put: Some(data), ..self }
    }

    /// The operand is ignored with `MPI_NO_OP`.
    pub fn applying(self, operation: Operation, operand: Data) -> Self {
        Self { operation: Some(operation), ..self.putting(operand) }
    }

    #[inline(always)]
    pub fn getting(self, data: Data) -> Self {
        Self { got: Some(data), ..self }
    }

    pub fn making(self, request: Handles) -> Self {
        Self { request: Some(request), ..self }
    }
}

impl Rule for Access {
    #[inline(always)]
    fn scope(&self, _: &Shard) -> Scope {
        self.window
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) -> Option<&'static mut Spare> {
        call.announce(self.target, None);
        None
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, _: Option<&'static mut Spare>) {
        if !done.succeeded() {
            return;
        }
        let (call, has_target) = (done.call, self.target != done.call.mpi().constants.proc_null);
        let bytes = |data: Option<Data>| data.filter(|_| has_target).map_or(0, |data| data.bytes(done));
        let put = self.put.filter(|_| !self.operation.is_some_and(|operation| operation.is_no_op(call.mpi())));
        let volume = match self.put {
            Some(_) => Volume::sending(bytes(put), bytes(self.got)),
            None => Volume::receiving(bytes(self.got)),
        };
        done.book(volume);
        if has_target {
            call.book_access(self.target, volume);
        }
        if let Some(request) = self.request {
            let bytes = volume.sent.max(volume.received);
            requests::begin(call, request, Pending { peer: call.thread.peer.get(), bytes, ..Pending::PLAIN });
        }
    }
}
