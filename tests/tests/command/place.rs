//! `fpmpi place`, on a real job whose ranks are made to look as if they ran on two nodes.

use crate::{assert_holds, fpmpi};
use fpmpi_tests::model::RankRange;
use fpmpi_tests::{Mpi, Profile, Scratch};
use std::fs;
use std::sync::LazyLock;

/// Ranks 0 and 1 ran on `a`, and 2 and 3 on `b`, but most data goes from 0 to 2 and from 1 to 3.
static CROSSED: LazyLock<Profile> = LazyLock::new(|| {
    let steps = "repeat 2 [ on 0 send 2 1000000 on 2 recv 0 on 1 send 3 1000000 on 3 recv 1 ] \
                 on 0 send 1 1000 on 1 recv 0 bcast 0 999000";
    let mut profile = Mpi::mpich().script(4, steps).run().profile();
    for (rank, host) in profile.ranks.iter_mut().zip(["a", "a", "b", "b"]) {
        rank.host = host.into();
    }
    profile
});

fn directory_with(change: impl FnOnce(&mut Profile)) -> Scratch {
    let (scratch, mut profile) = (Scratch::default(), CROSSED.clone());
    change(&mut profile);
    fs::write(scratch.work().join("fpmpi_profile.json"), serde_json::to_vec(&profile).unwrap()).unwrap();
    scratch
}

/// What a command prints, as one line.
fn said(scratch: &Scratch, args: &[&str]) -> String {
    Vec::from_iter(fpmpi(scratch, args).run_with_warnings().stdout.split_whitespace()).join(" ")
}

#[test]
fn gives_the_bytes_between_nodes_before_and_after() {
    let scratch = directory_with(|_| {});
    let text = said(&scratch, &["place"]);
    for expected in ["2 nodes of 2 ranks", "80% of the job's data", "(4,000,000 bytes) Reordered", "(1,000 bytes)"] {
        assert_holds(&text, expected);
    }
    for format in ["summary", "html"] {
        assert_holds(&said(&scratch, &["report", "--format", format]), "between nodes from 3.81 MiB to 1000 B");
    }
    assert_holds(&said(&scratch, &["place", "--ranks-per-node", "4"]), "nothing to gain: all ranks are on one node");
    assert_holds(&said(&scratch, &["place", "--ranks-per-node", "1"]), "nothing to gain: no order was found");
}

#[test]
fn writes_each_launcher_s_file() {
    let scratch = directory_with(|_| {});
    for (options, file, usage) in [
        ("openmpi", "rank 0=a slot=0\nrank 1=b slot=0\nrank 2=a slot=1\nrank 3=b slot=1\n", "--rankfile FILE"),
        (
            "OpenMPI --cores-per-rank 4 --hosts x,y",
            "rank 0=x slot=0-3\nrank 1=y slot=0-3\nrank 2=x slot=4-7\nrank 3=y slot=4-7\n",
            "rankfile:file=FILE",
        ),
        ("hydra", "a:1\nb:1\n", "mpiexec -f FILE -n 4"),
        ("intel", "a\nb\na\nb\n", "mpiexec -machinefile FILE -n 4"),
        ("slurm --hosts x\r\nx\r\ny\r\ny\r\nz\r\n", "x\ny\nx\ny\n", "SLURM_HOSTFILE=FILE"),
        (
            "cray",
            "# The ranks of each node, for 2 nodes of 2 ranks\n0,2\n1,3\n",
            "-n 4 --ntasks-per-node=2 --distribution=block,pack",
        ),
    ] {
        let run = fpmpi(&scratch, &["place", "--format"]).args(options.split(' ')).run();
        assert_eq!(run.stdout, file);
        assert_holds(&run.stderr, usage);
    }
    let run = fpmpi(&scratch, &["place", "-f", "hydra", "-o", "my hosts"]).run();
    assert_eq!((run.stdout.as_str(), fs::read_to_string(run.path("my hosts")).unwrap().as_str()), ("", "a:1\nb:1\n"));
    assert_holds(&run.stderr, "-f 'my hosts'");
}

/// Both names stand for this machine, and Hydra starts a proxy for each.
#[test]
fn neighbours_share_a_node_when_hydra_takes_its_file() {
    let scratch = directory_with(|_| {});
    fpmpi(&scratch, &["place", "-f", "hydra", "--hosts", "localhost,127.0.0.1", "-o", "order"]).run();
    let mpi = Mpi { launcher_args: ["-launcher", "fork", "-f", "order"].map(String::from).into(), ..Mpi::mpich() };
    let job = mpi.job("sh", 4).args(["-c", "echo $PMI_RANK: $MPI_LOCALRANKID of $MPI_LOCALNRANKS"]).unprofiled();
    assert_eq!(job.in_scratch(&scratch).run().sorted_lines(), ["0: 0 of 2", "1: 0 of 2", "2: 1 of 2", "3: 1 of 2"]);
}

#[test]
fn says_what_stands_in_the_way() {
    let refusal = |change: fn(&mut Profile), options: &str| {
        let run = fpmpi(&directory_with(change), &["place"]).args(options.split_whitespace()).outcome();
        assert_eq!((run.status.code(), run.stdout.as_str()), (Some(1), ""), "{run}");
        run.stderr
    };
    let without_rank_3 = |profile: &mut Profile| {
        (profile.complete, profile.missing_ranks) = (false, vec![RankRange { first: 3, last: 3 }]);
        profile.ranks.pop();
    };
    let without_volumes = |profile: &mut Profile| {
        profile.job.options.volumes = false;
        for edge in &mut profile.edges {
            edge.bytes = 0;
        }
    };
    let in_blocks = |profile: &mut Profile| {
        profile.edge_block = 2;
        profile.edges.retain(|edge| (edge.from, edge.to) == (0, 2));
    };
    assert_holds(&refusal(without_rank_3, ""), "lacks rank 3");
    assert_holds(&refusal(|profile| profile.edges.clear(), ""), "routes of collectives");
    assert_holds(&refusal(without_volumes, ""), "FPMPI_PROF_DESTVOL was off");
    assert_holds(&refusal(in_blocks, "--ranks-per-node 3"), "only between blocks of 2 ranks");
    assert_holds(&refusal(|_| {}, "-f slurm --ranks-per-node 1"), "needs 4 nodes, but the job ran on 2");
    assert_holds(&refusal(|_| {}, "-f slurm --hosts n[1-2]"), "scontrol show hostnames");
    assert_holds(
        &refusal(|profile| profile.ranks[0].host = "a:9\nb".into(), "-f hydra"),
        r#""a:9\nb" is not the name"#,
    );
    assert_holds(&refusal(|_| {}, "-f cray -o fpmpi_profile.json"), "would overwrite the profile");
    assert_holds(&refusal(|_| {}, "-o order"), "choose one with --format");
}
