//! The roll call and the gathering by files on real clusters: launches that share an id, missing homes, file systems
//! that hang, and what killed jobs leave behind.

use fpmpi_tests::model::Gather;
use fpmpi_tests::{Family, Figures, Job, Mpi, Profile, Scratch, Signal, command, each_mpi, wait_until};
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// With a directory for ledgers of its own, a rank shares no memory with the others, as on a node by itself.
const ALONE_ON_A_NODE: &str =
    r#"export FPMPI_LEDGER_DIR=$(mktemp -d) OMPI_COMM_WORLD_LOCAL_SIZE=1 MPI_LOCALNRANKS=1; exec "$0" "$@""#;

/// A rank on a node of its own for each of `has_library`. Their home is the job's temporary directory.
fn on_nodes(mpi: &Mpi, has_library: &[bool], steps: &str) -> Job {
    let mut job = mpi.job("sh", 1).timeout(Duration::from_secs(60));
    for (rank, has_library) in has_library.iter().enumerate() {
        if rank > 0 {
            job = job.and("sh", 1);
        }
        job = job.args(["-c", ALONE_ON_A_NODE]).arg(mpi.compile("script.c")).args(steps.split_whitespace());
        if !has_library {
            job = job.rank_unprofiled();
        }
    }
    let home = job.scratch().temporary();
    job.env("HOME", &home).env("OMPI_MCA_btl_vader_backing_directory", home)
}

