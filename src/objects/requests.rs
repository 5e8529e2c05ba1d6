//! The table of requests, from the call that makes one to the call that completes or frees it.
//!
//! A handle gets a record when it is first seen and keeps it, because MPI reuses handles; so lookups take no lock and
//! the table is as large as the most requests that were live at once. MPI's rules give each record one user at a time.
//! Requests that are complete at birth may share a handle, and for that reason nothing is booked when a send completes.

use crate::abi::Handle;
use crate::abi::arguments::HandlesCopy;
use crate::abi::status::Room;
use crate::ledger::Ledger;
use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use crate::os::static_ref::StaticRef;
use bitflags::bitflags;
use fpmpi_profile::ledger::layout::{Request, request, tag};
use fpmpi_profile::ledger::units::{Peer, SiteId};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

bitflags! {
    /// A request's `state` in the ledger, where [`request`] describes the first four flags. It is empty once the request
    /// is gone.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct State: u64 {
        const ACTIVE = request::ACTIVE;
        const PERSISTENT = request::PERSISTENT;
        const RECEIVES = request::RECEIVES;
        const CLAIMED = request::CLAIMED;
        /// What arrives for it is still to be booked.
        const UNBOOKED = request::PRIVATE;

        // How to book what arrives. With none of these, there is nothing to book.
        /// As the status says.
        const MESSAGE = request::PRIVATE << 1;
        /// Up to what was posted, and in no bin: the send side of the exchange has entered one.
        const REPLY = request::PRIVATE << 2;
        /// As posted.
        const FILLED = request::PRIVATE << 3;
        /// As the status says, up to what was posted.
        const READ = request::PRIVATE << 4;
        const ARRIVES = Self::MESSAGE.bits() | Self::REPLY.bits() | Self::FILLED.bits() | Self::READ.bits();

        // What each start of a persistent request books.
        /// `bytes` as sent, in their bin.
        const SENDS = request::PRIVATE << 5;
        /// `extra` as received.
        const COLLECTS = request::PRIVATE << 6;
        /// A message to `peer`.
        const TO_PARTNER = request::PRIVATE << 7;
        /// Its [`super::PERSISTENT_BLOCKS`].
        const TO_NEIGHBOURS = request::PRIVATE << 8;

        /// The commonest request: a receive that is recorded and not persistent.
        const PLAIN_RECEIVE = Self::ACTIVE.bits() | Self::RECEIVES.bits() | Self::MESSAGE.bits() | Self::UNBOOKED.bits();
    }
}

impl State {
    #[inline(always)]
    pub fn of(record: &Request) -> Self {
        Self::from_bits_retain(record.state.get())
    }

    #[inline(always)]
    pub fn write_to(self, record: &Request) {
        record.state.set(self.bits());
    }
}

/// A copy of a request's record.
#[derive(Clone, Copy)]
pub struct Pending {
    pub state: State,
    pub site_id: SiteId,
    pub peer: Peer,
    pub tag: u64,
    /// The size that was sent or posted.
    pub bytes: u64,
    /// A collective's bytes received; or, of a message, its communicator's handle and key.
    pub extra: [u64; 2],
}

impl Pending {
    /// A request with nothing to book.
    pub const PLAIN: Self = Self {
        state: State::empty(),
        site_id: SiteId::NONE,
        peer: Peer::NONE,
        tag: tag::NONE,
        bytes: 0,
        extra: [0; 2],
    };

    #[inline(always)]
    fn read(record: &Request) -> Option<Self> {
        let state = State::of(record);
        state.intersects(State::ACTIVE | State::PERSISTENT).then(|| Self {
            state,
            site_id: record.site_id.get(),
            peer: record.peer.get(),
            tag: record.tag.get(),
            bytes: record.booking[0].get(),
            extra: [record.booking[1].get(), record.booking[2].get()],
        })
    }

    #[inline(always)]
    fn write(self, record: &Request) {
        record.site_id.set(self.site_id);
        record.peer.set(self.peer);
        record.tag.set(self.tag);
        record.booking[0].set(self.bytes);
        record.booking[1].set(self.extra[0]);
        record.booking[2].set(self.extra[1]);
        self.state.write_to(record);
    }

    /// Whether it has any of these flags.
    #[inline(always)]
    pub fn has(self, flags: State) -> bool {
        self.state.intersects(flags)
    }
}

/// Open addressing over a power of two of slots, at most half of them in use.
struct Slots(Box<[StaticRef<Request>]>);

