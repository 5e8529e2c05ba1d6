//! Reads `MPI_Status`, and lends room for it where the program ignores it.

use super::constants::Family;
use super::{Mpi, pmpi};
use std::mem::MaybeUninit;

/// Room for one status of any ABI.
pub type Room = MaybeUninit<[u64; 4]>;

/// The `MPI_Status *` argument of a call: one status, or an array.
#[derive(Clone, Copy)]
pub struct Statuses(Option<usize>);

impl Statuses {
    /// For a routine that has no such argument.
    pub const NONE: Self = Self(None);

    /// # Safety
    /// `address` is that argument of an MPI call in progress, and is read only once the call has filled it in.
    #[inline(always)]
    pub unsafe fn from_raw(address: usize) -> Self {
        Self(Some(address))
    }

    /// The program's statuses, or `room` if it ignores them. `room` must stay in place while the result is used.
    #[inline(always)]
    pub fn or_in(self, mpi: &Mpi, room: &mut [Room]) -> Self {
        Self(self.0.map(|own| if own == mpi.constants.status_ignore { room.as_mut_ptr() as usize } else { own }))
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.unwrap_or(0)
    }

    #[inline(always)]
    pub fn get(self, mpi: &Mpi, index: usize) -> Status<'_> {
        Status { mpi, address: self.address() + index * mpi.constants.status_bytes }
    }
}

#[derive(Clone, Copy)]
pub struct Status<'a> {
    mpi: &'a Mpi,
    address: usize,
}

impl<'a> Status<'a> {
    pub(super) fn in_room(mpi: &'a Mpi, room: &'a Room) -> Self {
        Self { mpi, address: room.as_ptr() as usize }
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

    pub(super) fn tag(self) -> i32 {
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
