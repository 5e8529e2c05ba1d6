//! The records of a trace: one [`TraceStatus`], and one ring of [`Chunk`]s that all threads of the rank share.
//!
//! A thread fills one chunk at a time, and then takes the one that has been full for longest. So what is left of each
//! thread is its latest events, without a hole.

use super::layout::{Header, PADDING, Word, record_word};
use super::units::{Nanos, Peer, SiteId, Ticks};
use std::mem::offset_of;
use std::ops::Range;

/// The kind of the record that holds the ring. `Header::trace_offset` says where its payload lies.
pub const RING: u32 = 43;
pub const CHUNK_EVENTS: usize = 255;
/// The largest ring, which leaves the rest of the ledger room.
pub const MAX_RING_BYTES: u64 = 768 << 20;

words! {
    /// How far a rank's monotonic clock is from the time of day of rank 0; not measured while `monotonic_ns` is 0.
    Alignment {
        monotonic_ns: Word<Nanos>,
        /// What to add to the rank's clock.
        offset_ns: Word<i64>,
        /// The true offset is no further from that.
        error_ns: Word<Nanos>,
    }

    TraceStatus = 42 {
        /// The same for ranks that read the same clocks.
        clock: Word,
        /// In `MPI_Init`, and in `MPI_Finalize`.
        alignments: [Alignment; 2],
        /// 1 if a thread found no chunk, because there were more threads than chunks.
        lacks_threads: Word,
    }

    /// An [`Event`] as it is stored.
    Slot {
        words: [Word; 6],
    }

    Chunk {
        /// The id of a `Thread`; 0 while the chunk is unused.
        thread: Word,
        /// The thread's first chunk is number 1.
        number: Word,
        /// How many of the slots are in use.
        count: Word,
        spare: [Word; 3],
        slots: [Slot; CHUNK_EVENTS],
    }
}

/// Whom a message is with, as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Envelope {
    /// The key of the communicator; 0 if it is not known.
    pub communicator: u64,
    /// The lower halves of a `peer` word and of a `tag` word.
    pub peer: u32,
    pub tag: u32,
}

impl Envelope {
    pub const ANY_SOURCE: u32 = Peer::ANY.0 as u32;
    pub const OUTSIDE: u32 = Peer::OUTSIDE.0 as u32;
    pub const ANY_TAG: u32 = u32::MAX;

    /// Any negative tag is the wildcard, whose value differs between MPI libraries.
    #[inline(always)]
    pub fn new(communicator: u64, peer: Peer, tag: i32) -> Self {
        Self { communicator, peer: peer.0 as u32, tag: tag.max(-1) as u32 }
    }

    /// Whether it names one rank of the job, one tag and one communicator. Such messages arrive in the order sent.
    #[inline(always)]
    pub fn is_exact(self) -> bool {
        (self.peer | self.tag) as i32 >= 0 && self.communicator != 0
    }
}

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub envelope: Envelope,
    pub bytes: u64,
    /// From 1: this is the rank's so-manyth send, or completed receive, with this envelope. 0 if that is not known.
    pub number: u64,
}

/// The events that describe a call's messages come before the event of that call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// `peer` and `tag` are as in `Thread`, and so stale for routines that have none.
    Call {
        site: SiteId,
        start: Ticks,
        end: Ticks,
        peer: u32,
        tag: u32,
        sent: u64,
        received: u64,
    },
    /// One site's calls in a run of polls that found nothing. With `joins`, the run is that of the event before.
    Polls {
        site: SiteId,
        start: Ticks,
        end: Ticks,
        calls: u64,
        ticks: Ticks,
        joins: bool,
    },
    Sent(Message),
    /// A receive has taken its place in MPI's queue. It `replaces` the handle of a message that a probe has matched.
    Posted {
        envelope: Envelope,
        handle: u64,
        replaces: u64,
    },
    /// `handle` is 0 for a blocking receive. With `is_room`, the bytes are those posted, since MPI did not tell.
    Received {
        message: Message,
        handle: u64,
        is_room: bool,
    },
    Cancelled {
        handle: u64,
    },
    RegionBegins {
        id: u32,
        start: Ticks,
    },
    RegionEnds {
        id: u32,
        start: Ticks,
        end: Ticks,
    },
    /// Calls before this one were left out.
    Resumed,
}

