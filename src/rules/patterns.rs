//! The byte rules of the collectives. An argument that the standard ignores at a rank is never looked at there.

use super::{Data, data};
use crate::abi::Shape;
use crate::abi::arguments::{Buffer, Datatype};
use crate::abi::blocks::{Counts, CountsArgument};
use crate::abi::constants::Constants;
use crate::record::Volume;
use fpmpi_profile::ledger::units::Peer;

/// What a rule may ask about the call.
pub trait Context {
    fn shape(&self) -> Shape;
    fn constants(&self) -> &Constants;
    fn size_of(&self, datatype: Datatype) -> u64;
    fn measure<'a>(&self, counts: CountsArgument<'a>) -> Counts<'a>;
    fn datatype_at(&self, counts: Counts<'_>, index: usize) -> Datatype;
    /// The peer at the other end of block `index` of a neighbourhood collective; `None` past the last.
    fn neighbour(&self, index: usize, outgoing: bool) -> Option<Peer>;

    #[inline(always)]
    fn bytes(&self, data: Data) -> u64 {
        data.bytes_by(|datatype| self.size_of(datatype))
    }

    /// The same, for data of the pattern's own datatype.
    fn own_bytes(&self, data: Data) -> u64 {
        self.bytes(data)
    }

    #[inline(always)]
    fn is_in_place(&self, buffer: Buffer) -> bool {
        buffer.0 == self.constants().in_place
    }

    #[inline(always)]
    fn role(&self, root: i32) -> Role {
        match self.shape() {
            Shape { inter: false, rank, .. } if root as u32 == rank => Role::Root,
            Shape { inter: true, .. } if root == self.constants().root => Role::RemoteRoot,
            Shape { inter: true, .. } if root == self.constants().proc_null => Role::Bystander,
            _ => Role::Leaf,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Root,
    /// The root on an intercommunicator, which has no block of its own.
    RemoteRoot,
    /// Another process of that root's group.
    Bystander,
    Leaf,
}

/// A block for each process.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    Same(Data),
    Each(CountsArgument<'a>, Datatype),
    /// Each has a datatype of its own, which the counts come with.
    Mixed(CountsArgument<'a>),
}

pub fn same(count: i64, datatype: Datatype) -> Blocks<'static> {
    Blocks::Same(data(count, datatype))
}

pub fn each(counts: CountsArgument<'_>, datatype: Datatype) -> Blocks<'_> {
    Blocks::Each(counts, datatype)
}

pub fn mixed(counts: CountsArgument<'_>) -> Blocks<'_> {
    Blocks::Mixed(counts)
}

impl Blocks<'_> {
    /// The bytes of the blocks with these indices. The datatype of an empty one may be anything, so it is not looked at.
    fn bytes(self, context: &impl Context, indices: impl IntoIterator<Item = usize>) -> impl Iterator<Item = u64> {
        let (counts, count, datatype) = match self {
            Self::Same(data) => (None, data.count, Some(data.datatype)),
            Self::Each(counts, datatype) => (Some(context.measure(counts)), 0, Some(datatype)),
            Self::Mixed(counts) => (Some(context.measure(counts)), 0, None),
        };
        let mut common_size = None;
        indices.into_iter().map(move |index| {
            let count = counts.map_or(count, |counts| counts.get(index)).max(0) as u64;
            count.wrapping_mul(match (datatype, counts) {
                (Some(datatype), _) if count > 0 => *common_size.get_or_insert_with(|| context.size_of(datatype)),
                (None, Some(counts)) if count > 0 => context.size_of(context.datatype_at(counts, index)),
                _ => 0,
            })
        })
    }

    fn own(self, context: &impl Context) -> u64 {
        self.sum(context, [context.shape().rank as usize])
    }

    fn total(self, context: &impl Context, blocks: u32) -> u64 {
        match self {
            Self::Same(data) => context.bytes(data).wrapping_mul(blocks.into()),
            _ => self.sum(context, 0..blocks as usize),
        }
    }

    fn sum(self, context: &impl Context, indices: impl IntoIterator<Item = usize>) -> u64 {
        self.bytes(context, indices).fold(0, u64::wrapping_add)
    }

    fn of_all_peers(self, context: &impl Context) -> u64 {
        self.total(context, context.shape().peers)
    }

    /// Whether something comes from every other process.
    fn are_all_filled(self, context: &impl Context) -> bool {
        let Shape { rank, peers, .. } = context.shape();
        match self {
            Self::Same(data) => context.bytes(data) > 0,
            _ => self.bytes(context, (0..peers as usize).filter(|peer| *peer != rank as usize)).all(|bytes| bytes > 0),
        }
    }
}

pub trait Pattern: Copy {
    /// `None` for a routine that moves no data.
    fn volume(self, context: &impl Context) -> Option<Volume>;

    /// The peer and bytes of each block that a neighbourhood collective sends.
    #[inline(always)]
    fn blocks_sent(self, _context: &impl Context) -> impl Iterator<Item = (Peer, u64)> {
        std::iter::empty()
    }

    /// Whether this rank cannot leave before all have entered. Asked only of the synchronizing routines.
    #[inline(always)]
    fn hears_from_all(self, _context: &impl Context, volume: Volume) -> bool {
        volume.received > 0
    }

    #[inline(always)]
    fn root(self) -> Option<i32> {
        None
    }

    /// The datatype that the rule most often asks about.
    #[inline(always)]
    fn datatype(self) -> Option<Datatype> {
        None
    }

    /// Whether a rank that waits away from the root is likely to be waiting for the root.
    #[inline(always)]
    fn waits_for_root(self) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub struct Barrier;

impl Pattern for Barrier {
    #[inline(always)]
    fn volume(self, _: &impl Context) -> Option<Volume> {
        None
    }

    #[inline(always)]
    fn hears_from_all(self, _: &impl Context, _: Volume) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub struct Broadcast(pub i32, pub Data);

impl Pattern for Broadcast {
    #[inline(always)]
    fn datatype(self) -> Option<Datatype> {
        Some(self.1.datatype)
    }

    #[inline(always)]
    fn volume(self, context: &impl Context) -> Option<Volume> {
        Some(match context.role(self.0) {
            Role::Root | Role::RemoteRoot => Volume::sending(context.own_bytes(self.1), 0),
            Role::Bystander => Volume::unbinned(0),
            Role::Leaf => Volume::unbinned(context.own_bytes(self.1)),
        })
    }

    #[inline(always)]
    fn root(self) -> Option<i32> {
        Some(self.0)
    }
}

#[derive(Clone, Copy)]
pub struct Scatter<'a> {
    pub root: i32,
    pub all: Blocks<'a>,
    pub own: Data,
    pub recvbuf: Buffer,
}

impl Pattern for Scatter<'_> {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let from_root = |received| Volume::sending(self.all.of_all_peers(context), received);
        Some(match context.role(self.root) {
            Role::Root if context.is_in_place(self.recvbuf) => from_root(self.all.own(context)),
            Role::Root => from_root(context.bytes(self.own)),
            Role::RemoteRoot => from_root(0),
            Role::Bystander => Volume::unbinned(0),
            Role::Leaf => Volume::unbinned(context.bytes(self.own)),
        })
    }

    fn root(self) -> Option<i32> {
        Some(self.root)
    }
}

/// Without a root, every rank gathers.
#[derive(Clone, Copy)]
pub struct Gather<'a> {
    pub root: Option<i32>,
    pub sendbuf: Buffer,
    pub own: Data,
    pub all: Blocks<'a>,
}

impl Pattern for Gather<'_> {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let gathering = |sent| Volume::sending(sent, self.all.of_all_peers(context));
        Some(match self.root.map_or(Role::Root, |root| context.role(root)) {
            Role::Root if context.is_in_place(self.sendbuf) => gathering(self.all.own(context)),
            Role::Root => gathering(context.bytes(self.own)),
            Role::RemoteRoot => gathering(0),
            Role::Bystander => Volume::sending(0, 0),
            Role::Leaf => Volume::sending(context.bytes(self.own), 0),
        })
    }

    fn hears_from_all(self, context: &impl Context, _: Volume) -> bool {
        self.all.are_all_filled(context)
    }

    fn root(self) -> Option<i32> {
        self.root
    }
}

