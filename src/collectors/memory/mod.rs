//! The rank's memory over time, the limit on it, and the kernel's kills for lack of it. It has no setting.

use super::{BACKGROUND_TICK, Collector, Collectors, HEARTBEAT_PERIOD};
use crate::os::mapping::page_bytes;
use fpmpi_profile::cgroup::MemoryGroup;
use fpmpi_profile::ledger::memory::MemoryLog;
use fpmpi_profile::ledger::units::Nanos;
use std::fs::read_to_string;
use std::time::Duration;

/// A young rank is read more often, so that a short job has a curve too.
const YOUNG_FOR: Duration = Duration::from_secs(4);
const PERIOD_WHILE_YOUNG: u64 = 2;

struct Memory {
    collectors: &'static Collectors,
    log: &'static MemoryLog,
    group: MemoryGroup,
}

pub(super) fn collector(collectors: &'static Collectors) -> Option<Box<dyn Collector>> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let node_kb = meminfo.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    let group = MemoryGroup::find();
    let log = collectors.ledger.append(|log: &MemoryLog| {
        log.limit_kb.set(group.limit_bytes.unwrap_or(0) / 1024);
        log.node_kb.set(node_kb);
        log.slice_ns.set(Nanos(BACKGROUND_TICK.as_nanos() as u64) * PERIOD_WHILE_YOUNG);
    });
    Some(Box::new(Memory { collectors, log, group }))
}

/// The resident pages, and those of them that belong to a file or are shared.
fn resident_pages() -> Option<(u64, u64)> {
    let statm = read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split_whitespace().skip(1).map(str::parse);
    Some((pages.next()?.ok()?, pages.next()?.ok()?))
}

impl Collector for Memory {
    fn begin(&mut self) {
        self.update();
    }

    fn update(&mut self) {
        // Once the main thread has ended, the kernel gives zeros here.
        if let Some((resident, shared)) = resident_pages().filter(|(resident, _)| *resident > 0) {
            let (age_ns, page_kb) = (Nanos(self.collectors.age().as_nanos() as u64), page_bytes() as u64 / 1024);
            self.log.add(age_ns, resident * page_kb, resident.saturating_sub(shared) * page_kb);
        }
        self.log.oom_kills.set(self.group.oom_kills().max(self.log.oom_kills.get()));
    }

    fn update_period(&self, age: Duration) -> u64 {
        if age < YOUNG_FOR { PERIOD_WHILE_YOUNG } else { HEARTBEAT_PERIOD }
    }
}
