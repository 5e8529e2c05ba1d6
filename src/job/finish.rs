//! Ends the profile at `MPI_Finalize`: the ranks merge in a tree, and rank 0 writes the files.

use super::{Job, endings, merge_tree, output};
use crate::abi::Group;
use crate::abi::constants::Family;
use crate::abi::tool_comm::{Progress, ToolComm, Transfer};
use crate::guard::catch_panic;
use crate::messages::{debug, say};
use crate::objects::COMMUNICATORS;
use crate::os::{clock, modules, process, signals, symbols};
use crate::record::{self, Recorder, ThreadState};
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
/// Each name costs a search of a module's symbols, so the command names the rest.
const NAMED_SITES: usize = 64;

#[derive(Default)]
pub struct State {
    in_finalize: AtomicBool,
    /// Completes when every rank has entered `MPI_Finalize`.
    all_entered: Mutex<Option<Transfer>>,
}

pub fn in_finalize() -> bool {
    super::job().is_some_and(|job| job.finish.in_finalize.load(Relaxed))
}

fn open_profile() -> Option<(&'static Job, &'static Recorder)> {
    super::job().zip(record::recorder())
}

fn end_wall_time(recorder: &Recorder) {
    record::close_abandoned_call();
    recorder.ledger.stamp();
    let header = recorder.ledger.header;
    header.finalize_ticks.set(clock::ticks());
    header.ending.set(ending::FINALIZE);
    crate::stacks::get().inspect(|stacks| stacks.end());
}

fn enter(job: &Job, recorder: &Recorder) {
    if !job.finish.in_finalize.swap(true, Relaxed) {
        end_wall_time(recorder);
        let tool_comm = job.tool_comm.get().filter(|_| recorder.mpi.constants.family == Family::OpenMpi);
        *job.finish.all_entered.lock() = tool_comm.map(ToolComm::barrier);
    }
}

/// Wraps `MPI_Finalize`. The merge happens inside it, in [`merge_now`], after the program's own callbacks.
pub fn finalize(forward: &dyn Fn(usize) -> c_int) -> c_int {
    catch_panic(|| open_profile().map(|(job, recorder)| enter(job, recorder)));
    let code = forward(0);
    catch_panic(|| {
        Group::abandon_all();
        open_profile().map(|(job, recorder)| leave_to_the_command(job, recorder));
        stop();
    });
    code
}

/// Saves the ledger when the last session has ended. Recording goes on, since the program may open another.
pub fn session_finalized() {
    if let Some((job, recorder)) = open_profile() {
        end_wall_time(recorder);
        leave_to_the_command(job, recorder);
    }
}

fn leave_to_the_command(job: &Job, recorder: &Recorder) {
    static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);
    let saved = endings::save_last(ending::FINALIZE, 0);
    let is_run_by_command = job.plan.settings.run_id.is_some();
    let speaks = recorder.ledger.header.rank.get() == 0 && !is_run_by_command && !HAS_SPOKEN.swap(true, Relaxed);
    if let Some(directory) = saved.filter(|_| speaks).map(std::path::Path::display) {
        say(&format!(
            "the ranks saved their ledgers in {directory}; run `fpmpi recover` beside it to make the profile"
        ));
    }
}

fn stop() {
    super::job().iter().for_each(|job| job.background.stop());
    super::stop();
    signals::unwatch();
}

/// Merges and writes the profile. Every rank of a job that has the tool's communicator comes here once.
pub fn merge_now() {
    let Some((job, recorder)) = open_profile() else { return };
    let Some(tool_comm) = job.tool_comm.get() else { return };
    process::with_own_floating_point(|| {
        catch_panic(|| {
            enter(job, recorder);
            let start = Instant::now();
            let is_written = meet(job, tool_comm).and_then(|()| merge(job, recorder, tool_comm));
            Group::abandon_all();
            if is_written != Some(true) {
                leave_to_the_command(job, recorder);
            }
            stop();
            if is_written == Some(true) {
                endings::discard(job, &recorder.ledger);
            }
            debug(|| format!("rank {} spent {:?} on the profile", recorder.ledger.header.rank.get(), start.elapsed()));
        })
    });
}

