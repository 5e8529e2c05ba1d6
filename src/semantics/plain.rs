//! Calls that move no data.

use super::requests::{self, Pending};
use crate::abi::arguments::{Handles, Ints, Scope};
use crate::record::{Done, Rule, Shard};
use fpmpi_profile::ledger::layout::peer;

#[derive(Clone, Copy)]
pub struct Timed {
    scope: Scope,
    found: Option<Ints>,
    request: Option<Handles>,
    waits: bool,
}

pub fn timed() -> Timed {
    Timed { scope: Scope::None, found: None, request: None, waits: false }
}

impl Timed {
    pub fn on(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// It is a poll, with this flag.
    pub fn when(self, found: Ints) -> Self {
        Self { found: Some(found), ..self }
    }

    pub fn making(self, request: Handles) -> Self {
        Self { request: Some(request), ..self }
    }

    /// It may wait for other ranks.
    pub fn waiting(self) -> Self {
        Self { waits: true, ..self }
    }
}

impl Rule for Timed {
    fn scope(&self, _: &Shard) -> Option<Scope> {
        Some(self.scope)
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
            done.book_waiting(0, || peer::NONE);
        }
    }
}
