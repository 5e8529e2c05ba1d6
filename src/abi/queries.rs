//! Local questions to the MPI library. A handle given here is one that the program uses at that moment.

use super::arguments::Datatype;
use super::constants::Constants;
use super::status::{Room, Status};
use super::{Handle, HandleCell, Mpi, pmpi};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A process's place in a communicator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub rank: u32,
    pub size: u32,
    /// The size of the group that ranks in arguments refer to: the remote one of an intercommunicator.
    pub peers: u32,
    pub inter: bool,
}

/// A kind of topology.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Cartesian,
    Graph,
    Distributed,
}

#[derive(Clone, Debug, Default)]
pub enum Topology {
    #[default]
    None,
    /// The extent of each dimension, and whether it wraps around.
    Cartesian(Vec<(u32, bool)>),
    Graph {
        sources: u32,
        destinations: u32,
    },
}

impl Topology {
    /// How many blocks a neighbourhood collective receives, and how many it sends.
    pub fn degrees(&self) -> (u32, u32) {
        match self {
            Self::None => (0, 0),
            Self::Cartesian(axes) => (2 * axes.len() as u32, 2 * axes.len() as u32),
            Self::Graph { sources, destinations } => (*sources, *destinations),
        }
    }
}

/// Calls a query whose last argument is the `int *` for its answer.
macro_rules! ask {
    ($mpi:expr, $name:ident($($argument:expr),*)) => {{
        let mut answer: c_int = 0;
        // SAFETY: the handles are valid, and the answer has room.
        unsafe { pmpi!($mpi, $name($($argument,)* &raw mut answer)) }.map(|()| answer)
    }};
}

impl Mpi {
    pub fn is_initialized(&self) -> bool {
        ask!(self, Initialized()).is_some_and(|flag| flag != 0)
    }

    pub fn is_finalized(&self) -> bool {
        ask!(self, Finalized()).is_some_and(|flag| flag != 0)
    }

    pub fn is_thread_multiple(&self) -> bool {
        ask!(self, Query_thread()).is_none_or(|level| level == self.constants.thread_multiple)
    }

    pub fn error_class(&self, code: c_int) -> Option<c_int> {
        ask!(self, Error_class(code))
    }

    pub fn type_size(&self, datatype: Datatype) -> u64 {
        let mut size = 0i64;
        // SAFETY: a call has just succeeded with this datatype.
        unsafe { pmpi!(self, Type_size_x(datatype.0, &raw mut size)) };
        size.max(0) as u64
    }

    /// The status of a request that has completed, without freeing it.
    pub fn finished_status<'a>(&'a self, request: Handle, room: &'a Room) -> Option<Status<'a>> {
        let mut flag: c_int = 0;
        // SAFETY: the request is the program's and active, and both outputs have room.
        unsafe { pmpi!(self, Request_get_status(request, &raw mut flag, room.address())) }?;
        (flag != 0).then(|| Status::in_room(self, room))
    }

    pub fn shape(&self, comm: Handle) -> Option<Shape> {
        let inter = ask!(self, Comm_test_inter(comm))? != 0;
        let (rank, size) = (ask!(self, Comm_rank(comm))? as u32, ask!(self, Comm_size(comm))? as u32);
        let peers = if inter { ask!(self, Comm_remote_size(comm))? as u32 } else { size };
        Some(Shape { rank, size, peers, inter })
    }

    pub fn layout(&self, comm: Handle) -> Option<Layout> {
        let kind = ask!(self, Topo_test(comm))?;
        let Constants { cart, graph, dist_graph, .. } = self.constants;
        let layouts = [(cart, Layout::Cartesian), (graph, Layout::Graph), (dist_graph, Layout::Distributed)];
        layouts.into_iter().find_map(|(constant, layout)| (constant == kind).then_some(layout))
    }

    pub fn topology(&self, comm: Handle, shape: Shape, layout: Layout) -> Option<Topology> {
        if layout == Layout::Cartesian {
            let dimensions = ask!(self, Cartdim_get(comm))? as usize;
            let [mut extents, mut periods, mut place] = [(); 3].map(|()| vec![0 as c_int; dimensions + 1]);
            // SAFETY: each array has room for every dimension.
            unsafe {
                pmpi!(self, Cart_get(comm, dimensions, extents.as_mut_ptr(), periods.as_mut_ptr(), place.as_mut_ptr()))
            }?;
            Some(Topology::Cartesian((0..dimensions).map(|axis| (extents[axis] as u32, periods[axis] != 0)).collect()))
        } else if layout == Layout::Graph {
            let neighbours = ask!(self, Graph_neighbors_count(comm, shape.rank))? as u32;
            Some(Topology::Graph { sources: neighbours, destinations: neighbours })
        } else {
            let (mut sources, mut destinations) = (0u32, 0u32);
            ask!(self, Dist_graph_neighbors_count(comm, &raw mut sources, &raw mut destinations))?;
            Some(Topology::Graph { sources, destinations })
        }
    }

