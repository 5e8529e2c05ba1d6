//! Ends the profile at `MPI_Finalize`: the ranks merge in a tree, and rank 0 writes the files.

use super::{Job, endings, log, merge_files, merge_tree, output, trace};
use crate::abi::Group;
use crate::abi::constants::Family;
use crate::abi::tool_comm::{Progress, ToolComm, Transfer};
use crate::guard::{catch_panic, unnoticed_with_signals};
use crate::messages::{debug, say};
use crate::objects::COMMUNICATORS;
use crate::os::lock::Mutex;
use crate::os::{clock, heap, loader, process, signals, stack};
use crate::record::{self, Recorder, ThreadState};
use fpmpi_profile::ledger::layout::ending;
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Location, Profile};
use fpmpi_profile::{ledger, store, words};
use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, c_int};
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long Open MPI's ranks wait for each other's delete callbacks, once all are in `MPI_Finalize`.
const CALLBACK_DEADLINE: Duration = Duration::from_secs(10);
/// Each name costs a search of a module's symbols, so the command names the rest.
const NAMED_SITES: usize = 64;

#[derive(Default)]
pub struct State {
    in_finalize: AtomicBool,
    has_tried_merging: AtomicBool,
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
    record::finish_thread();
    recorder.ledger.stamp();
    let header = recorder.ledger.header;
    header.finalize_ticks.set(clock::ticks());
    header.ending.set(ending::FINALIZE);
    if let Some(collectors) = crate::collectors::get() {
        collectors.end();
    }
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
    unnoticed_with_signals(|| open_profile().map(|(job, recorder)| enter(job, recorder)));
    let code = forward(0);
    unnoticed_with_signals(|| {
        Group::abandon_all();
        open_profile().map(|(job, recorder)| finish_by_files(job, recorder));
    });
    unnoticed_with_signals(stop);
    code
}

/// Saves a copy of the ledger when the last session has ended. Recording goes on, since the program may open another.
pub fn session_finalized() {
    if let Some(recorder) = record::recorder() {
        end_wall_time(recorder);
        endings::save_copy(ending::FINALIZE);
    }
}

/// Runs when a rank exits with its profile still open: after its last session, after an `MPI_Finalize` that bypassed us,
/// or without any.
pub fn at_exit() {
    let Some((job, recorder)) = open_profile().filter(|(job, _)| job.pid == std::process::id()) else { return };
    if recorder.ledger.header.ending.get() == ending::FINALIZE && (!in_finalize() || recorder.mpi.is_finalized()) {
        finish_by_files(job, recorder);
        stop();
    } else {
        endings::save_last(ending::EXIT, 0);
    }
}

/// Ends the profile of a rank whose MPI has been unloaded with the plug-in that brought it.
pub fn end_without_mpi() {
    let Some((job, recorder)) = open_profile().filter(|(job, _)| job.pid == std::process::id()) else { return };
    Group::abandon_all();
    if recorder.ledger.header.ending.get() == ending::FINALIZE {
        finish_by_files(job, recorder);
    } else {
        endings::save_last(ending::EXIT, 0);
    }
    stop();
}

fn rank_and_ranks(recorder: &Recorder) -> (u32, u32) {
    (recorder.ledger.header.rank.get() as u32, recorder.ledger.header.ranks.get() as u32)
}

/// Whether there is memory for a merge of this many ranks. Running out of it there would end the process.
fn can_merge(recorder: &Recorder, ranks: u32) -> bool {
    heap::has_room(
        (8 << 20)
            + 4 * (recorder.ledger.header.used.get() - recorder.ledger.header.trace_bytes.get()) as usize
            + 1024 * ranks as usize,
    )
}

fn leave_to_the_command(job: &Job, directory: &Path) {
    if job.plan.settings.run_id.is_none() {
        let directory = directory.display();
        say(&format!(
            "the ranks saved their ledgers in {directory}; run `fpmpi recover` beside it to make the profile"
        ));
    }
}

