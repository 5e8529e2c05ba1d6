//! Call sites: merged across ranks, and named in each language and each state of a program's files.

use crate::{assert_holds, fpmpi, line_of, tool, under_run};
use fpmpi_tests::model::Location;
use fpmpi_tests::{Family, Figures, Job, Mpi, Outcome, Profile, each_mpi, root};
use std::fs;
use std::path::Path;

/// The one site of `routine`, at which both ranks called it.
#[track_caller]
fn site<'a>(profile: &'a Profile, routine: &str) -> &'a Location {
    let [site] = profile.sites_of(routine)[..] else { panic!("{routine} has not one site: {:#?}", profile.sites) };
    assert!(site.calls.min > 0 && site.calls.sum == 2 * site.calls.min, "{site:?}");
    &site.location
}

#[track_caller]
fn assert_at(location: &Location, function: &str, file: &str, label: &str) {
    let found = (location.function.as_deref(), location.file.as_deref().map(Path::new), location.line);
    assert_eq!(found, (Some(function), Some(&*root().join("c_tests/jobs").join(file)), Some(line_of(file, label))));
}

/// sites.c and its plug-in, optimised and position-independent, as `app` and `plugin.so` in the job's directory.
fn copied_job(mpi: &Mpi, flag: &str) -> Job {
    let job = mpi.job("./app", 2).arg("./plugin.so");
    let program = mpi.build("jobs/sites.c").flag("-O2").flag("-fPIE").flag(flag).link("-pie").link("-ldl").finish();
    let plugin = mpi.build("jobs/plugin.c").flag("-O2").flag("-fno-toplevel-reorder").flag(flag).shared().finish();
    tool(job.scratch(), &[&"cp", &program, &"app"]);
    tool(job.scratch(), &[&"cp", &plugin, &"plugin.so"]);
    job
}

fn reported(report: Job) -> (Profile, Outcome) {
    let outcome = report.args(["report", "--format", "json"]).run_with_warnings();
    (serde_json::from_str(&outcome.stdout).unwrap(), outcome)
}

each_mpi! {
    fn optimised_code_and_a_closed_library_have_lines(mpi) {
        let profile = under_run(copied_job(mpi, "-g")).run_with_warnings().profile();
        assert_eq!(profile.sites.len(), 6);
        assert_at(site(&profile, "MPI_Barrier"), "main", "sites.c", "barrier");
        assert_at(site(&profile, "MPI_Bcast"), "wrapped_broadcast", "sites.c", "wrapper");
        assert_at(site(&profile, "MPI_Scan"), "plugin_work", "plugin.c", "exported");
        assert_at(site(&profile, "MPI_Exscan"), "hidden_work", "plugin.c", "hidden");
        let inlined = site(&profile, "MPI_Allreduce");
        assert_at(inlined, "inlined_sum", "sites.c", "inlined");
        let callers: Vec<_> = inlined.inlined_in.iter().map(|frame| (frame.function.as_deref(), frame.line)).collect();
        assert_eq!(callers, [(Some("main"), Some(line_of("sites.c", "inliner")))]);
        let origin = profile.communicators.iter().find_map(|row| row.origin_location.as_ref());
        assert_at(origin.unwrap(), "main", "sites.c", "dup");
    }

    fn stripped_files_give_module_offset_and_no_wrong_name(mpi) {
        let job = copied_job(mpi, "-g");
        tool(job.scratch(), &[&"cp", &"app", &"app.whole"]);
        tool(job.scratch(), &[&"strip", &"app", &"plugin.so"]);
        let run = under_run(job).run_with_warnings();
        let profile = run.profile();
        assert_eq!(site(&profile, "MPI_Scan").function.as_deref(), Some("plugin_work"));
        for (routine, module) in [("MPI_Exscan", "plugin.so"), ("MPI_Barrier", "app")] {
            let location = site(&profile, routine);
            assert_eq!((&location.function, location.line), (&None, None));
            assert_eq!(Path::new(location.module.as_ref().unwrap()), run.path(module));
        }
        let call = format!("{:#x}", site(&profile, "MPI_Barrier").offset - 1);
        assert_holds(&tool(&run.scratch, &[&"addr2line", &"-e", &"app.whole", &call]), &crate::place("sites.c", "barrier"));
    }

    fn fortran_names_are_demangled(mpi) {
        let profile = under_run(mpi.job(mpi.compile("jobs/names.f90"), 2)).run_with_warnings().profile();
        assert_at(site(&profile, "MPI_Barrier"), "solver::step", "names.f90", "call");
        assert_at(site(&profile, "MPI_Bcast"), "share", "names.f90", "external");
    }

    fn cxx_names_are_demangled(mpi) {
        let profile = under_run(mpi.job(mpi.compile("jobs/names.cc"), 2)).run_with_warnings().profile();
        assert_at(site(&profile, "MPI_Barrier"), "grid::Halo<double>::swap(int)", "names.cc", "call");
    }

    fn rust_names_are_demangled(mpi) {
        let job = mpi.job("./names", 2);
        let linker = format!("-Clinker={}", mpi.cc.display());
        let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
        let mangling = if mpi.family == Family::Mpich { "-Csymbol-mangling-version=v0" } else { "-Copt-level=1" };
        let source = root().join("c_tests/jobs/names.rs");
        tool(job.scratch(), &[&rustc, &"--edition=2024", &"-g", &"-Dwarnings", &linker, &mangling, &source]);
        let profile = under_run(job).run_with_warnings().profile();
        assert_at(site(&profile, "MPI_Waitall"), "names::solver::step", "names.rs", "call");
    }
}