    /// The sources and destinations of a member of a graph topology, which has these [`Topology::degrees`].
    pub fn graph_neighbours(&self, comm: Handle, rank: u32, (ins, outs): (u32, u32)) -> Option<[Vec<c_int>; 2]> {
        let mut arrays = [ins, outs, ins, outs].map(|degree| vec![0 as c_int; degree as usize]);
        let [sources, destinations, in_weights, out_weights] = arrays.each_mut().map(|array| array.as_mut_ptr());
        let is_distributed = self.layout(comm)? == Layout::Distributed;
        // SAFETY: each array has the room that is given for it.
        unsafe {
            if is_distributed {
                pmpi!(self, Dist_graph_neighbors(comm, ins, sources, in_weights, outs, destinations, out_weights))
            } else {
                pmpi!(self, Graph_neighbors(comm, rank, ins, sources))
            }
        }?;
        let [sources, destinations, ..] = arrays;
        Some(if is_distributed { [sources, destinations] } else { [sources.clone(), sources] })
    }

    pub fn comm_name(&self, comm: Handle) -> Option<String> {
        let mut name = [0u8; 512];
        ask!(self, Comm_get_name(comm, name.as_mut_ptr()))?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    pub fn was_spawned(&self) -> bool {
        let mut parent = HandleCell::default();
        // SAFETY: the cell has room for a handle.
        unsafe { pmpi!(self, Comm_get_parent(&raw mut parent)) }.is_some() && parent.handle(self) != self.comm_null
    }

    pub fn group(&'static self, comm: Handle, remote: bool) -> Option<Group> {
        let mut group = HandleCell::default();
        // SAFETY: the cell has room for a handle.
        unsafe {
            if remote {
                pmpi!(self, Comm_remote_group(comm, &raw mut group))
            } else {
                pmpi!(self, Comm_group(comm, &raw mut group))
            }
        }?;
        Some(Group { mpi: self, handle: group.handle(self) })
    }

    /// The processes that were started together, for a program without `MPI_COMM_WORLD`.
    pub fn world_of_session(&'static self, session: Handle) -> Option<Group> {
        let mut group = HandleCell::default();
        // SAFETY: the session is open, and the cell has room for a handle.
        unsafe { pmpi!(self, Group_from_session_pset(session, c"mpi://WORLD".as_ptr(), &raw mut group)) }?;
        Some(Group { mpi: self, handle: group.handle(self) })
    }

    /// The added barrier of `FPMPI_SYNC_METHOD=barrier`: our only call on a communicator of the program's.
    pub fn barrier(&self, comm: Handle) {
        // SAFETY: the program is entering a collective on this communicator.
        unsafe { pmpi!(self, Barrier(comm)) };
    }
}

/// Set once MPI can take no more calls.
static GROUPS_ABANDONED: AtomicBool = AtomicBool::new(false);

/// Our own reference to a group, which outlives its communicator.
pub struct Group {
    mpi: &'static Mpi,
    handle: Handle,
}

impl Group {
    pub fn rank_and_size(&self) -> Option<(u32, u32)> {
        Some((ask!(self.mpi, Group_rank(self.handle))? as u32, ask!(self.mpi, Group_size(self.handle))? as u32))
    }

    /// The ranks in `other` of these members, which must exist; `None` for one that is not in it.
    pub fn translate(&self, ranks: &[u32], other: &Group) -> Vec<Option<u32>> {
        let mut translated = vec![-1 as c_int; ranks.len()];
        let (from, to) = (ranks.as_ptr(), translated.as_mut_ptr());
        // SAFETY: we hold both groups, and both arrays have that length.
        unsafe { pmpi!(self.mpi, Group_translate_ranks(self.handle, ranks.len(), from, other.handle, to)) };
        translated.into_iter().map(|rank| u32::try_from(rank).ok()).collect()
    }

    /// From now on a group that is dropped is left to MPI.
    pub fn abandon_all() {
        GROUPS_ABANDONED.store(true, Relaxed);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let mut group = HandleCell::holding(self.mpi, self.handle);
        if !GROUPS_ABANDONED.load(Relaxed) {
            // SAFETY: the reference is ours, and MPI is still running.
            unsafe { pmpi!(self.mpi, Group_free(&raw mut group)) };
        }
    }
}
