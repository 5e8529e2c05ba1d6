//! Reading a ledger from bytes that may be torn, damaged or something else altogether.

use super::layout::{
    Communicator, FACT, Fact, Header, Histograms, MAX_BYTES, OTHER_COMMUNICATORS, Partner, PhaseRow, Process, Record,
    Region, Request, SiteCounters, Thread, VERSION, Waiting, ending, flag,
};
use super::memory::MemoryLog;
use super::outliers::{CpuUsage, Longest};
use super::trace_layout::{self, TraceStatus};
use super::units::{Peer, SiteId};
use super::versions::{self, widened};
use super::{Clock, CommunicatorFact, Facts, Ledger, ModuleFact, Records, RegionFact, RoutineFact, clock};
use crate::model::Ending;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use zerocopy::FromBytes;

/// Each region repeats the names of those around it, so their memory needs a limit of its own.
const MAX_REGION_PATH_BYTES: usize = 256 << 20;
/// A histogram of Cartesian distances has an element for each distance up to the greatest.
const MAX_DISTANCE: u64 = 1 << 22;

/// Why a ledger cannot be read.
#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    /// The file is something else.
    Foreign,
    /// It was written on a machine of the other byte order.
    ByteOrder,
    /// It has another version of the layout.
    Version(u64),
    TooLarge(u64),
    CutShort {
        bytes: u64,
        expected: u64,
    },
    Damaged(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Foreign => write!(f, "not an fpmpi ledger"),
            Self::ByteOrder => write!(f, "the ledger was written on a machine of the other byte order"),
            Self::Version(version) if *version > VERSION => {
                write!(f, "the ledger has layout {version}, from a newer fpmpi; this one reads layouts 1 to {VERSION}")
            }
            Self::Version(version) => write!(f, "the ledger has layout {version}, which no fpmpi has written"),
            Self::TooLarge(bytes) => write!(f, "the ledger claims {bytes} bytes, past the limit of {MAX_BYTES}"),
            Self::CutShort { bytes, expected } => write!(f, "the ledger is cut short: {bytes} of {expected} bytes"),
            Self::Damaged(what) => write!(f, "the ledger is damaged: {what}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(super) fn ensure(sound: bool, damage: &'static str) -> Result<(), Error> {
    if sound { Ok(()) } else { Err(Error::Damaged(damage)) }
}

impl Ledger {
    /// Reads a ledger's file, which its rank may still be writing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Opening a pipe would wait for a writer.
        if !fs::metadata(path)?.is_file() {
            return Err(Error::Foreign);
        }
        let file = File::open(path)?;
        let mut bytes = Vec::new();
        (&file).take(size_of::<Header>() as u64).read_to_end(&mut bytes)?;
        // Records that come after this copy of the header are left out, so all that are read are whole.
        let (header, length) = (versions::header(&bytes)?, file.metadata()?.len());
        let (used, ring) = (header.used.get(), header.trace_ring().filter(|_| length >= header.used.get()));
        let left_out = ring.clone().unwrap_or(used..used);
        for part in [bytes.len() as u64..left_out.start, left_out.end..used] {
            let part_bytes = part.end.saturating_sub(part.start);
            bytes.reserve(part_bytes.min(length) as usize);
            (&file).seek(SeekFrom::Start(part.start))?;
            (&file).take(part_bytes).read_to_end(&mut bytes)?;
        }
        if let Some(ring) = ring {
            trace_layout::close_up(&mut bytes, ring);
        }
        Self::parse(&bytes)
    }

    /// Reads a ledger from bytes of any alignment. Bytes past its end are ignored.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let header = versions::header(bytes)?;
        let mut facts = facts_of(&header)?;
        let used = header.used.get() as usize;
        let short = bytes.len() < used;
        if !short {
            // A saved copy is whole, whatever became of the node-local file.
            facts.flags &= !flag::FILE_SHORT;
        } else if facts.flags & flag::FILE_SHORT == 0 {
            return Err(Error::CutShort { bytes: bytes.len() as u64, expected: used as u64 });
        }

        let mut reader = Reader { version: header.version.get(), ..Reader::default() };
        let mut rest = bytes.get(header.header_bytes.get() as usize..used.min(bytes.len())).unwrap_or_default();
        while let Some((kind, payload, after)) = split_record(rest) {
            reader.record(kind, payload)?;
            rest = after;
        }
        ensure(short || rest.is_empty(), "a record runs past its end")?;

        let Reader { process, records, .. } = reader;
        let process = process.ok_or(Error::Damaged("it does not describe its process"))?;
        check_references(&records, facts.ranks)?;
        super::code::check_references(&records)?;
        let clock = Clock::of(&header, &records.threads).ok_or(Error::Damaged("its clock readings are impossible"))?;
        Ok(Self { facts, process, header, clock, records })
    }
}

