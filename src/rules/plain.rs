//! Calls that move no data.

use super::requests;
use crate::abi::arguments::{Handles, Ints, Scope};
use crate::objects::requests::Pending;
use crate::record::{Done, Rule, ThreadState};
use fpmpi_profile::ledger::units::Peer;

#[derive(Clone, Copy)]
pub struct Timed<'a> {
    scope: Scope,
    found: Option<Ints<'a>>,
    request: Option<Handles<'a>>,
    waits: bool,
}

pub fn timed() -> Timed<'static> {
    Timed { scope: Scope::None, found: None, request: None, waits: false }
}

impl<'a> Timed<'a> {
    pub fn on(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// It is a poll, with this flag.
    pub fn when(self, found: Ints<'a>) -> Self {
        Self { found: Some(found), ..self }
    }

    pub fn making(self, request: Handles<'a>) -> Self {
        Self { request: Some(request), ..self }
    }

    /// It may wait for other ranks.
    pub fn waiting(self) -> Self {
        Self { waits: true, ..self }
    }
}

impl Rule for Timed<'_> {
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.scope)
    }

    fn found(&self) -> Option<Ints<'_>> {
        self.found
    }

    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        if self.found.is_some_and(Ints::is_set) {
            done.book_success();
        }
        if let Some(request) = self.request {
            requests::begin(done.call, request, Pending::PLAIN);
        }
        if self.waits {
            done.book_waiting(0, || Peer::NONE);
        }
    }
}
