//! Finds the ledgers of a traced job, each of which holds one rank's trace.

use super::selection::Ranks;
use crate::input::{self, shown};
use crate::ledgers::{self, Entry, Job, Search};
use crate::symbols::Resolver;
use anyhow::{Context, Result, bail, ensure};
use fpmpi_profile::ledger::layout::flag;
use fpmpi_profile::ledger::places::{self, TRACE_PREFIX};
use fpmpi_profile::ledger::trace::{TraceClock, TraceKey, TraceSite};
use fpmpi_profile::ledger::units::{Nanos, SiteId};
use fpmpi_profile::model::Kind;
use fpmpi_profile::words;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// A routine with one of these in its name sends, matches or completes messages.
const MESSAGE_WORDS: [&str; 6] = ["send", "recv", "start", "wait", "test", "mprobe"];

/// A call site, as all ranks share it.
pub struct Site {
    pub routine: String,
    pub kind: Kind,
    pub place: String,
}

/// One rank's part of the trace. Its events stay in the file at `path`.
pub struct RankTrace {
    pub rank: u32,
    pub host: String,
    pub path: PathBuf,
    /// Without its sites.
    pub key: TraceKey,
    /// Indices into [`JobTrace::sites`], by the ids in the events.
    pub sites: rustc_hash::FxHashMap<SiteId, u32>,
}

/// The traces of a job's ranks, and what they share.
#[derive(Default)]
pub struct JobTrace {
    /// Of the chosen ranks, in rank order.
    pub ranks: Vec<RankTrace>,
    /// Of all ranks, so that a choice of ranks does not move the events.
    pub clocks: Vec<TraceClock>,
    pub sites: Vec<Site>,
    pub command: String,
    /// Some calls that move messages were not recorded, so the numbers of the others do not agree.
    pub is_miscounted: bool,
    pub notes: Vec<String>,
    profile: Option<PathBuf>,
}

fn is_traced(entry: &Entry) -> bool {
    entry.facts.flags & flag::TRACED != 0
}

fn is_trace_directory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TRACE_PREFIX)) && path.is_dir()
}

/// The traced jobs that have ledgers in `directory`, or in this node's memory and a profile to come there. Oldest first.
fn jobs_in(directory: &Path) -> Result<(Vec<Job>, Search)> {
    let directory = directory.canonicalize().with_context(|| format!("cannot open {}", shown(directory)))?;
    let mut search = Search::of_this_node();
    let belongs =
        |entry: &Entry| entry.output_directories().any(|at| at.canonicalize().is_ok_and(|at| at == directory));
    search.entries.retain(belongs);
    search.add(&directory);
    let listing = fs::read_dir(&directory).into_iter().flatten().flatten().map(|item| item.path());
    for path in listing.filter(|path| is_trace_directory(path)) {
        search.add(&path);
    }
    let mut jobs = ledgers::into_jobs(std::mem::take(&mut search.entries));
    jobs.retain(|job| job.ranks.iter().any(is_traced));
    Ok((jobs, search))
}

impl JobTrace {
    /// The trace of the profile that `given` names. In a directory, a later job that has no profile yet comes first.
    pub fn find(given: Option<&Path>, chosen: Option<&Ranks>) -> Result<Self> {
        let directory = Some(given.unwrap_or(Path::new("."))).filter(|path| path.is_dir());
        let path = input::find(given).ok().filter(|path| directory.is_none() || path.with_extension("txt").is_file());
        let profile = match directory {
            None => Some(input::load(&input::find(given)?)?.job),
            Some(_) => path.as_deref().and_then(|path| input::load(path).ok()).map(|profile| profile.job),
        };
        let beside = || Path::new(".").join(path.as_deref().and_then(Path::parent).unwrap_or(Path::new("")));
        let (jobs, search) = jobs_in(&directory.map_or_else(beside, Path::to_owned))?;
        let fits = |job: &&Job| {
            let is_later =
                |start_unix_s| directory.is_some() && job.first().facts.start_unix_ns / Nanos::SECOND > start_unix_s;
            profile.as_ref().is_none_or(|profile| {
                job.ranks.iter().any(|entry| format!("{:016x}", entry.facts.job) == profile.id)
                    || is_later(profile.start_unix_s)
            })
        };
        let Some(job) = jobs.iter().rfind(fits) else {
            for complaint in search.complaints(|path| path.parent().is_some_and(is_trace_directory)) {
                crate::message::say(complaint);
            }
            let what = match &path {
                Some(path) if profile.is_some() => format!("beside {}", shown(path)),
                _ => format!("in {}", given.map_or("this directory".into(), shown)),
            };
            bail!("found no trace {what}; a job records one with FPMPI_TRACE=yes, and leaves it in {TRACE_PREFIX}ID");
        };
        let notes = search.complaints(|path| job.could_own(path));
        let mut trace =
            Self { command: words::command(&job.first().process.command), notes, profile: path, ..Self::default() };
        trace.read(job, &|rank| chosen.is_none_or(|chosen| chosen.contains(rank)))?;
        Ok(trace)
    }

