//! The right figures of the Fortran programs, for any MPI and binding.

use super::binding::Binding;
use super::sites::assert_sites_are_the_callers;
use fpmpi_tests::{Build, Figures, Job, Mpi, Profile, known, library};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

/// A job of a program that is linked with the library, and has no preload.
fn relinked(mpi: &Mpi, build: Build) -> Job {
    let job = mpi.job(build.link("-Wl,--no-as-needed").link(library()).finish(), 2).unprofiled();
    let directory = job.scratch().temporary();
    symlink(library(), directory.join("libfpmpi.so.1")).expect("a link under the library's soname");
    job.env("LD_LIBRARY_PATH", directory)
}

#[track_caller]
fn assert_calls(profile: &Profile, calls: &[(&str, u64)]) {
    assert_eq!(profile.all_calls(), BTreeMap::from_iter(calls.iter().copied()));
    assert_sites_are_the_callers(profile);
}

/// The job of traffic.F90 or traffic.c.
#[track_caller]
fn assert_ten_sends(job: &Job) {
    let profile = job.run().profile();
    assert_calls(&profile, &[("MPI_Send", 10), ("MPI_Irecv", 10), ("MPI_Irecv(posted)", 10), ("MPI_Wait", 10)]);
    assert_eq!(profile.totals("MPI_Send"), (10, 4_000, 0));
    assert_eq!(profile.totals("MPI_Irecv"), (10, 0, 4_000));
    assert_eq!(profile.edge_list(), [(0, 1, 10, 4_000)]);
    assert!(profile.complete);
}

pub fn alone(mpi: &Mpi, binding: Binding) {
    let build = binding.build(mpi, &["traffic.F90", "sends.F90"]);
    assert_ten_sends(&mpi.job(build.clone().finish(), 2));
    assert_ten_sends(&relinked(mpi, build));
}

pub fn mixed_with_c(mpi: &Mpi, binding: Binding) {
    let build = binding.build(mpi, &["traffic.F90", "traffic.c", "../python/host.c"]).link("-rdynamic");
    let program = build.clone().finish();
    assert_ten_sends(&mpi.job(&program, 2).args(["fortran_init_thread", "c_traffic", "fortran_finalize"]));
    assert_ten_sends(&mpi.job(&program, 2).args(["c_init", "fortran_traffic", "c_finalize"]));
    assert_ten_sends(&relinked(mpi, build.clone()).args(["fortran_init", "c_traffic", "c_finalize"]));
    assert_ten_sends(&relinked(mpi, build).args(["c_init", "fortran_traffic", "fortran_finalize"]));
}

/// The MPI's Fortran libraries arrive with the plug-in, in its local scope.
pub fn loaded_after_init(mpi: &Mpi, binding: Binding) {
    let plug_in = binding.build(mpi, &["traffic.F90"]).shared().finish();
    let host = mpi.build("python/host.c").source("fortran/traffic.c").link("-rdynamic").finish();
    assert_ten_sends(&mpi.job(host, 2).arg("c_init").arg(plug_in).args(["fortran_traffic", "c_finalize"]));
}

pub fn sentinels(mpi: &Mpi, binding: Binding) {
    let run = mpi.job(binding.build(mpi, &["sentinels.F90"]).finish(), 2).run_unharmed();
    assert_eq!(run.stdout.matches("index ").count(), 2);
    let written = [0_i32, 0, 0, 1, 1, 1].map(i32::to_ne_bytes).concat();
    assert_eq!(fs::read(run.path("padded name")).ok(), Some(written), "{:?}", run.files());

    let profile = run.profile();
    // Only mpi_f08 can send an array section as it is; it has 4 integers.
    let sections = u64::from(binding == Binding::UseMpiF08);
    let rows = [
        ("MPI_Allreduce", (2, 40, 40)),
        ("MPI_Allgather", (2, 24, 48)),
        ("MPI_Bcast", (2, 28, 28)),
        ("MPI_Isend", (2, 88, 0)),
        ("MPI_Ssend", (2, 72, 0)),
        ("MPI_Send", (2 + sections, 16 + 16 * sections, 0)),
        ("MPI_Recv", (2 + sections, 0, 88 + 16 * sections)),
        ("MPI_Irecv", (4, 0, 88)),
        ("MPI_Irecv(posted)", (4, 0, 320)),
        ("MPI_File_write_at", (2, 24, 0)),
    ];
    for (routine, totals) in rows {
        assert_eq!(profile.totals(routine), totals, "{routine}");
    }
    let once = ["MPI_Waitall", "MPI_Waitany", "MPI_Comm_dup", "MPI_Comm_free", "MPI_Barrier", "MPI_File_open"];
    let calls = rows.map(|(routine, totals)| (routine, totals.0));
    assert_calls(&profile, &[&calls[..], &once.map(|routine| (routine, 2)), &[("MPI_File_close", 2)]].concat());
    assert!(profile.communicators.iter().any(|row| row.name.as_deref() == Some("padded name")));
}

