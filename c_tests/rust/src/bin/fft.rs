//! The port of fft.c.

use fpmpi_ports::World;
use mpi_sys::{MPI_Alltoallv, RSMPI_DOUBLE_COMPLEX};
use num_complex::Complex64 as Complex;
use std::f64::consts::TAU;
use std::ops::Range;

fn input_at(row: usize, column: usize) -> Complex {
    Complex::new(((row * 7 + column * 3) % 11) as f64 - 5.0, ((row + 1) * (column + 2) % 13) as f64 - 6.0)
}

fn roots_of_unity(n: usize) -> Vec<Complex> {
    (0..n).map(|k| Complex::cis(-TAU * k as f64 / n as f64)).collect()
}

/// Lines are dealt in rank order, a block each, so late ranks get fewer or none.
fn deal(lines: usize, block: usize, ranks: usize) -> Vec<Range<usize>> {
    (0..ranks).map(|rank| lines.min(rank * block)..lines.min((rank + 1) * block)).collect()
}

/// Cooley and Tukey's recursion on the least factor of the length, which divides the number of roots.
fn transform(line: &[Complex], roots: &[Complex]) -> Vec<Complex> {
    let n = line.len();
    let Some(factor) = (2..=n).find(|&factor| n.is_multiple_of(factor)) else { return line.to_vec() };
    let part = |first: usize| line[first..].iter().step_by(factor).copied().collect::<Vec<_>>();
    let parts: Vec<_> = (0..factor).map(|first| transform(&part(first), roots)).collect();
    let term = |p: usize, k: usize| parts[p][k % (n / factor)] * roots[p * k % n * (roots.len() / n)];
    (0..n).map(|k| (0..factor).map(|p| term(p, k)).sum()).collect()
}

/// One term of the direct transform.
fn direct(line: impl Iterator<Item = Complex>, k: usize, roots: &[Complex]) -> Complex {
    line.enumerate().map(|(i, item)| item * roots[i * k % roots.len()]).sum()
}

/// The count and start of each rank's part of a buffer that holds `items` for each line.
fn parts(slices: &[Range<usize>], items: usize) -> (Vec<i32>, Vec<i32>) {
    slices.iter().map(|slice| ((slice.len() * items) as i32, (slice.start * items) as i32)).unzip()
}

fn main() {
    let world = World::init();
    let (rank, ranks) = (world.rank as usize, world.size as usize);
    let (rows, columns) = (world.number_argument(1, 100), world.number_argument(2, 200));
    let block = world.number_argument(3, rows.div_ceil(ranks));
    if rows.max(columns) > 10_000 {
        world.refuse("fft takes up to 10000 rows and columns");
    }
    if block * ranks < rows {
        world.refuse(&format!("{ranks} blocks of {block} do not hold {rows} rows"));
    }
    let (row_slices, column_slices) = (deal(rows, block, ranks), deal(columns, columns.div_ceil(ranks), ranks));
    let (my_rows, my_columns) = (row_slices[rank].clone(), column_slices[rank].clone());
    let (across, down) = (roots_of_unity(columns), roots_of_unity(rows));
    let input_row = |row| (0..columns).map(move |column| input_at(row, column));

    let lines: Vec<_> = my_rows.clone().map(|row| transform(&Vec::from_iter(input_row(row)), &across)).collect();
    // Stored by columns, what goes to each rank is contiguous.
    let sent: Vec<_> = (0..columns).flat_map(|column| lines.iter().map(move |line| line[column])).collect();
    let mut received = vec![Complex::ZERO; my_columns.len() * rows];
    let (send_counts, send_starts) = parts(&column_slices, my_rows.len());
    let (receive_counts, receive_starts) = parts(&row_slices, my_columns.len());
    // SAFETY: the parts, one for each rank, tile the two buffers, and `Complex` is laid out like C's double complex.
    unsafe {
        MPI_Alltoallv(
            sent.as_ptr().cast(),
            send_counts.as_ptr(),
            send_starts.as_ptr(),
            RSMPI_DOUBLE_COMPLEX,
            received.as_mut_ptr().cast(),
            receive_counts.as_ptr(),
            receive_starts.as_ptr(),
            RSMPI_DOUBLE_COMPLEX,
            world.comm,
        );
    }

    for (index, column) in my_columns.clone().enumerate() {
        let piece = |its: &Range<usize>| &received[its.start * my_columns.len() + index * its.len()..][..its.len()];
        let result = transform(&Vec::from_iter(row_slices.iter().flat_map(piece).copied()), &down);
        let halfway: Vec<_> = (0..rows).map(|row| direct(input_row(row), column, &across)).collect();
        for (row, item) in result.iter().enumerate() {
            let error = (item - direct(halfway.iter().copied(), row, &down)).norm();
            assert!(error < 1e-10 * (rows * columns) as f64, "wrong at row {row}, column {column}");
        }
    }
    println!("rank {rank}: {} rows", my_rows.len());
}
