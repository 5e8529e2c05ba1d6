//! `fpmpi jobs` on a made-up log.

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

struct Log(TempDir);

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A row as the first version of the log has it, with `changes`.
fn job(changes: Value) -> Vec<u8> {
    let mut row = json!({
        "id": "1", "program": "ocean", "user": "ann", "uid": 1, "account": "climate", "batch_job": "7", "step": "0",
        "array_job": null, "array_task": null, "date": "2026-03-01", "start_unix_s": 1_772_323_200, "mpi": "MPICH",
        "complete": true, "ranks": 100, "logged_ranks": 100, "nodes": 1, "cores": 100, "wall_s": 3600.0,
        "core_hours": 100.0, "mpi_core_hours": 10.0, "wait_core_hours": 8.0, "findings": []
    });
    for (name, value) in changes.as_object().unwrap().iter() {
        row[name] = value.clone();
    }
    gzip(json!({"accounting": row, "format": 1}).to_string().as_bytes())
}

impl Log {
    fn of_three_jobs() -> Self {
        let log = Self(tempfile::tempdir().unwrap());
        let stake = |kind, core_hours| json!([{"kind": kind, "core_hours": core_hours}]);
        log.put("2026-03-01/a", &job(json!({"findings": stake("load_imbalance", 6)})));
        log.put("2026-03-31/b", &job(json!({"date": "2026-03-31", "user": "bo", "complete": false})));
        let train = json!({"date": "2026-04-01", "program": "train.py", "user": "bo", "account": null,
            "core_hours": 50, "mpi_core_hours": 30, "wait_core_hours": 1, "findings": stake("of_next_year", 7)});
        log.put("2026-04-01/c", &job(train));
        log
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("uid=1/date={name}.json.gz"))
    }

    fn put(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Standard output and standard error.
    fn ask(&self, options: &str, status: i32) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fpmpi"));
        command.current_dir(&self.0).env("COLUMNS", "120").args(["jobs", "."]).args(options.split_whitespace());
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    /// The first two cells of each row.
    fn ranking(&self, options: &str) -> Vec<String> {
        let csv = self.ask(&format!("--format csv {options}"), 0).0;
        csv.lines().skip(1).map(|line| line.split(',').take(2).collect::<Vec<_>>().join(" ")).collect()
    }
}

const SUMS: &str = "\
program,jobs,unfinished_jobs,core_hours,mpi_core_hours,wait_core_hours,at_stake_core_hours,load_imbalance_core_hours,other_core_hours
train.py,1,0,50,30,1,7,0,7
ocean,2,1,200,20,16,6,6,0
";

#[test]
fn jobs_are_added_up_ranked_and_chosen() {
    let log = Log::of_three_jobs();
    assert_eq!(log.ask("-f csv", 0), (SUMS.into(), String::new()));
    let cases: [(&str, &[&str]); 8] = [
        ("--sort waiting", &["ocean 2", "train.py 1"]),
        ("--sort load-imbalance --top 1", &["ocean 2"]),
        ("--by user", &["bo 2", "ann 1"]),
        ("--by account --sort total", &["climate 2", " 1"]),
        ("--since 2026-03 --until 2026-03", &["ocean 2"]),
        ("--since 2026-03-31", &["train.py 1", "ocean 1"]),
        ("--user ann", &["ocean 1"]),
        ("--since 2027-01", &[]),
    ];
    for (options, expected) in cases {
        assert_eq!(log.ranking(options), expected, "{options}");
    }
    let table = log.ask("", 0).0;
    let headline = "3 jobs from 2026-03-01 to 2026-04-01 used 250 core-hours: 50.0 (20%) in MPI, including 17.0 (6.8%)";
    assert!(table.starts_with(headline), "{table}");
    let rows: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in ["ocean 2 200 20.0 10% 16.0 6.00 load imbalance", "load imbalance 1 6.00 ocean 6.00"] {
        assert!(rows.contains(&row.into()), "{table}");
    }
    assert!(log.ask("--since 2026-04 --until 2026-03", 1).1.contains("--since 2026-04-01 is after --until 2026-03-31"));
}

#[test]
fn jsonl_has_a_row_for_each_job() {
    let lines = Log::of_three_jobs().ask("--format jsonl --until 2026-03", 0).0;
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows: Vec<_> = rows.map(|row| json!([row["program"], row["ranks"], row["core_hours"], row["file"]])).collect();
    let row = |name| json!(["ocean", 100, 100.0, format!("./uid=1/date={name}.json.gz")]);
    assert_eq!(rows, [row("2026-03-01/a"), row("2026-03-31/b")]);
}

#[test]
fn a_bad_file_is_named_and_skipped() {
    let (log, good) = (Log::of_three_jobs(), job(json!({})));
    let mut wrong_sum = good.clone();
    wrong_sum[good.len() - 6] ^= 1;
    let bomb = [good.clone(), gzip(&vec![b' '; 1 << 20]).repeat(257)].concat();
    let files = [
        ("bomb", bomb, "it unpacks to more than the limit of 256 MiB"),
        ("cut", good[..good.len() - 3].to_vec(), "it is cut short"),
        ("flipped", wrong_sum, "it is damaged"),
        ("foreign", gzip(b"[1]"), "it does not begin with the field `accounting`"),
        ("negative", job(json!({"core_hours": -1})), "its figures are not possible"),
        ("typed", job(json!({"ranks": "\u{1b}[2J"})), "its `accounting` is not valid"),
        ("vast", job(json!({"core_hours": 1e308})), "its figures are not possible"),
    ];
    let path = |name| log.path(&format!("2026-03-01/{name}"));
    for (name, bytes, _) in files.iter() {
        fs::write(path(*name), bytes).unwrap();
    }
    File::create(path("huge")).unwrap().set_len(1 << 40).unwrap();
    symlink(path("a"), path("link")).unwrap();
    symlink(log.0.path(), path("loop")).unwrap();
    nix::unistd::mkfifo(&path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fs::write(path(".unfinished"), &good).unwrap();

    let (sums, messages) = log.ask("-f csv", 0);
    assert_eq!(sums, SUMS);
    let others =
        [("huge", "it is larger"), ("link", "it is a link"), ("loop", "it is a link"), ("pipe", "it is not a")];
    for (name, reason) in files.iter().map(|(name, _, reason)| (*name, *reason)).chain(others) {
        assert!(messages.contains(&format!("skipped ./uid=1/date=2026-03-01/{name}.json.gz: {reason}")), "{messages}");
    }
    assert_eq!((messages.lines().count(), messages.contains('\u{1b}')), (11, false));
}

#[test]
fn users_text_stays_text() {
    let (log, name) = (Log::of_three_jobs(), "=A1<script>\u{1b}[2J\n");
    log.put("2026-03-01/d", &job(json!({"program": name, "date": "<script>\u{1b}"})));
    assert!(log.ranking("").contains(&r"'=A1<script>\u{1b}[2J\n 1".into()));
    let (table, page) = (log.ask("", 0).0, log.ask("-f html", 0).0);
    assert!(table.contains(r"=A1<script>\u{1b}[2J\n") && page.contains(r"=A1&lt;script&gt;\u{1b}[2J\n"));
    assert_eq!((page.matches("<script>").count(), page.contains('\u{1b}')), (1, false));
    let row: Value = serde_json::from_str(log.ask("-f jsonl", 0).0.lines().nth(1).unwrap()).unwrap();
    assert_eq!(row["program"], name);
}
