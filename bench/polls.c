/* Polls in vain on one rank, under MPI_THREAD_MULTIPLE, with some work between the polls.
 *
 *   polls REQUESTS STEPS_OF_WORK
 *
 * Blocks through PMPI_Testany and MPI_Testany alternate. It prints the median nanoseconds for a round of each, and the
 * seconds that the profiled blocks took.
 */
#include <mpi.h>
#include <stdio.h>

#include "timing.h"

enum { BLOCKS = 21, ROUNDS = 10000 };

typedef int testany_function(int, MPI_Request *, int *, int *, MPI_Status *);

static int count, steps;
static MPI_Request *requests;

static double round_ns(testany_function *testany) {
    int index, flag;
    double start = now_ns();
    for (int round = 0; round < ROUNDS; round++) {
        testany(count, requests, &index, &flag, MPI_STATUS_IGNORE);
        uint64_t value = round;
        for (int step = 0; step < steps; step++) {
            value *= value;
            __asm__ volatile("" : "+r"(value));
        }
    }
    return (now_ns() - start) / ROUNDS;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    count = atoi(argv[1]), steps = atoi(argv[2]);
    requests = calloc(count, sizeof *requests);
    for (int i = 0; i < count; i++) MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);

    double bare[BLOCKS], profiled[BLOCKS], profiled_s = 0;
    for (int block = 0; block < BLOCKS; block++) {
        bare[block] = round_ns(PMPI_Testany);
        profiled[block] = round_ns(MPI_Testany);
        profiled_s += profiled[block] * ROUNDS / 1e9;
    }
    printf("%f %f %f\n", median(bare, BLOCKS), median(profiled, BLOCKS), profiled_s);
    for (int i = 0; i < count; i++) {
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