/// Saves this rank's ledger, and merges all that were saved if this rank is the last.
fn finish_by_files(job: &Job, recorder: &Recorder) -> Option<()> {
    std::mem::take(&mut *job.leftovers.lock()).clear();
    job.background.stop();
    let (rank, ranks) = rank_and_ranks(recorder);
    let saved = endings::save_last(ending::FINALIZE, 0);
    let directory = job.saved_copy.place.directory();
    let launched = saved.and(job.init_entry).and_then(|entry| entry.on_clock_of(&job.saved_copy.place.path()));
    if job.tool_comm.get().is_none() {
        let signed_in = job.signed_in.lock().take()?;
        if !signed_in.sign_out(launched) {
            return None;
        }
    } else {
        saved.filter(|_| rank == 0)?;
        merge_files::wait_for_ledgers(directory, ranks as usize);
    }
    let ledgers = Some(merge_files::ledgers_in(directory, launched)).filter(|ledgers| !ledgers.is_empty());
    let Some(ledgers) = ledgers else { return fs::remove_dir(directory).ok() };
    let since = Instant::now();
    let is_feasible = ledgers.len() <= merge_files::MAX_LEDGERS && can_merge(recorder, ledgers.len() as u32);
    let profile =
        is_feasible.then(|| process::with_own_floating_point(|| write(job, merge_files::merge(&ledgers)?, since)));
    let Some(Profile { missing_ranks, .. }) = profile.flatten() else {
        leave_to_the_command(job, directory);
        return None;
    };
    if !missing_ranks.is_empty() {
        say(&format!(
            "the profile lacks {}, and sync times are estimates. To profile every rank, start the job with `fpmpi run`, \
             or pass LD_PRELOAD to all nodes (mpirun -x LD_PRELOAD, or -genv); ranks that had it must share the \
             profile's directory, the home directory or the centre's log",
            words::ranks(&missing_ranks)
        ));
    }
    // Missing ranks of other nodes may have saved their ledgers where this one cannot see them.
    if missing_ranks.is_empty() || job.plan.is_on_one_node {
        for ledger in ledgers.iter() {
            _ = fs::remove_file(ledger);
        }
        let _ = fs::remove_dir(directory);
    }
    Some(())
}

fn stop() {
    if let Some(job) = super::job() {
        job.background.stop();
    }
    catch_panic(|| open_profile().map(|(job, recorder)| trace::save(job, recorder)));
    super::stop();
    signals::unwatch();
}

/// Runs inside `MPI_Finalize`. It merges and writes the profile, if the job has the tool's communicator.
pub fn merge_now() {
    stack::on_own_stack_with_signals(merge_by_messages);
}

