//! What a ledger says about its trace, apart from the events themselves, which stay in its file.

use super::Ledger;
use super::trace_layout::Alignment;
use super::units::{Nanos, SiteId, Ticks};
use crate::model::{Kind, Location};
use std::collections::BTreeMap;
use std::ops::Range;

/// All that is needed to make sense of a rank's events.
pub struct TraceKey {
    /// Where the chunks lie in the file.
    pub ring: Range<u64>,
    pub lacks_threads: bool,
    pub clock: TraceClock,
    pub sites: BTreeMap<SiteId, TraceSite>,
    /// Their names, by id.
    pub regions: BTreeMap<u32, String>,
    /// The calls that had not returned, each as its thread, site and start.
    pub unreturned: Vec<(u64, SiteId, Ticks)>,
}

pub struct TraceSite {
    pub routine: String,
    pub kind: Kind,
    pub location: Location,
}

#[derive(Clone, Copy, Debug)]
pub struct TraceClock {
    /// The same for ranks whose ticks are those of one counter.
    pub id: u64,
    pub tick_ns: f64,
    /// The return of `MPI_Init`, on three clocks.
    pub start_ticks: Ticks,
    pub start_monotonic_ns: Nanos,
    pub start_unix_ns: Nanos,
    /// The rank's last sign of life.
    pub last_ticks: Ticks,
    /// As measured in `MPI_Init` and in `MPI_Finalize`.
    pub offsets: [Option<Offset>; 2],
}

/// What to add to a monotonic clock, at one of its readings, to get the time of day of rank 0.
#[derive(Clone, Copy, Debug)]
pub struct Offset {
    pub monotonic_ns: Nanos,
    pub offset_ns: i64,
    pub error_ns: Nanos,
}

/// An event keeps only 32 bits of a site's id, and a damaged ledger may have more.
fn as_in_events(id: SiteId) -> SiteId {
    SiteId(id.0 & u64::from(u32::MAX))
}

impl Ledger {
    /// `None` if the rank recorded no trace.
    pub fn trace(&self) -> Option<TraceKey> {
        let (status, header) = (self.records.trace_status.as_ref()?, &self.header);
        let offset = |alignment: &Alignment| {
            let (offset_ns, error_ns) = (alignment.offset_ns.get(), alignment.error_ns.get());
            Some(Offset { monotonic_ns: alignment.monotonic_ns.get().nonzero()?, offset_ns, error_ns })
        };
        let sites = self.records.site_counters.iter().map(|(&id, site)| {
            let routine = self.routine(&site.routine);
            (
                as_in_events(id),
                TraceSite { routine: routine.name.clone(), kind: routine.kind, location: self.location(site) },
            )
        });
        let regions = self.records.region_facts.iter();
        let inside = self.records.threads.iter().filter(|thread| thread.is_in_call());
        Some(TraceKey {
            ring: header.trace_offset.get()..header.trace_offset.get().saturating_add(header.trace_bytes.get()),
            lacks_threads: status.lacks_threads.get() != 0,
            clock: TraceClock {
                id: status.clock.get(),
                tick_ns: self.clock.tick_ns,
                start_ticks: self.clock.start_ticks,
                start_monotonic_ns: header.start.monotonic_ns.get(),
                start_unix_ns: header.start_unix_ns.get(),
                last_ticks: self.clock.last_ticks,
                offsets: status.alignments.each_ref().map(offset),
            },
            sites: sites.collect(),
            regions: regions.filter_map(|(&id, region)| Some((id as u32, region.path.last()?.clone()))).collect(),
            unreturned: inside
                .map(|thread| (thread.id.get(), as_in_events(thread.site_id.get()), thread.entered_ticks.get()))
                .collect(),
        })
    }
}
