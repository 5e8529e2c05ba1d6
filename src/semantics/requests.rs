//! The table of requests, from the call that makes one to the call that completes or frees it.
//!
//! A handle gets a record when it is first seen and keeps it, because MPI reuses handles; so lookups take no lock and
//! the table is as large as the most requests that were live at once. MPI's rules give each record one user at a time.
//! Requests that are complete at birth may share a handle, and for that reason nothing is booked when a send completes.

use crate::abi::Handle;
use crate::abi::arguments::{Handles, Requests, Scope};
use crate::abi::status::{Room, Status};
use crate::os::static_ref::StaticRef;
use crate::record::ledger::add_shared;
use crate::record::tally::Tally;
use crate::record::{Call, Done, Rule, Shard, Volume};
use fpmpi_profile::ledger::layout::request::{ACTIVE, PERSISTENT, PRIVATE, RECEIVES};
use fpmpi_profile::ledger::layout::{Request, peer, tag};
use parking_lot::Mutex;

/// The arrival is still to be booked.
pub const ARMED: u64 = PRIVATE;
// How to book an arrival. With none of these, there is nothing to book.
/// As the status says.
pub const MESSAGE: u64 = PRIVATE << 1;
/// Up to what was posted, and in no bin: the send side of the exchange has entered one.
pub const REPLY: u64 = PRIVATE << 2;
/// As posted.
pub const FILLED: u64 = PRIVATE << 3;
/// As the status says, up to what was posted.
pub const READ: u64 = PRIVATE << 4;
const ARRIVES: u64 = MESSAGE | REPLY | FILLED | READ;
// What each start of a persistent request books.
/// `bytes` as sent, in their bin.
pub const SENDS: u64 = PRIVATE << 5;
/// `extra` as received.
pub const COLLECTS: u64 = PRIVATE << 6;
/// A message to `peer`.
pub const TO_PARTNER: u64 = PRIVATE << 7;

/// The state of the commonest request: a receive that is recorded and not persistent.
pub const PLAIN_RECEIVE: u64 = ACTIVE | RECEIVES | MESSAGE | ARMED;

/// A copy of a request's record.
#[derive(Clone, Copy)]
pub struct Pending {
    pub state: u64,
    pub cell: u64,
    pub peer: u64,
    pub tag: u64,
    /// The size that was sent or posted.
    pub bytes: u64,
    /// A collective's bytes received; or, of a wildcard receive, its communicator's handle and `serial`.
    pub extra: [u64; 2],
}

impl Pending {
    /// A request with nothing to book.
    pub const PLAIN: Self = Self { state: 0, cell: 0, peer: peer::NONE, tag: tag::NONE, bytes: 0, extra: [0; 2] };

    #[inline(always)]
    fn read(record: &Request) -> Option<Self> {
        let state = record.state.get();
        (state & (ACTIVE | PERSISTENT) != 0).then(|| Self {
            state,
            cell: record.site_id.get(),
            peer: record.peer.get(),
            tag: record.tag.get(),
            bytes: record.booking[0].get(),
            extra: [record.booking[1].get(), record.booking[2].get()],
        })
    }

    #[inline(always)]
    pub fn has(self, bits: u64) -> bool {
        self.state & bits != 0
    }

    /// Books what arrived for a completed request, and gives its bytes.
    #[inline(always)]
    pub fn book_arrival(self, tally: Tally, status: Status<'_>) -> Option<u64> {
        let bytes = match self.state & (ARMED | FILLED | READ | REPLY) {
            ARMED => status.message_bytes()?,
            state if state & ARMED == 0 => return None,
            state if state & FILLED != 0 => self.bytes,
            _ => status.bytes().min(self.bytes),
        };
        tally.book(if self.has(REPLY) { Volume::unbinned(bytes) } else { Volume::receiving(bytes) });
        Some(bytes)
    }

    /// Whom a completed request was with.
    #[inline(always)]
    pub fn partner(self, shard: &Shard, status: Status<'_>) -> u64 {
        match self.peer {
            peer::ANY if self.has(FILLED) => peer::NONE,
            peer::ANY => sender(shard, self.extra[0] as Handle, self.extra[1], status.source()),
            peer => peer,
        }
    }
}

/// The sender of a wildcard receive, which is unknown once its communicator is freed.
#[cold]
fn sender(shard: &Shard, comm: Handle, serial: u64, source: i32) -> u64 {
    let comm = shard.known_comm(Scope::Comm(comm)).filter(|comm| comm.serial == serial);
    shard.world_rank(comm.as_deref(), source)
}

/// Open addressing over a power of two of slots, at most half of them in use.
struct Table(Box<[StaticRef<Request>]>);

static TABLE: StaticRef<Table> = StaticRef::empty();
/// The first record to have each hash. Most programs have so few handles that this finds them all.
static FIRST: [StaticRef<Request>; 2048] = [const { StaticRef::empty() }; 2048];
/// The number of records; the lock of whoever adds one.
static RECORDS: Mutex<usize> = Mutex::new(0);

impl Table {
    /// The record of a handle, or else the empty slot where it belongs.
    #[inline(always)]
    fn probe(&self, handle: Handle) -> Result<&'static Request, Option<&StaticRef<Request>>> {
        let mut index = hash(handle);
        loop {
            let slot = self.0.get(index & self.0.len().wrapping_sub(1));
            match slot.and_then(StaticRef::get) {
                Some(record) if record.handle.get() == handle as u64 => return Ok(record),
                Some(_) => index += 1,
                None => return Err(slot),
            }
        }
    }

    fn insert(&self, record: &'static Request) {
        if let Err(Some(slot)) = self.probe(record.handle.get() as Handle) {
            slot.set(record);
        }
    }

    fn records(&self) -> impl Iterator<Item = &'static Request> {
        self.0.iter().filter_map(StaticRef::get)
    }
}

