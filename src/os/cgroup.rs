//! The limit that a cgroup puts on this process's time on cores.

use fpmpi_profile::ledger::units::Nanos;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub struct Quota {
    /// In thousandths of a core.
    pub millicores: u64,
    directory: PathBuf,
}

impl Quota {
    /// The tightest limit of the process's cgroup and those above it.
    pub fn find() -> Option<Self> {
        Self::below(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").ok()?)
    }

    /// A container sees its own cgroup at the root of the mount, which is why paths that do not exist are passed over.
    fn below(mount: &Path, memberships: &str) -> Option<Self> {
        let group_of = |controller: &str| {
            let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            groups.find(|(names, _)| names.split(',').any(|name| name == controller)).map(|(_, path)| Path::new(path))
        };
        let version_1 = group_of("cpu");
        let limit = |group: &Path| {
            let group = group.strip_prefix("/").ok()?;
            let directory = if version_1.is_some() { mount.join("cpu").join(group) } else { mount.join(group) };
            let read = |name: &str| read_to_string(directory.join(name)).ok();
            let text = match version_1 {
                Some(_) => read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?,
                None => read("cpu.max")?,
            };
            // No limit is `max` or -1.
            let mut numbers = text.split_whitespace().map(|number| number.parse::<u64>().ok());
            let millicores = numbers.next()??.saturating_mul(1000).checked_div(numbers.next()??)?;
            Some(Self { millicores, directory })
        };
        version_1.or_else(|| group_of(""))?.ancestors().filter_map(limit).min_by_key(|quota| quota.millicores)
    }

    /// How long the cgroup has been held back since it was made.
    pub fn throttled_ns(&self) -> Option<Nanos> {
        read_to_string(self.directory.join("cpu.stat")).ok()?.lines().find_map(|line| match line.split_once(' ')? {
            ("throttled_usec", number) => number.parse::<u64>().ok()?.checked_mul(1000).map(Nanos),
            ("throttled_time", number) => number.parse().ok().map(Nanos),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)], memberships: &str) -> Option<(u64, Option<u64>)> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Quota::below(mount.path(), memberships).map(|quota| (quota.millicores, quota.throttled_ns().map(|ns| ns.0)))
    }

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let files = [
            ("job/step/cpu.max", "max 100000\n"),
            ("job/cpu.max", "150000 100000\n"),
            ("job/cpu.stat", "usage_usec 9\nthrottled_usec 7\n"),
            ("cpu.max", "400000 100000\n"),
        ];
        assert_eq!(found(&files, "0::/job/step\n"), Some((1500, Some(7000))));
        assert_eq!(found(&files[..1], "0::/job/step\n"), None);
    }

    #[test]
    fn a_container_of_version_1_has_its_limit_at_the_root() {
        let files = [
            ("cpu/cpu.cfs_quota_us", "50000\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/cpu.stat", "nr_throttled 2\nthrottled_time 31\n"),
        ];
        assert_eq!(found(&files, "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n"), Some((500, Some(31))));
    }
}
