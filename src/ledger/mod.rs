//! Writes the ledger: appends records to a mapping of a node-local file, and copies it out.

mod files;
mod names;
mod trace;

pub use files::{LedgerPath, SavedCopy, node_local_places};
pub use names::UNKNOWN_CALLERS;

use crate::os::clock::Reading;
use crate::os::files::{PrivateDirectory, reserve, set_length};
use crate::os::lock::Mutex;
use crate::os::mapping::Segments;
use crate::os::process;
use crate::os::stack::on_own_stack;
use fpmpi_profile::ledger::layout::{self, Fact, Header, Instant, Record, flag, record_word};
use fpmpi_profile::ledger::liveness;
use fpmpi_profile::ledger::units::Ticks;
use std::io;
use std::mem::{offset_of, take};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use zerocopy::{FromBytes, FromZeros, IntoBytes, KnownLayout};

/// Segments are multiples of this, which is a multiple of every page size.
const SMALLEST_SEGMENT: u64 = 128 << 10;
const LARGEST_SEGMENT: u64 = 8 << 20;

pub struct Ledger {
    pub header: &'static Header,
    /// The file that is mapped. It grows by its name, since the program may close or reuse a descriptor.
    pub file: Option<LedgerPath>,
    /// Its device and inode.
    file_identity: (u64, u64),
    segments: Box<Segments>,
    room: Mutex<Room>,
    names: Mutex<names::Names>,
    /// A module that the ledger knows has been unloaded.
    has_vacated: AtomicBool,
    is_stamping: AtomicBool,
}

/// What is left of the latest segment.
struct Room {
    free: &'static mut [u8],
    mapped: u64,
    /// A record was refused. A later one might refer to it, so none is taken any more.
    is_full: bool,
}

/// A record that is in no ledger, for figures that nobody will read.
pub fn scratch<T: FromZeros>() -> &'static T {
    Box::leak(Box::new(T::new_zeroed()))
}

