//! Whether the rank's messages go over TCP. `FPMPI_TRANSPORT` is its setting.

use super::{Collector, Collectors, HEARTBEAT_PERIOD};
use crate::os::sockets::{self, Connection};
use fpmpi_profile::ledger::process_layout::{Tcp, set_text};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// Only a killed job needs the updates, so they come after half as long again as the job has run, up to this.
const MOST_HEARTBEATS: u64 = 256;

struct Transport {
    record: &'static Tcp,
    /// The latest figures of each connection by its inode, so that one that is closed keeps what was booked for it.
    latest: FxHashMap<u64, Connection>,
    has_sought_device: bool,
}

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    if !collectors.settings.transport {
        return None;
    }
    let record = collectors.ledger.append(|_| {});
    Some(Box::new(Transport { record, latest: FxHashMap::default(), has_sought_device: false }))
}

fn by_inode(connections: Vec<Connection>) -> FxHashMap<u64, Connection> {
    connections.into_iter().map(|connection| (connection.inode, connection)).collect()
}

impl Transport {
    fn book(&mut self, connections: Vec<Connection>) {
        let record = self.record;
        for now in &connections {
            let growth = |of: fn(&Connection) -> u64| of(now).saturating_sub(self.latest.get(&now.inode).map_or(0, of));
            let sent =
                if now.is_within_node { &record.bytes_sent_within_node } else { &record.bytes_sent_between_nodes };
            sent.add(growth(|connection| connection.bytes_sent));
            record.bytes_received.add(growth(|connection| connection.bytes_received));
        }
        // A reading that failed finds none, and the next must not count them all afresh.
        if !connections.is_empty() {
            self.latest = by_inode(connections);
        }
        if record.bytes_sent_between_nodes.get() > 0 && !std::mem::replace(&mut self.has_sought_device, true) {
            set_text(&record.rdma_device, &sockets::active_rdma_device().unwrap_or_default());
        }
    }
}

impl Collector for Transport {
    fn begin(&mut self) {
        self.latest = by_inode(sockets::connections());
    }

    fn update(&mut self) {
        self.book(sockets::connections_from_outside());
    }

    fn update_period(&self, age: Duration) -> u64 {
        HEARTBEAT_PERIOD * (2 * age.as_secs()).next_power_of_two().clamp(2, MOST_HEARTBEATS)
    }

    fn end(&mut self) {
        self.book(sockets::connections());
    }
}
