/* What a PMPI profiler adds to one call, measured inside one run.
 *
 * Each case alternates short blocks through MPI_* (the profiler) and PMPI_* (around it)
 * and prints the median difference, so drift on a shared machine cancels.
 * The case "clock_pair" is the floor for any tool that times every call: two cycle-counter reads.
 *
 *   mpicc -O2 overhead.c -o overhead && mpirun -n 2 env LD_PRELOAD=LIBRARY ./overhead [multiple] [long] CASE...
 *
 * With "multiple" it asks for MPI_THREAD_MULTIPLE, and with "long" its blocks are 100 times as long.
 * Output, one case a line: name, bare ns per call, added ns per call.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "timing.h"

enum { BLOCKS = 21, NEVER_SENT = 99, TYPES = 4096 };

static int rank, peer, iterations;
static double in, out;
static MPI_Request pending;
static MPI_Comm reversed;
static MPI_Datatype types[TYPES];
static unsigned turn;

#define CASES(P)                                                                  \
    static void P##_iprobe(void) {                                                \
        int flag;                                                                 \
        P##_Iprobe(peer, NEVER_SENT, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);   \
    }                                                                             \
    static void P##_testany(void) {                                               \
        int index, flag;                                                          \
        P##_Testany(1, &pending, &index, &flag, MPI_STATUS_IGNORE);               \
    }                                                                             \
    static void P##_send_recv(void) {                                             \
        MPI_Request r;                                                            \
        P##_Irecv(&in, 1, MPI_DOUBLE, peer, 0, reversed, &r);                     \
        P##_Send(&out, 1, MPI_DOUBLE, peer, 0, reversed);                         \
        P##_Wait(&r, MPI_STATUS_IGNORE);                                          \
    }                                                                             \
    static void P##_allreduce(void) {                                             \
        P##_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);         \
    }                                                                             \
    static void P##_pingpong(void) {                                              \
        if (rank == 0) P##_Send(&out, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD);    \
        P##_Recv(&in, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); \
        if (rank == 1) P##_Send(&out, 1, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD);    \
    }                                                                             \
    static void P##_pcontrol(void) {                                              \
        P##_Pcontrol(0);                                                          \
        P##_Pcontrol(1);                                                          \
    }                                                                             \
    static void P##_send_as(MPI_Datatype type) {                                  \
        MPI_Request r;                                                            \
        PMPI_Irecv(&in, 1, MPI_DOUBLE, peer, 0, reversed, &r);                    \
        P##_Send(&out, 1, type, peer, 0, reversed);                               \
        PMPI_Wait(&r, MPI_STATUS_IGNORE);                                         \
    }                                                                             \
    static void P##_new_type(void) {                                              \
        MPI_Datatype type;                                                        \
        PMPI_Type_contiguous(1, MPI_DOUBLE, &type);                               \
        P##_Type_commit(&type);                                                   \
        P##_send_as(type);                                                        \
        P##_Type_free(&type);                                                     \
    }                                                                             \
    static void P##_many_types(void) { P##_send_as(types[turn++ % TYPES]); }      \
    static void P##_other_peer(void) {                                            \
        MPI_Request r;                                                            \
        int to = turn++ % 2;                                                      \
        PMPI_Irecv(&in, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, reversed, &r);          \
        P##_Send(&out, 1, MPI_DOUBLE, to ? rank : peer, 0, reversed);             \
        PMPI_Wait(&r, MPI_STATUS_IGNORE);                                         \
    }
CASES(MPI)
CASES(PMPI)

static volatile uint64_t sink;
static void nothing(void) { sink = 0; }
static void clock_pair(void) {
    uint64_t start = ticks();
    sink = ticks() - start;
}

static double block_ns(void (*step)(void)) {
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();
    for (int i = 0; i < iterations; i++) step();
    return (now_ns() - start) / iterations;
}

static void measure(const char *name, int calls, void (*bare)(void), void (*profiled)(void)) {
    double base[BLOCKS], added[BLOCKS];
    for (int b = 0; b < BLOCKS; b++) {
        base[b] = block_ns(bare) / calls;
        added[b] = block_ns(profiled) / calls - base[b];
    }
    if (rank == 0) printf("%-12s %8.1f %8.1f\n", name, median(base, BLOCKS), median(added, BLOCKS));
}

static int is_named(const char *name, char **arguments) {
    while (*++arguments)
        if (strcmp(*arguments, name) == 0) return 1;
    return 0;
}

#define MEASURE(name, calls) \
    if (is_named(#name, argv)) measure(#name, calls, PMPI_##name, MPI_##name)

int main(int argc, char **argv) {
    int size, provided;
    MPI_Init_thread(&argc, &argv, is_named("multiple", argv) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        fprintf(stderr, "overhead: run on exactly 2 ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    peer = 1 - rank;
    iterations = is_named("long", argv) ? 200000 : 2000;
    /* In the reversed communicator this process has rank `peer`, so send_recv talks to itself:
       no waiting hides the cost, and the destination needs translating to a world rank. */
    MPI_Comm_split(MPI_COMM_WORLD, 0, peer, &reversed);
    double never;
    MPI_Irecv(&never, 1, MPI_DOUBLE, peer, NEVER_SENT, MPI_COMM_WORLD, &pending);

    for (int i = 0; i < TYPES && is_named("many_types", argv); i++) {
        MPI_Type_contiguous(1, MPI_DOUBLE, &types[i]);
        MPI_Type_commit(&types[i]);
    }

    measure("clock_pair", 1, nothing, clock_pair);
    MEASURE(iprobe, 1);
    MEASURE(testany, 1);
    MEASURE(send_recv, 3);
    MEASURE(allreduce, 1);
    MEASURE(pingpong, 2);
    MEASURE(pcontrol, 1);
    MEASURE(new_type, 1);
    MEASURE(many_types, 1);
    MEASURE(other_peer, 1);

    for (int i = 0; i < TYPES && is_named("many_types", argv); i++) MPI_Type_free(&types[i]);
    MPI_Cancel(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
    MPI_Finalize();
    return 0;
}
