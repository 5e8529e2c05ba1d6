/* The input of the two FFT programs, and the direct transform that checks them. */
#ifndef DFT_H
#define DFT_H

#include "check.h"
#include <complex.h>
#include <math.h>

static inline double complex input_at(int row, int column)
{
    return (row * 7 + column * 3) % 11 - 5 + ((row + 1) * (column + 2) % 13 - 6) * I;
}

/* The n roots of unity of a forward transform. */
static inline double complex *roots_of_unity(int n)
{
    double complex *roots = allocate(n, sizeof *roots);
    for (int k = 0; k < n; k++)
        roots[k] = cexp(-2 * M_PI * I * k / n);
    return roots;
}

/* Checks `count` columns of the transform from `first` on, stored one after another. */
static inline void check_columns(const double complex *result, int first, int count, int rows, int columns)
{
    double complex *across = roots_of_unity(columns), *down = roots_of_unity(rows);
    double complex *column = allocate(rows, sizeof *column);
    for (long v = first; v < first + count; v++) {
        for (int i = 0; i < rows; i++) {
            column[i] = 0;
            for (int j = 0; j < columns; j++)
                column[i] += input_at(i, j) * across[j * v % columns];
        }
        for (long u = 0; u < rows; u++) {
            double complex sum = 0;
            for (int i = 0; i < rows; i++)
                sum += column[i] * down[i * u % rows];
            CHECK(cabs(sum - result[(v - first) * rows + u]) < 1e-10 * rows * columns);
        }
    }
    free(across);
    free(down);
    free(column);
}

#endif
