/* Keeps 1,000 communicators busy with reductions, in turn. */
#include <mpi.h>

enum { COMMUNICATORS = 1000, ROUNDS = 1200 };

int main(int argc, char **argv) {
    static MPI_Comm comms[COMMUNICATORS];
    double in = 1, out;
    MPI_Init(&argc, &argv);
    for (int i = 0; i < COMMUNICATORS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < COMMUNICATORS; i++) MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, comms[i]);
    return MPI_Finalize();
}
