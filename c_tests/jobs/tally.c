/* tally ROUNDS [signal]: a ring in which each rank keeps its own count where a kill cannot lose it, in the file
 * tally.RANK. With `signal`, a second thread of rank 0 gets SIGTERM after a while. */
#define _GNU_SOURCE
#include "check.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INITIALIZING = 1, LOOPING, FINALIZING, DONE };

struct tally {
    uint64_t stage, sendrecvs, allreduces;
};

static volatile struct tally *open_tally(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK") ? getenv("OMPI_COMM_WORLD_RANK") : getenv("PMI_RANK");
    CHECK(rank != NULL);
    char name[32];
    snprintf(name, sizeof name, "tally.%s", rank);
    int file = open(name, O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, sizeof(struct tally)) == 0);
    void *tally = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(tally != MAP_FAILED);
    return tally;
}

static void *take_signal(void *unused)
{
    sleep_ms(50);
    raise(SIGTERM);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 || argc == 3);
    volatile struct tally *tally = open_tally();
    tally->stage = INITIALIZING;
    MPI_Init(&argc, &argv);
    tally->stage = LOOPING;
    MPI_Comm world = MPI_COMM_WORLD;
    int rank = rank_in(world), size = size_of(world), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    pthread_t thread;
    CHECK(argc == 2 || rank > 0 || pthread_create(&thread, NULL, take_signal, NULL) == 0);
    for (long rounds = atol(argv[1]); rounds > 0; rounds--) {
        int in, sum;
        MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &in, 1, MPI_INT, previous, 0, world, MPI_STATUS_IGNORE);
        tally->sendrecvs++;
        MPI_Allreduce(&in, &sum, 1, MPI_INT, MPI_SUM, world);
        tally->allreduces++;
    }
    tally->stage = FINALIZING;
    MPI_Finalize();
    tally->stage = DONE;
    return 0;
}
