//! What each routine's calls mean: their bytes and peers, and the objects that they leave behind.
//!
//! The rows of the table of routines are written in the words of [`vocabulary`].

mod collective;
mod completion;
mod constructors;
mod one_sided;
mod patterns;
mod plain;
mod point_to_point;
mod request_snapshot;
mod requests;
mod storage;
mod trace;

pub mod vocabulary {
    pub use super::Posting::{Blocking, Persistent, Started};
    pub use super::collective::collective;
    pub use super::completion::Form::{All, Any, One, Several};
    pub use super::completion::complete;
    pub use super::constructors::Lineage::{Duplicate, Group, Part};
    pub use super::constructors::{New, Old, construct, free, open, watch};
    pub use super::data;
    pub use super::one_sided::access;
    pub use super::patterns::{
        AllReduce, AllToAll, Barrier, Broadcast, Gather, Neighbours, Reduce, ReduceScatter, Scan, Scatter, each, mixed,
        same,
    };
    pub use super::plain::timed;
    pub use super::point_to_point::{exchange, post_receive, probe, receive, receive_matched, send};
    pub use super::requests::{free_request, start};
    pub use super::storage::{begin_read, end_read, pack, read, unpack, write};
    pub use crate::abi::Layout;
}

use crate::abi::arguments::{Datatype, Handles};

/// What a call without a tag announces.
const NO_TAG: i32 = -1;

/// A count and its datatype.
#[derive(Clone, Copy)]
pub struct Data {
    count: i64,
    datatype: Datatype,
}

#[inline(always)]
pub fn data(count: i64, datatype: Datatype) -> Data {
    Data { count, datatype }
}

impl Data {
    /// The datatype of an empty message may be anything, so it is not looked at.
    #[inline(always)]
    fn bytes_by(self, size_of: impl FnOnce(Datatype) -> u64) -> u64 {
        if self.count > 0 { (self.count as u64).wrapping_mul(size_of(self.datatype)) } else { 0 }
    }

    /// Only for a call that has succeeded: asking about a bad datatype would run the program's error handler.
    fn bytes(self, done: crate::record::Done<'_>) -> u64 {
        self.bytes_by(|datatype| done.call.mpi().type_size(datatype))
    }
}

/// When an operation happens.
#[derive(Clone, Copy)]
pub enum Posting<'a> {
    Blocking,
    /// It begins now, and this request completes it.
    Started(Handles<'a>),
    /// It begins whenever this request is started.
    Persistent(Handles<'a>),
}
