//! The sizes of datatypes.

use super::EPOCH;
use crate::abi::Mpi;
use crate::abi::arguments::Datatype;
use std::cell::Cell;

const CACHED_TYPES: usize = 64;

#[derive(Clone, Copy, Default)]
struct CachedType {
    handle: usize,
    epoch: u64,
    bytes: u64,
}

/// One thread's cache of them.
pub struct TypeSizes([Cell<CachedType>; CACHED_TYPES]);

impl TypeSizes {
    pub fn new() -> Self {
        Self([(); CACHED_TYPES].map(|()| Cell::default()))
    }

    pub fn get(&self, mpi: &Mpi, datatype: Datatype) -> u64 {
        let hash = (datatype.0 as u32).wrapping_mul(0x9e37_79b1) >> (32 - CACHED_TYPES.ilog2());
        let (cached, epoch) = (&self.0[hash as usize], EPOCH.get());
        if (cached.get().handle, cached.get().epoch) != (datatype.0, epoch) {
            cached.set(CachedType { handle: datatype.0, epoch, bytes: mpi.type_size(datatype) });
        }
        cached.get().bytes
    }
}
