//! The Rust ports must give the figures of the C programs.

use fpmpi_tests::{Mpi, each_mpi, known, root, target_directory};
use rustix::fs::{FlockOperation, flock};
use std::fs::{self, File};
use std::process::Command;
use tempfile::TempDir;

/// Builds the ports, and gives a directory with copies of them.
fn build(mpi: &Mpi) -> TempDir {
    // The MPIs share a target directory, to build bindgen once. Cargo does not see that mpi-sys depends on MPICC.
    let target = target_directory().join("ports");
    fs::create_dir_all(&target).unwrap();
    let lock = File::create(target.join("one-mpi-at-a-time")).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();
    for args in [&["clean", "--package", "mpi-sys"][..], &["build", "--locked"]] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root().join("c_tests/rust")).args(args).arg("--target-dir").arg(&target);
        let output = cargo.env("MPICC", &mpi.cc).env_remove("MPI_PKG_CONFIG").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let copies = tempfile::tempdir_in(&target).unwrap();
    for name in ["all_pair", "cannon", "fft"] {
        // Not a copy of the bytes: a file cannot be run while a process forked by another test has it open for writing.
        fs::hard_link(target.join("debug").join(name), copies.path().join(name)).unwrap();
    }
    copies
}

each_mpi! {
    fn the_ports_agree_with_the_c_programs(mpi) {
        let ports = build(mpi);
        let job = |name, ranks| mpi.job(ports.path().join(name), ranks);
        known::all_pair(&job("all_pair", 2).run());
        known::cannon(&job("cannon", 9).run());
        for case in &known::FFT_CASES {
            known::fft(&job("fft", case.ranks).args(case.args).run(), case);
        }
    }
}
