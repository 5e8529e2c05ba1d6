//! A started job: its processes, its output so far, and its end.

use crate::{Outcome, Scratch, Signal};
use rustix::process::{Pid, kill_process};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const POLL: Duration = Duration::from_millis(5);

/// Polls until `condition` holds, and fails the test after two minutes.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(POLL);
    }
}

/// Gives the calling test the cores until it ends, as far as the other tests of its binary call this too.
pub fn take_the_cores() {
    static CORES: Mutex<()> = Mutex::new(());
    thread_local! {
        static TURN: MutexGuard<'static, ()> = CORES.lock().unwrap_or_else(PoisonError::into_inner);
    }
    TURN.with(|_| ());
}

/// A live process. Its start time tells it from a later one with the same id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Process {
    pid: u32,
    parent: u32,
    start_ticks: u64,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // proc(5): after the name come the state, the parent, and as fields 20 and 22 the threads and the start time.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // A killed process is gone only when its last thread has ended.
        (fields[0] != "Z" || fields[17] != "1").then_some(Self {
            pid,
            parent: fields[1].parse().ok()?,
            start_ticks: fields[19].parse().ok()?,
        })
    }

    fn is_alive(self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.start_ticks == self.start_ticks)
    }

    fn signal(self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid as i32).filter(|_| self.is_alive()) {
            // It may end at any moment.
            let _ = kill_process(pid, signal);
        }
    }

    fn rank(self) -> Option<u32> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        String::from_utf8_lossy(&environment).split('\0').find_map(|variable| {
            ["OMPI_COMM_WORLD_RANK=", "PMI_RANK="].iter().find_map(|name| variable.strip_prefix(name)?.parse().ok())
        })
    }
}

/// A started job. Dropping it kills whatever is left of it.
pub struct Running {
    child: Child,
    description: String,
    /// The launcher and every descendant seen so far. Launchers give ranks their own process groups, and a rank
    /// outlives a killed launcher, so they are remembered one by one.
    family: BTreeSet<Process>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    deadline: Instant,
    scratch: Scratch,
}

impl Running {
    pub(crate) fn start(mut command: Command, scratch: Scratch, timeout: Duration) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a file for the job's output"));
        let append = |file: &NamedTempFile| File::options().append(true).open(file).expect("the file just made");
        command.stdout(append(&stdout)).stderr(append(&stderr));
        let description: String = format!("{command:?}").chars().take(2000).collect();
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{description}: {error}; tools/setup installs what tests need"));
        let family = Process::read(child.id()).into_iter().collect();
        Self { child, description, family, stdout, stderr, deadline: Instant::now() + timeout, scratch }
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// The id of the first process: the launcher, or the prefix before it.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the job's status").is_some()
    }

    /// Waits until stdout and stderr together hold `text` `count` times.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str, count: usize) {
        loop {
            let ended = self.has_ended();
            if (self.stdout() + &self.stderr()).matches(text).count() >= count {
                return;
            }
            assert!(!ended && Instant::now() < self.deadline, "no {count} times {text:?} from {}", self.so_far());
            sleep(POLL);
        }
    }

    /// Signals the first process.
    pub fn signal(&mut self, signal: Signal) {
        self.find_descendants();
        let first = self.child.id();
        for process in self.family.iter().filter(|process| process.pid == first) {
            process.signal(signal);
        }
    }

    /// The process id of a rank, if it has started and not ended.
    pub fn rank_pid(&mut self, rank: u32) -> Option<u32> {
        self.rank_process(rank).map(|process| process.pid)
    }

    /// Signals one rank, and tells whether there was one.
    pub fn signal_rank(&mut self, rank: u32, signal: Signal) -> bool {
        let Some(process) = self.rank_process(rank) else { return false };
        process.signal(signal);
        true
    }

    /// Signals every rank, and not the launcher.
    pub fn signal_ranks(&mut self, signal: Signal) {
        self.find_descendants();
        let ranks: Vec<_> = self.family.iter().filter(|process| process.rank().is_some()).collect();
        for process in ranks {
            process.signal(signal);
        }
    }

    /// Kills every process of the job, and waits until they are gone.
    pub fn kill(&mut self) {
        // A stopped process starts no other, so the search comes to an end.
        loop {
            for process in &self.family {
                process.signal(Signal::STOP);
            }
            if !self.find_descendants() {
                break;
            }
        }
        for process in &self.family {
            process.signal(Signal::KILL);
        }
        wait_until("the killed job is gone", || !self.family.iter().any(|process| process.is_alive()));
    }

    /// Waits for the first process to end. At the time-out the job is killed and the test fails.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        while !self.has_ended() {
            assert!(Instant::now() < self.deadline, "timed out: {}", self.so_far());
            sleep(POLL);
        }
        Outcome {
            status: self.child.wait().expect("the job's status"),
            stdout: self.stdout(),
            stderr: self.stderr(),
            scratch: self.scratch.clone(),
            description: self.description.clone(),
        }
    }

    /// The oldest process with that rank: its children inherit the variable that names it.
    fn rank_process(&mut self, rank: u32) -> Option<Process> {
        self.find_descendants();
        let ranks = self.family.iter().filter(|process| process.is_alive() && process.rank() == Some(rank));
        ranks.min_by_key(|process| process.start_ticks).copied()
    }

    /// Tells whether it found new ones.
    fn find_descendants(&mut self) -> bool {
        self.family.retain(|process| process.is_alive());
        let known = self.family.len();
        if known == 0 {
            return false;
        }
        let entries = fs::read_dir("/proc").expect("/proc").flatten();
        let all: Vec<_> =
            entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect();
        let mut parents: Vec<_> = self.family.iter().map(|process| process.pid).collect();
        while let Some(parent) = parents.pop() {
            for &child in all.iter().filter(|process| process.parent == parent) {
                if self.family.insert(child) {
                    parents.push(child.pid);
                }
            }
        }
        self.family.len() > known
    }

    fn so_far(&self) -> String {
        format!("{}\n--- stdout\n{}--- stderr\n{}", self.description, self.stdout(), self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the job's output")).into_owned()
}
