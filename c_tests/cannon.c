/* cannon [N]: Cannon's product of two N x N matrices on q x q ranks. */
#include "check.h"

enum { ROWS, COLUMNS };

static double a_at(double row, double column) { return row + 2 * column; }
static double b_at(double row, double column) { return row - column; }

/* The sum over k of a_at(row, k) * b_at(k, column). Doubles hold all of these integers exactly. */
static double product_at(double row, double column, double n)
{
    double sum = n * (n - 1) / 2, squares = (n - 1) * n * (2 * n - 1) / 6;
    return row * sum - n * row * column + 2 * squares - 2 * column * sum;
}

static void multiply_and_add(int side, const double *a, const double *b, double *c)
{
    for (int i = 0; i < side; i++)
        for (int k = 0; k < side; k++)
            for (int j = 0; j < side; j++)
                c[i * side + j] += a[i * side + k] * b[k * side + j];
}

/* Moves the blocks towards coordinate 0, so that each rank starts with a pair that belongs together. */
static void align(MPI_Comm grid, int dimension, int steps, double *block, int items)
{
    if (steps == 0)
        return;
    int from, to;
    MPI_Cart_shift(grid, dimension, -steps, &from, &to);
    MPI_Sendrecv_replace(block, items, MPI_DOUBLE, to, 0, from, 0, grid, MPI_STATUS_IGNORE);
}

static void shift(MPI_Comm grid, int dimension, double **block, double **spare, int items)
{
    int from, to;
    double *sent = *block;
    MPI_Cart_shift(grid, dimension, -1, &from, &to);
    MPI_Sendrecv(sent, items, MPI_DOUBLE, to, 1, *spare, items, MPI_DOUBLE, from, 1, grid, MPI_STATUS_IGNORE);
    *block = *spare;
    *spare = sent;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int n = number_argument(argc, argv, 1, 360), ranks = size_of(WORLD), q = 1;
    while (q * q < ranks)
        q++;
    if (q * q != ranks)
        refuse("cannon needs a square number of ranks, not %d", ranks);
    if (n % q != 0 || n > 40000)
        refuse("cannon needs a size that %d divides, up to 40000, not %d", q, n);

    MPI_Comm grid;
    int place[2];
    MPI_Cart_create(WORLD, 2, (int[]){q, q}, (int[]){1, 1}, 0, &grid);
    MPI_Cart_coords(grid, rank_in(grid), 2, place);

    int side = n / q, items = side * side, top = place[ROWS] * side, left = place[COLUMNS] * side;
    double *a = allocate(items, sizeof *a), *b = allocate(items, sizeof *b);
    double *c = allocate(items, sizeof *c), *spare = allocate(items, sizeof *spare);
    for (int i = 0; i < items; i++) {
        a[i] = a_at(top + i / side, left + i % side);
        b[i] = b_at(top + i / side, left + i % side);
    }

    align(grid, COLUMNS, place[ROWS], a, items);
    align(grid, ROWS, place[COLUMNS], b, items);
    for (int step = 0; step < q; step++) {
        if (step > 0) {
            shift(grid, COLUMNS, &a, &spare, items);
            shift(grid, ROWS, &b, &spare, items);
        }
        multiply_and_add(side, a, b, c);
    }

    for (int i = 0; i < items; i++)
        CHECK(c[i] == product_at(top + i / side, left + i % side, n));
    if (rank_in(grid) == 0)
        printf("cannon: %d x %d on %d ranks\n", n, n, ranks);
    free(a);
    free(b);
    free(c);
    free(spare);
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return 0;
}
