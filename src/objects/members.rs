//! Which world rank each member of a communicator is.

use crate::abi::{Group, Handle, Mpi};
use crate::os::lock::Mutex;
use fpmpi_profile::ledger::units::Peer;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Where the group of the whole world comes from.
pub struct World(Mutex<Sources>);

struct Sources {
    /// That of `MPI_COMM_WORLD`, if the program has one.
    group: Option<Arc<Group>>,
    sessions: Vec<Handle>,
}

impl World {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Sources { group: None, sessions: Vec::new() }))
    }

    pub(super) fn initialized(&self, mpi: &'static Mpi) {
        self.0.lock().group = mpi.group(mpi.comm_world, false).map(Arc::new);
    }

    pub fn open_session(&self, session: Handle) {
        self.0.lock().sessions.push(session);
    }

    /// The answer is whether MPI is now wholly unused.
    pub fn close_session(&self, session: Handle) -> bool {
        let mut world = self.0.lock();
        world.sessions.retain(|open| *open != session);
        world.sessions.is_empty() && world.group.is_none()
    }
}

pub enum Members {
    /// Member i is world rank `first + i * step`.
    Strided {
        first: u64,
        step: u64,
    },
    Listed(Vec<Peer>),
    /// Translated when first named, so a rank pays only for the members that it talks to.
    Lazy {
        group: Group,
        world: Arc<Group>,
        known: Mutex<FxHashMap<u32, Peer>>,
    },
}

fn as_peer(rank: Option<u32>) -> Peer {
    rank.map_or(Peer::OUTSIDE, Peer::of_rank)
}

impl Members {
    pub const WORLD: Self = Self::Strided { first: 0, step: 1 };

    /// The `size` members of a group.
    pub fn of(mpi: &'static Mpi, world: &World, group: Group, size: u32) -> Option<Self> {
        let (world, session) = {
            let world = world.0.lock();
            (world.group.clone(), world.sessions.first().copied())
        };
        // A session cannot be finalized while we hold a group of it, so with one open all is translated at once.
        let Some(session) = session else { return Some(Self::Lazy { group, world: world?, known: Mutex::default() }) };
        let world = world.or_else(|| mpi.world_of_session(session).map(Arc::new))?;
        Some(Self::from_list(group.translate(&Vec::from_iter(0..size), &world).into_iter().map(as_peer).collect()))
    }

    fn from_list(ranks: Vec<Peer>) -> Self {
        let first = ranks.first().map_or(0, |first| first.0);
        let strided = Self::Strided { first, step: ranks.get(1).map_or(0, |second| second.0.wrapping_sub(first)) };
        if (0..).zip(&ranks).all(|(member, rank)| strided.peer_of(member) == *rank) {
            strided
        } else {
            Self::Listed(ranks)
        }
    }

    /// The peer of the ledger that an existing member is.
    pub fn peer_of(&self, member: u32) -> Peer {
        match self {
            Self::Strided { first, step } => Peer(first.wrapping_add(step.wrapping_mul(member.into()))),
            Self::Listed(ranks) => ranks.get(member as usize).copied().unwrap_or(Peer::NONE),
            Self::Lazy { group, world, known } => {
                let cached = known.lock().get(&member).copied();
                cached.unwrap_or_else(|| {
                    *known.lock().entry(member).or_insert(as_peer(group.translate(&[member], world)[0]))
                })
            }
        }
    }

    /// The peers of some members, without remembering them.
    pub fn peers_of(&self, members: impl Iterator<Item = u32>) -> Vec<Peer> {
        match self {
            Self::Lazy { group, world, .. } => {
                group.translate(&Vec::from_iter(members), world).into_iter().map(as_peer).collect()
            }
            _ => members.map(|member| self.peer_of(member)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_kept_only_if_it_has_no_stride() {
        for (ranks, is_listed) in
            [(vec![9, 6, 3, 0], false), (vec![4], false), (vec![0, 1, 3], true), (vec![2, Peer::OUTSIDE.0, 3], true)]
        {
            let ranks: Vec<_> = ranks.into_iter().map(Peer).collect();
            let members = Members::from_list(ranks.clone());
            assert_eq!(matches!(members, Members::Listed(_)), is_listed, "{ranks:?}");
            assert_eq!(members.peers_of(0..ranks.len() as u32), ranks);
        }
    }
}
