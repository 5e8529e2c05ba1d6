//! The static library inside a program, with a shared MPI and with a static one.

use crate::install::install;
use fpmpi_tests::{Build, Figures, Job, Mpi, Scratch, command, each_mpi, known};
use std::path::Path;

/// Links as docs/installing.md says, with Debian's static MPICH.
fn with_static_mpich(build: Build<'_>, prefix: &Path, archives: &[&str]) -> Job {
    let query = Job::command("pkg-config").args(["--libs", "fpmpi-static-mpi"]);
    let flags = query.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")).run().stdout;
    let words = flags.split_whitespace().chain(archives.iter().copied()).chain(["-lhwloc", "-lucp", "-lucs"]);
    let program = words.fold(build, Build::link).finish();
    let needed = Job::command("readelf").arg("-d").arg(&program).run().stdout;
    assert!(!needed.contains("libmpich") && !needed.contains("libfpmpi"), "{needed}");
    Mpi::mpich().job(program, 2).unprofiled()
}

#[test]
fn a_static_mpi_is_profiled_from_c() {
    let (mpi, scratch) = (Mpi::mpich(), Scratch::default());
    let job = with_static_mpich(mpi.build("all_pair.c"), &install(command(), &scratch, "prefix"), &["-l:libmpich.a"]);
    known::all_pair(&job.run());
}

#[test]
fn a_static_mpi_is_profiled_from_fortran() {
    let (mpi, scratch) = (Mpi::mpich(), Scratch::default());
    let prefix = install(command(), &scratch, "prefix");
    for binding in ["-DUSE_MPI", "-DUSE_MPI_F08"] {
        let build = mpi.build("fortran/binding.F90").source("fortran/traffic.F90").source("fortran/sends.F90");
        let build = [binding, "-O0", "-w"].into_iter().fold(build, Build::fortran_flag);
        let profile = with_static_mpich(build, &prefix, &["-l:libmpichfort.a", "-l:libmpich.a"]).run().profile();
        let calls = ["MPI_Send", "MPI_Irecv", "MPI_Irecv(posted)", "MPI_Wait"].map(|name| (name, 10));
        assert_eq!((profile.all_calls(), profile.edge_list()), (calls.into(), vec![(0, 1, 10, 4_000)]), "{binding}");
        for site in &profile.sites {
            let (module, call) = (site.location.module.as_ref().unwrap(), format!("{:#x}", site.location.offset - 1));
            let line = Job::command("addr2line").args(["-e", module, &call]).run().stdout;
            assert!(line.contains("traffic.F90:"), "{binding}: {} is placed at {line}", site.routine);
        }
    }
}

each_mpi! {
    fn counting_goes_on_after_a_longjmp_also_beside_a_preloaded_copy(mpi) {
        let scratch = Scratch::default();
        let archive = install(command(), &scratch, "prefix").join("lib/libfpmpi.a");
        let build = mpi.build("faults/errors.cpp").link("-Wl,--whole-archive").link(archive);
        let job = mpi.job(build.link("-Wl,--no-whole-archive,--no-as-needed").finish(), 2).arg("jumped");
        for job in [job.clone().unprofiled().in_scratch(&Scratch::default()), job] {
            let run = job.run();
            assert_eq!((run.profile().calls("MPI_Barrier"), run.files().len()), (6, 2));
        }
    }
}
