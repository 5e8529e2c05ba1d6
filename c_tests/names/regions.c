// Work in an OpenMP region, and a call of MPI that ends one, which a compiler may turn into a jump.
#include <mpi.h>

#include "spin.h"

static double heat;

__attribute__((noinline)) void conduct(double seconds) {
#pragma omp parallel num_threads(1)
    {
        double value = 0;
        SPIN(seconds, value = value / 3 + 1);
        heat = value;
    }
}

__attribute__((noinline)) double gather_heat(void) {
#pragma omp parallel num_threads(1)
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return heat;
}

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double sum = 0;
    for (int step = 0; step < 10; step++) {
        conduct(rank == 0 ? 0.03 : 0.001);
        sum += gather_heat();
    }
    MPI_Finalize();
    return sum > 0 ? 0 : 1;
}
