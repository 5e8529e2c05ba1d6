//! Who is at the other end of each block of a neighbourhood collective.

use super::comm::{Comm, coordinates};
use crate::abi::{Handle, Mpi, Topology};
use crate::os::lock::Mutex;
use fpmpi_profile::ledger::units::Peer;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Peers of the ledger, in the order of the blocks; `Peer::NONE` stands for `MPI_PROC_NULL`.
#[derive(Default)]
pub struct Neighbours {
    pub sources: Vec<Peer>,
    pub destinations: Vec<Peer>,
}

/// The peers and bytes of the blocks that a persistent neighbourhood collective sends at each start, by its request.
/// The program's arrays may be gone by then. An entry stays until MPI reuses the handle for another such request.
pub static PERSISTENT_BLOCKS: Mutex<FxHashMap<Handle, Vec<(Peer, u64)>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// Each axis has two blocks: for the member below, and then the one above.
fn on_grid(axes: &[(u32, bool)], rank: u32) -> Vec<Option<u32>> {
    let (mut from_last, mut stride) = (Vec::new(), 1);
    for (at, (extent, wraps)) in coordinates(axes, rank) {
        let above = Some(at + 1).filter(|&above| above < extent).or(wraps.then_some(0));
        let below = at.checked_sub(1).or(wraps.then(|| extent.saturating_sub(1)));
        from_last.extend([above, below].map(|other| Some(rank - at * stride + other? * stride)));
        stride *= extent;
    }
    from_last.into_iter().rev().collect()
}

impl Neighbours {
    pub(super) fn of(comm: &Comm, topology: &Topology, mpi: &Mpi, handle: Handle) -> Self {
        match topology {
            Topology::None => Self::default(),
            Topology::Cartesian(axes) => {
                let peer_of = |member: Option<u32>| member.map_or(Peer::NONE, |member| comm.members.peer_of(member));
                let peers: Vec<_> = on_grid(axes, comm.shape.rank).into_iter().map(peer_of).collect();
                Self { sources: peers.clone(), destinations: peers }
            }
            Topology::Graph { .. } => {
                let ranks = mpi.graph_neighbours(handle, comm.shape.rank, topology.degrees()).unwrap_or_default();
                let [sources, destinations] = ranks.map(|ranks| ranks.iter().map(|&rank| comm.peer_of(rank)).collect());
                Self { sources, destinations }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::on_grid;

    #[test]
    fn blocks_go_by_axis_and_wrap_only_where_it_is_periodic() {
        let axes = [(3, true), (1, true), (4, false)];
        assert_eq!(on_grid(&axes, 0), [Some(8), Some(4), Some(0), Some(0), None, Some(1)]);
        assert_eq!(on_grid(&axes, 11), [Some(7), Some(3), Some(11), Some(11), Some(10), None]);
    }
}
