//! Turns the bytes of any released layout into today's structures. No other code knows that there are versions.
//!
//! Structures grow only at their ends, and a new word is chosen so that 0 means "none". So one rule reads them all: words
//! that the writer did not know are 0, and words that the reader does not know are left out.

use super::Error;
use super::layout::{Fact, Header, Histograms, MAGIC, MAX_BYTES, VERSION};
use crate::bins::LATENCY_BUCKETS;
use std::mem::offset_of;
use zerocopy::{FromBytes, IntoBytes};

/// The header of layout 1 ends before the word that gives its length.
const LAYOUT_1_HEADER_BYTES: usize = offset_of!(Header, header_bytes);

/// The structure that `bytes` hold, whether the writer's was shorter or longer.
pub(super) fn widened<T: FromBytes + IntoBytes>(bytes: &[u8]) -> T {
    let mut structure = T::new_zeroed();
    let shared = bytes.len().min(size_of::<T>());
    structure.as_mut_bytes()[..shared].copy_from_slice(&bytes[..shared]);
    structure
}

/// The header at the start of `bytes`, with `header_bytes` set and both of its lengths checked.
pub(super) fn header(bytes: &[u8]) -> Result<Header, Error> {
    let word = |offset: usize| Some(u64::read_from_prefix(bytes.get(offset..)?).ok()?.0);
    match word(offset_of!(Header, magic)) {
        Some(MAGIC) => {}
        Some(magic) if magic == MAGIC.swap_bytes() => return Err(Error::ByteOrder),
        None if MAGIC.to_ne_bytes().starts_with(bytes) => {}
        _ => return Err(Error::Foreign),
    }
    let used = word(offset_of!(Header, used)).unwrap_or(0);
    let cut_short = || Error::CutShort { bytes: bytes.len() as u64, expected: used.max(size_of::<Header>() as u64) };
    let length = match word(offset_of!(Header, version)).ok_or_else(cut_short)? {
        1 => LAYOUT_1_HEADER_BYTES as u64,
        VERSION => word(offset_of!(Header, header_bytes)).ok_or_else(cut_short)?,
        version => return Err(Error::Version(version)),
    };
    let known = bytes.get(..length.min(size_of::<Header>() as u64) as usize).ok_or_else(cut_short)?;
    if used > MAX_BYTES {
        return Err(Error::TooLarge(used));
    }
    if length < LAYOUT_1_HEADER_BYTES as u64 || used < length || !(used | length).is_multiple_of(8) {
        return Err(Error::Damaged("its length is impossible"));
    }
    let header: Header = widened(known);
    header.header_bytes.set(length);
    Ok(header)
}

/// Layout 1 has 511 latency buckets, each as wide as two of today's, which share its calls.
pub(super) fn histograms(payload: &[u8], version: u64) -> Histograms {
    let histograms: Histograms = widened(payload);
    if version == 1 {
        // There, this word is 1 plus the latest call's bucket.
        let latest = histograms.latest_ticks.take().0;
        let wide = (1..512).zip(&histograms.latency);
        let wide: Vec<_> = wide.map(|(number, calls)| calls.get().saturating_add((number == latest).into())).collect();
        for word in &histograms.latency {
            word.set(0);
        }
        let halves = wide.into_iter().flat_map(|calls| [calls / 2, calls.div_ceil(2)]);
        for (index, calls) in (1..).zip(halves) {
            histograms.latency[LATENCY_BUCKETS.min(index)].add(calls);
        }
    }
    histograms
}

/// The fact in a record; `None` if it is sound JSON that describes nothing that this version knows.
pub(super) fn fact(json: &[u8]) -> Result<Option<Fact>, Error> {
    serde_json::from_slice(json).map(Some).or_else(|_| {
        let unknown = serde_json::from_slice::<serde::de::IgnoredAny>(json);
        unknown.map(|_| None).map_err(|_| Error::Damaged("a name is unreadable"))
    })
}
