//! The table of communicators. A window or a file stands for the communicator that it was opened on.

use super::batch::Batch;
use super::members::Members;
use crate::abi::arguments::Scope;
use crate::abi::{Handle, Layout, Mpi, Shape, Topology};
use crate::job::settle;
use crate::record::ledger::scratch;
use crate::record::{COMM_EPOCH, EPOCH, Recorder};
use fpmpi_profile::ledger::layout::{Communicator, Fact, OTHER_COMMUNICATORS, peer};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

const MAX_ROWS: u64 = 256;
/// How many members of a group go into its key.
const SAMPLED_MEMBERS: u32 = 64;
const MAX_COUNTED_GROUPS: usize = 1 << 16;

static TABLE: Mutex<FxHashMap<Scope, Arc<Comm>>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

pub struct Comm {
    /// Every member derives the same key, without a message.
    pub key: u64,
    /// Unique in the process.
    pub serial: u64,
    pub shape: Shape,
    /// Those of the remote group, on an intercommunicator.
    pub members: Arc<Members>,
    /// Taken from the constructor where that was seen. Open MPI lets a communicator half inherit its parent's topology,
    /// and crashes when asked about that.
    topology: OnceLock<Topology>,
    /// It is the world or a duplicate of it.
    pub is_like_world: bool,
    /// It is an intracommunicator within our world, and every member knows so.
    is_ours: bool,
    /// Its members take part in batches and added barriers.
    pub settles: bool,
    pub has_stopped_settling: AtomicBool,
    pub batch: Batch,
    /// The constructors that have been called on it, by all of its members.
    children: AtomicU64,
    pub row: &'static Communicator,
}

/// How a communicator came to be.
#[derive(Default)]
pub struct Origin<'a> {
    pub routine: &'static str,
    pub cell: u64,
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
}

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

