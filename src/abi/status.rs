//! Reads `MPI_Status`, and lends room for it where the program ignores it.

use super::constants::Family;
use super::{Mpi, pmpi};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Room for one status of any ABI, which only MPI writes to.
pub struct Room(Cell<MaybeUninit<[u64; 4]>>);

impl Room {
    pub const fn new() -> Self {
        Self(Cell::new(MaybeUninit::uninit()))
    }

    pub(super) fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

/// The `MPI_Status *` argument of a call: one status, or an array. It may be `MPI_STATUS_IGNORE`, so it cannot be read.
#[derive(Clone, Copy)]
pub struct StatusArgument<'a> {
    address: usize,
    length: usize,
    call: PhantomData<&'a usize>,
}

impl<'a> StatusArgument<'a> {
    /// For a routine that has no such argument.
    pub const NONE: Self = Self { address: 0, length: 0, call: PhantomData };

    /// # Safety
    /// `address` is that argument of an MPI call in progress, which has `length` statuses.
    #[inline(always)]
    pub unsafe fn from_raw(address: &'a usize, length: i32) -> Self {
        Self { address: *address, length: length.max(0) as usize, call: PhantomData }
    }

    /// The same, where only the first will be read.
    #[inline(always)]
    pub fn only_first(self) -> Self {
        Self { length: self.length.min(1), ..self }
    }

    /// What to pass on, if the statuses will not be read.
    #[inline(always)]
    pub fn unread(self) -> Statuses<'a> {
        Statuses(Self { length: 0, ..self })
    }

    /// What to pass on so that they can be: the program's statuses, or `room` if it ignores them.
    #[inline(always)]
    pub fn or_in(self, mpi: &Mpi, room: &'a [Room]) -> Statuses<'a> {
        if self.length == 0 || self.length > room.len() {
            return self.unread();
        }
        let is_ignored = self.address == mpi.constants.status_ignore;
        Statuses(Self { address: if is_ignored { room.as_ptr() as usize } else { self.address }, ..self })
    }
}

/// The statuses that a call is given to fill in.
#[derive(Clone, Copy)]
pub struct Statuses<'a>(StatusArgument<'a>);

impl<'a> Statuses<'a> {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.address
    }

    /// # Panics
    /// If there is no such status.
    #[inline(always)]
    pub fn get(self, mpi: &'a Mpi, index: usize) -> Status<'a> {
        assert!(index < self.0.length, "the call has no such status");
        Status { mpi, address: self.0.address + index * mpi.constants.status_bytes }
    }
}

#[derive(Clone, Copy)]
pub struct Status<'a> {
    mpi: &'a Mpi,
    address: usize,
}

impl<'a> Status<'a> {
    pub(super) fn in_room(mpi: &'a Mpi, room: &'a Room) -> Self {
        Self { mpi, address: room.address() }
    }

    #[inline(always)]
    fn field<T>(self, offset: usize) -> T {
        // SAFETY: MPI has filled in the status, and every offset used here lies inside it.
        unsafe { ((self.address + offset) as *const T).read_unaligned() }
    }

    #[inline(always)]
    pub fn source(self) -> i32 {
        self.field(self.mpi.constants.status_source_offset)
    }

    #[inline(always)]
    pub fn tag(self) -> i32 {
        self.field(self.mpi.constants.status_source_offset + 4)
    }

    #[inline(always)]
    pub fn error(self) -> i32 {
        self.field(self.mpi.constants.status_source_offset + 8)
    }

    /// The bytes that arrived. The two native ABIs fix where they are kept; the standard one leaves it private.
    pub fn bytes(self) -> u64 {
        match self.mpi.constants.family {
            Family::OpenMpi => self.field(16),
            Family::Mpich => u64::from(self.field::<u32>(0)) | u64::from(self.field::<u32>(4) >> 1) << 32,
            Family::Standard => {
                let mut bytes = 0i64;
                // SAFETY: the status is filled in.
                unsafe { pmpi!(self.mpi, Get_elements_x(self.address, self.mpi.byte, &raw mut bytes)) };
                bytes.max(0) as u64
            }
        }
    }

    fn is_cancelled(self) -> bool {
        match self.mpi.constants.family {
            Family::OpenMpi => self.field::<i32>(12) != 0,
            Family::Mpich => self.field::<u32>(4) & 1 != 0,
            Family::Standard => {
                let mut flag = 0i32;
                // SAFETY: the status is filled in.
                unsafe { pmpi!(self.mpi, Test_cancelled(self.address, &raw mut flag)) };
                flag != 0
            }
        }
    }

    /// The bytes of a blocking receive's message.
    #[inline(always)]
    pub fn received_bytes(self) -> u64 {
        #[cold]
        #[inline(never)]
        fn slowly(status: Status<'_>) -> u64 {
            status.bytes()
        }
        self.plain_bytes().unwrap_or_else(|| slowly(self))
    }

    /// The bytes of a request's message; `None` if it was cancelled.
    #[inline(always)]
    pub fn message_bytes(self) -> Option<u64> {
        #[cold]
        #[inline(never)]
        fn slowly(status: Status<'_>) -> Option<u64> {
            (!status.is_cancelled()).then(|| status.bytes())
        }
        self.plain_message_bytes().or_else(|| slowly(self))
    }

    /// The same, where it can be told at a glance.
    #[inline(always)]
    pub fn plain_message_bytes(self) -> Option<u64> {
        self.plain_bytes().filter(|_| self.field::<u32>(self.mpi.shortcut.cancelled_offset) == 0)
    }

    #[inline(always)]
    fn plain_bytes(self) -> Option<u64> {
        Some(self.field(self.mpi.shortcut.bytes_offset)).filter(|bytes| *bytes < self.mpi.shortcut.limit)
    }
}

/// Reads the usual status without asking which ABI it is of: a word that is below the limit is its bytes.
pub(super) struct Shortcut {
    bytes_offset: usize,
    limit: u64,
    cancelled_offset: usize,
}

impl Shortcut {
    pub(super) fn of(family: Family) -> Self {
        match family {
            Family::OpenMpi => Self { bytes_offset: 16, limit: u64::MAX, cancelled_offset: 12 },
            Family::Mpich if cfg!(target_endian = "little") => {
                Self { bytes_offset: 0, limit: 1 << 32, cancelled_offset: 4 }
            }
            _ => Self { bytes_offset: 0, limit: 0, cancelled_offset: 0 },
        }
    }
}
