//! A directory in which the nodes' leaders meet. Counts are names, so that one listing reads them all, and the verdict
//! is a symbolic link, which is made with its content in one exclusive step, also on NFS.

use super::protocol::{Directory, Verdict};
use crate::os::files::PrivateDirectory;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const VERDICT: &str = "verdict";

pub struct SharedDirectory {
    /// `None` once it has proved unusable.
    path: Option<PathBuf>,
    is_open: bool,
    counts: Vec<PathBuf>,
}

impl SharedDirectory {
    /// Nothing is touched until it is used.
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, is_open: false, counts: Vec::new() }
    }

    fn open(&mut self) -> Option<&Path> {
        let make = |path: &PathBuf| {
            let name = CString::new(path.as_os_str().as_bytes()).ok()?;
            let with_parents = || fs::create_dir_all(path.parent()?).and_then(|()| PrivateDirectory::open(&name)).ok();
            PrivateDirectory::open(&name).ok().or_else(with_parents)
        };
        if !std::mem::replace(&mut self.is_open, true) {
            self.path.take_if(|path| make(path).is_none());
        }
        self.path.as_deref()
    }

    fn withdraw_counts(&mut self) {
        self.counts.drain(..).for_each(|count| _ = fs::remove_file(count));
    }

    /// For when no rank will look again. The last leader to come here removes the directory.
    pub fn clear(mut self) {
        self.withdraw_counts();
        if let Some(path) = self.path.filter(|_| self.is_open) {
            let _ = fs::remove_file(path.join(VERDICT));
            let _ = fs::remove_dir(path);
        }
    }
}

impl Directory for SharedDirectory {
    fn publish(&mut self, leader: u32, present: u64) {
        let count = self.open().map(|path| path.join(format!("{leader}.{present}")));
        self.counts.extend(count.filter(|count| File::create(count).is_ok()));
    }

    fn count(&mut self) -> u64 {
        let mut counts = BTreeMap::<u32, u64>::new();
        for entry in self.open().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let parts = name.to_str().and_then(|name| name.split_once('.'));
            if let Some((Ok(leader), Ok(present))) = parts.map(|(leader, present)| (leader.parse(), present.parse())) {
                counts.entry(leader).and_modify(|known| *known = u64::max(*known, present)).or_insert(present);
            }
        }
        counts.values().sum()
    }

    fn verdict(&mut self) -> Option<Verdict> {
        let path = self.open()?;
        // NFS remembers that a name was missing, until its directory is opened again.
        let _ = File::open(path);
        Some(if fs::read_link(path.join(VERDICT)).ok()? == Path::new("all") { Verdict::All } else { Verdict::Some })
    }

    fn decide(&mut self, verdict: Verdict) -> Verdict {
        let word = if verdict == Verdict::All { "all" } else { "some" };
        if self.open().is_some_and(|path| symlink(word, path.join(VERDICT)).is_ok()) {
            return verdict;
        }
        self.verdict().unwrap_or_else(|| {
            // The link cannot be made. Without this node's count, nobody else can find that all are there.
            self.withdraw_counts();
            self.verdict().unwrap_or(Verdict::Some)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaders_share_counts_and_the_first_verdict_and_leave_nothing() {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join("not yet made/roll");
        let [mut first, mut second] = [(); 2].map(|()| SharedDirectory::new(Some(path.clone())));
        [(0, 3), (0, 4)].into_iter().for_each(|(leader, present)| first.publish(leader, present));
        second.publish(4, 2);
        assert_eq!((first.count(), second.verdict()), (6, None));
        assert_eq!([first.decide(Verdict::All), second.decide(Verdict::Some)], [Verdict::All; 2]);
        [first, second].into_iter().for_each(SharedDirectory::clear);
        assert!(!path.exists());
    }

    #[test]
    fn a_directory_that_cannot_be_made_never_has_all() {
        let mut directory = SharedDirectory::new(Some("/dev/null/roll".into()));
        directory.publish(0, 1);
        assert_eq!((directory.count(), directory.decide(Verdict::All)), (0, Verdict::Some));
    }
}
