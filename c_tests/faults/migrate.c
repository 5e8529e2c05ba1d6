/* Rank 0 waits 200 ms in a receive while a second thread moves it from core to core. It prints to stderr how long the
 * call took by the system's clock. */
#define _GNU_SOURCE
#include "check.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int received;

static void *move_main_thread(void *nothing)
{
    cpu_set_t allowed, one;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int core = 0; !received; core = (core + 1) % CPU_SETSIZE) {
        if (CPU_ISSET(core, &allowed)) {
            CPU_ZERO(&one);
            CPU_SET(core, &one);
            CHECK(sched_setaffinity(getpid(), sizeof one, &one) == 0);
            sleep_ms(5);
        }
    }
    CHECK(sched_setaffinity(getpid(), sizeof allowed, &allowed) == 0);
    return nothing;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    if (rank_in(WORLD) == 0) {
        pthread_t mover;
        CHECK(pthread_create(&mover, NULL, move_main_thread, NULL) == 0);
        double start = MPI_Wtime();
        MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        fprintf(stderr, "waited %.9f\n", MPI_Wtime() - start);
        received = 1;
        pthread_join(mover, NULL);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        sleep_ms(200);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    MPI_Finalize();
    return 0;
}
