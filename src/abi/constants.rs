//! The constants of the three ABIs, as plain data. A test holds them against each MPI's real header.

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    /// MPICH, MVAPICH, Intel MPI and Cray MPICH.
    Mpich,
    /// The ABI of the MPI 5 standard.
    Standard,
}

/// A predefined handle.
#[derive(Clone, Copy, Debug)]
pub enum Predefined {
    Value(usize),
    /// The address of this symbol.
    Symbol(&'static CStr),
}

/// Each field is the `MPI_` constant of the same name, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    pub family: Family,
    /// The size of every handle but `MPI_File`, which is always a pointer.
    pub handle_bytes: usize,
    pub status_bytes: usize,
    /// Of `MPI_SOURCE`; `MPI_TAG` and `MPI_ERROR` follow it.
    pub status_source_offset: usize,
    pub proc_null: i32,
    pub any_source: i32,
    pub root: i32,
    pub thread_multiple: i32,
    pub cart: i32,
    pub graph: i32,
    pub dist_graph: i32,
    pub err_in_status: i32,
    pub err_pending: i32,
    pub err_unsupported_operation: i32,
    pub in_place: usize,
    /// Also `MPI_STATUSES_IGNORE`.
    pub status_ignore: usize,
    pub comm_world: Predefined,
    pub comm_self: Predefined,
    pub comm_null: Predefined,
    pub request_null: Predefined,
    pub message_no_proc: Predefined,
    pub byte: Predefined,
    pub uint64_t: Predefined,
    pub sum: Predefined,
    pub no_op: Predefined,
    pub errors_return: Predefined,
}

use Predefined::{Symbol, Value};

pub const OPEN_MPI: Constants = Constants {
    family: Family::OpenMpi,
    handle_bytes: 8,
    status_bytes: 24,
    status_source_offset: 0,
    proc_null: -2,
    any_source: -1,
    root: -4,
    thread_multiple: 3,
    cart: 1,
    graph: 2,
    dist_graph: 3,
    err_in_status: 18,
    err_pending: 19,
    err_unsupported_operation: 52,
    in_place: 1,
    status_ignore: 0,
    comm_world: Symbol(c"ompi_mpi_comm_world"),
    comm_self: Symbol(c"ompi_mpi_comm_self"),
    comm_null: Symbol(c"ompi_mpi_comm_null"),
    request_null: Symbol(c"ompi_request_null"),
    message_no_proc: Symbol(c"ompi_message_no_proc"),
    byte: Symbol(c"ompi_mpi_byte"),
    uint64_t: Symbol(c"ompi_mpi_uint64_t"),
    sum: Symbol(c"ompi_mpi_op_sum"),
    no_op: Symbol(c"ompi_mpi_op_no_op"),
    errors_return: Symbol(c"ompi_mpi_errors_return"),
};

pub const MPICH: Constants = Constants {
    family: Family::Mpich,
    handle_bytes: 4,
    status_bytes: 20,
    status_source_offset: 8,
    proc_null: -1,
    any_source: -2,
    root: -3,
    thread_multiple: 3,
    cart: 2,
    graph: 1,
    dist_graph: 3,
    err_in_status: 17,
    err_pending: 18,
    err_unsupported_operation: 44,
    in_place: usize::MAX,
    status_ignore: 1,
    comm_world: Value(0x4400_0000),
    comm_self: Value(0x4400_0001),
    comm_null: Value(0x0400_0000),
    request_null: Value(0x2c00_0000),
    message_no_proc: Value(0x6c00_0000),
    byte: Value(0x4c00_010d),
    uint64_t: Value(0x4c00_083e),
    sum: Value(0x5800_0003),
    no_op: Value(0x5800_000e),
    errors_return: Value(0x5400_0001),
};

pub const STANDARD: Constants = Constants {
    family: Family::Standard,
    handle_bytes: 8,
    status_bytes: 32,
    status_source_offset: 0,
    proc_null: -3,
    any_source: -1,
    root: -4,
    thread_multiple: 4096,
    cart: 211,
    graph: 212,
    dist_graph: 213,
    err_in_status: 19,
    err_pending: 18,
    err_unsupported_operation: 55,
    in_place: 1,
    status_ignore: 0,
    comm_world: Value(0x101),
    comm_self: Value(0x102),
    comm_null: Value(0x100),
    request_null: Value(0x180),
    message_no_proc: Value(0x129),
    byte: Value(0x247),
    uint64_t: Value(0x259),
    sum: Value(0x21),
    no_op: Value(0x3d),
    errors_return: Value(0x143),
};
