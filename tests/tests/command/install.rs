//! `fpmpi install`, the tarball and `cargo install`, used from outside the checkout.

use crate::{assert_holds, fpmpi, tool};
use fpmpi_tests::{Figures, Job, Mpi, Outcome, Scratch, command, each_mpi, root};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Installs with `fpmpi`, which can find no other program to help it.
pub fn install(fpmpi: &Path, scratch: &Scratch, prefix: &str) -> PathBuf {
    Job::command(fpmpi).args(["install", "--prefix", prefix]).env("PATH", "").in_scratch(scratch).run_with_warnings();
    scratch.work().join(prefix)
}

#[track_caller]
fn assert_relinked(run: &Outcome) {
    let profile = run.profile();
    assert_eq!(profile.all_calls(), [("MPI_Barrier", 6)].into());
    assert_eq!((profile.regions[0].name.as_str(), profile.regions[0].visits.sum), ("solve", 2));
}

/// Compiles c_tests/jobs/SOURCE with `before` and `after` around it, and runs it without a preload.
fn relink(mpi: &Mpi, source: &str, before: &[&OsStr], after: &[&OsStr], prefix: &Path) -> Outcome {
    let compiler = if source.ends_with(".c") { &mpi.cc } else { &mpi.fortran };
    let build = Job::command(compiler).args(["-Wl,--as-needed,--gc-sections", "-o", "app"]).args(before);
    let build = build.arg(root().join("c_tests/jobs").join(source)).args(after);
    let built = build.env("CPATH", prefix.join("include")).env("LIBRARY_PATH", prefix.join("lib")).run();
    mpi.job(built.path("app"), 2).unprofiled().env("LD_LIBRARY_PATH", prefix.join("lib")).run()
}

fn assert_profiles_and_relinks(prefix: &Path) {
    for mpi in [Mpi::openmpi(), Mpi::mpich()] {
        let job = mpi.job(mpi.compile("ring.c"), 2).unprofiled().env("XDG_CACHE_HOME", prefix.join("cache"));
        let run = job.prefix([prefix.join("bin/fpmpi")]).prefix(["run", "--"]).run_with_warnings();
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (2, 800, 800));
        for source in ["relinked.c", "relinked.f90"] {
            assert_relinked(&relink(&mpi, source, &[], &["-lfpmpi".as_ref()], prefix));
        }
    }
    let cached = fs::read_dir(prefix.join("cache/fpmpi")).into_iter().flatten();
    assert_eq!(cached.count(), 0, "the installed command preloads the installed library");
}

#[test]
fn the_tarball_profiles_and_relinks() {
    let scratch = Scratch::default();
    let tarball = tool(&scratch, &[&root().join("tools/package"), &"--command", &command(), &"."]);
    tool(&scratch, &[&"tar", &"-xf", &tarball.trim_end()]);
    assert_profiles_and_relinks(&scratch.work().join(tarball.trim_end().strip_suffix(".tar.gz").unwrap()));
}

/// It installs the last commit, not the working tree.
#[test]
#[ignore = "builds everything again, which takes minutes"]
fn cargo_install_from_git_profiles_and_relinks() {
    let scratch = Scratch::default();
    tool(&scratch, &[&"git", &"clone", &root(), &"clone"]);
    let url = format!("file://{}", scratch.work().join("clone").display());
    let cargo = Job::command(env!("CARGO")).args(["install", "--git", &url, "fpmpi-cli", "--root", "cargo"]);
    cargo.env("LIBFPMPI_DIR", "").in_scratch(&scratch).timeout(Duration::from_secs(3600)).run();
    let fpmpi = scratch.work().join("cargo/bin/fpmpi");
    for mpi in [Mpi::openmpi(), Mpi::mpich()] {
        let job = mpi.job(mpi.compile("ring.c"), 2).unprofiled().env("XDG_CACHE_HOME", scratch.temporary());
        let run = job.prefix([&fpmpi]).prefix(["run", "--"]).run_with_warnings();
        assert_eq!(run.profile().totals("MPI_Sendrecv"), (2, 800, 800));
    }
    assert_profiles_and_relinks(&install(&fpmpi, &scratch, "prefix"));
}

each_mpi! {
    fn the_library_may_come_first_or_be_static(mpi) {
        let scratch = Scratch::default();
        let prefix = install(command(), &scratch, "with space");
        assert_relinked(&relink(mpi, "relinked.c", &["-lfpmpi".as_ref()], &[], &prefix));
        let after = ["-Wl,--whole-archive", "-l:libfpmpi.a", "-Wl,--no-whole-archive,--no-as-needed", "-lm"].map(OsStr::new);
        assert_relinked(&relink(mpi, "relinked.c", &[], &after, &prefix));
    }
}

#[test]
fn pkg_config_and_cmake_find_a_tree_that_has_moved() {
    let (mpi, scratch) = (Mpi::mpich(), Scratch::default());
    let prefix = scratch.work().join("moved");
    fs::rename(install(command(), &scratch, "first"), &prefix).unwrap();
    let sources = root().join("c_tests/jobs");

    let query = Job::command("pkg-config").args(["--cflags", "--libs", "fpmpi"]);
    let flags = query.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig")).run().stdout;
    Job::command(&mpi.cc).arg(sources.join("relinked.c")).args(flags.split_whitespace()).in_scratch(&scratch).run();
    assert_relinked(&mpi.job(scratch.work().join("a.out"), 2).unprofiled().run());

    let configure = Job::command("cmake").args(["-B", "build", "-DMPI_EXECUTABLE_SUFFIX=.mpich"]).arg(sources);
    configure.env("CMAKE_PREFIX_PATH", &prefix).in_scratch(&scratch).run();
    tool(&scratch, &[&"cmake", &"--build", &"build"]);
    assert_relinked(&mpi.job(scratch.work().join("build/relinked"), 2).unprofiled().run());
}

#[test]
fn the_installed_command_can_reinstall_itself_and_documents_its_options() {
    let scratch = Scratch::default();
    let prefix = install(&install(command(), &scratch, "prefix").join("bin/fpmpi"), &scratch, "prefix");
    assert_holds(&fs::read_to_string(prefix.join("share/man/man1/fpmpi.1")).unwrap(), "fpmpi\\-recover(1)");
    assert_holds(&fs::read_to_string(prefix.join("share/man/man1/fpmpi-run.1")).unwrap(), "\\-\\-library");
    let complete = "source prefix/share/bash-completion/completions/fpmpi; COMP_WORDS=(fpmpi recover --co); \
                    COMP_CWORD=2; _fpmpi fpmpi --co recover; echo $COMPREPLY";
    assert_eq!(tool(&scratch, &[&"bash", &"-c", &complete]), "--collect\n");
}

#[test]
fn a_prefix_that_cannot_be_written_is_named() {
    let refused = fpmpi(&Scratch::default(), &["install", "--prefix", "/dev/null/opt"]).outcome();
    assert_eq!(refused.status.code(), Some(1));
    assert_holds(refused.only_warning(), "cannot write /dev/null/opt/");
}

#[test]
fn the_command_is_at_most_20_mib() {
    let bytes = command().metadata().unwrap().len();
    assert!(bytes <= 20 << 20, "it has {bytes} bytes");
}
