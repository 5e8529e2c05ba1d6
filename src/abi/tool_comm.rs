//! The profiler's own messages, on a private duplicate of the world whose errors are returned.

use super::status::{Room, Status};
use super::{Handle, HandleCell, Mpi, pmpi};
use crate::os::backoff::Backoff;
use std::ffi::c_int;
use std::time::Duration;

pub struct ToolComm {
    mpi: &'static Mpi,
    comm: Handle,
}

/// A request in flight, which owns its buffer. Dropped unfinished, it leaves the buffer to MPI for good.
pub struct Transfer {
    mpi: &'static Mpi,
    request: HandleCell,
    buffer: Vec<u8>,
    state: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Pending,
    Done,
    Failed,
}

impl Transfer {
    fn begin(
        mpi: &'static Mpi,
        mut buffer: Vec<u8>,
        post: impl FnOnce(*mut u8, usize, *mut HandleCell) -> Option<()>,
    ) -> Self {
        let mut request = HandleCell::default();
        let posted =
            (buffer.len() <= c_int::MAX as usize).then(|| post(buffer.as_mut_ptr(), buffer.len(), &raw mut request));
        let state = if posted.flatten().is_some() { Progress::Pending } else { Progress::Failed };
        Self { mpi, request, buffer, state }
    }

    pub fn test(&mut self) -> Progress {
        if self.state == Progress::Pending {
            let mut flag: c_int = 0;
            // SAFETY: the request is ours and active.
            match unsafe {
                pmpi!(self.mpi, Test(&raw mut self.request, &raw mut flag, self.mpi.constants.status_ignore))
            } {
                None => self.state = Progress::Failed,
                Some(()) if flag != 0 => self.state = Progress::Done,
                Some(()) => {}
            }
        }
        self.state
    }

    pub fn has_failed(&self) -> bool {
        self.state == Progress::Failed
    }

    /// Tests it while `keep_on`, told the time so far, allows. The answer is its buffer, if it succeeded.
    pub fn wait_while(mut self, mut keep_on: impl FnMut(Duration) -> bool) -> Option<Vec<u8>> {
        let backoff = Backoff::new();
        while self.test() == Progress::Pending && keep_on(backoff.pause()) {}
        self.into_buffer()
    }

    /// For a transfer whose other side is known to come.
    pub fn wait(self) -> Option<Vec<u8>> {
        self.wait_while(|_| true)
    }

    /// The buffer of an operation that succeeded.
    pub fn into_buffer(mut self) -> Option<Vec<u8>> {
        (self.state == Progress::Done).then(|| std::mem::take(&mut self.buffer))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if self.state == Progress::Pending {
            std::mem::take(&mut self.buffer).leak();
        }
    }
}

/// What a message is for.
#[derive(Clone, Copy)]
pub enum Tag {
    Sync,
    Merge,
    Clock,
    /// On the world itself. Every MPI allows tags up to 32,767.
    RollCall = 32_749,
}

/// A message that has arrived and is not yet received.
pub struct Envelope {
    pub source: u32,
    pub bytes: usize,
}

impl ToolComm {
    /// Duplicates the world, which every rank must do. This belongs inside `MPI_Init`: later, it would run the copy
    /// callbacks of the program's attributes.
    pub fn open(mpi: &'static Mpi) -> Option<Self> {
        let mut comm = HandleCell::default();
        // SAFETY: the cell has room for a handle.
        unsafe { pmpi!(mpi, Comm_dup(mpi.comm_world, &raw mut comm)) }?;
        let comm = comm.handle(mpi);
        // SAFETY: the communicator is ours.
        unsafe { pmpi!(mpi, Comm_set_errhandler(comm, mpi.errors_return)) }?;
        Some(Self { mpi, comm })
    }

    /// The world itself, for messages that are sent and received inside `MPI_Init`.
    pub fn of_world(mpi: &'static Mpi) -> Self {
        Self { mpi, comm: mpi.comm_world }
    }

    /// Frees the communicator, which must not be used again.
    pub fn close(&self) {
        let mut comm = HandleCell::holding(self.mpi, self.comm);
        // SAFETY: the communicator is ours.
        unsafe { pmpi!(self.mpi, Comm_free(&raw mut comm)) };
    }

    /// Gives every rank the bytes of rank 0.
    pub fn broadcast(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let from_root = |buffer: &mut [u8]| {
            // SAFETY: the buffer has that length, which is the same on every rank.
            unsafe { pmpi!(self.mpi, Bcast(buffer.as_mut_ptr(), buffer.len(), self.mpi.byte, 0, self.comm)) }
        };
        let mut length = (bytes.len() as u32).to_le_bytes();
        from_root(&mut length)?;
        bytes.resize(u32::from_le_bytes(length) as usize, 0);
        from_root(&mut bytes)?;
        Some(bytes)
    }

