//! One rank's ledger, call by call.

use crate::bins::{LATENCY_BUCKETS, bin_of, latency_bucket};
use crate::ledger::Ledger;
use crate::ledger::layout::{
    self, Fact, Header, Histograms, Instant, Partner, PhaseRow, Process, Record, Request, SiteCounters, Thread,
    Waiting, ending, flag, record_word, request, route,
};
use crate::ledger::units::{Nanos, Peer, SiteId, Ticks};
use crate::merge::Partial;
use crate::model::Kind;
use std::collections::BTreeMap;
use zerocopy::{FromZeros, IntoBytes};

/// The path of the module that makes the calls.
pub const PROGRAM: &str = "/opt/example/bin/solver";
/// The id of `MPI_COMM_WORLD` in every ledger.
pub const WORLD: u32 = 1;

const TICKS_PER_NS: u64 = 2;
const ORIGIN_TICKS: Ticks = Ticks(2_000_000_000);
/// The counter when `MPI_Init` returns.
pub const START_TICKS: Ticks = Ticks(2_400_000_000);

pub fn ticks(seconds: f64) -> Ticks {
    Ticks(nanos(seconds).0 * TICKS_PER_NS)
}

pub fn nanos(seconds: f64) -> Nanos {
    Nanos((seconds * 1e9).round() as u64)
}

/// Like calls of one routine from one place.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls<'a> {
    /// Its kind follows from its name.
    pub routine: &'a str,
    /// In [`PROGRAM`].
    pub offset: u64,
    pub count: u64,
    /// Of all the calls together.
    pub seconds: f64,
    /// Bytes of each call.
    pub sent: u64,
    pub received: u64,
    /// The destination of a send, or the target of a one-sided call.
    pub to: Option<u32>,
    pub tag: u32,
    /// The part of `seconds` that was waiting: measured in a synchronizing routine, and otherwise an estimate.
    pub wait_s: f64,
    pub late_rank: Option<u32>,
    /// The polls that found something.
    pub successes: u64,
    /// Ids from [`Builder::region`] and [`Builder::communicator`]; 0 for no region, and for the world.
    pub region: u32,
    pub communicator: u32,
    /// From 0.
    pub thread: u32,
    /// The time outside MPI before all the calls together.
    pub compute_s: f64,
}

impl<'a> Calls<'a> {
    pub fn new(routine: &'a str, offset: u64, count: u64, seconds: f64) -> Self {
        Self { routine, offset, count, seconds, ..Self::default() }
    }
}

/// A request that a Wait or Test was given.
#[derive(Clone, Copy, Debug)]
pub struct Awaited<'a> {
    /// The routine that made it, and where.
    pub routine: &'a str,
    pub offset: u64,
    pub peer: Peer,
    pub tag: u64,
}

/// A routine's kind, and whether it has sizes and polls.
fn traits_of(routine: &str) -> (Kind, bool, bool) {
    let name = routine.trim_start_matches("MPI_").to_ascii_lowercase();
    let any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let (kind, sized) = match name.as_str() {
        "barrier" | "comm_dup" | "comm_split" | "comm_create" | "cart_create" => (Kind::Synchronizing, false),
        "put" | "get" | "accumulate" => (Kind::OneSided, true),
        "bcast" | "reduce" | "gather" | "gatherv" | "scatter" | "scatterv" => (Kind::Rooted, true),
        "scan" | "exscan" | "iallreduce" | "ibcast" => (Kind::Collective, true),
        _ if any(&["file_"]) => (Kind::File, any(&["read", "write"])),
        _ if any(&["wait", "test"]) => (Kind::Completion, false),
        _ if any(&["allreduce", "allgather", "alltoall", "reduce_scatter"]) => (Kind::Synchronizing, true),
        _ if any(&["sendrecv"]) => (Kind::SendReceive, true),
        _ if any(&["send"]) => (Kind::Send, true),
        _ if any(&["recv"]) => (Kind::Receive, true),
        _ if any(&["probe"]) => (Kind::Probe, false),
        _ => (Kind::Other, any(&["pack"])),
    };
    (kind, sized, any(&["test", "iprobe", "improbe"]))
}

/// Builds the ledger of a rank that reached `MPI_Finalize`, unless it is told otherwise.
pub struct Builder {
    pub process: Process,
    /// For flags and counters that have no method.
    pub header: Header,
    wall_ticks: Ticks,
    /// Facts and other records that no longer change.
    records: Vec<u8>,
    routines: BTreeMap<String, Histograms>,
    /// Each with its time in finished calls.
    threads: Vec<(Thread, Ticks)>,
    communicators: Vec<layout::Communicator>,
    site_counters: u64,
    regions: u32,
    pub(super) numbers: super::code::Numbers,
}

