/* Starts some threads that each poll, exchange and reduce, one after another.
 *
 *   threads COUNT
 *
 * While all are alive, it prints the kibibytes of resident memory that no other process shares: the anonymous pages,
 * and those of files in memory, such as the ledger.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 64, ROUNDS = 2000 };

static pthread_barrier_t meeting;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *unused) {
    pthread_mutex_lock(&turn);
    for (int round = 0; round < ROUNDS; round++) {
        int in, out = round, flag;
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        MPI_Send(&out, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    }
    pthread_mutex_unlock(&turn);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

static long private_kb(void) {
    char line[256];
    long total = 0, kb;
    FILE *status = fopen("/proc/self/status", "r");
    while (status != NULL && fgets(line, sizeof line, status) != NULL)
        if (sscanf(line, "RssAnon: %ld", &kb) == 1 || sscanf(line, "RssShmem: %ld", &kb) == 1) total += kb;
    return total;
}

int main(int argc, char **argv) {
    int provided, count = argc == 2 ? atoi(argv[1]) : 0;
    pthread_t threads[MOST_THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    if (count < 1 || count > MOST_THREADS) MPI_Abort(MPI_COMM_WORLD, 2);
    pthread_barrier_init(&meeting, NULL, count + 1);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
    pthread_barrier_wait(&meeting);
    printf("%ld\n", private_kb());
    pthread_barrier_wait(&meeting);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
