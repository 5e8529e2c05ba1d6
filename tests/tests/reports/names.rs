//! The names that reports give to the code of real compilers.

use crate::fpmpi;
use fpmpi_tests::{Job, Mpi, Outcome, root};
use std::path::Path;

/// The text report of a job, once its places have their names.
fn named_text(run: &Outcome) -> String {
    fpmpi(run, &["report", "--output", "named.json"]);
    let text = fpmpi(run, &["report", "named.json", "--format", "text"]);
    let story = &text[text.find("\nWhere the time went\n").unwrap()..];
    assert_eq!(story.lines().find(|line| line.chars().count() > 120), None);
    story.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `sampled` are the names that only the kernel's samples can give.
#[track_caller]
fn assert_names(mpi: &Mpi, program: &Path, called: &[&str], sampled: &[&str], absent: &[&str]) {
    let run = mpi.job(program, 2).run();
    let (text, has_samples) = (named_text(&run), !run.profile().code.functions.is_empty());
    for name in called.iter().chain(sampled.iter().filter(|_| has_samples)) {
        assert!(text.contains(name), "no {name}: {text}");
    }
    for name in absent {
        assert!(!text.contains(name), "{name}: {text}");
    }
}

fn assert_names_of_templates(mpi: &Mpi, program: &Path) {
    let kernels = ["for_all<lambda in Ocean::advect>", "for_all<lambda in Ocean::diffuse>"];
    let absent = ["basic_string", "anonymous", "operator", "_M_invoke"];
    assert_names(mpi, program, &["MPI_Allreduce at templates.cpp:32"], &kernels, &absent);
}

fn assert_names_of_regions(mpi: &Mpi, program: &Path) {
    let absent = ["GOMP", "libgomp", "libomp", "_omp_fn", "outlined", "__kmp"];
    assert_names(mpi, program, &["MPI_Allreduce at regions.c:"], &["OpenMP region in conduct"], &absent);
}

#[test]
fn templates_lambdas_and_openmp_regions_of_gcc() {
    let mpi = Mpi::mpich();
    assert_names_of_templates(&mpi, &mpi.build("names/templates.cpp").flag("-O2").finish());
    assert_names_of_regions(&mpi, &mpi.build("names/regions.c").flag("-O2").flag("-fopenmp").finish());
}

#[test]
fn a_contained_procedure_and_the_program_of_gfortran() {
    let mpi = Mpi::openmpi();
    let program = mpi.build("names/contained.f90").flag("-O1").flag("-fno-inline").finish();
    assert_names(
        &mpi,
        &program,
        &["tides", "MPI_Allreduce at contained.f90:"],
        &[" stir"],
        &["stir.", "MAIN__", "_MOD_"],
    );
}

#[test]
#[ignore = "needs clang and its OpenMP runtime"]
fn templates_lambdas_and_openmp_regions_of_clang() {
    let (mpi, directory) = (Mpi::mpich(), tempfile::tempdir().unwrap());
    let build = |wrapper: &Path, compiler: &str, source: &str| {
        let (source, program) = (root().join("c_tests/names").join(source), directory.path().join("program"));
        Job::command(wrapper).args([compiler, "-g", "-O2", "-fopenmp", "-o"]).args([&program, &source]).run();
        program
    };
    assert_names_of_templates(&mpi, &build(&mpi.cxx, "-cxx=clang++", "templates.cpp"));
    assert_names_of_regions(&mpi, &build(&mpi.cc, "-cc=clang", "regions.c"));
}
