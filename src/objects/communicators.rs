//! The table of communicators. A window or a file stands for the communicator that it was opened on.

use super::members::{Members, World};
use super::{Comm, EPOCHS};
use crate::abi::arguments::Scope;
use crate::abi::{Handle, Layout, Mpi, Shape, Topology};
use crate::ledger::{Ledger, scratch};
use crate::os::lock::Mutex;
use crate::sync::Batch;
use fpmpi_profile::ledger::layout::{Communicator, Fact, OTHER_COMMUNICATORS};
use fpmpi_profile::ledger::units::{Peer, SiteId};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

const MAX_ROWS: u64 = 256;
/// How many members of a group go into its key.
const SAMPLED_MEMBERS: u32 = 64;
const MAX_COUNTED_GROUPS: usize = 1 << 16;

pub static COMMUNICATORS: Communicators = Communicators {
    world: World::new(),
    table: Mutex::new(Table {
        by_handle: FxHashMap::with_hasher(FxBuildHasher),
        rows: 0,
        other_row: None,
        made_by_members: FxHashMap::with_hasher(FxBuildHasher),
    }),
    adopting: Mutex::new(()),
};

pub struct Communicators {
    pub world: World,
    table: Mutex<Table>,
    adopting: Mutex<()>,
}

struct Table {
    by_handle: FxHashMap<Scope, Arc<Comm>>,
    /// How many have a row of their own in the ledger, and the row that the others share.
    rows: u64,
    other_row: Option<&'static Communicator>,
    /// How many have been made for each set of members, of those that get their key from it.
    made_by_members: FxHashMap<u64, u64>,
}

/// How a communicator came to be.
#[derive(Default)]
pub struct Origin<'a> {
    pub routine: &'static str,
    pub site_id: SiteId,
    pub parent: Option<&'a Comm>,
    /// It was made inside another MPI call, and gets no row.
    pub is_internal: bool,
    pub layout: Option<Layout>,
}

struct Plan {
    key: u64,
    shape: Shape,
    members: Arc<Members>,
    topology: OnceLock<Topology>,
    is_like_world: bool,
    is_ours: bool,
    has_long_batches: bool,
}

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

fn sample(members: &Members, size: u32) -> u64 {
    hash((size, members.peers_of((0..size).step_by(size.div_ceil(SAMPLED_MEMBERS).max(1) as usize))))
}

/// Long batches cost less time and more memory. A program's main communicators are among the first that it makes, and
/// every member can tell those without a message.
fn has_long_batches(parent: &Comm, birth: u64) -> bool {
    parent.batch.is_long && birth < 4
}

impl Table {
    fn new_row(&mut self, ledger: &Ledger, plan: &Plan, origin: &Origin<'_>) -> &'static Communicator {
        if origin.is_internal || self.rows == MAX_ROWS {
            let other = *self.other_row.get_or_insert_with(scratch);
            other.id.set(OTHER_COMMUNICATORS);
            return other;
        }
        self.rows += 1;
        let parent = origin.parent.map(|parent| parent.row.id.get()).filter(|id| *id != OTHER_COMMUNICATORS);
        ledger.append_fact(&Fact::Communicator {
            id: self.rows as u32,
            key: plan.key,
            origin: origin.routine.to_owned(),
            origin_site_id: origin.site_id.0 as u32,
            parent: parent.unwrap_or(0) as u32,
            size: plan.shape.size,
            remote_size: plan.shape.inter.then_some(plan.shape.peers),
            cartesian: if let Some(Topology::Cartesian(axes)) = plan.topology.get() {
                Some(axes.clone())
            } else {
                None
            },
        });
        ledger.append(|row: &Communicator| row.id.set(self.rows))
    }
}

impl Communicators {
    fn register(&self, ledger: &Ledger, handle: Handle, plan: Plan, origin: &Origin<'_>) -> Arc<Comm> {
        let row = self.table.lock().new_row(ledger, &plan, origin);
        let Plan { key, shape, members, topology, is_like_world, is_ours, has_long_batches } = plan;
        let (batch, children) = (Batch::new(has_long_batches), 0.into());
        let comm = Arc::new(Comm {
            key,
            shape,
            members,
            topology,
            neighbours: OnceLock::new(),
            is_like_world,
            is_ours,
            batch,
            children,
            row,
        });
        self.insert(Scope::Comm(handle), comm.clone());
        comm
    }

    pub fn insert(&self, scope: Scope, comm: Arc<Comm>) {
        let replaced = self.table.lock().by_handle.insert(scope, comm);
        if replaced.is_some() {
            EPOCHS.of(scope.handle()).advance();
        }
    }

    /// Drops a handle that has been freed, unless another thread has been given it since.
    pub fn remove(&self, scope: Scope, comm: &Arc<Comm>) {
        let by_handle = &mut self.table.lock().by_handle;
        if by_handle.get(&scope).is_some_and(|known| Arc::ptr_eq(known, comm)) {
            by_handle.remove(&scope);
        }
        EPOCHS.of(scope.handle()).advance();
    }

