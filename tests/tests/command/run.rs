//! `fpmpi run`.

use crate::{PROFILE_FILES, assert_holds, ending, fpmpi, ready, tool, under_run, under_run_with, with_tmpfs};
use fpmpi_tests::{Figures, Job, Mpi, Signal, each_mpi, library, read_profile, root};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

fn ring(mpi: &Mpi) -> Job {
    mpi.job(mpi.compile("ring.c"), 2).arg("5")
}

fn shell(script: &str) -> Job {
    Job::command("sh").args(["-c", script])
}

each_mpi! {
    fn profiles_a_job_and_leaves_it_its_stdout(mpi) {
        let run = under_run(ring(mpi)).run_with_warnings();
        assert_eq!(run.stdout, "5 rounds on 2 ranks\n");
        assert_eq!(run.only_warning(), "fpmpi: the profile is in fpmpi_profile.txt");
        assert_holds(&run.stderr, "MPI_Allreduce");
        assert_eq!(run.files(), PROFILE_FILES);
        assert_eq!(run.ledgers(), [""; 0]);
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (10, 4000, 4000));
        assert_holds(&run.text(), "ring.c:");
        assert_eq!(fpmpi(&run.scratch, &["report", "--format", "text"]).run().stdout, run.text());
    }

    fn gathers_files_by_itself(mpi) {
        let run = under_run(ring(mpi).env("FPMPI_GATHER", "files")).run_with_warnings();
        assert!(run.profile().complete);
        assert_eq!(run.profile().edge_list(), [(0, 1, 5, 2000), (1, 0, 5, 2000)]);
        assert_eq!(run.files(), PROFILE_FILES);
        assert_eq!(run.ledgers(), [""; 0]);
    }

    fn follows_a_script_to_each_of_its_jobs(mpi) {
        let script = r#"mkdir a b && cd a && "$@" && cd ../b && FPMPI_FILENAME=second.out "$@""#;
        let run = under_run(ring(mpi)).prefix(["sh", "-c", script, "sh"]).run_with_warnings();
        assert_eq!(run.files(), ["a/fpmpi_profile.json", "a/fpmpi_profile.txt", "b/second.json", "b/second.out"]);
        for report in ["a/fpmpi_profile.txt", "b/second.out"] {
            assert_holds(&run.stderr, &format!("the profile is in {report}"));
            assert_holds(&fs::read_to_string(run.path(report)).unwrap(), "ring.c:");
        }
    }
}

#[test]
fn never_shows_an_earlier_profile() {
    let first = under_run_with(ring(&Mpi::mpich()), &["--quiet"]).run();
    assert_eq!(first.stderr, "");
    let second = under_run(shell("touch fpmpi_profile.*").in_scratch(&first.scratch)).run_with_warnings();
    assert_holds(&second.stderr, "no MPI call was seen");
    assert_holds(&second.stderr, "linked statically");
    assert!(!second.stderr.contains("MPI_Sendrecv"), "{second}");
}

#[test]
fn jobs_that_end_together_keep_their_own_profiles() {
    let mpi = Mpi::mpich();
    let scratch = Default::default();
    let job = |rounds: u64| under_run(mpi.job(mpi.compile("ring.c"), 1).arg(rounds.to_string()).in_scratch(&scratch));
    let runs: Vec<_> = [1, 2, 3, 4].map(|rounds| job(rounds).start()).into_iter().map(|job| job.wait()).collect();
    let profiles = runs[0].files().into_iter().filter(|name| name.ends_with(".json"));
    let profiles: Vec<_> = profiles.map(|name| read_profile(runs[0].path(name))).collect();
    let mut rounds: Vec<_> = profiles.iter().map(|profile| profile.calls("MPI_Sendrecv")).collect();
    rounds.sort();
    assert_eq!(rounds, [1, 2, 3, 4]);
    assert!(profiles.iter().flat_map(|profile| &profile.sites).all(|site| site.location.line.is_some()));
    for (run, rounds) in runs.iter().zip(1..) {
        assert_holds(&run.stderr, &format!("ring {rounds}"));
    }
}

