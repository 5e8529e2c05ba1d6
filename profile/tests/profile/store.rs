//! Where the two files go.

use crate::text_of;
use fpmpi_profile::model::Profile;
use fpmpi_profile::store::{DEFAULT_NAME, Saved, json_path, replace, save_in};
use fpmpi_profile::synthetic::{Builder, profile};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

fn job(number: u64) -> Profile {
    let mut ledger = Builder::new(0, 1, 1.0);
    ledger.process.command = vec![format!("job{number}")];
    ledger.header.job.set(number);
    profile([ledger])
}

/// A directory for the output, and one that stands for the temporary directory.
struct Directories {
    output: TempDir,
    fallback: TempDir,
}

impl Directories {
    fn new() -> Self {
        Self { output: TempDir::new().unwrap(), fallback: TempDir::new().unwrap() }
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.output.path().join(name)
    }

    fn save(&self, number: u64, name: impl AsRef<Path>) -> Saved {
        let keep_earlier = name.as_ref() == Path::new(DEFAULT_NAME);
        save_in(&job(number), &self.path(name), keep_earlier, &[self.fallback.path().into()]).unwrap()
    }
}

fn names(directory: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    entries.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The job whose text this is, after checking that the JSON beside it is the same job's.
fn job_in(text: &Path) -> String {
    let profile: Profile = serde_json::from_slice(&fs::read(json_path(text)).unwrap()).unwrap();
    assert_eq!(fs::read_to_string(text).unwrap(), text_of(&profile));
    profile.job.command[0].clone()
}

#[test]
fn the_json_has_the_stem_of_the_text() {
    let names = ["a.txt", "d.x/a", "a.prof", "run.4", "a.4.txt", ".hidden"].map(|name| json_path(Path::new(name)));
    assert_eq!(names, ["a.json", "d.x/a.json", "a.json", "run.4.json", "a.4.json", ".hidden.json"].map(PathBuf::from));
}

#[test]
fn earlier_profiles_move_aside_under_the_default_name_only() {
    let directories = Directories::new();
    for number in 1..=3 {
        assert_eq!(
            (directories.save(number, DEFAULT_NAME).fallback_reason, directories.save(number, "a.txt").fallback_reason),
            (None, None)
        );
    }
    let jobs = ["fpmpi_profile.1.txt", "fpmpi_profile.2.txt", DEFAULT_NAME, "a.txt"]
        .map(|name| job_in(&directories.path(name)));
    assert_eq!((jobs, names(&directories.output).len()), (["job1", "job2", "job3", "job3"].map(String::from), 8));

    File::create(directories.path("plain")).unwrap();
    let mode = |name| fs::metadata(directories.path(name)).unwrap().permissions();
    assert_eq!([mode(DEFAULT_NAME), mode("a.json")], [mode("plain"), mode("plain")]);
}

#[test]
fn half_of_an_earlier_pair_is_kept_too() {
    let directories = Directories::new();
    fs::remove_file(directories.save(1, DEFAULT_NAME).text).unwrap();
    fs::remove_file(directories.save(2, DEFAULT_NAME).json).unwrap();
    directories.save(3, DEFAULT_NAME);
    assert_eq!(
        names(&directories.output),
        ["fpmpi_profile.1.json", "fpmpi_profile.2.txt", "fpmpi_profile.json", DEFAULT_NAME]
    );
}

#[test]
fn twenty_jobs_that_end_together_leave_twenty_pairs() {
    let (directories, together) = (Directories::new(), std::sync::Barrier::new(20));
    std::thread::scope(|scope| {
        for number in 0..20 {
            let (directories, together) = (&directories, &together);
            scope.spawn(move || (together.wait(), directories.save(number, DEFAULT_NAME)));
        }
    });
    let names = names(&directories.output);
    let texts = names.iter().filter(|name| name.ends_with(".txt"));
    let jobs: BTreeSet<_> = texts.map(|name| job_in(&directories.path(name))).collect();
    assert_eq!((jobs.len(), names.len()), (20, 40));
}

#[test]
fn the_lock_of_a_dead_job_is_broken() {
    let directories = Directories::new();
    File::create(directories.path(".fpmpi.lock"))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(600))
        .unwrap();
    assert_eq!(directories.save(1, DEFAULT_NAME).fallback_reason, None);
    assert_eq!(names(&directories.output), ["fpmpi_profile.json", DEFAULT_NAME]);
}

