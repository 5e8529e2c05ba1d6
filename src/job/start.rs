//! Starts the profile, at the end of `MPI_Init` or `MPI_Session_init`.

use super::file_clock::InitEntry;
use super::launch_id::LaunchId;
use super::merge_files::SignedIn;
use super::node_board::{Membership, NodeBoard};
use super::output::{self, Facts, Output};
use super::roll_call::{Caller, Leftovers, Verdict};
use super::{JOB, Job, batch, endings, finish, launcher, log};
use crate::abi::tool_comm::ToolComm;
use crate::abi::{self, Handle, Mpi};
use crate::config::Settings;
use crate::guard::catch_panic;
use crate::ledger::{self, Ledger, LedgerPath, SavedCopy, set_instant};
use crate::messages::{self, debug, say};
use crate::objects::{COMMUNICATORS, EPOCHS};
use crate::os::clock::{self, Reading};
use crate::os::process;
use crate::record::{self, Recorder, regions};
use crate::sync::SyncTime;
use fpmpi_profile::ledger::layout::{self, Fact, Process, ending, flag};
use fpmpi_profile::ledger::places;
use fpmpi_profile::ledger::submission::{LogRequest, Submission};
use fpmpi_profile::ledger::units::{Nanos, Ticks};
use fpmpi_profile::model::Gather;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

/// How many threads are inside `MPI_Init` or `MPI_Session_init`.
static STARTING: AtomicU32 = AtomicU32::new(0);
static HAS_WORLD: AtomicBool = AtomicBool::new(false);

/// What rank 0 decides for all; or each rank for itself, where they do not communicate.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub settings: Settings,
    pub output: Output,
    pub job: u64,
    /// The launcher has said that all ranks are on one node.
    pub is_on_one_node: bool,
    pub log: Option<LogRequest>,
    submission: Submission,
    spawned: bool,
}

#[derive(Clone, Copy)]
struct Member {
    launch: LaunchId,
    rank: u32,
    ranks: u32,
    spawned: bool,
    /// For a rank that starts in `MPI_Init`: its node, and when it entered.
    node: Option<(&'static NodeBoard, InitEntry)>,
}

fn unix_time() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

impl Plan {
    fn new(settings: Settings, member: Member) -> Self {
        let Member { ranks, spawned, .. } = member;
        let is_shared = settings.options.gather == Gather::Files && ranks > 1;
        let job = if is_shared { member.launch.job(ranks) } else { launcher::random_id() };
        let program = process::command().into_iter().next().unwrap_or_default();
        let submission = batch::submission(ranks, member.node.map(|(board, _)| board.share()));
        let (pid, unix_s) = (std::process::id(), unix_time().as_secs());
        let output = Output::choose(
            &settings,
            &Facts { program: &program, submission: &submission, job, pid, ranks, unix_s, spawned },
        );
        let (log, is_on_one_node) = (log::request(&settings), member.launch.ranks_on_node == Some(ranks));
        Self { settings, output, job, is_on_one_node, log, submission, spawned }
    }

    pub fn only_logs(&self) -> bool {
        self.settings.only_logs()
    }

    /// A job that only logs must leave nothing in its user's directories, so its ledgers stay on the node.
    fn saved_copy(&self, ledger: &Ledger, rank: u32) -> Option<SavedCopy> {
        let on_node = || ledger.file.as_ref().map_or_else(std::env::temp_dir, |file| file.directory().to_owned());
        let parent = if self.only_logs() { on_node() } else { self.output.directory() };
        let place = LedgerPath::new(&places::saved_directory(&parent, self.job), self.job, rank)?;
        Some(SavedCopy::new(place, self.log.is_some() && !self.only_logs()))
    }

    /// For a rank that does not communicate.
    fn alone(mut settings: Settings, member: Member) -> Self {
        settings.options.gather = Gather::Files;
        Self::new(settings, member)
    }
}

/// The settings of this rank's environment. Rank 0 speaks for all about mistakes in them.
fn own_settings(member: Member) -> Settings {
    static WARNED: AtomicBool = AtomicBool::new(false);
    let (settings, warnings) = Settings::read(std::env::vars_os());
    if member.rank == 0 && !WARNED.swap(true, Relaxed) {
        for warning in warnings.iter() {
            say(warning);
        }
    }
    settings
}

/// `None` too for a rank that stands aside, whose calls go straight to MPI from here on.
fn mpi_to_profile() -> Option<&'static Mpi> {
    if log::stands_aside() {
        super::stop();
        return None;
    }
    abi::mpi()
}

