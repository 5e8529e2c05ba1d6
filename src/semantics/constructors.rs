//! Calls that make, name and free communicators, windows and files.

use super::collective::book_wait;
use super::communicators::{self, Origin};
use super::requests::{self, Pending};
use crate::abi::Layout;
use crate::abi::arguments::{FileHandle, Handles, Scope};
use crate::job::settle;
use crate::record::{Done, Rule, Shard};
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::layout::peer;

/// How a new communicator relates to the one that the constructor is called on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lineage {
    Duplicate,
    /// All members of the parent call the constructor, and some of them are in each result.
    Part,
    /// Its members are all that it has in common on every rank.
    Group,
}

#[derive(Clone, Copy)]
pub struct Construct {
    parent: Scope,
    lineage: Lineage,
    new: Handles,
    request: Option<Handles>,
    layout: Option<Layout>,
    counts_parents: bool,
}

pub fn construct(parent: Scope, lineage: Lineage, new: Handles) -> Construct {
    Construct { parent, lineage, new, request: None, layout: None, counts_parents: false }
}

impl Construct {
    pub fn making(self, request: Handles) -> Self {
        Self { request: Some(request), ..self }
    }

    /// The result has a topology.
    pub fn declaring(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// The report has rows for the calls on the world and on `MPI_COMM_SELF`.
    pub fn counting_parents(self) -> Self {
        Self { counts_parents: true, ..self }
    }
}

impl Rule for Construct {
    const COLLECTIVE: bool = true;

    fn scope(&self, _: &Shard) -> Option<Scope> {
        Some(self.parent)
    }

    fn after(&self, done: Done<'_>, (): ()) {
        let (call, mpi, routine) = (done.call, done.call.mpi(), &ROUTINES[done.call.routine()]);
        if routine.is_blocking_collective() {
            book_wait(done, 0, || done.succeeded(), || peer::NONE);
        }
        let (parent, bound) = (call.comm().clone(), call.bound());
        let parent = parent.as_deref();
        if self.counts_parents {
            bound.tally.histograms.on_world.add(parent.is_some_and(|parent| parent.is_like_world).into());
            bound.tally.histograms.on_self.add((self.parent.tidy(mpi) == Scope::Comm(mpi.comm_self)).into());
        }
        let birth = parent.filter(|_| self.lineage != Lineage::Group).map(|parent| parent.next_birth());
        if !done.succeeded() {
            return;
        }
        if let Some(request) = self.request {
            requests::begin(call, request, Pending::PLAIN);
        }
        let handle = self.new.get(mpi, 0);
        let origin = Origin {
            routine: routine.name,
            cell: bound.cell,
            parent,
            is_internal: call.is_nested(),
            layout: self.layout,
        };
        match parent.zip(birth) {
            _ if handle == mpi.comm_null => {}
            Some((parent, birth)) if self.lineage == Lineage::Duplicate => {
                communicators::register_duplicate(call.shard().recorder, handle, parent, birth, &origin);
            }
            _ if self.request.is_some() => {}
            _ => drop(communicators::register_new(call.shard().recorder, handle, birth, &origin)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum New {
    Window(Handles),
    File(FileHandle),
}

#[derive(Clone, Copy)]
pub struct Open(Scope, New);

pub fn open(comm: Scope, new: New) -> Open {
    Open(comm, new)
}

impl Rule for Open {
    fn scope(&self, _: &Shard) -> Option<Scope> {
        Some(self.0)
    }

    fn after(&self, done: Done<'_>, (): ()) {
        if let Some(comm) = done.call.comm().clone().filter(|_| done.succeeded()) {
            let scope = match self.1 {
                New::Window(window) => Scope::Window(window.get(done.call.mpi(), 0)),
                New::File(file) => Scope::File(file.get()),
            };
            communicators::insert(scope, comm);
        }
    }
}

#[derive(Clone, Copy)]
pub enum Old {
    Comm(Handles),
    Window(Handles),
    File(FileHandle),
}

#[derive(Clone, Copy)]
pub struct Free(Old);

pub fn free(old: Old) -> Free {
    Free(old)
}

impl Rule for Free {
    fn scope(&self, shard: &Shard) -> Option<Scope> {
        let mpi = shard.recorder.mpi;
        Some(match self.0 {
            Old::Comm(comm) => Scope::Comm(comm.get(mpi, 0)),
            Old::Window(window) => Scope::Window(window.get(mpi, 0)),
            Old::File(file) => Scope::File(file.get()),
        })
    }

    /// The entry stays while the call runs, since delete callbacks may still use the communicator.
    fn after(&self, done: Done<'_>, (): ()) {
        if let Some(comm) = done.call.comm().clone().filter(|_| done.succeeded()) {
            let scope = match self.0 {
                Old::Comm(_) => Scope::Comm,
                Old::Window(_) => Scope::Window,
                Old::File(_) => Scope::File,
            };
            communicators::remove(scope(done.call.bound().signature.handle), &comm);
            if matches!(self.0, Old::Comm(_)) {
                settle::keep_remainder(&comm);
            }
        }
    }
}

/// The bodies of routines that are wrapped only for what they change.
pub mod watch {
    use super::{Scope, Shard};
    use crate::failure::shield;
    use crate::record::{EPOCH, recorder};
    use std::ffi::c_int;

    /// Both sides of the call count: before it for a handle that is freed, and after it for one that is committed.
    pub fn datatypes(forward: &dyn Fn(usize) -> c_int) -> c_int {
        EPOCH.advance();
        let code = forward(0);
        EPOCH.advance();
        code
    }

    pub fn name(comm: Scope, forward: &dyn Fn(usize) -> c_int) -> c_int {
        let code = forward(0);
        if let Some(recorder) = recorder().filter(|_| code == 0) {
            shield(|| {
                Shard::current(recorder).comm(comm)?.set_name(&recorder.mpi.comm_name(comm.handle())?);
                Some(())
            });
        }
        code
    }
}
