//! The records from which mistakes in a program's use of MPI are told, and what else a ledger knows of them.

use super::layout::{Record, SiteCounters, Word, flag, request};
use super::units::{Nanos, Peer, SiteId, Ticks};
use super::versions::widened;
use super::{Ledger, RoutineFact};
use crate::model::{HandleKind, Kind, Location, StackFrame};
use std::collections::BTreeMap;

/// Values of `HandlePile::kind`.
pub mod handle_kind {
    pub const COMMUNICATOR: u64 = 1;
    pub const WINDOW: u64 = 2;
    pub const DATATYPE: u64 = 3;
}

words! {
    /// The handles that one call site has made and that have not been freed. The threads of a rank share it.
    HandlePile = 61 {
        /// One of [`handle_kind`].
        kind: Word,
        /// The site, as in `SiteCounters`.
        routine: Word,
        module: Word,
        offset: Word,
        live: Word,
        /// The most that were live at once, and when that was first reached.
        most: Word,
        most_ticks: Word<Ticks>,
        /// The number of the `Path` of a call that set such a record, or 0.
        path: Word,
    }

    /// The first call of `MPI_Send` at a site, if the rank had no request active.
    FirstSend = 62 {
        site_id: Word<SiteId>,
        /// The world rank of its destination, and its number among the rank's messages to that one.
        peer: Word<Peer>,
        number: Word,
        /// The rank had begun at most this many receives.
        receives: Word,
        /// When the call began, and since when the rank had completed no receive, on the node's monotonic clock.
        start_ns: Word<Nanos>,
        quiet_since_ns: Word<Nanos>,
    }

    /// The Python interpreter had shut down when MPI was finalized.
    ScriptEnd = 63 {
        /// The number of the latest `Path` that was looked up before that.
        path: Word,
    }
}

#[derive(Debug, Default)]
pub(crate) struct CheckRecords {
    piles: Vec<HandlePile>,
    pub first_sends: Vec<FirstSend>,
    pub script_end: Option<ScriptEnd>,
}

impl CheckRecords {
    pub(super) fn read(&mut self, kind: u32, payload: &[u8]) {
        match kind {
            HandlePile::KIND => self.piles.push(widened(payload)),
            FirstSend::KIND => self.first_sends.push(widened(payload)),
            ScriptEnd::KIND => self.script_end = Some(widened(payload)),
            _ => {}
        }
    }
}

/// The handles of one site that a rank was left with.
pub(crate) struct Pile {
    pub kind: HandleKind,
    pub routine: String,
    pub location: Location,
    /// Innermost first; empty if it is not known.
    pub stack: Vec<StackFrame>,
    pub live: u64,
    /// It was still growing in the second half of the run.
    pub grew_late: bool,
}

/// Whether all members of a communicator must call this routine together, on it or on one of its windows or files.
/// Only blocking routines are listed, and none of those whose [`Kind`] says so already.
pub fn is_window_or_file_collective(routine: &str) -> bool {
    const OF_WINDOWS: [&str; 7] =
        ["create", "allocate", "allocate_shared", "create_dynamic", "fence", "set_info", "free"];
    const OF_FILES: [&str; 9] =
        ["open", "close", "set_size", "preallocate", "set_info", "set_view", "set_atomicity", "sync", "seek_shared"];
    match (routine.strip_prefix("MPI_Win_"), routine.strip_prefix("MPI_File_")) {
        (Some(name), _) => OF_WINDOWS.contains(&name),
        (_, Some(name)) if name.starts_with("read") || name.starts_with("write") => {
            name.contains("_all") || name.contains("_ordered")
        }
        (_, Some(name)) => OF_FILES.contains(&name),
        _ => false,
    }
}

impl RoutineFact {
    pub fn is_collective(&self) -> bool {
        matches!(self.kind, Kind::Synchronizing | Kind::Rooted | Kind::Collective)
            || is_window_or_file_collective(&self.name)
    }
}

impl Ledger {
    /// Whether the library looked out for mistakes, and recorded every call of the program under its own site.
    pub(crate) fn has_every_call(&self) -> bool {
        const GAPS: u64 =
            flag::FULL | flag::FILE_SHORT | flag::PAUSED | flag::FAILED | flag::PRECEDED | flag::BOUND_DIRECTLY;
        let is_past_table = |site: &SiteCounters| (site.module.get(), site.offset.get()) == (0, Location::OTHER_SITES);
        self.facts.flags & (flag::CHECKED | GAPS) == flag::CHECKED
            && self.process.options.recording
            && self.process.options.excluded.is_empty()
            && !self.records.site_counters.values().any(is_past_table)
    }

