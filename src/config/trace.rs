//! The settings of the trace.

use super::settings::{Expected, boolean, measure, size};
use fpmpi_profile::ledger::trace_layout::MAX_RING_BYTES;
use serde::{Deserialize, Serialize};

const SMALLEST_RING_BYTES: u64 = 64 << 10;

/// Which calls are traced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TraceScope {
    /// Those in this span since `MPI_Init` returned; without an end, up to the last.
    Between { from_ms: u64, until_ms: Option<u64> },
    /// Those inside a region of this name.
    Region(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceSettings {
    /// `None` without a trace.
    pub scope: Option<TraceScope>,
    /// The size of a rank's ring.
    pub bytes: u64,
}

impl Default for TraceSettings {
    fn default() -> Self {
        Self { scope: None, bytes: 32 << 20 }
    }
}

pub(super) fn scope(text: &str) -> Result<Option<TraceScope>, Expected> {
    if let Ok(is_on) = boolean(text).or(if text.is_empty() { Ok(false) } else { Err(()) }) {
        return Ok(is_on.then_some(TraceScope::Between { from_ms: 0, until_ms: None }));
    }
    let units = [("", 1000), ("ms", 1), ("s", 1000), ("m", 60_000), ("min", 60_000), ("h", 3_600_000)];
    let bound = |text: &str| if text.trim().is_empty() { Some(None) } else { measure(text.trim(), &units).map(Some) };
    let ends = ["..", "-", "\u{2013}", ":"].into_iter().find_map(|dash| text.split_once(dash));
    let range = ends.and_then(|(from, until)| Some((bound(from)?.unwrap_or(0), bound(until)?)));
    // What has only numbers in it was meant as a range, and is no region's name.
    let is_name = text.contains(char::is_alphabetic) && measure(text, &units).is_none();
    match range {
        Some((from_ms, until_ms)) if until_ms.is_none_or(|until_ms| from_ms < until_ms) => {
            Ok(Some(TraceScope::Between { from_ms, until_ms }))
        }
        None if is_name => Ok(Some(TraceScope::Region(text.into()))),
        _ => Err("yes, no, a range of seconds such as 10-12.5, or the name of a region"),
    }
}

pub(super) fn ring_bytes(text: &str) -> Result<u64, Expected> {
    let bytes = size(text).ok().filter(|bytes| (SMALLEST_RING_BYTES..=MAX_RING_BYTES).contains(bytes));
    bytes.ok_or("a size from 64K to 768M")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_a_switch_a_range_or_a_name() {
        let between = |from_ms, until_ms| Ok(Some(TraceScope::Between { from_ms, until_ms }));
        assert_eq!([scope("No"), scope(""), scope("YES")], [Ok(None), Ok(None), between(0, None)]);
        for text in ["10-12.5", "10 - 12.5", "10..12.5", "10s:12.5s", "10\u{2013}12500ms"] {
            assert_eq!(scope(text), between(10_000, Some(12_500)), "{text}");
        }
        assert_eq!([scope("2min-"), scope("-3")], [between(120_000, None), between(0, Some(3000))]);
        for name in ["solve", "3d-fft", "step 2", "io:write"] {
            assert_eq!(scope(name), Ok(Some(TraceScope::Region(name.into()))));
        }
        for text in ["20-10", "5", "5s", "1,5-2", "1-2-3"] {
            assert!(scope(text).is_err(), "{text}");
        }
    }
}
