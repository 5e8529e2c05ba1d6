//! The port of cannon.c.

use fpmpi_ports::World;
use mpi_sys::*;
use std::mem::swap;

const ROWS: i32 = 0;
const COLUMNS: i32 = 1;

/// The sum over k of (row + 2k)(k - column). Doubles hold all of these integers exactly.
fn product_at(row: f64, column: f64, n: f64) -> f64 {
    let (sum, squares) = (n * (n - 1.0) / 2.0, (n - 1.0) * n * (2.0 * n - 1.0) / 6.0);
    row * sum - n * row * column + 2.0 * squares - 2.0 * column * sum
}

fn multiply_and_add(side: usize, a: &[f64], b: &[f64], c: &mut [f64]) {
    for (a_row, c_row) in a.chunks(side).zip(c.chunks_mut(side)) {
        for (factor, b_row) in a_row.iter().zip(b.chunks(side)) {
            c_row.iter_mut().zip(b_row).for_each(|(sum, item)| *sum += factor * item);
        }
    }
}

/// A periodic q x q communicator.
struct Grid {
    comm: MPI_Comm,
    place: [i32; 2],
}

impl Grid {
    fn new(world: &World, q: i32) -> Self {
        let mut grid = Self { comm: world.comm, place: [0; 2] };
        // SAFETY: every array has an element for each of the two dimensions.
        unsafe {
            MPI_Cart_create(world.comm, 2, [q, q].as_ptr(), [1, 1].as_ptr(), 0, &mut grid.comm);
            MPI_Cart_coords(grid.comm, world.rank, 2, grid.place.as_mut_ptr());
        }
        grid
    }

    /// The source and destination of a move towards coordinate 0.
    fn neighbours(&self, dimension: i32, steps: i32) -> (i32, i32) {
        let (mut from, mut to) = (0, 0);
        // SAFETY: the outputs are locals.
        unsafe { MPI_Cart_shift(self.comm, dimension, -steps, &mut from, &mut to) };
        (from, to)
    }

    fn align(&self, dimension: i32, steps: i32, block: &mut [f64]) {
        if steps > 0 {
            let ((from, to), items) = (self.neighbours(dimension, steps), block.len() as i32);
            let block = block.as_mut_ptr().cast();
            // SAFETY: the block holds `items` doubles.
            unsafe { MPI_Sendrecv_replace(block, items, RSMPI_DOUBLE, to, 0, from, 0, self.comm, RSMPI_STATUS_IGNORE) };
        }
    }

    fn shift(&self, dimension: i32, block: &mut Vec<f64>, spare: &mut Vec<f64>) {
        assert_eq!(block.len(), spare.len());
        let ((from, to), items) = (self.neighbours(dimension, 1), block.len() as i32);
        let (sent, received) = (block.as_ptr().cast(), spare.as_mut_ptr().cast());
        // SAFETY: both blocks hold `items` doubles.
        unsafe {
            let (double, ignore) = (RSMPI_DOUBLE, RSMPI_STATUS_IGNORE);
            MPI_Sendrecv(sent, items, double, to, 1, received, items, double, from, 1, self.comm, ignore);
        }
        swap(block, spare);
    }
}

impl Drop for Grid {
    fn drop(&mut self) {
        // SAFETY: the grid owns its communicator.
        unsafe { MPI_Comm_free(&mut self.comm) };
    }
}

fn main() {
    let world = World::init();
    let (n, q) = (world.number_argument(1, 360), world.size.isqrt());
    if q * q != world.size {
        world.refuse(&format!("cannon needs a square number of ranks, not {}", world.size));
    }
    if !n.is_multiple_of(q as usize) || n > 40_000 {
        world.refuse(&format!("cannon needs a size that {q} divides, up to 40000, not {n}"));
    }

    let (grid, side) = (Grid::new(&world, q), n / q as usize);
    let [top, left] = grid.place.map(|place| place as usize * side);
    let block_of = |item: &dyn Fn(f64, f64) -> f64| -> Vec<f64> {
        (0..side * side).map(|i| item((top + i / side) as f64, (left + i % side) as f64)).collect()
    };
    let mut a = block_of(&|row, column| row + 2.0 * column);
    let mut b = block_of(&|row, column| row - column);
    let (mut c, mut spare) = (vec![0.0; side * side], vec![0.0; side * side]);

    grid.align(COLUMNS, grid.place[0], &mut a);
    grid.align(ROWS, grid.place[1], &mut b);
    for step in 0..q {
        if step > 0 {
            grid.shift(COLUMNS, &mut a, &mut spare);
            grid.shift(ROWS, &mut b, &mut spare);
        }
        multiply_and_add(side, &a, &b, &mut c);
    }

    assert!(c == block_of(&|row, column| product_at(row, column, n as f64)), "wrong product");
    if world.rank == 0 {
        println!("cannon: {n} x {n} on {} ranks", world.size);
    }
}
