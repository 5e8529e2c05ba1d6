/* Programs that notice what a library takes from their process: flags, memory and threads. */
#define _GNU_SOURCE
#include "check.h"
#include <fenv.h>
#include <sys/resource.h>

#ifdef LARGE_THREAD_LOCALS
_Thread_local char workspace[200 << 20];
#endif

static long status_of(const char *field)
{
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, field, strlen(field)) == 0)
            value = atol(line + strlen(field) + 1);
    fclose(status);
    return value;
}

/* Several batches of collectives, with waits and messages of changing sizes among them. */
static void communicate(void)
{
    int rank = rank_in(WORLD), in[2] = {1, 1}, out[2];
    for (int round = 0; round < 2000; round++) {
        if (rank == 1 && round % 700 == 699)
            sleep_ms(20);
        MPI_Allreduce(in, out, round % 3, MPI_INT, MPI_SUM, WORLD);
        MPI_Sendrecv(in, round % 3, MPI_INT, 1 - rank, 0, out, 2, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void float_flags(void)
{
    communicate();
    feclearexcept(FE_ALL_EXCEPT);
    communicate();
    MPI_Barrier(WORLD);
    fprintf(stderr, "flags %d\n", fetestexcept(FE_ALL_EXCEPT));
}

/* Leaves time for a heartbeat, and then shows the process's size. */
static void size(void)
{
    communicate();
    sleep_ms(600);
    if (rank_in(WORLD) == 0)
        fprintf(stderr, "resident %ld\nvirtual %ld\n", status_of("VmRSS"), status_of("VmSize"));
}

static void *hoard;

/* Takes all the memory that it may have, as a cache would, and goes on. MPI needs none for a job of one rank. */
static void no_memory(void)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    struct rlimit limit = {(rlim_t)(status_of("VmSize") + 20000) * 1024, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    for (size_t bytes = 1 << 20; bytes >= 4096; bytes /= 2)
        for (void **block; (block = malloc(bytes)) != NULL; hoard = block)
            *block = hoard;
    /* Each region needs memory of the profiler's, and none of MPI's. */
    for (int round = 0; round < 4000; round++) {
        char name[200];
        snprintf(name, sizeof name, "%0190d", round);
        MPI_Pcontrol(0xffff, name);
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sum == 1);
    }
    for (void *next; hoard != NULL; hoard = next) {
        next = *(void **)hoard;
        free(hoard);
    }
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {SCENARIO(float_flags), SCENARIO(size), SCENARIO(no_memory)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
