//! Writes each call into the trace's ring. docs/tracing.md describes the trace.
//!
//! While a rank is traced its calls are routed to wrappers of their own, so the usual ones know nothing of this.

mod numbers;

use super::{Call, Recorder};
use crate::config::TraceScope;
use crate::ledger::scratch;
use crate::objects::Comm;
use crate::os::clock::Rate;
use crate::os::lock::Mutex;
use crate::os::node;
use crate::os::stack::on_own_stack;
use crate::routines::ROUTINES;
use fpmpi_profile::ledger::trace_layout::{CHUNK_EVENTS, Chunk, Envelope, Event, Message, Slot, TraceStatus};
use fpmpi_profile::ledger::units::{Nanos, Peer, SiteId, Ticks};
use numbers::{Direction, Numbers};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A run of polls may take turns among this many sites.
const RUN_SITES: usize = 8;
/// How many communicators are kept for their receives from any source.
const KEPT_COMMS: usize = 64;

/// What a rank's threads share.
pub struct Trace {
    pub status: &'static TraceStatus,
    pub scope: TraceScope,
    ring: &'static [Chunk],
    /// The chunks that no thread is filling, in the order in which they are to be used.
    spare: Mutex<VecDeque<&'static Chunk>>,
    numbers: Numbers,
    /// The communicators of receives from any source, kept because the program may free one before its receive
    /// completes, and the sender's rank must still be translated then.
    comms: Mutex<VecDeque<Arc<Comm>>>,
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        self.ring[0].thread.get() == 0
    }
}

impl Recorder {
    /// Starts a trace in a ring of at most this size, before any call is recorded.
    pub fn start_trace(&self, scope: TraceScope, bytes: u64) -> Option<()> {
        let (numbers, ring) = (Numbers::new()?, self.ledger.append_ring(bytes)?);
        let status = self.ledger.append(|status: &TraceStatus| status.clock.set(node::clock_id()));
        let (spare, comms) = (Mutex::new(ring.iter().collect()), Mutex::default());
        self.trace.set(Trace { status, scope, ring, spare, numbers, comms }).ok()
    }
}

/// A site's counters from before a rule has booked its call. What they have gained afterwards is that call's.
pub struct Before {
    sent: u64,
    received: u64,
    successes: u64,
}

