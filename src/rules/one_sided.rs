//! One-sided transfers, whose bytes are booked at the origin when they are posted.

use super::requests;
use super::{Data, NO_TAG};
use crate::abi::arguments::{Datatype, Handles, Operation, Scope};
use crate::objects::requests::Pending;
use crate::record::{Call, Done, Rule, ThreadState, Volume};

#[derive(Clone, Copy)]
pub struct Access<'a> {
    window: Scope,
    target: i32,
    put: Option<Data>,
    operation: Option<Operation>,
    got: Option<Data>,
    request: Option<Handles<'a>>,
}

#[inline(always)]
pub fn access(window: Scope, target: i32) -> Access<'static> {
    Access { window, target, put: None, operation: None, got: None, request: None }
}

impl<'a> Access<'a> {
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

    pub fn making(self, request: Handles<'a>) -> Self {
        Self { request: Some(request), ..self }
    }
}

impl Rule for Access<'_> {
    #[inline(always)]
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.window)
    }

    #[inline(always)]
    fn rank(&self) -> Option<i32> {
        Some(self.target)
    }

    #[inline(always)]
    fn datatype(&self) -> Option<Datatype> {
        self.got.or(self.put).map(|data| data.datatype)
    }

    #[inline(always)]
    fn before(&self, call: Call<'_>) {
        call.announce(call.peer(), NO_TAG);
    }

    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        let (call, has_target) = (done.call, self.target != done.call.mpi().constants.proc_null);
        let bytes = |data: Option<Data>| data.filter(|_| has_target).map_or(0, |data| data.bytes(done));
        let put = self.put.filter(|_| !self.operation.is_some_and(|operation| operation.is_no_op(call.mpi())));
        let volume = match self.put {
            Some(_) if self.got.is_some() => Volume::sending(bytes(put), bytes(self.got)),
            Some(put) => Volume::sending(call.own_bytes(put.count, true), 0),
            None => Volume::receiving(self.got.map_or(0, |got| call.own_bytes(got.count, true))),
        };
        done.book(volume);
        call.book_access(volume);
        if let Some(request) = self.request {
            let bytes = volume.sent.max(volume.received);
            requests::begin(call, request, Pending { peer: call.peer(), bytes, ..Pending::PLAIN });
        }
    }
}
