//! What to launch, where, and with which environment.

use crate::{Mpi, Outcome, Running, Scratch, library};
use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

/// Consecutive ranks that run the same command.
#[derive(Clone, Debug)]
struct Part {
    ranks: u32,
    command: Vec<OsString>,
    env: Vec<OsString>,
}

/// A job to launch. It inherits no `FPMPI_` or `MPI_PROFILE_` variable from the test. Clones share their directories.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    prefix: Vec<OsString>,
    /// Empty for a command that runs without a launcher.
    launcher: Vec<OsString>,
    parts: Vec<Part>,
    env: BTreeMap<OsString, OsString>,
    /// `None` stands for the library, which is built only if a job needs it.
    preloads: Vec<Option<PathBuf>>,
    timeout: Duration,
    scratch: Scratch,
}

/// See c_tests/support/polite.c.
static POLITE: LazyLock<PathBuf> =
    LazyLock::new(|| Mpi::openmpi().build("support/polite.c").without_mpi().shared().flag("-O2").link("-ldl").finish());

impl Job {
    /// A command with no launcher and no preload, but with a job's directories and time-out.
    pub fn command(program: impl AsRef<OsStr>) -> Self {
        Self {
            prefix: Vec::new(),
            launcher: Vec::new(),
            parts: Vec::new(),
            env: BTreeMap::new(),
            preloads: Vec::new(),
            timeout: Duration::from_secs(300),
            scratch: Scratch::default(),
        }
        .and(program, 1)
    }

    pub(crate) fn launched(mpi: &Mpi, program: &OsStr, ranks: u32) -> Self {
        let mut job = Self::command(program).envs(mpi.env.clone()).preload_library();
        job.parts[0].ranks = ranks;
        job.launcher.push(mpi.launcher.clone().into());
        job.launcher_args(&mpi.launcher_args)
    }

    /// Adds ranks that run another command (MPMD). Later arguments and rank settings are theirs.
    pub fn and(mut self, program: impl AsRef<OsStr>, ranks: u32) -> Self {
        self.parts.push(Part { ranks, command: vec![program.as_ref().into()], env: Vec::new() });
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.last_part().command.extend(owned(args));
        self
    }

    /// Sets a variable for the launcher and every rank. It overrides the harness's own, `LD_PRELOAD` included.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    pub fn envs(self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        variables.into_iter().fold(self, |job, (name, value)| job.env(name, value))
    }

    /// Sets a variable for the ranks added last.
    pub fn rank_env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.last_part().env.push([name.as_ref(), value.as_ref()].join(OsStr::new("=")));
        self
    }

    /// Keeps the library from the ranks added last.
    pub fn rank_unprofiled(self) -> Self {
        self.rank_env("LD_PRELOAD", &*POLITE)
    }

    /// Does not preload the library: for a plain run, a relinked program, or a job under `fpmpi run`.
    pub fn unprofiled(mut self) -> Self {
        self.preloads.retain(Option::is_some);
        self
    }

    /// Preloads the library, after what is preloaded already.
    pub fn preload_library(mut self) -> Self {
        self.preloads.push(None);
        self
    }

    /// Preloads another library, after what is preloaded already.
    pub fn preload(mut self, library: impl Into<PathBuf>) -> Self {
        self.preloads.push(Some(library.into()));
        self
    }

    pub fn launcher_args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.launcher.extend(owned(args));
        self
    }

    /// Puts words before the launcher, such as `fpmpi run --`.
    pub fn prefix(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.prefix.extend(owned(words));
        self
    }

    /// After this long the job is killed and the test fails. It guards against hangs, so keep it generous.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Runs in the directories of another job.
    pub fn in_scratch(mut self, scratch: &Scratch) -> Self {
        self.scratch = scratch.clone();
        self
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Starts the job and returns at once.
    pub fn start(&self) -> Running {
        Running::start(self.to_command(), self.scratch.clone(), self.timeout)
    }

    /// Runs the job to its end, whatever its status.
    pub fn outcome(&self) -> Outcome {
        self.start().wait()
    }

    /// Runs the job, which must succeed without a message from the library.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        let outcome = self.run_with_warnings();
        assert!(outcome.warnings().is_empty(), "the library has something to say: {outcome}");
        outcome
    }

    /// Runs the job, which must succeed.
    #[track_caller]
    pub fn run_with_warnings(&self) -> Outcome {
        let outcome = self.outcome();
        assert!(outcome.status.success(), "the job failed: {outcome}");
        outcome
    }

    /// Runs the job without the library, in new directories, and then with it. Both runs must print the same lines on
    /// stdout, in any order, and end with the same status. Gives the profiled run.
    #[track_caller]
    pub fn compare(&self) -> Outcome {
        let plain = self.clone().unprofiled().in_scratch(&Scratch::default()).outcome();
        let profiled = self.outcome();
        assert!(
            plain.status == profiled.status && plain.sorted_lines() == profiled.sorted_lines(),
            "the library changed the job.\nWithout it: {plain}\nWith it: {profiled}"
        );
        profiled
    }

    /// [`Job::compare`] for a job that must succeed without a message from the library.
    #[track_caller]
    pub fn run_unharmed(&self) -> Outcome {
        let outcome = self.compare();
        assert!(outcome.status.success() && outcome.warnings().is_empty(), "not a clean run: {outcome}");
        outcome
    }

    /// The command line, from the prefix to the last argument.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = [self.prefix.as_slice(), &self.launcher].concat();
        for (index, part) in self.parts.iter().enumerate() {
            if index > 0 {
                words.push(":".into());
            }
            if !self.launcher.is_empty() {
                words.extend(["-n".into(), part.ranks.to_string().into()]);
            }
            if !part.env.is_empty() {
                words.push("env".into());
                words.extend_from_slice(&part.env);
            }
            words.extend_from_slice(&part.command);
        }
        words
    }

    fn to_command(&self) -> Command {
        let words = self.words();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.scratch.work());
        // A launcher's input stays open. Hydra dies of SIGPIPE if the ranks end before it has passed on the end of it.
        command.stdin(if self.launcher.is_empty() { Stdio::null() } else { Stdio::piped() });
        for (name, _) in env::vars_os() {
            if ["FPMPI_", "MPI_PROFILE_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Cargo points this at its own directories, where a debug build of the library may lie.
        let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let target = crate::target_directory();
        let kept = env::split_paths(&search_path).filter(|directory| !directory.starts_with(&target));
        command.env("LD_LIBRARY_PATH", env::join_paths(kept).expect("they were joined before"));

        let mut preloads: Vec<&Path> =
            self.preloads.iter().map(|path| path.as_deref().unwrap_or_else(|| library())).collect();
        if !self.launcher.is_empty() {
            preloads.push(&POLITE);
        }
        if !preloads.is_empty() {
            command.env("LD_PRELOAD", env::join_paths(preloads).expect("paths without a colon"));
        }
        command.envs(env::var_os("TEST_FPMPI_PATHS").map(|paths| ("FPMPI_PATHS", paths)));
        command.env("FPMPI_LEDGER_DIR", self.scratch.ledgers()).env("TMPDIR", self.scratch.temporary()).envs(&self.env);
        command
    }

    fn last_part(&mut self) -> &mut Part {
        self.parts.last_mut().expect("a job has a command")
    }
}

fn owned(words: impl IntoIterator<Item: AsRef<OsStr>>) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().into())
}
