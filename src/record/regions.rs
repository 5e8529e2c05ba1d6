//! Regions, which a thread opens and closes, and phases, which a rank names as they end.

use super::{Recorder, ThreadState, recorder};
use crate::messages::say;
use crate::os::clock;
use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::layout::{Fact, PhaseRow, Region, flag};
use fpmpi_profile::ledger::units::Ticks;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const MAX_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;
const MAX_DEPTH: usize = 64;

/// The regions that were opened before `MPI_Init` and are still open.
static EARLY: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// What a rank's threads share.
#[derive(Default)]
pub(super) struct RankRegions {
    /// Ids by enclosing region, name, and whether it is a phase.
    names: Mutex<BTreeMap<(u32, String, bool), u32>>,
    phases: Mutex<Phases>,
}

#[derive(Default)]
pub struct OpenRegions {
    stack: Vec<&'static Region>,
    /// Regions that are open above the stack and have no record: too deep, or past the table's end.
    hidden: u64,
    by_id: FxHashMap<u32, &'static Region>,
    by_name: FxHashMap<u32, FxHashMap<Box<[u8]>, &'static Region>>,
}

/// The id of a name, and whether it is its own; once the table is full, new names share one.
fn id_of(recorder: &Recorder, parent: u32, name: &[u8], phase: bool) -> (u32, bool) {
    let name = String::from_utf8_lossy(name);
    let mut key = (parent, if name.is_empty() { "(unnamed)" } else { &name }.to_owned(), phase);
    let mut names = recorder.regions.names.lock();
    let has_room = names.len() < MAX_NAMES || names.contains_key(&key);
    if !has_room {
        recorder.ledger.set_flag(flag::REGIONS_FULL);
        key = (if phase { 0 } else { parent }, "(other)".to_owned(), phase);
    }
    let id = names.len() as u32 + 1;
    let id = *names.entry(key).or_insert_with_key(|(parent, name, _)| {
        recorder.ledger.append_fact(&Fact::Region { id, parent: *parent, name: name.clone(), phase });
        id
    });
    (id, has_room)
}

fn shortened(name: &[u8]) -> &[u8] {
    let name = name.trim_ascii();
    &name[..name.len().min(MAX_NAME_BYTES)]
}

fn new_record(recorder: &Recorder, id: u32) -> &'static Region {
    recorder.ledger.append(|region: &Region| region.id.set(id.into()))
}

impl OpenRegions {
    /// The record of a name that this thread has not opened inside `parent` before.
    fn add(&mut self, recorder: &Recorder, parent: u32, name: &[u8]) -> &'static Region {
        let (id, is_own) = id_of(recorder, parent, name, false);
        let region = *self.by_id.entry(id).or_insert_with(|| new_record(recorder, id));
        if is_own {
            self.by_name.entry(parent).or_default().insert(name.into(), region);
        }
        // So that opening a known region never allocates.
        self.stack.reserve(MAX_DEPTH - self.stack.len());
        region
    }
}

impl ThreadState {
    fn enter(&self, innermost: Option<&&Region>) {
        self.region.set(innermost.map_or(0, |region| region.id.get() as u32));
    }

    fn begin_region(&self, name: &[u8]) {
        let (open, parent) = (&mut *self.regions.borrow_mut(), self.region.get());
        if open.hidden > 0 || open.stack.len() == MAX_DEPTH || parent as usize > MAX_NAMES {
            self.recorder.ledger.set_flag(flag::REGIONS_FULL);
            open.hidden += 1;
            return;
        }
        let known = open.by_name.get(&parent).and_then(|siblings| siblings.get(name)).copied();
        let region = known.unwrap_or_else(|| on_own_stack(|| open.add(self.recorder, parent, name)));
        region.visits.add(1);
        region.entered_ticks.set(clock::ticks());
        if let Some(tracer) = &self.tracer {
            tracer.begin_region(region.id.get() as u32, name, region.entered_ticks.get());
        }
        open.stack.push(region);
        self.enter(open.stack.last());
    }

