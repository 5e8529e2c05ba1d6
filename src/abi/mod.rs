//! The MPI library of this process: which it is, how its arguments are laid out, and the calls that we make to it.
#![allow(unsafe_code)]

pub mod arguments;
pub mod blocks;
pub mod constants;
mod detect;
mod queries;
pub mod status;
pub mod tool_comm;
mod validity;

pub use detect::{Library, find_library, has_run_to_its_end};
pub use queries::{Group, Layout, Shape, Topology};

use constants::Constants;
use std::sync::OnceLock;

/// A handle as it is passed in a register. The upper half of a four-byte handle is arbitrary until [`Mpi::tidy`].
pub type Handle = usize;

/// The MPI of this process, once it is found and known.
static MPI: OnceLock<Mpi> = OnceLock::new();

pub fn mpi() -> Option<&'static Mpi> {
    MPI.get()
}

pub struct Mpi {
    pub constants: Constants,
    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub message_no_proc: Handle,
    request_null: Handle,
    byte: Handle,
    uint64_t: Handle,
    sum: Handle,
    no_op: Handle,
    errors_return: Handle,
    /// The first line of its version string.
    pub name: String,
    shortcut: status::Shortcut,
    functions: Functions,
}

impl Mpi {
    #[inline(always)]
    fn has_narrow_handles(&self) -> bool {
        self.constants.handle_bytes == 4
    }

    /// The form of a handle that can be compared with one read from memory.
    pub fn tidy(&self, handle: Handle) -> Handle {
        if self.has_narrow_handles() { handle as u32 as usize } else { handle }
    }
}

/// Declares the `PMPI_` functions that we call. Every parameter is an integer or an address, and passed as a word.
macro_rules! functions {
    ($($name:ident($($parameter:ident)*))*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: Option<unsafe extern "C-unwind" fn($($parameter: usize),*) -> std::ffi::c_int>,)*
        }

        impl Functions {
            fn load(library: &Library) -> Self {
                Self {$(
                    $name: library.function(std::ffi::CStr::from_bytes_with_nul(concat!("PMPI_", stringify!($name), "\0").as_bytes()).unwrap_or_default())
                        // SAFETY: the MPI standard gives the function these parameters.
                        .map(|address| unsafe {
                            std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($parameter: usize),*) -> _>(address)
                        }),
                )*}
            }
        }
    };
}

functions! {
    Initialized(flag)
    Finalized(flag)
    Query_thread(level)
    Error_class(code class)
    Type_size_x(datatype size)
    Get_elements_x(status datatype count)
    Test_cancelled(status flag)
    Request_get_status(request flag status)
    Comm_rank(comm rank)
    Comm_size(comm size)
    Comm_test_inter(comm flag)
    Comm_remote_size(comm size)
    Comm_group(comm group)
    Comm_remote_group(comm group)
    Comm_get_name(comm name length)
    Comm_get_parent(parent)
    Group_from_session_pset(session name group)
    Group_rank(group rank)
    Group_size(group size)
    Group_translate_ranks(group length ranks other translated)
    Group_free(group)
    Topo_test(comm kind)
    Cartdim_get(comm dimensions)
    Cart_get(comm dimensions extents periods coordinates)
    Graph_neighbors_count(comm rank count)
    Graph_neighbors(comm rank room neighbors)
    Dist_graph_neighbors(comm in_room sources in_weights out_room destinations out_weights)
    Dist_graph_neighbors_count(comm sources destinations weighted)
    Comm_create_keyval(copy delete keyval state)
    Comm_set_attr(comm keyval value)
    Comm_dup(comm duplicate)
    Comm_get_errhandler(comm handler)
    Comm_set_errhandler(comm handler)
    Errhandler_free(handler)
    Comm_free(comm)
    Barrier(comm)
    Ibarrier(comm request)
    Bcast(buffer count datatype root comm)
    Allreduce(input output count datatype op comm)
    Iallreduce(input output count datatype op comm request)
    Isend(buffer count datatype dest tag comm request)
    Irecv(buffer count datatype source tag comm request)
    Iprobe(source tag comm flag status)
    Test(request flag status)
}

/// Calls a `PMPI_` function with arguments cast to words; `Some(())` if it exists and succeeds.
macro_rules! pmpi {
    ($mpi:expr, $name:ident($($argument:expr),*)) => {
        $mpi.functions.$name.and_then(|function| (function($($argument as usize),*) == 0).then_some(()))
    };
}
use pmpi;

// Where a four-byte handle lies in the word that holds it.
#[cfg(all(target_endian = "little", target_pointer_width = "64"))]
const NARROW_SHIFT: u32 = 0;
#[cfg(all(target_endian = "big", target_pointer_width = "64"))]
const NARROW_SHIFT: u32 = 32;

/// Room for a handle that MPI reads or writes through a pointer.
#[derive(Default)]
#[repr(transparent)]
struct HandleCell(usize);

impl HandleCell {
    fn holding(mpi: &Mpi, handle: Handle) -> Self {
        Self(if mpi.has_narrow_handles() { handle << NARROW_SHIFT } else { handle })
    }

    fn handle(&self, mpi: &Mpi) -> Handle {
        if mpi.has_narrow_handles() { mpi.tidy(self.0 >> NARROW_SHIFT) } else { self.0 }
    }
}