#[test]
fn exits_with_the_status_of_the_job() {
    for (script, status) in [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", 143), ("kill -KILL $$", 137)] {
        assert_eq!(under_run(shell(script)).outcome().status.code(), Some(status), "{script}");
    }
    // A shell that starts the tests in the background has them ignore SIGINT.
    let interrupted = under_run(shell("kill -INT $$").prefix(["env", "--default-signal=INT"]));
    assert_eq!(interrupted.outcome().status.signal(), Some(Signal::INT.as_raw()));
    let missing = under_run(Job::command("no-such-launcher")).outcome();
    assert_eq!(missing.status.code(), Some(127));
    assert_holds(missing.only_warning(), "cannot run no-such-launcher");
    assert_eq!(under_run(Job::command("/")).outcome().status.code(), Some(126));
}

#[test]
fn passes_signals_on() {
    let script = "trap 'echo warned' USR1; trap 'exit 5' TERM; echo ready; while :; do sleep 0.02; done";
    let mut running = ready(&under_run(shell(script)));
    running.signal(Signal::USR1);
    running.wait_for_output("warned", 1);
    running.signal(Signal::TERM);
    assert_eq!(running.wait().status.code(), Some(5));
}

#[test]
fn the_job_inherits_the_same_blocked_and_ignored_signals() {
    let job = Job::command("grep").args(["^Sig[BI]", "/proc/self/status"]);
    let job = job.prefix(["env", "--ignore-signal=HUP,CHLD", "--block-signal=USR2"]);
    assert_eq!(under_run(job.clone()).run_with_warnings().stdout, job.run().stdout);
}

#[test]
fn an_unfinished_job_is_recovered_under_the_chosen_name() {
    let run = under_run_with(ending(&Mpi::mpich(), "abort"), &["-o", "my run.txt"]).outcome();
    assert_eq!(run.files(), ["my run.json", "my run.txt"], "{run}");
    assert_eq!(read_profile(run.path("my run.json")).calls("MPI_Allreduce"), 30);
}

/// What the job finds in `LD_PRELOAD`, which must load without a word from the loader.
fn preloaded(job: Job) -> String {
    let run = job.run_with_warnings();
    assert!(!run.stderr.contains("ld.so"), "{run}");
    run.stdout.trim_end().into()
}

fn show_preload() -> Job {
    Job::command("printenv").arg("LD_PRELOAD")
}

