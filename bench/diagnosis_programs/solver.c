/* A solver with planted causes of lost time, in C or C++. Its arguments are the fields of `Orders` in
 * diagnosis_jobs.py, and a comment marks each line that a finding may have to name. */
#include "layers.h"
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PATTERN, LAYERS, STEPS, WORK_US, SLEEPS, SECOND_ROLE, THREADS, PHASE, EXTRA_US, BLOCKED_US,
    STALL_STEP, STALL_US, TURN_US, ROOT, ROOT_US, LARGE_DOUBLES, TINY_MESSAGES, ORDER_COUNT
};

static int orders[ORDER_COUNT], rank, ranks;
static double value = 1, *sent, *received;

/* A function that computes for roughly so many microseconds. Each has its own constant, so none is merged. */
#define WORK(name, constant)                                                                                           \
    __attribute__((noipa)) static double name(int us) {                                                                \
        double x = 1;                                                                                                  \
        for (long turn = 0; turn < 400L * us; turn++)                                                                  \
            x = x * 0.5 + constant;                                                                                    \
        return x;                                                                                                      \
    }

WORK(relax_cells, 1.25)
WORK(move_particles, 1.5)
WORK(refine_patches, 1.75)
WORK(rebuild_lists, 2.25)
WORK(prepare_input, 2.5)
WORK(compact_heap, 2.75)

static void work(int phase, int step) {
    if (orders[SLEEPS] && orders[WORK_US]) {
        usleep(orders[WORK_US]);
    } else if (orders[THREADS] > 1) {
#pragma omp parallel num_threads(orders[THREADS])
        relax_cells(orders[WORK_US]);
    } else {
        value += orders[SECOND_ROLE] ? move_particles(orders[WORK_US]) : relax_cells(orders[WORK_US]);
    }
    if (phase != orders[PHASE])
        return;
    value += refine_patches(orders[EXTRA_US]);
    if (orders[BLOCKED_US])
        usleep(orders[BLOCKED_US]);
    if (step == orders[STALL_STEP])
        value += compact_heap(orders[STALL_US]);
    if (step % ranks == rank)
        value += rebuild_lists(orders[TURN_US]);
}

__attribute__((noipa)) static void predict(int step) {
    work(0, step);
    if (orders[LAYERS] == 0)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); /* line: phase 0 */
    else
        value = exchange(orders[LAYERS], value); /* line: phase 0 */
    value = 1;
}

__attribute__((noipa)) static void correct(int step) {
    work(1, step);
    if (orders[LAYERS] == 0)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD); /* line: phase 1 */
    else
        value = exchange(orders[LAYERS], value); /* line: phase 1 */
    value = 2;
}

int main(int argc, char **argv) {
    if (argc != ORDER_COUNT + 1)
        return 2;
    for (int order = 0; order < ORDER_COUNT; order++)
        orders[order] = atoi(argv[order + 1]);
    int large = orders[LARGE_DOUBLES], provided;
    sent = (double *)malloc((large + 1) * sizeof *sent);
    received = (double *)malloc((large + 1) * sizeof *received);
    for (int item = 0; item <= large; item++)
        sent[item] = received[item] = item;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    start_layers(orders[PATTERN]);

    MPI_Comm all = MPI_COMM_WORLD;
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Status status;
    for (int step = 0; step < orders[STEPS]; step++) {
        if (orders[ROOT] >= 0) {
            if (rank == orders[ROOT])
                value = prepare_input(orders[ROOT_US]);
            MPI_Bcast(&value, 1, MPI_DOUBLE, orders[ROOT], all); /* line: root */
        }
        predict(step);
        correct(step);
        if (large)
            MPI_Sendrecv(sent, large, MPI_DOUBLE, next, 7, received, large, MPI_DOUBLE, previous, 7, all, &status); /* line: large */
        for (int item = 0; item < orders[TINY_MESSAGES]; item++)
            MPI_Sendrecv(sent, 1, MPI_DOUBLE, next, 8, received, 1, MPI_DOUBLE, previous, 8, all, &status); /* line: tiny */
    }
    MPI_Finalize();
    return 0;
}
