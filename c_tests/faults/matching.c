/* Programs on 2 ranks that hang, or get a wrong message, if a profiler adds synchronization or traffic. */
#include "check.h"

/* Rank 1 joins the broadcast only after a message that rank 0 sends after joining it. */
static void crossing(void)
{
    int shared = rank_in(WORLD) == 0 ? 42 : 0, sent = 7, received = 0;
    MPI_Request request;
    if (rank_in(WORLD) == 0) {
        MPI_Ibcast(&shared, 1, MPI_INT, 0, WORLD, &request);
        MPI_Ssend(&sent, 1, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(&received, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Ibcast(&shared, 1, MPI_INT, 0, WORLD, &request);
        CHECK(received == sent);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(shared == 42);
}

/* It relies on buffering, as many programs do. */
static void both_send_first(void)
{
    int rank = rank_in(WORLD), received;
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Recv(&received, 1, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(received == 1 - rank);
}

/* The receive is open to anything while batches of sync times are settled. */
static void pending_wildcard(void)
{
    int rank = rank_in(WORLD), received[1000], done;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(received, COUNT_OF(received), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    for (int i = 0; i < 2500; i++)
        MPI_Barrier(WORLD);
    MPI_Test(&request, &done, &status);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 5, WORLD);
    MPI_Wait(&request, &status);
    CHECK(status.MPI_TAG == 5 && received[0] == 1 - rank);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {SCENARIO(crossing), SCENARIO(both_send_first), SCENARIO(pending_wildcard)};
    return run_scenario(argc, argv, scenarios, COUNT_OF(scenarios));
}
