//! The limit that a cgroup puts on this process's memory, and the kernel's count of processes killed for lack of it.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// Version 1 says "no limit" with a number near 2^63.
const NO_LIMIT_FROM: u64 = 1 << 60;

#[derive(Debug, Default)]
pub struct MemoryGroup {
    /// The tightest limit of the process's cgroup and those above it.
    pub limit_bytes: Option<u64>,
    /// The files with a line `oom_kill`, of its own cgroup and of the one with that limit, and their first counts.
    counters: Vec<(PathBuf, u64)>,
}

fn oom_kills_in(file: &Path) -> Option<u64> {
    read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.trim().parse().ok())
}

impl MemoryGroup {
    pub fn find() -> Self {
        Self::below(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").unwrap_or_default())
    }

    /// A container sees its own cgroup at the root of the mount, which is why paths that do not exist are passed over.
    fn below(mount: &Path, memberships: &str) -> Self {
        let versions = [
            ("memory", mount.join("memory"), "memory.limit_in_bytes", "memory.oom_control"),
            ("", mount.to_owned(), "memory.max", "memory.events"),
        ];
        for (controller, root, limit_file, counter_file) in versions {
            let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let Some((_, group)) = groups.find(|(names, _)| names.split(',').any(|name| name == controller)) else {
                continue;
            };
            // Innermost first, each with its limit.
            let mut levels = Vec::new();
            for group in Path::new(group.trim_start_matches('/')).ancestors() {
                if let Ok(text) = read_to_string(root.join(group).join(limit_file)) {
                    levels.push((root.join(group), text.trim().parse().ok().filter(|bytes| *bytes < NO_LIMIT_FROM)));
                }
            }
            let Some((own, _)) = levels.first() else { continue };
            // Of equal limits the outermost is taken: a batch job's counts the kills in all of its steps.
            let limited = levels.iter().rev().filter(|(_, limit)| limit.is_some()).min_by_key(|(_, limit)| *limit);
            let mut files = Vec::from_iter(limited.map(|(directory, _)| directory.join(counter_file)));
            files.push(own.join(counter_file));
            files.dedup();
            return Self {
                limit_bytes: limited.and_then(|(_, limit)| *limit),
                counters: files.into_iter().filter_map(|file| oom_kills_in(&file).map(|kills| (file, kills))).collect(),
            };
        }
        Self::default()
    }

    /// How many processes the kernel has killed there since the group was found.
    pub fn oom_kills(&self) -> u64 {
        let since_found = |(file, first): &(PathBuf, u64)| oom_kills_in(file)?.checked_sub(*first);
        self.counters.iter().filter_map(since_found).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(mount: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            std::fs::create_dir_all(mount.join(name).parent().unwrap()).unwrap();
            std::fs::write(mount.join(name), text).unwrap();
        }
    }

    #[test]
    fn version_2_counts_the_new_kills_of_the_whole_job() {
        let mount = tempfile::tempdir().unwrap();
        let limits = [("job/step/task/memory.max", "max\n"), ("job/step/memory.max", "9\n"), ("job/memory.max", "9\n")];
        write(mount.path(), &limits);
        write(mount.path(), &[("job/memory.events", "oom 7\noom_kill 2\noom_group_kill 0\n")]);
        let group = MemoryGroup::below(mount.path(), "0::/job/step/task\n");
        assert_eq!((group.limit_bytes, group.oom_kills()), (Some(9), 0));
        write(mount.path(), &[("job/memory.events", "oom 9\noom_kill 3\n")]);
        assert_eq!(group.oom_kills(), 1);
    }

    #[test]
    fn a_container_of_version_1_counts_kills_without_a_limit() {
        let mount = tempfile::tempdir().unwrap();
        write(mount.path(), &[("memory/memory.limit_in_bytes", "9223372036854771712\n")]);
        write(mount.path(), &[("memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 0\n")]);
        let group = MemoryGroup::below(mount.path(), "4:memory:/docker/1f\n0::/\n");
        write(mount.path(), &[("memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n")]);
        assert_eq!((group.limit_bytes, group.oom_kills()), (None, 2));
    }
}
