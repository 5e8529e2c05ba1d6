//! Large jobs, and jobs on several hosts made from network namespaces.

use crate::{tool, under_run};
use fpmpi_tests::model::Traffic;
use fpmpi_tests::{Family, Figures, Job, Mpi, Profile, Scratch, Signal, root, wait_until};
use std::time::{Duration, Instant};

const ROUNDS: u64 = 20;

fn assert_ring(profile: &Profile, ranks: u32) {
    let calls = ROUNDS * u64::from(ranks);
    assert!(profile.complete);
    assert_eq!(profile.totals("MPI_Sendrecv"), (calls, 400 * calls, 400 * calls));
    assert_eq!(profile.totals("MPI_Allreduce"), (calls, 4 * calls, 4 * calls));
    let edges: Vec<_> = (0..ranks).map(|rank| (rank, (rank + 1) % ranks, ROUNDS, 400 * ROUNDS)).collect();
    assert_eq!(profile.edge_list(), edges);
    assert_eq!(profile.sites.len(), 2);
}

/// Four hosts on a bridge that the first one holds. Nothing connects them to the machine's own network.
struct Cluster {
    /// A host's address is also its name and that of its namespace, so no name needs to be looked up.
    hosts: [String; 4],
    scratch: Scratch,
}

impl Cluster {
    fn new() -> Self {
        let cluster = Self { hosts: [1, 2, 3, 4].map(|host| format!("192.0.2.{host}")), scratch: Scratch::default() };
        let ip = |words: String| tool(&cluster.scratch, &[&"sh", &"-c", &words]);
        let first = &cluster.hosts[0];
        for (index, host) in cluster.hosts.iter().enumerate() {
            ip(format!("ip netns add {host} && ip -n {host} link set lo up"));
            if index == 0 {
                ip(format!("ip -n {host} link add net0 type bridge"));
            } else {
                ip(format!("ip -n {first} link add port{index} up master net0 type veth peer name net0 netns {host}"));
            }
            ip(format!("ip -n {host} address add {host}/24 dev net0 && ip -n {host} link set net0 up"));
        }
        cluster
    }

    /// Two ranks on each host, launched from the first.
    fn job(&self, mpi: &Mpi, program: &str) -> Job {
        let slots = self.hosts.clone().map(|host| host + ":2").join(",");
        self.job_on(mpi, program, [if mpi.family == Family::OpenMpi { "--host" } else { "-hosts" }, &slots])
    }

    /// Eight ranks, on the hosts that an option of the launcher names.
    fn job_on(&self, mpi: &Mpi, program: &str, [option, hosts]: [&str; 2]) -> Job {
        let shell = root().join("c_tests/jobs/remote-shell").display().to_string();
        let mut mpi = mpi.clone();
        mpi.launcher_args = match mpi.family {
            Family::OpenMpi => vec!["--bind-to", "none", option, hosts, "--mca", "plm_rsh_agent", &shell],
            Family::Mpich => vec!["-launcher", "ssh", "-launcher-exec", &shell, "-iface", "net0", option, hosts],
        }
        .into_iter()
        .map(String::from)
        .collect();
        let first = &self.hosts[0];
        (mpi.job(program, 8).prefix(["ip", "netns", "exec", first, "unshare", "--uts"]))
            .prefix(["sh", "-c", r#"hostname "$0"; exec "$@""#, first])
            .envs([("OMPI_MCA_oob_tcp_if_include", "net0"), ("OMPI_MCA_btl_tcp_if_include", "net0")])
            .envs([("OMPI_MCA_btl", "self,tcp"), ("UCX_TLS", "self,tcp"), ("UCX_NET_DEVICES", "net0")])
            .env("OMPI_MCA_orte_keep_fqdn_hostnames", "1")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for host in &self.hosts {
            _ = Job::command("ip").args(["netns", "delete", host]).outcome();
        }
    }
}

#[test]
#[ignore = "too many ranks for a small machine"]
fn sixty_four_ranks() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        let job = mpi.job(mpi.compile("ring.c"), 64).arg(ROUNDS.to_string());
        assert_ring(&under_run(job).run_with_warnings().profile(), 64);
    }
}

/// Rank r sends most to a rank further on, and rank order puts no such two on one host. Hydra's distance gives an order
/// that a host file can express, since Debian's MPICH has no `-rankmap`.
#[test]
#[ignore = "needs root"]
fn a_rerun_in_the_placed_order_has_the_predicted_bytes_between_nodes() {
    let exchange = |from: u32, to: u32, bytes: u32| format!("on {from} send {to} {bytes} on {to} recv {from} ");
    for (mpi, format, distance, least) in [(Mpi::openmpi(), "openmpi", 3, 40_700), (Mpi::mpich(), "hydra", 4, 700)] {
        let heavy = (0..8).map(|rank| exchange(rank, (rank + distance) % 8, 10_000 + 1000 * (rank % 2)));
        let steps: String = heavy.chain((0..7).map(|rank| exchange(rank, rank + 1, 100))).collect();
        let cluster = Cluster::new();
        let script = mpi.compile("script.c").display().to_string();
        let profiled = |job: Job| {
            let mut running = under_run(job.args(steps.split_whitespace())).start();
            let report = running.scratch().work().join("fpmpi_profile.txt");
            wait_until("the profile is written", || report.exists() || running.has_ended());
            // The job may hang at the end of MPI_Finalize, as in the test below.
            running.signal(Signal::TERM);
            running.wait()
        };
        let first = profiled(cluster.job(&mpi, &script));
        assert_eq!(first.profile().locality.between_nodes.bytes, 84_300);
        let order = first.path("order").display().to_string();
        let place = crate::fpmpi(&first.scratch, &["place", "--format", format, "-o", &order]).run();
        crate::assert_holds(&place.stderr, &fpmpi_profile::words::count(least));

        let rerun = match mpi.family {
            Family::OpenMpi => cluster.job(&mpi, &script).launcher_args(["--rankfile", &order]),
            Family::Mpich => cluster.job_on(&mpi, &script, ["-f", &order]),
        };
        let second = profiled(rerun);
        let locality = second.profile().locality;
        assert_eq!((locality.nodes, locality.between_nodes.bytes), (4, least), "{second}");
    }
}

