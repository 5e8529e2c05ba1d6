//! Whether a handle that we have not seen made is a communicator at all. It may have been freed.

use super::{Handle, HandleCell, Mpi, pmpi};
use std::ffi::c_int;

impl Mpi {
    /// Asks without running the program's error handler, which may count, throw or abort, and is for the program's own
    /// call to run. An error with no valid communicator goes to the handler of the world, or since MPI 4 to that of
    /// `MPI_COMM_SELF`, so those two are set aside for the moment.
    pub fn is_communicator(&self, handle: Handle) -> bool {
        let set_aside = |comm: Handle| {
            let mut handler = HandleCell::default();
            // SAFETY: the communicator is predefined and exists, and the cell has room for a handle.
            unsafe {
                pmpi!(self, Comm_get_errhandler(comm, &raw mut handler))?;
                pmpi!(self, Comm_set_errhandler(comm, self.errors_return));
            }
            Some((comm, handler))
        };
        let has_world = self.is_initialized() && !self.is_finalized();
        let handlers = [self.comm_world, self.comm_self].map(|comm| has_world.then(|| set_aside(comm)).flatten());
        let mut is_inter: c_int = 0;
        // SAFETY: MPI checks the handle as it is about to for the program, and each handler is a reference of ours.
        unsafe {
            let is_valid = pmpi!(self, Comm_test_inter(handle, &raw mut is_inter)).is_some();
            for (comm, mut handler) in handlers.into_iter().flatten() {
                pmpi!(self, Comm_set_errhandler(comm, handler.handle(self)));
                pmpi!(self, Errhandler_free(&raw mut handler));
            }
            is_valid
        }
    }
}
