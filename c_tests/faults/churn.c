/* churn WHAT TIMES: on one rank, does one thing TIMES / 10 times to warm up and then TIMES times, and prints to stderr
 * how much its memory grew in the second part. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

static int out[4], in[4];

static void to_self(MPI_Comm comm, MPI_Datatype type)
{
    MPI_Sendrecv(out, 1, type, 0, 0, in, 1, type, 0, 0, comm, MPI_STATUS_IGNORE);
}

static void failed_tests(int times)
{
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, 0, 0, WORLD, &request);
    for (int done; times > 0; times--) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
    }
    MPI_Send(out, 1, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void communicators(int times)
{
    for (MPI_Comm comm; times > 0; times--) {
        MPI_Comm_dup(WORLD, &comm);
        to_self(comm, MPI_INT);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
}

/* Of 1, 2, 3 and 4 ints in turn. */
static void datatypes(int times)
{
    for (MPI_Datatype type; times > 0; times--) {
        MPI_Type_contiguous(times % 4 + 1, MPI_INT, &type);
        MPI_Type_commit(&type);
        to_self(WORLD, type);
        MPI_Type_free(&type);
    }
}

static void *one_exchange(void *nothing)
{
    to_self(WORLD, MPI_INT);
    return nothing;
}

/* A few are alive at a time, since waiting for each in turn takes long on a busy machine. Small stacks are reused. */
static void threads(int times)
{
    pthread_t group[50];
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 512 << 10) == 0);
    for (; times > 0; times -= COUNT_OF(group)) {
        for (int i = 0; i < COUNT_OF(group); i++)
            CHECK(pthread_create(&group[i], &small, one_exchange, NULL) == 0);
        for (int i = 0; i < COUNT_OF(group); i++)
            pthread_join(group[i], NULL);
    }
}

/* One Waitall on that many requests, half of them receives. */
static void requests(int count)
{
    MPI_Request *all = allocate(count, sizeof *all);
    int *received = allocate(count, sizeof *received);
    for (int i = 0; i < count; i += 2) {
        MPI_Irecv(&received[i], 2, MPI_INT, 0, 0, WORLD, &all[i]);
        MPI_Isend(out, 1, MPI_INT, 0, 0, WORLD, &all[i + 1]);
    }
    MPI_Waitall(count, all, MPI_STATUSES_IGNORE);
    free(all);
    free(received);
}

static long resident_kb(void)
{
    long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm != NULL && fscanf(statm, "%*d %ld", &pages) == 1);
    fclose(statm);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*repeat)(int times);
    } kinds[] = {
        SCENARIO(failed_tests), SCENARIO(communicators), SCENARIO(datatypes), SCENARIO(threads), SCENARIO(requests),
    };
    CHECK(argc == 3);
    int kind = 0, provided, level = strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    while (strcmp(argv[1], kinds[kind].name) != 0)
        CHECK(++kind < COUNT_OF(kinds));
    MPI_Init_thread(&argc, &argv, level, &provided);
    CHECK(provided >= level);

    int times = number_argument(argc, argv, 2, 0);
    kinds[kind].repeat(times / 10);
    long warm_kb = resident_kb();
    kinds[kind].repeat(times);
    fprintf(stderr, "grew_kb %ld\n", resident_kb() - warm_kb);
    MPI_Finalize();
    return 0;
}
