//! The library and the command under test, built when a test first asks for them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ lies in the checkout")
}

/// Cargo's target directory.
pub fn target_directory() -> PathBuf {
    let test = env::current_exe().expect("the test's own path");
    test.ancestors().nth(3).expect("a test lies in TARGET/PROFILE/deps").to_owned()
}

/// The release build of libfpmpi.so, or the file that `TEST_FPMPI_LIBRARY` names.
pub fn library() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        chosen("TEST_FPMPI_LIBRARY").unwrap_or_else(|| release(&mut cargo_build("fpmpi"), "libfpmpi.so"))
    });
    &PATH
}

/// The release build of the `fpmpi` command, or the file that `TEST_FPMPI_COMMAND` names.
pub fn command() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        chosen("TEST_FPMPI_COMMAND").unwrap_or_else(|| {
            // The command embeds the library under test, and not a second build of it.
            let libraries = library().parent().expect("a file lies in a directory");
            release(cargo_build("fpmpi-cli").env("LIBFPMPI_DIR", libraries), "fpmpi")
        })
    });
    &PATH
}

/// A debug build of libfpmpi.so as processors without assembly of their own get it.
pub fn portable_library() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        // With these targets, dependencies have the features that `cargo test --workspace` has just built them with.
        let targets = ["build", "--workspace", "--lib", "--examples", "--features", "fpmpi/portable", "--target-dir"];
        succeed(Command::new(env!("CARGO")).current_dir(root()).args(targets).arg(target_directory()));
        target_directory().join("debug/libfpmpi.so")
    });
    &PATH
}

fn chosen(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(root().join(&path).canonicalize().unwrap_or_else(|error| panic!("{variable}={path:?}: {error}")))
}

fn cargo_build(package: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(root())
        .args(["build", "--release", "--package", package, "--target-dir"])
        .arg(target_directory());
    cargo
}

fn release(cargo: &mut Command, file: &str) -> PathBuf {
    succeed(cargo);
    target_directory().join("release").join(file)
}

/// Runs a build tool, and shows what it said if it fails.
pub(crate) fn succeed(tool: &mut Command) {
    let output =
        tool.output().unwrap_or_else(|error| panic!("{tool:?}: {error}; tools/setup installs what tests need"));
    assert!(output.status.success(), "{tool:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}
