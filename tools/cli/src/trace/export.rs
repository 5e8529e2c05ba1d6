//! One pass over all threads' events, in the order in which they ended.

use super::arrows::{Arrows, End, MessageId};
use super::chrome::{Chrome, Extra, FROM, Slice, TO, Track};
use super::clocks::{Axis, Clocks, Quickest};
use super::job_trace::JobTrace;
use super::receives::{Open, Receives, UNKNOWN};
use super::selection::Span;
use super::stream::Stream;
use crate::input::shown;
use fpmpi_profile::ledger::trace_layout::{Envelope, Event, Message};
use fpmpi_profile::ledger::units::{SiteId, Ticks};
use fpmpi_profile::model::Kind;
use fpmpi_profile::words;
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, io};

/// Past this many open and held receives in all ranks, the rank that adds one gets no more arrows. It bounds memory.
const MAX_RECEIVES: usize = 400_000;

/// How far a pass has come.
#[derive(Clone)]
pub struct Meter {
    task: String,
    /// The chunks that have been read, and all that there are.
    chunks: Arc<[AtomicU64; 2]>,
}

impl Meter {
    pub fn new(task: &str) -> Self {
        Self { task: task.into(), chunks: Arc::default() }
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [read, all] = self.chunks.each_ref().map(|count| count.load(Relaxed));
        write!(f, "{}: {}%", self.task, 100 * read / all.max(1))
    }
}

pub struct Outcome {
    pub events: u64,
    pub arrows: u64,
    pub quickest: Quickest,
    pub notes: Vec<String>,
}

/// A thread, at the event that is to be written next.
struct Thread<'a> {
    stream: Stream<'a>,
    event: Event,
    /// An index into [`JobTrace::ranks`].
    index: usize,
    track: Track,
    axis: Axis,
    /// The open regions, with their starts.
    regions: Vec<(u32, Ticks)>,
    first_ns: Option<i64>,
}

impl Thread<'_> {
    /// Moves on, and gives the time at which the next event ends.
    fn advance(&mut self, now_ns: i64) -> Option<i64> {
        self.event = self.stream.next()?;
        let (Event::Call { end, .. }
        | Event::Polls { end, .. }
        | Event::RegionBegins { start: end, .. }
        | Event::RegionEnds { end, .. }) = self.event
        else {
            return Some(now_ns);
        };
        let end_ns = self.axis.ns(end);
        self.first_ns.get_or_insert(end_ns);
        Some(end_ns)
    }

    fn slice(&self, site: SiteId, start: Ticks, end: Ticks) -> Option<Slice> {
        Some(Slice::new(self.track, *self.stream.rank_trace.sites.get(&site)?, self.axis.ns(start), self.axis.ns(end)))
    }
}

pub struct Export<'a> {
    trace: &'a JobTrace,
    clocks: &'a Clocks,
    span: Span,
    chrome: Chrome<'a>,
    arrows: Arrows,
    /// By rank; `None` for one that had too many. A nonblocking call is written once its message is known.
    receives: Vec<Option<Receives<Option<Slice>>>>,
    load: usize,
    posts: u64,
    /// The messages in the output whose receivers are in it too.
    sends: u64,
    listed: Vec<(&'static str, Message)>,
    notes: Vec<String>,
}

/// Gives a call the envelope that its receive turned out to have.
fn set_source(slice: &mut Slice, kind: Kind, Envelope { peer, tag, .. }: Envelope) {
    match kind {
        Kind::SendReceive => (slice.source, slice.receive_tag) = (peer, tag),
        Kind::Receive | Kind::Probe => (slice.peer, slice.tag) = (peer, tag),
        _ => {}
    }
}

impl<'a> Export<'a> {
    pub fn new(trace: &'a JobTrace, clocks: &'a Clocks, span: Span, chrome: Chrome<'a>) -> Self {
        let receives = trace.ranks.iter().map(|_| Some(Receives::default())).collect();
        let (arrows, load, posts, sends, listed) = Default::default();
        Self { trace, clocks, span, chrome, arrows, receives, load, posts, sends, listed, notes: trace.notes.clone() }
    }

