/* Programs with one fault of performance each. A comment marks the line that the finding must name.
 *
 * The work that all ranks share is sleep, and the rest goes by the thread's processor time, so that a loaded machine
 * adds only queueing. Faults in the calls themselves go on for a fixed time, not for a fixed count. */
#define _GNU_SOURCE
#include "check.h"
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

enum { STEPS = 6, BUSY_MS = 500 };

static double processor_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

__attribute__((noinline)) static void refine(long ms)
{
    for (double end = processor_ms() + ms; processor_ms() < end;)
        for (volatile int turn = 0; turn < 100000; turn++) {
        }
}

static void sum_after(long asleep_ms, long computing_ms)
{
    double value = 1, sum;
    sleep_ms(asleep_ms);
    refine(computing_ms);
    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* line: sum */
    CHECK(sum == size_of(WORLD));
}

static void balanced(void)
{
    for (int step = 0; step < 3; step++)
        sum_after(300, 0);
}

static void taking_turns(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(rank_in(WORLD) == step % 2 ? 100 : 10, 0);
}

/* Rank 0 does what the other does, but more of it. */
static void slow_rank(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(0, rank_in(WORLD) == 0 ? 50 : 5);
}

/* Ranks 2 and 3 are to run on a node of their own. */
static void slow_node(void)
{
    for (int step = 0; step < STEPS; step++)
        sum_after(0, rank_in(WORLD) >= 2 ? 40 : 0);
}

static void stall(void)
{
    for (int step = 0; step < 20; step++)
        sum_after(rank_in(WORLD) == 1 && step == 10 ? 420 : 20, 0);
}

