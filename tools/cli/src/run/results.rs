//! After the job: finds this run's profiles, recovers those that were not written, and shows them.

use super::forward::Variables;
use crate::input::{progress, shown};
use crate::ledgers::{self, Job, Search};
use crate::message::{say, warn};
use crate::recover::{JobEnd, Plan, recover_job};
use crate::stored::{self, Stored};
use crate::{render, symbols};
use fpmpi_profile::cgroup::MemoryGroup;
use fpmpi_profile::model::LauncherEnd;
use fpmpi_profile::store;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};
use tempfile::NamedTempFile;

/// How long ranks may outlive their launcher before they are taken to be running on.
const GRACE: Duration = Duration::from_secs(5);

const POLL: Duration = Duration::from_millis(20);

/// Another job that ends at the same moment moves this one's profile aside, and then it is looked for again.
const ATTEMPTS: u32 = 10;

const LIKELY_CAUSES: &str = "The likely causes:
  - The program does not call MPI_Init, or stopped before it.
  - It is linked statically with MPI, or is setuid, so nothing can be preloaded into it.
  - The launcher, a script or a container dropped or replaced LD_PRELOAD (-envnone, --export=NONE, --cleanenv).
  - It uses AddressSanitizer, and a script replaced ASAN_OPTIONS; keep verify_asan_link_order=0 in it.
  - The ranks' nodes cannot read the library, or write to a directory that this node cannot see.
  - The command only queued the job (sbatch, qsub); put `fpmpi run` inside the batch script.";

pub struct Run {
    id: String,
    start: SystemTime,
    /// Each job appends the path of its report, and a NUL.
    log: Option<NamedTempFile>,
    /// Where reports go unless the job changes directory or settings. They serve where it cannot reach the log.
    likely_directories: Vec<PathBuf>,
    /// The job's ranks on this node run in it, or below it.
    cgroup: MemoryGroup,
}

impl Run {
    pub fn begin(id: String, log: Option<NamedTempFile>, settings: &Variables) -> Self {
        let files = ["FPMPI_FILENAME", "MPI_PROFILE_FILE_NAME", "FPMPI_FILENAME_PATTERN"];
        let named = files.iter().filter_map(|&name| Some(stored::directory_of(Path::new(settings.get(name)?)).into()));
        let others =
            settings.get("MPI_PROFILE_DIR").map(PathBuf::from).into_iter().chain([".".into(), env::temp_dir()]);
        Self {
            id,
            start: SystemTime::now(),
            log,
            likely_directories: named.chain(others).collect(),
            cgroup: MemoryGroup::find(),
        }
    }

    pub fn conclude(self, status: ExitStatus, stopped_by: Option<i32>, quiet: bool) {
        let launcher = LauncherEnd { status: status.code(), signal: stopped_by.or(status.signal()) };
        let end = JobEnd { launcher, oom_kills: self.cgroup.oom_kills() };
        let announced = self.announced_directories();
        let candidates = announced.iter().chain(&self.likely_directories);
        let directories: BTreeSet<_> = candidates.filter_map(|directory| directory.canonicalize().ok()).collect();
        let jobs = self.unfinished_jobs(&directories);

        let mut profiles: Vec<_> = jobs.iter().filter_map(|job| recovered(job, end, jobs.len() == 1)).collect();
        for _ in 0..ATTEMPTS {
            if self.add_written(&directories, &mut profiles) && (announced.is_empty() || !profiles.is_empty()) {
                break;
            }
            thread::sleep(POLL);
        }
        profiles.sort_by_key(|stored| stored.profile.job.start_unix_s);
        for stored in profiles.iter().filter(|_| !quiet) {
            let _ = render::print_summary(&stored.profile, &mut anstream::stderr());
            say(format!("the profile is in {}", shown(&stored.path_from_here())));
        }
        if profiles.is_empty() && jobs.is_empty() {
            explain_absence(status, !announced.is_empty());
        }
    }

    /// Adds the profiles that jobs wrote themselves, after storing their names. Tells whether all stayed in place.
    fn add_written(&self, directories: &BTreeSet<PathBuf>, profiles: &mut Vec<Stored>) -> bool {
        let mut all_stayed = true;
        for mut stored in directories.iter().flat_map(|directory| stored::with_id(directory, &self.id, self.start)) {
            if profiles.iter().any(|known| known.profile.job == stored.profile.job) {
                continue;
            }
            let _progress = progress::show("finding source lines".into());
            match symbols::resolve(&mut stored.profile).then(|| store::replace(&stored.profile, &stored.path)) {
                Some(Ok(false)) => {
                    all_stayed = false;
                    continue;
                }
                Some(Err(error)) => say(format!("cannot add source lines to {}: {error}", shown(&stored.path))),
                Some(Ok(true)) | None => {}
            }
            profiles.push(stored);
        }
        all_stayed
    }

    fn announced_directories(&self) -> BTreeSet<PathBuf> {
        let log = self.log.as_ref().and_then(|log| fs::read(log.path()).ok()).unwrap_or_default();
        log.split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| stored::directory_of(Path::new(OsStr::from_bytes(path))).into())
            .collect()
    }

    /// This run's jobs that left ledgers, once their ranks are gone.
    fn unfinished_jobs(&self, directories: &BTreeSet<PathBuf>) -> Vec<Job> {
        let deadline = Instant::now() + GRACE;
        loop {
            let mut search = Search::of_this_node();
            let is_ours = |entry: &ledgers::Entry| entry.process.run_id.as_ref() == Some(&self.id);
            let outputs = search.entries.iter().filter(|entry| is_ours(entry));
            let outputs: BTreeSet<_> = outputs.flat_map(|entry| entry.output_directories()).collect();
            for directory in directories.union(&outputs) {
                search.add(directory);
            }
            search.entries.retain(is_ours);

            let is_running = || search.entries.iter().any(|entry| entry.is_running());
            if Instant::now() < deadline && is_running() {
                // Ranks save and remove ledgers as they end, so the search is made again.
                while Instant::now() < deadline && is_running() {
                    thread::sleep(POLL);
                }
                continue;
            }
            let jobs = ledgers::into_jobs(std::mem::take(&mut search.entries));
            for complaint in search.complaints(|path| jobs.iter().any(|job| job.could_own(path))) {
                say(complaint);
            }
            return jobs;
        }
    }
}

/// The command's status says nothing of one among several jobs.
fn recovered(job: &Job, mut end: JobEnd, is_only_one: bool) -> Option<Stored> {
    if !is_only_one {
        end.launcher.status = None;
    }
    let first = job.first();
    let plan = Plan {
        path: first.output().into(),
        keep_earlier: first.process.keep_earlier,
        keep_ledgers: false,
        end: Some(end),
    };
    let complain = |error: &_| warn(format!("cannot make a profile: {error:#}; `fpmpi recover` can try again"));
    recover_job(job, &plan, false).inspect_err(complain).ok()
}

fn explain_absence(status: ExitStatus, saw_init: bool) {
    if saw_init {
        warn("the job started MPI, but left no profile and no ledger that this node can see");
        say("if it was killed on other nodes, run `fpmpi recover --collect` on each, and then `fpmpi recover`");
    } else {
        let failure = if status.success() { String::new() } else { format!(", and the command failed ({status})") };
        warn(format!("no MPI call was seen{failure}, so there is no profile"));
        say(LIKELY_CAUSES);
    }
}
