//! The life of a trace: its ring at the start, the comparison of the nodes' clocks, and its file at the end.

use super::Job;
use crate::abi::tool_comm::{Tag, ToolComm};
use crate::config::{TraceScope, TraceSettings};
use crate::ledger::LedgerPath;
use crate::messages::say;
use crate::os::{clock, node};
use crate::record::Recorder;
use fpmpi_profile::ledger::places;
use fpmpi_profile::ledger::units::Nanos;
use fpmpi_profile::words;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use zerocopy::{FromBytes, IntoBytes};

/// The round trips between two ranks whose clocks differ. The quickest message each way decides.
const ROUNDS: usize = 24;
/// Every rank is known to come. This only keeps a failure of ours from stopping the job.
const PATIENCE: Duration = Duration::from_secs(30);

/// The trace could not be saved, so the node-local ledger is its only copy.
static IS_UNSAVED: AtomicBool = AtomicBool::new(false);

pub fn start(recorder: &Recorder, settings: &TraceSettings) {
    let Some(scope) = settings.scope.clone() else { return };
    let (rank, bytes) = (recorder.ledger.header.rank.get(), recorder.ledger.room_for_ring(settings.bytes));
    let advice = "FPMPI_LEDGER_DIR can name a directory with more";
    if recorder.start_trace(scope, bytes).is_none() {
        say(&format!("rank {rank} has no room for a trace, and records none; {advice}"));
    } else if bytes < settings.bytes && rank == 0 {
        let [got, wanted] = [bytes, settings.bytes].map(words::bytes);
        say(&format!("a rank's trace has room for {got}, not {wanted}; {advice}"));
    }
}

/// What to add to a monotonic clock to get the time of day of rank 0, and how far that may be off.
#[derive(Clone, Copy)]
struct Offset {
    ns: i64,
    error_ns: i64,
}

/// The least and greatest that a parent's clock can be ahead of its child's, given round trips as the child's time of
/// asking, the parent's of answering, and the child's of hearing.
fn bounds(trips: &[[i64; 3]]) -> Option<(i64, i64)> {
    let least = trips.iter().map(|[_, answered, heard]| answered - heard).max()?;
    Some((least, trips.iter().map(|[asked, answered, _]| answered - asked).min()?))
}

/// The messages between a rank and one neighbour in the tree.
struct Link<'a>(&'a ToolComm, u32);

impl Link<'_> {
    fn send<const N: usize>(&self, words: [i64; N]) -> Option<()> {
        self.0.send(self.1, Tag::Clock, words.as_bytes().to_vec()).wait_while(|waited| waited < PATIENCE).map(drop)
    }

    fn receive<const N: usize>(&self) -> Option<[i64; N]> {
        let bytes = self.0.receive(self.1, Tag::Clock, vec![0; 8 * N]).wait_while(|waited| waited < PATIENCE)?;
        FromBytes::read_from_bytes(&bytes).ok()
    }

    fn ask(&self, clock: i64) -> Option<Offset> {
        let [their_clock, ns, error_ns] = self.receive()?;
        self.send([clock])?;
        let trip = |_| {
            let asked = now_ns();
            self.send([0])?;
            self.receive().map(|[answered]| [asked, answered, now_ns()])
        };
        let trips: Vec<_> = (0..if their_clock == clock { 0 } else { ROUNDS }).map(trip).collect::<Option<_>>()?;
        let (least, most) = bounds(&trips).unwrap_or_default();
        Some(Offset { ns: ns + least.midpoint(most), error_ns: error_ns + ((most - least).abs() + 1) / 2 })
    }

    fn answer(&self, clock: i64, offset: Offset) -> Option<()> {
        self.send([clock, offset.ns, offset.error_ns])?;
        let rounds = if self.receive()? == [clock] { 0 } else { ROUNDS };
        (0..rounds).try_for_each(|_| self.receive::<1>().and_then(|_| self.send([now_ns()])))
    }
}

fn now_ns() -> i64 {
    clock::monotonic_ns().0 as i64
}

/// When the clocks are compared.
#[derive(Clone, Copy)]
pub enum Occasion {
    Init,
    Finalize,
}

/// Rank 0 reads the time of day once, since that clock may be set meanwhile. `None` if the ranks do not compare.
static BASE_NS: OnceLock<Option<i64>> = OnceLock::new();

/// Compares the clocks for the first time, if the settings that all ranks have agreed on ask for a trace.
pub fn agree_on_clocks(recorder: &Recorder, tool_comm: &ToolComm, is_traced: bool) {
    let unix_ns = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    BASE_NS.get_or_init(|| is_traced.then(|| unix_ns - now_ns()));
    compare_clocks(recorder, tool_comm, Occasion::Init);
}

/// Passes the time of rank 0 down a binomial tree. Every rank calls this, also one that has no room for a trace.
pub fn compare_clocks(recorder: &Recorder, tool_comm: &ToolComm, occasion: Occasion) -> Option<()> {
    let (base_ns, header, clock) = ((*BASE_NS.get()?)?, recorder.ledger.header, node::clock_id() as i64);
    let (rank, ranks) = (header.rank.get() as u32, header.ranks.get() as u32);
    let offset = match rank {
        0 => Offset { ns: base_ns, error_ns: 0 },
        _ => Link(tool_comm, rank & (rank - 1)).ask(clock)?,
    };
    if let Some(trace) = recorder.trace.get() {
        let alignment = &trace.status.alignments[occasion as usize];
        alignment.offset_ns.set(offset.ns);
        alignment.error_ns.set(Nanos(offset.error_ns as u64));
        alignment.monotonic_ns.set(clock::monotonic_ns());
    }
    let children = (0..rank.trailing_zeros().min(31)).rev().map(|bit| rank | 1 << bit).filter(|&child| child < ranks);
    for child in children {
        _ = Link(tool_comm, child).answer(clock, offset);
    }
    Some(())
}

/// Saves the ledger of a traced rank that has finished, beside the profile.
pub(super) fn save(job: &Job, recorder: &Recorder) -> Option<()> {
    let (trace, header) = (recorder.trace.get()?, recorder.ledger.header);
    let (id, rank) = (header.job.get(), header.rank.get() as u32);
    let directory = places::trace_directory(&job.plan.output.directory(), id);
    recorder.ledger.stamp();
    let saved = recorder.ledger.save_with_trace(&LedgerPath::new(&directory, id, rank)?);
    IS_UNSAVED.store(saved.is_err(), Relaxed);
    let directory = directory.display();
    match (saved, &trace.scope) {
        (Err(error), _) => say(&format!("rank {rank} cannot save its trace in {directory}: {error}")),
        _ if rank != 0 => {}
        (_, TraceScope::Region(name)) if trace.is_empty() => {
            say(&format!(
                "rank 0 traced nothing: it entered no region \"{}\", which FPMPI_TRACE names",
                words::safe(name)
            ));
        }
        _ if trace.is_empty() => say("rank 0 traced nothing: it made no call in the time that FPMPI_TRACE names"),
        _ => {}
    }
    Some(())
}

pub(super) fn is_unsaved() -> bool {
    IS_UNSAVED.load(Relaxed)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_quickest_message_each_way_bounds_the_offset() {
        // The parent is 1000 ahead. The ways there take 5 and 90, and the ways back 70 and 7.
        assert_eq!(super::bounds(&[[0, 1005, 75], [100, 1190, 197]]), Some((993, 1005)));
    }
}