fn merge_by_messages() {
    let Some((job, recorder)) = open_profile() else { return };
    catch_panic(|| enter(job, recorder));
    let Some(tool_comm) = job.tool_comm.get().filter(|_| !job.finish.has_tried_merging.swap(true, Relaxed)) else {
        return;
    };
    process::with_own_floating_point(|| {
        catch_panic(|| {
            let start = Instant::now();
            // Ranks that cannot meet, or lack the memory to merge, finish by files once MPI is finalized.
            let Some(is_written) = meet(job, tool_comm).and_then(|()| merge(job, recorder, tool_comm)) else { return };
            Group::abandon_all();
            let saved = (!is_written).then(|| endings::save_last(ending::FINALIZE, 0)).flatten();
            if let Some(directory) = &saved
                && rank_and_ranks(recorder).0 == 0
            {
                leave_to_the_command(job, directory);
            }
            std::mem::take(&mut *job.leftovers.lock()).clear();
            stop();
            if is_written {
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
    // A rank that has run short of memory has stopped counting, and its last batches would only add to its needs.
    let comms = if heap::has_run_short() { Vec::new() } else { COMMUNICATORS.all() };
    catch_panic(|| {
        for comm in &comms {
            thread_state.close_batch(comm);
        }
    });
    sync_time.drain(tool_comm, &mut |outcome| _ = catch_panic(|| thread_state.book_sync(outcome)))
}

/// Whether the profile was written; `None` if some rank lacks the memory.
fn merge(job: &Job, recorder: &'static Recorder, tool_comm: &ToolComm) -> Option<bool> {
    compare_last_batches(recorder, tool_comm);
    trace::compare_clocks(recorder, tool_comm, trace::Occasion::Finalize);
    job.background.stop();
    let (rank, ranks) = rank_and_ranks(recorder);
    let below = if rank == 0 { ranks } else { ranks.min(1 << rank.trailing_zeros()) };
    if !tool_comm.all(can_merge(recorder, below)) {
        return None;
    }
    let since = Instant::now();
    let merged = merge_tree::gather(tool_comm, rank, ranks, catch_panic(|| own_part(recorder)).flatten());
    let written = merged.and_then(|merged| catch_panic(|| write(job, merged, since)).flatten());
    // No rank gives up its ledger before the profile is safe.
    let [written] = tool_comm.allreduce_sum([written.is_some().into()], |_| true)?;
    tool_comm.close();
    Some(written > 0)
}

fn own_part(recorder: &Recorder) -> Option<Partial> {
    recorder.ledger.stamp();
    let bytes = recorder.ledger.finished_bytes().ok()?;
    let ledger =
        ledger::Ledger::parse(&bytes).map_err(|error| say(&format!("this rank's ledger is unreadable: {error}")));
    Some(Partial::from_ledger(&ledger.ok()?))
}

/// Names the longest sites, functions and paths from the exported symbols of the modules that this rank has loaded.
fn name_sites(profile: &mut Profile) {
    let modules: HashMap<_, _> = loader::with_loaded(|loaded| {
        loaded.members().iter().filter_map(|module| Some((module.build_id()?, module.id))).collect()
    });
    let symbol_at = |place: &Location| {
        let (id, offset) = (*modules.get(place.build_id.as_ref()?)?, (place.offset as usize).checked_sub(1)?);
        loader::with_loaded(|loaded| loaded.get(id).and_then(|it| it.function_at(it.base + offset)).map(CStr::to_owned))
    };
    let code = &profile.code;
    let frames_of = |nodes: &mut dyn Iterator<Item = u32>| {
        let mut frames = BTreeSet::new();
        for frame in nodes.flat_map(|node| code.frames_from(node)) {
            if frames.len() == 2 * NAMED_SITES {
                break;
            }
            frames.insert(frame);
        }
        frames
    };
    let mut wanted = frames_of(&mut code.paths.iter().map(|path| path.node));
    wanted.append(&mut frames_of(&mut code.computing.iter().map(|path| path.node)));
    let frames = (0..).zip(&mut profile.code.frames).filter(|(index, frame)| !frame.python && wanted.contains(index));
    let frames = frames.map(|(_, frame)| &mut frame.location);
    let functions = profile.code.functions.iter_mut().map(|function| &mut function.location).take(NAMED_SITES / 2);
    let sites = profile.sites.iter_mut().map(|site| &mut site.location).take(NAMED_SITES);
    for place in sites.chain(functions).chain(frames) {
        place.function = symbol_at(place).map(|symbol| loader::demangled(&symbol));
    }
}

/// `since` is when the merge began, which all ranks wait for.
fn write(job: &Job, merged: Partial, since: Instant) -> Option<Profile> {
    let (plan, mut profile) = (&job.plan, merged.figures());
    name_sites(&mut profile);
    fpmpi_profile::analyze(&mut profile);
    // A profile cannot hold the time that writing it takes, which is about as long again as making it.
    let ending_s = since.elapsed().as_secs_f64() * if plan.only_logs() { 1.0 } else { 2.0 };
    fpmpi_profile::analysis::add_profiler_cost(&mut profile, ending_s);
    log::write(plan, &profile);
    if plan.only_logs() {
        return Some(profile);
    }
    let saved = signals::without_write_signals(|| store::save(&profile, plan.output.path(), plan.output.keep_earlier));
    let saved = saved.map_err(|error| say(&error.to_string())).ok()?;
    if let Some(reason) = &saved.fallback_reason {
        let moved = if saved.text == plan.output.path() { &saved.json } else { &saved.text };
        say(&format!("{reason}; the profile is in {}", moved.display()));
    }
    if saved.text != plan.output.path() {
        output::log_for_run(&plan.settings, &saved.text);
    }
    Some(profile)
}
