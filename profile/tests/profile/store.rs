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
struct Places {
    output: TempDir,
    fallback: TempDir,
}

impl Places {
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
    let places = Places::new();
    for number in 1..=3 {
        assert_eq!(
            (places.save(number, DEFAULT_NAME).fallback_reason, places.save(number, "a.txt").fallback_reason),
            (None, None)
        );
    }
    let jobs =
        ["fpmpi_profile.1.txt", "fpmpi_profile.2.txt", DEFAULT_NAME, "a.txt"].map(|name| job_in(&places.path(name)));
    assert_eq!((jobs, names(&places.output).len()), (["job1", "job2", "job3", "job3"].map(String::from), 8));

    File::create(places.path("plain")).unwrap();
    let mode = |name| fs::metadata(places.path(name)).unwrap().permissions();
    assert_eq!([mode(DEFAULT_NAME), mode("a.json")], [mode("plain"), mode("plain")]);
}

#[test]
fn half_of_an_earlier_pair_is_kept_too() {
    let places = Places::new();
    fs::remove_file(places.save(1, DEFAULT_NAME).text).unwrap();
    fs::remove_file(places.save(2, DEFAULT_NAME).json).unwrap();
    places.save(3, DEFAULT_NAME);
    assert_eq!(
        names(&places.output),
        ["fpmpi_profile.1.json", "fpmpi_profile.2.txt", "fpmpi_profile.json", DEFAULT_NAME]
    );
}

#[test]
fn twenty_jobs_that_end_together_leave_twenty_pairs() {
    let (places, together) = (Places::new(), std::sync::Barrier::new(20));
    std::thread::scope(|scope| {
        for number in 0..20 {
            let (places, together) = (&places, &together);
            scope.spawn(move || (together.wait(), places.save(number, DEFAULT_NAME)));
        }
    });
    let names = names(&places.output);
    let texts = names.iter().filter(|name| name.ends_with(".txt"));
    let jobs: BTreeSet<_> = texts.map(|name| job_in(&places.path(name))).collect();
    assert_eq!((jobs.len(), names.len()), (20, 40));
}

#[test]
fn the_lock_of_a_dead_job_is_broken() {
    let places = Places::new();
    File::create(places.path(".fpmpi.lock"))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(600))
        .unwrap();
    assert_eq!(places.save(1, DEFAULT_NAME).fallback_reason, None);
    assert_eq!(names(&places.output), ["fpmpi_profile.json", DEFAULT_NAME]);
}

#[test]
fn a_lock_that_stays_held_gives_a_numbered_name() {
    let places = Places::new();
    places.save(1, DEFAULT_NAME);
    File::create(places.path(".fpmpi.lock")).unwrap();
    let saved = places.save(2, DEFAULT_NAME);
    assert!(saved.fallback_reason.unwrap().contains("lock") && saved.text == places.path("fpmpi_profile.1.txt"));
    assert_eq!([job_in(&places.path(DEFAULT_NAME)), job_in(&saved.text)], ["job1", "job2"]);
}

#[test]
fn a_place_that_cannot_be_written_falls_back() {
    let places = Places::new();
    // The text can be written and the JSON cannot, as when a disk fills between the two.
    fs::create_dir(places.path("a.json")).unwrap();
    File::create(places.path("file")).unwrap();
    for (number, name) in (1..).zip(["file/a.txt", "file/below/", "a.txt", "/dev/full"]) {
        let saved = places.save(number, name);
        assert!(saved.fallback_reason.unwrap().contains(name) && saved.text.starts_with(&places.fallback));
        assert_eq!(job_in(&saved.text), format!("job{number}"));
    }
    assert_eq!((names(&places.output), names(&places.fallback).len()), (vec!["a.json".into(), "file".into()], 8));

    let error = save_in(&job(1), &places.path("file/a.txt"), false, &[places.path("gone")]).unwrap_err().to_string();
    assert!(error.contains("file/a.txt") && error.contains("gone"), "{error}");
}

#[test]
fn missing_directories_are_made() {
    let places = Places::new();
    for (name, text) in [("runs/large/a.txt", "runs/large/a.txt"), ("other/", "other/fpmpi_profile.txt")] {
        assert_eq!((places.save(1, name).fallback_reason, job_in(&places.path(text))), (None, "job1".into()));
    }
}

#[test]
fn a_directory_a_json_name_and_a_link_do_what_they_suggest() {
    let places = Places::new();
    assert_eq!(places.save(1, "").text, places.path(DEFAULT_NAME));
    let saved = places.save(2, "b.json");
    assert_eq!(
        (job_in(&saved.text), saved.text, saved.json),
        ("job2".into(), places.path("b.txt"), places.path("b.json"))
    );
    symlink("target.log", places.path("link.txt")).unwrap();
    assert_eq!(job_in(&places.save(3, "link.txt").text), "job3");
    assert!(places.path("link.txt").is_symlink() && places.path("target.log").is_file());
}

#[test]
fn devices_and_pipes_are_never_replaced_or_waited_for() {
    let places = Places::new();
    assert_eq!(places.save(1, "/dev/null").fallback_reason, None);
    assert_eq!(names(&places.fallback), [""; 0]);

    // This is what /dev/stdout is when the output goes to a log.
    fs::write(places.path("log"), "earlier\n").unwrap();
    let log = File::open(places.path("log")).unwrap();
    let saved = places.save(2, format!("/dev/fd/{}", log.as_raw_fd()));
    assert_eq!(fs::read_to_string(places.path("log")).unwrap(), format!("earlier\n{}", text_of(&job(2))));
    assert!(saved.json.starts_with(&places.fallback) && names(&places.fallback).len() == 1);

    assert!(Command::new("mkfifo").arg(places.path("pipe")).status().unwrap().success());
    assert_eq!(job_in(&places.save(3, "pipe").text), "job3");
    assert_eq!(names(&places.output), ["log", "pipe"]);
}

#[test]
fn only_a_jobs_own_files_are_replaced() {
    let places = Places::new();
    let text = places.save(1, DEFAULT_NAME).text;
    let mut changed = job(1);
    changed.job.command = vec!["changed".into()];
    assert_eq!((replace(&changed, &text).unwrap(), job_in(&text)), (true, "changed".into()));
    places.save(2, DEFAULT_NAME);
    assert_eq!((replace(&changed, &text).unwrap(), job_in(&text)), (false, "job2".into()));
    assert_eq!(names(&places.output).len(), 4);
}