fn append<R: Record>(bytes: &mut Vec<u8>, record: &mut R) {
    bytes.extend(record_word(R::KIND, size_of::<R>() as u32).to_ne_bytes());
    bytes.extend_from_slice(record.as_mut_bytes());
}

fn append_fact(bytes: &mut Vec<u8>, fact: &Fact) {
    let mut json = serde_json::to_vec(fact).expect("a fact has no maps");
    json.resize(json.len().next_multiple_of(8), b' ');
    bytes.extend(record_word(layout::FACT, json.len() as u32).to_ne_bytes());
    bytes.extend(json);
}

fn set_instant(instant: &Instant, ticks: Ticks) {
    instant.ticks.set(ticks);
    instant.monotonic_ns.set(Nanos(ticks.0 / TICKS_PER_NS));
}

impl Builder {
    /// A rank on the host `node0` that ran for `wall_s`.
    pub fn new(rank: u32, ranks: u32, wall_s: f64) -> Self {
        let header = Header::new_zeroed();
        header.begin();
        let end_ticks = START_TICKS + ticks(wall_s);
        for (word, value) in [
            (&header.magic, layout::MAGIC),
            (&header.job, 0x0123_4567_89ab_cdef),
            (&header.rank, rank.into()),
            (&header.ranks, ranks.into()),
            (&header.pid, 4000 + u64::from(rank)),
            (&header.flags, flag::JOB_AGREED),
            (&header.ending, ending::FINALIZE),
            (&header.max_rss_kb, 48_000 + u64::from(rank % 7) * 512),
            (&header.call_cost_milliticks, 30_000 * TICKS_PER_NS),
        ] {
            word.set(value);
        }
        header.start_unix_ns.set(Nanos::SECOND * 1_780_000_000);
        header.finalize_ticks.set(end_ticks);
        header.user_ns.set(Nanos((wall_s * 0.97e9) as u64));
        header.system_ns.set(Nanos((wall_s * 0.02e9) as u64));
        set_instant(&header.origin, ORIGIN_TICKS);
        set_instant(&header.start, START_TICKS);
        set_instant(&header.seen[0], end_ticks);
        let process = Process {
            version: "0.1.0".into(),
            command: ["./solver", "--steps", "100"].map(String::from).into(),
            host: "node0".into(),
            mpi: "Example MPI 1.0".into(),
            ..Process::default()
        };
        let mut builder = Self {
            process,
            header,
            wall_ticks: ticks(wall_s),
            records: Vec::new(),
            routines: BTreeMap::new(),
            threads: Vec::new(),
            communicators: Vec::new(),
            site_counters: 0,
            regions: 0,
            numbers: Default::default(),
        };
        builder.fact(&Fact::Module { id: 1, path: PROGRAM.into(), build_id: Some("5eed".repeat(10)) });
        builder.describe_communicator(1, "MPI_COMM_WORLD", SiteId::NONE, ranks, None);
        builder
    }

    pub fn fact(&mut self, fact: &Fact) {
        append_fact(&mut self.records, fact);
    }

    /// Appends a record, which starts out as zeros.
    pub fn record<R: Record>(&mut self, fill: impl FnOnce(&R)) {
        let mut record = R::new_zeroed();
        fill(&record);
        append(&mut self.records, &mut record);
    }

    pub(super) fn routine(&mut self, name: &str) -> &Histograms {
        if !self.routines.contains_key(name) {
            let (id, (kind, sized, polls)) = (self.routines.len() as u32 + 1, traits_of(name));
            self.fact(&Fact::Routine { id, name: name.into(), kind, sized, polls });
            let histograms = Histograms::new_zeroed();
            histograms.routine.set(id.into());
            self.routines.insert(name.into(), histograms);
        }
        &self.routines[name]
    }

    fn thread(&mut self, index: u32) -> &mut (Thread, Ticks) {
        while self.threads.len() <= index as usize {
            self.threads.push((Thread::new_zeroed(), Ticks::ZERO));
            self.threads[self.threads.len() - 1].0.id.set(self.threads.len() as u64);
        }
        &mut self.threads[index as usize]
    }