fn view<T: FromBytes + IntoBytes + KnownLayout>(bytes: &'static mut [u8]) -> &'static T {
    T::mut_from_bytes(bytes).map_err(drop).expect("records are made of aligned words")
}

pub fn set_instant(instant: &Instant, reading: Reading) {
    instant.ticks.set(reading.ticks);
    instant.monotonic_ns.set(reading.monotonic_ns);
}

impl Ledger {
    /// A ledger in the first of `places` that has room, or else in memory. `refused` hears of each that fails.
    pub fn create(places: Vec<LedgerPath>, mut refused: impl FnMut(&LedgerPath, io::Error)) -> io::Result<Self> {
        let segments = Box::new(Segments::new());
        let in_file = |place: &LedgerPath| {
            let directory = PrivateDirectory::open(&place.directory)?;
            let file = directory.create(&place.name)?;
            let map = || {
                reserve(&file, 0, SMALLEST_SEGMENT)?;
                let identity = file.metadata().map(|facts| (facts.dev(), facts.ino()))?;
                let bytes = segments.add(SMALLEST_SEGMENT as usize, Some((&file, 0)))?;
                Ok((bytes, if liveness::lock(&file) { flag::LOCKED } else { 0 }, identity))
            };
            map().inspect_err(|_| directory.remove(&place.name))
        };
        let mapped = places.into_iter().find_map(|place| match in_file(&place) {
            Ok(bytes) => Some((bytes, Some(place))),
            Err(error) => {
                refused(&place, error);
                None
            }
        });
        let ((bytes, flags, file_identity), file) = match mapped {
            Some(mapped) => mapped,
            None => ((segments.add(SMALLEST_SEGMENT as usize, None)?, 0, (0, 0)), None),
        };
        let (header, free) = bytes.split_at_mut(size_of::<Header>());
        let header: &Header = view(header);
        header.begin();
        header.flags.set(flags);
        header.pid_namespace.set(liveness::pid_namespace());
        Ok(Self {
            header,
            file,
            file_identity,
            segments,
            names: Mutex::default(),
            room: Mutex::new(Room { free, mapped: SMALLEST_SEGMENT, is_full: false }),
            has_vacated: false.into(),
            is_stamping: false.into(),
        })
    }

    pub fn set_flag(&self, flag: u64) {
        self.header.flags.0.fetch_or(flag, Ordering::Relaxed);
    }

    fn grow(&self, room: &mut Room, needed: u64) -> Option<()> {
        let bytes = room.mapped.min(LARGEST_SEGMENT).max(needed).next_multiple_of(SMALLEST_SEGMENT);
        if room.mapped + bytes > layout::MAX_BYTES {
            return None;
        }
        let file = self.file.as_ref().filter(|_| self.header.flags.get() & flag::FILE_SHORT == 0);
        let in_file = |place: &LedgerPath| {
            let path = place.path();
            set_length(&path, self.file_identity, room.mapped + bytes)?;
            // Readers take a file that ends early for one that could not grow.
            let undo = |_: &io::Error| drop(set_length(&path, self.file_identity, room.mapped));
            self.segments.add_from_same_file(bytes as usize).inspect_err(undo)
        };
        let segment = match file.map(in_file) {
            Some(Ok(segment)) => segment,
            failed => {
                self.set_flag(failed.map_or(0, |_| flag::FILE_SHORT));
                self.segments.add(bytes as usize, None).ok()?
            }
        };
        let rest = std::mem::replace(&mut room.free, segment);
        if let Some(payload) = rest.len().checked_sub(8) {
            rest[..8].copy_from_slice(&record_word(layout::PADDING, payload as u32).to_ne_bytes());
        }
        room.mapped += bytes;
        Some(())
    }

    /// Appends `bytes` for `fill` to write, and only then shows them to readers.
    fn append_bytes<T>(&self, kind: u32, bytes: usize, fill: impl FnOnce(&'static mut [u8]) -> T) -> Option<T> {
        let mut room = self.room.lock();
        if room.is_full
            || room.free.len() < 8 + bytes && on_own_stack(|| self.grow(&mut room, 8 + bytes as u64)).is_none()
        {
            room.is_full |= kind != fpmpi_profile::ledger::trace_layout::RING;
            self.set_flag(flag::FULL);
            return None;
        }
        let (record, free) = take(&mut room.free).split_at_mut(8 + bytes);
        room.free = free;
        let (word, payload) = record.split_at_mut(8);
        word.copy_from_slice(&record_word(kind, bytes as u32).to_ne_bytes());
        let filled = fill(payload);
        self.header.used.0.store(room.mapped - room.free.len() as u64, Ordering::Release);
        Some(filled)
    }

    /// A new record, whose key `identify` sets. Once the ledger is full it is a scratch record.
    pub fn append<T: Record>(&self, identify: impl Fn(&T)) -> &'static T {
        let identified = |record: &'static T| {
            identify(record);
            record
        };
        self.append_bytes(T::KIND, size_of::<T>(), |bytes| identified(view(bytes)))
            .unwrap_or_else(|| identified(scratch()))
    }

    pub fn append_fact(&self, fact: &Fact) {
        let json = serde_json::to_vec(fact).expect("a fact is plain data");
        self.append_bytes(layout::FACT, json.len().next_multiple_of(8), |bytes| {
            bytes.fill(b' ');
            bytes[..json.len()].copy_from_slice(&json);
        });
    }

    /// Notes that the rank is alive now. This is safe in a signal handler.
    pub fn stamp(&self) {
        if self.is_stamping.swap(true, Ordering::Acquire) {
            return;
        }
        let (header, usage) = (self.header, process::usage());
        if header.finalize_ticks.get() == Ticks::ZERO {
            header.user_ns.set(usage.user_ns);
            header.system_ns.set(usage.system_ns);
            header.max_rss_kb.set(usage.max_rss_kb);
        }
        let count = header.seen_count.get() + 1;
        set_instant(&header.seen[count as usize % 2], Reading::now());
        header.seen_count.0.store(count, Ordering::Release);
        self.is_stamping.store(false, Ordering::Release);
    }

    /// Cuts a forked child off from its parent's ledger.
    pub fn disown(&self) {
        self.segments.disown();
    }

    /// Writes a copy whose header gives this ending. This is safe in a signal handler.
    pub fn copy_to(&self, out: &mut impl io::Write, ending: u64, code: u64) -> io::Result<()> {
        let used = self.header.used.0.load(Ordering::Acquire);
        let mut words =
            self.segments.words().take(used as usize / 8).enumerate().map(|(index, word)| match index * 8 {
                offset if offset == offset_of!(Header, used) => used,
                offset if offset == offset_of!(Header, flags) => word & !flag::FILE_SHORT,
                offset if offset == offset_of!(Header, ending) => ending,
                offset if offset == offset_of!(Header, ending_code) => code,
                _ => word,
            });
        let mut buffer = [0u64; 8192];
        loop {
            let count = buffer.iter_mut().zip(&mut words).map(|(slot, word)| *slot = word).count();
            if count == 0 {
                return Ok(());
            }
            out.write_all(buffer[..count].as_bytes())?;
        }
    }
}

#[cfg(test)]
mod tests;
