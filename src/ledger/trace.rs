//! The trace's ring, which is one large record of the ledger, and the copies of a ledger that has one.

use super::{Ledger, LedgerPath};
use crate::os::files::{self, PrivateDirectory};
use crate::os::{node, signals};
use fpmpi_profile::ledger::layout::{ending, flag};
use fpmpi_profile::ledger::trace_layout::{self, Chunk, RING};
use fpmpi_profile::store::sync_and_close;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use zerocopy::FromBytes;

/// A node is taken to have no more ranks than this.
const MOST_RANKS_OF_A_NODE: u64 = 256;
/// No page is smaller.
const PAGE_BYTES: usize = 4096;

/// Keeps all that is written to it but for a range.
struct Without {
    range: Range<u64>,
    position: u64,
    kept: Vec<u8>,
}

impl Write for Without {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let index = |offset: u64| offset.saturating_sub(self.position).min(bytes.len() as u64) as usize;
        self.kept.extend(&bytes[..index(self.range.start)]);
        self.kept.extend(&bytes[index(self.range.end)..]);
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Leaves holes for blocks of zeros, so that the unused part of a ring takes no room.
struct Sparse<'a>(&'a File);

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().any(|&byte| byte != 0) {
            return self.0.write(bytes);
        }
        self.0.seek_relative(bytes.len() as i64).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let length = self.0.stream_position()?;
        self.0.set_len(length)
    }
}

impl Ledger {
    /// The largest ring up to `wanted` bytes that leaves half of the node's file system free, if all ranks take one.
    /// MPI has its own shared memory there, and would die of a full one.
    pub fn room_for_ring(&self, wanted: u64) -> u64 {
        let ranks = self.header.ranks.get().clamp(1, MOST_RANKS_OF_A_NODE);
        let free = self.file.as_ref().and_then(|file| node::free_bytes(&file.directory));
        let mut bytes = free.map_or(wanted, |free| wanted.min(free / 2 / ranks));
        while bytes > 0 && files::check_size_limit(2 * bytes).is_err() {
            bytes /= 2;
        }
        bytes
    }

    /// Appends a ring of at most this size. No other thread may be appending.
    pub fn append_ring(&self, bytes: u64) -> Option<&'static [Chunk]> {
        let bytes = Some(bytes as usize / size_of::<Chunk>() * size_of::<Chunk>()).filter(|&bytes| bytes > 0)?;
        let chunks = self.append_bytes(RING, bytes, |ring| {
            // A page's first use costs as much as the events on it, so that is paid before the program's time begins.
            for page in ring.chunks_mut(PAGE_BYTES) {
                page[0] = std::hint::black_box(0);
            }
            <[Chunk]>::mut_from_bytes(ring).ok()
        })??;
        self.header.trace_offset.set(self.header.used.get() - bytes as u64);
        self.header.trace_bytes.set(bytes as u64);
        self.set_flag(flag::TRACED);
        Some(chunks)
    }

    /// The bytes of the ledger of a rank that has finished, without the ring.
    pub fn finished_bytes(&self) -> io::Result<Vec<u8>> {
        let ring = self.header.trace_ring();
        let mut out = Without { range: ring.clone().unwrap_or(0..0), position: 0, kept: Vec::new() };
        self.copy_to(&mut out, ending::FINALIZE, 0)?;
        if let Some(ring) = ring {
            trace_layout::close_up(&mut out.kept, ring);
        }
        Ok(out.kept)
    }

    /// Saves the whole ledger of a rank that has finished.
    pub fn save_with_trace(&self, place: &LedgerPath) -> io::Result<()> {
        let draft = CString::new([place.name.to_bytes(), b".part"].concat())?;
        std::fs::create_dir_all(place.directory().parent().unwrap_or(place.directory()))?;
        let directory = PrivateDirectory::open(&place.directory)?;
        let save = || {
            let file = directory.create(&draft)?;
            let mut out = BufWriter::with_capacity(256 << 10, Sparse(&file));
            self.copy_to(&mut out, ending::FINALIZE, 0)?;
            out.flush()?;
            drop(out);
            sync_and_close(file)?;
            directory.rename(&draft, &place.name)
        };
        signals::without_write_signals(save).inspect_err(|_| directory.remove(&draft))
    }
}