/// Gives launches one id: Hydra's by a fixed port, and Open MPI's by a variable that fpmpi trusts more than its own.
fn same_id(mpi: &Mpi) -> (&'static str, String) {
    let free_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    match mpi.family {
        Family::Mpich => ("MPIEXEC_PORT_RANGE", format!("{free_port}:{free_port}")),
        Family::OpenMpi => ("I_MPI_HYDRA_UUID", "always the same".into()),
    }
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn with_log(job: Job, name: &str) -> Job {
    let log = job.scratch().temporary().join(name);
    fs::create_dir(&log).unwrap();
    job.env("FPMPI_LOG_DIR", log)
}

/// The job in the log, which must hold nothing else.
fn logged_profile(scratch: &Scratch) -> Profile {
    let mut path = scratch.temporary().join("log");
    while path.is_dir() {
        [path] = entries(&path).try_into().unwrap();
    }
    let report = Job::command(command()).args(["report", "--format", "json"]).arg(path).run();
    serde_json::from_str(&report.stdout).unwrap()
}

fn shim(mpi: &Mpi, name: &str) -> PathBuf {
    mpi.build(format!("support/{name}.c")).without_mpi().shared().finish()
}

each_mpi! {
    fn the_ledgers_of_an_earlier_launch_with_the_same_id_are_neither_merged_nor_removed(mpi) {
        let settings = [same_id(mpi), ("FPMPI_GATHER", "files".into()), ("OMPI_MCA_odls_base_sigkill_timeout", "0".into())];
        let first = on_nodes(mpi, &[true; 2], "repeat 1000 allreduce pcontrol 2 say ready sleep 100000");
        let mut running = first.envs(settings.clone()).start();
        running.wait_for_output("ready", 2);
        running.signal_ranks(Signal::KILL);
        let scratch = running.wait().scratch;

        let second = on_nodes(mpi, &[true; 2], "repeat 20 allreduce").in_scratch(&scratch).envs(settings).run();
        assert_eq!((second.profile().calls("MPI_Allreduce"), second.profile().complete), (40, true));
        assert_eq!(scratch.merged_ledgers().calls("MPI_Allreduce"), 2000);
    }

    fn the_count_of_a_killed_launch_with_the_same_id_is_not_believed(mpi) {
        let id = [same_id(mpi)];
        let mut running = on_nodes(mpi, &[true, true, false], "allreduce").envs(id.clone()).start();
        let home = running.scratch().temporary();
        let counts = || {
            let files = entries(&home.join(".cache")).into_iter().flat_map(|launch| entries(&launch));
            files.filter(|file| file.extension().is_some_and(|count| count == "1")).count()
        };
        wait_until("both ranks have published their counts", || counts() == 2);
        running.kill();

        let run = on_nodes(mpi, &[true, false, true], "allreduce").envs(id).env("HOME", &home).run_with_warnings();
        assert!(run.only_warning().contains("lacks rank 1,"), "{run}");
        assert_eq!((run.profile().calls("MPI_Allreduce"), entries(&home.join(".cache"))), (2, vec![]));
    }

    fn nodes_whose_homes_are_missing_or_hang_meet_in_the_log(mpi) {
        for home in ["missing", "hanging"] {
            let job = with_log(on_nodes(mpi, &[true; 3], "allreduce"), "log").preload(shim(mpi, "hanging_directory"));
            let home = job.scratch().temporary().join(home);
            let run = job.env("HOME", &home).run();
            let profile = logged_profile(&run.scratch);
            assert_eq!((profile.job.options.gather, profile.complete, home.exists()), (Gather::Mpi, true, false));
            assert!(profile.routine("MPI_Allreduce").sync_s.is_some());
        }
    }

    fn a_node_that_cannot_read_the_verdict_hears_it_from_another(mpi) {
        let job = on_nodes(mpi, &[true; 2], "allreduce");
        let preloads = format!("{}:{}", fpmpi_tests::library().display(), shim(mpi, "hanging_verdict").display());
        let profile = job.rank_env("LD_PRELOAD", preloads).run().profile();
        assert_eq!((profile.job.options.gather, profile.calls("MPI_Allreduce")), (Gather::Mpi, 2));
    }

    fn a_node_signs_in_once_for_all_its_ranks(mpi) {
        let mut running = mpi.script(3, "barrier say ready await_file go").env("FPMPI_GATHER", "files").start();
        running.wait_for_output("ready", 3);
        wait_until("the node has signed in", || running.scratch().files().iter().any(|name| name.contains("/running/")));
        assert_eq!(running.scratch().files().len(), 1, "{:?}", running.scratch().files());
        fs::write(running.scratch().work().join("go"), "").unwrap();
        assert_eq!(running.wait().profile().calls("MPI_Barrier"), 3);
    }
}

#[test]
fn a_job_starts_although_its_home_its_log_and_its_output_all_hang() {
    let mpi = Mpi::mpich();
    let job = with_log(on_nodes(&mpi, &[true; 2], "allreduce say started sleep 100000"), "hanging");
    let hanging = job.scratch().temporary().join("hanging");
    let job = job.env("HOME", &hanging).env("FPMPI_FILENAME", hanging.join("runs/a.txt"));
    job.preload(shim(&mpi, "hanging_directory")).start().wait_for_output("started", 2);
}

#[test]
fn what_jobs_that_were_killed_in_mpi_init_left_is_swept() {
    let job = on_nodes(&Mpi::mpich(), &[true; 2], "barrier");
    let local = Mpi::mpich().script(2, "barrier").in_scratch(job.scratch());
    let cache = job.scratch().temporary().join(".cache");
    let live = job.scratch().ledgers().join(format!("fpmpi-{}", job.scratch().work().metadata().unwrap().uid()));
    let (old_launch, new_launch) = (cache.join(".fpmpi-roll-call.1.2"), cache.join(".fpmpi-roll-call.2.2"));
    let old_board = live.join("1.roll-call");
    for directory in [&old_launch, &new_launch, &live] {
        fs::create_dir_all(directory).unwrap();
    }
    for file in [&old_launch.join("0.1"), &old_board] {
        File::create(file).unwrap();
    }
    for old in [&old_launch, &old_board] {
        File::open(old).unwrap().set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    }
    job.run();
    local.run();
    assert_eq!((entries(&cache), entries(&live)), (vec![new_launch], vec![]));
}
