/* Messages for a trace, on two ranks: `traced order`, `traced polls`, or `traced rounds N [hang]`. */
#include <fpmpi.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank;

/* All messages look alike, and complete in another order than they were posted in. */
static void order(void) {
    int got[7] = {0}, values[] = {1, 2, 3, 4, 5, 6};
    MPI_Request requests[6];
    MPI_Message message;
    if (rank == 0) {
        MPI_Barrier(WORLD);
        MPI_Send(&values[0], 1, MPI_INT, 1, 7, WORLD);               /* @send-1 */
        MPI_Isend(&values[1], 1, MPI_INT, 1, 7, WORLD, &requests[0]); /* @send-2 */
        MPI_Send_init(&values[2], 1, MPI_INT, 1, 7, WORLD, &requests[1]);
        MPI_Start(&requests[1]);                       /* @send-3 */
        MPI_Send(&values[3], 1, MPI_INT, 1, 7, WORLD); /* @send-4 */
        MPI_Send(&values[4], 1, MPI_INT, 1, 7, WORLD); /* @send-5 */
        MPI_Send(&values[5], 1, MPI_INT, 1, 7, WORLD); /* @send-6 */
        MPI_Wait(&requests[0], IGNORE);
        MPI_Wait(&requests[1], IGNORE);
        MPI_Request_free(&requests[1]);
        return;
    }
    MPI_Irecv(&got[0], 1, MPI_INT, 0, 7, WORLD, &requests[0]);
    MPI_Irecv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]); /* @wildcard */
    MPI_Cancel(&requests[0]);
    MPI_Irecv(&got[2], 1, MPI_INT, 0, 7, WORLD, &requests[2]);
    MPI_Recv_init(&got[3], 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &requests[3]);
    MPI_Start(&requests[3]);
    MPI_Barrier(WORLD);
    MPI_Mprobe(0, 7, WORLD, &message, IGNORE);
    MPI_Irecv(&got[5], 1, MPI_INT, 0, 7, WORLD, &requests[5]);
    MPI_Recv(&got[6], 1, MPI_INT, 0, 7, WORLD, IGNORE); /* @receive-6 */
    MPI_Wait(&requests[2], IGNORE);                     /* @receive-2 */
    MPI_Wait(&requests[5], IGNORE);                     /* @receive-5 */
    MPI_Mrecv(&got[4], 1, MPI_INT, &message, IGNORE);   /* @receive-4 */
    MPI_Wait(&requests[1], IGNORE);                     /* @receive-1 */
    MPI_Wait(&requests[3], IGNORE);                     /* @receive-3 */
    MPI_Wait(&requests[0], IGNORE);
    MPI_Request_free(&requests[3]);
    for (int i = 0; i < 7; i++)
        if (got[i] != i)
            MPI_Abort(WORLD, 1);
}

static void polls(void) {
    int value = 0, found;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, &request);
    for (int i = 0; i < 5000; i++) {
        MPI_Test(&request, &found, IGNORE);
        MPI_Iprobe(1 - rank, 1, WORLD, &found, IGNORE);
    }
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Wait(&request, IGNORE);
}

/* Round i moves i + 1 bytes. Every tenth is a region, and rank 0 pauses before the one in the middle. */
static void rounds(int count) {
    char *buffer = calloc(count, 1);
    for (int i = 0; i < count; i++) {
        if (rank == 0 && i == count / 2)
            usleep(1000000);
        if (i % 10 == 0)
            fpmpi_region_begin("tenth");
        if (rank == 0)
            MPI_Send(buffer, i + 1, MPI_CHAR, 1, 3, WORLD); /* @late */
        else
            MPI_Recv(buffer, count, MPI_CHAR, 0, 3, WORLD, IGNORE); /* @early */
        if (i % 10 == 0)
            fpmpi_region_end();
    }
    free(buffer);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(argv[1], "order"))
        order();
    else if (!strcmp(argv[1], "polls"))
        polls();
    else
        rounds(atoi(argv[2]));
    if (argc > 3)
        MPI_Probe(1 - rank, 4, WORLD, IGNORE);
    MPI_Finalize();
}
