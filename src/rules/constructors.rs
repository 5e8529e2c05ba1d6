//! Calls that make, name and free communicators, windows and files.

use super::collective::book_wait;
use super::requests;
use crate::abi::arguments::{FileHandle, Handles, Scope};
use crate::abi::{Handle, Layout};
use crate::objects::requests::Pending;
use crate::objects::{CENSUS, COMMUNICATORS, Maker, Origin};
use crate::os::stack::on_own_stack;
use crate::record::{Call, Done, Rule, ThreadState};
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::checks::handle_kind;
use fpmpi_profile::ledger::units::Peer;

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
pub struct Construct<'a> {
    parent: Scope,
    lineage: Lineage,
    new: Handles<'a>,
    request: Option<Handles<'a>>,
    layout: Option<Layout>,
    counts_parents: bool,
}

pub fn construct(parent: Scope, lineage: Lineage, new: Handles<'_>) -> Construct<'_> {
    Construct { parent, lineage, new, request: None, layout: None, counts_parents: false }
}

impl<'a> Construct<'a> {
    pub fn making(self, request: Handles<'a>) -> Self {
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

impl Rule for Construct<'_> {
    const COLLECTIVE: bool = true;

    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.parent)
    }

    fn after(&self, done: Done<'_>, (): ()) {
        if ROUTINES[done.call.routine()].is_blocking_collective() {
            book_wait(done, 0, || done.succeeded(), || Peer::NONE);
        }
        on_own_stack(|| self.register(done));
        let mpi = done.call.mpi();
        if done.succeeded() && self.new.get(mpi, 0) != mpi.comm_null {
            count_new(done.call, handle_kind::COMMUNICATOR, self.new.get(mpi, 0));
        }
    }
}

/// What is made inside another call is MPI's own, or a callback's.
fn count_new(call: Call<'_>, kind: u64, handle: Handle) {
    if !call.is_nested() {
        let maker = Maker { routine: call.routine(), caller: call.resolved().key.caller };
        CENSUS.made(&call.thread_state().recorder.ledger, (kind, handle), maker);
    }
}