/// The words of a [`Event::Polls`] that change as the run goes on.
impl Slot {
    #[inline(always)]
    pub fn add_poll(&self, start: Ticks, end: Ticks) {
        self.words[2].set(end.0);
        self.words[3].add(1);
        self.words[4].add(end.saturating_sub(start).0);
    }
}

impl Event {
    /// The first word has the kind in its lowest byte, a flag above that, and an id in its upper half.
    #[inline(always)]
    pub fn to_words(self) -> [u64; 6] {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let head = |kind: u32, flag: bool, id: u32| pair(kind | u32::from(flag) << 8, id);
        let with = |head, to: Envelope, [a, b, c]: [u64; 3]| [head, to.communicator, pair(to.peer, to.tag), a, b, c];
        match self {
            Self::Call { site, start, end, peer, tag, sent, received } => {
                [head(1, false, site.0 as u32), start.0, end.0, pair(peer, tag), sent, received]
            }
            Self::Polls { site, start, end, calls, ticks, joins } => {
                [head(2, joins, site.0 as u32), start.0, end.0, calls, ticks.0, 0]
            }
            Self::Sent(message) => with(3, message.envelope, [message.bytes, message.number, 0]),
            Self::Posted { envelope, handle, replaces } => with(4, envelope, [replaces, 0, handle]),
            Self::Received { message, handle, is_room } => {
                with(head(5, is_room, 0), message.envelope, [message.bytes, message.number, handle])
            }
            Self::Cancelled { handle } => [6, 0, 0, 0, 0, handle],
            Self::RegionBegins { id, start } => [head(7, false, id), start.0, 0, 0, 0, 0],
            Self::RegionEnds { id, start, end } => [head(8, false, id), start.0, end.0, 0, 0, 0],
            Self::Resumed => [9, 0, 0, 0, 0, 0],
        }
    }

    /// `None` for a kind that this version does not know.
    pub fn from_words([head, a, b, c, d, e]: [u64; 6]) -> Option<Self> {
        let (flag, id) = (head >> 8 & 1 == 1, (head >> 32) as u32);
        let (site, start, end) = (SiteId(id.into()), Ticks(a), Ticks(b));
        let envelope = Envelope { communicator: a, peer: b as u32, tag: (b >> 32) as u32 };
        let message = Message { envelope, bytes: c, number: d };
        Some(match head as u8 {
            1 => Self::Call { site, start, end, peer: c as u32, tag: (c >> 32) as u32, sent: d, received: e },
            2 => Self::Polls { site, start, end, calls: c, ticks: Ticks(d), joins: flag },
            3 => Self::Sent(message),
            4 => Self::Posted { envelope, handle: e, replaces: c },
            5 => Self::Received { message, handle: e, is_room: flag },
            6 => Self::Cancelled { handle: e },
            7 => Self::RegionBegins { id, start },
            8 => Self::RegionEnds { id, start, end },
            9 => Self::Resumed,
            _ => return None,
        })
    }
}

impl Header {
    /// The bytes of the ledger that are the ring, if it has one.
    pub fn trace_ring(&self) -> Option<Range<u64>> {
        let (start, bytes) = (self.trace_offset.get(), self.trace_bytes.get());
        let end = start.checked_add(bytes).filter(|&end| end <= self.used.get())?;
        (bytes > 0 && start >= size_of::<Self>() as u64 + 8).then_some(start..end)
    }
}

/// Makes a sound ledger of the bytes of one from which its `ring` has been left out.
pub fn close_up(bytes: &mut [u8], ring: Range<u64>) {
    let length = bytes.len() as u64;
    for (offset, word) in [(offset_of!(Header, used), length), (ring.start as usize - 8, record_word(PADDING, 0))] {
        if let Some(place) = bytes.get_mut(offset..offset + 8) {
            place.copy_from_slice(&word.to_ne_bytes());
        }
    }
}