    /// Closes the innermost region; false if none is open.
    pub(super) fn end_region(&self) -> bool {
        let open = &mut *self.regions.borrow_mut();
        if open.hidden > 0 {
            open.hidden -= 1;
            return true;
        }
        let Some(region) = open.stack.pop() else { return false };
        let (start, end) = (region.entered_ticks.get(), clock::ticks());
        if let Some(tracer) = &self.tracer {
            tracer.end_region(region.id.get() as u32, start, end);
        }
        region.entered_ticks.set(Ticks::ZERO);
        region.ticks.add(end.saturating_sub(start));
        self.enter(open.stack.last());
        true
    }
}

pub fn begin(name: &[u8]) {
    match recorder() {
        Some(recorder) => ThreadState::current(recorder).begin_region(shortened(name)),
        None => on_own_stack(|| {
            let mut early = EARLY.lock();
            if early.len() < MAX_DEPTH {
                early.push(shortened(name).to_owned());
            }
        }),
    }
}

pub fn end() {
    let Some(recorder) = recorder() else {
        on_own_stack(|| drop(EARLY.lock().pop()));
        return;
    };
    let header = recorder.ledger.header;
    if !ThreadState::current(recorder).end_region() && header.unmatched_region_ends.add_shared(1) == 0 {
        let rank = header.rank.get();
        on_own_stack(|| say(&format!("rank {rank} called fpmpi_region_end with no region open; the call is ignored")));
    }
}

/// Opens, in the thread that called `MPI_Init`, the regions that were opened before it.
pub fn begin_early_ones() {
    let early = std::mem::take(&mut *EARLY.lock());
    for name in early {
        begin(&name);
    }
}

/// A rank's sums for one routine.
#[derive(Clone, Copy, Default, PartialEq)]
struct Totals {
    calls: u64,
    ticks: Ticks,
    bytes_sent: u64,
    bytes_received: u64,
}

/// A phase is the difference between the rank's totals at its two ends, so it costs a call nothing.
#[derive(Default)]
struct Phases {
    last_end: Option<Ticks>,
    last_totals: FxHashMap<RoutineId, Totals>,
    records: FxHashMap<u32, &'static Region>,
    rows: FxHashMap<(u32, RoutineId), &'static PhaseRow>,
}

pub fn end_phase(name: &[u8]) {
    if let Some(recorder) = recorder() {
        on_own_stack(|| book_phase(recorder, name));
    }
}

fn book_phase(recorder: &Recorder, name: &[u8]) {
    let (phases, now) = (&mut *recorder.regions.phases.lock(), clock::ticks());
    let (id, _) = id_of(recorder, 0, shortened(name), true);
    let phase = *phases.records.entry(id).or_insert_with(|| new_record(recorder, id));
    phase.visits.add(1);
    phase
        .ticks
        .add(now.saturating_sub(phases.last_end.replace(now).unwrap_or(recorder.ledger.header.start.ticks.get())));

    let mut totals = FxHashMap::<RoutineId, Totals>::default();
    for entry in recorder.sites.all() {
        let (site, total) = (entry.counters.site, totals.entry(entry.key.routine).or_default());
        total.calls += site.calls.get();
        total.ticks += site.ticks.get();
        total.bytes_sent += site.bytes_sent.get();
        total.bytes_received += site.bytes_received.get();
    }
    for (routine, after) in totals {
        let before = phases.last_totals.insert(routine, after).unwrap_or_default();
        if before != after {
            let row = *phases.rows.entry((id, routine)).or_insert_with(|| {
                recorder.ledger.append(|row: &PhaseRow| {
                    row.region.set(id.into());
                    row.routine.set(routine as u64);
                })
            });
            row.calls.add(after.calls - before.calls);
            row.ticks.add(after.ticks - before.ticks);
            row.bytes_sent.add(after.bytes_sent - before.bytes_sent);
            row.bytes_received.add(after.bytes_received - before.bytes_received);
        }
    }
}