/// Waits for the other ranks; all that come get the same answer. Open MPI skips our callback on a rank where one of
/// the program's fails, so there the wait ends if some do not follow soon after all have entered `MPI_Finalize`.
fn meet(job: &Job, tool_comm: &ToolComm) -> Option<()> {
    let Some(mut all_entered) = job.finish.all_entered.lock().take() else { return Some(()) };
    let mut since = None;
    let meeting = tool_comm.barrier().wait_while(|waited| {
        all_entered.test() == Progress::Pending || waited < *since.get_or_insert(waited) + CALLBACK_DEADLINE
    });
    // A rank that gives up leaves this behind, so that one that comes too late learns of it at once.
    let [gave_up] = tool_comm
        .allreduce_sum([meeting.is_none().into()], |waited| meeting.is_some() && waited < 6 * CALLBACK_DEADLINE)?;
    all_entered.wait();
    (gave_up == 0).then_some(())
}

fn compare_last_batches(recorder: &'static Recorder, tool_comm: &ToolComm) -> Option<()> {
    let (sync_time, thread_state) = (recorder.sync_time.get()?, ThreadState::current(recorder));
    sync_time.begin_closing();
    catch_panic(|| COMMUNICATORS.all().iter().for_each(|comm| thread_state.close_batch(comm)));
    sync_time.drain(tool_comm, &mut |outcome| _ = catch_panic(|| thread_state.book_sync(outcome)))
}

/// Whether the profile was written.
fn merge(job: &Job, recorder: &'static Recorder, tool_comm: &ToolComm) -> Option<bool> {
    compare_last_batches(recorder, tool_comm);
    job.background.stop();
    let (rank, ranks) = (recorder.ledger.header.rank.get() as u32, recorder.ledger.header.ranks.get() as u32);
    let merged = merge_tree::gather(tool_comm, rank, ranks, catch_panic(|| own_part(recorder)).flatten());
    let written = merged.and_then(|merged| catch_panic(|| write(job, merged)).flatten());
    // No rank gives up its ledger before the profile is safe.
    let [written] = tool_comm.allreduce_sum([written.is_some().into()], |_| true)?;
    tool_comm.close();
    Some(written > 0)
}

fn own_part(recorder: &Recorder) -> Option<Partial> {
    let mut bytes = Vec::new();
    recorder.ledger.stamp();
    recorder.ledger.copy_to(&mut bytes, ending::FINALIZE, 0).ok()?;
    let ledger =
        ledger::Ledger::parse(&bytes).map_err(|error| say(&format!("this rank's ledger is unreadable: {error}")));
    Some(Partial::from_ledger(&ledger.ok()?))
}

/// Names the longest sites, functions and paths from the exported symbols of the modules that this rank has loaded.
fn name_sites(profile: &mut Profile) {
    let mut bases = HashMap::new();
    modules::for_each(|module| bases.extend(module.build_id().map(|build_id| (build_id, module.base))));
    // The frames come in the order of the paths that first have them, and so those of the longest paths first.
    let frames = profile.code.frames.iter_mut().filter(|frame| !frame.python).map(|frame| &mut frame.location);
    let functions = profile.code.functions.iter_mut().map(|function| &mut function.location).take(NAMED_SITES / 2);
    let sites = profile.sites.iter_mut().map(|site| &mut site.location).take(NAMED_SITES);
    for place in sites.chain(functions).chain(frames.take(2 * NAMED_SITES)) {
        let base = place.build_id.as_ref().and_then(|build_id| bases.get(build_id));
        place.function = base.and_then(|base| symbols::function_at(base + (place.offset as usize).checked_sub(1)?));
    }
    analysis::analyze(profile);
}

fn write(job: &Job, merged: Partial) -> Option<()> {
    let (plan, mut profile) = (&job.plan, merged.finish());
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
