//! The arrays of a collective that have an element for each block. Their length is no argument, so it is asked of MPI.

use super::arguments::{Array, Datatype, Handles};
use super::{Handle, Mpi};

/// Whom the blocks are for.
#[derive(Clone, Copy)]
pub enum Per {
    /// Each process that ranks refer to: those of the remote group, on an intercommunicator.
    Peer,
    /// Each process of the local group.
    Member,
    Source,
    Destination,
}

/// What decides how many elements the standard makes significant.
#[derive(Clone, Copy)]
pub struct Extent {
    pub per: Per,
    pub comm: Handle,
    /// Away from it, the array is ignored.
    pub root: Option<i32>,
    /// If it is `MPI_IN_PLACE`, the array is ignored.
    pub buffer: Option<usize>,
}

impl Extent {
    /// Asking about a bad communicator would run the program's error handler.
    pub fn length(self, mpi: &Mpi) -> Option<usize> {
        let shape = mpi.shape(self.comm)?;
        let own_root = if shape.inter { mpi.constants.root } else { shape.rank as i32 };
        if self.root.is_some_and(|root| root != own_root) || self.buffer == Some(mpi.constants.in_place) {
            return Some(0);
        }
        let degrees = || Some(mpi.topology(self.comm, shape, mpi.layout(self.comm)?)?.degrees());
        Some(match self.per {
            Per::Peer => shape.peers,
            Per::Member => shape.size,
            Per::Source => degrees()?.0,
            Per::Destination => degrees()?.1,
        } as usize)
    }
}

/// An array of counts, and that of their datatypes if there is one. It cannot be read until it is measured.
#[derive(Clone, Copy)]
pub struct CountsArgument<'a> {
    counts: Counts<'a>,
    extent: Extent,
}

/// An array of `int`, or of `MPI_Count` in a large-count form.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    counts: Array<'a>,
    datatypes: Array<'a>,
    large: bool,
}

impl<'a> CountsArgument<'a> {
    /// # Safety
    /// The words are those arguments of an MPI call in progress, or `datatypes` is 0, and `extent` is what the standard
    /// gives them.
    pub unsafe fn from_raw(counts: &'a usize, datatypes: &'a usize, large: bool, extent: Extent) -> Self {
        Self { counts: Counts { counts: Array::new(counts, 0), datatypes: Array::new(datatypes, 0), large }, extent }
    }

    /// Only for a call that has succeeded.
    pub fn measure(mut self, mpi: &Mpi) -> Counts<'a> {
        let length = self.extent.length(mpi).unwrap_or(0);
        (self.counts.counts.length, self.counts.datatypes.length) = (length, length);
        self.counts
    }
}

impl Counts<'_> {
    pub fn get(self, index: usize) -> i64 {
        // SAFETY: the array was measured.
        unsafe { if self.large { self.counts.get(index) } else { self.counts.get::<i32>(index).into() } }
    }

    pub fn datatype(self, mpi: &Mpi, index: usize) -> Datatype {
        Datatype(Handles(self.datatypes).get(mpi, index))
    }
}

#[cfg(test)]
impl CountsArgument<'static> {
    /// An array whose length is known, and which [`CountsArgument::as_made`] gives back.
    pub fn of(counts: &'static [i32]) -> Self {
        let counts = Array::new(Box::leak(Box::new(counts.as_ptr() as usize)), counts.len());
        let extent = Extent { per: Per::Peer, comm: 0, root: None, buffer: None };
        Self { counts: Counts { counts, datatypes: Array::new(&0, 0), large: false }, extent }
    }
}

#[cfg(test)]
impl<'a> CountsArgument<'a> {
    pub fn as_made(self) -> Counts<'a> {
        self.counts
    }
}
