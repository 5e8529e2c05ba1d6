//! The records of what a process does beside MPI: its files, its TCP connections and its binding.

use super::layout::Word;
use super::units::Nanos;
use crate::model::Launcher;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Whether a rank's writing weighs more than its reading, each given as calls and bytes.
pub fn is_mostly_writing(writes: (u64, u64), reads: (u64, u64)) -> bool {
    // A call is taken to cost as much as some pages.
    let cost = |(calls, bytes): (u64, u64)| calls.saturating_mul(16 << 10).saturating_add(bytes);
    cost(writes) >= cost(reads)
}

words! {
    /// The first thread's I/O since `Header::start`, as in [`IoUse`](crate::model::IoUse).
    FileIo = 29 {
        writes: Word,
        bytes_written: Word,
        reads: Word,
        bytes_read: Word,
        system_ns: Word<Nanos>,
        /// How often it was found blocked outside MPI, and how often of those on a file.
        times_blocked: Word,
        times_blocked_on_files: Word,
        /// The most bytes that one file is taken to have moved, and its name as [`set_text`] stores it.
        file_bytes: Word,
        file: [Word; 32],
    }

    /// As in [`TcpUse`](crate::model::TcpUse).
    Tcp = 30 {
        bytes_sent_within_node: Word,
        bytes_sent_between_nodes: Word,
        bytes_received: Word,
        rdma_device: [Word; 4],
    }

    /// As in [`PhysicalCore`](crate::model::PhysicalCore). A rank with a wider binding has no such record.
    PhysicalCore = 31 {
        id: Word,
        available: Word,
    }
}

/// How a rank was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub launcher: Option<Launcher>,
    pub settings: BTreeMap<String, String>,
}

/// Stores text in words, padded with zeros. Text that is too long keeps its end.
pub fn set_text(words: &[Word], text: &[u8]) {
    let mut parts = text[text.len().saturating_sub(8 * words.len())..].chunks(8);
    for word in words {
        let (mut bytes, part) = ([0; 8], parts.next().unwrap_or_default());
        bytes[..part.len()].copy_from_slice(part);
        word.set(u64::from_le_bytes(bytes));
    }
}

/// `None` for no text.
pub fn text(words: &[Word]) -> Option<String> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.get().to_le_bytes()).take_while(|&byte| byte != 0).collect();
    Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_comes_back_and_long_text_keeps_its_end() {
        let words = [Word::default(), Word::default()];
        for (stored, read) in [("/scratch/a/b/c/out.dat", Some("ch/a/b/c/out.dat")), ("log", Some("log")), ("", None)] {
            set_text(&words, stored.as_bytes());
            assert_eq!(text(&words).as_deref(), read);
        }
    }
}
