/* `threads SCENE` runs 8 threads on each of 2 ranks under MPI_THREAD_MULTIPLE. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 8, BATCH = 100 };

static int rank, other;
static pthread_barrier_t meeting;
static MPI_Comm comms[THREADS];

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "rank %d: not true: %s\n", rank, what);
        exit(1);
    }
}

/* Thread t's messages have t + 1 ints. */
struct batch {
    int outgoing[THREADS], incoming[BATCH][THREADS];
    MPI_Request requests[2 * BATCH];
};

static void post(struct batch *batch, int thread) {
    batch->outgoing[thread] = thread + 1;
    for (int i = 0; i < BATCH; i++) {
        batch->incoming[i][thread] = 0;
        MPI_Irecv(batch->incoming[i], THREADS, MPI_INT, other, thread, MPI_COMM_WORLD, &batch->requests[2 * i]);
        MPI_Isend(batch->outgoing, thread + 1, MPI_INT, other, thread, MPI_COMM_WORLD, &batch->requests[2 * i + 1]);
    }
}

static void finish(struct batch *batch, int thread) {
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    MPI_Waitall(2 * BATCH, batch->requests, ignored);
    for (int i = 0; i < BATCH; i++)
        require(batch->incoming[i][thread] == thread + 1, "the message is intact");
}

static void exchanges(int thread) {
    struct batch batch = {0};
    for (int round = 0; round < 100; round++) {
        post(&batch, thread);
        finish(&batch, thread);
    }
}

/* Handles that one thread's poll has just completed are at once given to the others' requests. */
static void polling(int thread) {
    struct batch batch = {0};
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    for (int round = 0; round < 20; round++) {
        post(&batch, thread);
        for (int left = 2 * BATCH, count, indices[2 * BATCH]; left > 0; left -= count)
            MPI_Testsome(2 * BATCH, batch.requests, &count, indices, ignored);
        finish(&batch, thread);
    }
}

/* Each thread finishes what the next one posted, while it is posting more itself. */
static void handover(int thread) {
    static struct batch batches[2][THREADS];
    int next = (thread + 1) % THREADS;
    for (int round = 0; round < 20; round++) {
        post(&batches[round % 2][thread], thread);
        pthread_barrier_wait(&meeting);
        finish(&batches[round % 2][next], next);
    }
}

/* More than a batch, so that the threads also settle their waiting times at once. */
static void collectives(int thread) {
    int ones[THREADS] = {1, 1, 1, 1, 1, 1, 1, 1}, sums[THREADS];
    for (int round = 0; round < 2000; round++) {
        MPI_Allreduce(ones, sums, thread + 1, MPI_INT, MPI_SUM, comms[thread]);
        require(sums[thread] == 2, "the sum is right");
    }
}

/* A handle that one thread frees is soon another's, for a type of another size or ranks in another order. */
static void churn(int thread) {
    int outgoing[THREADS] = {0}, incoming[THREADS], own;
    for (int round = 0; round < 10; round++) {
        MPI_Comm comm;
        MPI_Comm_split(comms[thread], 0, thread % 2 ? -rank : rank, &comm);
        MPI_Comm_rank(comm, &own);
        for (int i = 0; i < 100; i++) {
            MPI_Datatype type;
            MPI_Type_contiguous(thread + 1, MPI_INT, &type);
            MPI_Type_commit(&type);
            MPI_Sendrecv(outgoing, 1, type, own, 0, incoming, 1, type, own, 0, comm, MPI_STATUS_IGNORE);
            MPI_Type_free(&type);
        }
        MPI_Comm_free(&comm);
    }
}

/* All of rank 1's threads wait through the same 300 ms. */
static void waiting(int thread) {
    int value = 0;
    pthread_barrier_wait(&meeting);
    if (rank == 0) {
        MPI_Recv(&value, 0, MPI_INT, 1, thread, comms[thread], MPI_STATUS_IGNORE);
        usleep(300000);
        MPI_Send(&value, 1, MPI_INT, 1, thread, comms[thread]);
    } else {
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, thread, &value, 1, MPI_INT, 0, thread, comms[thread], MPI_STATUS_IGNORE);
    }
}

static void (*scene)(int thread);

static void *run(void *thread) {
    scene((int)(size_t)thread);
    return NULL;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(int);
    } scenes[] = {{"exchanges", exchanges}, {"handover", handover}, {"collectives", collectives},
                  {"churn", churn},         {"waiting", waiting},   {"polling", polling}};
    for (size_t i = 0; argc == 2 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scene = scenes[i].run;
    require(scene != NULL, "the argument names a scene");

    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    require(provided == MPI_THREAD_MULTIPLE, "the MPI supports threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = 1 - rank;
    pthread_barrier_init(&meeting, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (size_t i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, run, (void *)i) == 0, "a thread starts");
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Finalize();
}