fn facts_of(header: &Header) -> Result<Facts, Error> {
    let (rank, ranks) = (header.rank.get(), header.ranks.get());
    ensure(rank < ranks && ranks <= i32::MAX as u64, "its rank is not one of its job")?;
    let ending = match header.ending.get() {
        ending::FINALIZE => None,
        ending::NONE => Some(Ending::Killed),
        ending::SIGNAL => Some(Ending::Signal),
        ending::ABORT => Some(Ending::Abort),
        ending::EXIT => Some(Ending::Exit),
        ending::REQUEST => Some(Ending::Saved),
        ending::STALL => Some(Ending::Stalled),
        _ => Some(Ending::Other),
    };
    Ok(Facts {
        job: header.job.get(),
        job_agreed: header.flags.get() & flag::JOB_AGREED != 0,
        rank: rank as u32,
        ranks: ranks as u32,
        pid: header.pid.get() as u32,
        process_start: header.process_start.get(),
        pid_namespace: header.pid_namespace.get(),
        ending,
        seen_monotonic_ns: clock::seen(header).monotonic_ns.get(),
        start_unix_ns: header.start_unix_ns.get(),
        flags: header.flags.get(),
    })
}

/// The kind and payload of the first record, and the bytes after it.
fn split_record(bytes: &[u8]) -> Option<(u32, &[u8], &[u8])> {
    let (word, rest) = u64::read_from_prefix(bytes).ok()?;
    let (payload, after) = rest.split_at_checked(word as u32 as usize)?;
    Some(((word >> 32) as u32, payload, after))
}

#[derive(Default)]
struct Reader {
    version: u64,
    process: Option<Process>,
    records: Records,
    region_path_bytes: usize,
}

impl Reader {
    fn record(&mut self, kind: u32, payload: &[u8]) -> Result<(), Error> {
        ensure(kind != 0 && payload.len().is_multiple_of(8), "a record has no kind, or an impossible length")?;
        let records = &mut self.records;
        match kind {
            FACT => versions::fact(payload)?.map_or(Ok(()), |fact| self.fact(fact))?,
            Thread::KIND => records.threads.push(widened(payload)),
            Histograms::KIND => records.histograms.push(versions::histograms(payload, self.version)),
            SiteCounters::KIND => {
                let counters: SiteCounters = widened(payload);
                let id = counters.id.get();
                ensure(
                    id.is_recorded() && records.site_counters.insert(id, counters).is_none(),
                    "a call site has no id of its own",
                )?;
            }
            Waiting::KIND => records.waitings.push(widened(payload)),
            Partner::KIND => records.partners.push(widened(payload)),
            Request::KIND => records.requests.push(widened(payload)),
            Communicator::KIND => {
                let communicator: Communicator = widened(payload);
                records.communicators.insert(communicator.id.get(), communicator);
            }
            Region::KIND => records.regions.push(widened(payload)),
            PhaseRow::KIND => records.phase_rows.push(widened(payload)),
            20..=28 => records.code.read(kind, payload)?,
            29..=39 => records.process.read(kind, payload),
            Longest::KIND => records.longest.push(widened(payload)),
            TraceStatus::KIND => records.trace_status = Some(widened(payload)),
            CpuUsage::KIND => records.cpu_usage = Some(widened(payload)),
            MemoryLog::KIND => records.memory = Some(widened(payload)),
            61..=69 => records.checks.read(kind, payload),
            _ => {}
        }
        Ok(())
    }