    fn read(&mut self, job: &Job, is_chosen: &dyn Fn(u32) -> bool) -> Result<()> {
        let (mut resolver, mut known, first) = (Resolver::default(), HashMap::new(), job.first());
        for entry in &job.ranks {
            let key = entry.open().map(|ledger| ledger.trace());
            let key = key.inspect_err(|error| self.notes.push(format!("skipped {}: {error}", shown(&entry.path))));
            let Ok(Some(mut key)) = key else { continue };
            self.clocks.push(key.clock);
            if !is_chosen(entry.facts.rank) {
                continue;
            }
            let index = |(id, TraceSite { routine, kind, mut location })| {
                let index =
                    *known.entry((routine.clone(), location.module.clone(), location.offset)).or_insert_with(|| {
                        resolver.name(&mut location, entry.facts.start_unix_ns / Nanos::SECOND);
                        self.sites.push(Site { routine, kind, place: words::location(&location) });
                        self.sites.len() as u32 - 1
                    });
                (id, index)
            };
            let sites = std::mem::take(&mut key.sites).into_iter().map(index).collect();
            let (rank, host, path) = (entry.facts.rank, entry.process.host.clone(), entry.path.clone());
            self.ranks.push(RankTrace { rank, host, path, key, sites });
        }
        let size = first.facts.ranks;
        ensure!(
            !self.ranks.is_empty(),
            "no rank that was asked for has a trace; the job had {}",
            words::counted(size.into(), "rank")
        );

        let missing = (0..size.min(1 << 24)).filter(|&rank| is_chosen(rank) && self.index_of(rank).is_none());
        if let missing @ [_, ..] = &words::ranges_of(missing)[..] {
            let advice = "if the job was killed, run `fpmpi recover --collect` on each of its nodes";
            self.notes.push(format!("there is no trace of {}; {advice}", words::ranks(missing)));
        }
        let mut excluded = first.process.options.excluded.iter();
        if let Some(name) = excluded.find(|name| MESSAGE_WORDS.iter().any(|word| name.to_lowercase().contains(word))) {
            self.is_miscounted = true;
            self.notes.push(format!("there are no arrows, because FPMPI_EXCLUDE named {}", words::safe(name)));
        } else if job.ranks.iter().any(|entry| entry.facts.flags & flag::PAUSED != 0) {
            self.notes
                .push("recording was off for a time; the arrows assume that no message had just one end in it".into());
        }
        Ok(())
    }

    /// The index of a rank in `ranks`.
    pub fn index_of(&self, rank: u32) -> Option<usize> {
        let is_in_place = self.ranks.get(rank as usize).is_some_and(|rank_trace| rank_trace.rank == rank);
        if is_in_place {
            Some(rank as usize)
        } else {
            self.ranks.binary_search_by_key(&rank, |rank_trace| rank_trace.rank).ok()
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.profile.as_deref().into_iter().chain(self.ranks.iter().map(|rank_trace| rank_trace.path.as_path()))
    }
}

/// Copies the traces of a job to below `directory`, before its ledgers are removed.
pub fn keep(job: &Job, directory: &Path) -> Result<()> {
    let copies = job.ranks.iter().filter(|entry| is_traced(entry)).map(|Entry { facts, path, .. }| {
        (places::trace_directory(directory, facts.job).join(places::file_name(facts.job, facts.rank, facts.pid)), path)
    });
    for (copy, path) in copies.collect::<BTreeMap<_, _>>().into_iter().filter(|(copy, _)| !copy.exists()) {
        let kept = copy.parent().unwrap_or(directory);
        let write = || -> Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(kept)?;
            crate::files::check_own_directory(kept)?;
            let (mut file, draft) = tempfile::NamedTempFile::new_in(kept)?.into_parts();
            std::io::copy(&mut File::open(path)?, &mut file)?;
            fpmpi_profile::store::sync_and_close(file)?;
            Ok(draft.persist(&copy)?)
        };
        write().with_context(|| format!("cannot copy the trace in {} to {}", shown(path), shown(kept)))?;
    }
    Ok(())
}
