//! The profiler's own messages, on a private duplicate of the world whose errors are returned.

use super::status::{Room, Status};
use super::{Handle, Mpi, Slot, pmpi};
use std::ffi::c_int;

pub struct Mail {
    mpi: &'static Mpi,
    comm: Handle,
}

/// An operation in flight, which owns its buffer. Dropped unfinished, it leaves the buffer to MPI for good.
pub struct Transfer {
    mpi: &'static Mpi,
    request: Slot,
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
        post: impl FnOnce(*mut u8, usize, *mut Slot) -> Option<()>,
    ) -> Self {
        let mut request = Slot::default();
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

    /// Withdraws a receive. One that has already matched still has to be tested to its end.
    pub fn cancel(&mut self) {
        if self.state == Progress::Pending {
            // SAFETY: the request is ours and active.
            unsafe { pmpi!(self.mpi, Cancel(&raw mut self.request)) };
        }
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

/// A message that has arrived and is not yet received.
pub struct Envelope {
    pub source: u32,
    pub tag: i32,
    pub bytes: usize,
}

impl Mail {
    /// Duplicates the world, calling `idle` until every rank has joined. This belongs inside `MPI_Init`: later, it
    /// would run the copy callbacks of the program's attributes.
    pub fn open(mpi: &'static Mpi, mut idle: impl FnMut()) -> Option<Self> {
        let mut comm = Slot::default();
        // SAFETY: the slot outlives the operation, which the loop below waits for.
        let mut duplication = Transfer::begin(mpi, Vec::new(), |_, _, request| unsafe {
            pmpi!(mpi, Comm_idup(mpi.comm_world, &raw mut comm, request))
        });
        while duplication.test() == Progress::Pending {
            idle();
        }
        duplication.into_buffer()?;
        let comm = comm.handle(mpi);
        // SAFETY: the communicator is ours.
        unsafe { pmpi!(mpi, Comm_set_errhandler(comm, mpi.errors_return)) }?;
        Some(Self { mpi, comm })
    }

    /// Frees the communicator, which must not be used again.
    pub fn close(&self) {
        let mut comm = Slot::holding(self.mpi, self.comm);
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

    pub fn barrier(&self) -> Transfer {
        // SAFETY: the communicator is ours.
        Transfer::begin(self.mpi, Vec::new(), |_, _, request| unsafe { pmpi!(self.mpi, Ibarrier(self.comm, request)) })
    }

    /// The bitwise or of every rank's `bits`.
    pub fn unite(&self, bits: Vec<u8>) -> Transfer {
        let Self { mpi, comm } = *self;
        // SAFETY: the transfer owns the buffer.
        Transfer::begin(mpi, bits, |buffer, length, request| unsafe {
            pmpi!(mpi, Iallreduce(mpi.constants.in_place, buffer, length, mpi.byte, mpi.bor, comm, request))
        })
    }

    pub fn send(&self, to: u32, tag: i32, bytes: Vec<u8>) -> Transfer {
        // SAFETY: the transfer owns the buffer.
        Transfer::begin(self.mpi, bytes, |buffer, length, request| unsafe {
            pmpi!(self.mpi, Isend(buffer, length, self.mpi.byte, to, tag, self.comm, request))
        })
    }

    pub fn receive(&self, from: u32, tag: i32, room: Vec<u8>) -> Transfer {
        // SAFETY: the transfer owns the buffer.
        Transfer::begin(self.mpi, room, |buffer, length, request| unsafe {
            pmpi!(self.mpi, Irecv(buffer, length, self.mpi.byte, from, tag, self.comm, request))
        })
    }

    /// Looks for a message; `None` stands for any source or tag.
    pub fn probe(&self, from: Option<u32>, tag: Option<i32>) -> Option<Envelope> {
        let source = from.map_or(self.mpi.constants.any_source, |rank| rank as i32);
        let tag = tag.unwrap_or(self.mpi.constants.any_tag);
        let (mut flag, mut room): (c_int, _) = (0, Room::zeroed());
        // SAFETY: both outputs have room.
        unsafe { pmpi!(self.mpi, Iprobe(source, tag, self.comm, &raw mut flag, room.as_mut_ptr())) }?;
        let status = Status::in_room(self.mpi, &room);
        (flag != 0).then(|| Envelope {
            source: status.source() as u32,
            tag: status.tag(),
            bytes: status.bytes() as usize,
        })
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