fn new_row(recorder: &Recorder, plan: &Plan, origin: &Origin<'_>) -> &'static Communicator {
    static ROWS: Mutex<u64> = Mutex::new(0);
    static OTHER: OnceLock<&Communicator> = OnceLock::new();
    let mut rows = ROWS.lock();
    if origin.is_internal || *rows == MAX_ROWS {
        let other = *OTHER.get_or_init(scratch);
        other.id.set(OTHER_COMMUNICATORS);
        return other;
    }
    *rows += 1;
    recorder.ledger.state(&Fact::Communicator {
        id: *rows as u32,
        key: plan.key,
        origin: origin.routine.to_owned(),
        origin_site_id: origin.cell as u32,
        parent: origin.parent.map(|parent| parent.row.id.get()).filter(|id| *id != OTHER_COMMUNICATORS).unwrap_or(0)
            as u32,
        size: plan.shape.size,
        remote_size: plan.shape.inter.then_some(plan.shape.peers),
        cartesian: if let Some(Topology::Cartesian(axes)) = plan.topology.get() { Some(axes.clone()) } else { None },
    });
    recorder.ledger.append(|row: &Communicator| row.id.set(*rows))
}

fn register(recorder: &Recorder, handle: Handle, plan: Plan, origin: &Origin<'_>) -> Arc<Comm> {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    let row = new_row(recorder, &plan, origin);
    let Plan { key, shape, members, topology, is_like_world, is_ours } = plan;
    let comm = Arc::new(Comm {
        key,
        serial: SERIAL.fetch_add(1, Relaxed),
        shape,
        members,
        topology,
        is_like_world,
        is_ours,
        settles: is_ours && shape.size > 1 && settle::is_open(),
        has_stopped_settling: false.into(),
        batch: Batch::default(),
        children: 0.into(),
        row,
    });
    insert(Scope::Comm(handle), comm.clone());
    comm
}

fn forget_handles() {
    COMM_EPOCH.advance();
    EPOCH.advance();
}

pub fn insert(scope: Scope, comm: Arc<Comm>) {
    let replaced = TABLE.lock().insert(scope, comm);
    if replaced.is_some() {
        forget_handles();
    }
}

/// Drops a handle that has been freed, unless another thread has been given it since.
pub fn remove(scope: Scope, comm: &Arc<Comm>) {
    let mut table = TABLE.lock();
    if table.get(&scope).is_some_and(|known| Arc::ptr_eq(known, comm)) {
        table.remove(&scope);
    }
    forget_handles();
}

pub fn known(scope: Scope) -> Option<Arc<Comm>> {
    TABLE.lock().get(&scope).cloned()
}

/// The communicators that have not been freed.
pub fn all() -> Vec<Arc<Comm>> {
    TABLE.lock().iter().filter(|(scope, _)| matches!(scope, Scope::Comm(_))).map(|(_, comm)| comm.clone()).collect()
}

pub fn register_predefined(recorder: &Recorder) {
    let (mpi, rank) = (recorder.mpi, recorder.ledger.header.rank.get());
    let alone = Members::Strided { first: rank, step: 0 };
    for (routine, handle, members) in
        [("MPI_COMM_WORLD", mpi.comm_world, Members::WORLD), ("MPI_COMM_SELF", mpi.comm_self, alone)]
    {
        if let Some(shape) = mpi.shape(handle) {
            let (key, members, is_like_world) = (hash(routine), members.into(), handle == mpi.comm_world);
            let plan = Plan { key, shape, members, topology: OnceLock::new(), is_like_world, is_ours: true };
            register(recorder, handle, plan, &Origin { routine, ..Origin::default() });
        }
    }
}

/// Enters a duplicate. This asks MPI nothing, because that of `MPI_Comm_idup` cannot be used yet.
pub fn register_duplicate(recorder: &Recorder, handle: Handle, parent: &Comm, birth: u64, origin: &Origin<'_>) {
    let plan = Plan {
        key: hash((parent.key, birth)),
        shape: parent.shape,
        members: parent.members.clone(),
        topology: parent.topology.clone(),
        is_like_world: parent.is_like_world,
        is_ours: parent.is_ours,
    };
    register(recorder, handle, plan, origin);
}

/// Enters any other new communicator. `birth` is its constructor's number, if all of the parent called that.
pub fn register_new(recorder: &Recorder, handle: Handle, birth: Option<u64>, origin: &Origin<'_>) -> Option<Arc<Comm>> {
    let mpi = recorder.mpi;
    let shape = mpi.shape(handle)?;
    let members = Members::of(mpi, mpi.group(handle, shape.inter)?, shape.peers)?;
    let parent = origin.parent.filter(|parent| parent.is_ours && !shape.inter);
    let key = match parent.zip(birth) {
        Some((parent, birth)) => hash((parent.key, birth, members.world_rank(0))),
        None if shape.inter => {
            let local = Members::of(mpi, mpi.group(handle, false)?, shape.size)?;
            key_by_members(sample(&members, shape.peers).wrapping_add(sample(&local, shape.size)))
        }
        None => key_by_members(sample(&members, shape.size)),
    };
    let is_within_world = || !shape.inter && !members.world_ranks(0..shape.size).contains(&peer::OUTSIDE);
    let topology =
        origin.layout.and_then(|layout| mpi.topology(handle, shape, layout)).map_or_else(OnceLock::new, OnceLock::from);
    let is_ours = !origin.routine.is_empty() && (parent.is_some() || is_within_world());
    let plan = Plan { key, shape, members: members.into(), topology, is_like_world: false, is_ours };
    Some(register(recorder, handle, plan, origin))
}

fn sample(members: &Members, size: u32) -> u64 {
    hash((size, members.world_ranks((0..size).step_by(size.div_ceil(SAMPLED_MEMBERS).max(1) as usize))))
}

/// A key from who the members are, and how many communicators they have had before.
fn key_by_members(sample: u64) -> u64 {
    static COUNTS: Mutex<FxHashMap<u64, u64>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
    let mut counts = COUNTS.lock();
    let count = counts.get(&sample).map_or(0, |count| count + 1);
    if count > 0 || counts.len() < MAX_COUNTED_GROUPS {
        counts.insert(sample, count);
    }
    hash((sample, count))
}

/// Enters a communicator that was made out of our sight: the parent of a spawned world, or one from a `PMPI_` call.
pub fn adopt(recorder: &Recorder, scope: Scope) -> Option<Arc<Comm>> {
    static ADOPTING: Mutex<()> = Mutex::new(());
    let Scope::Comm(handle) = scope else { return None };
    if handle == 0 || handle == recorder.mpi.comm_null {
        return None;
    }
    let _one_at_a_time = ADOPTING.lock();
    known(scope).or_else(|| {
        let comm = register_new(recorder, handle, None, &Origin::default())?;
        comm.set_name(&recorder.mpi.comm_name(handle)?);
        Some(comm)
    })
}

/// A member's coordinates, from the last axis to the first, each with its axis.
fn coordinates(axes: &[(u32, bool)], rank: u32) -> impl Iterator<Item = (u32, (u32, bool))> {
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
    pub fn world_rank(&self, rank: i32) -> u64 {
        self.member(rank).map_or(peer::NONE, |member| self.members.world_rank(member))
    }

    /// Numbers a constructor that all members call.
    pub fn next_birth(&self) -> u64 {
        self.children.fetch_add(1, Relaxed)
    }

    pub fn set_name(&self, name: &str) {
        let mut bytes = name.bytes().chain(std::iter::repeat(0));
        self.row.name.iter().for_each(|word| word.set(u64::from_le_bytes([(); 8].map(|()| bytes.next().unwrap_or(0)))));
    }

    /// Notes how far away, on the declared topology, a destination is.
    pub fn note_distance(&self, rank: i32) {
        if let (Some(Topology::Cartesian(axes)), Some(member)) = (self.topology.get(), self.member(rank)) {
            self.row.distance.0.fetch_max(u64::from(distance(axes, self.shape.rank, member)) + 1, Relaxed);
        }
    }

    /// Whether block `index` of a neighbourhood collective has a process at its other end; `None` past the last.
    pub fn has_neighbour(&self, index: usize, outgoing: bool, mpi: &Mpi, handle: Handle) -> Option<bool> {
        match self.topology.get_or_init(|| {
            mpi.layout(handle).and_then(|layout| mpi.topology(handle, self.shape, layout)).unwrap_or_default()
        }) {
            Topology::None => None,
            Topology::Graph { sources, destinations } => {
                (index < *if outgoing { destinations } else { sources } as usize).then_some(true)
            }
            // Each axis has two blocks: for the neighbour below, then the one above.
            Topology::Cartesian(axes) => {
                let from_last = axes.len().checked_sub(index / 2 + 1)?;
                let (coordinate, (extent, wraps)) = coordinates(axes, self.shape.rank).nth(from_last)?;
                Some(wraps || if index.is_multiple_of(2) { coordinate > 0 } else { coordinate + 1 < extent })
            }
        }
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