    fn fact(&mut self, fact: Fact) -> Result<(), Error> {
        let records = &mut self.records;
        match fact {
            Fact::PythonLine(line) => records.code.add_python(line)?,
            Fact::Launch(launch) => records.process.launch = launch,
            Fact::Process(process) => self.process = Some(process),
            Fact::Routine { id, name, kind, sized, polls } => {
                records.routines.insert(id.into(), RoutineFact { name, kind, sized, polls });
            }
            Fact::Module { id, path, build_id } => {
                ensure(path.len() + build_id.as_ref().map_or(0, String::len) <= 1 << 14, "a path is too long")?;
                records.modules.insert(id.into(), ModuleFact { path, build_id });
            }
            Fact::Communicator { id, key, origin, origin_site_id, size, remote_size, cartesian, .. } => {
                let origin_site_id = SiteId(origin_site_id.into());
                let fact = CommunicatorFact { key, origin, origin_site_id, size, remote_size, cartesian };
                records.communicator_facts.insert(id.into(), fact);
            }
            Fact::Region { id, parent, name, phase } => {
                // A new id and an earlier parent: so no chain of parents is a loop.
                ensure(id != 0 && !records.region_facts.contains_key(&id.into()), "a region has no id of its own")?;
                let outer = records.region_facts.get(&parent.into());
                ensure(parent == 0 || outer.is_some(), "a region lies in one that does not exist")?;
                let mut path = outer.map(|outer| outer.path.clone()).unwrap_or_default();
                path.push(name);
                self.region_path_bytes += path.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>();
                ensure(self.region_path_bytes <= MAX_REGION_PATH_BYTES, "its regions nest too deeply")?;
                records.region_facts.insert(id.into(), RegionFact { parent: parent.into(), path, phase });
            }
        }
        Ok(())
    }
}

fn check_references(records: &Records, ranks: u32) -> Result<(), Error> {
    let site_counters = || records.site_counters.values();
    let mut routines = (site_counters().map(|counters| &counters.routine))
        .chain(records.histograms.iter().map(|histograms| &histograms.routine))
        .chain(records.phase_rows.iter().map(|row| &row.routine));
    ensure(routines.all(|id| records.routines.contains_key(&id.get())), "a routine has no name")?;
    ensure(records.routines.values().all(|routine| routine.name.len() <= 256), "a routine's name is too long")?;

    let mut modules = site_counters().map(|counters| counters.module.get());
    ensure(modules.all(|id| id == 0 || records.modules.contains_key(&id)), "a module has no name")?;

    let mut regions = (site_counters().map(|counters| counters.region.get()).filter(|&id| id != 0))
        .chain(records.regions.iter().map(|region| region.id.get()))
        .chain(records.phase_rows.iter().map(|row| row.region.get()));
    ensure(regions.all(|id| records.region_facts.contains_key(&id)), "a region has no name")?;

    let described = |id| matches!(id, 0 | OTHER_COMMUNICATORS) || records.communicator_facts.contains_key(&id);
    ensure(
        site_counters().all(|counters| described(counters.communicator.get())),
        "a communicator has no description",
    )?;
    let mut distances = records.communicators.values().map(|communicator| communicator.distance.get());
    ensure(distances.all(|distance| distance <= MAX_DISTANCE), "a distance is impossible")?;

    let mut waiting_sites = records.waitings.iter().map(|waiting| waiting.site_id.get());
    ensure(
        waiting_sites.all(|id| !id.is_recorded() || records.site_counters.contains_key(&id)),
        "a wait has no call site",
    )?;

    let mut peers = records.partners.iter().map(|partner| partner.peer.get());
    let is_of_job = |peer: Peer| peer.world_rank().is_some_and(|rank| rank < ranks);
    ensure(peers.all(|peer| is_of_job(peer) || peer == Peer::OUTSIDE), "a partner is no rank of its job")
}
