//! Starts the profile, at the end of `MPI_Init` or `MPI_Session_init`.

use super::output::{self, Facts, Output};
use super::patience::Patience;
use super::settings::Settings;
use super::{CHANNEL, Channel, endings, finish, launcher, watcher};
use crate::abi::mail::Mail;
use crate::abi::{self, Handle, Mpi};
use crate::failure::{self, say};
use crate::interpose;
use crate::os::clock::{self, Reading};
use crate::os::process;
use crate::record::ledger::{Ledger, set_instant};
use crate::record::{self, EPOCH, Recorder, regions};
use crate::routines;
use crate::semantics::{World, communicators};
use fpmpi_profile::ledger::layout::{self, Fact, Process, ending, flag};
use fpmpi_profile::model::{Gather, Options};
use serde::{Deserialize, Serialize};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

/// How long rank 0 waits for the others in silence.
const JOIN_NOTICE: Duration = Duration::from_secs(10);

/// How many threads are inside `MPI_Init` or `MPI_Session_init`.
static STARTING: AtomicU32 = AtomicU32::new(0);
static HAS_WORLD: AtomicBool = AtomicBool::new(false);

/// What rank 0 decides for all; or each rank for itself, where they do not communicate.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub settings: Settings,
    pub output: Output,
    pub job: u64,
    spawned: bool,
    is_agreed: bool,
}

/// The plan that this rank's ledger was opened with.
pub static PLAN: OnceLock<Plan> = OnceLock::new();

#[derive(Clone, Copy)]
struct Member {
    rank: u32,
    ranks: u32,
    spawned: bool,
}

fn unix_time() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

impl Plan {
    fn new(settings: Settings, member: Member, is_agreed: bool) -> Self {
        let Member { ranks, spawned, .. } = member;
        let job = if is_agreed { launcher::random_job_id() } else { launcher::shared_job_id(ranks, spawned) };
        let program = process::command().into_iter().next().unwrap_or_default();
        let (batch_job, pid, unix_s) = (launcher::batch_job(), std::process::id(), unix_time().as_secs());
        let output =
            Output::choose(&settings, &Facts { program: &program, batch_job, job, pid, ranks, unix_s, spawned });
        Self { settings, output, job, spawned, is_agreed }
    }

    /// For a rank that does not communicate.
    fn alone(mut settings: Settings, member: Member) -> Self {
        settings.options.gather = Gather::Files;
        Self::new(settings, member, false)
    }
}

/// The settings of this rank's environment. Rank 0 speaks for all about mistakes in them.
fn own_settings(member: Member) -> Settings {
    static WARNED: AtomicBool = AtomicBool::new(false);
    let (settings, warnings) = Settings::read(std::env::vars_os());
    if member.rank == 0 && !WARNED.swap(true, Relaxed) {
        warnings.iter().for_each(|warning| say(warning));
    }
    settings
}

/// A call of `MPI_Init` or `MPI_Session_init` that is in progress.
pub struct Start {
    origin: Reading,
}

impl Start {
    pub fn begin() -> Self {
        STARTING.fetch_add(1, Relaxed);
        Self { origin: Reading::now() }
    }

    pub fn world_is_ready(&self) -> Option<()> {
        let mpi = abi::mpi().filter(|_| !HAS_WORLD.swap(true, Relaxed))?;
        let member = member_of_world(mpi)?;
        let settings = own_settings(member);
        let agreed = (settings.options.gather == Gather::Mpi).then(|| agree(mpi, &settings, member)).flatten();
        let plan = agreed.unwrap_or_else(|| Plan::alone(settings, member));
        let Some(recorder) = record::recorder() else { return open(mpi, plan, member, self.origin, true).map(drop) };
        // A session came first, and opened the ledger.
        if plan.is_agreed {
            recorder.ledger.header.job.set(plan.job);
            recorder.ledger.set_flag(flag::JOB_AGREED);
        }
        reopen(recorder);
        add_world(recorder);
        Some(())
    }

    pub fn session_is_ready(&self, session: Handle) -> Option<()> {
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let (mpi, _turn) = (abi::mpi().filter(|_| !record::is_closed())?, ONE_AT_A_TIME.lock());
        World::open_session(session);
        if let Some(recorder) = record::recorder() {
            recorder.threaded.store(true, Relaxed);
            reopen(recorder);
            return Some(());
        }
        let (rank, ranks) = mpi.world_of_session(session)?.rank_and_size()?;
        let member = Member { rank, ranks, spawned: false };
        open(mpi, Plan::alone(own_settings(member), member), member, self.origin, false).map(drop)
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        STARTING.fetch_sub(1, Relaxed);
    }
}

/// Starts late if MPI was initialized behind our back. The other ranks may never come here, so nothing is sent.
pub fn start_if_bypassed() -> Option<&'static Recorder> {
    interpose::link();
    let mpi = abi::mpi().filter(|_| !record::is_closed() && STARTING.load(Relaxed) == 0)?;
    if !mpi.is_initialized() || mpi.is_finalized() || HAS_WORLD.swap(true, Relaxed) {
        return None;
    }
    let (origin, member) = (Reading::now(), member_of_world(mpi)?);
    if member.rank == 0 {
        say(
            "MPI_Init bypassed fpmpi: the program or another tool defines it. The profile starts at the first call seen",
        );
    }
    open(mpi, Plan::alone(own_settings(member), member), member, origin, true)
}

