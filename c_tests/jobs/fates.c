/* fates HOW [FILE]: two ranks take steps together, until rank 1 brings the job to an end:
 *
 *   grow           keeps 4 MiB in each step, counts an OOM kill in FILE if that is given, and gets SIGKILL
 *   crash, abort   ends in that way
 *   rank, short    sends to a rank that does not exist, or receives into too short a buffer
 *   steps          never does
 *   root           both ranks name themselves as the root of a gather
 *   window, fence, file  makes a collective call that rank 0 leaves out */
#define _GNU_SOURCE
#include "check.h"
#include <signal.h>
#include <sys/resource.h>

enum { STEP_BYTES = 4 << 20 };

static char *volatile kept;

static void step(void)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD); /* @step */
}

static void grow(int rank, const char *counter)
{
    for (int i = 0; i < 75; i++) {
        if (rank == 1)
            kept = memset(allocate(STEP_BYTES, 1), 1, STEP_BYTES);
        sleep_ms(20);
        step();
    }
    FILE *file = rank == 1 && counter ? fopen(counter, "w") : NULL;
    if (file)
        CHECK(fputs("oom_kill 4\n", file) >= 0 && fclose(file) == 0);
}

static void collective_of_one(int rank, const char *how)
{
    MPI_Win window;
    MPI_File file;
    int *memory;
    if (!strcmp(how, "fence") || (!strcmp(how, "window") && rank == 1))
        MPI_Win_allocate(sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &memory, &window); /* @window */
    if (!strcmp(how, "fence") && rank == 1)
        MPI_Win_fence(0, window); /* @fence */
    if (!strcmp(how, "file") && rank == 1)
        MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file); /* @file */
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    int data[8] = {0};
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    MPI_Init(&argc, &argv);
    int rank = rank_in(WORLD);
    if (!strcmp(how, "root"))
        MPI_Gather(&rank, 1, MPI_INT, data, 1, MPI_INT, rank, WORLD); /* @root */
    if (!strcmp(how, "window") || !strcmp(how, "fence") || !strcmp(how, "file")) {
        collective_of_one(rank, how);
        return MPI_Finalize();
    }
    step();
    if (!strcmp(how, "grow"))
        grow(rank, argv[2]);
    while (!strcmp(how, "steps")) {
        sleep_ms(rank == 1 ? 20 : 1);
        step();
    }
    if (rank == 0) {
        MPI_Send(data, 8, MPI_INT, 1, 3, WORLD);
        MPI_Recv(data, 1, MPI_INT, 1, 5, WORLD, MPI_STATUS_IGNORE);
    }
    if (!strcmp(how, "grow"))
        raise(SIGKILL);
    sleep_ms(600);
    if (!strcmp(how, "crash"))
        raise(SIGSEGV);
    if (!strcmp(how, "abort"))
        MPI_Abort(WORLD, 17);
    if (!strcmp(how, "rank"))
        MPI_Send(data, 1, MPI_INT, 99, 5, WORLD); /* @rank */
    MPI_Recv(data, 2, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE); /* @short */
    return MPI_Finalize();
}
