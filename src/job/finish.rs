//! Ends the profile at `MPI_Finalize`: the ranks merge in a tree, and rank 0 writes the files.

use super::patience::{wait, wait_while};
use super::start::PLAN;
use super::{CHANNEL, endings, output, settle, watcher};
use crate::abi::Group;
use crate::abi::constants::Family;
use crate::abi::mail::{Mail, Progress, Transfer};
use crate::failure::{debug, say, shield};
use crate::os::{clock, modules, process, signals, symbols};
use crate::record::{self, Recorder, Shard};
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::Profile;
use fpmpi_profile::{analysis, ledger, store};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long Open MPI's ranks wait for each other's delete callbacks, once all are in `MPI_Finalize`.
const CALLBACK_DEADLINE: Duration = Duration::from_secs(30);
const MERGE_TAG: i32 = settle::TAGS - 1;
const PIECE_BYTES: usize = 1 << 30;
/// Each name costs a search of a module's symbols, so the command names the rest.
const NAMED_SITES: usize = 64;

static IN_FINALIZE: AtomicBool = AtomicBool::new(false);
/// Completes when every rank has entered `MPI_Finalize`.
static ALL_ENTERED: Mutex<Option<Transfer>> = Mutex::new(None);

pub fn in_finalize() -> bool {
    IN_FINALIZE.load(Relaxed)
}

fn end_wall_time(recorder: &Recorder) {
    record::close_abandoned_call();
    recorder.ledger.stamp();
    let header = recorder.ledger.header;
    header.finalize_ticks.set(clock::ticks());
    header.ending.set(ending::FINALIZE);
}

fn enter(recorder: &Recorder) {
    if !IN_FINALIZE.swap(true, Relaxed) {
        end_wall_time(recorder);
        let channel = CHANNEL.get().filter(|_| recorder.mpi.constants.family == Family::OpenMpi);
        *ALL_ENTERED.lock() = channel.map(|channel| channel.mail.barrier());
    }
}

/// Wraps `MPI_Finalize`. The merge happens inside it, in [`merge_now`], after the program's own callbacks.
pub fn finalize(forward: &dyn Fn(usize) -> c_int) -> c_int {
    shield(|| record::recorder().or_else(super::start_if_bypassed).map(enter));
    let code = forward(0);
    shield(|| {
        Group::abandon_all();
        record::recorder().map(leave_to_the_command);
        stop();
    });
    code
}

/// Saves the ledger when the last session has ended. Recording goes on, since the program may open another.
pub fn session_finalized() {
    if let Some(recorder) = record::recorder() {
        end_wall_time(recorder);
        leave_to_the_command(recorder);
    }
}

fn leave_to_the_command(recorder: &Recorder) {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let saved = endings::save_last(ending::FINALIZE, 0);
    let is_run_by_command = PLAN.get().is_some_and(|plan| plan.settings.run_id.is_some());
    let speaks = recorder.ledger.header.rank.get() == 0 && !is_run_by_command && !HAS_SPOKEN.swap(true, Relaxed);
    if let Some(directory) = saved.filter(|_| speaks) {
        say(&format!(
            "the ranks saved their ledgers in {directory}; run `fpmpi recover` beside it to make the profile"
        ));
    }
}

fn stop() {
    watcher::stop();
    super::stop();
    signals::unwatch();
}

/// Merges and writes the profile. Every rank of a job that has a channel comes here once.
pub fn merge_now() {
    let (Some(recorder), Some(channel)) = (record::recorder(), CHANNEL.get()) else { return };
    process::with_own_floating_point(|| {
        shield(|| {
            enter(recorder);
            let start = Instant::now();
            let is_written = merge(recorder, &channel.mail);
            Group::abandon_all();
            if is_written != Some(true) {
                leave_to_the_command(recorder);
            }
            stop();
            if is_written == Some(true) {
                endings::discard(&recorder.ledger);
            }
            debug(|| format!("rank {} spent {:?} on the profile", recorder.ledger.header.rank.get(), start.elapsed()));
        })
    });
}

/// Waits for the other ranks. Open MPI skips our callback on a rank where one of the program's fails, so there the
/// wait ends if some do not follow soon after all have entered `MPI_Finalize`.
fn meet(mut meeting: Transfer, all_entered: &mut Option<Transfer>) -> Option<Vec<u8>> {
    let mut since = None;
    wait_while(&mut meeting, |waited| {
        let have_entered = all_entered.as_mut().is_some_and(|barrier| barrier.test() != Progress::Pending);
        !have_entered || waited < *since.get_or_insert(waited) + CALLBACK_DEADLINE
    });
    meeting.into_buffer()
}