#[test]
#[ignore = "needs root"]
fn four_hosts_over_tcp() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        let cluster = Cluster::new();
        let ring = mpi.compile("ring.c");
        for gather in ["auto", "files"] {
            let job =
                cluster.job(mpi, "sh").args(["-c", r#"echo "$FPMPI_DETAILED_PARTNER on $(hostname)"; exec "$0" "$1""#]);
            let job = job
                .arg(&ring)
                .arg(ROUNDS.to_string())
                .envs([("FPMPI_GATHER", gather), ("FPMPI_DETAILED_PARTNER", "5")]);
            let mut running = under_run(job).start();
            running.wait_for_output("rounds on 8 ranks", 1);
            // MPICH 4.0 over UCX's TCP often hangs at the end of MPI_Finalize, also without a profiler.
            let patience = Instant::now() + Duration::from_secs(15);
            wait_until("the job ends", || {
                running.has_ended() || mpi.family == Family::Mpich && Instant::now() > patience
            });
            running.signal(Signal::TERM);
            let run = running.wait();
            let profile = run.profile();
            assert_ring(&profile, 8);
            assert_eq!(profile.job.options.gather == fpmpi_tests::model::Gather::Files, gather == "files");
            for (host, ranks) in cluster.hosts.iter().zip(profile.ranks.chunks(2)) {
                assert_eq!(run.stdout.matches(&format!("5 on {host}\n")).count(), 2, "{run}");
                assert!(ranks.iter().all(|rank| rank.host == *host), "{ranks:?}");
            }
            let half = Traffic { messages: 4 * ROUNDS, bytes: 1600 * ROUNDS };
            let locality = profile.locality;
            assert_eq!((locality.nodes, locality.within_nodes, locality.between_nodes), (4, half, half));
            assert_eq!(run.files(), crate::PROFILE_FILES);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_preload_that_reaches_only_the_first_host_says_what_to_change() {
    let (mpi, cluster) = (Mpi::openmpi(), Cluster::new());
    let run = cluster.job(&mpi, mpi.compile("faults/first_call.c").to_str().unwrap()).run_with_warnings();
    assert_eq!(run.sorted_lines(), ["sum 828"; 8]);
    assert!(run.only_warning().contains("lacks ranks 2-7,") && run.only_warning().contains("-x LD_PRELOAD"), "{run}");
    assert_eq!((run.profile().ranks.len(), run.profile().calls("MPI_Iallreduce")), (2, 2));
}

/// The time that a rank lost in `MPI_Init` is in its `profiler_s`, with the rest of the library's own work.
#[test]
#[ignore = "needs root"]
fn a_job_on_four_hosts_without_a_home_is_logged_with_measured_sync_times() {
    for mpi in &[Mpi::openmpi(), Mpi::mpich()] {
        let cluster = Cluster::new();
        let (log, home) = (cluster.scratch.work(), cluster.scratch.temporary().join("missing"));
        let variables = [("LD_PRELOAD", fpmpi_tests::library()), ("FPMPI_LOG_DIR", &log), ("HOME", &home)];
        let job = cluster.job(mpi, mpi.compile("ring.c").to_str().unwrap()).arg(ROUNDS.to_string()).unprofiled();
        let mut running = variables.iter().fold(job, |job, (name, value)| job.rank_env(name, value)).start();
        let logged = || cluster.scratch.files().into_iter().find(|name| name.ends_with(".json.gz"));
        wait_until("the job is logged", || running.has_ended() || logged().is_some());
        // The job may hang at the end of MPI_Finalize, as in the test above.
        running.signal(Signal::TERM);
        let run = running.wait();
        let file = logged().unwrap_or_else(|| panic!("the job is not in the log: {run}"));
        let report = crate::fpmpi(&cluster.scratch, &["report", "--format", "json", &file]).run();
        let profile: Profile = serde_json::from_str(&report.stdout).unwrap();
        assert_eq!((profile.complete, profile.locality.nodes, profile.calls("MPI_Allreduce")), (true, 4, 8 * ROUNDS));
        assert!(profile.routine("MPI_Allreduce").sync_s.is_some() && !home.exists());
        assert_eq!(cluster.scratch.files(), [file]);
        println!("{}: {:?}", mpi.name, Vec::from_iter(profile.ranks.iter().map(|rank| rank.profiler_s)));
    }
}