pub fn pcontrol(mpi: &Mpi, binding: Binding) {
    let profile = mpi.job(binding.build(mpi, &["control.F90"]).finish(), 2).run().profile();
    assert_calls(&profile, &[("MPI_Barrier", 16), ("MPI_Send", 3), ("MPI_Recv", 3)]);
    assert_eq!(profile.totals("MPI_Send"), (3, 4 * 1_110, 0));
    assert_eq!(profile.edge_list(), [(0, 1, 2, 4 * 1_100)]);
}

pub fn regions(mpi: &Mpi, binding: Binding) {
    let profile = relinked(mpi, binding.build(mpi, &["../../include/fpmpi.f90", "regions.F90"])).run().profile();
    assert_calls(&profile, &[("MPI_Barrier", 10), ("MPI_Allreduce", 6)]);
    // Whether it is a phase, its parents, its visits, its barriers and its reductions.
    let figures = |name: &str| {
        let region = profile.regions.iter().find(|region| region.name == name);
        let region = region.unwrap_or_else(|| panic!("no {name:?} in {:#?}", profile.regions));
        let calls = |routine| region.routines.get(routine).map_or(0, |row| row.calls.sum);
        (region.phase, region.parents.join("/"), region.visits.sum, calls("MPI_Barrier"), calls("MPI_Allreduce"))
    };
    assert_eq!(figures("solve"), (false, String::new(), 6, 6, 6));
    assert_eq!(figures("halo"), (false, "solve".into(), 6, 6, 0));
    assert_eq!(figures("halo exchange"), (false, String::new(), 2, 2, 0));
    assert_eq!(figures("set-up"), (true, String::new(), 2, 2, 0));
    assert_eq!(figures("steps"), (true, String::new(), 2, 8, 6));
}

pub fn all_pair(mpi: &Mpi, binding: Binding) {
    let run = mpi.job(binding.build(mpi, &["all_pair.F90"]).finish(), 2).run();
    known::all_pair(&run);
    assert_sites_are_the_callers(&run.profile());
}

pub fn operations(mpi: &Mpi, binding: Binding) {
    let profile = mpi.job(binding.build(mpi, &["operations.F90", "operations.c"]).finish(), 3).run().profile();
    // 4 operations on 2 types from 2 languages, each with 24 bytes from each of 3 ranks.
    let (calls, bytes) = (16 * 3, 16 * 3 * 24);
    assert_calls(
        &profile,
        &["MPI_Reduce", "MPI_Allreduce", "MPI_Scan", "MPI_Reduce_local"].map(|routine| (routine, calls)),
    );
    assert_eq!(profile.totals("MPI_Reduce"), (calls, bytes, bytes / 3));
    assert_eq!(profile.totals("MPI_Allreduce"), (calls, bytes, bytes));
    assert_eq!(profile.totals("MPI_Scan"), (calls, bytes, bytes));
}

pub fn handles(mpi: &Mpi, binding: Binding) {
    let profile = mpi.job(binding.build(mpi, &["handles.F90", "handles.c"]).finish(), 2).run().profile();
    assert_sites_are_the_callers(&profile);
    // C uses Fortran's type of 12 bytes, and Fortran uses C's of 20.
    let (messages, items) = (2 * 12 + 4 * 20, 12 + 20);
    assert_eq!(profile.totals("MPI_Send"), (4, 2 * messages, 0));
    assert_eq!(profile.totals("MPI_Irecv"), (4, 0, 2 * messages));
    assert_eq!(profile.totals("MPI_Put"), (4, 2 * items, 0));
    assert_eq!(profile.totals("MPI_File_write_at"), (4, 2 * items, 0));
    assert_eq!(profile.edge_list(), [(0, 1, 2, messages), (1, 0, 2, messages)]);
    let one_sided: Vec<_> = profile.one_sided_edges.iter().map(|edge| (edge.from, edge.to, edge.bytes_sent)).collect();
    assert_eq!(one_sided, [(0, 1, items), (1, 0, items)]);
    assert!(profile.ranks.iter().all(|rank| rank.pending_requests == 0));
}
