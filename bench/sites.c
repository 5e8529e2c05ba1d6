/* Prints the microseconds that the first call from a place takes on rank 0, as a mean over 1,000 places. */
#include <mpi.h>
#include <stdio.h>

#include "timing.h"

#define TEN(statement) statement statement statement statement statement statement statement statement statement statement

int main(int argc, char **argv) {
    int rank, flag;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = now_ns();
    TEN(TEN(TEN(MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);)))
    double spent_ns = now_ns() - start;
    MPI_Finalize();
    if (rank == 0) printf("%.3f\n", spent_ns / 1000 / 1e3);
    return 0;
}
