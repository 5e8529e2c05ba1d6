//! One call from a Rust module. It waits for no requests, which needs no handle and so suits every MPI.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

unsafe extern "C" {
    fn MPI_Init(argc: *mut c_int, argv: *mut c_void) -> c_int;
    fn MPI_Waitall(count: c_int, requests: *mut u64, statuses: *mut u64) -> c_int;
    fn MPI_Finalize() -> c_int;
}

mod solver {
    pub fn step() {
        // SAFETY: MPI is initialized, and neither array is used.
        let code = unsafe { super::MPI_Waitall(0, &mut 0, &mut 0) }; // @call
        assert_eq!(code, 0);
    }
}

fn main() {
    // SAFETY: the standard allows null arguments.
    assert_eq!(unsafe { MPI_Init(null_mut(), null_mut()) }, 0);
    solver::step();
    // SAFETY: MPI is initialized.
    assert_eq!(unsafe { MPI_Finalize() }, 0);
}