/// Whether the profile was written; `None` if the ranks could not meet.
fn merge(recorder: &'static Recorder, mail: &Mail) -> Option<bool> {
    let mut all_entered = ALL_ENTERED.lock().take();
    // A rank that comes too late completes the first meeting alone, and learns from the second that the others left.
    if all_entered.is_some() {
        meet(mail.barrier(), &mut all_entered)?;
    }
    let vetoes = meet(mail.unite(settle::vetoes()), &mut all_entered)?;
    all_entered.map(wait);
    shield(|| settle::remainders(Shard::current(recorder), &vetoes));
    settle::clear_leftovers(mail);
    watcher::stop();

    let (rank, ranks) = (recorder.ledger.header.rank.get() as u32, recorder.ledger.header.ranks.get() as u32);
    let merged = gather(mail, rank, ranks, shield(|| own_part(recorder)).flatten());
    let is_written = merged.and_then(|merged| shield(|| write(merged)).flatten());
    // No rank gives up its ledger before the profile is safe.
    let is_written = wait(mail.unite(vec![is_written.is_some().into()]))? != [0];
    mail.close();
    Some(is_written)
}

fn own_part(recorder: &Recorder) -> Option<Partial> {
    let mut bytes = Vec::new();
    recorder.ledger.stamp();
    recorder.ledger.copy_to(&mut bytes, ending::FINALIZE, 0).ok()?;
    let ledger =
        ledger::Ledger::parse(&bytes).map_err(|error| say(&format!("this rank's ledger is unreadable: {error}")));
    Some(Partial::from_ledger(&ledger.ok()?))
}

/// Merges up a binomial tree; rank 0 gets the result. A rank that fails still passes something on.
fn gather(mail: &Mail, rank: u32, ranks: u32, mut merged: Option<Partial>) -> Option<Partial> {
    let span = if rank == 0 { ranks.next_power_of_two() } else { 1 << rank.trailing_zeros() };
    for child in (0..span.ilog2()).map(|level| rank + (1 << level)).take_while(|child| *child < ranks) {
        let Some(bytes) = receive(mail, child) else { continue };
        shield(|| match (Partial::from_bytes(&bytes), &mut merged) {
            (Ok(other), Some(merged)) => merged.merge(other).ok(),
            (other, _) => other.ok().map(|other| merged = Some(other)),
        });
    }
    if rank == 0 {
        return merged;
    }
    let bytes = shield(|| merged.map(|merged| merged.to_bytes())).flatten().unwrap_or_default();
    let length = bytes.len().to_le_bytes();
    for piece in [&length[..]].into_iter().chain(bytes.chunks(PIECE_BYTES)) {
        wait(mail.send(rank - span, MERGE_TAG, piece.to_vec()));
    }
    None
}

fn receive(mail: &Mail, child: u32) -> Option<Vec<u8>> {
    let piece = |bytes| wait(mail.receive(child, MERGE_TAG, vec![0; bytes]));
    let length = usize::from_le_bytes(piece(size_of::<usize>())?.try_into().ok()?);
    let mut bytes = (length > 0).then(|| piece(length.min(PIECE_BYTES)))??;
    while bytes.len() < length {
        bytes.extend(piece((length - bytes.len()).min(PIECE_BYTES))?);
    }
    Some(bytes)
}

/// Names the longest sites from the exported symbols of the modules that this rank has loaded.
fn name_sites(profile: &mut Profile) {
    let mut bases = HashMap::new();
    modules::for_each(|module| bases.extend(module.build_id().map(|build_id| (build_id, module.base))));
    for site in profile.sites.iter_mut().take(NAMED_SITES) {
        let base = site.location.build_id.as_ref().and_then(|build_id| bases.get(build_id));
        site.location.function =
            base.and_then(|base| symbols::function_at((base + site.location.offset as usize).checked_sub(1)?));
    }
    analysis::analyze(profile);
}

fn write(merged: Partial) -> Option<()> {
    let (plan, mut profile) = (PLAN.get()?, merged.finish());
    name_sites(&mut profile);
    let saved = signals::without_write_signals(|| store::save(&profile, plan.output.path(), plan.output.keep_earlier));
    let saved = saved.map_err(|error| say(&error.to_string())).ok()?;
    if let Some(reason) = &saved.fallback_reason {
        let moved = if saved.text == plan.output.path() { &saved.json } else { &saved.text };
        say(&format!("{reason}; the profile is in {}", moved.display()));
    }
    if saved.text != plan.output.path() {
        output::log_for_run(&plan.settings, &saved.text);
    }
    Some(())
}