fn answers_roll_call(settings: &Settings) -> bool {
    settings.options.gather == Gather::Mpi && !log::stands_aside()
}

/// A call of `MPI_Init` or `MPI_Session_init` that is in progress.
pub struct Start {
    origin: Reading,
    launch: LaunchId,
    entry: InitEntry,
    membership: Option<Membership>,
}

impl Start {
    pub fn begin() -> Self {
        STARTING.fetch_add(1, Relaxed);
        if let Some(recorder) = record::recorder() {
            reopen(recorder);
        }
        Self { origin: Reading::now(), launch: LaunchId::find(), entry: InitEntry::now(), membership: None }
    }

    /// Tells the node that this rank is on its way into `MPI_Init`.
    pub fn expect_world(&mut self) {
        if abi::mpi().is_some() && !HAS_WORLD.load(Relaxed) {
            let (settings, _) = Settings::read(std::env::vars_os());
            self.membership = Some(Membership::join(self.launch, &settings, answers_roll_call(&settings)));
        }
    }

    /// The answer is the recorder, if this has opened it.
    pub fn world_is_ready(&mut self) -> Option<&'static Recorder> {
        let recorder = self.open_world();
        if let Some(membership) = self.membership.take() {
            membership.leave();
        }
        recorder
    }

    fn roll_call(&self, mpi: &'static Mpi, member: Member, settings: &Settings) -> (Verdict, Leftovers) {
        let Member { launch, rank, ranks, .. } = member;
        match member.node.filter(|_| answers_roll_call(settings)) {
            // It has nobody to ask. Under the launcher of another MPI, its board also counts other worlds' ranks.
            Some(_) if ranks == 1 => (Verdict::All, Leftovers::default()),
            Some((node, entry)) => Caller { mpi, board: &node.roll_call, launch, entry, rank, ranks }.answer(settings),
            None => (Verdict::Some, Leftovers::default()),
        }
    }

    fn open_world(&self) -> Option<&'static Recorder> {
        let mpi = mpi_to_profile().filter(|_| !HAS_WORLD.swap(true, Relaxed))?;
        let began = clock::ticks();
        let node = self.membership.as_ref().map(|membership| (membership.board, self.entry));
        let member = Member { node, ..member_of_world(mpi, self.launch)? };
        let settings = own_settings(member);
        let (verdict, mut leftovers) = self.roll_call(mpi, member, &settings);
        let will_hear_of_end = mpi.at_finalize(finish::merge_now).is_some();
        // Such a rank has answered all the same, since others may lack the setting.
        let agreed = (verdict == Verdict::All || settings.overrules_roll_call).then(|| agree(mpi, &settings, member));
        // A session may have come first, and opened the ledger.
        let earlier = record::recorder();
        let recorder = match agreed.flatten() {
            None => earlier.or_else(|| open_alone(mpi, settings, member, self.origin))?,
            Some((plan, tool_comm)) => {
                let (job_id, options, is_traced) =
                    (plan.job, plan.settings.options.clone(), plan.settings.trace.scope.is_some());
                let recorder = earlier.or_else(|| catch_panic(|| open(mpi, plan, member, self.origin)).flatten());
                // A rank whose start has failed would be waited for in vain at the end.
                let have_all_started = tool_comm.all(recorder.is_some() && will_hear_of_end);
                leftovers.clear_soon();
                let (job, recorder) = super::job().zip(recorder)?;
                recorder.ledger.header.job.set(job_id);
                recorder.ledger.set_flag(flag::JOB_AGREED);
                if !have_all_started {
                    sign_in(job, member);
                } else {
                    if let Some(signed_in) = job.signed_in.lock().take() {
                        signed_in.withdraw();
                    }
                    let tool_comm = job.tool_comm.get_or_init(|| tool_comm);
                    recorder.sync_time.get_or_init(|| SyncTime::new(tool_comm, options, member.rank));
                    super::trace::agree_on_clocks(recorder, tool_comm, is_traced);
                }
                recorder
            }
        };
        *super::job()?.leftovers.lock() = leftovers;
        add_world(recorder);
        recorder.ledger.header.own_work_ticks.add_shared(clock::ticks().saturating_sub(began));
        earlier.is_none().then_some(recorder)
    }

    /// Likewise.
    pub fn session_is_ready(&self, session: Handle) -> Option<&'static Recorder> {
        static ONE_AT_A_TIME: crate::os::lock::Mutex<()> = crate::os::lock::Mutex::new(());
        let (mpi, _turn) = (mpi_to_profile().filter(|_| !record::is_closed())?, ONE_AT_A_TIME.lock());
        COMMUNICATORS.world.open_session(session);
        let earlier = record::recorder();
        let recorder = earlier.or_else(|| {
            let (rank, ranks) = mpi.world_of_session(session)?.rank_and_size()?;
            let member = Member { launch: self.launch, rank, ranks, spawned: false, node: None };
            open_alone(mpi, own_settings(member), member, self.origin)
        })?;
        recorder.threaded.store(true, Relaxed);
        recorder.reroute();
        earlier.is_none().then_some(recorder)
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        STARTING.fetch_sub(1, Relaxed);
    }
}

