//! One communicator: its members, its topology, and its batch of collectives.

use super::members::Members;
use super::neighbours::Neighbours;
use crate::abi::{Handle, Mpi, Shape, Topology};
use crate::os::stack::on_own_stack;
use crate::sync::{Batch, Membership};
use fpmpi_profile::ledger::layout::Communicator;
use fpmpi_profile::ledger::units::Peer;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct Comm {
    /// Every member derives the same key, without a message.
    pub key: u64,
    pub shape: Shape,
    /// Those of the remote group, on an intercommunicator.
    pub members: Arc<Members>,
    /// Taken from the constructor where that was seen. Open MPI lets a communicator half inherit its parent's topology,
    /// and crashes when asked about that.
    pub(super) topology: OnceLock<Topology>,
    pub(super) neighbours: OnceLock<Neighbours>,
    /// It is the world or a duplicate of it.
    pub is_like_world: bool,
    /// It is an intracommunicator within our world, and every member knows so.
    pub(super) is_ours: bool,
    pub batch: Batch,
    /// The constructors that have been called on it, by all of its members.
    pub(super) children: AtomicU64,
    pub row: &'static Communicator,
}

/// A member's coordinates, from the last axis to the first, each with its axis.
pub(super) fn coordinates(axes: &[(u32, bool)], rank: u32) -> impl Iterator<Item = (u32, (u32, bool))> {
    axes.iter().rev().scan(rank, |rest, &(extent, wraps)| {
        let coordinate = *rest % extent.max(1);
        *rest /= extent.max(1);
        Some((coordinate, (extent, wraps)))
    })
}

/// The 1-norm distance between two members of a Cartesian communicator.
fn distance(axes: &[(u32, bool)], from: u32, to: u32) -> u32 {
    let along = |((from, (extent, wraps)), (to, _)): ((u32, (u32, bool)), (u32, _))| {
        let direct = from.abs_diff(to);
        if wraps { direct.min(extent - direct) } else { direct }
    };
    coordinates(axes, from).zip(coordinates(axes, to)).map(along).sum()
}

impl Comm {
    fn member(&self, rank: i32) -> Option<u32> {
        u32::try_from(rank).ok().filter(|member| *member < self.shape.peers)
    }

    /// The peer of the ledger that any rank argument stands for.
    pub fn peer_of(&self, rank: i32) -> Peer {
        self.member(rank).map_or(Peer::NONE, |member| self.members.peer_of(member))
    }

    /// Whether its members can compare their collectives: there are several, and all are ranks of this world.
    pub fn has_sync_time(&self) -> bool {
        self.is_ours && self.shape.size > 1
    }

    pub fn with_membership<T>(&self, action: impl FnOnce(&Membership<'_>) -> T) -> T {
        let (Shape { rank: member, size, .. }, id) = (self.shape, self.row.id.get() as u32);
        action(&Membership {
            key: self.key,
            id,
            member,
            size,
            world_rank_of: &|member| self.members.peer_of(member).0 as u32,
        })
    }

    /// Numbers a constructor that all members call.
    pub fn next_birth(&self) -> u64 {
        self.children.fetch_add(1, Relaxed)
    }

    pub fn set_name(&self, name: &str) {
        let mut bytes = name.bytes().chain(std::iter::repeat(0));
        for word in self.row.name.iter() {
            word.set(u64::from_le_bytes([(); 8].map(|()| bytes.next().unwrap_or(0))));
        }
    }

    /// Notes how far away, on the declared topology, a destination is.
    pub fn note_distance(&self, rank: i32) {
        if let (Some(Topology::Cartesian(axes)), Some(member)) = (self.topology.get(), self.member(rank)) {
            self.row.distance.0.fetch_max(u64::from(distance(axes, self.shape.rank, member)) + 1, Relaxed);
        }
    }

    /// The peer at the other end of block `index` of a neighbourhood collective; `None` past the last.
    pub fn neighbour(&self, index: usize, outgoing: bool, mpi: &Mpi, handle: Handle) -> Option<Peer> {
        let ask = || mpi.layout(handle).and_then(|layout| mpi.topology(handle, self.shape, layout)).unwrap_or_default();
        let find = || Neighbours::of(self, self.topology.get_or_init(ask), mpi, handle);
        let all = self.neighbours.get().unwrap_or_else(|| on_own_stack(|| self.neighbours.get_or_init(find)));
        if outgoing { &all.destinations } else { &all.sources }.get(index).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::distance;

    #[test]
    fn distance_wraps_only_on_periodic_axes() {
        let axes = [(4, true), (3, false), (5, true)];
        let rank = |x: u32, y: u32, z: u32| (x * 3 + y) * 5 + z;
        assert_eq!(distance(&axes, rank(0, 0, 0), rank(3, 0, 4)), 2);
        assert_eq!(distance(&axes, rank(0, 0, 0), rank(2, 2, 2)), 6);
        assert_eq!(distance(&axes, rank(1, 1, 1), rank(1, 1, 1)), 0);
    }
}
