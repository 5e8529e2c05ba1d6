//! One build of the library on the MPIs that tools/all-mpis installs. That script runs these tests; CI does not.

#[path = "fortran/binding.rs"]
mod binding;
#[path = "fortran/checks.rs"]
mod checks;
#[path = "coverage/counted.rs"]
mod counted;
#[path = "coverage/prototypes.rs"]
mod prototypes;
#[path = "fortran/restart.rs"]
mod restart;
#[path = "fortran/sites.rs"]
mod sites;
#[path = "coverage/symbols.rs"]
mod symbols;
#[allow(dead_code, reason = "the build uses more of it")]
#[path = "../../codegen/table.rs"]
mod table;
#[path = "coverage/tally.rs"]
mod tally;
#[path = "coverage/threads.rs"]
mod threads;

use binding::Binding::{self, MpifH, UseMpi, UseMpiF08};
use counted::Counts;
use fpmpi_tests::{Family, Mpi, known};
use std::env;
use std::path::Path;

fn installed(name: &str) -> Mpi {
    let root = env::var_os("FPMPI_TEST_MPIS").expect("tools/all-mpis sets FPMPI_TEST_MPIS");
    let family = if name == "openmpi5" { Family::OpenMpi } else { Family::Mpich };
    let mut mpi = Mpi::new(name, family, |tool| Path::new(&root).join("commands").join(name).join(tool));
    // Its commands bring their own.
    mpi.launcher_args.clear();
    mpi
}

fn known_answers(mpi: &Mpi) {
    known::all_pair(&mpi.job(mpi.compile("all_pair.c"), 2).run());
    known::cannon(&mpi.job(mpi.compile("cannon.c"), 9).run());
    for case in &known::FFT_CASES {
        known::fft(&mpi.job(mpi.compile("fft.c"), case.ranks).args(case.args).run(), case);
    }
}

fn table_fits(mpi: &Mpi) {
    symbols::check_c(mpi);
    prototypes::check(mpi);
}

fn counts_are_exact(mpi: &Mpi, counts: Counts) {
    counted::every_size(mpi, counts);
    counted::random(mpi, counts, 0..8);
}

fn threaded(mpi: &Mpi) {
    threads::exchanges(mpi);
    threads::handover(mpi);
    threads::polling(mpi);
    threads::collectives(mpi);
    threads::churn(mpi);
    threads::waiting(mpi);
}

fn fortran(mpi: &Mpi, binding: Binding) {
    checks::all_pair(mpi, binding);
    checks::alone(mpi, binding);
    checks::mixed_with_c(mpi, binding);
    checks::loaded_after_init(mpi, binding);
    checks::sentinels(mpi, binding);
    checks::pcontrol(mpi, binding);
    checks::regions(mpi, binding);
    checks::operations(mpi, binding);
    checks::handles(mpi, binding);
    restart::through_channels(mpi, binding);
    restart::through_mpi_io(mpi, binding);
}

/// Makes the test `NAME::MPI` for each MPI of each `NAME [MPI..] CHECK`.
macro_rules! matrix {
    ($($name:ident [$($mpi:ident)*] $check:expr;)*) => {$(
        mod $name {
            use super::*;

            const CHECK: fn(&Mpi) = $check;
            $(
                #[test]
                #[ignore = "needs tools/all-mpis"]
                fn $mpi() {
                    CHECK(&installed(&stringify!($mpi).replace('_', "-")));
                }
            )*
        }
    )*};
}

// Open MPI 5 has no large counts, and the standard ABI has no Fortran here. Intel has no mpi_f08 for gfortran.
matrix! {
    c_programs [openmpi5 mpich5 mpich5_abi mvapich intel] known_answers;
    routine_table [openmpi5 mpich5 mpich5_abi mvapich intel] table_fits;
    int_counts [openmpi5 mpich5 mpich5_abi mvapich intel] |mpi| counts_are_exact(mpi, Counts::Int);
    large_counts [mpich5 mpich5_abi mvapich intel] |mpi| counts_are_exact(mpi, Counts::Large);
    thread_multiple [openmpi5 mpich5 mpich5_abi mvapich intel] threaded;
    fortran_names [openmpi5 mpich5 mvapich intel] symbols::check_fortran;
    mpif_h [openmpi5 mpich5 mvapich intel] |mpi| fortran(mpi, MpifH);
    use_mpi [openmpi5 mpich5 mvapich intel] |mpi| fortran(mpi, UseMpi);
    use_mpi_f08 [openmpi5 mpich5 mvapich] |mpi| fortran(mpi, UseMpiF08);
}

/// To Open MPI the two loopback addresses are other nodes. It listens on every interface, so it gets a network of its own.
#[test]
#[ignore = "needs tools/all-mpis"]
fn open_mpi_5_starts_other_nodes_whatever_the_settings_hold() {
    let prefix = Path::new(&env::var_os("FPMPI_TEST_MPIS").expect("tools/all-mpis sets it")).join("openmpi505");
    let mut mpi = Mpi::new("openmpi505", Family::OpenMpi, |tool| prefix.join("bin").join(tool));
    mpi.env.extend([("OMPI_CC", "gcc"), ("OMPI_MCA_btl", "self,tcp")].map(|(name, value)| (name.into(), value.into())));
    mpi.env.retain(|(name, _)| !name.ends_with("if_include"));
    // Its collectives by node give wrong sums where two nodes have one name, also without a profiler.
    mpi.env.push(("OMPI_MCA_coll".into(), "^han".into()));
    let network =
        r#"ip link set lo up && ip link add net0 up type bridge && ip address add 192.0.2.1/24 dev net0 && exec "$@""#;
    for name in ["plain.txt", "n=2.txt", "two words.txt"] {
        let job = mpi.job(mpi.compile("ring.c"), 2).unprofiled().launcher_args(["--host", "127.0.0.2,127.0.0.3"]);
        let cache = job.scratch().temporary().join("cache");
        let job = job.env("PRTE_MCA_plm_ssh_agent", fpmpi_tests::root().join("c_tests/jobs/remote-shell"));
        let job =
            job.env("XDG_CACHE_HOME", cache).prefix(["unshare", "--map-root-user", "--net", "sh", "-c", network, "sh"]);
        let run = job.prefix([fpmpi_tests::command()]).prefix(["run", "-o", name, "--"]).run_with_warnings();
        let profile = fpmpi_tests::read_profile(run.path(name).with_extension("json"));
        assert_eq!((profile.complete, profile.routines["MPI_Sendrecv"].calls.sum), (true, 2));
    }
}