/// The send buffer, the blocks sent and the blocks received.
#[derive(Clone, Copy)]
pub struct AllToAll<'a>(pub Buffer, pub Blocks<'a>, pub Blocks<'a>);

impl Pattern for AllToAll<'_> {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let received = self.2.of_all_peers(context);
        Some(Volume::sending(
            if context.is_in_place(self.0) { received } else { self.1.of_all_peers(context) },
            received,
        ))
    }

    fn hears_from_all(self, context: &impl Context, _: Volume) -> bool {
        self.2.are_all_filled(context)
    }
}

#[derive(Clone, Copy)]
pub struct Reduce(pub i32, pub Data);

impl Pattern for Reduce {
    #[inline(always)]
    fn datatype(self) -> Option<Datatype> {
        Some(self.1.datatype)
    }

    #[inline(always)]
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let role = context.role(self.0);
        let bytes = if role == Role::Bystander { 0 } else { context.own_bytes(self.1) };
        Some(Volume::sending(
            if role == Role::RemoteRoot { 0 } else { bytes },
            if role == Role::Leaf { 0 } else { bytes },
        ))
    }

    #[inline(always)]
    fn root(self) -> Option<i32> {
        Some(self.0)
    }

    /// It waits for its children in a tree that we cannot see.
    #[inline(always)]
    fn waits_for_root(self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub struct AllReduce(pub Data);

impl Pattern for AllReduce {
    #[inline(always)]
    fn datatype(self) -> Option<Datatype> {
        Some(self.0.datatype)
    }

    #[inline(always)]
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let bytes = context.own_bytes(self.0);
        Some(Volume::sending(bytes, bytes))
    }
}

