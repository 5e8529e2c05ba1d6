//! Typed views of the arguments of a wrapped call.
//!
//! A view of memory is made by an unsafe `from_raw`, whose caller promises that the word is that argument of an MPI
//! call in progress. Rules then read only what the standard makes significant in that call. A null pointer, which
//! MPI will report as an error, reads as nothing.

use super::{Handle, Mpi};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datatype(pub Handle);

#[derive(Clone, Copy)]
pub struct Operation(pub Handle);

impl Operation {
    pub fn is_no_op(self, mpi: &Mpi) -> bool {
        mpi.tidy(self.0) == mpi.no_op
    }
}

/// The address of a message buffer, which is never read: it may be on a GPU.
#[derive(Clone, Copy)]
pub struct Buffer(pub usize);

/// The communicator, window or file that a call works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    None,
    Comm(Handle),
    Window(Handle),
    File(Handle),
}

impl Scope {
    #[inline(always)]
    pub fn handle(self) -> Handle {
        match self {
            Self::None => 0,
            Self::Comm(handle) | Self::Window(handle) | Self::File(handle) => handle,
        }
    }

    pub fn tidy(self, mpi: &Mpi) -> Self {
        match self {
            Self::Comm(handle) => Self::Comm(mpi.tidy(handle)),
            Self::Window(handle) => Self::Window(mpi.tidy(handle)),
            Self::None | Self::File(_) => self,
        }
    }
}

/// Element `index` of an array argument.
///
/// # Safety
/// `address` is null, or an array of `T` with that element.
#[inline(always)]
unsafe fn element<T: Copy + Default>(address: usize, index: usize) -> T {
    // SAFETY: the caller's promise.
    if address == 0 { T::default() } else { unsafe { (address as *const T).add(index).read() } }
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name(usize);

        impl $name {
            /// # Safety
            /// See the module.
            #[inline(always)]
            pub unsafe fn from_raw(address: usize) -> Self {
                Self(address)
            }
        }
    )*};
}

views! {
    /// An `int *`: one integer, or an array.
    Ints
    /// A pointer to one handle, or an array of them.
    Handles
    /// An `MPI_File *`.
    FileHandle
}

impl Ints {
    #[inline(always)]
    pub fn get(self, index: usize) -> i32 {
        // SAFETY: see the module.
        unsafe { element(self.0, index) }
    }

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.get(0) != 0
    }
}

impl Handles {
    #[inline(always)]
    pub fn get(self, mpi: &Mpi, index: usize) -> Handle {
        // SAFETY: see the module.
        unsafe {
            if mpi.has_narrow_handles() { element::<u32>(self.0, index) as usize } else { element(self.0, index) }
        }
    }

    #[inline(always)]
    pub fn alone(self) -> Requests {
        self.first(1)
    }

    #[inline(always)]
    pub fn first(self, length: i32) -> Requests {
        Requests::Array(self, length.max(0) as usize)
    }
}

impl FileHandle {
    pub fn get(self) -> Handle {
        // SAFETY: see the module.
        unsafe { element(self.0, 0) }
    }
}

/// The requests given to one call.
#[derive(Clone, Copy)]
pub enum Requests {
    Array(Handles, usize),
    Value(Handle),
}

impl Requests {
    pub fn by_value(handle: Handle) -> Self {
        Self::Value(handle)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Array(_, length) => length,
            Self::Value(_) => 1,
        }
    }

    #[inline(always)]
    pub fn get(self, mpi: &Mpi, index: usize) -> Handle {
        match self {
            Self::Array(handles, _) => handles.get(mpi, index),
            Self::Value(handle) => mpi.tidy(handle),
        }
    }

    #[inline(always)]
    pub fn only_first(self) -> Self {
        match self {
            Self::Array(handles, _) => Self::Array(handles, 1),
            Self::Value(_) => self,
        }
    }

    /// Whether MPI has freed the request.
    #[inline(always)]
    pub fn is_null(self, mpi: &Mpi, index: usize) -> bool {
        self.get(mpi, index) == mpi.request_null
    }
}

/// An array of `int`, or of `MPI_Count` in a large-count form.
#[derive(Clone, Copy)]
pub struct Counts {
    address: usize,
    large: bool,
}

impl Counts {
    /// # Safety
    /// See the module.
    pub unsafe fn from_raw(address: usize, large: bool) -> Self {
        Self { address, large }
    }

    #[cfg(test)]
    pub fn of(counts: &'static [i32]) -> Self {
        Self { address: counts.as_ptr() as usize, large: false }
    }

    pub fn get(self, index: usize) -> i64 {
        // SAFETY: see the module.
        unsafe { if self.large { element(self.address, index) } else { element::<i32>(self.address, index).into() } }
    }
}