#[test]
fn a_lock_that_stays_held_gives_a_numbered_name() {
    let directories = Directories::new();
    directories.save(1, DEFAULT_NAME);
    File::create(directories.path(".fpmpi.lock")).unwrap();
    let saved = directories.save(2, DEFAULT_NAME);
    assert!(saved.fallback_reason.unwrap().contains("lock") && saved.text == directories.path("fpmpi_profile.1.txt"));
    assert_eq!([job_in(&directories.path(DEFAULT_NAME)), job_in(&saved.text)], ["job1", "job2"]);
}

#[test]
fn a_place_that_cannot_be_written_falls_back() {
    let directories = Directories::new();
    // The text can be written and the JSON cannot, as when a disk fills between the two.
    fs::create_dir(directories.path("a.json")).unwrap();
    File::create(directories.path("file")).unwrap();
    for (number, name) in (1..).zip(["file/a.txt", "file/below/", "a.txt", "/dev/full"]) {
        let saved = directories.save(number, name);
        assert!(saved.fallback_reason.unwrap().contains(name) && saved.text.starts_with(&directories.fallback));
        assert_eq!(job_in(&saved.text), format!("job{number}"));
    }
    assert_eq!(
        (names(&directories.output), names(&directories.fallback).len()),
        (vec!["a.json".into(), "file".into()], 8)
    );

    let error =
        save_in(&job(1), &directories.path("file/a.txt"), false, &[directories.path("gone")]).unwrap_err().to_string();
    assert!(error.contains("file/a.txt") && error.contains("gone"), "{error}");
}

#[test]
fn missing_directories_are_made() {
    let directories = Directories::new();
    for (name, text) in [("runs/large/a.txt", "runs/large/a.txt"), ("other/", "other/fpmpi_profile.txt")] {
        assert_eq!((directories.save(1, name).fallback_reason, job_in(&directories.path(text))), (None, "job1".into()));
    }
}

#[test]
fn a_directory_a_json_name_and_a_link_do_what_they_suggest() {
    let directories = Directories::new();
    assert_eq!(directories.save(1, "").text, directories.path(DEFAULT_NAME));
    let saved = directories.save(2, "b.json");
    assert_eq!(
        (job_in(&saved.text), saved.text, saved.json),
        ("job2".into(), directories.path("b.txt"), directories.path("b.json"))
    );
    symlink("target.log", directories.path("link.txt")).unwrap();
    assert_eq!(job_in(&directories.save(3, "link.txt").text), "job3");
    assert!(directories.path("link.txt").is_symlink() && directories.path("target.log").is_file());
}

#[test]
fn devices_and_pipes_are_never_replaced_or_waited_for() {
    let directories = Directories::new();
    assert_eq!(directories.save(1, "/dev/null").fallback_reason, None);
    assert_eq!(names(&directories.fallback), [""; 0]);

    // This is what /dev/stdout is when the output goes to a log.
    fs::write(directories.path("log"), "earlier\n").unwrap();
    let log = File::open(directories.path("log")).unwrap();
    let saved = directories.save(2, format!("/dev/fd/{}", log.as_raw_fd()));
    assert_eq!(fs::read_to_string(directories.path("log")).unwrap(), format!("earlier\n{}", text_of(&job(2))));
    assert!(saved.json.starts_with(&directories.fallback) && names(&directories.fallback).len() == 1);

    assert!(Command::new("mkfifo").arg(directories.path("pipe")).status().unwrap().success());
    assert_eq!(job_in(&directories.save(3, "pipe").text), "job3");
    assert_eq!(names(&directories.output), ["log", "pipe"]);
}

#[test]
fn only_a_jobs_own_files_are_replaced() {
    let directories = Directories::new();
    let text = directories.save(1, DEFAULT_NAME).text;
    let mut changed = job(1);
    changed.job.command = vec!["changed".into()];
    assert_eq!((replace(&changed, &text).unwrap(), job_in(&text)), (true, "changed".into()));
    directories.save(2, DEFAULT_NAME);
    assert_eq!((replace(&changed, &text).unwrap(), job_in(&text)), (false, "job2".into()));
    assert_eq!(names(&directories.output).len(), 4);
}