/// The blocks are those of the local group, also on an intercommunicator.
#[derive(Clone, Copy)]
pub struct ReduceScatter<'a>(pub Blocks<'a>);

impl Pattern for ReduceScatter<'_> {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        Some(Volume::sending(self.0.total(context, context.shape().size), self.0.own(context)))
    }
}

#[derive(Clone, Copy)]
pub struct Scan {
    pub vector: Data,
    pub exclusive: bool,
}

impl Pattern for Scan {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let bytes = context.bytes(self.vector);
        Some(Volume::sending(bytes, if self.exclusive && context.shape().rank == 0 { 0 } else { bytes }))
    }
}

/// The blocks sent and the blocks received.
#[derive(Clone, Copy)]
pub struct Neighbours<'a>(pub Blocks<'a>, pub Blocks<'a>);

/// The index and peer of each block that has a process at its other end.
fn neighbours(context: &impl Context, outgoing: bool) -> impl Iterator<Item = (usize, Peer)> {
    let blocks = (0..).map_while(move |index| Some((index, context.neighbour(index, outgoing)?)));
    blocks.filter(|&(_, neighbour)| neighbour != Peer::NONE)
}

impl Pattern for Neighbours<'_> {
    fn volume(self, context: &impl Context) -> Option<Volume> {
        let present = |outgoing| neighbours(context, outgoing).map(|(index, _)| index);
        Some(Volume::sending(self.0.sum(context, present(true)), self.1.sum(context, present(false))))
    }

    fn blocks_sent(self, context: &impl Context) -> impl Iterator<Item = (Peer, u64)> {
        let bytes = self.0.bytes(context, neighbours(context, true).map(|(index, _)| index));
        neighbours(context, true).map(|(_, neighbour)| neighbour).zip(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::constants::MPICH;

    /// A datatype's handle is its size, and the null one must not be asked about.
    struct Rank(Shape);
    const NULL: Datatype = Datatype(0);
    const DOUBLE: Datatype = Datatype(8);
    const IN_PLACE: Buffer = Buffer(MPICH.in_place);

    impl Context for Rank {
        fn shape(&self) -> Shape {
            self.0
        }
        fn constants(&self) -> &Constants {
            &MPICH
        }
        fn size_of(&self, datatype: Datatype) -> u64 {
            assert_ne!(datatype, NULL, "an ignored argument was read");
            datatype.0 as u64
        }
        fn measure<'a>(&self, counts: CountsArgument<'a>) -> Counts<'a> {
            counts.as_made()
        }
        fn datatype_at(&self, _: Counts<'_>, _: usize) -> Datatype {
            DOUBLE
        }
        fn neighbour(&self, index: usize, outgoing: bool) -> Option<Peer> {
            (index < 3).then_some(if (index == 1) == outgoing { Peer::NONE } else { Peer::of_rank(10 + index as u32) })
        }
    }

    fn of_three(rank: u32) -> Rank {
        Rank(Shape { rank, size: 3, peers: 3, inter: false })
    }

    #[test]
    fn ignored_arguments_are_not_read() {
        let counts = CountsArgument::of(&[1, 2, 3]);
        let at_root = Gather { root: Some(1), sendbuf: IN_PLACE, own: data(9, NULL), all: each(counts, DOUBLE) };
        assert_eq!(at_root.volume(&of_three(1)), Some(Volume::sending(16, 48)));
        let away = Gather { root: Some(1), sendbuf: Buffer(64), own: data(3, DOUBLE), all: same(9, NULL) };
        assert_eq!(away.volume(&of_three(2)), Some(Volume::sending(24, 0)));
        let in_place = AllToAll(IN_PLACE, same(9, NULL), each(counts, DOUBLE));
        assert_eq!(in_place.volume(&of_three(0)), Some(Volume::sending(48, 48)));
        assert_eq!(AllReduce(data(0, NULL)).volume(&of_three(0)), Some(Volume::sending(0, 0)));
    }

    #[test]
    fn the_root_of_an_intercommunicator_serves_the_remote_group() {
        let rank = Rank(Shape { rank: 0, size: 2, peers: 5, inter: true });
        let scatter = |root| Scatter { root, all: same(1, DOUBLE), own: data(1, DOUBLE), recvbuf: Buffer(64) };
        assert_eq!(scatter(MPICH.root).volume(&rank), Some(Volume::sending(40, 0)));
        assert_eq!(scatter(MPICH.proc_null).volume(&rank), Some(Volume::unbinned(0)));
        assert_eq!(scatter(0).volume(&rank), Some(Volume::unbinned(8)));
    }

    #[test]
    fn only_an_empty_block_from_another_rank_breaks_synchronization() {
        let sparse = AllToAll(Buffer(64), same(1, DOUBLE), each(CountsArgument::of(&[1, 0, 1]), DOUBLE));
        assert!(sparse.hears_from_all(&of_three(1), Volume::default()));
        assert!(!sparse.hears_from_all(&of_three(0), Volume::default()));
    }

    #[test]
    fn missing_neighbours_have_no_bytes() {
        let blocks = each(CountsArgument::of(&[1, 2, 4]), DOUBLE);
        assert_eq!(Neighbours(blocks, blocks).volume(&of_three(0)), Some(Volume::sending(40, 16)));
        assert_eq!(
            Vec::from_iter(Neighbours(blocks, blocks).blocks_sent(&of_three(0))),
            [(Peer(10), 8), (Peer(12), 32)]
        );
    }
}