/// Starts late if MPI was initialized behind our back. The other ranks may never come here, so nothing is sent.
pub fn start_if_bypassed() -> Option<&'static Recorder> {
    let mpi = mpi_to_profile().filter(|_| !record::is_closed() && STARTING.load(Relaxed) == 0)?;
    if !mpi.is_initialized() || mpi.is_finalized() || HAS_WORLD.swap(true, Relaxed) {
        return None;
    }
    let (origin, member) = (Reading::now(), member_of_world(mpi, LaunchId::find())?);
    if member.rank == 0 {
        say("MPI_Init bypassed fpmpi, so the profile starts at the first call that did not");
    }
    mpi.at_finalize(finish::merge_now);
    let recorder = open_alone(mpi, own_settings(member), member, origin)?;
    add_world(recorder);
    Some(recorder)
}

fn member_of_world(mpi: &Mpi, launch: LaunchId) -> Option<Member> {
    let shape = mpi.shape(mpi.comm_world)?;
    Some(Member { launch, rank: shape.rank, ranks: shape.size, spawned: mpi.was_spawned(), node: None })
}

/// Opens the private communicator, and gives every rank the plan of rank 0.
fn agree(mpi: &'static Mpi, settings: &Settings, member: Member) -> Option<(Plan, ToolComm)> {
    let tool_comm = ToolComm::open(mpi)?;
    let own = (member.rank == 0).then(|| postcard::to_stdvec(&Plan::new(settings.clone(), member)).ok());
    let plan: Plan = postcard::from_bytes(&tool_comm.broadcast(own.flatten().unwrap_or_default())?).ok()?;
    Some((plan, tool_comm))
}

fn add_world(recorder: &Recorder) {
    recorder.threaded.fetch_or(recorder.mpi.is_thread_multiple(), Relaxed);
    COMMUNICATORS.register_predefined(recorder.mpi, &recorder.ledger);
    recorder.reroute();
}

/// Takes up a ledger that the end of the last session had closed.
fn reopen(recorder: &Recorder) {
    if let Some(job) = super::job() {
        job.saved_copy.remove();
    }
    recorder.ledger.header.ending.set(ending::NONE);
    recorder.ledger.header.finalize_ticks.set(Ticks::ZERO);
    EPOCHS.advance_all();
}

/// The least that two readings of the counter cost, with the benchmark's usual allowance for the rest of a wrapper.
fn call_cost_milliticks() -> u64 {
    const PAIRS: u64 = 50;
    let round = |_| {
        let start = clock::ticks();
        (0..2 * PAIRS).fold(start, |_, _| clock::ticks()).saturating_sub(start)
    };
    (0..4).map(round).min().unwrap_or_default().0 * 1100 / PAIRS
}

