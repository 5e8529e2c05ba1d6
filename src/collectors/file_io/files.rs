//! Finds the file that a rank uses most, from how far its descriptors move and which ones it is found blocked on.

use crate::os::thread_io::{descriptors, position_and_mode_of, target_of};
use fpmpi_profile::ledger::process_layout::{FileIo, is_mostly_writing, set_text};
use rustc_hash::FxHashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MAX_FILES: usize = 64;
const MAX_DESCRIPTORS: usize = 256;
/// Being found blocked on a file stands for tens of milliseconds, in which about this much could be written.
const BYTES_PER_BLOCKING: u64 = 16 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
struct File {
    name: PathBuf,
    is_for_writing: bool,
}

pub struct Files {
    record: &'static FileIo,
    /// Where each open file stood when they were last listed.
    positions: FxHashMap<(u32, File), u64>,
    /// The bytes that each file is known to have moved.
    weights: FxHashMap<File, u64>,
}

/// The name for a descriptor of the program's, if reading or writing it is file I/O. A launcher gives its ranks pipes or
/// terminals for their output.
fn name_of(descriptor: u32) -> Option<PathBuf> {
    let target = target_of(descriptor)?;
    let is_file = target.is_absolute() && !["/dev", "/proc", "/sys"].iter().any(|root| target.starts_with(root));
    match descriptor {
        _ if is_file => Some(target),
        1 => Some("standard output".into()),
        2 => Some("standard error".into()),
        _ => None,
    }
}

fn file_and_position(descriptor: u32) -> Option<(File, u64)> {
    let (name, (position, is_for_writing)) = (name_of(descriptor)?, position_and_mode_of(descriptor)?);
    Some((File { name, is_for_writing }, position))
}

fn open_files() -> FxHashMap<(u32, File), u64> {
    let position = |descriptor| file_and_position(descriptor).map(|(file, position)| ((descriptor, file), position));
    descriptors().into_iter().take(MAX_DESCRIPTORS).filter_map(position).collect()
}

impl Files {
    pub fn new(record: &'static FileIo) -> Self {
        Self { record, positions: FxHashMap::default(), weights: FxHashMap::default() }
    }

    pub fn begin(&mut self) {
        self.positions = open_files();
    }

    pub fn follow_positions(&mut self) {
        let earlier = std::mem::take(&mut self.positions);
        let now = open_files();
        for (file, position) in &now {
            self.add(&file.1, position.saturating_sub(earlier.get(file).copied().unwrap_or(0)));
        }
        self.positions = now;
    }

    /// Tells whether the descriptor is a file's.
    pub fn note_blocked_on(&mut self, descriptor: u32) -> bool {
        let Some((file, _)) = file_and_position(descriptor) else { return false };
        self.add(&file, BYTES_PER_BLOCKING);
        true
    }

    fn add(&mut self, file: &File, bytes: u64) {
        if bytes > 0 && (self.weights.len() < MAX_FILES || self.weights.contains_key(file)) {
            *self.weights.entry(file.clone()).or_default() += bytes;
        }
    }

    /// Records the heaviest file of those that are written, or of those that are read if the rank mostly reads.
    pub fn record_heaviest(&self) {
        let record = self.record;
        let is_writing = is_mostly_writing(
            (record.writes.get(), record.bytes_written.get()),
            (record.reads.get(), record.bytes_read.get()),
        );
        let files = self.weights.iter().filter(|(file, _)| file.is_for_writing == is_writing);
        let heaviest = files.max_by_key(|&(_, bytes)| bytes);
        record.file_bytes.set(heaviest.map_or(0, |(_, &bytes)| bytes));
        set_text(&record.file, heaviest.map_or(&[][..], |(file, _)| file.name.as_os_str().as_bytes()));
    }
}