impl Slots {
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

#[inline(always)]
fn hash(handle: Handle) -> usize {
    handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

pub static REQUESTS: RequestTable = RequestTable::new();

pub struct RequestTable {
    /// The first record to have each hash. Most programs have so few handles that this finds them all.
    first: [StaticRef<Request>; 2048],
    all: StaticRef<Slots>,
    /// The number of records; the lock of whoever adds one.
    records: Mutex<usize>,
    /// How many [`Watch`]es there are, and how many requests have been displaced during any.
    watches: AtomicU64,
    displacements: AtomicU64,
    /// The latest of those, each with its number and handle.
    displaced: Mutex<VecDeque<(u64, Handle, Pending)>>,
}

/// A call that may complete requests without having claimed them. MPI can give a completed one's handle to another
/// thread at once, so while there is a watch, a request whose record is taken over is kept aside.
pub struct Watch {
    since: u64,
}

const MAX_DISPLACED: usize = 1 << 14;

impl RequestTable {
    const fn new() -> Self {
        Self {
            first: [const { StaticRef::empty() }; 2048],
            all: StaticRef::empty(),
            records: Mutex::new(0),
            watches: AtomicU64::new(0),
            displacements: AtomicU64::new(0),
            displaced: Mutex::new(VecDeque::new()),
        }
    }

    #[inline(always)]
    fn first_with_hash_of(&self, handle: Handle) -> &StaticRef<Request> {
        &self.first[hash(handle) % self.first.len()]
    }

    #[inline(always)]
    pub fn find(&self, handle: Handle) -> Option<&'static Request> {
        let first = self.first_with_hash_of(handle).get();
        first.filter(|record| record.handle.get() == handle as u64).or_else(|| self.search(handle))
    }

    #[cold]
    #[inline(never)]
    fn search(&self, handle: Handle) -> Option<&'static Request> {
        self.all.get()?.probe(handle).ok()
    }

    /// The record of a live request, and a copy of it.
    #[inline(always)]
    pub fn look_up(&self, handle: Handle) -> Option<(&'static Request, Pending)> {
        let record = self.find(handle)?;
        Some((record, Pending::read(record)?))
    }

    /// Takes a live request out of the table, until its state is put back.
    #[inline(always)]
    pub fn claim(&self, handle: Handle) -> Claim {
        let found = self.look_up(handle);
        if let Some((record, pending)) = found {
            (State::CLAIMED | pending.state & State::RECEIVES).write_to(record);
        }
        Claim(found)
    }

    #[cold]
    #[inline(never)]
    fn add(&self, ledger: &Ledger, handle: Handle) -> &'static Request {
        on_own_stack(|| self.add_on_own_stack(ledger, handle))
    }

    fn add_on_own_stack(&self, ledger: &Ledger, handle: Handle) -> &'static Request {
        let mut records = self.records.lock();
        if let Some(record) = self.find(handle) {
            return record;
        }
        *records += 1;
        // Slots that are outgrown stay, since another thread may be reading them. Together they are fewer than the last.
        let slots = self.all.get().filter(|slots| slots.0.len() >= 2 * *records).unwrap_or_else(|| {
            let count = (2 * *records).next_power_of_two().max(256);
            let larger = &*Box::leak(Box::new(Slots((0..count).map(|_| StaticRef::empty()).collect())));
            for record in self.all.get().into_iter().flat_map(Slots::records) {
                larger.insert(record);
            }
            self.all.set(larger);
            larger
        });
        let record = ledger.append(|record: &Request| record.handle.set(handle as u64));
        slots.insert(record);
        let first = self.first_with_hash_of(handle);
        first.set(first.get().unwrap_or(record));
        record
    }

    /// Enters a request. Only a new handle needs the `ledger`.
    #[inline(always)]
    pub fn store<'a>(&self, ledger: impl FnOnce() -> &'a Ledger, handle: Handle, pending: Pending) {
        let record = self.find(handle).unwrap_or_else(|| self.add(ledger(), handle));
        if self.watches.load(SeqCst) == 0 { pending.write(record) } else { self.displace(record, pending) }
    }

    #[cold]
    #[inline(never)]
    fn displace(&self, record: &Request, pending: Pending) {
        let mut displaced = self.displaced.lock();
        if let Some(earlier) = Pending::read(record).filter(|earlier| earlier.has(State::ACTIVE)) {
            if displaced.len() == MAX_DISPLACED {
                displaced.pop_front();
            } else if displaced.len() == displaced.capacity() {
                on_own_stack(|| displaced.reserve(1));
            }
            displaced.push_back((self.displacements.fetch_add(1, SeqCst), record.handle.get() as Handle, earlier));
        }
        pending.write(record);
    }

    pub fn watch(&self) -> Watch {
        self.watches.fetch_add(1, SeqCst);
        Watch { since: self.displacements.load(SeqCst) }
    }

    pub fn end_watch(&self, _: Watch) {
        self.watches.fetch_sub(1, SeqCst);
    }

    /// The request that had `handle` when the watch began: one that has been displaced since, or else what `in_table`
    /// gives, which can change the record undisturbed.
    pub fn displaced_or(
        &self,
        watch: &Watch,
        handle: Handle,
        in_table: impl FnOnce() -> Option<Pending>,
    ) -> Option<Pending> {
        let mut displaced = self.displaced.lock();
        let first = displaced.partition_point(|(number, ..)| *number < watch.since);
        match displaced.range(first..).position(|(_, own, _)| *own == handle) {
            Some(index) => displaced.remove(first + index).map(|(.., pending)| pending),
            None => in_table(),
        }
    }

    /// False if no request of at least this size is active, and that is cheap to tell.
    pub fn may_have_active(&self, bytes: u64) -> bool {
        let is_such = |record: &Request| {
            State::of(record).intersects(State::ACTIVE | State::CLAIMED) && record.booking[0].get() >= bytes
        };
        self.all.get().is_some_and(|slots| slots.0.len() > 4096 || slots.records().any(is_such))
    }

    /// Whether no request is active, where that is cheap to tell.
    pub fn is_idle(&self) -> bool {
        let is_idle = |slots: &Slots| slots.records().all(|record| !State::of(record).contains(State::ACTIVE));
        self.all.get().is_none_or(|slots| slots.0.len() <= 4096 && is_idle(slots))
    }
}