    /// Adds calls that completed, spread evenly over the run, and gives the id of their site.
    pub fn calls(&mut self, calls: Calls) -> SiteId {
        let (kind, sized, polls) = traits_of(calls.routine);
        let (time, length) = (ticks(calls.seconds), if calls.sent > 0 { calls.sent } else { calls.received });
        let histograms = self.routine(calls.routine);
        histograms.latency[LATENCY_BUCKETS.min(1 + latency_bucket(time.0 / calls.count.max(1)))].add(calls.count);
        histograms.on_world.add(if calls.routine == "MPI_Comm_dup" && calls.communicator == 0 {
            calls.count
        } else {
            0
        });
        for bins in [&histograms.sizes, &histograms.posted].into_iter().filter(|_| sized) {
            bins[bin_of(length)].messages.add(calls.count);
            bins[bin_of(length)].bytes.add(calls.count * length);
        }
        let routine = histograms.routine.get();
        self.thread(calls.thread).1 += time;
        self.site_counters += 1;
        let id = SiteId(self.site_counters);
        let on_communicator = !matches!(kind, Kind::Completion | Kind::File | Kind::OneSided | Kind::Other);
        self.record(|counters: &SiteCounters| {
            counters.id.set(id);
            counters.thread.set(u64::from(calls.thread) + 1);
            counters.routine.set(routine);
            counters.module.set(1);
            counters.offset.set(calls.offset);
            counters.region.set(calls.region.into());
            counters.communicator.set(if on_communicator { calls.communicator.max(WORLD).into() } else { 0 });
            counters.calls.set(calls.count);
            counters.ticks.set(time);
            counters.compute_ticks.set(ticks(calls.compute_s));
            counters.bytes_sent.set(calls.count * calls.sent);
            counters.bytes_received.set(calls.count * calls.received);
            counters.successes.set(calls.successes);
            counters.success_ticks.set(if polls { time.saturating_sub(ticks(calls.wait_s)) } else { Ticks::ZERO });
        });
        if calls.wait_s > 0.0 && !polls {
            self.record(|waiting: &Waiting| {
                waiting.site_id.set(id);
                waiting.peer.set(calls.late_rank.map_or(Peer::NONE, Peer::of_rank));
                if kind == Kind::Synchronizing {
                    waiting.measured_ns.set(nanos(calls.wait_s));
                    waiting.measured_calls.set(calls.count);
                } else {
                    waiting.estimated_ticks.set(ticks(calls.wait_s));
                }
            });
        }
        if let Some(to) = calls.to {
            self.record(|partner: &Partner| {
                partner.peer.set(Peer::of_rank(to));
                partner.route.set(if kind == Kind::OneSided { route::ONE_SIDED } else { route::SEND });
                partner.messages.set(calls.count);
                partner.last_send.set(id.pack_with(calls.tag));
                partner.bytes_sent.set(calls.count * calls.sent);
                partner.bytes_received.set(if kind == Kind::OneSided { calls.count * calls.received } else { 0 });
            });
        }
        if matches!(kind, Kind::Synchronizing | Kind::Rooted) {
            self.communicator_record(calls.communicator).collectives.add(calls.count);
        }
        id
    }

    /// Sets the other ranks' waiting in the synchronizing calls that this rank reached last.
    pub fn caused_wait(&mut self, seconds: f64) {
        self.header.caused_wait_ns.set(nanos(seconds));
    }

    fn named_region(&mut self, name: &str, parent: u32, phase: bool, visits: u64, wall_s: f64) -> u32 {
        self.regions += 1;
        let id = self.regions;
        self.fact(&Fact::Region { id, parent, name: name.into(), phase });
        self.record(|region: &layout::Region| {
            region.id.set(id.into());
            region.visits.set(visits);
            region.ticks.set(ticks(wall_s));
        });
        id
    }

    /// Adds a region inside `parent`, or inside none if that is 0, and gives its id.
    pub fn region(&mut self, name: &str, parent: u32, visits: u64, wall_s: f64) -> u32 {
        self.named_region(name, parent, false, visits, wall_s)
    }

    /// Adds a phase with these calls, which must also be given to [`Self::calls`].
    pub fn phase(&mut self, name: &str, wall_s: f64, calls: &[Calls]) {
        let id = self.named_region(name, 0, true, 1, wall_s);
        for calls in calls {
            let routine = self.routine(calls.routine).routine.get();
            self.record(|row: &PhaseRow| {
                row.region.set(id.into());
                row.routine.set(routine);
                row.calls.set(calls.count);
                row.ticks.set(ticks(calls.seconds));
                row.bytes_sent.set(calls.count * calls.sent);
                row.bytes_received.set(calls.count * calls.received);
            });
        }
    }

    fn describe_communicator(
        &mut self,
        key: u64,
        origin: &str,
        site_id: SiteId,
        size: u32,
        grid: Option<&[(u32, bool)]>,
    ) {
        let id = self.communicators.len() as u32 + 1;
        let (origin, origin_site_id, cartesian) = (origin.into(), site_id.0 as u32, grid.map(Vec::from));
        self.fact(&Fact::Communicator {
            id,
            key,
            origin,
            origin_site_id,
            parent: 0,
            size,
            remote_size: None,
            cartesian,
        });
        self.communicators.push(layout::Communicator::new_zeroed());
        self.communicator_record(id).id.set(id.into());
    }