    pub fn run(mut self, meter: &Meter) -> io::Result<Outcome> {
        let mut threads = self.threads();
        meter.chunks[1].store(threads.iter().map(|thread| thread.stream.chunks_left()).sum(), Relaxed);
        let first = |(index, thread): (usize, &mut Thread)| Some(Reverse((thread.advance(i64::MIN)?, index)));
        let mut queue: BinaryHeap<_> = threads.iter_mut().enumerate().filter_map(first).collect();
        while let Some(mut next) = queue.peek_mut() {
            let Reverse((now_ns, index)) = *next;
            let thread = &mut threads[index];
            self.event(thread);
            self.chrome.flush_if_full()?;
            match thread.advance(now_ns) {
                Some(ns) => *next = Reverse((ns, index)),
                None => _ = PeekMut::pop(next),
            }
            if thread.stream.chunks_read != 0 {
                meter.chunks[0].fetch_add(std::mem::take(&mut thread.stream.chunks_read), Relaxed);
            }
        }
        for thread in &threads {
            self.end_thread(thread);
            self.chrome.flush_if_full()?;
        }
        self.explain(&threads);

        let Self { chrome, clocks, arrows, notes, .. } = self;
        let error_us = clocks.known_error_ns().map(|ns| ns.as_f64() / 1e3);
        let about = serde_json::json!({"command": self.trace.command, "clock_error_us": error_us, "notes": notes});
        let outcome = Outcome { events: chrome.events, arrows: chrome.arrows, quickest: arrows.quickest, notes };
        chrome.finish(&about).map(|()| outcome)
    }