    pub fn known(&self, scope: Scope) -> Option<Arc<Comm>> {
        self.table.lock().by_handle.get(&scope).cloned()
    }

    /// The communicators that have not been freed.
    pub fn all(&self) -> Vec<Arc<Comm>> {
        let by_handle = &self.table.lock().by_handle;
        by_handle.iter().filter(|(scope, _)| matches!(scope, Scope::Comm(_))).map(|(_, comm)| comm.clone()).collect()
    }

    pub fn register_predefined(&self, mpi: &'static Mpi, ledger: &Ledger) {
        self.world.initialized(mpi);
        let alone = Members::Strided { first: ledger.header.rank.get(), step: 0 };
        for (routine, handle, members) in
            [("MPI_COMM_WORLD", mpi.comm_world, Members::WORLD), ("MPI_COMM_SELF", mpi.comm_self, alone)]
        {
            if let Some(shape) = mpi.shape(handle) {
                let (key, members, is_like_world) = (hash(routine), members.into(), handle == mpi.comm_world);
                let plan = Plan {
                    key,
                    shape,
                    members,
                    topology: OnceLock::new(),
                    is_like_world,
                    is_ours: true,
                    has_long_batches: is_like_world,
                };
                self.register(ledger, handle, plan, &Origin { routine, ..Origin::default() });
            }
        }
    }

    /// Enters a duplicate. This asks MPI nothing, because that of `MPI_Comm_idup` cannot be used yet.
    pub fn register_duplicate(&self, ledger: &Ledger, handle: Handle, parent: &Comm, birth: u64, origin: &Origin<'_>) {
        let plan = Plan {
            key: hash((parent.key, birth)),
            shape: parent.shape,
            members: parent.members.clone(),
            topology: parent.topology.clone(),
            is_like_world: parent.is_like_world,
            is_ours: parent.is_ours,
            has_long_batches: has_long_batches(parent, birth),
        };
        self.register(ledger, handle, plan, origin);
    }

    /// Enters any other new communicator. `birth` is its constructor's number, if all of the parent called that.
    pub fn register_new(
        &self,
        mpi: &'static Mpi,
        ledger: &Ledger,
        handle: Handle,
        birth: Option<u64>,
        origin: &Origin<'_>,
    ) -> Option<Arc<Comm>> {
        let shape = mpi.shape(handle)?;
        let members = Members::of(mpi, &self.world, mpi.group(handle, shape.inter)?, shape.peers)?;
        let parent = origin.parent.filter(|parent| parent.is_ours && !shape.inter);
        let key = match parent.zip(birth) {
            Some((parent, birth)) => hash((parent.key, birth, members.peer_of(0))),
            None if shape.inter => {
                let local = Members::of(mpi, &self.world, mpi.group(handle, false)?, shape.size)?;
                self.key_by_members(sample(&members, shape.peers).wrapping_add(sample(&local, shape.size)))
            }
            None => self.key_by_members(sample(&members, shape.size)),
        };
        let has_long_batches = parent.zip(birth).is_some_and(|(parent, birth)| has_long_batches(parent, birth));
        let is_within_world = || !shape.inter && !members.peers_of(0..shape.size).contains(&Peer::OUTSIDE);
        let topology = origin
            .layout
            .and_then(|layout| mpi.topology(handle, shape, layout))
            .map_or_else(OnceLock::new, OnceLock::from);
        let is_ours = !origin.routine.is_empty() && (parent.is_some() || is_within_world());
        let plan =
            Plan { key, shape, members: members.into(), topology, is_like_world: false, is_ours, has_long_batches };
        Some(self.register(ledger, handle, plan, origin))
    }

    /// A key from who the members are, and how many communicators they have had before.
    fn key_by_members(&self, sample: u64) -> u64 {
        let counts = &mut self.table.lock().made_by_members;
        let count = counts.get(&sample).map_or(0, |count| count + 1);
        if count > 0 || counts.len() < MAX_COUNTED_GROUPS {
            counts.insert(sample, count);
        }
        hash((sample, count))
    }

    /// Enters a communicator that was made out of our sight: the parent of a spawned world, or one from a `PMPI_` call.
    pub fn adopt(&self, mpi: &'static Mpi, ledger: &Ledger, scope: Scope) -> Option<Arc<Comm>> {
        let Scope::Comm(handle) = scope else { return None };
        if handle == 0 || handle == mpi.comm_null {
            return None;
        }
        let _one_at_a_time = self.adopting.lock();
        self.known(scope).or_else(|| {
            if !mpi.is_communicator(handle) {
                return None;
            }
            let comm = self.register_new(mpi, ledger, handle, None, &Origin::default())?;
            comm.set_name(&mpi.comm_name(handle)?);
            Some(comm)
        })
    }
}
