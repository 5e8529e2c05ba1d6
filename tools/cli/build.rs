//! Builds the files that the command embeds: the profiler library, and the small files that relinking needs.
//!
//! Stable Cargo cannot depend on another package's shared library, so a second Cargo builds it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// Names a directory that holds `libfpmpi.so` and `libfpmpi.a`, to be embedded in place of a new build.
const PREBUILT: &str = "LIBFPMPI_DIR";

const SHARED: &str = "libfpmpi.so";
const STATIC: &str = "libfpmpi.a";
const STATIC_MPI: &str = "static-mpi.options";

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    // Clippy has its own run of this script and links nothing, so it need not wait for the library.
    if cfg!(clippy) {
        for name in ["libfpmpi.so.gz", "libfpmpi.a.gz", "stub.so", "keep.o", STATIC_MPI] {
            fs::write(out.join(name), []).expect("OUT_DIR is writable");
        }
        return;
    }
    let libraries = match env::var_os(PREBUILT).filter(|directory| !directory.is_empty()) {
        Some(directory) => prebuilt(directory.into()),
        None => build_library(&out),
    };
    build_link_files(&libraries.join(SHARED), &out);
    compress_archive(&libraries.join(STATIC), &out);
    fs::copy(libraries.join(SHARED), out.join(SHARED)).expect("the library is built");
    run(Command::new("gzip").args(["--force", "--no-name"]).arg(out.join(SHARED)));
}

/// Over half of the archive is the bitcode and debug information of Rust's own libraries, which no C linker needs.
/// Build scripts are not optimised, so the gzip program is many times quicker here than a crate.
fn compress_archive(archive: &Path, out: &Path) {
    run(Command::new(tool("OBJCOPY", "objcopy"))
        .args(["--strip-debug", "--remove-section=.llvmbc", "--remove-section=.llvmcmd"])
        .arg(archive)
        .arg(out.join(STATIC)));
    run(Command::new("gzip").args(["--force", "--no-name"]).arg(out.join(STATIC)));
}

fn prebuilt(directory: PathBuf) -> PathBuf {
    assert!(directory.is_absolute(), "{PREBUILT} must be an absolute path, not {}", directory.display());
    for library in [SHARED, STATIC].map(|name| directory.join(name)) {
        assert!(library.is_file(), "{PREBUILT} is set, but {} is missing", library.display());
        watch(&library);
    }
    directory
}

fn build_library(out: &Path) -> PathBuf {
    let root = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    // The outer Cargo has locked its own directory. This one lies beside `debug` and `release`, which share it.
    let profile_directory = out.ancestors().find(|path| path.ends_with("build")).and_then(Path::parent);
    let target_directory = profile_directory.and_then(Path::parent).unwrap_or(out).join("embedded");
    let target = variable("TARGET");
    run(Command::new(variable("CARGO"))
        .args(["build", "--release", "--lib", "--package", "fpmpi", "--target"])
        .arg(&target)
        .arg("--target-dir")
        .arg(&target_directory)
        .env("CARGO_BUILD_BUILD_DIR", &target_directory)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .current_dir(&root));
    let libraries = target_directory.join(target).join("release");

    // Cargo lists the library's sources as a rule for Make, but leaves the manifests out.
    let rule = fs::read_to_string(libraries.join("libfpmpi.d")).expect("Cargo writes libfpmpi.d");
    for source in rule.replace("\\ ", "\0").split_whitespace().filter(|word| !word.ends_with(':')) {
        let source = root.join(source.replace('\0', " "));
        // Generated files are newer than this run, and would always cause a second one.
        if !source.starts_with(&target_directory) {
            watch(&source);
        }
    }
    for manifest in ["Cargo.toml", "Cargo.lock", "profile/Cargo.toml"] {
        watch(&root.join(manifest));
    }
    libraries
}

/// A program that is linked with the real library finds all of MPI in it, so `--as-needed` drops libmpi. It is linked
/// with `stub.so` instead, which has the library's soname and only its own functions, and with `keep.o`, whose use of
/// one of them keeps the library from being dropped in turn.
fn build_link_files(library: &Path, out: &Path) {
    let symbols = run(Command::new(tool("NM", "nm")).args(["-D", "--defined-only", "-P"]).arg(library));
    let names = symbols.lines().filter_map(|line| line.split([' ', '@']).next());
    let stub: String = names
        .clone()
        .filter(|name| name.starts_with("fpmpi_"))
        .map(|name| format!("void {name}(void) {{}}\n"))
        .collect();
    assert!(stub.contains(" fpmpi_anchor("), "{} does not export fpmpi_anchor", library.display());
    fs::write(out.join("stub.c"), stub).expect("OUT_DIR is writable");
    fs::write(out.join(STATIC_MPI), static_mpi_options(library, names)).expect("OUT_DIR is writable");

    let compiler = || {
        let mut command = Command::new(tool("CC", "cc"));
        command.args(["-Wall", "-Wextra", "-Werror", "-O2", "-fPIC"]);
        command
    };
    run(compiler()
        .args(["-shared", "-nostdlib", "-Wl,-soname,libfpmpi.so.1", "stub.c", "-o", "stub.so"])
        .current_dir(out));
    watch(Path::new("link/keep.c"));
    run(compiler().args(["-c", "link/keep.c", "-o"]).arg(out.join("keep.o")));
}

/// The linker's options for a program that holds both the library and its MPI.
///
/// - The library comes first and keeps the plain names, also those that the MPI's `mpi_f08` does not make weak.
/// - It finds the MPI's routines at run time by their profiling names, so those are linked in and exported. A name
///   that this MPI lacks stays undefined, which does no harm while nothing calls it.
/// - The Fortran bindings' calls to C are wrapped, since they have no slots to be set at run time.
fn static_mpi_options<'a>(library: &Path, exports: impl Iterator<Item = &'a str>) -> String {
    let mut options = String::from(
        "--allow-multiple-definition --whole-archive -l:libfpmpi.a --no-whole-archive -lm -ldl -lpthread\n\
         --export-dynamic-symbol=PMPI* --export-dynamic-symbol=pmpi*\n",
    );
    for name in exports {
        let is_c = name.starts_with("MPI") && name.contains(char::is_lowercase);
        if is_c && name != "MPI_Pcontrol" {
            options += &format!("--wrap={name} --wrap=P{name}\n");
        } else if let Some(rest) = name.strip_prefix("mpi_").filter(|rest| rest.ends_with('_')) {
            options += &format!("--undefined=pmpi_{rest} --undefined=pmpir_{rest}\n");
        }
    }
    // The library holds each name that it looks up as a C string.
    let bytes = fs::read(library).expect("the library is readable");
    for text in bytes.split(|byte| *byte == 0) {
        let name = text.windows(4).rposition(|start| start == b"PMPI").and_then(|at| str::from_utf8(&text[at..]).ok());
        if let Some(name) = name.filter(|name| name.chars().all(|letter| letter == '_' || letter.is_alphanumeric())) {
            options += &format!("--undefined={name}\n");
        }
    }
    options
}

fn tool(setting: &str, default: &str) -> OsString {
    println!("cargo::rerun-if-env-changed={setting}");
    env::var_os(setting).unwrap_or(default.into())
}

fn run(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8_lossy(&output.stdout).into()
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn variable(name: &str) -> OsString {
    env::var_os(name).unwrap_or_else(|| panic!("Cargo sets {name}"))
}
