//! The manual's batch script, under a Slurm whose time limit ends it.

use crate::tool;
use fpmpi_tests::{Figures, Job, Mpi, command, root};
use std::fs;

/// Brings the limit forward once the job is under way, and waits for its end.
const SUBMIT: &str = r#"
    job=$(sbatch --parsable --ntasks=2 --time=5 --output=log script)
    until grep -qs ready log; do sleep 0.2; done
    scontrol update job=$job EndTime=now+1
    while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done"#;

#[test]
#[ignore = "needs root and Slurm, and takes half a minute"]
fn the_recipe_leaves_a_profile() {
    let manual = fs::read_to_string(root().join("docs/unfinished-jobs.md")).unwrap();
    let recipe = manual.split_once("## Time limits").unwrap().1.split("```").nth(1).unwrap().trim_start_matches("sh\n");
    let mpi = Mpi::mpich();
    // Like the usual tracking by cgroup, this kills all that is left of a job when its script has ended.
    let job = Job::command(root().join("tools/slurm")).args(["--setting", "ProctrackType=proctrack/pgid"]);
    let recipe = recipe.replace("fpmpi", command().to_str().unwrap());
    let recipe = recipe.replace("./app", "--mpi=pmi2 ./app barrier barrier say ready sleep 600000");
    fs::write(job.scratch().work().join("script"), recipe).unwrap();
    tool(job.scratch(), &[&"cp", &mpi.compile("script.c"), &"app"]);

    let cache = job.scratch().temporary();
    let run = job.args(["sh", "-c", SUBMIT]).envs(mpi.env).env("XDG_CACHE_HOME", cache).run_with_warnings();
    assert!(fs::read_to_string(run.path("log")).unwrap().contains("DUE TO TIME LIMIT"), "{run}");
    let profile = run.profile();
    assert_eq!((profile.complete, profile.ranks.len(), profile.routine("MPI_Barrier").calls.max), (false, 2, 2));
}
