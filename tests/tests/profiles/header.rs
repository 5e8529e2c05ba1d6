//! One binary that uses fpmpi.h serves preloaded and plain runs.

use fpmpi_tests::each_mpi;

each_mpi! {
    fn the_header_works_with_and_without_the_library(mpi) {
        for source in ["header.c", "header.cpp"] {
            for [code, kind] in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
                let program = mpi.build(source).flag("-O2").flag(code).link(kind).finish();
                let profile = mpi.job(program, 1).run_unharmed().profile();
                let barriers = |name| {
                    let region = profile.regions.iter().find(|region| region.name == name);
                    region.map(|region| region.routines["MPI_Barrier"].calls.sum)
                };
                assert_eq!(["solve", "first", "second"].map(barriers), [1, 1, 2].map(Some), "{source} {kind}");
            }
        }
    }
}