    pub(crate) fn has_called(&self, routines: &[&str]) -> bool {
        let mut sites = self.records.site_counters.values();
        sites.any(|site| routines.contains(&self.routine(&site.routine).name.as_str()))
    }

    /// The blocking collective calls that the rank has entered on a communicator and on its windows and files.
    pub(crate) fn collectives(&self) -> BTreeMap<u64, u64> {
        let mut counts: BTreeMap<u64, u64> =
            self.records.communicators.iter().map(|(&id, record)| (id, record.collectives.get())).collect();
        let inside = self.records.threads.iter().filter(|thread| thread.is_in_call());
        let entered = inside.filter_map(|thread| Some((self.records.site_counters.get(&thread.site_id.get())?, 1)));
        for (site, calls) in self.records.site_counters.values().map(|site| (site, site.calls.get())).chain(entered) {
            if is_window_or_file_collective(&self.routine(&site.routine).name)
                && let Some(count) = counts.get_mut(&site.communicator.get())
            {
                *count = count.saturating_add(calls);
            }
        }
        counts
    }

    pub(crate) fn piles(&self) -> Vec<Pile> {
        let half_time = self.clock.start_ticks.midpoint(self.clock.end_ticks());
        let counted = self.records.checks.piles.iter().filter_map(|pile| {
            let kind = match pile.kind.get() {
                handle_kind::COMMUNICATOR => HandleKind::Communicator,
                handle_kind::WINDOW => HandleKind::Window,
                handle_kind::DATATYPE => HandleKind::Datatype,
                _ => return None,
            };
            Some(Pile {
                kind,
                routine: self.records.routines.get(&pile.routine.get())?.name.clone(),
                location: self.frame(pile.module.get(), pile.offset.get()).location,
                stack: self.path_frames(pile.path.get()),
                live: pile.live.get(),
                grew_late: pile.most_ticks.get() >= half_time,
            })
        });

        let mut requests = BTreeMap::<(SiteId, HandleKind), u64>::new();
        for record in &self.records.requests {
            let kind = match record.state.get() {
                state if state & request::ACTIVE != 0 => HandleKind::Request,
                state if state & request::PERSISTENT != 0 => HandleKind::PersistentRequest,
                _ => continue,
            };
            *requests.entry((record.site_id.get(), kind)).or_default() += 1;
        }
        let of_requests = requests.into_iter().filter_map(|((site, kind), live)| {
            let site = self.records.site_counters.get(&site)?;
            let (routine, location) = (self.routine(&site.routine).name.clone(), self.location(site));
            Some(Pile { kind, routine, location, stack: Vec::new(), live, grew_late: false })
        });
        counted.chain(of_requests).collect()
    }

    /// Upper bounds on the point-to-point messages that the rank has taken, and on their bytes.
    pub(crate) fn most_received(&self) -> (u64, u64) {
        let is_receiving =
            |site: &&SiteCounters| matches!(self.routine(&site.routine).kind, Kind::Receive | Kind::SendReceive);
        let sites = self.records.site_counters.values().filter(is_receiving);
        let bytes = sites.map(|site| site.bytes_received.get()).fold(0, u64::saturating_add);
        // A receive that was freed or never completed may have taken a message of any size.
        let is_open = |state: u64| state & request::RECEIVES != 0 && state & (request::ACTIVE | request::CLAIMED) != 0;
        let open = self.records.requests.iter().filter(|record| is_open(record.state.get())).count() as u64;
        let unknown = open.saturating_add(self.header.unseen_receives.get());
        (self.receives().saturating_add(unknown), if unknown > 0 { u64::MAX } else { bytes })
    }

    /// The frames of the latest call whose path was looked up, innermost first.
    pub(crate) fn last_seen_stack(&self) -> Vec<StackFrame> {
        let latest = self.records.code.last_seen.iter().max_by_key(|seen| seen.entered_ticks.get());
        let of_script = self.records.checks.script_end.as_ref().map(|end| &end.path);
        self.path_frames(of_script.or(latest.map(|seen| &seen.path)).map_or(0, Word::get))
    }
}
