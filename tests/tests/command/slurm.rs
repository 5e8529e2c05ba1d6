//! The set-up of docs/administrators.md, under a real Slurm.

use crate::tool;
use fpmpi_tests::{Job, Mpi, Scratch, command, root};
use serde_json::{Value, json};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

/// Installs into `top`, which every user can read, and gives the lines for slurm.conf.
fn set_up(scratch: &Scratch, top: &Path) -> [String; 2] {
    let (prefix, log) = (top.join("fpmpi"), top.join("log"));
    tool(scratch, &[&command(), &"install", &"--prefix", &prefix]);
    tool(scratch, &[&"install", &"-d", &"-m", &"1777", &log]);
    [("TaskProlog", "task-prolog"), ("Epilog", "epilog")].map(|(setting, name)| {
        let script = prefix.join("share/fpmpi/slurm").join(name);
        let text = fs::read_to_string(&script).unwrap().replace("/opt/fpmpi", prefix.to_str().unwrap());
        fs::write(&script, text.replace("/var/log/fpmpi", log.to_str().unwrap())).unwrap();
        format!("{setting}={}", script.display())
    })
}

#[test]
#[ignore = "needs root and Slurm, and waits over a minute for a time limit"]
fn every_users_jobs_are_logged_with_their_core_hours() {
    let scratch = Scratch::default();
    let top = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp").unwrap();
    let top = top.path();
    let [prolog, epilog] = set_up(&scratch, top);
    for mpi in [Mpi::openmpi(), Mpi::mpich()] {
        fs::copy(mpi.compile("script.c"), top.join(&mpi.name)).unwrap();
    }
    // Other users cannot enter the harness's directories.
    let slurm = Job::command("env")
        .args(["-u", "FPMPI_LEDGER_DIR", "-u", "TMPDIR", "-C"])
        .arg(top)
        .envs(Mpi::openmpi().env)
        .env("UCX_TLS", "self,sm");
    let slurm = slurm.arg(root().join("tools/slurm")).args(["--setting", &prolog, "--setting", &epilog]);
    let run = slurm.arg(root().join("c_tests/jobs/centre")).timeout(Duration::from_secs(900)).run();
    let limit_unix_s: f64 = run.stdout.trim().parse().unwrap();

    let lines = tool(&scratch, &[&command(), &"jobs", &top.join("log"), &"--format", &"jsonl"]);
    let mut rows: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_key(|row| json!([row["account"], row["array_task"], row["batch_job"], row["step"]]).to_string());
    let fields = ["user", "account", "program", "step", "array_task", "cores", "complete"];
    let found: Vec<Value> = rows.iter().map(|row| fields.iter().map(|field| row[field].clone()).collect()).collect();
    // Without -c, a job counts no more cores than the machine has, whatever Slurm was told.
    let machine = std::thread::available_parallelism().unwrap().get();
    let expected = [
        json!(["daemon", "ocean", "openmpi", "0", null, 6, true]),
        json!(["daemon", "ocean", "mpich", "1", null, 6, true]),
        json!(["daemon", "ocean", "mpich", "0", null, machine.min(4), false]),
        json!(["bin", "stars", "mpich", "0", "4", 2, true]),
        json!(["bin", "stars", "mpich", "0", "5", 2, true]),
        json!(["bin", "stars", "mpich", "0", "6", 2, true]),
        json!(["bin", "stars", "openmpi", null, null, machine.min(3), true]),
    ];
    assert_eq!(found, expected);

    let figure = |row: &Value, field: &str| row[field].as_f64().unwrap();
    let until_limit_s = limit_unix_s - figure(&rows[2], "start_unix_s");
    for (row, known_s) in rows.iter().zip([4.0, 2.0, until_limit_s, 3.0, 3.0, 3.0, 2.0]) {
        let seconds = figure(row, "core_hours") * 3600.0 / figure(row, "cores");
        println!("{} {}: {seconds:.3} s for {known_s}", row["user"], row["batch_job"]);
        // Slurm's times, and the start, are whole seconds.
        let error_s = if row["complete"] == true { 0.0..0.5 } else { -1.5..1.5 };
        assert!(error_s.contains(&(seconds - known_s)), "{row}");
        let file = Path::new(row["file"].as_str().unwrap()).metadata().unwrap();
        assert_eq!((json!(file.uid()), file.mode() & 0o777), (row["uid"].clone(), 0o600));
    }
    let sums = tool(&scratch, &[&command(), &"jobs", &top.join("log"), &"--by=user", &"--sort=total", &"--format=csv"]);
    for (line, jobs) in sums.lines().skip(1).zip([&rows[..3], &rows[3..]]) {
        let (cells, all): (Vec<_>, f64) =
            (line.split(',').collect(), jobs.iter().map(|it| figure(it, "core_hours")).sum());
        assert!(jobs[0]["user"] == cells[0] && (cells[3].parse::<f64>().unwrap() - all).abs() < 1e-12, "{sums}");
    }
    println!("{}", tool(&scratch, &[&command(), &"jobs", &top.join("log")]));

    assert_eq!(fs::read_dir(top.join("home")).unwrap().count(), 0);
    for output in fs::read_dir(top.join("output")).unwrap() {
        let printed = fs::read_to_string(output.unwrap().path()).unwrap();
        assert!(!printed.contains("fpmpi:"), "{printed}");
    }
}
