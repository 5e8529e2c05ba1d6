/* Prints the milliseconds that rank 0 spends in MPI_Init and MPI_Finalize together. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "timing.h"

int main(int argc, char **argv) {
    int rank;
    double start = now_ns();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* In place of a program's work, beside which the kernel opens the source of samples. */
    double pause = now_ns();
    usleep(50000);
    start += now_ns() - pause;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0) printf("%.3f\n", (now_ns() - start) / 1e6);
    return 0;
}