/// One request, taken out of the table. Once MPI has freed it, its record may be another thread's.
#[derive(Default)]
pub struct Claim(pub Option<(&'static Request, Pending)>);

/// A thread's buffers for a call with any number of requests: their handles, or else their claims.
#[derive(Default)]
pub struct SnapshotBuffers {
    pub handles: HandlesCopy,
    pub watch: Option<Watch>,
    pub claims: Vec<Claim>,
    statuses: &'static [Room],
    /// How many requests `handles` and `claims` can take without allocating.
    capacity: usize,
}

impl SnapshotBuffers {
    /// The thread's buffers, or new ones if it has none to spare, with room for `count` requests.
    #[inline(always)]
    pub fn with_capacity(spare: Option<&'static mut Self>, count: usize, claims: bool) -> &'static mut Self {
        match spare {
            Some(buffers) if count <= buffers.capacity => buffers,
            _ => on_own_stack(|| {
                let buffers = spare.unwrap_or_else(|| Box::leak(Box::default()));
                buffers.capacity = count.next_power_of_two();
                buffers.handles = HandlesCopy::with_capacity(buffers.capacity);
                buffers.claims.reserve(if claims { buffers.capacity } else { 0 });
                buffers
            }),
        }
    }

    /// Room for this many statuses. It doubles, so all that is outgrown and left is less than what is in use.
    pub fn room(&mut self, statuses: usize) -> &'static [Room] {
        if self.statuses.len() < statuses {
            self.statuses =
                on_own_stack(|| Vec::leak((0..statuses.next_power_of_two()).map(|_| Room::new()).collect()));
        }
        self.statuses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(bytes: u64) -> Pending {
        Pending { state: State::PLAIN_RECEIVE, bytes, ..Pending::PLAIN }
    }

    #[test]
    fn every_handle_is_found_while_threads_make_the_table_grow() {
        let (table, ledger) = (RequestTable::new(), Ledger::for_tests(None));
        let handles = |thread: usize| (0..5000).map(move |index| 0x7f00_0000_0000 + (index * 4 + thread) * 768);
        let bytes_of = |handle| table.look_up(handle).map(|(_, pending)| pending.bytes);
        let fill = |thread| {
            for handle in handles(thread) {
                table.store(|| &ledger, handle, receive(handle as u64));
                assert_eq!(bytes_of(handle), Some(handle as u64));
            }
        };
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || fill(thread));
            }
        });
        assert!((0..4).flat_map(handles).all(|handle| bytes_of(handle) == Some(handle as u64)));
        assert_eq!((bytes_of(1), *table.records.lock()), (None, 20_000));
    }

    #[test]
    fn a_handle_that_is_used_again_keeps_its_record_and_nothing_of_its_request() {
        let (table, ledger) = (RequestTable::new(), Ledger::for_tests(None));
        table.store(|| &ledger, 42, receive(8));
        let used = ledger.header.used.get();
        assert!(!table.is_idle());
        table.find(42).unwrap().state.set(0);
        assert!(table.is_idle() && table.look_up(42).is_none());
        table.store(|| &ledger, 42, receive(16));
        assert_eq!((table.look_up(42).unwrap().1.bytes, ledger.header.used.get()), (16, used));
    }

    #[test]
    fn a_watch_finds_its_own_request_whoever_has_had_the_handle_before_or_since() {
        let (table, ledger) = (RequestTable::new(), Ledger::for_tests(None));
        let bytes = |watch| table.displaced_or(watch, 42, || Some(table.look_up(42)?.1)).unwrap().bytes;
        let first = table.watch();
        for bytes in [8, 16] {
            table.store(|| &ledger, 42, receive(bytes));
        }
        let second = table.watch();
        assert_eq!(bytes(&second), 16);
        table.store(|| &ledger, 42, receive(24));
        assert_eq!((bytes(&second), bytes(&first), table.look_up(42).unwrap().1.bytes), (16, 8, 24));
        assert!(table.may_have_active(24) && !table.may_have_active(25));
    }

    #[test]
    fn a_claim_outlasts_the_reuse_of_its_handle() {
        let (table, ledger) = (RequestTable::new(), Ledger::for_tests(None));
        table.store(|| &ledger, 42, receive(8));
        let claim = table.claim(42);
        assert!(table.claim(42).0.is_none());
        table.store(|| &ledger, 42, receive(16));
        assert_eq!(claim.0.unwrap().1.bytes, 8);
    }
}
