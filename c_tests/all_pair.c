/* Every kind of point-to-point call, between two ranks. In each of eleven steps rank 0 sends a
 * message and rank 1 returns it. */
#include "check.h"

enum { CAPACITY = 2000, SMALL = 400, LARGE = 666 };

/* The arguments of a receive for the whole buffer, from anyone. */
#define ANYTHING in, CAPACITY, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD
/* The arguments of this step's send. */
#define MESSAGE(buffer) buffer, count, MPI_FLOAT, peer, tag, WORLD

static float out[CAPACITY], in[CAPACITY];
static int rank, peer, tag, count;
static MPI_Comm duplicate;
/* The receive, then the send. */
static MPI_Request requests[2];
static MPI_Status statuses[2];

static void begin_step(int items)
{
    tag++;
    count = items;
    for (int i = 0; i < CAPACITY; i++) {
        out[i] = (float)(tag * CAPACITY + i);
        in[i] = -1;
    }
    memset(statuses, 0, sizeof statuses);
}

static void check_envelope(void)
{
    int items;
    MPI_Get_count(&statuses[0], MPI_FLOAT, &items);
    CHECK(statuses[0].MPI_SOURCE == peer && statuses[0].MPI_TAG == tag && items == count);
}

static void check_message(void)
{
    check_envelope();
    for (int i = 0; i < CAPACITY; i++)
        CHECK(in[i] == (i < count ? out[i] : -1));
}

static void test_until_received(void)
{
    for (int done = 0; !done;)
        MPI_Test(&requests[0], &done, &statuses[0]);
}

static void testany_until_done(int which)
{
    int index = -1;
    for (int done = 0; !done;)
        MPI_Testany(1, &requests[which], &index, &done, &statuses[which]);
    CHECK(index == 0);
}

static void some_until_done(int (*some)(int, MPI_Request *, int *, int *, MPI_Status *))
{
    for (int left = 2, done; left > 0; left -= done) {
        int indices[2];
        MPI_Status found[2];
        some(2, requests, &done, indices, found);
        for (int i = 0; i < done; i++)
            statuses[indices[i]] = found[i];
    }
}

static void receive_and_return(void)
{
    MPI_Recv(ANYTHING, &statuses[0]);
    MPI_Send(MESSAGE(in));
}

static void return_persistently(void)
{
    MPI_Start(&requests[1]);
    MPI_Wait(&requests[1], &statuses[1]);
}

static void free_requests(void)
{
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void standard(void)
{
    if (rank == 0) {
        MPI_Send(MESSAGE(out));
        MPI_Recv(ANYTHING, &statuses[0]);
    } else {
        receive_and_return();
    }
}

static void ready(void)
{
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_FLOAT, peer, tag, WORLD, MPI_STATUS_IGNORE);
        MPI_Rsend(MESSAGE(out));
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &statuses[0]);
        check_envelope();
        MPI_Recv(ANYTHING, &statuses[0]);
    } else {
        MPI_Irecv(ANYTHING, &requests[0]);
        MPI_Send(NULL, 0, MPI_FLOAT, peer, tag, WORLD);
        MPI_Wait(&requests[0], &statuses[0]);
        MPI_Send(MESSAGE(in));
    }
}

static void synchronous(void)
{
    if (rank == 0) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &statuses[0]);
        CHECK(!found);
        MPI_Ssend(MESSAGE(out));
        while (!found)
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &statuses[0]);
        check_envelope();
        MPI_Recv(ANYTHING, &statuses[0]);
    } else {
        MPI_Recv(ANYTHING, &statuses[0]);
        MPI_Ssend(MESSAGE(in));
    }
}