#[test]
fn separate_debug_files_are_found_by_link_and_by_build_id() {
    let job = copied_job(&Mpi::mpich(), "-g");
    let split = "mkdir .debug && objcopy --only-keep-debug app .debug/app.dbg && strip app && \
                 objcopy --add-gnu-debuglink=.debug/app.dbg app && \
                 objcopy --only-keep-debug --compress-debug-sections plugin.so plugin.dbg && strip plugin.so";
    tool(job.scratch(), &[&"sh", &"-c", &split]);
    let run = job.run();
    let id = site(&run.profile(), "MPI_Exscan").build_id.clone().unwrap();
    let directory = run.path(format!("debug/.build-id/{}", &id[..2]));
    fs::create_dir_all(&directory).unwrap();
    fs::rename(run.path("plugin.dbg"), directory.join(format!("{}.debug", &id[2..]))).unwrap();
    fs::remove_file(run.path("plugin.so")).unwrap();

    let (profile, _) = reported(fpmpi(&run.scratch, &[]).env("DEBUG_FILE_DIRECTORY", run.path("debug")));
    assert_at(site(&profile, "MPI_Barrier"), "main", "sites.c", "barrier");
    assert_at(site(&profile, "MPI_Exscan"), "hidden_work", "plugin.c", "hidden");

    fs::copy(directory.join(format!("{}.debug", &id[2..])), run.path(".debug/app.dbg")).unwrap();
    assert_eq!(site(&reported(fpmpi(&run.scratch, &[])).0, "MPI_Barrier").line, None);
}

#[test]
fn a_rebuilt_program_gives_no_lines() {
    let mpi = Mpi::mpich();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let run = copied_job(&mpi, build_id).run();
        assert_at(site(&reported(fpmpi(&run.scratch, &[])).0, "MPI_Barrier"), "main", "sites.c", "barrier");

        fs::copy(mpi.build("jobs/sites.c").flag(build_id).link("-ldl").finish(), run.path("app")).unwrap();
        tool(&run.scratch, &[&"touch", &"-d", &"1 minute", &"app"]);
        let (profile, report) = reported(fpmpi(&run.scratch, &[]));
        assert_eq!(site(&profile, "MPI_Barrier").line, None);
        assert_at(site(&profile, "MPI_Exscan"), "hidden_work", "plugin.c", "hidden");
        assert_holds(report.only_warning(), "app has changed since the job ran");
    }
}

/// As `srun --bcast` does, the launcher runs a copy under another name and removes it.
#[test]
fn a_staged_copy_is_named_from_its_original_or_else_is_said_to_be_missing() {
    let mpi = Mpi::mpich();
    let job = copied_job(&mpi, "-g");
    tool(job.scratch(), &[&"sh", &"-c", &"mkdir build && mv app build/solver"]);
    let stage = r#"cp "$0" "$TMPDIR/staged" && "$@"; rm "$TMPDIR/staged""#;
    let staged = mpi.job(job.scratch().temporary().join("staged"), 2).arg("./plugin.so").in_scratch(job.scratch());
    let run = under_run(staged.clone()).prefix(["sh", "-c", stage, "build/solver"]).run_with_warnings();
    assert_at(site(&run.profile(), "MPI_Barrier"), "main", "sites.c", "barrier");
    assert_eq!(run.only_warning(), "fpmpi: the profile is in fpmpi_profile.txt");

    staged.prefix(["sh", "-c", stage, "build/solver"]).run();
    let (profile, report) = reported(fpmpi(&run.scratch, &[]));
    assert_eq!(site(&profile, "MPI_Barrier").line, None);
    assert_holds(report.only_warning(), "/staged for source lines");
    fs::rename(run.path("build/solver"), run.path("any name")).unwrap();
    assert_at(site(&reported(fpmpi(&run.scratch, &[])).0, "MPI_Barrier"), "main", "sites.c", "barrier");
}

#[test]
fn lammps_sites_are_merged_and_demangled() {
    let job = Mpi::openmpi().job("lmp", 4).args(["-log", "none", "-in", "/usr/share/lammps/examples/melt/in.melt"]);
    let profile = under_run(job).run_with_warnings().profile();
    let unnamed: Vec<_> = profile.sites.iter().filter(|site| site.location.function.is_none()).collect();
    // Debian strips LAMMPS, which takes the names of `main` and of one static function.
    assert!(unnamed.len() * 8 < profile.sites.len(), "of {}: {unnamed:#?}", profile.sites.len());
    for site in &profile.sites {
        assert!(!site.location.module.as_ref().unwrap().contains("libfpmpi"), "{site:?}");
        assert!(!site.location.function.as_ref().is_some_and(|name| name.starts_with("_Z")), "{site:?}");
    }
    let sends = profile.sites_of("MPI_Send");
    let forward =
        sends.iter().find(|site| site.location.function.as_deref() == Some("LAMMPS_NS::CommBrick::forward_comm(int)"));
    let calls = forward.unwrap_or_else(|| panic!("{sends:#?}")).calls;
    assert_eq!((calls.min, calls.max, calls.sum), (952, 952, 4 * 952));
}
