//! Typed views of the arguments of a wrapped call.
//!
//! A view of memory is made by an unsafe `from_raw`, whose caller promises that the word is that argument of an MPI
//! call in progress. The view borrows the word, so it ends with the call, and knows its length, so safe code cannot
//! read past its end. A null pointer, which MPI will report as an error, reads as zeros.

use super::{Handle, Mpi};
use std::marker::PhantomData;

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

/// An array argument, or a pointer to one value.
#[derive(Clone, Copy)]
pub(super) struct Array<'a> {
    pub(super) address: usize,
    pub(super) length: usize,
    call: PhantomData<&'a usize>,
}

impl<'a> Array<'a> {
    #[inline(always)]
    pub(super) fn new(address: &'a usize, length: usize) -> Self {
        Self { address: *address, length, call: PhantomData }
    }

    /// # Safety
    /// The array is null, or has its length in elements of type `T`.
    #[inline(always)]
    pub(super) unsafe fn get<T: Copy + Default>(self, index: usize) -> T {
        assert!(index < self.length, "the argument has no such element");
        // SAFETY: the caller's promise.
        if self.address == 0 { T::default() } else { unsafe { (self.address as *const T).add(index).read() } }
    }
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(pub(super) Array<'a>);

        impl<'a> $name<'a> {
            /// # Safety
            /// See the module.
            #[inline(always)]
            pub unsafe fn from_raw(address: &'a usize, length: i32) -> Self {
                Self(Array::new(address, length.max(0) as usize))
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

impl Ints<'_> {
    #[inline(always)]
    pub fn get(self, index: usize) -> i32 {
        // SAFETY: see the module.
        unsafe { self.0.get(index) }
    }

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.get(0) != 0
    }
}

impl<'a> Handles<'a> {
    #[inline(always)]
    pub fn get(self, mpi: &Mpi, index: usize) -> Handle {
        // SAFETY: see the module.
        unsafe { if mpi.has_narrow_handles() { self.0.get::<u32>(index) as usize } else { self.0.get(index) } }
    }

    /// As the requests of a call.
    #[inline(always)]
    pub fn all(self) -> Requests<'a> {
        Requests::Array(self)
    }
}

impl FileHandle<'_> {
    pub fn get(self) -> Handle {
        // SAFETY: see the module.
        unsafe { self.0.get(0) }
    }
}

/// An array of handles as it was before a call.
#[derive(Default)]
pub struct HandlesCopy {
    bytes: Vec<u8>,
    is_narrow: bool,
}

impl HandlesCopy {
    pub fn with_capacity(handles: usize) -> Self {
        Self { bytes: Vec::with_capacity(handles * size_of::<Handle>()), is_narrow: false }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Handle> {
        Some(match self.is_narrow {
            true => u32::from_ne_bytes(*self.bytes.as_chunks().0.get(index)?) as Handle,
            false => Handle::from_ne_bytes(*self.bytes.as_chunks().0.get(index)?),
        })
    }
}

/// The requests given to one call.
#[derive(Clone, Copy)]
pub enum Requests<'a> {
    Array(Handles<'a>),
    Value(Handle),
}

impl Requests<'_> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Array(handles) => handles.0.length,
            Self::Value(_) => 1,
        }
    }

    #[inline(always)]
    pub fn get(self, mpi: &Mpi, index: usize) -> Handle {
        match self {
            Self::Array(handles) => handles.get(mpi, index),
            Self::Value(handle) => mpi.tidy(handle),
        }
    }

    /// Takes all of the handles at the speed of a copy of memory.
    pub fn copy_to(self, mpi: &Mpi, copy: &mut HandlesCopy) {
        copy.bytes.clear();
        copy.is_narrow = mpi.has_narrow_handles();
        match self {
            Self::Array(Handles(array)) if array.address != 0 => {
                let length = array.length * mpi.constants.handle_bytes;
                // SAFETY: see the module.
                copy.bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(array.address as *const u8, length) });
            }
            Self::Array(_) => {}
            Self::Value(handle) if copy.is_narrow => copy.bytes.extend((handle as u32).to_ne_bytes()),
            Self::Value(handle) => copy.bytes.extend(handle.to_ne_bytes()),
        }
    }

    /// Tells the compiler that there is one.
    #[inline(always)]
    pub fn only_one(self) -> Self {
        assert!(self.len() == 1, "the call has not one request");
        match self {
            Self::Array(handles) => Self::Array(Handles(Array { length: 1, ..handles.0 })),
            Self::Value(_) => self,
        }
    }

    /// Whether MPI has freed the request.
    #[inline(always)]
    pub fn is_null(self, mpi: &Mpi, index: usize) -> bool {
        self.get(mpi, index) == mpi.request_null
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_ends_at_its_length() {
        let values = [7, 8, 9];
        let address = values.as_ptr() as usize;
        // SAFETY: the array is longer than that.
        let ints = unsafe { Ints::from_raw(&address, 2) };
        assert_eq!(ints.get(1), 8);
        assert!(std::panic::catch_unwind(|| ints.get(2)).is_err());
    }
}
