//! Reads one thread's events from its rank's ring, a chunk at a time.

use super::job_trace::RankTrace;
use fpmpi_profile::ledger::trace_layout::{Chunk, Event};
use fpmpi_profile::ledger::units::Ticks;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use zerocopy::{FromZeros, IntoBytes};

const CHUNK_BYTES: u64 = size_of::<Chunk>() as u64;
/// Chunks come into use from the first on, so after this many unused ones no other is looked at.
const UNUSED_CHUNKS: usize = 64;
/// An event is damaged if it ends this long after its rank's last sign of life.
const AFTERLIFE_NS: f64 = 3600e9;

pub struct Stream<'a> {
    pub rank_trace: &'a RankTrace,
    pub thread: u64,
    /// The numbers and offsets of the chunks that are still to be read.
    chunks: VecDeque<(u64, u64)>,
    next_number: u64,
    events: VecDeque<Event>,
    /// What went before is missing, and so may be the first events of the next call.
    is_torn: bool,
    /// Earlier events have made room for these.
    pub has_wrapped: bool,
    pub chunks_read: u64,
    pub damaged_chunks: u64,
    /// The events of the messages of the call that [`Self::next`] gave, or the other sites of its run of polls.
    pub details: Vec<Event>,
}

impl<'a> Stream<'a> {
    /// One for each thread of a rank.
    pub fn all_of(rank_trace: &'a RankTrace) -> io::Result<Vec<Self>> {
        let (file, ring) = (File::open(&rank_trace.path)?, &rank_trace.key.ring);
        let mut threads: BTreeMap<u64, Vec<_>> =
            rank_trace.key.unreturned.iter().map(|call| (call.0, Vec::new())).collect();
        let mut unused = 0;
        for offset in (0..(ring.end - ring.start) / CHUNK_BYTES).map(|index| ring.start + index * CHUNK_BYTES) {
            let mut head = [0u64; 2];
            file.read_exact_at(head.as_mut_bytes(), offset)?;
            match head {
                [0, _] if unused == UNUSED_CHUNKS => break,
                [0, _] => unused += 1,
                [thread, number] => threads.entry(thread).or_default().push((number, offset)),
            }
        }
        let stream = |(thread, mut chunks): (u64, Vec<(u64, u64)>)| {
            chunks.sort();
            chunks.dedup_by_key(|chunk| chunk.0);
            let next_number = chunks.first().map_or(1, |chunk| chunk.0);
            let (events, details, has_wrapped) = (VecDeque::new(), Vec::new(), next_number > 1);
            let (chunks, is_torn, chunks_read, damaged_chunks) = (chunks.into(), has_wrapped, 0, 0);
            Self {
                rank_trace,
                thread,
                chunks,
                next_number,
                events,
                is_torn,
                has_wrapped,
                chunks_read,
                damaged_chunks,
                details,
            }
        };
        Ok(threads.into_iter().map(stream).collect())
    }

    pub fn chunks_left(&self) -> u64 {
        self.chunks.len() as u64
    }

    fn is_sound(&self, event: &Event) -> bool {
        let (key, clock) = (&self.rank_trace.key, &self.rank_trace.key.clock);
        let last_ticks = clock.last_ticks.saturating_add(Ticks((AFTERLIFE_NS / clock.tick_ns) as u64));
        let is_in_life = |ticks: Ticks| (clock.start_ticks..=last_ticks).contains(&ticks);
        match *event {
            Event::Call { site, start, end, .. } | Event::Polls { site, start, end, .. } => {
                is_in_life(start) && is_in_life(end) && self.rank_trace.sites.contains_key(&site)
            }
            Event::RegionBegins { id, start } => is_in_life(start) && key.regions.contains_key(&id),
            Event::RegionEnds { id, start, end } => {
                is_in_life(start) && is_in_life(end) && key.regions.contains_key(&id)
            }
            _ => true,
        }
    }

    /// `None` if the chunk is unreadable or damaged, or if its rank runs on and has used it again.
    fn read(&mut self, number: u64, offset: u64) -> Option<()> {
        let mut chunk = Chunk::new_zeroed();
        File::open(&self.rank_trace.path).and_then(|file| file.read_exact_at(chunk.as_mut_bytes(), offset)).ok()?;
        let slots = chunk.slots.get(..usize::try_from(chunk.count.get()).ok()?)?;
        let is_ours =
            (chunk.thread.get(), chunk.number.get()) == (self.thread, number) && self.thread <= u32::MAX.into();
        for slot in is_ours.then_some(slots)? {
            let event =
                Event::from_words(slot.words.each_ref().map(|word| word.get())).filter(|event| self.is_sound(event));
            self.events.push_back(event?);
        }
        Some(())
    }

    /// `None` at the end.
    fn next_event(&mut self) -> Option<Event> {
        while self.events.is_empty() {
            let (number, offset) = *self.chunks.front()?;
            if number != std::mem::replace(&mut self.next_number, number) {
                (self.is_torn, self.damaged_chunks) = (true, self.damaged_chunks + 1);
                return Some(Event::Resumed);
            }
            self.chunks.pop_front();
            (self.next_number, self.chunks_read) = (number.wrapping_add(1), self.chunks_read + 1);
            if self.read(number, offset).is_none() {
                self.events.clear();
                (self.is_torn, self.damaged_chunks) = (true, self.damaged_chunks + 1);
                return Some(Event::Resumed);
            }
        }
        self.events.pop_front()
    }

    /// The next event that is no detail of another.
    pub fn next(&mut self) -> Option<Event> {
        self.details.clear();
        loop {
            match self.next_event()? {
                detail @ (Event::Sent(_) | Event::Posted { .. } | Event::Received { .. } | Event::Cancelled { .. }) => {
                    self.details.push(detail);
                }
                Event::Call { .. } if std::mem::take(&mut self.is_torn) => self.details.clear(),
                call @ Event::Call { .. } => return Some(call),
                other => {
                    self.details.clear();
                    self.is_torn &= other == Event::Resumed;
                    while let Some(&joined @ Event::Polls { joins: true, .. }) = self.events.front() {
                        self.details.push(joined);
                        self.events.pop_front();
                    }
                    return Some(other);
                }
            }
        }
    }
}