fn open_ledger(plan: &Plan, rank: u32) -> Option<Ledger> {
    let chosen = plan.settings.ledger_directory.as_deref().map(output::user_path);
    let ledger = Ledger::create(ledger::node_local_places(chosen.as_deref(), plan.job, rank), |place, error| {
        let message = || format!("cannot keep a ledger in {}: {error}", place.directory().display());
        if chosen.is_some() && rank == 0 {
            say(&format!("FPMPI_LEDGER_DIR: {}; a killed job will leave no profile", message()));
        } else {
            debug(message);
        }
    });
    ledger.map_err(|error| say(&format!("no memory for a profile: {error}"))).ok()
}

fn open(mpi: &'static Mpi, plan: Plan, member: Member, origin: Reading) -> Option<&'static Recorder> {
    if plan.settings.debug {
        messages::enable_debug();
    }
    let (ledger, pid) = (open_ledger(&plan, member.rank)?, std::process::id());
    let saved_copy = plan.saved_copy(&ledger, member.rank)?;
    describe(&ledger, mpi, &plan, member, origin);
    ledger.header.pid.set(pid.into());
    ledger.header.process_start.set(process::start_time(pid).unwrap_or(0));
    ledger.header.call_cost_milliticks.set(call_cost_milliticks());
    if member.rank == 0 {
        output::log_for_run(&plan.settings, plan.output.path());
    }
    debug(|| format!("rank {} profiles {} for {}", member.rank, mpi.name, plan.output.path().display()));
    let recorder = Recorder::new(mpi, ledger, plan.settings.options.clone(), origin);
    super::trace::start(&recorder, &plan.settings.trace);
    // The one setting that each rank takes from its own environment, so that a panic can be on some ranks only.
    recorder.must_panic.store(Settings::read(std::env::vars_os()).0.must_panic, Relaxed);
    recorder.exact_polls.store(plan.settings.exact_polls, Relaxed);
    let job = JOB.get_or_init(|| {
        Box::new(Job {
            plan,
            pid,
            saved_copy,
            tool_comm: Default::default(),
            leftovers: Default::default(),
            signed_in: Default::default(),
            init_entry: member.node.map(|(_, entry)| entry),
            background: Default::default(),
            finish: Default::default(),
        })
    });
    let recorder = record::open(recorder);
    recorder.record_code(job.plan.settings.code);
    endings::watch();
    job.background.start(recorder, &job.plan.settings);
    Some(recorder)
}

/// For a rank that gathers by files.
fn open_alone(mpi: &'static Mpi, settings: Settings, member: Member, origin: Reading) -> Option<&'static Recorder> {
    let recorder = open(mpi, Plan::alone(settings, member), member, origin)?;
    sign_in(super::job()?, member);
    Some(recorder)
}

fn sign_in(job: &Job, member: Member) {
    let tally = match member.node {
        // Several worlds of one may share a board, and each is the last of its own job to leave.
        Some((board, _)) if member.ranks > 1 => &board.running,
        _ => Box::leak(Box::default()),
    };
    job.signed_in.lock().get_or_insert_with(|| SignedIn::new(job.saved_copy.place.directory(), tally, member.rank));
}

/// The last step of a start, so that none of ours counts as the program's time.
pub fn begin_wall_time(recorder: &Recorder) {
    let header = recorder.ledger.header;
    if let Some(collectors) = crate::collectors::get() {
        collectors.begin();
    }
    header.start_unix_ns.set(Nanos(unix_time().as_nanos() as u64));
    set_instant(&header.start, Reading::now());
    recorder.ledger.stamp();
    header.magic.set(layout::MAGIC);
    regions::begin_early_ones();
}

fn describe(ledger: &Ledger, mpi: &Mpi, plan: &Plan, member: Member, origin: Reading) {
    let header = ledger.header;
    header.job.set(plan.job);
    header.rank.set(member.rank.into());
    header.ranks.set(member.ranks.into());
    ledger.set_flag(flag::CHECKED);
    set_instant(&header.origin, origin);
    set_instant(&header.start, origin);
    ledger.append_fact(&Fact::Process(Process {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        command: process::command(),
        host: process::host(),
        mpi: mpi.name.clone(),
        output: plan.output.path.clone(),
        keep_earlier: plan.output.keep_earlier,
        run_id: plan.settings.run_id.clone(),
        spawned: plan.spawned,
        options: plan.settings.options.clone(),
        submission: plan.submission.clone(),
        log: plan.log.clone(),
    }));
}