impl Construct<'_> {
    #[inline(never)]
    fn register(&self, done: Done<'_>) {
        let (call, mpi, routine) = (done.call, done.call.mpi(), &ROUTINES[done.call.routine()]);
        let (parent, resolved) = (call.comm().clone(), call.resolved());
        let parent = parent.as_deref();
        if self.counts_parents {
            resolved.counters.histograms.on_world.add(parent.is_some_and(|parent| parent.is_like_world).into());
            resolved.counters.histograms.on_self.add((self.parent.tidy(mpi) == Scope::Comm(mpi.comm_self)).into());
        }
        let birth = parent.filter(|_| self.lineage != Lineage::Group).map(|parent| parent.next_birth());
        if !done.succeeded() {
            return;
        }
        if let Some(request) = self.request {
            requests::begin(call, request, Pending::PLAIN);
        }
        let (handle, ledger) = (self.new.get(mpi, 0), &call.thread_state().recorder.ledger);
        let origin = Origin {
            routine: routine.name,
            site_id: resolved.site_id,
            parent,
            is_internal: call.is_nested(),
            layout: self.layout,
        };
        match parent.zip(birth) {
            _ if handle == mpi.comm_null => {}
            Some((parent, birth)) if self.lineage == Lineage::Duplicate => {
                COMMUNICATORS.register_duplicate(ledger, handle, parent, birth, &origin);
            }
            _ if self.request.is_some() => {}
            _ => drop(COMMUNICATORS.register_new(mpi, ledger, handle, birth, &origin)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum New<'a> {
    Window(Handles<'a>),
    File(FileHandle<'a>),
}

#[derive(Clone, Copy)]
pub struct Open<'a>(Scope, New<'a>);

pub fn open(comm: Scope, new: New<'_>) -> Open<'_> {
    Open(comm, new)
}

impl Rule for Open<'_> {
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.0)
    }

    fn after(&self, done: Done<'_>, (): ()) {
        if let Some(comm) = done.call.comm().clone().filter(|_| done.succeeded()) {
            let scope = match self.1 {
                New::Window(window) => Scope::Window(window.get(done.call.mpi(), 0)),
                New::File(file) => Scope::File(file.get()),
            };
            on_own_stack(|| COMMUNICATORS.insert(scope, comm));
            if let Scope::Window(handle) = scope {
                count_new(done.call, handle_kind::WINDOW, handle);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Old<'a> {
    Comm(Handles<'a>),
    Window(Handles<'a>),
    File(FileHandle<'a>),
}

#[derive(Clone, Copy)]
pub struct Free<'a>(Old<'a>);

pub fn free(old: Old<'_>) -> Free<'_> {
    Free(old)
}

impl Rule for Free<'_> {
    fn scope(&self, thread_state: &ThreadState) -> Option<Scope> {
        let mpi = thread_state.recorder.mpi;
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
            on_own_stack(|| {
                match self.0 {
                    Old::Comm(_) => CENSUS.freed((handle_kind::COMMUNICATOR, done.call.handle())),
                    Old::Window(_) => CENSUS.freed((handle_kind::WINDOW, done.call.handle())),
                    Old::File(_) => {}
                }
                COMMUNICATORS.remove(scope(done.call.handle()), &comm);
                if matches!(self.0, Old::Comm(_)) {
                    done.call.thread_state().close_batch(&comm);
                }
            });
        }
    }
}

/// The bodies of routines that are wrapped only for what they change.
pub mod watch {
    use super::{CENSUS, Handle, Handles, Maker, Scope, ThreadState, handle_kind, on_own_stack};
    use crate::guard::catch_panic;
    use crate::objects::DATATYPE_EPOCHS;
    use crate::record::{Recorder, recorder};
    use std::ffi::c_int;
    use std::sync::atomic::Ordering::Relaxed;

    /// Has every thread ask for the size of this datatype again.
    #[inline(always)]
    fn forget_size(recorder: &Recorder, datatype: Handle) {
        let epoch = DATATYPE_EPOCHS.of(datatype);
        if recorder.threaded.load(Relaxed) { epoch.advance() } else { epoch.advance_alone() }
    }

    #[inline(always)]
    pub fn commit(handle: Handles<'_>, maker: Maker, forward: &dyn Fn(usize) -> c_int) -> c_int {
        let Some(recorder) = recorder() else { return forward(0) };
        let datatype = handle.get(recorder.mpi, 0);
        let code = forward(0);
        // The handle's earlier datatype may have been freed out of our sight.
        forget_size(recorder, datatype);
        if code == 0 {
            catch_panic(|| CENSUS.made(&recorder.ledger, (handle_kind::DATATYPE, datatype), maker));
        }
        code
    }

    #[inline(always)]
    pub fn free_datatype(handle: Handles<'_>, forward: &dyn Fn(usize) -> c_int) -> c_int {
        let Some(recorder) = recorder() else { return forward(0) };
        let datatype = handle.get(recorder.mpi, 0);
        catch_panic(|| CENSUS.freed((handle_kind::DATATYPE, datatype)));
        // Another thread may be given the handle at once, and a delete callback may still use the old datatype.
        forget_size(recorder, datatype);
        let code = forward(0);
        forget_size(recorder, datatype);
        code
    }

    pub fn name(comm: Scope, forward: &dyn Fn(usize) -> c_int) -> c_int {
        let code = forward(0);
        if let Some(recorder) = recorder().filter(|_| code == 0) {
            on_own_stack(|| catch_panic(|| copy_name(recorder, comm)));
        }
        code
    }

    #[inline(never)]
    fn copy_name(recorder: &'static Recorder, comm: Scope) -> Option<()> {
        ThreadState::current(recorder).adopted_comm(comm)?.comm.set_name(&recorder.mpi.comm_name(comm.handle())?);
        Some(())
    }
}
