/* fftw [BLOCK]: the transform of fft.c, 100 x 200, by the real library. Link with -lfftw3_mpi -lfftw3. */
#include "dft.h"
#include <fftw3-mpi.h>

enum { ROWS = 100, COLUMNS = 200 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    fftw_mpi_init();
    ptrdiff_t shape[] = {ROWS, COLUMNS}, block = number_argument(argc, argv, 1, FFTW_MPI_DEFAULT_BLOCK);
    ptrdiff_t rows, first_row, columns, first_column;
    ptrdiff_t room = fftw_mpi_local_size_many_transposed(2, shape, 1, block, FFTW_MPI_DEFAULT_BLOCK, WORLD, &rows,
                                                         &first_row, &columns, &first_column);
    if (block == FFTW_MPI_DEFAULT_BLOCK) {
        ptrdiff_t count, first;
        fftw_mpi_local_size_2d(ROWS, COLUMNS, WORLD, &count, &first);
        CHECK(count == rows && first == first_row);
    }

    fftw_complex *in = fftw_alloc_complex(room), *out = fftw_alloc_complex(room);
    fftw_plan plan = fftw_mpi_plan_many_dft(2, shape, 1, block, FFTW_MPI_DEFAULT_BLOCK, in, out, WORLD, FFTW_FORWARD,
                                            FFTW_ESTIMATE | FFTW_MPI_TRANSPOSED_OUT);
    CHECK(plan != NULL);
    for (int i = 0; i < rows * COLUMNS; i++)
        in[i] = input_at(first_row + i / COLUMNS, i % COLUMNS);
    fftw_execute(plan);

    check_columns(out, first_column, columns, ROWS, COLUMNS);
    printf("rank %d: %td rows\n", rank_in(WORLD), rows);
    fftw_destroy_plan(plan);
    fftw_free(in);
    fftw_free(out);
    fftw_mpi_cleanup();
    MPI_Finalize();
    return 0;
}
