//! Sorts ledgers into jobs. Where it is in doubt it leaves them apart: two partial profiles are better than a mixed one.

use super::Entry;
use fpmpi_profile::ledger::units::Nanos;
use fpmpi_profile::model::Ending;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

/// The parts of one job leave `MPI_Init` within this time of each other, by their nodes' clocks.
const START_SPREAD_NS: Nanos = Nanos(60_000_000_000);

/// And any other job like it starts at least this many times as far away.
const CLEAR_MARGIN: u64 = 4;

pub struct Job {
    /// The latest ledger of each rank, in rank order; never empty.
    pub ranks: Vec<Entry>,
    /// Older copies of those.
    pub superseded: Vec<PathBuf>,
}

impl Job {
    pub fn first(&self) -> &Entry {
        &self.ranks[0]
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.ranks.iter().map(|entry| entry.path.as_path()).chain(self.superseded.iter().map(PathBuf::as_path))
    }

    /// Whether a file that could not be read is named like one of this job's.
    pub fn could_own(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let id = name.split('.').next().and_then(|id| u64::from_str_radix(id, 16).ok());
        self.ranks.iter().any(|entry| Some(entry.facts.job) == id)
    }

    fn start_ns(&self) -> Nanos {
        self.first().facts.start_unix_ns
    }

    fn joined(parts: Vec<Self>) -> Self {
        let mut job = Self { ranks: Vec::new(), superseded: Vec::new() };
        for part in parts {
            job.ranks.extend(part.ranks);
            job.superseded.extend(part.superseded);
        }
        job.ranks.sort_by_key(|entry| entry.facts.rank);
        job
    }
}

/// Oldest first.
pub fn into_jobs(entries: Vec<Entry>) -> Vec<Job> {
    let processes = group(entries, |entry| {
        (
            entry.process.host.clone(),
            entry.facts.pid,
            entry.facts.process_start,
            entry.facts.rank,
            entry.facts.ranks,
            entry.facts.job,
        )
    });
    let same_id = group(processes.map(latest), |rank| {
        let first = rank.first();
        (first.facts.job, first.facts.job_agreed, first.facts.ranks, first.process.run_id.clone())
    });
    // An id that the ranks did not agree on comes from the launcher, and another job may have had it too.
    let parts = same_id.flat_map(|ranks| match ranks[0].first().facts.job_agreed && are_disjoint(&ranks) {
        true => vec![Job::joined(ranks)],
        false => by_start_time(ranks),
    });
    let is_open = |part: &Job| !part.first().facts.job_agreed && part.ranks.len() < part.first().facts.ranks as usize;
    let (open, mut jobs): (Vec<_>, Vec<_>) = parts.partition(is_open);
    let alike = group(open, |part| {
        let (first, process) = (part.first(), &part.first().process);
        let launch = process.run_id.is_none().then(|| (process.command.clone(), process.output.clone()));
        (first.facts.ranks, process.spawned, process.run_id.clone(), launch)
    });
    jobs.extend(alike.flat_map(by_start_time));
    jobs.sort_by_key(Job::start_ns);
    jobs
}

fn group<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> impl Iterator<Item = Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups.into_values()
}

/// Of one process's ledgers: the one that it still writes, or else the last. At a tie the saved one wins, as it says
/// why it was saved.
fn latest(mut copies: Vec<Entry>) -> Job {
    copies.sort_by_cached_key(|copy| {
        let is_live = copy.node_local && copy.is_running();
        (is_live, copy.facts.seen_monotonic_ns, !copy.node_local, copy.facts.ending != Some(Ending::Killed))
    });
    let ranks = copies.split_off(copies.len() - 1);
    Job { ranks, superseded: copies.into_iter().map(|copy| copy.path).collect() }
}

/// Cuts the parts at the widest gap between their starts, until each piece can be one job and stands clearly apart.
fn by_start_time(mut parts: Vec<Job>) -> Vec<Job> {
    parts.sort_by_key(Job::start_ns);
    let mut jobs = Vec::new();
    let mut pieces = vec![(parts, Nanos::MAX)];
    while let Some((mut piece, margin_ns)) = pieces.pop() {
        let spread_ns = piece[piece.len() - 1].start_ns() - piece[0].start_ns();
        let gaps = piece.windows(2).map(|pair| pair[1].start_ns() - pair[0].start_ns());
        match gaps.zip(1..).max() {
            Some((gap_ns, at))
                if spread_ns > START_SPREAD_NS.min(margin_ns / CLEAR_MARGIN) || !are_disjoint(&piece) =>
            {
                let later = piece.split_off(at);
                pieces.extend([(piece, gap_ns), (later, gap_ns)]);
            }
            _ => jobs.push(Job::joined(piece)),
        }
    }
    jobs
}