fn member_of_world(mpi: &Mpi) -> Option<Member> {
    let shape = mpi.shape(mpi.comm_world)?;
    Some(Member { rank: shape.rank, ranks: shape.size, spawned: mpi.was_spawned() })
}

/// Opens the private communicator, and gives every rank the plan of rank 0.
fn agree(mpi: &'static Mpi, settings: &Settings, member: Member) -> Option<Plan> {
    let (patience, mut has_spoken) = (Patience::new(), false);
    let mail = Mail::open(mpi, || {
        if patience.pause() > JOIN_NOTICE && !std::mem::replace(&mut has_spoken, true) && member.rank == 0 {
            say(
                "still waiting for the other ranks in MPI_Init. If some of them run without fpmpi, set FPMPI_GATHER=files",
            );
        }
    })?;
    let own = (member.rank == 0).then(|| postcard::to_stdvec(&Plan::new(settings.clone(), member, true)).ok());
    let plan: Plan = postcard::from_bytes(&mail.broadcast(own.flatten().unwrap_or_default())?).ok()?;
    CHANNEL.set(Channel { mail, options: plan.settings.options.clone() }).ok()?;
    mpi.at_finalize(finish::merge_now)?;
    Some(plan)
}

fn add_world(recorder: &Recorder) {
    World::initialized(recorder.mpi);
    communicators::register_predefined(recorder);
    EPOCH.advance();
    interpose::reroute();
}

/// Takes up a ledger that the end of the last session had closed.
fn reopen(recorder: &Recorder) {
    recorder.ledger.header.ending.set(ending::NONE);
    recorder.ledger.header.finalize_ticks.set(0);
    EPOCH.advance();
}

/// The least that two readings of the counter cost, with the benchmark's usual allowance for the rest of a wrapper.
fn call_cost_milliticks() -> u64 {
    const PAIRS: u64 = 50;
    let round = |_| {
        let start = clock::ticks();
        (0..2 * PAIRS).fold(start, |_, _| clock::ticks()).saturating_sub(start)
    };
    (0..4).map(round).min().unwrap_or(0) * 1400 / PAIRS
}

fn open(mpi: &'static Mpi, plan: Plan, member: Member, origin: Reading, has_world: bool) -> Option<&'static Recorder> {
    let plan = PLAN.get_or_init(|| plan);
    let (settings, pid) = (&plan.settings, std::process::id());
    if settings.debug {
        failure::enable_debug();
    }
    let ledger = endings::open_ledger(plan, member.rank)
        .map_err(|error| say(&format!("no memory for a profile: {error}")))
        .ok()?;
    describe(&ledger, mpi, plan, member, origin);
    ledger.header.pid.set(pid.into());
    ledger.header.process_start.set(process::start_time(pid).unwrap_or(0));
    ledger.header.call_cost_milliticks.set(call_cost_milliticks());
    if member.rank == 0 {
        interpose::report_bypassed();
        output::log_for_run(settings, plan.output.path());
    }
    let options: Options = settings.options.clone();
    let recorder = record::open(Recorder {
        mpi,
        ledger,
        excluded: options.excluded.iter().filter_map(|name| routines::find(name)).collect(),
        options,
        threaded: (!has_world || mpi.is_thread_multiple()).into(),
        must_panic: settings.must_panic.into(),
        origin,
    });
    if has_world {
        add_world(recorder);
    }
    super::apply_level();
    interpose::adapt_loaded_modules();
    endings::prepare(plan, recorder);
    watcher::start(recorder, settings);
    failure::debug(|| format!("rank {} profiles {} for {}", member.rank, mpi.name, plan.output.path().display()));

    let header = recorder.ledger.header;
    header.start_unix_ns.set(unix_time().as_nanos() as u64);
    set_instant(&header.start, Reading::now());
    recorder.ledger.stamp();
    header.magic.set(layout::MAGIC);
    regions::begin_early_ones();
    Some(recorder)
}

fn describe(ledger: &Ledger, mpi: &Mpi, plan: &Plan, member: Member, origin: Reading) {
    let header = ledger.header;
    header.job.set(plan.job);
    header.rank.set(member.rank.into());
    header.ranks.set(member.ranks.into());
    set_instant(&header.origin, origin);
    set_instant(&header.start, origin);
    ledger.set_flag(if plan.is_agreed { flag::JOB_AGREED } else { 0 });
    ledger.state(&Fact::Process(Process {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        command: process::command(),
        host: process::host(),
        mpi: mpi.name.clone(),
        output: plan.output.path.clone(),
        keep_earlier: plan.output.keep_earlier,
        run_id: plan.settings.run_id.clone(),
        spawned: plan.spawned,
        options: plan.settings.options.clone(),
    }));
}