/// One thread's part.
pub struct Tracer {
    trace: &'static Trace,
    recorder: &'static Recorder,
    thread: u64,
    /// The chunk that is being filled. Before the first there is a full one, which is in no ring.
    chunk: Cell<&'static Chunk>,
    /// The ticks from which and until which calls are traced.
    span: (Ticks, Ticks),
    /// How many open regions have the traced name; always 1 if none was named.
    depth: Cell<u32>,
    /// The latest call is traced.
    is_on: Cell<bool>,
    /// Bytes that the call has booked to other sites, and that no event of a message has.
    other_bytes: Cell<(u64, u64)>,
    /// The sites and slots of the latest events, as far as they are one run of polls.
    run: [Cell<(SiteId, &'static Slot)>; RUN_SITES],
    run_length: Cell<usize>,
    /// The handle of the matched message that the call in progress receives, which MPI clears.
    pub matched: Cell<u64>,
    /// The key of the communicator that was last kept.
    kept_comm: Cell<u64>,
}

impl Tracer {
    pub(super) fn new(recorder: &'static Recorder, thread: u64, rate: Rate) -> Option<Self> {
        let (trace, chunk): (_, &Chunk) = (recorder.trace.get()?, scratch());
        let ticks =
            |ms: u64| recorder.ledger.header.start.ticks.get() + rate.ticks(Nanos::from_millis(ms.min(1 << 38)));
        let (span, depth) = match trace.scope {
            TraceScope::Between { from_ms, until_ms } => ((ticks(from_ms), until_ms.map_or(Ticks::MAX, ticks)), 1),
            TraceScope::Region(_) => ((Ticks::ZERO, Ticks::MAX), 0),
        };
        chunk.count.set(CHUNK_EVENTS as u64);
        let run = [(); RUN_SITES].map(|()| Cell::new((SiteId::NONE, &chunk.slots[0])));
        Some(Self {
            trace,
            recorder,
            thread,
            chunk: Cell::new(chunk),
            span,
            depth: Cell::new(depth),
            is_on: Cell::new(false),
            other_bytes: Cell::new((0, 0)),
            run,
            run_length: Cell::new(0),
            matched: Cell::new(0),
            kept_comm: Cell::new(0),
        })
    }

    #[inline(always)]
    fn push(&self, event: Event) -> &'static Slot {
        let mut chunk = self.chunk.get();
        let mut count = chunk.count.get() as usize;
        if count >= CHUNK_EVENTS {
            (chunk, count) = (self.next_chunk(), 0);
        }
        let slot = &chunk.slots[count];
        for (word, value) in slot.words.iter().zip(event.to_words()) {
            word.set(value);
        }
        chunk.count.0.store(count as u64 + 1, Release);
        self.run_length.set(0);
        slot
    }

    /// A thread that finds no chunk goes on writing into the one that nobody reads.
    #[cold]
    #[inline(never)]
    fn next_chunk(&self) -> &'static Chunk {
        let (full, mut spare) = (self.chunk.get(), self.trace.spare.lock());
        let number = full.number.get() + 1;
        spare.extend(Some(full).filter(|full| full.thread.get() != 0));
        let Some(chunk) = spare.pop_front() else {
            self.trace.status.lacks_threads.set(1);
            full.number.set(number);
            return full;
        };
        chunk.count.0.store(0, Release);
        chunk.thread.0.store(self.thread, Release);
        chunk.number.0.store(number, Release);
        self.chunk.set(chunk);
        chunk
    }

    #[inline(always)]
    fn push_if_on(&self, event: Event) {
        if self.is_on.get() {
            self.push(event);
        }
    }

    #[inline(always)]
    fn covers(&self, start: Ticks, end: Ticks) -> bool {
        end >= self.span.0 && start <= self.span.1 && self.depth.get() != 0
    }

    /// Decides whether a call that has returned is traced. Its messages are numbered in any case.
    #[inline(always)]
    pub(super) fn begin(&self, call: Call<'_>, start: Ticks, end: Ticks) -> Before {
        if self.covers(start, end) != self.is_on.get() {
            self.switch();
        }
        let site = call.resolved().counters.site;
        Before { sent: site.bytes_sent.get(), received: site.bytes_received.get(), successes: site.successes.get() }
    }

    #[cold]
    #[inline(never)]
    fn switch(&self) {
        self.is_on.set(!self.is_on.get());
        self.other_bytes.take();
        self.push_if_on(Event::Resumed);
    }

    /// Writes the event of a call whose rule has booked it.
    #[inline(always)]
    pub(super) fn end(&self, call: Call<'_>, before: Before, start: Ticks, end: Ticks, has_failed: bool) {
        if !self.is_on.get() {
            return;
        }
        let (resolved, site) = (call.resolved(), call.resolved().counters.site);
        if ROUTINES[call.routine()].polls && site.successes.get() == before.successes && !has_failed {
            return self.poll(resolved.site_id, start, end);
        }
        let (sent, received) = self.other_bytes.take();
        self.push(Event::Call {
            site: resolved.site_id,
            start,
            end,
            peer: resolved.thread.peer.get().0 as u32,
            tag: resolved.thread.tag.get() as u32,
            sent: sent.wrapping_add(site.bytes_sent.get().wrapping_sub(before.sent)),
            received: received.wrapping_add(site.bytes_received.get().wrapping_sub(before.received)),
        });
    }

    #[inline(always)]
    fn poll(&self, site_id: SiteId, start: Ticks, end: Ticks) {
        match self.run.iter().take(self.run_length.get()).map(Cell::get).find(|&(id, _)| id == site_id) {
            Some((_, slot)) => slot.add_poll(start, end),
            None => self.first_poll(site_id, start, end),
        }
    }