fn are_disjoint(parts: &[Job]) -> bool {
    let mut seen = HashSet::new();
    parts.iter().flat_map(|part| &part.ranks).all(|entry| seen.insert(entry.facts.rank))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fpmpi_profile::ledger::Facts;

    /// One of two ranks, named by `pid`, whose job id was not agreed.
    fn entry(pid: u32, job: u64, rank: u32, start_ms: u64) -> Entry {
        let facts = Facts {
            job,
            job_agreed: false,
            rank,
            ranks: 2,
            pid,
            process_start: 0,
            pid_namespace: 0,
            ending: Some(Ending::Killed),
            seen_monotonic_ns: Nanos::ZERO,
            start_unix_ns: Nanos::from_millis(start_ms),
            flags: 0,
        };
        Entry { path: PathBuf::new(), node_local: false, facts, process: Default::default() }
    }

    fn pids(entries: impl Into<Vec<Entry>>) -> Vec<Vec<u32>> {
        into_jobs(entries.into()).iter().map(|job| job.ranks.iter().map(|entry| entry.facts.pid).collect()).collect()
    }

    #[test]
    fn agreed_ids_decide_alone() {
        let mut entries = [entry(1, 7, 0, 0), entry(2, 8, 1, 1), entry(3, 7, 1, 900_000)];
        for entry in entries.iter_mut() {
            entry.facts.job_agreed = true;
        }
        assert_eq!(pids(entries), [vec![1, 3], vec![2]]);
    }

    #[test]
    fn nodes_of_one_job_are_joined_by_their_start() {
        let entries = [entry(1, 1, 0, 0), entry(2, 2, 1, 30), entry(3, 3, 0, 2020), entry(4, 4, 1, 2000)];
        assert_eq!(pids(entries), [[1, 2], [3, 4]]);
        assert_eq!(pids([entry(1, 1, 0, 0), entry(2, 2, 1, 61_000)]), [[1], [2]]);
    }

    #[test]
    fn jobs_that_started_together_are_not_guessed_at() {
        let entries = [entry(1, 1, 0, 0), entry(2, 2, 1, 10), entry(3, 3, 0, 25), entry(4, 4, 1, 35)];
        assert_eq!(pids(entries), [[1], [2], [3], [4]]);
    }

    #[test]
    fn a_launcher_id_may_be_reused() {
        let entries = [entry(1, 7, 0, 0), entry(2, 7, 1, 1), entry(3, 7, 0, 500), entry(4, 7, 1, 501)];
        assert_eq!(pids(entries), [[1, 2], [3, 4]]);
    }

    #[test]
    fn different_commands_are_joined_only_by_a_run_id() {
        let mut entries = [entry(1, 1, 0, 0), entry(2, 2, 1, 0)];
        entries[1].process.command.push("ocean".into());
        assert_eq!(pids(entries.clone()).len(), 2);
        for entry in entries.iter_mut() {
            entry.process.run_id = Some("a".into());
        }
        assert_eq!(pids(entries.clone()), [[1, 2]]);
        entries[1].process.run_id = Some("b".into());
        assert_eq!(pids(entries).len(), 2);
    }

    #[test]
    fn the_later_copy_wins_and_then_the_saved_one() {
        let copy = |path: &str, node_local, seen_monotonic_ns| {
            let entry = entry(1, 1, 0, 0);
            Entry { path: path.into(), node_local, facts: Facts { seen_monotonic_ns, ..entry.facts }, ..entry }
        };
        for (live_seen_ns, order) in [(6, ["live", "saved"]), (5, ["saved", "live"])] {
            let jobs = into_jobs(vec![copy("saved", false, Nanos(5)), copy("live", true, Nanos(live_seen_ns))]);
            assert_eq!(jobs[0].paths().collect::<Vec<_>>(), order.map(Path::new));
        }
    }
}
