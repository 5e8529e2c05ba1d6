//! Messages that go over TCP where a faster way exists: within a node, or beside an RDMA device.

use super::messages::{carries_messages, total};
use crate::analysis::budget::books::Books;
use crate::analysis::budget::run::Run;
use crate::analysis::evidence::{Diagnosis, Evidence};
use crate::analysis::share;
use crate::model::{FindingKind, Kind, Part, TcpUse};

/// With less of the job's traffic, the connections are taken to be the program's own.
const MIN_SHARE_OF_TRAFFIC: f64 = 0.25;
/// What an MPI adds to a message.
const HEADER_BYTES: f64 = 16.0;

/// What messages take on some way.
#[derive(Clone, Copy)]
struct Speed {
    latency_s: f64,
    bytes_per_s: f64,
}

const SHARED_MEMORY: Speed = Speed { latency_s: 0.5e-6, bytes_per_s: 4e9 };
const RDMA: Speed = Speed { latency_s: 2e-6, bytes_per_s: 10e9 };
/// Longer waits have another cause.
const SLOWEST_LOOPBACK: Speed = Speed { latency_s: 30e-6, bytes_per_s: 500e6 };
const SLOWEST_ETHERNET: Speed = Speed { latency_s: 200e-6, bytes_per_s: 100e6 };

pub fn charge(run: &Run, books: &mut Books) {
    let all = || run.profile.ranks.iter().filter_map(|rank| rank.tcp.as_deref());
    let sum = |of: &dyn Fn(&TcpUse) -> u64| all().map(|tcp| of(tcp) as f64).sum::<f64>();
    let within = sum(&|tcp| tcp.bytes_sent_within_node);
    let beside_rdma = sum(&|tcp| if tcp.rdma_device.is_some() { tcp.bytes_sent_between_nodes } else { 0 });
    let senders = run.sites(|row| {
        row.routine.kind == Kind::Synchronizing || carries_messages(row) && row.routine.kind != Kind::Receive
    });
    let (messages, bytes) =
        (total(&senders, |site| site.calls.sum) as f64, total(&senders, |site| site.bytes_sent) as f64);
    let traffic_share = share(within + beside_rdma, bytes + HEADER_BYTES * messages);
    // What ranks send to each other, they also receive.
    if traffic_share < MIN_SHARE_OF_TRAFFIC || sum(&|tcp| tcp.bytes_received) < (within + beside_rdma) / 2.0 {
        return;
    }

    let is_within_nodes = within >= beside_rdma;
    let (slowest, faster) = if is_within_nodes { (SLOWEST_LOOPBACK, SHARED_MEMORY) } else { (SLOWEST_ETHERNET, RDMA) };
    let time_s =
        |speed: Speed| traffic_share * run.profile.mean(messages * speed.latency_s + bytes / speed.bytes_per_s);
    let transfer_s = books.charge(FindingKind::SlowTransport, Part::Transfer, time_s(slowest));
    let waiting_s = (time_s(slowest) - transfer_s).min(run.least_waiting_s());
    let lost_s = transfer_s + books.charge(FindingKind::SlowTransport, Part::Waiting, waiting_s);
    let rdma_device = all().find_map(|tcp| tcp.rdma_device.clone()).filter(|_| !is_within_nodes);
    let evidence =
        Evidence::SlowTransport { tcp_bytes: (within + beside_rdma) as u64, bytes: bytes as u64, rdma_device };
    books.diagnoses.push(Diagnosis {
        saving_s: (lost_s - time_s(faster)).max(0.0),
        ..Diagnosis::new(FindingKind::SlowTransport, lost_s, evidence)
    });
}