static void bind_to_one_core(void)
{
    cpu_set_t cores;
    int core = sched_getcpu();
    MPI_Bcast(&core, 1, MPI_INT, 0, WORLD);
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

static void ranks_on_one_core(void)
{
    bind_to_one_core();
    for (int step = 0; step < 2; step++)
        sum_after(0, 60);
}

static void *refine_and_stay(void *barrier)
{
    refine(120);
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

/* The threads outlive the work, as OpenMP's do. */
static void threads_on_one_core(void)
{
    static pthread_barrier_t done;
    pthread_t thread;
    bind_to_one_core();
    pthread_barrier_init(&done, NULL, 4);
    for (int helper = 0; helper < 3; helper++)
        CHECK(pthread_create(&thread, NULL, refine_and_stay, &done) == 0);
    refine(120);
    pthread_barrier_wait(&done);
    sum_after(0, 0);
}

/* Only the neighbours of rank 3 wait for it. The others wait for theirs. */
static void blocked_in_a_halo(void)
{
    int rank = rank_in(WORLD), got;
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < size_of(WORLD) - 1 ? rank + 1 : MPI_PROC_NULL;
    for (int step = 0; step < 20; step++) {
        sleep_ms(rank == 3 ? 45 : 5);
        MPI_Sendrecv(&step, 1, MPI_INT, left, 0, &got, 1, MPI_INT, right, 0, WORLD, MPI_STATUS_IGNORE); /* line: halo */
        MPI_Sendrecv(&step, 1, MPI_INT, right, 1, &got, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    }
}

static void two_roles(void)
{
    for (int step = 0; step < STEPS; step++) {
        int got;
        if (rank_in(WORLD) == 1) {
            refine(50);
            MPI_Send(&step, 1, MPI_INT, 0, 0, WORLD);
        } else {
            refine(5);
            MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE); /* line: receive */
        }
    }
}

static void idle_master(void)
{
    int task = 0;
    MPI_Status status;
    for (int step = 0; rank_in(WORLD) > 0 && step < STEPS; step++) {
        sleep_ms(100);
        MPI_Sendrecv_replace(&task, 1, MPI_INT, 0, 0, 0, 0, WORLD, &status);
    }
    for (; rank_in(WORLD) == 0 && task < STEPS * (size_of(WORLD) - 1); task++) {
        int result;
        MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        MPI_Send(&task, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD);
    }
}

static void serial_root(void)
{
    for (int step = 0; step < STEPS; step++) {
        int input = step;
        if (rank_in(WORLD) == 1)
            refine(50);
        MPI_Bcast(&input, 1, MPI_INT, 1, WORLD); /* line: broadcast */
        sum_after(10, 0);
    }
}

/* The work that the ranks share is in one function, and they pass its result on in different calls. */
static void send_after_unequal_work(void)
{
    for (int step = 0, got; step < STEPS; step++) {
        refine(rank_in(WORLD) == 0 ? 60 : 20);
        if (rank_in(WORLD) == 0)
            MPI_Ssend(&step, 1, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* line: unequal */
    }
}

static void rising_sleep(void)
{
    sleep_ms(50 + 150 * rank_in(WORLD));
}

__attribute__((noinline)) static void assemble(long ms)
{
    for (double end = processor_ms() + ms; processor_ms() < end;)
        for (volatile long turn = 0; turn < 90000; turn++) {
        }
}

/* Both ranks have as much to do, but rank 1 starts only when rank 0 has finished. */
static void late_sender(void)
{
    int part = 0;
    if (rank_in(WORLD) == 0) {
        assemble(250);
        MPI_Send(&part, 1, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(&part, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* line: chain */
        refine(250);
    }
    MPI_Barrier(WORLD);
}

/* All the work of a step falls to one rank, and to the other in the next. */
static void moving_hot_spot(void)
{
    for (int step = 0, got; step < 16; step++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        if (step % 2 == rank_in(WORLD))
            refine(25);
        MPI_Irecv(&got, 1, MPI_INT, 1 - rank_in(WORLD), 0, WORLD, &requests[0]);
        MPI_Isend(&step, 1, MPI_INT, 1 - rank_in(WORLD), 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses); /* line: moving */
    }
}

/* Rank 0 cannot get rid of its buffered message until rank 1 has finished its work. */
static void late_receiver_of_a_buffer(void)
{
    enum { SIZE = 1 << 20 };
    char *message = allocate(SIZE, 1), *buffer = allocate(2 * SIZE, 1);
    if (rank_in(WORLD) == 0) {
        int size;
        MPI_Buffer_attach(buffer, 2 * SIZE);
        MPI_Bsend(message, SIZE, MPI_CHAR, 1, 0, WORLD);
        MPI_Buffer_detach(&buffer, &size); /* line: detach */
    } else {
        sleep_ms(300);
        MPI_Recv(message, SIZE, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    free(message);
    free(buffer);
}

static void slow_rank_on_a_shared_core(void)
{
    bind_to_one_core();
    slow_rank();
}

/* The launcher forwards every line, and has to take a core from a rank to do so. */
static void chatter(void)
{
    for (int line = 0; line < 40000; line++) {
        printf("rank %d has reached line %d\n", rank_in(WORLD), line);
        fflush(stdout);
    }
    /* It has forwarded all of them by the end of this. */
    sleep_ms(200);
}

static void heavy_polling(void)
{
    int value = 0, arrived = 0;
    if (rank_in(WORLD) == 0) {
        sleep_ms(BUSY_MS);
        for (int to = 1; to < size_of(WORLD); to++)
            MPI_Send(&value, 1, MPI_INT, to, 0, WORLD);
        return;
    }
    while (!arrived)
        MPI_Iprobe(0, 0, WORLD, &arrived, MPI_STATUS_IGNORE); /* line: poll */
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Whether to go on, by rank 0's clock. */
static int within_busy_time(double began)
{
    int go_on = MPI_Wtime() - began < BUSY_MS / 1e3;
    MPI_Bcast(&go_on, 1, MPI_INT, 0, WORLD);
    return go_on;
}

/* To the rank itself, since on a loaded machine two ranks would only wait for each other's turn on a core. */
static void tiny_messages(void)
{
    for (double began = MPI_Wtime(); within_busy_time(began);)
        for (int item = 0, got; item < 2000; item++)
            MPI_Sendrecv(&item, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE); /* line: tiny */
}

static void large_transfers(void)
{
    enum { SIZE = 4 << 20 };
    char *out = allocate(SIZE, 1), *in = allocate(SIZE, 1);
    for (double began = MPI_Wtime(); within_busy_time(began);)
        MPI_Sendrecv(out, SIZE, MPI_BYTE, 0, 0, in, SIZE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE); /* line: large */
    free(out);
    free(in);
}

static void many_communicators(void)
{
    for (double began = MPI_Wtime(); within_busy_time(began);) {
        for (int made = 0; made < 200; made++) {
            MPI_Comm copy;
            MPI_Comm_dup(WORLD, &copy); /* line: dup */
            MPI_Comm_free(&copy);
        }
    }
}

static void file_io(void)
{
    enum { BLOCK = 1 << 20 };
    if (rank_in(WORLD) == 1) {
        char *block = allocate(BLOCK, 1);
        MPI_File file;
        int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
        CHECK(MPI_File_open(MPI_COMM_SELF, "data", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
        for (double began = MPI_Wtime(); MPI_Wtime() - began < 2 * BUSY_MS / 1e3;)
            MPI_File_write_at(file, 0, block, BLOCK, MPI_CHAR, MPI_STATUS_IGNORE); /* line: write */
        MPI_File_close(&file);
        free(block);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        SCENARIO(balanced),            SCENARIO(taking_turns),        SCENARIO(slow_rank),
        SCENARIO(slow_node),           SCENARIO(stall),               SCENARIO(ranks_on_one_core),
        SCENARIO(threads_on_one_core), SCENARIO(blocked_in_a_halo),   SCENARIO(two_roles),
        SCENARIO(idle_master),         SCENARIO(serial_root),         SCENARIO(heavy_polling),
        SCENARIO(tiny_messages),       SCENARIO(large_transfers),     SCENARIO(many_communicators),
        SCENARIO(file_io),             SCENARIO(rising_sleep),        SCENARIO(late_sender),
        SCENARIO(moving_hot_spot),     SCENARIO(send_after_unequal_work),
        SCENARIO(late_receiver_of_a_buffer), SCENARIO(slow_rank_on_a_shared_core), SCENARIO(chatter),
    };
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
