//! Reads the records of what a process does beside MPI.

use super::Ledger;
use super::code_layout::{Computing, sample_kind};
use super::layout::{Record, Word};
use super::process_layout::{FileIo, Launch, PhysicalCore, Tcp, text};
use super::units::{Nanos, Ticks};
use super::versions::widened;
use crate::model::{self, IoUse, SampleKind, SampledTime, TcpUse};

/// Less than this over TCP is the launcher's own talk with a rank.
const LEAST_TCP_BYTES: u64 = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct ProcessRecords {
    pub launch: Launch,
    file_io: Option<FileIo>,
    tcp: Option<Tcp>,
    physical_core: Option<PhysicalCore>,
}

impl ProcessRecords {
    pub(super) fn read(&mut self, kind: u32, payload: &[u8]) {
        match kind {
            FileIo::KIND => self.file_io = Some(widened(payload)),
            Tcp::KIND => self.tcp = Some(widened(payload)),
            PhysicalCore::KIND => self.physical_core = Some(widened(payload)),
            _ => {}
        }
    }
}

/// The calls and bytes that remain when those of TCP are taken off. The kernel counts a socket's bytes as a file's if
/// they went through `writev` or `readv`, as Open MPI's do, and otherwise not at all.
fn without_tcp(calls: &Word, bytes: &Word, tcp_bytes: u64, most_bytes: u64) -> (u64, u64) {
    let (calls, bytes) = (calls.get(), bytes.get());
    if tcp_bytes < LEAST_TCP_BYTES || bytes == 0 {
        return (calls, bytes);
    }
    let counted_tcp_bytes = if bytes < tcp_bytes / 10 * 9 { 0 } else { tcp_bytes };
    let rest = bytes.saturating_sub(counted_tcp_bytes).min(most_bytes);
    ((u128::from(calls) * u128::from(rest) / u128::from(bytes)) as u64, rest)
}

impl Computing {
    pub(crate) fn sample_kind(&self) -> SampleKind {
        match self.kind.get() {
            sample_kind::COMPUTING => SampleKind::Computing,
            sample_kind::PARALLEL => SampleKind::Parallel,
            sample_kind::IDLE => SampleKind::Idle,
            sample_kind::FILE_IO => SampleKind::FileIo,
            sample_kind::MPI4PY => SampleKind::Mpi4py,
            _ => SampleKind::Other,
        }
    }
}

impl Ledger {
    pub(crate) fn io_use(&self) -> Option<IoUse> {
        let (record, tcp) = (self.records.process.file_io.as_ref()?, self.tcp_use().unwrap_or_default());
        let tcp_sent = tcp.bytes_sent_within_node.saturating_add(tcp.bytes_sent_between_nodes);
        // An unfinished rank's connections and counts were read at different times, so only a file's own bytes are certain.
        let most_bytes =
            if self.header.finalize_ticks.get() == Ticks::ZERO { record.file_bytes.get() } else { u64::MAX };
        let (writes, bytes_written) = without_tcp(&record.writes, &record.bytes_written, tcp_sent, most_bytes);
        let (reads, bytes_read) = without_tcp(&record.reads, &record.bytes_read, tcp.bytes_received, most_bytes);
        let (blocked, on_files) = (record.times_blocked.get(), record.times_blocked_on_files.get());
        Some(IoUse {
            writes,
            bytes_written,
            reads,
            bytes_read,
            system_s: record.system_ns.get().seconds(),
            blocked_share: on_files.min(blocked) as f64 / blocked.max(1) as f64,
            file: text(&record.file).filter(|_| record.file_bytes.get() >= bytes_written.max(bytes_read) / 4),
        })
    }

    pub(crate) fn tcp_use(&self) -> Option<TcpUse> {
        let record = self.records.process.tcp.as_ref()?;
        let tcp = TcpUse {
            bytes_sent_within_node: record.bytes_sent_within_node.get(),
            bytes_sent_between_nodes: record.bytes_sent_between_nodes.get(),
            bytes_received: record.bytes_received.get(),

            rdma_device: text(&record.rdma_device),
        };
        let most = tcp.bytes_sent_within_node.max(tcp.bytes_sent_between_nodes).max(tcp.bytes_received);
        (most >= LEAST_TCP_BYTES).then_some(tcp)
    }

    pub(crate) fn physical_core(&self) -> Option<model::PhysicalCore> {
        let record = self.records.process.physical_core.as_ref()?;
        Some(model::PhysicalCore { id: record.id.get() as u32, available: record.available.get() as u32 })
    }

    /// `None` without a single sample.
    pub(crate) fn sampled_time(&self) -> Option<SampledTime> {
        let code = &self.records.code;
        let sum = |ns: fn(&Computing) -> &Word<Nanos>, is_chosen: &dyn Fn(SampleKind) -> bool| {
            let chosen = code.computing.iter().filter(|record| is_chosen(record.sample_kind()));
            chosen.map(|record| ns(record).get()).fold(Nanos::ZERO, Nanos::saturating_add).seconds()
        };
        let of_kind = |kind: SampleKind| sum(|record| &record.ns, &|found| found == kind);
        let others = code.other_threads.as_ref();
        code.computing.iter().any(|record| record.samples.get() > 0).then(|| SampledTime {
            time_s: sum(|record| &record.ns, &|_| true),
            parallel_s: of_kind(SampleKind::Parallel),
            idle_s: of_kind(SampleKind::Idle),
            file_io_s: of_kind(SampleKind::FileIo),
            mpi4py_s: of_kind(SampleKind::Mpi4py),
            other_threads: others.map_or(0, |others| others.most_at_once.get() as u32),
            other_threads_s: others.map_or(0.0, |others| others.sampled_ns.get().seconds()),
            other_threads_useful_s: sum(|record| &record.other_threads_ns, &|kind| kind != SampleKind::Idle),
        })
    }
}