#[test]
fn keeps_an_existing_preload_and_repairs_its_copy_of_the_library() {
    let job = under_run(show_preload().env("LD_PRELOAD", "libm.so.6 libdl.so.2"));
    let preload = preloaded(job.clone());
    let ours = preload.strip_suffix(":libm.so.6:libdl.so.2").unwrap();
    assert!(Path::new(ours).starts_with(job.scratch().temporary().join("cache/fpmpi")), "{ours}");
    let whole = fs::read(ours).unwrap();
    fs::write(ours, &whole[..100]).unwrap();
    assert_eq!(preloaded(job.clone()), preload);
    assert_eq!(fs::read_dir(Path::new(ours).parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn finds_another_place_where_the_cache_will_not_do() {
    for (name, mount) in [("a b", None), ("a:b", None), ("$LIB", None), ("a", Some("noexec")), ("a", Some("ro"))] {
        let mut job = show_preload();
        let home = job.scratch().temporary().join(name);
        fs::create_dir(&home).unwrap();
        if let Some(options) = mount {
            job = with_tmpfs(job, &home, options);
        }
        let job = under_run(job).env("XDG_CACHE_HOME", "").env("HOME", &home);
        let preload = preloaded(job.clone());
        assert!(Path::new(&preload).starts_with(job.scratch().work()), "{name} {mount:?}: {preload}");
    }
}

#[test]
fn loads_nothing_from_a_cache_that_others_can_write() {
    let job = show_preload();
    let (home, open) = (job.scratch().temporary().join("home"), job.scratch().temporary().join("cache/fpmpi"));
    fs::create_dir_all(&open).unwrap();
    fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(Path::new(&preloaded(under_run(job).env("HOME", &home))).starts_with(&home));
}

#[test]
fn preloads_a_chosen_library() {
    let chosen = library().to_str().unwrap();
    assert_eq!(preloaded(under_run_with(show_preload(), &["--library", chosen])), chosen);

    let job = under_run_with(show_preload(), &["--library", "my lib.so"]);
    tool(job.scratch(), &[&"cp", &chosen, &"my lib.so"]);
    assert!(fs::read(preloaded(job.clone())).unwrap() == fs::read(chosen).unwrap());

    let text = root().join("Cargo.toml");
    let refused = under_run_with(show_preload(), &["--library", text.to_str().unwrap()]).outcome();
    assert_eq!((refused.status.code(), refused.stdout.as_str()), (Some(1), ""));
    assert_holds(refused.only_warning(), "not a shared library");
}

/// To Open MPI these loopback addresses are other nodes, and the stand-in for ssh gives them no environment.
#[test]
fn open_mpi_ranks_on_other_nodes_get_the_library_and_the_settings() {
    let mpi = Mpi::openmpi();
    let cases: [(&[&str], &str); 2] =
        [(&["-x", "MINE"], "plain.txt"), (&["--mca", "mca_base_env_list", "MINE"], "it's $an odd; name.txt")];
    for (own_forwarding, name) in cases {
        let part = ["-c", r#"echo "$MINE $FPMPI_EXCLUDE"; exec "$0" 5"#, mpi.compile("ring.c").to_str().unwrap()]
            .map(String::from);
        let job = mpi.job("sh", 1).args(&part).and("sh", 1).args(&part);
        let job = (job.launcher_args(["--host", "127.0.0.2,127.0.0.3"]).launcher_args(own_forwarding))
            .env("OMPI_MCA_plm_rsh_agent", root().join("c_tests/jobs/remote-shell"))
            .envs([("OMPI_MCA_btl", "self,tcp"), ("OMPI_MCA_routed_radix", "1")])
            .envs([("MINE", "mine"), ("FPMPI_EXCLUDE", "MPI_Allreduce")]);
        let run = under_run_with(job, &["-o", name]).prefix(["sh", "-c", r#""$@""#, "sh"]).run_with_warnings();
        assert_holds(&run.stdout, "mine MPI_Allreduce\n");
        let profile = read_profile(run.path(name).with_extension("json"));
        assert_eq!(profile.all_calls(), [("MPI_Sendrecv", 10)].into());
    }
}

#[test]
fn several_jobs_of_one_run_all_keep_their_profiles_while_an_earlier_run_is_replaced() {
    let mpi = Mpi::mpich();
    let launch = |barriers: u32| {
        let words = mpi.script(1, &format!("repeat {barriers} barrier")).words();
        words.join(" ".as_ref()).into_string().unwrap()
    };
    let scratch = fpmpi_tests::Scratch::default();
    for script in [launch(9), format!("{} & {} & {}; wait", launch(1), launch(2), launch(3))] {
        let job = Job::command("sh").args(["-c", &script]).envs(mpi.env.clone()).in_scratch(&scratch);
        under_run_with(job, &["-o", "a.txt", "--library", library().to_str().unwrap()]).run_with_warnings();
    }
    assert_eq!(scratch.files(), ["a.1.json", "a.1.txt", "a.2.json", "a.2.txt", "a.json", "a.txt"]);
    let barriers = |name| fpmpi_tests::read_profile(scratch.work().join(name)).calls("MPI_Barrier");
    let mut barriers = ["a.1.json", "a.2.json", "a.json"].map(barriers);
    barriers.sort_unstable();
    assert_eq!(barriers, [1, 2, 3]);
}
