// Ranks 0 and 1 wait for each other behind a wrapper layer, while rank 2 sleeps and rank 3 computes.
#include "layer.hpp"

#include <unistd.h>

static volatile int sink;

[[gnu::noinline]] static void pressure() {
    sink = layer::read<int>(1); // @rank-0
}

[[gnu::noinline]] static void velocity() {
    sink = layer::read<int>(0); // @rank-1
}

[[gnu::noinline]] static void refine() {
    while (sink == 0) {
    }
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        pressure();
    else if (rank == 1)
        velocity();
    else if (rank == 2)
        pause();
    else
        refine();
    MPI_Finalize();
}
