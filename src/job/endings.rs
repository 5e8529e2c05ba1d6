//! Keeps the ledger where it outlives the rank, and saves it beside the output when the job ends early.

use super::launcher;
use super::output::user_path;
use super::start::Plan;
use crate::failure::{debug, say, shield};
use crate::os::files::{self, PrivateDirectory};
use crate::os::{process, signals};
use crate::record::ledger::{self, Ledger, Place};
use crate::record::{self, Recorder};
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::ledger::places;
use std::ffi::{CStr, CString, OsStr, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// How many files a start looks at for stale ones, so that a crowded directory does not delay the job.
const MAX_SWEPT: usize = 1024;

/// All that saving needs, made ready beforehand because a signal handler may not allocate.
struct Saving {
    place: Place,
    /// The process that the ledger belongs to. A child made by `vfork` or `clone` runs no fork handler.
    owner: u32,
    drafts: AtomicU32,
    has_saved: AtomicBool,
}

static SAVING: OnceLock<Saving> = OnceLock::new();

fn place(directory: &Path, plan: &Plan, rank: u32) -> Option<Place> {
    let name = places::file_name(plan.job, rank, std::process::id());
    Some(Place { directory: CString::new(directory.as_os_str().as_bytes()).ok()?, name: CString::new(name).ok()? })
}

fn shown(directory: &CStr) -> std::path::Display<'_> {
    Path::new(OsStr::from_bytes(directory.to_bytes())).display()
}

/// Removes old ledgers whose processes have ended.
fn sweep(directory: &CStr) -> Option<()> {
    PrivateDirectory::open_existing(directory).ok()?;
    for entry in std::fs::read_dir(OsStr::from_bytes(directory.to_bytes())).ok()?.flatten().take(MAX_SWEPT) {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let pid = entry.file_name().to_str().and_then(places::pid_in);
        if pid
            .is_some_and(|pid| age().is_some_and(|age| age > places::STALE_AFTER) && process::start_time(pid).is_none())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
    Some(())
}

pub(super) fn open_ledger(plan: &Plan, rank: u32) -> io::Result<Ledger> {
    let chosen = plan.settings.ledger_directory.as_deref().map(user_path);
    let directories = places::live_directories(chosen.as_deref().map(Path::as_os_str), process::uid());
    let places: Vec<_> = directories.iter().filter_map(|directory| place(directory, plan, rank)).collect();
    places.iter().for_each(|place| _ = sweep(&place.directory));
    Ledger::create(places, |place, error| {
        let message = || format!("cannot keep a ledger in {}: {error}", shown(&place.directory));
        if chosen.is_some() && rank == 0 {
            say(&format!("FPMPI_LEDGER_DIR: {}; a killed job will leave no profile", message()));
        } else {
            debug(message);
        }
    })
}

pub(super) fn prepare(plan: &Plan, recorder: &Recorder) {
    let directory = places::saved_directory(&plan.output.directory(), plan.job);
    if let Some(place) = place(&directory, plan, recorder.ledger.header.rank.get() as u32) {
        SAVING.get_or_init(|| Saving { place, owner: std::process::id(), drafts: 0.into(), has_saved: false.into() });
    }
    process::in_forked_children(detach);
    signals::watch(on_signal);
}

extern "C" fn detach() {
    super::stop();
    ledger::disown();
}

fn saving() -> Option<(&'static Saving, &'static Ledger)> {
    Some((SAVING.get().filter(|saving| saving.owner == std::process::id())?, &record::recorder()?.ledger))
}

impl Saving {
    /// This is safe in a signal handler, also one that interrupts another save.
    fn write(&self, ledger: &Ledger, ending: u64, code: u64) -> io::Result<()> {
        ledger.stamp();
        self.has_saved.store(true, Relaxed);
        let mut name = [0; 128];
        let mut rest = &mut name[..];
        rest.write_all(self.place.name.to_bytes())?;
        write!(rest, ".{}.part", self.drafts.fetch_add(1, Relaxed))?;
        let draft = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        let directory = PrivateDirectory::open(&self.place.directory)?;
        let written = signals::without_write_signals(|| ledger.copy_to(&mut directory.create(draft)?, ending, code));
        written.and_then(|()| directory.rename(draft, &self.place.name)).inspect_err(|_| {
            directory.remove(draft);
            files::remove_empty_directory(&self.place.directory);
        })
    }

    /// Saves a ledger that will not change again, and then drops the node-local one. The first ending stands.
    fn write_last(&self, ledger: &Ledger, ending: u64, code: u64) -> io::Result<()> {
        let header = ledger.header;
        if header.ending.get() == ending::NONE {
            header.ending_code.set(code);
            header.ending.set(ending);
        }
        self.write(ledger, header.ending.get(), header.ending_code.get())?;
        ledger.file.iter().for_each(Place::remove);
        Ok(())
    }

    fn report(&self, ledger: &Ledger, error: &io::Error) {
        static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
        if !HAS_REPORTED.swap(true, Relaxed) {
            let kept =
                ledger.file.as_ref().map_or(String::new(), |file| format!("; it stays in {}", shown(&file.directory)));
            let rank = ledger.header.rank.get();
            say(&format!("rank {rank} cannot save its ledger in {}: {error}{kept}", shown(&self.place.directory)));
        }
    }
}

fn on_signal(signal: c_int, is_fatal: bool) {
    let Some((saving, ledger)) = saving() else { return };
    let _ = if is_fatal || ledger.header.ending.get() != ending::NONE {
        saving.write_last(ledger, ending::SIGNAL, signal as u64)
    } else {
        saving.write(ledger, ending::SIGNAL, signal as u64)
    };
}

/// Saves a copy while the rank runs on. The answer is the directory that has it.
pub fn save_copy(ending: u64) -> Option<String> {
    let (saving, ledger) = saving()?;
    saving.write(ledger, ending, 0).map_err(|error| saving.report(ledger, &error)).ok()?;
    Some(shown(&saving.place.directory).to_string())
}

/// Saves the ledger of a rank that is ending. The answer is the directory that has it.
pub fn save_last(ending: u64, code: i32) -> Option<String> {
    let (saving, ledger) = saving()?;
    saving.write_last(ledger, ending, code as u64).map_err(|error| saving.report(ledger, &error)).ok()?;
    Some(shown(&saving.place.directory).to_string())
}

/// Removes this rank's ledgers, once the profile is written.
pub(super) fn discard(ledger: &Ledger) {
    ledger.file.iter().for_each(Place::remove);
    if let Some(saving) = SAVING.get().filter(|saving| saving.has_saved.load(Relaxed)) {
        saving.place.remove();
        files::remove_empty_directory(&saving.place.directory);
    }
}

/// Runs when any process that has the library exits. Recording goes on: a later destructor may still call Finalize.
pub extern "C" fn at_exit() {
    shield(|| {
        if record::recorder().is_some() {
            save_last(ending::EXIT, 0);
        } else if !record::is_closed() && crate::interpose::was_bypassed_throughout() && launcher::is_first_rank() {
            say(
                "no profile: every MPI call bypassed fpmpi. Put it before other tools in LD_PRELOAD, or -lfpmpi before -lmpi",
            );
        }
    });
}