    fn threads(&mut self) -> Vec<Thread<'a>> {
        let mut threads = Vec::new();
        for (index, rank_trace) in self.trace.ranks.iter().enumerate() {
            let skip = |error: &io::Error| self.notes.push(format!("skipped {}: {error}", shown(&rank_trace.path)));
            for stream in Stream::all_of(rank_trace).inspect_err(skip).unwrap_or_default() {
                let (track, axis) = (
                    Track { rank: rank_trace.rank, thread: stream.thread as u32 },
                    self.clocks.axis(&rank_trace.key.clock),
                );
                threads.push(Thread {
                    stream,
                    event: Event::Resumed,
                    index,
                    track,
                    axis,
                    regions: Vec::new(),
                    first_ns: None,
                });
            }
        }
        threads
    }

    fn write(&mut self, slice: &Slice, extra: Extra) {
        if self.span.overlaps(slice.start_ns, slice.end_ns) {
            self.chrome.call(slice, extra);
        }
    }

    fn region(&mut self, thread: &Thread, id: u32, start: Ticks, end: Ticks) {
        let (start_ns, end_ns) = (thread.axis.ns(start), thread.axis.ns(end));
        if self.span.overlaps(start_ns, end_ns) {
            self.chrome.region(thread.track, &thread.stream.rank_trace.key.regions[&id], start_ns, end_ns);
        }
    }

    fn event(&mut self, thread: &mut Thread) -> Option<()> {
        match thread.event {
            Event::Call { site, start, end, peer, tag, sent, received } => {
                let slice = Slice { sent, received, ..thread.slice(site, start, end)? };
                let slice = match self.trace.sites[slice.site as usize].kind {
                    Kind::Send | Kind::Receive | Kind::Probe => Slice { peer, tag, ..slice },
                    Kind::Rooted | Kind::OneSided => Slice { peer, ..slice },
                    _ => slice,
                };
                self.call(thread, slice);
            }
            Event::Polls { start, .. } => {
                // The sites of a run took turns, so each is shown with the whole run's length.
                let run = [&thread.event].into_iter().chain(&thread.stream.details).filter_map(|event| match *event {
                    Event::Polls { site, end, calls, ticks, .. } => Some((site, end, calls, ticks)),
                    _ => None,
                });
                let end = run.clone().map(|(_, end, ..)| end).max()?;
                for (site, _, calls, ticks) in run {
                    self.write(
                        &thread.slice(site, start, end)?,
                        Extra::Polls { calls, ns: thread.axis.duration_ns(ticks) },
                    );
                }
            }
            Event::RegionBegins { id, start } => thread.regions.push((id, start)),
            Event::RegionEnds { id, start, end } => {
                // Those that began later have ended in a damaged chunk.
                thread.regions.retain(|&(other, began)| began < start || (began == start && other != id));
                self.region(thread, id, start, end);
            }
            _ => self.forget(thread.index, |other| other == thread.stream.thread),
        }
        Some(())
    }

    fn forget(&mut self, index: usize, is_of: impl Fn(u64) -> bool) {
        let Some(receives) = &mut self.receives[index] else { return };
        self.load -= receives.load();
        let lost = receives.forget(is_of);
        self.load += receives.load();
        for slice in lost.iter().flatten() {
            self.write(slice, Extra::Messages(&[]));
        }
    }

    fn join(&mut self, from: u32, to: u32, envelope: Envelope, number: u64, end: End) {
        let id = MessageId { from, to, tag: envelope.tag, number: number as u32, communicator: envelope.communicator };
        if number != 0
            && !self.trace.is_miscounted
            && self.trace.index_of(envelope.peer).is_some()
            && let Some((send, receive)) = self.arrows.join(id, end)
            && send.is_shown
            && receive.is_shown
        {
            let at = |rank, end: End| (Track { rank, thread: end.thread }, end.ns);
            self.chrome.arrow(at(from, send), at(to, receive));
        }
    }

    fn call(&mut self, thread: &Thread, mut slice: Slice) {
        let (kind, rank) = (self.trace.sites[slice.site as usize].kind, thread.track.rank);
        let has_requests = matches!(kind, Kind::Completion | Kind::Other);
        let (is_shown, mut is_written_later) = (self.span.overlaps(slice.start_ns, slice.end_ns), false);
        let (mut taken, mut listed) = (self.receives[thread.index].take(), std::mem::take(&mut self.listed));
        let mut spare = Receives::default();
        let is_followed = taken.is_some();
        let receives = taken.as_mut().unwrap_or(&mut spare);
        self.load -= receives.load();
        let end = |ns, bytes, is_send, is_room| End {
            ns,
            bytes,
            thread: thread.track.thread,
            clock: thread.axis.index,
            is_send,
            is_room,
            is_shown,
        };
        for &detail in &thread.stream.details {
            self.posts += 1;
            let now = (slice.start_ns, self.posts);
            match detail {
                Event::Sent(message @ Message { envelope, bytes, number }) => {
                    if has_requests {
                        listed.push((TO, message));
                    } else {
                        (slice.peer, slice.tag) = (envelope.peer, envelope.tag);
                    }
                    self.sends += u64::from(is_shown && self.trace.index_of(envelope.peer).is_some());
                    self.join(rank, envelope.peer, envelope, number, end(slice.start_ns, bytes, true, false));
                }
                Event::Posted { envelope, handle, replaces } => {
                    let matched = (replaces != 0).then(|| receives.take(replaces, slice.start_ns));
                    let place = |probe: Option<Open<_>>| {
                        probe.map_or((envelope, UNKNOWN), |probe| (probe.envelope, probe.order))
                    };
                    let (envelope, order) = matched.map_or((envelope, now), place);
                    set_source(&mut slice, kind, envelope);
                    is_written_later = is_followed && matches!(kind, Kind::Receive | Kind::SendReceive);
                    let open =
                        Open { envelope, order, thread: thread.stream.thread, kept: is_written_later.then_some(slice) };
                    receives.post(handle, slice.end_ns, open);
                }
                Event::Received { message, handle, is_room } => {
                    let open = if handle == 0 { None } else { receives.take(handle, slice.start_ns) };
                    set_source(&mut slice, kind, message.envelope);
                    listed.extend(has_requests.then_some((FROM, message)));
                    if let Some(mut posting) = open.as_ref().and_then(|open| open.kept) {
                        let kind = self.trace.sites[posting.site as usize].kind;
                        set_source(&mut posting, kind, message.envelope);
                        self.write(&Slice { received: message.bytes, ..posting }, Extra::Messages(&[]));
                    } else if has_requests {
                        slice.received = slice.received.saturating_add(message.bytes);
                    }
                    let order = open.as_ref().map_or(if handle == 0 { now } else { UNKNOWN }, |open| open.order);
                    let end = end(slice.end_ns, message.bytes, false, is_room);
                    receives.complete(open.map(|open| open.envelope), order, Some((message, end)));
                }
                Event::Cancelled { handle } => {
                    let Some(open) = receives.take(handle, slice.start_ns) else { continue };
                    for posting in open.kept.iter() {
                        self.write(posting, Extra::Messages(&[]));
                    }
                    receives.complete(Some(open.envelope), open.order, None);
                }
                _ => {}
            }
        }
        if !is_written_later {
            self.write(&slice, Extra::Messages(&listed));
        }
        listed.clear();
        self.listed = listed;
        if is_followed {
            for (envelope, number, end) in receives.settled.drain(..) {
                self.join(envelope.peer, rank, envelope, number, end);
            }
            self.load += receives.load();
            self.receives[thread.index] = taken;
        }
        if is_followed && self.load > MAX_RECEIVES {
            self.forget(thread.index, |_| true);
            self.load -= self.receives[thread.index].take().map_or(0, |receives| receives.load());
        }
    }

    /// Writes what was still going on at the rank's last sign of life.
    fn end_thread(&mut self, thread: &Thread) {
        let key = &thread.stream.rank_trace.key;
        self.forget(thread.index, |_| true);
        for &(id, start) in thread.regions.iter() {
            self.region(thread, id, start, key.clock.last_ticks);
        }
        let unreturned = key.unreturned.iter().find(|call| call.0 == thread.stream.thread);
        let slice = unreturned.and_then(|&(_, site, start)| thread.slice(site, start, key.clock.last_ticks));
        if let Some(slice) = &slice {
            self.write(slice, Extra::Unreturned);
        }
        if thread.first_ns.is_some() || slice.is_some() {
            self.chrome.name_thread(thread.track);
        }
    }

    fn explain(&mut self, threads: &[Thread]) {
        let ranks =
            |ranks: BTreeSet<u32>| Some(words::ranks(&words::ranges_of(ranks.clone()))).filter(|_| !ranks.is_empty());
        let mut damaged = BTreeMap::<usize, u64>::new();
        for thread in threads.iter() {
            *damaged.entry(thread.index).or_default() += thread.stream.damaged_chunks;
        }
        for (index, count) in damaged.into_iter().filter(|&(_, count)| count > 0) {
            let (rank_trace, parts) = (&self.trace.ranks[index], words::counted(count, "part"));
            let (rank, path) = (rank_trace.rank, shown(&rank_trace.path));
            self.notes
                .push(format!("skipped {parts} of rank {rank} in {path}: damaged, or overwritten by a running job"));
        }
        let wrapped = threads.iter().filter(|thread| thread.stream.has_wrapped);
        if let Some(list) = ranks(wrapped.clone().map(|thread| thread.track.rank).collect()) {
            let from = words::seconds(wrapped.filter_map(|thread| thread.first_ns).max().unwrap_or(0) as f64 / 1e9);
            let advice = "a larger FPMPI_TRACE_SIZE keeps more";
            self.notes
                .push(format!("the ring was full on {list}, so the trace is whole only from {from} on; {advice}"));
        }
        let crowded = self.trace.ranks.iter().filter(|rank_trace| rank_trace.key.lacks_threads);
        if let Some(list) = ranks(crowded.map(|rank_trace| rank_trace.rank).collect()) {
            self.notes
                .push(format!("some threads of {list} found no room; FPMPI_TRACE_SIZE needs 24K for each thread"));
        }
        if self.sends > self.chrome.arrows && !self.trace.is_miscounted {
            let count = words::counted(self.sends - self.chrome.arrows, "message");
            self.notes.push(format!("no arrow for {count}, whose receive is not in the trace or cannot be told"));
        }
        if self.arrows.implausible > 0 {
            let count = words::counted(self.arrows.implausible, "message");
            self.notes
                .push(format!("for {count}, the two ends disagreed in size or in time; other arrows may be wrong too"));
        }
        if self.chrome.events == 0 {
            self.notes.push("no call was traced in that time; FPMPI_TRACE and --time both narrow it".into());
        }
        self.notes.push(self.clocks.sentence());
    }
}