static void nonblocking(void)
{
    if (rank == 0) {
        MPI_Irecv(ANYTHING, &requests[0]);
        MPI_Isend(MESSAGE(out), &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else {
        MPI_Recv(ANYTHING, &statuses[0]);
        MPI_Isend(MESSAGE(in), &requests[1]);
        MPI_Wait(&requests[1], &statuses[1]);
    }
}

static void nonblocking_ready(void)
{
    MPI_Irecv(ANYTHING, &requests[0]);
    MPI_Sendrecv(NULL, 0, MPI_FLOAT, peer, tag, NULL, 0, MPI_FLOAT, peer, tag, duplicate, MPI_STATUS_IGNORE);
    if (rank == 0) {
        MPI_Irsend(MESSAGE(out), &requests[1]);
        for (int left = 2; left > 0; left--) {
            int index;
            MPI_Status status;
            MPI_Waitany(2, requests, &index, &status);
            statuses[index] = status;
        }
    } else {
        test_until_received();
        MPI_Irsend(MESSAGE(in), &requests[1]);
        MPI_Waitall(1, &requests[1], &statuses[1]);
    }
}

static void nonblocking_synchronous(void)
{
    if (rank == 0) {
        MPI_Irecv(ANYTHING, &requests[0]);
        MPI_Issend(MESSAGE(out), &requests[1]);
        for (int done = 0; !done;)
            MPI_Testall(2, requests, &done, statuses);
    } else {
        MPI_Recv(ANYTHING, &statuses[0]);
        MPI_Issend(MESSAGE(in), &requests[1]);
        testany_until_done(1);
    }
}

static void persistent(void)
{
    MPI_Send_init(MESSAGE(rank == 0 ? out : in), &requests[1]);
    MPI_Recv_init(ANYTHING, &requests[0]);
    if (rank == 0) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    } else {
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], &statuses[0]);
        return_persistently();
    }
    free_requests();
}

static void persistent_ready(void)
{
    MPI_Rsend_init(MESSAGE(rank == 0 ? out : in), &requests[1]);
    MPI_Recv_init(ANYTHING, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Start(&requests[1]);
        some_until_done(MPI_Waitsome);
    } else {
        test_until_received();
        return_persistently();
    }
    free_requests();
}

static void persistent_synchronous(void)
{
    MPI_Ssend_init(MESSAGE(rank == 0 ? out : in), &requests[1]);
    MPI_Recv_init(ANYTHING, &requests[0]);
    if (rank == 0) {
        MPI_Startall(2, requests);
        some_until_done(MPI_Testsome);
    } else {
        MPI_Start(&requests[0]);
        testany_until_done(0);
        return_persistently();
    }
    free_requests();
}

static void exchange(void)
{
    if (rank == 0)
        MPI_Sendrecv(out, count, MPI_FLOAT, peer, tag, in, count, MPI_FLOAT, peer, tag, WORLD, &statuses[0]);
    else
        receive_and_return();
}

static void exchange_in_place(void)
{
    if (rank == 0) {
        memcpy(in, out, (size_t)count * sizeof(float));
        MPI_Sendrecv_replace(in, count, MPI_FLOAT, peer, tag, peer, tag, WORLD, &statuses[0]);
    } else {
        receive_and_return();
    }
}

static const struct {
    int items;
    void (*run)(void);
} steps[] = {
    {SMALL, standard},
    {SMALL, ready},
    {LARGE, synchronous},
    {SMALL, nonblocking},
    {LARGE, nonblocking_ready},
    {LARGE, nonblocking_synchronous},
    {SMALL, persistent},
    {LARGE, persistent_ready},
    {LARGE, persistent_synchronous},
    {SMALL, exchange},
    {LARGE, exchange_in_place},
};

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (size_of(WORLD) != 2)
        refuse("all_pair needs 2 ranks, not %d", size_of(WORLD));
    rank = rank_in(WORLD);
    peer = 1 - rank;
    MPI_Comm_dup(WORLD, &duplicate);
    for (int step = 0; step < COUNT_OF(steps); step++) {
        begin_step(steps[step].items);
        steps[step].run();
        check_message();
    }
    MPI_Comm_free(&duplicate);
    if (rank == 0)
        printf("all_pair: %d steps passed\n", COUNT_OF(steps));
    MPI_Finalize();
    return 0;
}
