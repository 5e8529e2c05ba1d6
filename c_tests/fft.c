/* fft [ROWS COLUMNS [BLOCK]]: a 2-d FFT with FFTW's block distribution, and its own transposition. */
#include "dft.h"

struct slice {
    int first, count;
};

/* Lines are dealt in rank order, a block each, so late ranks get fewer or none. */
static struct slice slice_of(int rank, int lines, int block)
{
    int first = (long)rank * block < lines ? rank * block : lines;
    return (struct slice){first, lines - first < block ? lines - first : block};
}

/* Cooley and Tukey's recursion on the least factor of n. The n-th roots of unity are `stride` apart, like the input. */
static void transform(const double complex *in, double complex *out, int n, int stride, const double complex *roots)
{
    if (n == 1) {
        *out = *in;
        return;
    }
    int factor = 2;
    while (n % factor != 0)
        factor++;
    int part = n / factor;
    double complex *parts = allocate(n, sizeof *parts);
    for (int p = 0; p < factor; p++)
        transform(in + p * stride, parts + p * part, part, stride * factor, roots);
    for (long k = 0; k < n; k++) {
        out[k] = 0;
        for (int p = 0; p < factor; p++)
            out[k] += parts[p * part + k % part] * roots[p * k % n * stride];
    }
    free(parts);
}

static void transform_lines(const double complex *in, double complex *out, int lines, int length)
{
    double complex *roots = roots_of_unity(length);
    for (int line = 0; line < lines; line++)
        transform(in + line * length, out + line * length, length, 1, roots);
    free(roots);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = rank_in(WORLD), ranks = size_of(WORLD);
    int rows = number_argument(argc, argv, 1, 100), columns = number_argument(argc, argv, 2, 200);
    int row_block = number_argument(argc, argv, 3, (rows + ranks - 1) / ranks);
    int column_block = (columns + ranks - 1) / ranks;
    if (rows > 10000 || columns > 10000)
        refuse("fft takes up to 10000 rows and columns");
    if ((long)row_block * ranks < rows)
        refuse("%d blocks of %d do not hold %d rows", ranks, row_block, rows);

    struct slice my_rows = slice_of(rank, rows, row_block), my_columns = slice_of(rank, columns, column_block);
    int before = my_rows.count * columns, after = my_columns.count * rows, room = before > after ? before : after;
    double complex *data = allocate(room, sizeof *data), *work = allocate(room, sizeof *work);
    for (int i = 0; i < before; i++)
        data[i] = input_at(my_rows.first + i / columns, i % columns);
    transform_lines(data, work, my_rows.count, columns);

    /* Stored by columns, what goes to each rank is contiguous. */
    for (int i = 0; i < before; i++)
        data[i % columns * my_rows.count + i / columns] = work[i];
    int send_counts[ranks], send_starts[ranks], receive_counts[ranks], receive_starts[ranks];
    for (int peer = 0; peer < ranks; peer++) {
        struct slice its_rows = slice_of(peer, rows, row_block), its_columns = slice_of(peer, columns, column_block);
        send_counts[peer] = its_columns.count * my_rows.count;
        send_starts[peer] = its_columns.first * my_rows.count;
        receive_counts[peer] = its_rows.count * my_columns.count;
        receive_starts[peer] = its_rows.first * my_columns.count;
    }
    MPI_Alltoallv(data, send_counts, send_starts, MPI_C_DOUBLE_COMPLEX, work, receive_counts, receive_starts,
                  MPI_C_DOUBLE_COMPLEX, WORLD);
    for (int peer = 0; peer < ranks; peer++) {
        struct slice its_rows = slice_of(peer, rows, row_block);
        for (int i = 0; i < receive_counts[peer]; i++)
            data[i / its_rows.count * rows + its_rows.first + i % its_rows.count] = work[receive_starts[peer] + i];
    }

    transform_lines(data, work, my_columns.count, rows);
    check_columns(work, my_columns.first, my_columns.count, rows, columns);
    printf("rank %d: %d rows\n", rank, my_rows.count);
    free(data);
    free(work);
    MPI_Finalize();
    return 0;
}
