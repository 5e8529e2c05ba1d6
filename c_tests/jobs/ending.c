/* ending HOW: ten rounds of a ring and a sum. Then the other ranks wait for rank 0, which says "ready" and:
 *
 *   abort, exit, crash  ends in that way
 *   sleep               sleeps for ever; every rank keeps the default handlers
 *   handle              the same, but SIGTERM makes a rank say "handled" and exit with 42
 *   resume              goes on to a normal end once a file "go" exists; SIGTERM is handled, and SIGINT ignored
 *   save                the same, after every rank has called MPI_Pcontrol(2) */
#define _GNU_SOURCE
#include "check.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ROUNDS = 10, ITEMS = 100, WAITING = 6, RELEASE = 7 };

static void say_handled(int number)
{
    (void)number;
    if (write(STDOUT_FILENO, "handled\n", 8) != 8)
        _exit(1);
}

static void exit_handled(int number)
{
    say_handled(number);
    _exit(42);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *how = argv[1];
    int resumes = !strcmp(how, "resume") || !strcmp(how, "save");
    if (!strcmp(how, "handle"))
        signal(SIGTERM, exit_handled);
    if (resumes) {
        signal(SIGTERM, say_handled);
        signal(SIGINT, SIG_IGN);
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    int rank = rank_in(world), size = size_of(world), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < ROUNDS; round++) {
        int out[ITEMS] = {rank}, in[ITEMS], sum;
        MPI_Sendrecv(out, ITEMS, MPI_INT, next, 0, in, ITEMS, MPI_INT, previous, 0, world, MPI_STATUS_IGNORE);
        MPI_Allreduce(in, &sum, 1, MPI_INT, MPI_SUM, world);
    }
    if (!strcmp(how, "save"))
        MPI_Pcontrol(2);

    /* The sending half tells rank 0 that this rank is inside the call. */
    if (rank > 0) {
        MPI_Sendrecv_replace(NULL, 0, MPI_INT, 0, WAITING, 0, RELEASE, world, MPI_STATUS_IGNORE); /* @waiting */
        return MPI_Finalize();
    }
    for (int other = 1; other < size; other++)
        PMPI_Recv(NULL, 0, MPI_INT, other, WAITING, world, MPI_STATUS_IGNORE);
    puts("ready");
    fflush(stdout);

    if (!strcmp(how, "abort"))
        MPI_Abort(world, 17);
    if (!strcmp(how, "exit"))
        exit(9);
    if (!strcmp(how, "crash"))
        *(volatile int *)(size_t)(argc - 2) = 1;
    while (!resumes || access("go", F_OK) != 0)
        sleep_ms(5);
    for (int other = 1; other < size; other++)
        PMPI_Send(NULL, 0, MPI_INT, other, RELEASE, world);
    return MPI_Finalize();
}
