//! Places that cannot be written, and jobs that write to the same one.

use fpmpi_tests::{Figures, Job, Mpi, Outcome, Scratch, each_mpi, read_profile};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

/// Checks that a job of two barriers said why it could not write in `place`, and named where it wrote instead.
#[track_caller]
fn assert_saved_elsewhere(run: &Outcome, place: &str, cause: &str) {
    let warning = run.only_warning();
    assert!(run.status.success() && warning.contains(place) && warning.contains(cause), "{run}");
    let saved = fs::read_dir(run.scratch.temporary()).unwrap().map(|entry| entry.unwrap().path());
    let mut saved = saved.filter(|path| path.extension().is_some_and(|extension| extension == "txt"));
    let text = saved.find(|path| warning.contains(path.to_str().unwrap())).unwrap_or_else(|| panic!("{run}"));
    assert_eq!(read_profile(text.with_extension("json")).calls("MPI_Barrier"), 2);
    for private in [text.with_extension("json"), text] {
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{}", private.display());
    }
    assert!(run.files().iter().all(|name| name == place), "left behind: {:?}", run.files());
}

fn on_full_disk(mpi: &Mpi) -> Job {
    let job = mpi.script(2, "barrier").preload(mpi.build("support/full_disk.c").without_mpi().shared().finish());
    fs::create_dir(job.scratch().work().join("full")).unwrap();
    job
}

/// A job whose ranks start under `ulimit -f`. The MPIs themselves must then do without files of shared memory.
fn limited(mpi: &Mpi, kb: u32, steps: &str) -> Job {
    let job = mpi.job("bash", 2).args(["-c", &format!("ulimit -f {kb}; exec \"$0\" {steps}")]);
    let job = job.arg(mpi.compile("script.c")).env("OMPI_MCA_btl", "self,tcp").env("PMIX_MCA_gds", "hash");
    job.env("MPIR_CVAR_NOLOCAL", "1").env("UCX_TLS", "self,sysv")
}

each_mpi! {
    fn a_missing_directory_is_made(mpi) {
        let run = mpi.script(2, "barrier").env("FPMPI_FILENAME", "runs/large/a.txt").run_unharmed();
        assert_eq!(run.files(), ["runs/large/a.json", "runs/large/a.txt"]);
        assert_eq!(read_profile(run.path("runs/large/a.json")).calls("MPI_Barrier"), 2);
    }

    fn a_read_only_directory_sends_the_profile_elsewhere(mpi) {
        let job = mpi.script(2, "drop_capabilities barrier").env("MPI_PROFILE_DIR", "locked");
        let locked = job.scratch().work().join("locked");
        fs::create_dir(&locked).unwrap();
        fs::set_permissions(&locked, Permissions::from_mode(0o555)).unwrap();
        assert_saved_elsewhere(&job.compare(), "locked", "Permission denied");
    }

    fn a_full_disk_sends_the_profile_elsewhere(mpi) {
        assert_saved_elsewhere(&on_full_disk(mpi).env("MPI_PROFILE_DIR", "full").compare(), "full", "No space left");
    }

    fn a_job_is_profiled_without_room_for_its_ledgers(mpi) {
        for directory in ["full", "missing/below"] {
            let job = on_full_disk(mpi);
            let directory = job.scratch().work().join(directory);
            assert_eq!(job.env("FPMPI_LEDGER_DIR", directory).run_with_warnings().profile().calls("MPI_Barrier"), 2);
        }
    }

    fn a_file_size_limit_that_the_report_fits_costs_nothing(mpi) {
        let run = limited(mpi, 32, "allreduce pcontrol 2 repeat 2000 barrier say done").compare();
        assert!(run.status.success(), "{run}");
        assert_eq!(run.profile().calls("MPI_Barrier"), 4000);
    }

    fn a_file_size_limit_that_nothing_fits_does_not_kill_the_job(mpi) {
        let steps = "allreduce pcontrol 2 barrier say done";
        // From the start, or set once the ledger is made.
        for job in [limited(mpi, 1, steps), mpi.script(2, &format!("limit_files 1024 {steps}"))] {
            let run = job.compare();
            assert!(run.status.success() && run.warnings().concat().contains("too large"), "{run}");
            assert_eq!(run.files(), [""; 0]);
        }
    }

    fn twenty_jobs_that_end_together_leave_twenty_whole_profiles(mpi) {
        let shared = Scratch::default();
        let start = |barriers| {
            let job = mpi.script(1, &format!("repeat {barriers} barrier say ready await_file go"));
            job.launcher_args(["-wdir".as_ref(), shared.work().as_os_str()])
                .env("FPMPI_LEDGER_DIR", shared.ledgers())
                .start()
        };
        let mut jobs: Vec<_> = (1..=20).map(start).collect();
for job in jobs.iter_mut() { job.wait_for_output("ready", 1); }
        fs::write(shared.work().join("go"), "").unwrap();
        for run in jobs.into_iter().map(|job| job.wait()) {
            assert!(run.status.success() && run.stderr.is_empty(), "{run}");
        }

        let stems = (1..20).map(|number| format!("fpmpi_profile.{number}")).chain(["fpmpi_profile".into()]);
        let barriers = |stem: String| {
            assert!(shared.work().join(format!("{stem}.txt")).exists(), "{:?}", shared.files());
            read_profile(shared.work().join(stem + ".json")).calls("MPI_Barrier")
        };
        let mut barriers: Vec<_> = stems.map(barriers).collect();
        barriers.sort_unstable();
        assert_eq!((barriers, shared.files().len()), ((1..=20).collect(), 41));
    }
}