    /// Adds a communicator and the call that made it, and gives its id. The world has the key 1.
    pub fn communicator(
        &mut self,
        key: u64,
        name: &str,
        made_by: Calls,
        size: u32,
        grid: Option<&[(u32, bool)]>,
    ) -> u32 {
        let counters = self.calls(made_by);
        self.describe_communicator(key, made_by.routine, counters, size, grid);
        let id = self.communicators.len() as u32;
        for (word, part) in self.communicator_record(id).name.iter().zip(name.as_bytes().chunks(8)) {
            word.set(part.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        id
    }

    /// The counters of a communicator; 0 gives the world's.
    pub fn communicator_record(&self, id: u32) -> &layout::Communicator {
        &self.communicators[id.max(WORLD) as usize - 1]
    }

    /// Ends the rank before `MPI_Finalize`, with one of [`ending`].
    pub fn ending(&mut self, ending: u64, code: i32) {
        self.header.ending.set(ending);
        self.header.ending_code.set(code as u64);
        self.header.finalize_ticks.set(Ticks::ZERO);
    }

    fn stop_at(&mut self, call: Calls, peer: Peer, tag: u64, awaited: &[Awaited]) -> &Thread {
        if self.header.ending.get() == ending::FINALIZE {
            self.ending(ending::NONE, 0);
        }
        let mut handles = Vec::new();
        for &Awaited { routine, offset, peer, tag } in awaited {
            let counters = self.calls(Calls::new(routine, offset, 1, 1e-6));
            let receives = if traits_of(routine).0 == Kind::Receive { request::RECEIVES } else { 0 };
            self.record(|record: &Request| {
                record.handle.set(0x7000 + counters.0);
                record.state.set(request::ACTIVE | receives);
                record.site_id.set(counters);
                record.peer.set(peer);
                record.tag.set(tag);
            });
            handles.push(0x7000 + counters.0);
        }
        let counters = self.calls(call);
        let (thread, _) = self.thread(call.thread);
        thread.site_id.set(counters);
        thread.peer.set(peer);
        thread.tag.set(tag);
        thread.awaited_count.set(handles.len() as u64);
        for (word, handle) in thread.awaited.iter().zip(handles) {
            word.set(handle);
        }
        thread
    }

    /// Leaves the rank inside a call for its last `call.seconds`. `tag` is a word of the layout.
    pub fn stuck_in(&mut self, call: Calls, peer: Peer, tag: u64, awaited: &[Awaited]) {
        let entered = START_TICKS + self.wall_ticks - ticks(call.seconds);
        self.stop_at(Calls { count: 0, seconds: 0.0, ..call }, peer, tag, awaited).entered_ticks.set(entered);
        if matches!(traits_of(call.routine).0, Kind::Synchronizing | Kind::Rooted) {
            self.communicator_record(call.communicator).collectives.add(1);
        }
    }

    /// Leaves the rank outside MPI, `since_s` after the last of these calls.
    pub fn outside_after(&mut self, calls: Calls, peer: Peer, tag: u64, awaited: &[Awaited], since_s: f64) {
        let left = START_TICKS + self.wall_ticks - ticks(since_s);
        self.stop_at(calls, peer, tag, awaited).left_ticks.set(left);
    }

    /// Has the last call return so long before the rank's end.
    pub fn last_call_returned(&mut self, before_the_end_s: f64) {
        let left = START_TICKS + self.wall_ticks - ticks(before_the_end_s).min(self.wall_ticks);
        self.thread(0).0.left_ticks.set(left);
    }

    pub fn bytes(mut self) -> Vec<u8> {
        let mut bytes = vec![0; size_of::<Header>()];
        append_fact(&mut bytes, &Fact::Process(self.process));
        bytes.append(&mut self.records);
        for histograms in self.routines.values_mut() {
            append(&mut bytes, histograms);
        }
        for communicator in self.communicators.iter_mut() {
            append(&mut bytes, communicator);
        }
        for (thread, total) in &mut self.threads {
            let stopped = thread.entered_ticks.get().max(thread.left_ticks.get());
            let active = stopped.checked_sub(START_TICKS).unwrap_or(self.wall_ticks);
            let slice = active.div_ceil(layout::SLICES as u64).next_power_of_two();
            thread.slice_ticks.set(slice);
            thread.mark_count.set(active / slice);
            for (mark, slices) in thread.marks.iter().zip(1..=active / slice) {
                mark.set(Ticks((total.as_f64() * (slice * slices).as_f64() / active.as_f64()) as u64));
            }
            append(&mut bytes, thread);
        }
        self.header.used.set(bytes.len() as u64);
        bytes[..size_of::<Header>()].copy_from_slice(self.header.as_mut_bytes());
        bytes
    }

    pub fn ledger(self) -> Ledger {
        Ledger::parse(&self.bytes()).expect("a built ledger is sound")
    }

    pub fn partial(self) -> Partial {
        Partial::from_ledger(&self.ledger())
    }
}
