//! What the ports share. Their calls of MPI are unsafe; errors are fatal, so no return code is read.

use mpi_sys::{MPI_Comm, MPI_Comm_rank, MPI_Comm_size, MPI_Finalize, MPI_Init, RSMPI_COMM_WORLD};
use std::process::exit;
use std::ptr::null_mut;

/// MPI_COMM_WORLD. MPI is initialized for as long as this lives.
pub struct World {
    pub comm: MPI_Comm,
    pub rank: i32,
    pub size: i32,
}

impl World {
    pub fn init() -> Self {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: MPI_Init accepts null arguments, and the outputs are locals.
        let comm = unsafe {
            MPI_Init(null_mut(), null_mut());
            MPI_Comm_rank(RSMPI_COMM_WORLD, &mut rank);
            MPI_Comm_size(RSMPI_COMM_WORLD, &mut size);
            RSMPI_COMM_WORLD
        };
        Self { comm, rank, size }
    }

    /// Every rank calls this on bad input; one says why.
    pub fn refuse(&self, reason: &str) -> ! {
        if self.rank == 0 {
            eprintln!("{reason}");
        }
        // SAFETY: MPI is initialized, and `exit` drops nothing that would finalize it again.
        unsafe { MPI_Finalize() };
        exit(2)
    }

    /// The positive number in an argument, if there is such an argument.
    pub fn number_argument(&self, index: usize, otherwise: usize) -> usize {
        std::env::args().nth(index).map_or(otherwise, |word| match word.parse() {
            Ok(number @ 1..=1_000_000) => number,
            _ => self.refuse(&format!("'{word}' is not a number from 1 to 1000000")),
        })
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // SAFETY: MPI is initialized.
        unsafe { MPI_Finalize() };
    }
}