/// The record of a live request, and a copy of it.
#[inline(always)]
pub fn look_up(handle: Handle) -> Option<(&'static Request, Pending)> {
    let record = find(handle)?;
    Some((record, Pending::read(record)?))
}

#[inline(always)]
fn hash(handle: Handle) -> usize {
    handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

#[inline(always)]
pub fn find(handle: Handle) -> Option<&'static Request> {
    #[cold]
    #[inline(never)]
    fn search(handle: Handle) -> Option<&'static Request> {
        TABLE.get()?.probe(handle).ok()
    }
    let first = FIRST[hash(handle) % FIRST.len()].get();
    first.filter(|record| record.handle.get() == handle as u64).or_else(|| search(handle))
}

#[cold]
#[inline(never)]
fn add(shard: &Shard, handle: Handle) -> &'static Request {
    let mut records = RECORDS.lock();
    if let Some(record) = find(handle) {
        return record;
    }
    *records += 1;
    // A table that is outgrown stays, since another thread may be reading it. Together they are smaller than the last.
    let table = TABLE.get().filter(|table| table.0.len() >= 2 * *records).unwrap_or_else(|| {
        let slots = (2 * *records).next_power_of_two().max(256);
        let larger = &*Box::leak(Box::new(Table((0..slots).map(|_| StaticRef::empty()).collect())));
        TABLE.get().into_iter().flat_map(Table::records).for_each(|record| larger.insert(record));
        TABLE.set(larger);
        larger
    });
    let record = shard.recorder.ledger.append(|record: &Request| record.handle.set(handle as u64));
    table.insert(record);
    let first = &FIRST[hash(handle) % FIRST.len()];
    first.set(first.get().unwrap_or(record));
    record
}

/// Whether no request is active, where that is cheap to tell.
pub fn are_idle() -> bool {
    TABLE
        .get()
        .is_none_or(|table| table.0.len() <= 4096 && table.records().all(|record| record.state.get() & ACTIVE == 0))
}

#[inline(always)]
fn store(call: Call<'_>, request: Handles, pending: Pending) {
    let handle = request.get(call.mpi(), 0);
    let record = find(handle).unwrap_or_else(|| add(call.shard(), handle));
    record.site_id.set(pending.cell);
    record.peer.set(pending.peer);
    record.tag.set(pending.tag);
    record.booking[0].set(pending.bytes);
    record.booking[1].set(pending.extra[0]);
    record.booking[2].set(pending.extra[1]);
    record.state.set(pending.state);
}

#[inline(always)]
fn started(state: u64) -> u64 {
    state | ACTIVE | if state & ARRIVES != 0 { ARMED } else { 0 }
}

/// Enters a request that has just begun. One that is not recorded has nothing to book, and needs no entry.
#[inline(always)]
pub fn begin(call: Call<'_>, request: Handles, pending: Pending) {
    let cell = call.bound().cell;
    if cell != 0 {
        store(call, request, Pending { state: started(pending.state), cell, ..pending });
    }
}

pub fn persist(call: Call<'_>, request: Handles, pending: Pending) {
    store(call, request, Pending { state: pending.state | PERSISTENT, cell: call.lasting_cell(), ..pending });
}

#[derive(Clone, Copy)]
pub struct Start(Requests);

#[inline(always)]
pub fn start(requests: Requests) -> Start {
    Start(requests)
}

impl Rule for Start {
    #[inline(always)]
    fn after(&self, done: Done<'_>, (): ()) {
        if done.succeeded() && done.call.bound().live {
            (0..self.0.len()).for_each(|index| start_one(done.call, self.0.get(done.call.mpi(), index)));
        }
    }
}

fn start_one(call: Call<'_>, handle: Handle) {
    let Some((record, pending)) = look_up(handle) else { return };
    let Some(tally) = call.shard().own_tally(pending.cell) else { return };
    record.state.set(started(pending.state));
    let sent = pending.has(SENDS).then_some(pending.bytes);
    let received = if pending.has(COLLECTS) { pending.extra[0] } else { 0 };
    let volume = Volume { sent: sent.unwrap_or(0), received, length: sent };
    tally.book(volume);
    if pending.has(TO_PARTNER) {
        call.book_started_send(pending);
    }
}

#[derive(Clone, Copy)]
pub struct FreeRequest(Handles);

pub fn free_request(request: Handles) -> FreeRequest {
    FreeRequest(request)
}

impl Rule for FreeRequest {
    fn before(&self, call: Call<'_>) {
        let (handle, shard) = (self.0.get(call.mpi(), 0), call.shard());
        let Some((record, pending)) = look_up(handle) else { return };
        record.state.set(0);
        if let Some(tally) = shard.own_tally(pending.cell).filter(|_| pending.has(ARMED)) {
            // This is the last chance to learn what arrived.
            match call.mpi().finished_status(handle, &mut Room::zeroed()) {
                Some(status) => _ = pending.book_arrival(tally, status),
                None => _ = add_shared(&shard.recorder.ledger.header.unseen_receives, 1),
            }
        }
    }

    fn after(&self, _: Done<'_>, (): ()) {}
}