    /// Whether `is_so` on every rank. It blocks, for use in `MPI_Init`: once Open MPI has seen a nonblocking collective,
    /// each of its polls costs more.
    pub fn all(&self, is_so: bool) -> bool {
        let (&Self { mpi, comm }, mut exceptions) = (self, u64::from(!is_so));
        // SAFETY: the buffer is one such integer.
        let done = unsafe {
            pmpi!(mpi, Allreduce(mpi.constants.in_place, &raw mut exceptions, 1, mpi.uint64_t, mpi.sum, comm))
        };
        done.is_some() && exceptions == 0
    }

    pub fn barrier(&self) -> Transfer {
        // SAFETY: the communicator is ours.
        Transfer::begin(self.mpi, Vec::new(), |_, _, request| unsafe { pmpi!(self.mpi, Ibarrier(self.comm, request)) })
    }

    /// The sums of every rank's `counts`. The wait goes on while `keep_on`, told the time so far, allows.
    pub fn allreduce_sum<const N: usize>(
        &self,
        counts: [u64; N],
        keep_on: impl FnMut(Duration) -> bool,
    ) -> Option<[u64; N]> {
        let Self { mpi, comm } = *self;
        // MPI may use the counts until the request ends, which is never if it fails: so they are leaked until then.
        let sums = Box::into_raw(Box::new(counts));
        // SAFETY: as above.
        let transfer = Transfer::begin(mpi, Vec::new(), |_, _, request| unsafe {
            pmpi!(mpi, Iallreduce(mpi.constants.in_place, sums, N, mpi.uint64_t, mpi.sum, comm, request))
        });
        transfer.wait_while(keep_on)?;
        // SAFETY: MPI is done with them.
        Some(*unsafe { Box::from_raw(sums) })
    }

    pub fn send(&self, to: u32, tag: Tag, bytes: Vec<u8>) -> Transfer {
        // SAFETY: the transfer owns the buffer.
        Transfer::begin(self.mpi, bytes, |buffer, length, request| unsafe {
            pmpi!(self.mpi, Isend(buffer, length, self.mpi.byte, to, tag, self.comm, request))
        })
    }

    pub fn receive(&self, from: u32, tag: Tag, room: Vec<u8>) -> Transfer {
        // SAFETY: the transfer owns the buffer.
        Transfer::begin(self.mpi, room, |buffer, length, request| unsafe {
            pmpi!(self.mpi, Irecv(buffer, length, self.mpi.byte, from, tag, self.comm, request))
        })
    }

    /// Looks for a message from any rank.
    pub fn probe(&self, tag: Tag) -> Option<Envelope> {
        let source = self.mpi.constants.any_source;
        let (mut flag, room): (c_int, _) = (0, Room::new());
        // SAFETY: both outputs have room.
        unsafe { pmpi!(self.mpi, Iprobe(source, tag, self.comm, &raw mut flag, room.address())) }?;
        let status = Status::in_room(self.mpi, &room);
        (flag != 0).then(|| Envelope { source: status.source() as u32, bytes: status.bytes() as usize })
    }
}

impl Mpi {
    /// Has `MPI_Finalize` call `action` while MPI still works. Attributes of `MPI_COMM_SELF` are deleted in the
    /// reverse of the order they were set in, so during `MPI_Init` this comes after all of the program's.
    pub fn at_finalize(&self, action: fn()) -> Option<()> {
        extern "C" fn copy(_: Handle, _: c_int, _: usize, _: usize, _: usize, flag: *mut c_int) -> c_int {
            // SAFETY: MPI passes room for the answer, which is that the attribute is not copied.
            unsafe { flag.write(0) };
            0
        }
        extern "C" fn delete(_: Handle, _: c_int, action: usize, _: usize) -> c_int {
            // SAFETY: the attribute's value is the function that was set below.
            unsafe { std::mem::transmute::<usize, fn()>(action)() };
            0
        }
        let mut keyval: c_int = 0;
        // SAFETY: the callbacks have the standard's signatures.
        unsafe {
            pmpi!(self, Comm_create_keyval(copy as *const (), delete as *const (), &raw mut keyval, 0))?;
            pmpi!(self, Comm_set_attr(self.comm_self, keyval, action))
        }
    }
}