    /// A run stays within one chunk, since another thread may take the one before.
    #[inline(never)]
    fn first_poll(&self, site_id: SiteId, start: Ticks, end: Ticks) {
        let has_room = self.chunk.get().count.get() < CHUNK_EVENTS as u64;
        let place = if has_room { self.run_length.get() % RUN_SITES } else { 0 };
        let ticks = end.saturating_sub(start);
        let slot = self.push(Event::Polls { site: site_id, start, end, calls: 1, ticks, joins: place > 0 });
        self.run[place].set((site_id, slot));
        self.run_length.set(place + 1);
    }

    #[inline(always)]
    fn message(&self, envelope: Envelope, bytes: u64, direction: Direction) -> Message {
        let number = self.trace.numbers.next(envelope, direction, self.recorder.threaded.load(Relaxed));
        Message { envelope, bytes, number }
    }

    #[inline(always)]
    pub fn sent(&self, envelope: Envelope, bytes: u64) {
        self.push_if_on(Event::Sent(self.message(envelope, bytes, Direction::Out)));
    }

    /// The arguments of this and the next two are those of their events.
    #[inline(always)]
    pub fn posted(&self, envelope: Envelope, handle: u64, replaces: u64) {
        self.push_if_on(Event::Posted { envelope, handle, replaces });
    }

    #[inline(always)]
    pub fn received(&self, envelope: Envelope, bytes: u64, handle: u64, is_room: bool) {
        self.push_if_on(Event::Received { message: self.message(envelope, bytes, Direction::In), handle, is_room });
    }

    pub fn cancelled(&self, handle: u64) {
        self.push_if_on(Event::Cancelled { handle });
    }

    /// Keeps the communicator of a call that has made a receive from any source.
    pub fn keep_comm(&self, call: Call<'_>) {
        let key = call.resolved().comm_key;
        if self.kept_comm.replace(key) == key || self.trace.comms.lock().iter().any(|comm| comm.key == key) {
            return;
        }
        if let Some(comm) = &*call.comm() {
            on_own_stack(|| {
                let mut comms = self.trace.comms.lock();
                comms.push_front(comm.clone());
                comms.truncate(KEPT_COMMS);
            });
        }
    }

    /// The peer that a rank of a kept communicator stands for.
    #[cold]
    pub fn kept_peer(&self, key: u64, rank: i32) -> Option<Peer> {
        on_own_stack(|| self.trace.comms.lock().iter().find(|comm| comm.key == key).map(|comm| comm.peer_of(rank)))
    }

    /// Gives the call bytes that are booked to the site of a request.
    pub fn add_bytes(&self, sent: u64, received: u64) {
        let before = self.other_bytes.get();
        self.other_bytes.set((before.0.wrapping_add(sent), before.1.wrapping_add(received)));
    }

    pub(super) fn begin_region(&self, id: u32, name: &[u8], start: Ticks) {
        // Inside the traced region every region counts, so that ends need no names.
        if let TraceScope::Region(traced) = &self.trace.scope
            && (self.depth.get() > 0 || traced.as_bytes() == name)
        {
            self.depth.set(self.depth.get() + 1);
        }
        if self.covers(start, start) {
            self.push(Event::RegionBegins { id, start });
        }
    }

    pub(super) fn end_region(&self, id: u32, start: Ticks, end: Ticks) {
        if self.covers(start, end) {
            self.push(Event::RegionEnds { id, start, end });
        }
        if matches!(self.trace.scope, TraceScope::Region(_)) {
            self.depth.set(self.depth.get().saturating_sub(1));
        }
    }
}

impl Call<'_> {
    /// The thread's tracer, if the rank is traced and this call is recorded.
    #[inline(always)]
    pub fn tracer(self) -> Option<&'static Tracer> {
        self.thread_state().tracer.as_ref().filter(|_| self.is_recorded())
    }
}
