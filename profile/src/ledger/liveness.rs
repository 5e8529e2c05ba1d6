//! Whether the rank that keeps a ledger is still running.
//!
//! A process id cannot always tell: in a container, a rank's id means another process to everybody outside. So a rank
//! locks its node-local file. The lock belongs to the open file, which the ledger's mapping keeps open. It therefore
//! needs no descriptor that the program could close, and the kernel drops it however the process ends.

use super::Facts;
use super::layout::flag;
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// A killed process shows as dead a moment before its last thread has let go of its memory.
const RELEASE_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    /// It does not run on this node.
    Ended,
    /// There is no lock to ask, and its process id is from another PID namespace.
    Unknown,
}

/// Locks a new ledger's file for as long as it stays mapped. Some file systems have no locks.
pub fn lock(file: &File) -> bool {
    flock(file, FlockOperation::NonBlockingLockExclusive).is_ok()
}

/// The inode of this process's PID namespace; 0 if it is not known.
pub fn pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// When a process started, in the kernel's own unit; `None` if it has ended, even if it is not yet reaped.
pub fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // proc(5): the name, which may hold anything, ends at the last bracket. Fields 3 and 22 are the state and the start.
    let after_name = &stat[stat.iter().rposition(|byte| *byte == b')')? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    fields.nth(18)?.parse().ok()
}

impl Liveness {
    /// `node_local` is the file that the rank mapped, if the facts were read from that and not from a copy.
    pub fn of(facts: &Facts, node_local: Option<&Path>) -> Self {
        let by_pid = Self::by_pid(facts);
        let Some(path) = node_local.filter(|_| facts.flags & flag::LOCKED != 0) else { return by_pid };
        let began = Instant::now();
        loop {
            match Self::by_lock(path) {
                Some(Self::Running) if by_pid == Self::Ended && began.elapsed() < RELEASE_TIME => {
                    sleep(Duration::from_millis(1));
                }
                answer => return answer.unwrap_or(by_pid),
            }
        }
    }

    /// The probe is a shared lock, so two readers do not take each other for the rank.
    fn by_lock(path: &Path) -> Option<Self> {
        match flock(File::open(path).ok()?, FlockOperation::NonBlockingLockShared) {
            Ok(()) => Some(Self::Ended),
            Err(Errno::WOULDBLOCK) => Some(Self::Running),
            Err(_) => None,
        }
    }

    fn by_pid(facts: &Facts) -> Self {
        if facts.pid_namespace != 0 && facts.pid_namespace != pid_namespace() {
            Self::Unknown
        } else if start_time(facts.pid) == Some(facts.process_start) {
            Self::Running
        } else {
            Self::Ended
        }
    }
}
